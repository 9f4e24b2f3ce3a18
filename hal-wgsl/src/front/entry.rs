//! One kernel, matched with its signature.

use std::borrow::Cow;

use hal_core::backend::{AccessSite, ViewShape};
use hal_core::{Capabilities, Error, Feature, Result, Signature};
use naga::{Expression, Function, Module};

use super::excerpt::Excerpt;
use super::features::Needs;
use super::footprint::Footprint;
use super::form::{Form, Variant};
use super::overrides::{self, Resolved, Values};
use super::problem::{Checked, line_and_column};
use super::remap::Operand;
use super::source::validate;
use super::supply::{Supplies, Supply};
use super::tokens::tokens;
use super::{dialect, standard};

/// One kernel of a [`Shader`](crate::front::Shader), matched with its signature.
pub struct Entry {
    pub(super) excerpt: Excerpt,
    kernel: Kernel,
    pub(super) report_buffer: Option<usize>,
    is_trusted: bool,
}

struct Kernel {
    stage: Stage,
    needs: Needs,
    footprint: Footprint,
}

enum Stage {
    /// Standard WGSL, which is the same for every launch.
    Resolved(Box<Resolved>),
    /// The dialect, whose overrides wait for a [`Variant`].
    Open(Box<Module>, Supplies),
}

impl Kernel {
    fn new(
        excerpt: &Excerpt,
        mut module: Module,
        values: &Values,
        signature: &Signature,
        capabilities: &Capabilities,
    ) -> Checked<Self> {
        let source = &excerpt.source;
        let info = validate(&mut module, source.form)?;
        let footprint = Footprint::of(&module, &info)?;
        let needs = Needs::of(&module, &info);
        needs.check(|feature| feature == Feature::F16 || capabilities.has(feature))?;
        let stage = match source.form {
            Form::Standard => {
                let supplies = standard::bind(&module, &info, signature)?;
                let resolved = overrides::resolve(module, info, supplies, values)?;
                let group_size = resolved.module.entry_points[0].workgroup_size;
                standard::check_group_size(group_size, signature)?;
                Stage::Resolved(Box::new(resolved))
            }
            Form::Dialect => {
                let supplies = dialect::bind(&mut module, &info, &source.outline, signature)?;
                Stage::Open(Box::new(module), supplies)
            }
        };
        Ok(Self { stage, needs, footprint })
    }

    fn parts(&self) -> (&Module, &Supplies) {
        match &self.stage {
            Stage::Resolved(resolved) => (&resolved.module, &resolved.supplies),
            Stage::Open(module, supplies) => (module, supplies),
        }
    }

    fn resolve(&self, variant: Variant) -> Checked<Cow<'_, Resolved>> {
        let (mut module, supplies) = match &self.stage {
            Stage::Resolved(resolved) => return Ok(Cow::Borrowed(resolved)),
            Stage::Open(module, supplies) => (Module::clone(module), supplies.clone()),
        };
        let entry = &mut module.entry_points[0];
        (entry.workgroup_size, entry.workgroup_size_overrides) = (variant.group_size, None);
        let info = validate(&mut module, Form::Standard)?;
        let values = dialect::override_values(variant);
        overrides::resolve(module, info, supplies, &values).map(Cow::Owned)
    }
}

impl Entry {
    pub(super) fn new(
        excerpt: Excerpt,
        module: Module,
        values: &Values,
        signature: &Signature,
        capabilities: &Capabilities,
        is_trusted: bool,
    ) -> Result<Self> {
        let kernel = Kernel::new(&excerpt, module, values, signature, capabilities)
            .map_err(|problem| excerpt.show(problem))?;
        Ok(Self { excerpt, kernel, report_buffer: signature.report_buffer(), is_trusted })
    }

    /// Whether its author has [promised](hal_core::ModuleSource::trusted) that every index is in
    /// bounds and every loop ends. That is never so in checked mode.
    pub fn is_trusted(&self) -> bool {
        self.is_trusted && self.report_buffer.is_none()
    }

