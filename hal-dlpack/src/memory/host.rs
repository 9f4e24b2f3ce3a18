//! Memory that the host can reach, which is `kDLCPU`.

use std::ffi::c_void;
use std::ptr::NonNull;

use hal_core::{Buffer, Error, External, Result};

use super::{Exposed, Incoming, Source};
use crate::layout::Layout;
use crate::registry::{Registry, Space};

/// Where the host reaches the buffer. `Buffer::address` would also answer for opaque memory.
pub(super) fn pointer(buffer: &Buffer) -> Option<*mut c_void> {
    let (segment, offset) = buffer.segment()?;
    Some(segment.host_ptr()?.as_ptr().wrapping_add(offset).cast())
}

pub(super) fn expose(buffer: &Buffer, layout: &Layout) -> Result<Exposed> {
    let unreachable = || Error::unsupported(format!("the host cannot reach {buffer:?}"));
    Ok(Exposed::at(Space::Host, pointer(buffer).ok_or_else(unreachable)?, layout))
}

pub(super) fn locate(incoming: &Incoming) -> Result<Source> {
    let (bytes, registry) = (incoming.addresses()?, Registry::get());
    if let Some(found) = registry.find(Space::Host, &bytes) {
        return Ok(Source::Known(found));
    }
    // SAFETY: the addresses start above 0. The producer has handed their bytes over, and the only
    // other wrappings of them are imports, which are in the same set.
    let external = unsafe {
        let start = NonNull::new_unchecked(incoming.tensor.data.with_addr(bytes.start));
        External::from_raw(incoming.device, start.cast(), bytes.len())
    };
    Ok(Source::Foreign(external.aliased(&registry.host_imports)))
}
