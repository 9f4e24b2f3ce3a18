//! What a module of standard WGSL asks of its caller.

use std::sync::Arc;

use hal_core::{Error, Feature, Result};
use naga::common::wgsl::TypeContext;
use naga::valid::{FunctionInfo, ModuleInfo};
use naga::{AddressSpace, EntryPoint, GlobalVariable, Handle, Module, ShaderStage, StorageAccess};
use rustc_hash::{FxHashMap, FxHashSet};

use super::excerpt::check_available;
use super::features::Needs;
use super::form::Form;
use super::layout::{Layout, Scalar};
use super::outline::Kind;
use super::overrides::scalar_of;
use super::problem::Problem;
use super::source::Source;
use super::stack::compiling;
use super::supply::is_written;

/// A compute entry point.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EntryInfo {
    /// The name.
    pub name: String,
    /// The group size, or `None` if overrides decide it.
    pub group_size: Option<[u32; 3]>,
    /// The overrides that it mentions, in the order of the source.
    pub overrides: Vec<OverrideInfo>,
    /// The bindings that it uses, in the order of group and binding, and then its immediate data.
    pub bindings: Vec<BindingInfo>,
    /// Why it has no signature, if it uses a texture or the like.
    pub refusal: Option<Error>,
    declared: Arc<[BindingInfo]>,
    features: Arc<[Feature]>,
}

impl EntryInfo {
    /// The optional features that the module uses anywhere. A device asks only for those that the
    /// kernel itself uses, but wgpu asks for all of these.
    pub fn module_features(&self) -> &[Feature] {
        &self.features
    }

    /// The module's other bindings, which are not in this entry point's signature.
    pub fn unused_bindings(&self) -> impl Iterator<Item = &BindingInfo> {
        let used: FxHashSet<_> = self.bindings.iter().map(|binding| &binding.name).collect();
        self.declared.iter().filter(move |binding| !used.contains(&binding.name))
    }
}

/// An `override` declaration.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OverrideInfo {
    /// The name.
    pub name: String,
    /// The number in its `@id`.
    pub id: Option<u16>,
    /// The type.
    pub scalar: Scalar,
    /// Whether it has a value when no constant sets it.
    pub has_default: bool,
}

/// The address space of a binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Space {
    /// `var<storage>`
    Storage,
    /// `var<uniform>`
    Uniform,
    /// `var<immediate>`
    Immediate,
}

/// A variable whose contents the caller gives.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BindingInfo {
    /// The name.
    pub name: String,
    /// The numbers in its `@group` and `@binding`. Immediate data has none.
    pub place: Option<(u32, u32)>,
    /// The address space.
    pub space: Space,
    /// Whether it is declared `read_write`.
    pub is_writable: bool,
    /// Whether the entry point has any statement that writes it.
    pub is_written: bool,
    /// The type, as WGSL spells it.
    pub wgsl_type: String,
    /// The bytes before the run-time array, or all of them if there is none.
    pub fixed_size: u32,
    /// The bytes of one element of the run-time array.
    pub stride: Option<u32>,
    /// Where its scalars lie.
    pub layout: Layout,
}

/// The compute entry points of standard WGSL, in the order of the source. `name` is the file's name
/// in errors.
pub fn describe(name: &str, text: &str) -> Result<Vec<EntryInfo>> {
    compiling(text.len(), || {
        let (source, module, info) = Source::new(name, Form::Standard, text, "")?;
        let describer = Describer::new(&source, &module, &info);
        let mut entries: Vec<_> = (module.entry_points.iter().enumerate())
            .filter(|(_, entry)| entry.stage == ShaderStage::Compute)
            .map(|(index, entry)| describer.entry(entry, info.get_entry_point(index)))
            .collect();
        entries.sort_by_cached_key(|entry| source.place_of(&entry.name).map(|it| it.start));
        Ok(entries)
    })
}

struct Describer<'a> {
    source: &'a Source,
    module: &'a Module,
    overrides: FxHashMap<&'a str, &'a naga::Override>,
    /// Every binding, with its variable at the same position in `variables`.
    declared: Arc<[BindingInfo]>,
    variables: Vec<Handle<GlobalVariable>>,
    /// The variables that no kernel can use.
    refused: Vec<(Handle<GlobalVariable>, Error)>,
    features: Arc<[Feature]>,
}

impl<'a> Describer<'a> {
    fn new(source: &'a Source, module: &'a Module, info: &ModuleInfo) -> Self {
        let (mut bindings, mut refused) = (Vec::new(), Vec::new());
        for (handle, global) in module.global_variables.iter() {
            match check_available(module, global) {
                Ok(()) => bindings.extend(binding(module, global).map(|it| (handle, it))),
                Err(error) => refused.push((handle, error)),
            }
        }
        bindings.sort_by_key(|(_, binding)| (binding.place.is_none(), binding.place));
        let (variables, declared): (_, Vec<_>) = bindings.into_iter().unzip();
        let overrides =
            module.overrides.iter().filter_map(|(_, it)| Some((it.name.as_deref()?, it)));
        let (overrides, declared) = (overrides.collect(), declared.into());
        let features = Needs::of(module, info).features().collect();
        Self { source, module, overrides, declared, variables, refused, features }
    }

    fn entry(&self, entry: &EntryPoint, info: &FunctionInfo) -> EntryInfo {
        let Self { source, module, .. } = *self;
        let bindings = (self.variables.iter().zip(self.declared.iter()))
            .filter(|&(&global, _)| !info[global].is_empty())
            .map(|(&global, it)| BindingInfo {
                is_written: is_written(info[global]),
                ..it.clone()
            });
        let overrides = (source.outline.needed_by(&entry.name))
            .filter(|declaration| declaration.kind == Kind::Override)
            .filter_map(|it| self.overrides.get_key_value(&source.text[it.name.clone()]))
            .map(|(&name, declared)| OverrideInfo {
                name: name.to_owned(),
                id: declared.id,
                scalar: scalar_of(module, declared),
                has_default: declared.init.is_some(),
            });
        let refused = self.refused.iter().find(|(global, _)| !info[*global].is_empty());
        EntryInfo {
            name: entry.name.clone(),
            group_size: entry.workgroup_size_overrides.is_none().then_some(entry.workgroup_size),
            overrides: overrides.collect(),
            bindings: bindings.collect(),
            refusal: refused.map(|(global, error)| {
                let problem = Problem::at(error.clone(), module.global_variables.get_span(*global));
                source.file.show(problem).context(format_args!("kernel `{}`", entry.name))
            }),
            declared: Arc::clone(&self.declared),
            features: Arc::clone(&self.features),
        }
    }
}

fn binding(module: &Module, global: &GlobalVariable) -> Option<BindingInfo> {
    let space = match global.space {
        AddressSpace::Storage { .. } => Space::Storage,
        AddressSpace::Uniform => Space::Uniform,
        AddressSpace::Immediate => Space::Immediate,
        _ => return None,
    };
    let layout = Layout::of(module, global.ty);
    Some(BindingInfo {
        name: global.name.clone()?,
        place: global.binding.map(|place| (place.group, place.binding)),
        space,
        is_writable: global.space.access().contains(StorageAccess::STORE),
        is_written: false,
        wgsl_type: module.to_ctx().type_to_string(global.ty),
        fixed_size: layout.fixed_size(),
        stride: layout.tail().map(|(_, stride)| stride),
        layout,
    })
}
