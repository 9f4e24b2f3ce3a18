//! Keeps in bounds what a driver does to the process around it: its signal handlers and threads.

cfg_if::cfg_if! {
    if #[cfg(target_os = "linux")] {
        mod linux;
        pub(crate) use linux::*;
    } else {
        mod other;
        pub(crate) use other::*;
    }
}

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
