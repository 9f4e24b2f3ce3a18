//! Taking over another framework's tensor.

use std::mem::ManuallyDrop;
use std::sync::{Arc, OnceLock};

use hal_core::{Buffer, DeviceHandle, Error, External, Refused, Result};

use crate::abi;
use crate::layout::Layout;
use crate::managed::{Managed, ManagedTensor};
use crate::memory::{self, Incoming, Source};
use crate::registry::{Found, Registry};
use crate::tensor::{CopyPolicy, Tensor};

const KNOWN_FLAGS: u64 =
    abi::FLAG_READ_ONLY | abi::FLAG_IS_COPIED | abi::FLAG_IS_SUBBYTE_TYPE_PADDED;

/// # Importing
impl Tensor {
    /// Makes a DLPack tensor one of `device`'s. Its deleter runs once, on any thread, after the last
    /// view of the result is dropped and the last work on it has ended. If the result does not
    /// need the tensor, as a copy does not, that is before the call returns.
    ///
    /// Every device shares host memory. OpenCL and Ascend memory is shared by the device that it is
    /// on, and needs a copy elsewhere. A copy is made in device memory, before the call returns.
    /// Imports of the same bytes are ordered against each other, and against the buffer that the
    /// bytes were exported from.
    pub fn import<T: ManagedTensor>(
        device: &DeviceHandle,
        tensor: Managed<T>,
        copying: CopyPolicy,
    ) -> Result<Self, Refused<Managed<T>>> {
        // The release hook gets the tensor only once nothing can fail any more.
        let owner = Arc::new(OnceLock::new());
        // Nor does a panic delete it, since a C caller is then told that it is still theirs.
        let tensor = ManuallyDrop::new(tensor);
        let imported = import(device, &*tensor, copying, Arc::clone(&owner));
        let tensor = ManuallyDrop::into_inner(tensor);
        match imported {
            Ok(imported) => {
                owner.get_or_init(|| tensor);
                Ok(imported)
            }
            Err(error) => Err(Refused::new(error, tensor)),
        }
    }
}

/// `owner` is dropped once the result no longer needs the tensor.
fn import<T: ManagedTensor>(
    device: &DeviceHandle,
    managed: &Managed<T>,
    copying: CopyPolicy,
    owner: impl Send + 'static,
) -> Result<Tensor> {
    let (tensor, flags) = managed.contents()?;
    if flags & !KNOWN_FLAGS != 0 {
        return Err(Error::unsupported(format!("the tensor has unknown flags, {flags:#x}")));
    }
    // SAFETY: whoever made `managed` vouched for its shape and strides.
    let layout = unsafe { Layout::read(&tensor, flags & abi::FLAG_IS_SUBBYTE_TYPE_PADDED != 0) }?;
    layout.dtype.check_form::<T>()?;
    let (is_writable, may_copy) = (flags & abi::FLAG_READ_ONLY == 0, copying != CopyPolicy::Never);
    let incoming = Incoming { device, tensor: &tensor, layout: &layout, may_copy };

    let (buffer, is_remote) = match managed.exported_buffer(&tensor, &layout) {
        // Our export holds nothing but this buffer, so a round trip need not keep it.
        Some(buffer) if buffer.device() == device => (buffer.clone(), false),
        _ if layout.size == 0 => (incoming.empty_buffer()?, false),
        _ => wrap(&incoming, owner)?,
    };
    let buffer = if is_remote || copying == CopyPolicy::Always {
        device.blocking(|stream| stream.duplicate(&buffer))?
    } else if is_writable {
        buffer
    } else {
        buffer.read_only()
    };
    Ok(Tensor { buffer, layout })
}

/// A buffer over the tensor's bytes, and whether the importing device has to copy it.
fn wrap(incoming: &Incoming, owner: impl Send + 'static) -> Result<(Buffer, bool)> {
    match incoming.locate()? {
        Source::Foreign(external) => {
            let mark = Arc::new(OnceLock::new());
            let kept = (Arc::clone(&mark), owner);
            let buffer = external.on_release(move || drop(kept)).into_buffer()?;
            mark.get_or_init(|| Registry::get().mark_import(&buffer));
            Ok((buffer, false))
        }
        Source::Known(Found { buffer, entry }) => {
            let is_on_host = memory::device_of(&buffer) == Some(memory::CPU);
            if !is_on_host && buffer.device() != incoming.device {
                let holder = buffer.device().info().id();
                incoming
                    .check_may_copy(&format!("another open device ({holder}), which holds it"))?;
                return Ok((buffer, true));
            }
            let external = External::from_buffer(incoming.device, &buffer)?;
            Ok((external.on_release(move || drop((entry, owner))).into_buffer()?, false))
        }
        #[cfg(any(feature = "acl", feature = "opencl"))]
        Source::Remote(buffer) => Ok((buffer, true)),
    }
}
