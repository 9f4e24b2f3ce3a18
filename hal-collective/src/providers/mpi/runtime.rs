//! Calling MPI: only while it lives, with its errors as ours, and with waits that end.

use std::ffi::{c_int, c_void};
use std::io::Write;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use hal_core::{Error, ErrorKind, Result};
use mpi::{Threading, environment, ffi};
use parking_lot::{RwLock, RwLockReadGuard};

use crate::call::UNFINISHED;

/// How long a wait for a note keeps the processor before it starts to sleep.
pub(super) const SHORT_SPIN: Duration = Duration::from_millis(2);

static IS_FINALISED: RwLock<bool> = RwLock::new(false);

/// While it exists, MPI is not finalised. A thread must not hold two.
pub(super) struct Running {
    _guard: RwLockReadGuard<'static, bool>,
}

pub(super) fn enter() -> Result<Running> {
    static IS_WATCHED: OnceLock<Result<()>> = OnceLock::new();
    let guard = IS_FINALISED.read();
    if *guard || (IS_WATCHED.get().is_none() && !is_running()) {
        return Err(Error::new(ErrorKind::Unavailable, "MPI is not initialised, or is finalised"));
    }
    IS_WATCHED.get_or_init(watch).clone().map(|()| Running { _guard: guard })
}

fn is_running() -> bool {
    environment::is_initialized() && !environment::is_finalized()
}

/// A rank that ended MPI in the middle of a call would leave its peers within a transfer.
pub(super) fn wait_for_calls(timeout: Duration) -> Result<()> {
    let are_over = || Ok((UNFINISHED.load(Ordering::Acquire) == 0).then_some(()));
    poll(timeout, SHORT_SPIN, are_over)?.ok_or_else(|| {
        Error::new(ErrorKind::Timeout, format!("queued collectives did not end within {timeout:?}"))
    })
}

/// The application may finalise MPI while our work is queued. MPI first deletes the attributes of
/// `MPI_COMM_SELF`, so one of those waits for our calls to end, and keeps new ones out.
fn watch() -> Result<()> {
    unsafe extern "C" fn skip_copy(
        _: ffi::MPI_Comm,
        _: c_int,
        _: *mut c_void,
        _: *mut c_void,
        _: *mut c_void,
        is_copied: *mut c_int,
    ) -> c_int {
        // SAFETY: MPI passes a place for the answer.
        unsafe { is_copied.write(0) };
        0
    }

    extern "C" fn close(_: ffi::MPI_Comm, _: c_int, _: *mut c_void, _: *mut c_void) -> c_int {
        let _ = wait_for_calls(Duration::from_secs(600));
        *IS_FINALISED.write() = true;
        0
    }

    if environment::threading_support() != Threading::Multiple {
        return Err(Error::unsupported("MPI must be initialised with MPI_THREAD_MULTIPLE"));
    }
    let mut key = 0;
    // SAFETY: MPI is running, and the functions have the types that it calls.
    unsafe {
        let code = ffi::MPI_Comm_create_keyval(Some(skip_copy), Some(close), &mut key, null_mut());
        check("MPI_Comm_create_keyval", code)?;
        check("MPI_Comm_set_attr", ffi::MPI_Comm_set_attr(ffi::RSMPI_COMM_SELF, key, null_mut()))
    }
}

pub(super) fn check(function: &str, code: c_int) -> Result<()> {
    if code == 0 {
        return Ok(());
    }
    let (mut text, mut len) = (vec![0u8; ffi::MPI_MAX_ERROR_STRING as usize], 0);
    // SAFETY: the text has the room that MPI asks for.
    unsafe { ffi::MPI_Error_string(code, text.as_mut_ptr().cast(), &mut len) };
    text.truncate(len as usize);
    let error = Error::new(ErrorKind::Driver, format!("{function} failed"));
    Err(error.with_driver(code.into(), String::from_utf8_lossy(&text)))
}

/// Ends the job, because MPI has the user's memory and cannot be made to give it back.
pub(super) fn abort(_: &Running, cause: &Error) -> ! {
    let _ = writeln!(std::io::stderr(), "hal-collective ends the MPI job: {cause}");
    // SAFETY: MPI is running.
    unsafe { ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, 1) };
    std::process::abort()
}

/// An operation that MPI has started. Dropping it does not stop that.
pub(super) struct Request(ffi::MPI_Request);

// SAFETY: with `MPI_THREAD_MULTIPLE`, any one thread may complete a request.
unsafe impl Send for Request {}

impl Request {
    /// `start` calls `function` with the place for its request.
    pub(super) fn start(
        _: &Running,
        function: &str,
        start: impl FnOnce(*mut ffi::MPI_Request) -> c_int,
    ) -> Result<Self> {
        // SAFETY: it is a constant.
        let mut request = unsafe { ffi::RSMPI_REQUEST_NULL };
        check(function, start(&mut request)).map(|()| Self(request))
    }

    pub(super) fn has_ended(&mut self, _: &Running) -> Result<bool> {
        let mut flag = 0;
        // SAFETY: the request is live, or MPI has made it the null request, which counts as ended.
        let code = unsafe { ffi::MPI_Test(&mut self.0, &mut flag, ffi::RSMPI_STATUS_IGNORE) };
        check("MPI_Test", code).map(|()| flag != 0)
    }
}

/// Repeats `attempt` until it has a result or the time is up. After `spin` it sleeps in between, for
/// a small part of the time so far.
pub(super) fn poll<T>(
    timeout: Duration,
    spin: Duration,
    mut attempt: impl FnMut() -> Result<Option<T>>,
) -> Result<Option<T>> {
    let start = Instant::now();
    loop {
        let (result, waited) = (attempt()?, start.elapsed());
        if result.is_some() || waited >= timeout {
            return Ok(result);
        }
        if waited < spin {
            // `mpirun` may have bound all this rank's threads to one core.
            std::thread::yield_now();
        } else {
            std::thread::sleep((waited / 32).min(Duration::from_millis(1)));
        }
    }
}
