//! Parses a module together with the names that the convention declares for it.

use std::fmt::Display;
use std::ops::Range;

use hal_core::{Constant, Error, ErrorKind, Result};
use naga::back::pipeline_constants::process_overrides;
use naga::front::wgsl::parse_str;
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{AddressSpace, GlobalVariable, Module, SourceLocation, Span};

use super::confine::Variant;
use super::limits::SOURCE_BYTES;
use super::measure::{Excess, measure};
use super::outline::{Kind, Outline};
use super::stack::unbuildable;
use super::tokens::{Token, tokens};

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

/// A valid module whose entry points are not yet tied to signatures. It keeps only its text, since
/// the IR can be too deep to drop on an ordinary thread.
pub(crate) struct ParsedModule {
    name: String,
    text: String,
    outline: Outline,
}

/// The text that one kernel needs, which is a module of its own.
pub(crate) struct Excerpt<'a> {
    pub(super) whole: &'a ParsedModule,
    text: String,
}

impl ParsedModule {
    pub(crate) fn parse<'a>(
        name: &str,
        code: &str,
        constants: impl IntoIterator<Item = (&'a str, Constant)>,
    ) -> Result<Self> {
        let code = code.strip_prefix('\u{feff}').unwrap_or(code);
        SOURCE_BYTES.check(code.len() as u64)?;
        // WGSL takes declarations in any order, so ours go last and the log keeps its line numbers.
        let mut text = format!("{code}{DECLARATIONS}");
        for (name, value) in constants {
            text += &format!("const {name} = {};\n", literal(value)?);
        }
        let tokens = tokens(&text);
        let outline = Outline::new(&tokens);
        measure(&tokens, &outline).map_err(|excess| located(excess, name, &text))?;
        for range in subgroups_directives(&tokens, &outline) {
            text.replace_range(range.clone(), &" ".repeat(range.len()));
        }
        let module = parse_str(&text).map_err(|error| {
            // Source that breaks off runs into our declarations. Alone, it is blamed where it ends.
            let is_ours = |at: SourceLocation| {
                (code.len()..code.len() + DECLARATIONS.len()).contains(&(at.offset as usize))
            };
            let is_cut_short =
                error.labels().len() == 1 && error.location(&text).is_some_and(is_ours);
            let code = &text[..code.len()];
            rejected(match is_cut_short.then(|| parse_str(code)) {
                Some(Err(alone)) => alone.emit_to_string_with_path(code, name),
                _ => error.emit_to_string_with_path(&text, name),
            })
        })?;
        analyse(&module, &text, name)?;
        Ok(Self { name: name.to_owned(), text, outline })
    }

    pub(crate) fn excerpt(&self, kernel: &str) -> Excerpt<'_> {
        Excerpt { whole: self, text: self.outline.excerpt(&self.text, kernel) }
    }

    pub(super) fn has_variable(&self, name: &str) -> bool {
        self.outline.has_variable(name)
    }
}

impl Excerpt<'_> {
    pub(crate) fn size(&self) -> usize {
        self.text.len()
    }

    pub(super) fn parse(&self) -> Result<Module> {
        let mut module = parse_str(&self.text).map_err(|error| {
            rejected(error.emit_to_string_with_path(&self.text, &self.whole.name))
        })?;
        // A length such as `SHARED_BYTES / 4` is an override without a name, and naga panics if
        // one of those comes before a named one.
        for (handle, length) in module.overrides.iter_mut() {
            length.name.get_or_insert_with(|| format!("hal_length_{}", handle.index()));
        }
        Ok(module)
    }

    pub(super) fn analyse(&self, module: &Module) -> Result<ModuleInfo> {
        analyse(module, &self.text, &self.whole.name)
    }
}

/// Validates a module whose buffers and values have no bindings yet. What the device supports is
/// left for the backend to check.
fn analyse(module: &Module, text: &str, name: &str) -> Result<ModuleInfo> {
    Validator::new(ValidationFlags::all() - ValidationFlags::BINDINGS, Capabilities::all())
        .validate(module)
        .map_err(|error| rejected(error.emit_to_string_with_path(text, name)))
}

/// Puts the place of an excess before its log.
fn located(Excess { error, offset }: Excess, name: &str, text: &str) -> Error {
    let line = Span::from(offset..offset).location(text).line_number;
    let log = format!("{name}:{line}: {}", error.log().unwrap_or_default());
    error.with_log(log)
}

/// The bytes to blank so that `enable subgroups;` is gone. naga has the subgroup functions, but
/// refuses the directive that standard WGSL requires for them.
fn subgroups_directives(tokens: &[Token], outline: &Outline) -> Vec<Range<usize>> {
    let mut blanks = Vec::new();
    for directive in outline.declarations.iter().take_while(|it| it.kind == Kind::Directive) {
        let own = &tokens[directive.tokens.clone()];
        let Some(at) = own.iter().position(|token| token.text == "subgroups") else { continue };
        let unwanted = match (&own[..at], &own[at + 1..]) {
            ([first, ..], _) if first.text != "enable" => continue,
            ([_], [_] | [Token { text: ",", .. }, _]) => own,
            (_, [Token { text: ",", .. }, ..]) => &own[at..at + 2],
            _ => &own[at..=at],
        };
        blanks.extend(unwanted.iter().map(|token| token.start..token.end()));
    }
    blanks
}

/// The shared bytes of a confined module, once its overrides have their values.
pub(crate) fn shared_memory_of(module: &Module, variant: &Variant) -> Result<u64> {
    let is_shared = |global: &&GlobalVariable| global.space == AddressSpace::WorkGroup;
    if !module.global_variables.iter().any(|(_, global)| is_shared(&global)) {
        return Ok(0);
    }
    let info = (Validator::new(ValidationFlags::all(), Capabilities::all()).validate(module))
        .map_err(|error| unbuildable(format_args!("{:?}", error.as_inner())))?;
    let constants = overrides_for(module, variant).into_iter();
    let constants = constants.map(|(name, value)| (name.to_owned(), value)).collect();
    let (module, _) = process_overrides(module, &info, None, &constants).map_err(unbuildable)?;
    let globals = module.global_variables.iter().map(|(_, global)| global).filter(is_shared);
    let sizes = globals.map(|global| module.types[global.ty].inner.try_size(module.to_ctx()));
    Ok(sizes.map(|size| u64::from(size.unwrap_or(u32::MAX)).next_multiple_of(16)).sum())
}

/// The values of those of the convention's overrides that `module` uses.
pub(crate) fn overrides_for(module: &Module, variant: &Variant) -> Vec<(&'static str, f64)> {
    let Variant { group_size: [x, y, z], shared_bytes, .. } = *variant;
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
