//! Which copies a device's backend can make itself.

use crate::error::{ErrorKind, Result};
use crate::native::{Direction, MemoryKind, Transfer};
use crate::properties::Feature;
use crate::resource::{DeviceHandle, View};
use crate::schedule::Use;
use crate::source::Access;

/// How a stream's device reaches a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reach {
    /// It is the device's own memory.
    Local,
    /// Host memory that the driver copies to and from.
    Host,
    /// Host memory that the driver cannot take.
    Unpinned,
    /// Another device's memory, which the host cannot reach either.
    Remote,
}

pub(super) fn reach(device: &DeviceHandle, view: &View) -> Reach {
    let Some((segment, _)) = view.place() else { return Reach::Local };
    let is_own = view.device() == device;
    if is_own && segment.is_on_device() {
        Reach::Local
    } else if segment.host_ptr().is_none() {
        Reach::Remote
    } else if (is_own && segment.is_pinned()) || device.constraints().pageable_copies {
        Reach::Host
    } else {
        Reach::Unpinned
    }
}

/// Whether the device's own memory is best copied to or from this view in stages, though the
/// backend could do it directly.
pub(super) fn is_better_staged(device: &DeviceHandle, view: &View) -> bool {
    device.constraints().prefers_pinned_copies
        && reach(device, view) == Reach::Host
        // A user's allocator can give pinned memory that the driver does not know.
        && view.kind() != MemoryKind::Pinned
        && view.place().is_some_and(|(segment, _)| !segment.is_pinned())
}

/// Whether staging failed for want of pinned memory. A direct copy then overwrites what it left.
pub(super) fn lacks_memory(staged: &Result<()>) -> bool {
    staged.as_ref().is_err_and(|error| error.kind() == ErrorKind::OutOfMemory)
}

/// The copy as one command, if the backend takes such copies.
pub(super) fn direct_transfer(device: &DeviceHandle, src: &View, dst: &View) -> Option<Transfer> {
    let direction = match (reach(device, src), reach(device, dst)) {
        (Reach::Local, Reach::Local) => Direction::DeviceToDevice,
        (Reach::Host, Reach::Local) => Direction::HostToDevice,
        (Reach::Local, Reach::Host) => Direction::DeviceToHost,
        (Reach::Host, Reach::Host) if device.constraints().host_copies => Direction::HostToHost,
        _ => return None,
    };
    Some(Transfer::new(src.span()?, dst.span()?, direction))
}

pub(super) fn is_aligned(device: &DeviceHandle, copy: &Transfer) -> bool {
    (copy.src.address() | copy.dst.address()) & (device.constraints().copy_alignment as u64 - 1)
        == 0
}

/// What a copy does to its two views.
pub(super) fn copy_uses<'a>(
    device: &DeviceHandle,
    src: &'a View,
    dst: &'a View,
    how: Direction,
) -> [Use<'a>; 2] {
    let is_eager = how == Direction::HostToDevice && device.constraints().eager_uploads;
    [Use { is_eager, ..src.used(Access::Read) }, dst.used(Access::Write)]
}

/// The copy as a part of a command of that feature, if the backend takes it.
pub(crate) fn native_part(
    device: &DeviceHandle,
    feature: Feature,
    src: &View,
    dst: &View,
) -> Option<Transfer> {
    let is_native = device.capabilities().is_native(feature) && !src.overlaps(dst);
    direct_transfer(device, src, dst).filter(|copy| is_native && is_aligned(device, copy))
}
