//! The two moments of an exit at which a gate can close.

use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::gate::Gate;

static AT_EXIT: Gates = Gates::new();
static BEFORE_HANDLERS: Gates = Gates::new();

/// The gates that close at one moment.
struct Gates {
    /// The process that added them. A forked child has none of the drivers' threads.
    owner: OnceLock<u32>,
    gates: Mutex<Vec<&'static Gate>>,
}

impl Gates {
    const fn new() -> Self {
        Self { owner: OnceLock::new(), gates: Mutex::new(Vec::new()) }
    }

    fn add(&self, gate: &'static Gate) {
        self.owner.get_or_init(std::process::id);
        let mut gates = self.gates.lock();
        if !gates.iter().any(|known| std::ptr::eq(*known, gate)) {
            gates.push(gate);
        }
    }

    fn close_if(&self, is_exiting: impl FnOnce() -> bool) {
        if self.owner.get() == Some(&std::process::id()) && is_exiting() {
            let gates = self.gates.lock().clone();
            gates.into_iter().for_each(Gate::close);
        }
    }
}

impl Gate {
    /// Closes the gate in an exit handler. Handlers run newest first, so it precedes the destructors
    /// that the driver has registered so far. Call it again after the driver has registered more.
    pub fn close_at_exit(&'static self) {
        extern "C" fn handler() {
            AT_EXIT.close_if(|| true);
        }
        AT_EXIT.add(self);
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
        BEFORE_HANDLERS.add(self);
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
    pub(super) struct Sentinel;

    impl Drop for Sentinel {
        fn drop(&mut self) {
            super::BEFORE_HANDLERS.close_if(|| is_main_thread() || is_within_exit());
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
