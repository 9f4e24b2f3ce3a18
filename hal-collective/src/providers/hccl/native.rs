//! One of HCCL's communicators, and the calls that run each operation on it.

use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use hal_acl::{NativeStream, address, with_stream};
use hal_core::{Access, Buffer, DeviceHandle, Error, Result, StreamHandle, StreamOptions};
use parking_lot::Mutex;

use super::library::{DATA_TYPE_UINT8, Item, Library, RECV, ROOT_INFO_BYTES, Raw, SEND, call};
use crate::per_device::PerDevice;
use crate::{DataType, Operation};

/// On one device, HCCL takes the calls of all communicators one at a time.
static CALLS: PerDevice<Mutex<()>> = PerDevice::new();

/// The most that one rank reduces at a time in an all-reduce of floats.
const SHARE_SIZE: usize = 8 << 20;

pub(super) struct Native {
    library: &'static Library,
    /// NULL until it is connected.
    raw: Raw,
    ranks: usize,
    /// All its work goes here, so its operations never overlap.
    stream: StreamHandle,
    /// Allocated ahead, since a rank that failed to get it would leave the others waiting in HCCL.
    share: Buffer,
    calls: Arc<Mutex<()>>,
    /// HCCL has no way to abort, so after an error it may use its memory for ever.
    is_stuck: AtomicBool,
}

// SAFETY: the handle is valid on any thread that has its context, and `calls` keeps uses apart.
unsafe impl Send for Native {}
// SAFETY: as for `Send`.
unsafe impl Sync for Native {}

/// Runs `work`, which queues nothing, with the device's context current.
pub(super) fn in_context(device: &DeviceHandle, work: impl FnOnce() -> Result<()>) -> Result<()> {
    // SAFETY: nothing is queued.
    unsafe { device.stream()?.foreign(&[], |foreign| with_stream(foreign, |_| Ok(work()))) }?
}

impl Native {
    pub(super) fn new(
        device: &DeviceHandle,
        library: &'static Library,
        ranks: usize,
    ) -> Result<Self> {
        let stream = device.stream_with(&StreamOptions::new().label("hccl"))?;
        let (share, calls) = (stream.alloc(SHARE_SIZE)?, CALLS.get(device.info().id()));
        Ok(Self { library, raw: null_mut(), ranks, stream, share, calls, is_stuck: false.into() })
    }

    /// Waits until every rank makes this call.
    pub(super) fn connect(&mut self, root_info: &[u8; ROOT_INFO_BYTES], rank: usize) -> Result<()> {
        let (library, ranks, mut raw) = (self.library, self.ranks as u32, null_mut());
        in_context(self.device(), || {
            let (_alone, info) = (self.calls.lock(), root_info.as_ptr());
            // SAFETY: the root info has its full size, and the handle has a place.
            unsafe { call!(library.HcclCommInitRootInfo(ranks, info, rank as u32, &mut raw)) }
        })?;
        self.raw = raw;
        Ok(())
    }

    pub(super) fn device(&self) -> &DeviceHandle {
        self.stream.device()
    }

    /// `reduction` has HCCL's numbers for the type and the reduction, if the operation has one.
    ///
    /// # Safety
    /// As for [`Provider::run_on_device`](crate::Provider::run_on_device).
    pub(super) unsafe fn run(
        &self,
        operation: Operation,
        data_type: DataType,
        reduction: Option<(u32, u32)>,
        [input, output]: [&Buffer; 2],
        timeout: Duration,
    ) -> Result<()> {
        let is_split = matches!(operation, Operation::AllReduce(_)) && data_type.is_float();
        let [input_at, output_at, share_at] = [input, output, &self.share].map(address);
        let operands = Operands {
            input: (input_at?, input.size()),
            output: (output_at?, output.size()),
            share: is_split.then_some(share_at?),
            element: data_type.size(),
        };
        let _alone = self.calls.lock();
        // SAFETY: the work is on this stream. It touches the share, and the buffers that the caller
        // lends until it has ended. If that is not known to have happened, they are kept below.
        let queued = unsafe {
            self.stream.foreign(&[self.share.used_as(Access::Write)], |work| {
                with_stream(work, |stream| self.queue(operation, reduction, &operands, stream))
            })
        };
        queued.and_then(|()| self.stream.synchronize_timeout(timeout)).inspect_err(|_| {
            self.is_stuck.store(true, Relaxed);
            std::mem::forget((input.clone(), output.clone()));
        })
    }

