//! Parses a module together with the names that the convention declares for it.

use std::fmt::Display;

use hal_core::{Constant, Error, ErrorKind, Result};
use wgpu::naga::front::wgsl::parse_str;
use wgpu::naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use wgpu::naga::{Module, SourceLocation};

/// Stands for the item counts until the parameter block replaces it.
pub(super) const ITEMS: &str = "hal_items";
pub(super) const GROUP_SIZE: &str = "GROUP_SIZE";
pub(super) const SHARED_BYTES: &str = "SHARED_BYTES";

const DECLARATIONS: &str = "
override hal_group_x: u32;
override hal_group_y: u32;
override hal_group_z: u32;
override GROUP_SIZE: u32 = hal_group_x * hal_group_y * hal_group_z;
override SHARED_BYTES: u32;
var<private> hal_items: vec3<u32>;
fn item_count() -> vec3<u32> { return hal_items; }
fn group_size() -> vec3<u32> { return vec3(hal_group_x, hal_group_y, hal_group_z); }
";

/// A valid module whose entry points are not yet tied to signatures.
pub(crate) struct ParsedModule {
    name: String,
    text: String,
    pub(super) module: Module,
}

impl ParsedModule {
    pub(crate) fn parse<'a>(
        name: &str,
        code: &str,
        constants: impl IntoIterator<Item = (&'a str, Constant)>,
    ) -> Result<Self> {
        // WGSL takes declarations in any order, so ours go last and the log keeps its line numbers.
        let mut text = format!("{code}{DECLARATIONS}");
        for (name, value) in constants {
            text += &format!("const {name} = {};\n", literal(value)?);
        }
        let mut module = parse_str(&text).map_err(|error| {
            // Source that breaks off runs into our declarations. Alone, it is blamed where it ends.
            let is_ours = |at: SourceLocation| {
                (code.len()..code.len() + DECLARATIONS.len()).contains(&(at.offset as usize))
            };
            let is_cut_short =
                error.labels().len() == 1 && error.location(&text).is_some_and(is_ours);
            rejected(match is_cut_short.then(|| parse_str(code)) {
                Some(Err(alone)) => alone.emit_to_string_with_path(code, name),
                _ => error.emit_to_string_with_path(&text, name),
            })
        })?;
        // A length such as `SHARED_BYTES / 4` is an override without a name, and naga panics if
        // one of those comes before a named one.
        for (handle, length) in module.overrides.iter_mut() {
            length.name.get_or_insert_with(|| format!("hal_length_{}", handle.index()));
        }
        let source = Self { name: name.to_owned(), text, module };
        source.analyse(&source.module)?;
        Ok(source)
    }

    /// Validates a part of this source, whose buffers and values have no bindings yet. What the
    /// device supports is left for wgpu to check.
    pub(super) fn analyse(&self, module: &Module) -> Result<ModuleInfo> {
        Validator::new(ValidationFlags::all() - ValidationFlags::BINDINGS, Capabilities::all())
            .validate(module)
            .map_err(|error| rejected(error.emit_to_string_with_path(&self.text, &self.name)))
    }
}

/// The values of those of the convention's overrides that `module` uses.
pub(crate) fn overrides_for(
    module: &Module,
    [x, y, z]: [u32; 3],
    shared_bytes: u32,
) -> Vec<(&'static str, f64)> {
    [("hal_group_x", x), ("hal_group_y", y), ("hal_group_z", z), (SHARED_BYTES, shared_bytes)]
        .into_iter()
        .filter(|(name, _)| has_override(module, name))
        .map(|(name, value)| (name, value.into()))
        .collect()
}

pub(super) fn has_override(module: &Module, name: &str) -> bool {
    module.overrides.iter().any(|(_, used)| used.name.as_deref() == Some(name))
}

fn literal(value: Constant) -> Result<String> {
    Ok(match value {
        Constant::Bool(value) => value.to_string(),
        Constant::U32(value) => format!("{value}u"),
        Constant::I32(value) => format!("i32({value})"),
        Constant::F32(value) => format!("{value:e}f"),
        other => return Err(Error::unsupported(format!("WGSL has no constant like {other:?}"))),
    })
}

fn rejected(log: String) -> Error {
    Error::new(ErrorKind::Compile, "the WGSL is not valid").with_log(log)
}

/// Valid WGSL that breaks the convention or its signature.
pub(super) fn mismatch(reason: impl Display) -> Error {
    Error::new(ErrorKind::Compile, "the WGSL breaks the calling convention or its signature")
        .with_log(reason.to_string())
}
