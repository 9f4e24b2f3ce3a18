//! An allocator as the pair of C functions that oneDNN's OpenCL interface takes.

use std::collections::{HashMap, VecDeque};
use std::ffi::c_void;
use std::fmt;
use std::panic::catch_unwind;
use std::ptr::null_mut;
use std::sync::Arc;

use hal_core::{
    Access, AllocOptions, Allocator, Buffer, DeviceHandle, Error, ErrorKind, Result, StreamHandle,
    StreamOptions,
};
use parking_lot::Mutex;

use super::handles::NativeDevice;
use crate::driver::fork;
use crate::driver::object::{ClEvent, Owned};

/// `void *allocate(size_t size, size_t alignment, cl_device_id, cl_context)`. It answers null if
/// it fails. An alignment of 0 means the device's.
pub type SvmAllocateFn = extern "C" fn(usize, usize, *mut c_void, *mut c_void) -> *mut c_void;

/// `void free(void *pointer, cl_device_id, cl_context, cl_event)`. The event must be null or alive.
/// The memory is reused only after the event has ended. Unknown pointers are ignored.
pub type SvmFreeFn = unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_void, *mut c_void);

/// The functions carry no user data, so they find their source by device and context.
static REGISTRATIONS: Mutex<Vec<Arc<Registration>>> = Mutex::new(Vec::new());

/// A callback gives up after finding this many events unfinished, so that its cost does not grow
/// with the frees that are outstanding. The next callback goes on with the others.
const LOOKS_IN_CALLBACK: usize = 8;

struct Registration {
    key: [usize; 2],
    loans: Mutex<Loans>,
    /// Draws from the allocator, and waits for a block's earlier work.
    stream: StreamHandle,
}

#[derive(Default)]
struct Loans {
    out: HashMap<usize, Buffer>,
    returning: VecDeque<(Owned<ClEvent>, Buffer)>,
    is_closed: bool,
    last_error: Option<Error>,
}

impl Registration {
    fn find(device: *mut c_void, context: *mut c_void) -> Option<Arc<Self>> {
        REGISTRATIONS
            .lock()
            .iter()
            .find(|source| source.key == [device.addr(), context.addr()])
            .cloned()
    }

    fn lend(&self, size: usize, alignment: usize) -> Result<usize> {
        let options = AllocOptions::new().align(alignment.max(1)).label("lent to a C library");
        let allocate = || self.stream.alloc_with::<u8>(size.max(1), &options);
        self.collect(LOOKS_IN_CALLBACK);
        let buffer = match allocate() {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                self.wait_for_returns();
                allocate()
            }
            result => result,
        }?;
        if buffer.segment().is_none_or(|(segment, _)| segment.device_address().is_none()) {
            return Err(Error::invalid("the allocator's memory is not shared virtual memory"));
        }
        // The library uses queues of its own, so the block's earlier work must end first.
        // SAFETY: nothing is queued.
        unsafe { self.stream.foreign(&[buffer.used_as(Access::Write)], |_| Ok(())) }?;
        self.stream.synchronize()?;
        let address = buffer.address() as usize;
        let mut loans = self.loans.lock();
        if loans.is_closed {
            return Err(Error::invalid("the callbacks were dropped"));
        }
        loans.out.insert(address, buffer);
        Ok(address)
    }

    /// Gives the allocator what was freed behind events that have ended, until it has found `looks`
    /// events unfinished.
    fn collect(&self, looks: usize) {
        let mut looks = looks.min(self.loans.lock().returning.len());
        // The allocator is the user's code, so buffers are dropped outside the lock.
        while looks > 0
            && let Some((event, buffer)) = self.next_return()
        {
            looks -= usize::from(!self.try_return(event, buffer));
        }
    }

    /// Waits for the events of all frees so far, and gives the allocator their memory.
    fn wait_for_returns(&self) {
        let returning = std::mem::take(&mut self.loans.lock().returning);
        for (event, buffer) in returning {
            let _ = event.wait();
            self.try_return(event, buffer);
        }
    }

    /// Says whether the event has ended. If not, the buffer goes on waiting for it.
    fn try_return(&self, event: Owned<ClEvent>, buffer: Buffer) -> bool {
        match event.poll() {
            None => {
                self.loans.lock().returning.push_back((event, buffer));
                return false;
            }
            // A command can fail ahead of work on the library's queues, which cannot be drained
            // from here. So its memory is never reused.
            Some(Err(_)) if !event.is_users() => std::mem::forget(buffer),
            Some(_) => drop(buffer),
        }
        true
    }

    fn next_return(&self) -> Option<(Owned<ClEvent>, Buffer)> {
        self.loans.lock().returning.pop_front()
    }

    /// Once the callbacks are dropped and the last loan is back, lets go of the device.
    fn retire_if_idle(self: &Arc<Self>) {
        let is_idle = |loans: &Loans| loans.is_closed && loans.out.is_empty();
        if is_idle(&self.loans.lock()) {
            REGISTRATIONS.lock().retain(|other| !Arc::ptr_eq(self, other));
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        if !fork::is_inherited() {
            self.wait_for_returns();
        }
    }
}

