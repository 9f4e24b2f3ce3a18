//! How a driver's threads are told from the program's.

/// The name of the thread that starts the drivers. On Linux, their own threads inherit it.
pub(crate) const DRIVER_THREAD: &str = "opencl-driver";

/// What is known of a running thread.
#[derive(Clone, Copy)]
pub(crate) struct Thread {
    pub(crate) id: usize,
    pub(crate) stack_bytes: usize,
    /// Whether it has the name [`DRIVER_THREAD`].
    pub(crate) is_drivers: bool,
}
