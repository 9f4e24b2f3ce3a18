//! What an author tells the compilers, on a promise that nothing checks.

use super::code::Format;
use super::module::ModuleSource;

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
}
