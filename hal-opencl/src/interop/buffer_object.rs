//! A `cl_mem` that is shared with other OpenCL code.

use std::ffi::c_void;
use std::fmt;

use hal_core::{DeviceHandle, Error, Result};
use ocl::ffi;

use super::handles::adopt_device;
use crate::driver::fork;
use crate::driver::info::query;
use crate::driver::object::{ClMem, Owned};

/// A counted reference to a buffer or a sub-buffer, and where its bytes lie.
pub struct BufferObject {
    mem: Owned<ClMem>,
    /// A sub-buffer's parent, and otherwise the same object as `mem`.
    pub(super) root: Owned<ClMem>,
    pub(super) root_size: usize,
    offset: usize,
    size: usize,
    pub(super) flags: u64,
}

impl BufferObject {
    /// Adds a reference to the application's `cl_mem`. An image or a pipe is refused.
    ///
    /// # Safety
    /// `mem` is null, which is refused, or a live memory object.
    pub unsafe fn retain(mem: *mut c_void) -> Result<Self> {
        fork::check()?;
        // SAFETY: the caller vouches for the object.
        let given = unsafe { Owned::retain(mem) }?;
        // SAFETY: it is asked about the object and its parent, which it keeps alive.
        let ask = |mem: ffi::cl_mem, name: u32| unsafe { query!(clGetMemObjectInfo(mem, name)) };
        if ask(mem, ffi::CL_MEM_TYPE).value::<u32>()? != ffi::CL_MEM_OBJECT_BUFFER {
            return Err(Error::invalid("the cl_mem is no buffer"));
        }
        let parent = ask(mem, ffi::CL_MEM_ASSOCIATED_MEMOBJECT).pointer()?;
        let root = if parent.is_null() { mem } else { parent };
        Ok(Self {
            mem: given,
            // SAFETY: a sub-buffer keeps its parent alive.
            root: unsafe { Owned::retain(root) }?,
            root_size: ask(root, ffi::CL_MEM_SIZE).value()?,
            offset: ask(mem, ffi::CL_MEM_OFFSET).value()?,
            size: ask(mem, ffi::CL_MEM_SIZE).value()?,
            flags: ask(mem, ffi::CL_MEM_FLAGS).value()?,
        })
    }

    /// The `cl_mem`.
    pub fn mem(&self) -> *mut c_void {
        self.mem.raw()
    }

    /// The `cl_mem` that a sub-buffer was cut from, and otherwise the buffer itself.
    pub fn root(&self) -> *mut c_void {
        self.root.raw()
    }

    /// The bytes from the start of [`Self::root`] to the start of [`Self::mem`].
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The size of [`Self::mem`] in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Whether it has the flag `CL_MEM_READ_ONLY`.
    pub fn is_read_only(&self) -> bool {
        self.flags & ffi::CL_MEM_READ_ONLY != 0
    }

    /// The `cl_context` that it belongs to, which it keeps alive.
    pub fn context(&self) -> Result<*mut c_void> {
        let mem = self.mem();
        // SAFETY: the object is alive.
        unsafe { query!(clGetMemObjectInfo(mem, ffi::CL_MEM_CONTEXT)) }.pointer()
    }

    /// [Adopts](adopt_device) the first device of its context.
    pub fn adopt_device(&self) -> Result<DeviceHandle> {
        let context = self.context()?;
        // SAFETY: the object keeps its context alive.
        let members = unsafe { query!(clGetContextInfo(context, ffi::CL_CONTEXT_DEVICES)) };
        let first = members.list::<usize>()?.first().copied().unwrap_or_default();
        // SAFETY: the context keeps its devices alive, and null is refused.
        unsafe { adopt_device(context, std::ptr::with_exposed_provenance_mut(first)) }
    }
}

impl fmt::Debug for BufferObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "BufferObject({:p}, {} bytes)", self.mem(), self.size)
    }
}
