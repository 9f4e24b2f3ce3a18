//! Work that a native library queues, kept inside the ordering and the pool.

use std::any::{Any, type_name};

use crate::error::{Error, Result};
use crate::memory::BufferUse;
use crate::native::{MemoryKind, Span, Stream};
use crate::ops::Encoder;

/// The native stream and memory, during [`StreamHandle::foreign`](crate::StreamHandle::foreign).
pub struct ForeignWork<'a> {
    stream: &'a mut dyn Stream,
    uses: &'a [BufferUse<'a>],
}

impl std::fmt::Debug for ForeignWork<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ForeignWork").field("uses", &self.uses).finish_non_exhaustive()
    }
}

impl ForeignWork<'_> {
    /// The backend's stream, if it is an `S`. Backends offer their native handles there.
    pub fn stream<S: Stream>(&mut self) -> Result<&mut S> {
        let other = || Error::invalid(format!("the stream is not a {}", type_name::<S>()));
        let mut stream = &mut *self.stream;
        while !(stream as &dyn Any).is::<S>() {
            stream = stream.wrapped().ok_or_else(other)?;
        }
        (stream as &mut dyn Any).downcast_mut().ok_or_else(other)
    }

    /// The memory of the declared use with that index, unless it is empty.
    pub fn span(&self, index: usize) -> Result<Span> {
        let span = self.uses.get(index).and_then(|used| used.view.span());
        span.ok_or_else(|| Error::invalid(format!("use {index} is empty or was not declared")))
    }
}

/// # Safety
/// As for [`StreamHandle::foreign`](crate::StreamHandle::foreign).
pub(crate) unsafe fn foreign<R>(
    encoder: &impl Encoder,
    uses: &[BufferUse<'_>],
    work: impl FnOnce(&mut ForeignWork<'_>) -> Result<R>,
) -> Result<R> {
    for BufferUse { view, access } in uses {
        view.check_writable(*access)?;
        if view.kind() == MemoryKind::Device && view.device() != encoder.device() {
            return Err(Error::invalid(format!("{view} is on another device; copy it first")));
        }
    }
    let filled = uses.iter().filter(|used| used.view.size > 0);
    let tracked: Vec<_> = filled.map(|used| used.view.used(used.access)).collect();
    // SAFETY: the caller promises that the uses cover the work.
    unsafe { encoder.native_work(&tracked, |stream| work(&mut ForeignWork { stream, uses })) }
}
