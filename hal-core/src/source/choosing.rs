//! A program's say in the choice of its code.

use super::module::ModuleSource;
use super::way::Way;

/// # Choosing the code
impl ModuleSource {
    /// Forces one way for every kernel. A kernel that lacks it on a device is
    /// [`Unsupported`](crate::ErrorKind::Unsupported) there.
    pub fn only(mut self, way: Way) -> Self {
        self.choices.only = Some(way);
        self
    }

    /// Refuses a way, both on the device and on its fallback host.
    pub fn without(mut self, way: Way) -> Self {
        if !self.choices.refused.contains(&way) {
            self.choices.refused.push(way);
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
