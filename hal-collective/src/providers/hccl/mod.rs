//! Ranks on Ascend NPUs, whose data goes through HCCL. It has been tested against the emulator only.

mod chip;
mod join;
mod library;
mod native;

use std::fmt;
use std::time::Duration;

use hal_core::{Buffer, DeviceHandle, Result};

use crate::{DataType, Operation, Provider};
use chip::Chip;
use native::Native;

/// Connects Ascend NPUs through HCCL, which is loaded at run time.
///
/// It is built on another provider, its *carrier*, such as the local one or MPI. The carrier takes
/// HCCL's set-up data to the ranks. It also carries the notes by which they agree on each call, so
/// HCCL never waits for a rank that is missing, and the data of what the chip cannot reduce.
pub struct HcclProvider {
    carrier: Box<dyn Provider>,
    chip: Chip,
    native: Native,
}

impl HcclProvider {
    /// Waits for the queued calls of the NPU's other communicators, and then for at most `timeout`
    /// until every rank makes this call. Ranks within one process therefore need a thread each. If
    /// one of them cannot use HCCL, all get an error.
    ///
    /// Each rank needs an NPU of its own, and all of one family: A2 and A3, or 950.
    pub fn join(device: &DeviceHandle, carrier: impl Provider, timeout: Duration) -> Result<Self> {
        let (chip, native) = join::join(device, &carrier, timeout)?;
        Ok(Self { carrier: Box::new(carrier), chip, native })
    }

    fn reduction(&self, operation: Operation, data_type: DataType) -> Option<(u32, u32)> {
        match operation {
            Operation::AllReduce(how) | Operation::ReduceScatter(how) => {
                self.chip.reduction(how, data_type)
            }
            _ => None,
        }
    }
}

impl Provider for HcclProvider {
    fn name(&self) -> &str {
        "hccl"
    }

    fn rank(&self) -> usize {
        self.carrier.rank()
    }

    fn size(&self) -> usize {
        self.carrier.size()
    }

    fn send_note(&self, peer: usize, note: Vec<u8>) -> Result<()> {
        self.carrier.send_note(peer, note)
    }

    fn receive_note(&self, peer: usize, timeout: Duration) -> Result<Option<Vec<u8>>> {
        self.carrier.receive_note(peer, timeout)
    }

    fn exchange(
        &self,
        sends: &[(usize, &[u8])],
        receives: &mut [(usize, &mut [u8])],
        timeout: Duration,
    ) -> Result<()> {
        self.carrier.exchange(sends, receives, timeout)
    }

    fn device_id(&self) -> Option<String> {
        Some(self.native.device().info().id())
    }

    fn offloads(&self, operation: Operation, data_type: DataType) -> bool {
        match operation {
            Operation::AllReduce(_) | Operation::ReduceScatter(_) => {
                self.reduction(operation, data_type).is_some()
            }
            // The ranks' agreement is a barrier already.
            Operation::Barrier => false,
            _ => true,
        }
    }

    unsafe fn run_on_device(
        &self,
        operation: Operation,
        data_type: DataType,
        input: &Buffer,
        output: &Buffer,
        timeout: Duration,
    ) -> Result<()> {
        let reduction = self.reduction(operation, data_type);
        // SAFETY: the caller's promise.
        unsafe { self.native.run(operation, data_type, reduction, [input, output], timeout) }
    }
}

impl fmt::Debug for HcclProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (rank, size, carrier) = (self.rank(), self.size(), self.carrier.name());
        write!(f, "HcclProvider(rank {rank} of {size}, over {carrier})")
    }
}