    /// Whether a load out of bounds reaches the last element, as the dialect has it, rather than
    /// giving zero.
    pub fn clamps_loads(&self) -> bool {
        self.excerpt.source.form == Form::Dialect && !self.is_trusted()
    }

    /// The bytes of source to name in [`compiling`](crate::front::compiling) for work on this kernel.
    pub fn source_size(&self) -> usize {
        self.excerpt.size()
    }

    /// The group size, unless the source lets each launch choose it.
    pub fn fixed_group_size(&self) -> Option<[u32; 3]> {
        let entry = &self.kernel.parts().0.entry_points[0];
        entry.workgroup_size_overrides.is_none().then_some(entry.workgroup_size)
    }

    /// Whether the code depends on [`Variant::shared_bytes`].
    pub fn has_sized_shared_memory(&self) -> bool {
        matches!(&self.kernel.stage, Stage::Open(module, _) if dialect::has_sized_shared_memory(module))
    }

    /// What lowered code needs of the view at this position among the signature's buffers, unless
    /// every view that the signature allows will do.
    pub fn view_shape(&self, buffer: usize) -> Option<ViewShape> {
        self.kernel.parts().1.iter().find_map(|(_, supply)| match supply {
            Supply::Buffer(supply) if supply.buffer == buffer => supply.view_shape,
            _ => None,
        })
    }

    /// Gives a backend's refusal of this kernel, such as for a limit, the kernel's name and place.
    pub fn locate(&self, error: Error) -> Error {
        self.excerpt.show(error.into())
    }

    /// The variable and the line of an access that checked code has reported. A site is the first
    /// byte of the access's span in naga's IR.
    pub fn access_site(&self, site: u32) -> Option<AccessSite> {
        let (module, file, site) =
            (self.kernel.parts().0, &self.excerpt.source.file, site as usize);
        let start = file.place(self.excerpt.place(site..site + 1)?)?.start;
        let mut functions = module.functions.iter().map(|(_, function)| function);
        let name_in = |function| variable_at(module, function, site);
        let named =
            name_in(&module.entry_points[0].function).or_else(|| functions.find_map(name_in));
        let first_word = || {
            let tokens = tokens(file.text.get(start..)?);
            tokens.into_iter().find(|token| token.is_name()).map(|token| token.text)
        };
        let (line, _) = line_and_column(&file.text, start);
        Some(AccessSite::new(named.or_else(first_word)?, &file.name, line as u32))
    }
}

/// The name of the variable that is indexed at `site`, also if that goes through a pointer.
fn variable_at<'a>(module: &'a Module, function: &'a Function, site: usize) -> Option<&'a str> {
    let expressions = &function.expressions;
    let base_of = |access: &Operand| match expressions[*access] {
        Expression::Access { base, .. } | Expression::AccessIndex { base, .. } => Some(base),
        _ => None,
    };
    let is_here =
        |it: &Operand| expressions.get_span(*it).to_range().is_some_and(|it| it.start == site);
    let base =
        expressions.iter().map(|(handle, _)| handle).filter(is_here).find_map(|it| base_of(&it));
    match expressions[std::iter::successors(base, base_of).last()?] {
        Expression::GlobalVariable(global) => module.global_variables[global].name.as_deref(),
        Expression::LocalVariable(local) => function.local_variables[local].name.as_deref(),
        _ => None,
    }
}

/// The kernel in naga's IR. It must be called within [`compiling`](crate::front::compiling).
pub fn resolve(entry: &Entry, variant: Variant) -> Result<Cow<'_, Resolved>> {
    entry.kernel.resolve(variant).map_err(|problem| entry.excerpt.show(problem))
}

/// How large the kernel becomes in a driver.
pub fn footprint(entry: &Entry) -> Footprint {
    entry.kernel.footprint
}

/// Refuses a kernel that uses `f16`, unless the device has it.
pub fn check_f16(entry: &Entry, capabilities: &Capabilities) -> Result<()> {
    let has = |feature| feature != Feature::F16 || capabilities.has(feature);
    entry.kernel.needs.check(has).map_err(|problem| entry.excerpt.show(problem))
}
