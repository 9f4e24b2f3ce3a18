//! What an author tells the compilers, on a promise that nothing checks.

use super::code::{Code, Format};
use super::module::ModuleSource;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Options {
    /// The promise is about the WGSL that the module had when it was made.
    pub(super) is_trusted: bool,
    pub(super) by_format: Vec<(Format, String)>,
}

/// # Options for the compilers
impl ModuleSource {
    /// Has the module's WGSL built with no bounds checks, and with nothing that guards against
    /// endless loops. [Checked mode](Self::checked) overrides this, and adding WGSL afterwards
    /// takes it back. [`refine`](Self::refine) must come first.
    ///
    /// ```
    /// # use hal_core::{ModuleSource, Signature};
    /// let source = ModuleSource::new("idle.wgsl", [Signature::new("idle")])
    ///     .standard_wgsl("@compute @workgroup_size(1) fn idle() {}");
    /// // SAFETY: the kernel has no access and no loop.
    /// let source = unsafe { source.trusted() };
    /// assert!(source.is_trusted() && !source.checked(true).is_trusted());
    /// ```
    ///
    /// # Safety
    /// In every launch of this source or of a clone, each index is in bounds, no absent buffer is
    /// accessed, and each loop ends. That holds for the signatures as they stand, and for whatever
    /// grid, arguments, contents of buffers and variables, and constants the launch has, including
    /// constants that are set later. Launching stays a safe call, so keep the source and its kernels
    /// from code that could break this. Or mark a signature as
    /// [`unchecked`](crate::Signature::unchecked), which leaves the promise to each launch.
    pub unsafe fn trusted(mut self) -> Self {
        self.options.is_trusted = true;
        self
    }

    /// Whether its WGSL is [to be built with no checks](Self::trusted).
    pub fn is_trusted(&self) -> bool {
        self.options.is_trusted && self.choices.checked != Some(true)
    }

    /// Sets the options with which a backend compiles the module's
    /// [unchecked code](Self::unchecked_code) in that format, such as `-D TILE=16 -cl-mad-enable`
    /// for OpenCL C. A binary is not compiled, so they do nothing to it.
    ///
    /// # Safety
    /// The promise made for that code, whether it is added before or after, holds when it is built
    /// with these options and with the headers that they lead to.
    pub unsafe fn build_options(mut self, format: Format, options: &str) -> Self {
        self.options.by_format.retain(|(other, _)| *other != format);
        self.options.by_format.push((format, options.to_owned()));
        self
    }

    /// The [options](Self::build_options) for the code in that format, which may be empty.
    pub fn build_options_for(&self, format: Format) -> &str {
        let found = self.options.by_format.iter().find(|(other, _)| *other == format);
        found.map_or("", |(_, options)| options)
    }

    /// Only the options that a build of `code` depends on.
    pub(super) fn options_of(&self, code: &Code) -> Options {
        let own = self.options.by_format.iter().filter(|(format, _)| *format == code.format());
        Options {
            is_trusted: self.is_trusted() && code.format().is_wgsl(),
            by_format: own.cloned().collect(),
        }
    }

    /// A format that has options and no code that could take them.
    pub(super) fn stray_options(&self) -> Option<Format> {
        let mut formats = self.options.by_format.iter().map(|(format, _)| *format);
        formats.find(|format| !self.code_in(*format).is_some_and(Code::is_unchecked))
    }
}
