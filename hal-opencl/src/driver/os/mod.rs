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

mod thread;

pub(crate) use thread::{DRIVER_THREAD, Thread};
