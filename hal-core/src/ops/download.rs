//! Downloads for which the caller need not wait.

use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytemuck::Pod;

use super::copy::copy_checked;
use super::encoder::Encoder;
use super::event::{EventHandle, record};
use super::future::EventFuture;
use crate::error::{Error, Result};
use crate::memory::Buffer;
use crate::native::Timing;
use crate::resource::View;
use crate::source::Access;

/// Drivers may pin less in one piece than a buffer can hold.
const PIECE: usize = 64 << 20;

/// A buffer's elements on their way to the host. Await it under any executor, or call
/// [`Self::wait`]. Until it is dropped, it holds pinned memory of the buffer's size.
#[must_use = "the elements are only delivered by awaiting or by `wait`"]
pub struct Download<T> {
    pieces: Vec<View>,
    event: EventHandle,
    arrival: EventFuture,
    element: PhantomData<fn() -> T>,
}

pub(crate) fn start<T: Pod>(encoder: &impl Encoder, src: &Buffer<T>) -> Result<Download<T>> {
    encoder.check_use(&src.view, Access::Read)?;
    encoder.check()?;
    let pieces = src.view.pieces(PIECE).map(|piece| encoder.pinned_scratch(piece.size));
    let pieces = pieces.collect::<Result<Vec<_>>>()?;
    for (src, dst) in src.view.pieces(PIECE).zip(&pieces) {
        copy_checked(encoder, &src, dst)?;
    }
    let event = EventHandle::new(Timing::Off);
    record(encoder, &event)?;
    Ok(Download { pieces, arrival: (&event).into_future(), event, element: PhantomData })
}

impl<T: Pod> Download<T> {
    /// Blocks until the elements have arrived. Fails if the work before the download has failed.
    pub fn wait(self) -> Result<Vec<T>> {
        self.event.wait().and_then(|()| self.elements())
    }

    /// The event behind the download, for a query, a timed wait or
    /// [a wait for the first of several](EventHandle::wait_any).
    pub fn event(&self) -> &EventHandle {
        &self.event
    }

    fn elements(&self) -> Result<Vec<T>> {
        let size = self.pieces.iter().map(|piece| piece.size).sum::<usize>();
        let zeroed = bytemuck::allocation::try_zeroed_vec(size / Buffer::<T>::ELEMENT_SIZE);
        let mut elements = zeroed.map_err(|()| Error::out_of_memory(size))?;
        let chunks = bytemuck::cast_slice_mut::<T, u8>(&mut elements).chunks_mut(PIECE);
        for (chunk, piece) in chunks.zip(&self.pieces) {
            chunk.copy_from_slice(&Buffer::<u8>::from_view(piece.clone()).read()?);
        }
        Ok(elements)
    }
}

impl<T: Pod> Future for Download<T> {
    type Output = Result<Vec<T>>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.arrival).poll(context).map(|ended| ended.and_then(|()| self.elements()))
    }
}

impl<T> fmt::Debug for Download<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Download({:?})", self.event)
    }
}
