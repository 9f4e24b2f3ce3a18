//! How each sort of memory appears in DLPack, in both directions.

#[cfg(feature = "acl")]
mod ascend;
mod host;
#[cfg(feature = "opencl")]
mod opencl;

use std::ffi::c_void;
use std::ops::Range;

use hal_core::{AllocOptions, Buffer, DeviceHandle, Error, External, MemoryKind, Result};

use crate::abi::{DLDevice, DLTensor};
use crate::layout::Layout;
use crate::registry::{Found, Space};

pub(crate) const CPU: DLDevice = DLDevice { device_type: DLDevice::CPU, device_id: 0 };

/// A non-empty buffer as a consumer reaches it.
pub(crate) struct Exposed {
    pub(crate) data: *mut c_void,
    /// The bytes from `data` to the tensor's origin.
    pub(crate) byte_offset: u64,
    /// Where the buffer starts, for the registry.
    pub(crate) position: (Space, usize),
    /// Keeps `data` valid, if the buffer alone does not.
    pub(crate) handle: Option<Box<dyn Send>>,
}

impl Exposed {
    /// Memory with addresses. The offset is added to the pointer, because torch_npu ignores the
    /// field for it.
    fn at(space: Space, start: *mut c_void, layout: &Layout) -> Self {
        let (data, position) = (start.wrapping_byte_add(layout.lead), (space, start.addr()));
        Self { data, byte_offset: 0, position, handle: None }
    }
}

/// The memory of a tensor that is being imported.
pub(crate) enum Source {
    /// It lies in one of our buffers, which may be another device's.
    Known(Found),
    /// It is wrapped for the importing device.
    Foreign(External),
    /// It is wrapped for another device, only to be copied from.
    #[cfg(any(feature = "acl", feature = "opencl"))]
    Remote(Buffer),
}

/// The device that DLPack gives for the buffer, unless DLPack cannot share it.
pub(crate) fn device_of(buffer: &Buffer) -> Option<DLDevice> {
    let device_type = match buffer.device().info().backend.as_str() {
        _ if buffer.kind() != MemoryKind::Device || host::pointer(buffer).is_some() => {
            DLDevice::CPU
        }
        "acl" if cfg!(feature = "acl") => DLDevice::EXT_DEV,
        "opencl" if cfg!(feature = "opencl") => DLDevice::OPENCL,
        _ if buffer.is_empty() => DLDevice::CPU,
        _ => return None,
    };
    let device_id = i32::try_from(buffer.device().info().index).ok()?;
    Some(if device_type == DLDevice::CPU { CPU } else { DLDevice { device_type, device_id } })
}

/// Exposes the non-empty buffer of a tensor, whose [device](device_of) is `device`.
pub(crate) fn expose(buffer: &Buffer, layout: &Layout, device: DLDevice) -> Result<Exposed> {
    match device.device_type {
        #[cfg(feature = "acl")]
        DLDevice::EXT_DEV => ascend::expose(buffer, layout),
        #[cfg(feature = "opencl")]
        DLDevice::OPENCL => opencl::expose(buffer, layout),
        _ => host::expose(buffer, layout),
    }
}

type Locate = fn(&Incoming) -> Result<Source>;

/// A tensor that is being imported. Its memory is as [`from_raw`](crate::Managed::from_raw)
/// demands, which is what makes it sound to wrap.
pub(crate) struct Incoming<'a> {
    pub(crate) device: &'a DeviceHandle,
    pub(crate) tensor: &'a DLTensor,
    pub(crate) layout: &'a Layout,
    pub(crate) may_copy: bool,
}

impl Incoming<'_> {
    /// How to find the memory of this type of device, and the kind that it has.
    fn locator(&self) -> Result<(Locate, MemoryKind)> {
        Ok(match self.tensor.device.device_type {
            DLDevice::CPU | DLDevice::CUDA_HOST | DLDevice::ROCM_HOST => {
                (host::locate, MemoryKind::Pinned)
            }
            #[cfg(feature = "acl")]
            DLDevice::EXT_DEV => (ascend::locate, MemoryKind::Device),
            #[cfg(feature = "opencl")]
            DLDevice::OPENCL => (opencl::locate, MemoryKind::Device),
            other => {
                let what = format!("memory of DLPack's device type {other}");
                return Err(Error::unsupported(format!("{what} can be neither shared nor copied")));
            }
        })
    }

    /// The memory of a tensor that has elements.
    pub(crate) fn locate(&self) -> Result<Source> {
        let (locate, _) = self.locator()?;
        if self.tensor.data.is_null() {
            return Err(Error::invalid("the tensor has elements, but its data is null"));
        }
        locate(self)
    }

    /// The buffer of a tensor that has no elements. One from the host is exported as the host's again.
    pub(crate) fn empty_buffer(&self) -> Result<Buffer> {
        self.device.alloc_with(0, &AllocOptions::new().kind(self.locator()?.1))
    }

    /// Fails unless the memory, which is at `place`, may be copied to the importing device.
    pub(crate) fn check_may_copy(&self, place: &str) -> Result<()> {
        let device = self.device.info().id();
        let message = || format!("{device} cannot share memory of {place}; allow a copy");
        if self.may_copy { Ok(()) } else { Err(Error::unsupported(message())) }
    }

    /// The addresses that the tensor covers, if its data is a pointer.
    fn addresses(&self) -> Result<Range<usize>> {
        let origin = (self.tensor.data.addr() as u64).checked_add(self.tensor.byte_offset);
        let start = origin.and_then(|origin| self.layout.start_within(origin, usize::MAX).ok());
        let wraps = || Error::invalid("the tensor's offset or strides wrap around the addresses");
        let start = start.filter(|start| *start > 0).ok_or_else(wraps)?;
        Ok(start..start + self.layout.size)
    }
}
