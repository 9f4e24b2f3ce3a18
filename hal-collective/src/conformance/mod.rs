//! The cases that every [`Provider`](crate::Provider) must pass.
//!
//! Each rank calls [`run`], on a thread or in a process of its own. Run it with several numbers of
//! ranks, and with devices whose memory the host cannot reach.

mod data;
mod failures;
mod order;
mod rig;

use std::time::Duration;

use hal_core::Result;

use crate::Communicator;
use rig::Rig;

type Case = fn(&mut Rig<'_>) -> Result<()>;

const CASES: [(&str, Case); 12] = [
    ("every reduction of every type", data::reductions),
    ("the ends of each type's range", data::extremes),
    ("the same bits on all ranks", data::same_bits),
    ("any length in any memory", data::lengths_and_memory),
    ("in place", data::in_place),
    ("messages", data::messages),
    ("the order of streams and calls", order::streams_and_calls),
    ("ranks that disagree", failures::disagreement),
    ("a failed input", failures::failed_input),
    ("a refused call", failures::refusal),
    ("a rank that is late", failures::late_rank),
    ("a message against a collective", failures::message_against_collective),
];

/// Runs all cases as one rank, and stops at the first that fails.
///
/// `join` gives this rank's part of a new communicator, always with the same ranks and device. All
/// ranks call it equally often.
pub fn run(mut join: impl FnMut() -> Result<Communicator>) -> Result<()> {
    let mut join = || join().inspect(|rank| rank.set_timeout(Duration::from_secs(120)));
    let shared = join()?;
    for (name, case) in CASES {
        let outcome = Rig::new(&shared, &mut join).and_then(|mut rig| case(&mut rig));
        outcome.map_err(|error| error.context(format_args!("{shared:?}, case \"{name}\"")))?;
    }
    Ok(())
}
