//! Many copies or prefetches in one call.

use bytemuck::Pod;

use super::copy::{check_copy, copy_checked};
use super::encoder::Encoder;
use super::route::{Reach, copy_uses, native_part, reach};
use crate::error::{Error, Result};
use crate::memory::Buffer;
use crate::native::{Command, CopyBatch, MemoryKind, Prefetch, Side, Transfer};
use crate::properties::Feature;
use crate::resource::View;
use crate::schedule::Use;
use crate::source::Access;

/// A source, a destination and the copy between them.
type BatchEntry<'a> = (&'a View, &'a View, Transfer);

/// What a batch is queued as.
enum Part<'a> {
    /// Independent copies in one direction, which the backend takes as one command.
    Run(Vec<BatchEntry<'a>>),
    Alone(&'a View, &'a View),
}

fn can_join(run: &[BatchEntry], (src, dst, copy): &BatchEntry) -> bool {
    run.len() < CopyBatch::MAX_ENTRIES
        && run.iter().all(|(read, written, earlier)| {
            earlier.direction == copy.direction
                && !(written.overlaps(src) || written.overlaps(dst) || read.overlaps(dst))
        })
}

pub(crate) fn copy_batch<T: Pod>(
    encoder: &impl Encoder,
    entries: &[(&Buffer<T>, &Buffer<T>)],
) -> Result<()> {
    let entries = || entries.iter().map(|(src, dst)| (&src.view, &dst.view));
    check_entries(entries(), |(src, dst)| check_copy(encoder, src, dst))?;
    encoder.check()?;
    let mut parts = Vec::new();
    let copies = entries().filter(|(src, _)| src.size > 0);
    for (src, dst) in copies.clone() {
        match (native_part(encoder.device(), Feature::BatchCopy, src, dst), parts.last_mut()) {
            (Some(copy), Some(Part::Run(run))) if can_join(run, &(src, dst, copy)) => {
                run.push((src, dst, copy));
            }
            (Some(copy), _) => parts.push(Part::Run(vec![(src, dst, copy)])),
            (None, _) => parts.push(Part::Alone(src, dst)),
        }
    }
    let mut done = 0;
    for part in parts {
        let queued = match part {
            Part::Run(run) => copy_run(encoder, &run).map(|()| run.len()),
            Part::Alone(src, dst) => copy_checked(encoder, src, dst).map(|()| 1),
        };
        let written = copies.clone().take(done).map(|(_, dst)| dst);
        done += queued.map_err(|refusal| encoder.poison(written, refusal))?;
    }
    Ok(())
}

fn copy_run(encoder: &impl Encoder, run: &[BatchEntry]) -> Result<()> {
    let uses = run
        .iter()
        .flat_map(|(src, dst, copy)| copy_uses(encoder.device(), src, dst, copy.direction));
    let command = Command::from(CopyBatch { entries: run.iter().map(|entry| entry.2).collect() });
    // SAFETY: the uses cover every span, the copies are independent, and the backend claims them.
    unsafe { encoder.command(&uses.collect::<Vec<_>>(), &command) }
}

pub(crate) fn prefetch_batch<T: Pod>(
    encoder: &impl Encoder,
    entries: &[(&Buffer<T>, Side)],
) -> Result<()> {
    let device = encoder.device();
    check_entries(entries.iter(), |(buffer, _)| {
        if buffer.kind() != MemoryKind::Managed || buffer.device() != device {
            return Err(Error::invalid(format!(
                "{} is not this device's managed memory",
                buffer.view
            )));
        }
        encoder.check_use(&buffer.view, Access::Read)
    })?;
    encoder.check()?;
    // Emulated managed memory stays on the host, so there is nothing to move.
    let is_native = device.capabilities().is_native(Feature::Prefetch);
    let movable: Vec<_> = (entries.iter())
        .filter(|(buffer, _)| is_native && reach(device, &buffer.view) == Reach::Local)
        .filter_map(|(buffer, to)| Some((&buffer.view, (buffer.view.span()?, *to))))
        .collect();
    movable.chunks(CopyBatch::MAX_ENTRIES).try_for_each(|run| {
        let uses = run.iter().map(|(view, _)| view.used(Access::Read));
        let uses: Vec<_> = uses.map(|used| Use { ignores_failure: true, ..used }).collect();
        let command = Prefetch { entries: run.iter().map(|entry| entry.1).collect() };
        // SAFETY: the uses cover every span, and the backend claims prefetches.
        unsafe { encoder.command(&uses, &command.into()) }
    })
}

pub(crate) fn check_entries<E>(
    entries: impl Iterator<Item = E>,
    check: impl Fn(E) -> Result<()>,
) -> Result<()> {
    entries.enumerate().try_for_each(|(index, entry)| {
        check(entry).map_err(|error| error.context(format_args!("entry {index}")).with_index(index))
    })
}
