//! Handing a tensor to another framework.

use std::ptr::null_mut;

use hal_core::{Access, AllocOptions, Buffer, Error, MemoryKind, Result};

use crate::abi::{self, DLDevice, DLTensor};
use crate::managed::{Managed, ManagedTensor};
use crate::memory::{self, CPU};
use crate::registry::Registry;
use crate::tensor::{CopyPolicy, Tensor};

/// # Exporting
impl Tensor {
    /// The device that an export with no copy has, or `None` if DLPack cannot share this memory.
    pub fn dl_device(&self) -> Option<DLDevice> {
        memory::device_of(&self.buffer)
    }

    /// Waits for the work on the tensor, and gives a DLPack tensor that keeps its memory alive
    /// until its deleter runs, on any thread. A failed result gives its error.
    ///
    /// The buffer stays usable. The consumer's own accesses are not ordered with work that is queued
    /// later, so wait for such work before the consumer touches the elements again.
    ///
    /// Device memory that DLPack cannot share needs a copy, which is made in pinned host memory. A
    /// read-only tensor needs one for the older form, which cannot say that it is read-only.
    pub fn export<T: ManagedTensor>(&self, copying: CopyPolicy) -> Result<Managed<T>> {
        self.export_from(self.dl_device(), copying)
    }

    /// As [`Self::export`], for a consumer such as NumPy that reads only host memory.
    pub fn export_to_host<T: ManagedTensor>(&self, copying: CopyPolicy) -> Result<Managed<T>> {
        self.export_from(self.dl_device().filter(|device| *device == CPU), copying)
    }

    /// `shared` is the device on which the consumer can use the memory in place, if there is one.
    fn export_from<T: ManagedTensor>(
        &self,
        shared: Option<DLDevice>,
        copying: CopyPolicy,
    ) -> Result<Managed<T>> {
        self.dtype().check_form::<T>()?;
        let is_flag_lost = !T::HAS_FLAGS && self.buffer.is_read_only();
        match (shared, copying) {
            (Some(device), CopyPolicy::Never | CopyPolicy::IfNeeded) if !is_flag_lost => {
                self.share(device, 0)
            }
            (Some(_), CopyPolicy::Never) => Err(Error::unsupported(
                "DLPack's older form cannot mark a tensor as read-only; allow a copy",
            )),
            (None, CopyPolicy::Never) => Err(Error::unsupported(format!(
                "the device memory of {} cannot be shared with this consumer; allow a copy",
                self.buffer.device().info().id()
            ))),
            _ => {
                let target = shared.unwrap_or(CPU);
                let kind = if target == CPU { MemoryKind::Pinned } else { MemoryKind::Device };
                let (device, options) = (self.buffer.device(), AllocOptions::new().kind(kind));
                let buffer = device.alloc_with(self.buffer.size(), &options)?;
                device.copy(&self.buffer, &buffer)?;
                Self { buffer, layout: self.layout.clone() }.share(target, abi::FLAG_IS_COPIED)
            }
        }
    }

    fn share<T: ManagedTensor>(&self, device: DLDevice, mut flags: u64) -> Result<Managed<T>> {
        if self.buffer.is_read_only() {
            flags |= abi::FLAG_READ_ONLY;
        }
        if self.dtype().is_padded() {
            flags |= abi::FLAG_IS_SUBBYTE_TYPE_PADDED;
        }
        // The copy of the tensor keeps the pool from reusing its memory.
        let mut source = self.clone();
        let mut tensor = DLTensor {
            data: null_mut(),
            device,
            ndim: self.shape().len() as i32,
            dtype: self.dtype().raw(),
            shape: source.layout.shape.as_mut_ptr(),
            strides: source.layout.strides.as_mut_ptr(),
            byte_offset: 0,
        };
        if self.buffer.is_empty() {
            return Ok(Managed::export(tensor, flags, source, ()));
        }
        wait_until_ready(&self.buffer)?;
        let exposed = memory::expose(&self.buffer, &self.layout, device)?;
        (tensor.data, tensor.byte_offset) = (exposed.data, exposed.byte_offset);
        let (space, start) = exposed.position;
        let entry = Registry::get().add_export(space, start, &self.buffer);
        Ok(Managed::export(tensor, flags, source, (entry, exposed.handle)))
    }
}

/// Waits for the work that conflicts with what a consumer may do.
fn wait_until_ready(buffer: &Buffer) -> Result<()> {
    let access = if buffer.is_read_only() { Access::Read } else { Access::ReadWrite };
    match (buffer.kind(), access) {
        (MemoryKind::Device, _) => buffer.device().blocking(|stream| {
            // SAFETY: the work queues nothing.
            unsafe { stream.foreign(&[buffer.used_as(access)], |_| Ok(())) }
        }),
        (_, Access::Read) => buffer.read().map(drop),
        _ => buffer.write().map(drop),
    }
}