extern "C" fn allocate(
    size: usize,
    alignment: usize,
    device: *mut c_void,
    context: *mut c_void,
) -> *mut c_void {
    let Some(source) = Registration::find(device, context) else { return null_mut() };
    let lent = catch_unwind(std::panic::AssertUnwindSafe(|| source.lend(size, alignment)));
    match lent.unwrap_or_else(|payload| Err(Error::panicked("the allocator", payload))) {
        Ok(address) => std::ptr::with_exposed_provenance_mut(address),
        Err(error) => {
            source.loans.lock().last_error = Some(error);
            null_mut()
        }
    }
}

unsafe extern "C" fn free(
    pointer: *mut c_void,
    device: *mut c_void,
    context: *mut c_void,
    event: *mut c_void,
) {
    // A panic must not unwind into C.
    let _ = catch_unwind(|| {
        let Some(source) = Registration::find(device, context) else { return };
        let Some(buffer) = source.loans.lock().out.remove(&pointer.addr()) else { return };
        // SAFETY: the caller vouches for the event.
        match (!event.is_null()).then(|| unsafe { Owned::retain(event) }) {
            None => drop(buffer),
            Some(Ok(event)) => source.loans.lock().returning.push_back((event, buffer)),
            // Nothing tells when the work ends, so the memory can never be reused.
            Some(Err(_)) => std::mem::forget(buffer),
        }
        source.collect(LOOKS_IN_CALLBACK);
        source.retire_if_idle();
    });
}

/// Serves a C library's device memory from one of our allocators, as pointers to shared virtual
/// memory. The loans count as live device memory.
///
/// After the drop, allocations fail and frees still work. The drop or the last free, whichever is
/// later, waits for the events that earlier frees named.
///
/// ```no_run
/// # fn serve(device: &hal_core::DeviceHandle) -> hal_core::Result<()> {
/// use hal_opencl::{NativeDevice, SvmCallbacks};
///
/// let pool = hal_core::Pool::new(NativeDevice::of(device)?.svm_allocator()?);
/// let callbacks = SvmCallbacks::new(device, std::sync::Arc::new(pool))?;
/// let (allocate, free) = (callbacks.allocate_fn(), callbacks.free_fn());
/// # Ok(()) }
/// ```
pub struct SvmCallbacks(Arc<Registration>);

impl SvmCallbacks {
    /// Serves calls that name this device and its context from `allocator`, which draws from the
    /// device's [SVM allocator](NativeDevice::svm_allocator). A device has one pair at a time, and
    /// a second is refused as [`Busy`](ErrorKind::Busy).
    pub fn new(device: &DeviceHandle, allocator: Arc<dyn Allocator>) -> Result<Self> {
        let native = NativeDevice::of(device)?;
        let key = [native.device().addr(), native.context().addr()];
        let stream = device.stream_with(&StreamOptions::new().label("SVM callbacks"))?;
        stream.set_allocator(Some(allocator))?;
        let source = Arc::new(Registration { key, loans: Mutex::default(), stream });
        let mut sources = REGISTRATIONS.lock();
        if sources.iter().any(|other| other.key == key) {
            return Err(Error::new(ErrorKind::Busy, "the device's earlier callbacks are in use"));
        }
        sources.push(Arc::clone(&source));
        Ok(Self(source))
    }

    /// The function that allocates.
    pub fn allocate_fn(&self) -> SvmAllocateFn {
        allocate
    }

    /// The function that frees.
    pub fn free_fn(&self) -> SvmFreeFn {
        free
    }

    /// Gives the allocator all freed memory whose events have ended. Each callback does a part of
    /// this too.
    pub fn collect(&self) {
        self.0.collect(usize::MAX);
    }

    /// Why an allocation last answered null, if one has since the last call.
    pub fn take_error(&self) -> Option<Error> {
        self.0.loans.lock().last_error.take()
    }
}

impl Drop for SvmCallbacks {
    fn drop(&mut self) {
        self.0.loans.lock().is_closed = true;
        self.0.retire_if_idle();
    }
}

impl fmt::Debug for SvmCallbacks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SvmCallbacks").field(self.0.stream.device()).finish()
    }
}
