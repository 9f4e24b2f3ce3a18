//! The two moments of an exit at which a gate can close, and the fork that disables it.

use std::sync::atomic::Ordering::{AcqRel, Acquire, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use crate::gate::Gate;

/// The gates that have been used, newest first. The list has no lock, which a fork could leave held.
static USED: AtomicPtr<Node> = AtomicPtr::new(std::ptr::null_mut());

struct Node {
    gate: &'static Gate,
    next: *mut Node,
}

/// Adds a gate to the list. Threads that race to a gate's first use list it twice, which is harmless.
pub(crate) fn list(gate: &'static Gate) {
    #[cfg(unix)]
    {
        extern "C" fn in_child() {
            used().for_each(Gate::inherit);
        }
        // SAFETY: the handler only reads and writes atomics, and may run any number of times.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
    let node = Box::into_raw(Box::new(Node { gate, next: std::ptr::null_mut() }));
    let _ = USED.fetch_update(AcqRel, Acquire, |next| {
        // SAFETY: no other thread can reach the node until this update has succeeded.
        unsafe { (*node).next = next };
        Some(node)
    });
}

fn used() -> impl Iterator<Item = &'static Gate> {
    // SAFETY: the list holds only null pointers and nodes that are never changed or freed.
    let node = |pointer: *mut Node| unsafe { pointer.as_ref() };
    std::iter::successors(node(USED.load(Acquire)), move |it| node(it.next)).map(|it| it.gate)
}

/// When a gate closes.
pub(crate) struct Moments {
    at_exit: AtomicBool,
    before_handlers: AtomicBool,
}

impl Moments {
    pub(crate) const fn new() -> Self {
        Self { at_exit: AtomicBool::new(false), before_handlers: AtomicBool::new(false) }
    }
}

impl Gate {
    /// Closes the gate in an exit handler. Handlers run newest first, so it precedes the destructors
    /// that the driver has registered so far. Call it again after the driver has registered more.
    pub fn close_at_exit(&'static self) {
        extern "C" fn handler() {
            used().filter(|gate| gate.moments.at_exit.load(SeqCst)).for_each(Gate::close);
        }
        self.state_in_use();
        self.moments.at_exit.store(true, SeqCst);
        // SAFETY: the handler takes no arguments, does not unwind, and may run any number of times.
        unsafe { libc::atexit(handler) };
    }

    /// Closes the gate before any exit handler runs, for a driver that registers destructors at any
    /// time, as PoCL's compiler does.
    ///
    /// glibc's `exit` first destroys the calling thread's locals, and one of those closes the gate.
    /// So it works only with glibc, and only when the main thread or a [marked](mark_thread) one
    /// exits. It marks the calling thread.
    pub fn close_before_exit_handlers(&'static self) {
        self.state_in_use();
        self.moments.before_handlers.store(true, SeqCst);
        mark_thread();
    }
}

/// Makes an exit from this thread count for [`Gate::close_before_exit_handlers`].
#[inline]
pub fn mark_thread() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    let _ = glibc::SENTINEL.try_with(|_| ());
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod glibc {
    use super::{Gate, SeqCst, used};

    pub(super) struct Sentinel;

    impl Drop for Sentinel {
        fn drop(&mut self) {
            let is_due = |gate: &&Gate| gate.moments.before_handlers.load(SeqCst);
            let mut gates = used().filter(is_due).filter(|gate| !gate.is_inherited()).peekable();
            if gates.peek().is_some() && (is_main_thread() || is_within_exit()) {
                gates.for_each(Gate::close);
            }
        }
    }

    thread_local!(pub(super) static SENTINEL: Sentinel = const { Sentinel });

    fn is_main_thread() -> bool {
        // SAFETY: neither call takes an argument or can fail.
        unsafe { libc::syscall(libc::SYS_gettid) == libc::getpid().into() }
    }

    /// Another thread's locals are also destroyed when it merely ends, and only its stack tells the
    /// two apart.
    fn is_within_exit() -> bool {
        let mut frames = [std::ptr::null_mut(); 32];
        // SAFETY: the list has room for as many frames as are asked for.
        let depth = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as i32) };
        frames.iter().take(depth as usize).any(|frame| {
            // SAFETY: the answer is plain data, `dladdr` takes any address, and a name that it
            // gives ends in NUL. A return address may lie just past its function.
            unsafe {
                let mut found: libc::Dl_info = std::mem::zeroed();
                libc::dladdr(frame.wrapping_byte_sub(1), &raw mut found) != 0
                    && !found.dli_sname.is_null()
                    && std::ffi::CStr::from_ptr(found.dli_sname) == c"exit"
            }
        })
    }

    // The main thread may never call a backend, so it is marked when the program loads.
    #[used]
    #[unsafe(link_section = ".init_array")]
    static ON_LOAD: extern "C" fn() = {
        extern "C" fn on_load() {
            super::mark_thread();
        }
        on_load
    };
}
