//! OpenCL's device memory, which is `kDLOpenCL` with a `cl_mem` and an offset.

use std::sync::PoisonError;

use hal_core::{Buffer, Error, Result};
use hal_opencl::{BufferObject, NativeDevice};

use super::{Exposed, Incoming, Source};
use crate::layout::Layout;
use crate::registry::{Registry, Space};

pub(super) fn expose(buffer: &Buffer, layout: &Layout) -> Result<Exposed> {
    let (object, offset) = NativeDevice::of(buffer.device())?.buffer_object(buffer)?;
    Ok(Exposed {
        data: object.mem(),
        byte_offset: (offset + layout.lead) as u64,
        position: (Space::OpenCl(object.root().addr()), object.offset() + offset),
        handle: Some(Box::new(object)),
    })
}

pub(super) fn locate(incoming: &Incoming) -> Result<Source> {
    // SAFETY: the data of such a tensor is a live memory object.
    let object = unsafe { BufferObject::retain(incoming.tensor.data) }?;
    let start = incoming.layout.start_within(incoming.tensor.byte_offset, object.size())?;
    let bytes = object.offset() + start..object.offset() + start + incoming.layout.size;
    let (space, registry) = (Space::OpenCl(object.root().addr()), Registry::get());
    // A sub-buffer may be read-only where its parent is not.
    let restrict =
        |buffer: &Buffer| if object.is_read_only() { buffer.read_only() } else { buffer.clone() };
    // SAFETY: the producer has handed the tensor's bytes over, and no view of any others is given
    // out. The registry has no wrapping of them.
    let wrap_root = |native: NativeDevice| unsafe { native.wrap_buffer(object.root()) };

    let wrapping = registry.wrapping.lock().unwrap_or_else(PoisonError::into_inner);
    let context = object.context()?;
    let native = NativeDevice::of(incoming.device).ok().filter(|it| it.context() == context);
    let mut found = match (registry.find(space, &bytes), native) {
        (Some(found), _) => found,
        // The root is wrapped whole, so that later imports of any part of it are found.
        (None, Some(native)) => {
            let entry = registry.clone().add(space, 0, wrap_root(native)?);
            entry.part(&bytes).ok_or_else(|| Error::invalid("the sub-buffer leaves its parent"))?
        }
        (None, None) => {
            drop(wrapping);
            incoming.check_may_copy("an OpenCL context that is not its own")?;
            let root = wrap_root(NativeDevice::of(&object.adopt_device()?)?)?;
            return root.slice(bytes).map(Source::Remote);
        }
    };
    found.buffer = restrict(&found.buffer);
    Ok(Source::Known(found))
}
