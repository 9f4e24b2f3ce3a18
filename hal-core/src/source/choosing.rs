//! A program's say in the choice of its code.

use super::code_path::CodePath;
use super::module::ModuleSource;

/// # Choosing the code
impl ModuleSource {
    /// Forces one code path for every kernel. A kernel that lacks it on a device is
    /// [`Unsupported`](crate::ErrorKind::Unsupported) there.
    pub fn only(mut self, path: CodePath) -> Self {
        self.choices.only = Some(path);
        self
    }

    /// Refuses a code path, both on the device and on its fallback host.
    pub fn without(mut self, path: CodePath) -> Self {
        if !self.choices.refused.contains(&path) {
            self.choices.refused.push(path);
        }
        self
    }

    /// Turns checked mode on or off, whatever `HAL_CHECKED` says. In that mode an access out of
    /// bounds in WGSL fails the stream with [`OutOfBounds`](crate::ErrorKind::OutOfBounds), and
    /// the error names the kernel, the variable, the index and the line.
    pub fn checked(mut self, is_checked: bool) -> Self {
        self.choices.checked = Some(is_checked);
        self
    }
}
