//! The user's functions that work on buffers in stream order.

use std::any::type_name;
use std::fmt;
use std::marker::PhantomData;

use bytemuck::{Pod, PodCastError};

use super::batch::check_entries;
use super::copy::copy_checked;
use super::encoder::Encoder;
use crate::error::{Error, ErrorKind, Result};
use crate::memory::BufferUse;
use crate::native::Span;
use crate::resource::View;
use crate::source::Access;
use crate::sync::Latch;
use crate::trace::inserted;

/// The buffers of a [host task](crate::StreamHandle::host_task), by their position among its uses.
pub struct HostBuffers<'a> {
    buffers: Vec<HostBuffer>,
    slices: PhantomData<&'a mut [u8]>,
}

struct HostBuffer {
    /// `None` if it is empty.
    span: Option<Span>,
    access: Access,
    is_taken: bool,
}

impl<'a> HostBuffers<'a> {
    /// The elements of a buffer that the task only reads.
    pub fn input<T: Pod>(&mut self, index: usize) -> Result<&'a [T]> {
        let Some(bytes) = self.take(index, false)? else { return Ok(&[]) };
        // SAFETY: the task's uses keep the bytes alive and unwritten by others while it runs, which
        // `'a` does not outlast. None of its outputs overlaps them.
        bytemuck::try_cast_slice(unsafe { &*bytes }).map_err(|cause| misfit::<T>(index, cause))
    }

    /// The elements of a buffer that the task writes. Each can be taken once.
    pub fn output<T: Pod>(&mut self, index: usize) -> Result<&'a mut [T]> {
        let Some(bytes) = self.take(index, true)? else { return Ok(&mut []) };
        // SAFETY: the task's uses keep the bytes alive and its own while it runs, which `'a` does not
        // outlast. They overlap no other buffer of the task, and are handed out only this once.
        let elements = bytemuck::try_cast_slice_mut(unsafe { &mut *bytes });
        elements.map_err(|cause| misfit::<T>(index, cause))
    }

    fn take(&mut self, index: usize, writes: bool) -> Result<Option<*mut [u8]>> {
        let refuse = |why| Err(Error::invalid(format!("buffer {index} {why}")).with_index(index));
        let buffer = match self.buffers.get_mut(index) {
            None => return refuse("was not declared"),
            Some(buffer) if buffer.access.writes() == writes => buffer,
            Some(_) if writes => return refuse("was declared as only read, so it is an `input`"),
            Some(_) => return refuse("was declared as written, so it is an `output`"),
        };
        if std::mem::replace(&mut buffer.is_taken, writes) {
            return refuse("has been taken already");
        }
        let bytes =
            |span: Span| Some(std::ptr::slice_from_raw_parts_mut(span.host_ptr()?, span.size()));
        Ok(buffer.span.and_then(bytes))
    }
}

impl fmt::Debug for HostBuffers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.buffers.iter().map(|buffer| buffer.access)).finish()
    }
}

fn misfit<T>(index: usize, cause: PodCastError) -> Error {
    let element = type_name::<T>();
    let message = format!("buffer {index} is not whole, aligned elements of {element}: {cause}");
    Error::new(ErrorKind::Misaligned, message).with_index(index)
}

pub(crate) fn queue(
    encoder: &impl Encoder,
    uses: &[BufferUse],
    task: impl FnOnce(&mut HostBuffers<'_>) -> Result<()> + Send + 'static,
) -> Result<()> {
    check_entries(uses.iter(), |used| encoder.check_use(used.view, used.access))?;
    check_disjoint(uses)?;
    encoder.check()?;
    let copy_for = |used: &BufferUse| {
        let is_out_of_reach = used.view.size > 0 && !used.view.is_on_host();
        is_out_of_reach.then(|| encoder.pinned_scratch(used.view.size)).transpose()
    };
    let copies = uses.iter().map(copy_for).collect::<Result<Vec<_>>>()?;
    let staged =
        || uses.iter().zip(&copies).filter_map(|(used, copy)| Some((used, copy.as_ref()?)));
    for (used, copy) in staged() {
        // Outputs are copied too, so that elements which the task skips keep their contents.
        let source = View { ignores_failure: !used.access.reads(), ..used.view.clone() };
        inserted(|| copy_checked(encoder, &source, copy))?;
    }

    let on_host = uses.iter().zip(&copies);
    let on_host = on_host.map(|(used, copy)| (copy.as_ref().unwrap_or(used.view), used.access));
    let tracked = on_host.clone().filter(|(view, _)| view.size > 0);
    let tracked: Vec<_> = tracked.map(|(view, access)| view.used(access)).collect();
    let buffer =
        |(view, access): (&View, _)| HostBuffer { span: view.span(), access, is_taken: false };
    let buffers = on_host.map(buffer).collect();
    // Work that the task queues on its outputs must come behind the copies that bring them back.
    let (copies_are_queued, opener) = Latch::closed();
    let run = move || {
        copies_are_queued.wait();
        task(&mut HostBuffers { buffers, slices: PhantomData })
    };
    // SAFETY: the task reaches tracked memory only through the buffers, which the uses cover.
    unsafe { encoder.host_task("host task", &tracked, run) }?;

    let mut written = staged().filter(|(used, _)| used.access.writes());
    let copy_back = || written.try_for_each(|(used, copy)| copy_checked(encoder, copy, used.view));
    let queued = encoder.tail().held_during(|| inserted(copy_back));
    drop(opener);
    queued.map_err(|refusal| {
        let outputs = uses.iter().filter(|used| used.access.writes());
        encoder.poison(outputs.map(|used| used.view), refusal)
    })
}

/// Fails if a buffer that is written overlaps another.
fn check_disjoint(uses: &[BufferUse]) -> Result<()> {
    let mut order: Vec<_> = (0..uses.len()).filter(|&index| uses[index].view.size > 0).collect();
    order.sort_by_key(|&index| (uses[index].view.allocation.id(), uses[index].view.offset));
    let end = |index: usize| (uses[index].view.allocation.id(), uses[index].view.range().end);
    // Of the uses so far, the one that reaches furthest, and likewise of those that write.
    let (mut furthest, mut furthest_written) = (None, None);
    for index in order {
        let BufferUse { view, access } = uses[index];
        let rival: Option<usize> = if access.writes() { furthest } else { furthest_written };
        if let Some(other) = rival.filter(|&other| view.overlaps(uses[other].view)) {
            let (first, last) = (index.min(other), index.max(other));
            let message =
                format!("entry {last} overlaps entry {first}, and one of them is written");
            return Err(Error::invalid(message).with_index(last));
        }
        furthest = furthest.filter(|&other| end(other) > end(index)).or(Some(index));
        if access.writes() {
            furthest_written = Some(index);
        }
    }
    Ok(())
}
