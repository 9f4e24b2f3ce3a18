//! Stands in for `linux/` on other systems, where a driver's effects on the process are left alone.

use libloading::Library;

use super::thread::Thread;

pub(crate) fn keep_signal_handlers<R>(work: impl FnOnce() -> R) -> R {
    work()
}

pub(crate) fn survive_division_by_zero(_only_on_driver_threads: bool) {}

pub(crate) fn unblock_division_faults() {}

pub(crate) fn loaded_library(_prefix: &str) -> Option<Library> {
    None
}

pub(crate) fn processors() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

pub(crate) fn address_space() -> usize {
    usize::MAX
}

pub(crate) fn default_stack() -> usize {
    1 << 20
}

pub(crate) fn with_default_stack<R>(_bytes: usize, work: impl FnOnce() -> R) -> R {
    work()
}

pub(crate) fn this_thread() -> Option<Thread> {
    None
}
