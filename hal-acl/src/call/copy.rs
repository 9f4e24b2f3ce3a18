//! Copies, fills and prefetches.

use std::ffi::c_void;

use hal_core::Result;
use hal_core::backend::{Direction, Side};
use smallvec::SmallVec;

use super::memory::on_device;
use super::{Api, Raw, or_older};
use crate::sys::*;

/// One column of a batch's arguments. `hal-core` sends no more entries than fit inline.
type Column<T> = SmallVec<[T; 64]>;

#[derive(Clone, Copy)]
pub(crate) struct Copy {
    pub(crate) dst: Raw,
    pub(crate) src: Raw,
    pub(crate) size: usize,
    pub(crate) direction: Direction,
}

/// How a [`Copy`] of one row repeats.
#[derive(Clone, Copy)]
pub(crate) struct Pitches {
    pub(crate) dst_pitch: usize,
    pub(crate) src_pitch: usize,
    pub(crate) count: usize,
}

impl Copy {
    fn kind(&self) -> aclrtMemcpyKind {
        match self.direction {
            Direction::HostToDevice => ACL_MEMCPY_HOST_TO_DEVICE,
            Direction::DeviceToHost => ACL_MEMCPY_DEVICE_TO_HOST,
            Direction::DeviceToDevice => ACL_MEMCPY_DEVICE_TO_DEVICE,
            Direction::HostToHost => ACL_MEMCPY_HOST_TO_HOST,
        }
    }
}

impl Api {
    /// Copies before returning, at any alignment, without waiting for any stream.
    ///
    /// # Safety
    /// Both ranges are valid, and nothing else conflicts with the copy.
    pub(crate) unsafe fn copy(&self, copy: Copy) -> Result<()> {
        let Copy { dst, src, size, .. } = copy;
        // SAFETY: the caller vouches for the ranges.
        unsafe { call!(self.aclrtMemcpy(dst.0, size, src.0, size, copy.kind())) }
    }

    /// # Safety
    /// The stream is alive. Both ranges start on 64 bytes, are known to ACL, and stay valid and
    /// free of conflicts until the copy has ended.
    pub(crate) unsafe fn queue_copy(&self, copy: Copy, stream: Raw) -> Result<()> {
        let Copy { dst, src, size, .. } = copy;
        // SAFETY: the caller vouches for the stream and the ranges.
        unsafe { call!(self.aclrtMemcpyAsync(dst.0, size, src.0, size, copy.kind(), stream.0)) }
    }

    pub(crate) fn has_pitched_copy(&self) -> bool {
        self.functions.aclrtMemcpy2dAsync.is_some()
    }

    /// # Safety
    /// As for [`Self::queue_copy`], for every row.
    pub(crate) unsafe fn queue_rows(&self, first: Copy, rows: Pitches, stream: Raw) -> Result<()> {
        let (Copy { dst, src, size, .. }, Pitches { dst_pitch, src_pitch, count }) = (first, rows);
        let kind = first.kind();
        // SAFETY: the caller vouches for the stream and the rows.
        unsafe {
            call!(self.aclrtMemcpy2dAsync?(
                dst.0, dst_pitch, src.0, src_pitch, size, count, kind, stream.0
            ))
        }
    }

    pub(crate) fn has_batch_copy(&self) -> bool {
        self.functions.aclrtMemcpyBatchAsyncV2.is_some()
            || self.functions.aclrtMemcpyBatchAsync.is_some()
    }

    /// Queues copies that all go to `device`, or all come from it. After an error, some of them
    /// may be queued.
    ///
    /// # Safety
    /// As for [`Self::queue_copy`], for every entry.
    pub(crate) unsafe fn queue_batch(
        &self,
        entries: impl Iterator<Item = Copy>,
        towards: Side,
        device: i32,
        stream: Raw,
    ) -> Result<()> {
        let (mut dsts, mut srcs, mut sizes): (Column<_>, Column<_>, Column<_>) =
            entries.map(|copy| (copy.dst.0, copy.src.0, copy.size)).collect();
        let mut capacities = sizes.clone();
        let host = aclrtMemLocation { id: 0, r#type: ACL_MEM_LOCATION_TYPE_HOST };
        let (to, from) = match towards {
            Side::Device => (on_device(device), host),
            Side::Host => (host, on_device(device)),
        };
        let mut sides = aclrtMemcpyBatchAttr { dstLoc: to, srcLoc: from, rsv: [0; 16] };
        let (mut first, mut failed, count) = (0, usize::MAX, sizes.len());
        let (dsts, capacities) = (dsts.as_mut_ptr(), capacities.as_mut_ptr());
        let (srcs, sizes) = (srcs.as_mut_ptr(), sizes.as_mut_ptr());
        let (sides, first, stream) = (&raw mut sides, &raw mut first, stream.0);
        // SAFETY: every column has `count` entries, and the caller vouches for what they name.
        unsafe {
            let queued = call!(self.aclrtMemcpyBatchAsyncV2?(
                dsts, capacities, srcs, sizes, count, sides, first, 1, stream
            ));
            or_older(queued, || {
                call!(self.aclrtMemcpyBatchAsync?(
                    dsts,
                    capacities,
                    srcs,
                    sizes,
                    count,
                    sides,
                    first,
                    1,
                    &mut failed,
                    stream
                ))
            })
        }
    }

    /// # Safety
    /// The stream is alive. The range is not host memory, which ACL would fill at once, and stays
    /// valid and free of conflicts until the fill has ended.
    pub(crate) unsafe fn queue_bytes(
        &self,
        dst: Raw,
        size: usize,
        byte: u8,
        stream: Raw,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the stream and the range.
        unsafe { call!(self.aclrtMemsetAsync(dst.0, size, byte.into(), size, stream.0)) }
    }

    pub(crate) fn has_prefetch(&self) -> bool {
        self.functions.aclrtMemManagedPrefetchAsync.is_some()
    }

    /// Moves whole pages to the host or to `device`. After an error, some moves may be queued.
    ///
    /// # Safety
    /// The stream is alive, and the ranges are managed memory until the moves have ended.
    pub(crate) unsafe fn queue_prefetch(
        &self,
        entries: impl Iterator<Item = (Raw, usize, Side)>,
        device: i32,
        stream: Raw,
    ) -> Result<()> {
        let place = |side| match side {
            Side::Host => aclrtMemManagedLocation { r#type: ACL_MEM_LOCATIONTYPE_HOST, id: 0 },
            Side::Device => {
                aclrtMemManagedLocation { r#type: ACL_MEM_LOCATIONTYPE_DEVICE, id: device }
            }
        };
        let (mut starts, mut sizes, mut places): (Column<*const c_void>, Column<_>, Column<_>) =
            entries.map(|(start, size, side)| (start.0.cast_const(), size, place(side))).collect();
        let (count, stream) = (starts.len(), stream.0);
        let mut firsts: Column<usize> = (0..count).collect();
        // SAFETY: every column has `count` entries, and the caller vouches for what they name.
        unsafe {
            let queued = call!(self.aclrtMemManagedPrefetchBatchAsync?(
                starts.as_mut_ptr(),
                sizes.as_mut_ptr(),
                count,
                places.as_mut_ptr(),
                firsts.as_mut_ptr(),
                count,
                0,
                stream
            ));
            or_older(queued, || {
                (0..count).try_for_each(|at| {
                    call!(self.aclrtMemManagedPrefetchAsync?(
                        starts[at], sizes[at], places[at], 0, stream
                    ))
                })
            })
        }
    }
}
