//! Bugs in a driver's own indirect launches.

use hal_core::backend::{Command, Fault, IndirectLaunch, Ticket};
use hal_core::{Error, Result, Stream};

use crate::bugs::Bug;
use crate::commands::mask_offset;
use crate::stream::BrokenStream;

impl BrokenStream {
    /// The host has no such command, so this waits for the stream and reads the counts itself.
    ///
    /// # Safety
    /// As for [`Stream::submit`].
    pub(crate) unsafe fn launch_indirect(
        &mut self,
        ticket: Ticket,
        indirect: &IndirectLaunch,
    ) -> Result<()> {
        if self.bug != Bug::CountsAreReadByTheCall && self.finish().is_err() {
            return Ok(());
        }
        let mut span = indirect.counts;
        if self.bug == Bug::CountsOffsetIsRounded {
            mask_offset(&mut span, !15);
        }
        let start = span.host_ptr().ok_or_else(|| Error::invalid("not host memory"))?;
        // SAFETY: the command may read these three words, and the work before it has ended. Where
        // it has not, that is the bug.
        let counts = unsafe { start.cast::<[u32; 3]>().read_unaligned() };
        match indirect.resolve(misread(self.bug, counts, indirect)) {
            // SAFETY: the caller's promise.
            Ok(Some(launch)) => return unsafe { self.submit_one(ticket, Command::Launch(launch)) },
            Err(error) if self.bug != Bug::ExcessIsSkippedSilently => {
                self.fault.get_or_insert(Fault::at(ticket, error));
            }
            Ok(None) | Err(_) => {}
        }
        Ok(())
    }
}

fn misread(bug: Bug, counts @ [x, y, z]: [u32; 3], indirect: &IndirectLaunch) -> [u32; 3] {
    let (most, side) = (indirect.max_groups, indirect.launch.group_size[0]);
    match bug {
        Bug::ThirdCountIsIgnored => [x, y, 1],
        Bug::CountOfZeroRunsOneGroup => counts.map(|count| count.max(1)),
        Bug::CountsHave16Bits => counts.map(|count| count & 0xffff),
        Bug::ExcessIsClamped => [0, 1, 2].map(|axis| counts[axis].min(most[axis])),
        Bug::OnlyFirstCountIsChecked => [x, y.min(most[1]), z.min(most[2])],
        Bug::LimitOnCountsIsOneTooLow if x == most[0] => [u32::MAX; 3],
        // The check is made on the number of items, after that has wrapped around.
        Bug::CheckOfCountsOverflows => [x.wrapping_mul(side) / side, y, z],
        _ => counts,
    }
}
