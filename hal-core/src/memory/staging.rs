//! Pinned memory that holds a copy of the caller's slice until a queued copy has read it.

use std::sync::Arc;

use super::allocate::pinned_scratch;
use super::guard::HostAccess;
use crate::error::Result;
use crate::resource::{DeviceHandle, StreamHandle, View};
use crate::schedule::{Deadline, is_in_callback};
use crate::source::Access;

/// Small writes share chunks of this size, and so need no allocation each. It is among the pool's
/// small sizes, so that a few bytes do not pin a large segment.
const CHUNK: usize = 64 << 10;

/// The staged bytes of larger writes that a stream holds before it slows its producer.
const IN_FLIGHT: usize = 64 << 20;

/// Copies `bytes` to pinned memory, and has `queue` put the work that reads them on `stream`.
pub(crate) fn stage(
    stream: &StreamHandle,
    bytes: &[u8],
    queue: impl FnOnce(&View) -> Result<()>,
) -> Result<()> {
    let is_small = bytes.len() <= CHUNK / 4;
    let staged = if is_small { share_chunk } else { own_chunk }(stream, bytes.len())?;
    if let Some(start) = staged.span().and_then(|span| span.host_ptr()) {
        // SAFETY: these bytes are idle, and have been handed to this write alone.
        unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), start, bytes.len()) }
    }
    queue(&staged)?;
    if !is_small {
        count_in_flight(stream, bytes.len());
    }
    Ok(())
}

fn share_chunk(stream: &StreamHandle, size: usize) -> Result<View> {
    let step = size.next_multiple_of(stream.device().limits().alignment);
    let unused = stream.0.staging.lock().unused.take();
    // A chunk goes back to the user's allocator, and so is never dropped under the lock.
    let unused = unused.filter(|unused| unused.size >= size);
    // The device's padding counts towards the chunk's size.
    let unpadded = CHUNK.saturating_sub(stream.device().constraints().tail_padding).max(size);
    let unused = unused.map_or_else(|| idle_pinned(stream.device(), unpadded), Ok)?;
    let mut staging = stream.0.staging.lock();
    // Another thread may have put a chunk there meanwhile.
    let _displaced = staging.unused.replace(unused.part(step, usize::MAX));
    if !std::mem::replace(&mut staging.is_listed, true) {
        stream.device().0.staging_streams.add(Arc::downgrade(&stream.0));
    }
    drop(staging);
    Ok(View { size, ..unused })
}

fn own_chunk(stream: &StreamHandle, size: usize) -> Result<View> {
    loop {
        let mut staging = stream.0.staging.lock();
        let must_wait = staging.in_flight_bytes + size > IN_FLIGHT && !is_in_callback();
        let oldest = staging.in_flight.pop_front_if(|(point, _)| must_wait || point.has_ended());
        let Some((point, bytes)) = oldest else { break };
        staging.in_flight_bytes -= bytes;
        drop(staging);
        point.wait_decided(Deadline::Never)?;
    }
    idle_pinned(stream.device(), size)
}

fn count_in_flight(stream: &StreamHandle, size: usize) {
    let point = stream.timeline().tail();
    let mut staging = stream.0.staging.lock();
    staging.in_flight.push_back((point, size));
    staging.in_flight_bytes += size;
}

/// Pinned memory that no earlier work uses any more.
fn idle_pinned(device: &DeviceHandle, size: usize) -> Result<View> {
    let mut allocation = pinned_scratch(device, size)?;
    allocation.is_coarse = true;
    let view = View::from(allocation);
    HostAccess::new(&view, Access::Write).map(|_| view)
}
