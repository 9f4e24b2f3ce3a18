//! A module of WGSL that a backend loads.

use std::sync::Arc;

use hal_core::{Capabilities, Code, Error, Format, ModuleSource, Result, Signature};
use naga::Module;

use super::dialect;
use super::entry::Entry;
use super::excerpt::{Excerpt, isolate};
use super::form::Form;
use super::overrides::{Values, values_for};
use super::source::Source;
use super::stack::compiling;

/// A valid module in either form of WGSL, whose entry points are not yet tied to signatures.
pub struct Shader {
    source: Arc<Source>,
    /// What the module's constants give to the overrides of standard WGSL.
    values: Values,
    /// The IR of a module that has one kernel, which then need not be parsed again.
    only_kernel: Option<Module>,
    is_trusted: bool,
}

impl Shader {
    /// Parses and validates `code`, with the name and the constants of `module`.
    pub fn new(module: &ModuleSource, code: &Code) -> Result<Self> {
        let text = code.text().ok_or_else(|| Error::invalid("WGSL must be UTF-8 text"))?;
        let (form, declarations) = match code.format() {
            Format::STANDARD_WGSL => (Form::Standard, String::new()),
            Format::WGSL => (Form::Dialect, dialect::declarations(module)?),
            other => return Err(Error::invalid(format!("the format `{other}` is not WGSL"))),
        };
        // The promise is about the module's own text.
        let is_trusted = module.is_trusted() && module.code_in(code.format()) == Some(code);
        compiling(text.len(), || {
            let (source, parsed, _) = Source::new(module.name(), form, text, &declarations)?;
            let values = match form {
                Form::Standard => values_for(&parsed, module).map_err(|it| source.file.show(it))?,
                Form::Dialect => Values::default(),
            };
            // A failure shows again when the kernel is asked for.
            let only_kernel = match parsed.entry_points.as_slice() {
                [only] => Some(only.name.clone()).and_then(|name| isolate(parsed, &name).ok()),
                _ => None,
            };
            Ok(Self { source: Arc::new(source), values, only_kernel, is_trusted })
        })
    }

    /// Whether this very text is [trusted](ModuleSource::trusted).
    pub fn is_trusted(&self) -> bool {
        self.is_trusted
    }

    /// The kernel that `signature` names, if it matches the signature and is within the limits.
    ///
    /// A kernel that needs a feature which `capabilities` lacks is `Unsupported`. That does not hold
    /// for `f16`, since [`Entry::lower`] needs no support for it.
    pub fn entry(&self, signature: &Signature, capabilities: &Capabilities) -> Result<Entry> {
        let name = signature.name();
        let parsed = self.only_kernel.as_ref().filter(|only| only.entry_points[0].name == name);
        let excerpt = match parsed {
            Some(_) => Excerpt::whole(&self.source, name),
            None => Excerpt::new(&self.source, name),
        };
        compiling(excerpt.size(), || {
            let module = parsed.map_or_else(|| excerpt.parse(), |module| Ok(module.clone()));
            let module = module.map_err(|problem| excerpt.show(problem))?;
            Entry::new(excerpt, module, &self.values, signature, capabilities, self.is_trusted)
        })
    }
}
