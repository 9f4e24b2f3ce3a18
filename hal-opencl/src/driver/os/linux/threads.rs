//! The stacks and names of threads that a driver creates.

use std::ffi::{CStr, c_int};
use std::mem::MaybeUninit;

use libc::pthread_attr_t;

use crate::driver::os::thread::{DRIVER_THREAD, Thread};

unsafe extern "C" {
    fn pthread_getattr_default_np(attributes: *mut pthread_attr_t) -> c_int;
    fn pthread_setattr_default_np(attributes: *const pthread_attr_t) -> c_int;
}

/// Initialised thread attributes.
struct Attributes(pthread_attr_t);

impl Attributes {
    /// # Safety
    /// `fill` initialises the attributes if it answers 0.
    unsafe fn from(fill: impl FnOnce(*mut pthread_attr_t) -> c_int) -> Option<Self> {
        let mut attributes = MaybeUninit::uninit();
        // SAFETY: the caller vouches for `fill`.
        (fill(attributes.as_mut_ptr()) == 0).then(|| Self(unsafe { attributes.assume_init() }))
    }

    fn defaults() -> Option<Self> {
        // SAFETY: the function fills in the attributes.
        unsafe { Self::from(|place| pthread_getattr_default_np(place)) }
    }

    fn stack_bytes(&self) -> usize {
        let mut bytes = 0;
        // SAFETY: the attributes are initialised.
        unsafe { libc::pthread_attr_getstacksize(&raw const self.0, &raw mut bytes) };
        bytes
    }

    fn make_default_with_stack(&mut self, bytes: usize) {
        // SAFETY: the attributes are initialised. After a failure the defaults stay as they were.
        unsafe {
            libc::pthread_attr_setstacksize(&raw mut self.0, bytes);
            pthread_setattr_default_np(&raw const self.0);
        }
    }
}

impl Drop for Attributes {
    fn drop(&mut self) {
        // SAFETY: the attributes are initialised.
        unsafe { libc::pthread_attr_destroy(&raw mut self.0) };
    }
}

/// The stack of a thread that is created without attributes.
pub(crate) fn default_stack() -> usize {
    Attributes::defaults().map_or(0, |defaults| defaults.stack_bytes())
}

/// Gives at least `bytes` of stack to the threads that are created without attributes in `work`.
pub(crate) fn with_default_stack<R>(bytes: usize, work: impl FnOnce() -> R) -> R {
    let Some(mut defaults) = Attributes::defaults() else { return work() };
    let before = defaults.stack_bytes();
    defaults.make_default_with_stack(bytes.max(before));
    let result = work();
    defaults.make_default_with_stack(before);
    result
}

pub(crate) fn this_thread() -> Option<Thread> {
    // SAFETY: the first call cannot fail, and the second fills in the attributes.
    let (id, attributes) = unsafe {
        let id = libc::pthread_self();
        (id as usize, Attributes::from(|place| libc::pthread_getattr_np(id, place))?)
    };
    Some(Thread { id, stack_bytes: attributes.stack_bytes(), is_drivers: is_driver_thread() })
}

/// Whether a driver created this thread while it started. This is safe to call in a signal.
pub(super) fn is_driver_thread() -> bool {
    let mut name = [0u8; 16];
    // SAFETY: a thread's name has at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    CStr::from_bytes_until_nul(&name).is_ok_and(|name| name.to_bytes() == DRIVER_THREAD.as_bytes())
}

/// The machine's processors. PoCL counts them all, whatever share of them the process has.
pub(crate) fn processors() -> usize {
    // SAFETY: the call takes no pointer.
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.try_into().unwrap_or(1)
}

/// The bytes of addresses that the process may use.
pub(crate) fn address_space() -> usize {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the call only fills in the limit.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &raw mut limit) };
    limit.rlim_cur.try_into().unwrap_or(usize::MAX)
}
