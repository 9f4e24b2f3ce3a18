//! Taking over another framework's tensor.

use std::fmt;
use std::sync::{Arc, OnceLock};

use hal_core::{Buffer, DeviceHandle, Error, External, Result};

use crate::abi::{self, DLDevice, DLManagedTensorVersioned};
use crate::layout::Layout;
use crate::managed::{Managed, ManagedTensor};
use crate::memory::{self, Incoming, Source};
use crate::registry::{Found, Role};
use crate::tensor::{Copying, Tensor};

const KNOWN_FLAGS: u64 =
    abi::FLAG_READ_ONLY | abi::FLAG_IS_COPIED | abi::FLAG_IS_SUBBYTE_TYPE_PADDED;

/// Why an import failed, with the tensor that it would have taken over.
#[non_exhaustive]
pub struct ImportError<T: ManagedTensor = DLManagedTensorVersioned> {
    /// The cause.
    pub error: Error,
    /// The tensor, unchanged. Dropping it calls its deleter.
    pub tensor: Managed<T>,
}

/// # Importing
impl Tensor {
    /// Makes a DLPack tensor one of `device`'s. Its deleter runs once, on any thread, after the last
    /// view of the result is dropped and the last work on it has ended.
    ///
    /// Every device shares host memory. OpenCL and Ascend memory is shared by the device that it is
    /// on, and needs a copy elsewhere. A copy is made in device memory, before the call returns.
    /// Imports of the same bytes are ordered against each other, and against the buffer that the
    /// bytes were exported from.
    pub fn import<T: ManagedTensor>(
        device: &DeviceHandle,
        tensor: Managed<T>,
        copying: Copying,
    ) -> Result<Self, ImportError<T>> {
        // The release hook gets the tensor only once nothing can fail any more.
        let owner = Arc::new(OnceLock::new());
        match import(device, &tensor, copying, Arc::clone(&owner)) {
            Ok(imported) => {
                owner.get_or_init(|| tensor);
                Ok(imported)
            }
            Err(error) => Err(ImportError { error, tensor }),
        }
    }
}

/// `owner` is dropped once the result no longer needs the tensor.
fn import<T: ManagedTensor>(
    device: &DeviceHandle,
    managed: &Managed<T>,
    copying: Copying,
    owner: impl Send + 'static,
) -> Result<Tensor> {
    let (tensor, flags) = managed.contents()?;
    if flags & !KNOWN_FLAGS != 0 {
        return Err(Error::unsupported(format!("the tensor has unknown flags, {flags:#x}")));
    }
    // SAFETY: whoever made `managed` vouched for its shape and strides.
    let layout = unsafe { Layout::read(&tensor, flags & abi::FLAG_IS_SUBBYTE_TYPE_PADDED != 0) }?;
    let (is_writable, may_copy) = (flags & abi::FLAG_READ_ONLY == 0, copying != Copying::Never);
    let incoming = Incoming { device, tensor: &tensor, layout: &layout, is_writable, may_copy };

    let (buffer, is_remote) = if layout.size == 0 {
        (incoming.empty_buffer()?, false)
    } else {
        wrap(&incoming, managed.is_our_export(), owner)?
    };
    let buffer = if is_remote || copying == Copying::Always {
        device.blocking(|stream| stream.duplicate(&buffer))?
    } else if is_writable {
        buffer
    } else {
        buffer.read_only()
    };
    Ok(Tensor { buffer, layout })
}

/// A buffer over the tensor's bytes, and whether the importing device has to copy it.
fn wrap(
    incoming: &Incoming,
    is_our_export: bool,
    owner: impl Send + 'static,
) -> Result<(Buffer, bool)> {
    let external = match incoming.locate()? {
        Source::Foreign(external) => external,
        // Our export holds nothing but this buffer, so a round trip need not keep it.
        Source::Known(Found { buffer, entry })
            if is_our_export
                && entry.role == Role::Export
                && buffer.device() == incoming.device =>
        {
            return Ok((buffer, false));
        }
        Source::Known(Found { buffer, entry }) => {
            let is_on_host =
                memory::device_of(&buffer).is_some_and(|it| it.device_type == DLDevice::CPU);
            if !is_on_host && buffer.device() != incoming.device {
                incoming
                    .check_may_copy(&format!("another device ({})", buffer.device().info().id()))?;
                return Ok((buffer, true));
            }
            External::from_buffer(incoming.device, &buffer)?.on_release(move || drop(entry))
        }
        #[cfg(any(feature = "acl", feature = "opencl"))]
        Source::Remote(buffer) => return Ok((buffer, true)),
    };
    Ok((external.on_release(move || drop(owner)).into_buffer()?, false))
}

impl<T: ManagedTensor> From<ImportError<T>> for Error {
    fn from(refused: ImportError<T>) -> Self {
        refused.error
    }
}

impl<T: ManagedTensor> fmt::Display for ImportError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, f)
    }
}

impl<T: ManagedTensor> fmt::Debug for ImportError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.error, f)
    }
}

impl<T: ManagedTensor> std::error::Error for ImportError<T> {}