    /// # Safety
    /// The operands stay alive and unused by others until the work has ended.
    unsafe fn queue(
        &self,
        operation: Operation,
        reduction: Option<(u32, u32)>,
        operands: &Operands,
        stream: NativeStream,
    ) -> Result<()> {
        let Self { library, raw, ranks, .. } = *self;
        let Operands { input: (from, sent), output: (to, received), share, element } = *operands;
        // What is not reduced moves as bytes, which every chip takes.
        let (bytes, count) = (DATA_TYPE_UINT8, |size: usize| (size / element) as u64);
        // SAFETY: the caller's promise, and each count stays within its operand.
        unsafe {
            match (operation, reduction, share) {
                (Operation::AllReduce(_), Some((number, how)), None) => {
                    call!(library.HcclAllReduce(from, to, count(sent), number, how, raw, stream))
                }
                // HCCL does not promise that all ranks round alike. So each float is reduced by one
                // rank, and those that do not divide among the ranks are taken from the first.
                (Operation::AllReduce(_), Some((number, how)), Some(share)) => {
                    let (mut from, mut to, mut rest) = (from, to, sent);
                    while rest >= element * ranks {
                        let size = (rest / element / ranks * element).min(SHARE_SIZE);
                        let len = count(size);
                        call!(
                            library.HcclReduceScatter(from, share, len, number, how, raw, stream)
                        )?;
                        call!(library.HcclAllGather(share, to, size as u64, bytes, raw, stream))?;
                        [from, to] = [from, to].map(|start| start.wrapping_byte_add(size * ranks));
                        rest -= size * ranks;
                    }
                    if rest > 0 {
                        call!(library.HcclAllReduce(
                            from,
                            to,
                            count(rest),
                            number,
                            how,
                            raw,
                            stream
                        ))?;
                        call!(library.HcclBroadcast(to, rest as u64, bytes, 0, raw, stream))?;
                    }
                    Ok(())
                }
                (Operation::ReduceScatter(_), Some((number, how)), _) => {
                    call!(library.HcclReduceScatter(
                        from,
                        to,
                        count(received),
                        number,
                        how,
                        raw,
                        stream
                    ))
                }
                (Operation::AllGather, ..) => {
                    call!(library.HcclAllGather(from, to, sent as u64, bytes, raw, stream))
                }
                (Operation::Broadcast { root }, ..) => {
                    let (data, size) = if sent > 0 { (from, sent) } else { (to, received) };
                    call!(library.HcclBroadcast(data, size as u64, bytes, root as u32, raw, stream))
                }
                (Operation::AllToAll, ..) => {
                    let block = (sent / ranks) as u64;
                    call!(library.HcclAlltoAll(from, block, bytes, to, block, bytes, raw, stream))
                }
                (Operation::SendReceive { peer }, ..) => {
                    let item = |(direction, buffer, size)| Item {
                        direction,
                        buffer,
                        count: size as u64,
                        data_type: bytes,
                        peer: peer as u32,
                    };
                    let mut items = Vec::from([(SEND, from, sent), (RECV, to, received)].map(item));
                    items.retain(|item| item.count > 0);
                    let len = items.len() as u32;
                    call!(library.HcclBatchSendRecv(items.as_mut_ptr(), len, raw, stream))
                }
                _ => Err(Error::unsupported(format!("HCCL cannot run {operation} of this type"))),
            }
        }
    }
}

/// Addresses, each with a size in bytes.
struct Operands {
    input: (Raw, usize),
    output: (Raw, usize),
    /// Room for this rank's share of an all-reduce of floats.
    share: Option<Raw>,
    element: usize,
}

impl Drop for Native {
    fn drop(&mut self) {
        if !self.raw.is_null() && !*self.is_stuck.get_mut() {
            let (library, _alone) = (self.library, self.calls.lock());
            // SAFETY: all its work has ended. If the device is lost, so is the communicator.
            let _ =
                in_context(self.device(), || unsafe { call!(library.HcclCommDestroy(self.raw)) });
        }
    }
}
