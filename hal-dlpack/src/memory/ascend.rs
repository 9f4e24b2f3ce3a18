//! Ascend's device memory as torch_npu exchanges it: `kDLExtDev` with the NPU's index.

use hal_acl::Acl;
use hal_core::{Backend, Buffer, DeviceHandle, Error, Result};

use super::{Exposed, Incoming, Source};
use crate::layout::Layout;
use crate::registry::{Registry, Space};

pub(super) fn expose(buffer: &Buffer, layout: &Layout) -> Result<Exposed> {
    Ok(Exposed::at(Space::Ascend, hal_acl::address(buffer)?, layout))
}

pub(super) fn locate(incoming: &Incoming) -> Result<Source> {
    let (bytes, registry) = (incoming.addresses()?, Registry::get());
    let id = incoming.tensor.device.device_id;
    let index = usize::try_from(id).map_err(|_| Error::invalid(format!("there is no NPU {id}")))?;
    let is_its_npu =
        |device: &DeviceHandle| hal_acl::context(device).is_ok() && device.info().index == index;
    if let Some(found) = registry.find(Space::Ascend, &bytes) {
        return Ok(Source::Known(found));
    }
    let wrap = |device: &DeviceHandle| {
        let start = incoming.tensor.data.with_addr(bytes.start);
        // SAFETY: the producer has handed the bytes over, and the only other wrappings of them are
        // imports, which are in the same set. A `kDLExtDev` is the NPU's, or ACL can tell.
        let external = unsafe { hal_acl::external(device, start, bytes.len()) };
        external.map(|external| external.aliased(&registry.ascend_imports))
    };
    if is_its_npu(incoming.device) {
        return wrap(incoming.device).map(Source::Foreign);
    }
    incoming.check_may_copy(&format!("NPU {index}"))?;
    wrap(&DeviceHandle::new(Acl::new().open(index)?)?)?.into_buffer().map(Source::Remote)
}
