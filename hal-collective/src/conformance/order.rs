//! When calls run.

use std::sync::mpsc;

use hal_core::Result;

use super::rig::{Rig, pattern, pattern_sum, wrong};
use crate::Reduction::Sum;

/// No event ties the streams together, and the first call's input is held back by a gate.
pub(super) fn streams_and_calls(rig: &mut Rig<'_>) -> Result<()> {
    let Rig { ranks, stream: reader, rank, size, .. } = &*rig;
    let new = || ranks.device().stream();
    let (writer, first, second, bystander) = (new()?, new()?, new()?, new()?);
    let len = 2 * rig.chunk_len() + 1;
    let (source, x, sums) =
        (reader.upload(&pattern(*rank, len))?, reader.zeros(len)?, reader.zeros(len)?);
    let y = reader.upload(&[*rank as u32])?;
    let gathered = reader.zeros(*size)?;
    reader.synchronize()?;

    let (opener, gate) = mpsc::channel::<()>();
    writer.callback(move |before| gate.recv().or(Ok(())).and(before))?;
    writer.copy(&source, &x)?;
    ranks.all_reduce(&first, &x, &sums, Sum)?;
    // Its input is ready, yet it must stay behind the call before it.
    ranks.all_gather(&second, &y, &gathered)?;
    // Neither of these may reach the input before the calls have read it.
    writer.fill(&x, 0)?;
    drop((x, y));

    if bystander.download(&bystander.upload(&[7u32])?)? != [7]
        || first.is_done()?
        || second.is_done()?
    {
        return Err(wrong("a call ended before its turn, or another stream's work went wrong"));
    }
    drop(opener);
    rig.expect("the first call", &sums, &pattern_sum(*size, len))?;
    rig.expect("the second call", &gathered, &Vec::from_iter(0..*size as u32))
}
