//! Checking a module's source, before any of it is built.

use std::collections::{HashMap, HashSet};

use super::code::{Code, Format};
use super::constant::Constant;
use super::module::ModuleSource;
use super::name::{check_names, is_identifier, is_override_name, is_wgsl_identifier};
use super::signature::Signature;
use crate::error::{Error, Result};

impl ModuleSource {
    pub(crate) fn validate(&self) -> Result<()> {
        if let Some(mistake) = &self.mistake {
            return Err(Error::invalid(mistake));
        }
        if let Some(format) = self.stray_options() {
            let message =
                format!("it has build options for `{format}`, but no code that takes any");
            return Err(Error::invalid(message));
        }
        let is_standard = self.code_in(Format::STANDARD_WGSL).is_some();
        let is_name = if is_standard { is_wgsl_identifier } else { is_identifier };
        let is_constant = if is_standard { is_override_name } else { is_identifier };
        check_names("kernel", self.signatures().iter().map(Signature::name), is_name)?;
        check_names("variable", self.variables().iter().map(|known| known.name.as_str()), is_name)?;
        check_names("constant", self.constants().map(|(name, _)| name), is_constant)?;
        self.check_tuned_names()?;
        for (name, value) in self.constants() {
            if matches!(value, Constant::F32(float) if !float.is_finite()) {
                return Err(Error::invalid(format!("constant `{name}` is not finite")));
            }
        }
        let sizes: HashMap<_, _> = self
            .variables()
            .iter()
            .map(|variable| (&variable.name, variable.initial.len()))
            .collect();
        for signature in self.signatures() {
            signature.validate(is_standard)?;
            for (_, param, _) in signature.buffers().filter(|(.., buffer)| buffer.variable) {
                if sizes.get(&param.name).is_none_or(|size| size % param.element.size() != 0) {
                    return Err(Error::invalid(format!(
                        "kernel `{}` needs a variable `{}` made of {}",
                        signature.name(),
                        param.name,
                        param.element
                    )));
                }
            }
        }
        Ok(())
    }

    /// A misspelt name would quietly leave its kernel with the portable code.
    fn check_tuned_names(&self) -> Result<()> {
        if !self.chooses_by_kernel() {
            return Ok(());
        }
        let known: HashSet<_> = self.signatures().iter().map(Signature::name).collect();
        let is_known = |name: &&String| known.contains(name.as_str());
        let in_code = self.all_code().iter().filter_map(|code| {
            let names = code.kernels()?;
            // One set of Rust functions may serve several modules.
            let is_shared = code.bytes().is_none() && names.iter().any(|name| is_known(&name));
            (!is_shared).then_some(names)
        });
        match in_code.flatten().chain(self.choices.libraries.keys()).find(|name| !is_known(name)) {
            Some(name) => {
                Err(Error::invalid(format!("it has code for {name:?}, but no such kernel")))
            }
            None => Ok(()),
        }
    }

    /// A format that has options and no code that could take them.
    fn stray_options(&self) -> Option<Format> {
        let mut formats = self.options.by_format.iter().map(|(format, _)| *format);
        formats.find(|format| !self.code_in(*format).is_some_and(Code::is_unchecked))
    }
}
