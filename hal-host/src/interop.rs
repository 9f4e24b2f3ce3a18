//! Work that other libraries queue on a host stream.

use hal_core::Result;

use crate::stream::{HostStream, Task};

impl HostStream {
    /// Runs `task` on the stream's thread, in order. Its error or panic fails the stream.
    pub fn enqueue(&mut self, task: impl FnOnce() -> Result<()> + Send + 'static) {
        self.push(Task::Foreign(Box::new(task)));
    }
}
