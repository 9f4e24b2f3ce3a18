//! Calls that go wrong. The last rank is the odd one.

use std::time::Duration;

use hal_core::ErrorKind::{Busy, Execution, InvalidArgument, OutOfBounds, ReadOnly, Timeout};
use hal_core::{Buffer, Error, ErrorKind, Result};

use super::rig::{Rig, expect_error, pattern};
use crate::Reduction::{Max, Sum};
use crate::queue::poison;
use crate::{Communicator, Message};

/// A call that is given a buffer.
type Attempt<'a> = &'a dyn Fn(&Buffer<i32>) -> Result<()>;

pub(super) fn disagreement(rig: &mut Rig<'_>) -> Result<()> {
    let Rig { ranks, stream, rank, size, .. } = &*rig;
    if *size == 1 {
        return Ok(());
    }
    let usual: Attempt<'_> = &|x| ranks.all_reduce(stream, x, x, Sum);
    let shorter: Attempt<'_> = &|x| usual(&x.slice(..0)?);
    let floats: Attempt<'_> = &|x| ranks.all_reduce(stream, &x.cast::<f32>()?, &x.cast()?, Sum);
    let [from_0, from_1] =
        [0, 1].map(|root| move |x: &Buffer<i32>| ranks.broadcast(stream, x, root));
    let pairs: [(Attempt<'_>, Attempt<'_>, [&str; 2]); 6] = [
        (usual, shorter, ["of 30000 i32", "of 0 i32"]),
        (usual, floats, ["30000 i32", "30000 f32"]),
        (usual, &|x| ranks.all_reduce(stream, x, x, Max), ["(sum)", "(max)"]),
        (usual, &from_0, ["has all_reduce", "has broadcast"]),
        (usual, &|_| ranks.barrier(stream), ["has all_reduce", "has barrier"]),
        (&from_0, &from_1, ["from rank 0 of", "from rank 1 of"]),
    ];
    for (most, last, [ours, theirs]) in pairs {
        let call = if rig.is_last() { last } else { most }(&stream.zeros(30000)?);
        rig.expect_failure(call, InvalidArgument, &["disagree", ours, theirs])?;
        rig.expect_usable()?;
    }

    if *rank < 2 {
        let (x, peer) = (stream.zeros::<i32>(4 + rank)?, 1 - rank);
        let call =
            if *rank == 0 { ranks.send(stream, &x, 1) } else { ranks.receive(stream, &x, 0) };
        rig.expect_failure(call, InvalidArgument, &["of 4 i32", "of 5 i32"])?;
        let call = ranks.send(stream, &stream.zeros::<i32>(1)?, peer);
        rig.expect_failure(call, InvalidArgument, &["from rank 0 to 1", "from rank 1 to 0"])?;
    }
    ranks.set_chunk_size(if rig.is_last() { 2048 } else { 1024 })?;
    rig.expect_failure(
        ranks.barrier(stream),
        InvalidArgument,
        &["chunks of 1024", "chunks of 2048"],
    )?;
    ranks.set_chunk_size(1024)?;
    rig.expect_usable()
}

pub(super) fn failed_input(rig: &mut Rig<'_>) -> Result<()> {
    const CAUSE: &str = "the kernel went wrong";
    let Rig { ranks, stream, rank, size, .. } = &*rig;
    let (device, cause) = (ranks.device(), Error::new(Execution, CAUSE));
    let named = format!("rank {} failed", size - 1);
    let words: &[&str] = if rig.is_last() { &[CAUSE] } else { &[CAUSE, &named] };
    // Only the last element has failed, so a long call has begun well.
    let input = |kind, len| {
        let x = rig.place(kind, &pattern(*rank, len))?;
        if rig.is_last() {
            poison(device, &[x.slice(len - 1..)?.bytes()], cause.clone())?;
        }
        Ok::<_, Error>(x)
    };
    ranks.set_chunk_size(4096)?;
    for (kind, len) in [(0, 1), (1, 1), (0, 17000), (1, 2500)] {
        let (x, sums) = (input(kind, len)?, rig.place(kind + rank, &vec![0; len])?);
        rig.expect_failure(ranks.all_reduce(stream, &x, &sums, Sum), Execution, words)?;
        expect_error(device.download(&sums), Execution, words)?;
        rig.expect_usable()?;
    }

    // A batch fails with each of its peers, and not only the first.
    let (x, room) = (input(0, 3)?, stream.zeros::<u32>(3)?);
    let batch: Vec<_> = match rig.is_last() {
        true => (0..*rank).map(|peer| Message::send(&x, peer)).collect(),
        false => vec![Message::receive(&room, size - 1)],
    };
    if *size > 1 {
        rig.expect_failure(ranks.batch(stream, &batch), Execution, words)?;
    }

    // The stream is known to have failed, so the call is refused.
    if rig.is_last() {
        stream.callback(move |_| Err(cause))?;
        expect_error(stream.synchronize(), Execution, words)?;
    }
    rig.expect_failure(ranks.barrier(stream), Execution, words)?;
    rig.expect_usable()
}

pub(super) fn refusal(rig: &mut Rig<'_>) -> Result<()> {
    let Rig { ranks, stream, size, .. } = &*rig;
    let (recorder, guarded) = (ranks.device().record_graph("step")?, rig.place(1, &[0; 8])?);
    let _guard = guarded.write()?;
    let reduce =
        |input: &Buffer<i32>, output: &Buffer<i32>| ranks.all_reduce(stream, input, output, Sum);
    let attempts: [(Attempt<'_>, ErrorKind, &str); 6] = [
        (&|x| reduce(x, &stream.alloc(7)?), OutOfBounds, "has 7 i32, and needs 8"),
        (&|x| reduce(x, &x.read_only()), ReadOnly, "cannot be written"),
        (&|x| reduce(&x.slice(1..)?, &x.slice(..7)?), InvalidArgument, "overlap"),
        (&|x| reduce(&guarded, x), Busy, "guard"),
        (&|x| ranks.broadcast(stream, x, *size), InvalidArgument, "no rank"),
        (&|x| ranks.all_reduce(recorder.stream(), x, x, Sum), ErrorKind::Unsupported, "graph"),
    ];
    for (attempt, kind, words) in attempts {
        let x = stream.upload(&[1; 8])?;
        if rig.is_last() {
            expect_error(attempt(&x), kind, &[words])?;
            rig.expect("the buffer of a refused call", &x, &[1; 8])?;
        } else {
            rig.expect_failure(reduce(&x, &x), Execution, &[words])?;
        }
    }

    // When all ranks are refused, no stream fails. A guard on an output's end is found at once.
    let (input, output) = (stream.zeros(20_000)?, rig.place(1, &[1i32; 20_000])?);
    let guard = output.slice(19_999..)?.read()?;
    expect_error(reduce(&input, &output), Busy, &["guard"])?;
    drop(guard);
    rig.expect("a guarded output", &output, &[1; 20_000])?;
    let x = stream.zeros::<u8>(size + 1)?;
    if *size > 1 {
        expect_error(ranks.all_to_all(stream, &x, &x), InvalidArgument, &["do not divide"])?;
    }
    let own = rig.rank;
    let to_itself = [Message::send(&x, own), Message::receive(&x, own)];
    expect_error(ranks.batch(stream, &to_itself), InvalidArgument, &["message 1 overlaps"])?;
    expect_error(ranks.send(stream, &x, own), InvalidArgument, &["itself"])?;
    expect_error(ranks.receive(stream, &x, *size), InvalidArgument, &["no rank"])?;
    rig.expect_usable()
}

/// The last rank only makes its call once the others have given up and reused their memory.
pub(super) fn late_rank(rig: &mut Rig<'_>) -> Result<()> {
    if rig.size == 1 {
        return Ok(());
    }
    for (kind, is_barrier) in [(0, false), (1, false), (0, true)] {
        let doomed = (rig.join)()?;
        let (stream, x) = (&rig.stream, rig.place(kind, &pattern(rig.rank, 5000))?);
        let reduce = |ranks: &Communicator| ranks.all_reduce(stream, &x, &x, Sum);
        if !rig.is_last() {
            doomed.set_timeout(Duration::from_millis(20));
            let call = if is_barrier { doomed.barrier(stream) } else { reduce(&doomed) };
            rig.expect_failure(call, Timeout, &[&format!("{} did not arrive", rig.size - 1)])?;
            stream.fill(&x, 7)?;
        }
        rig.expect_usable()?;
        if rig.is_last() {
            // A barrier may pass, since all the others did arrive.
            let first = if is_barrier { doomed.barrier(stream) } else { Ok(()) };
            rig.expect_failure(first.and_then(|()| reduce(&doomed)), Timeout, &["gave up"])?;
            stream.fill(&x, 7)?;
        }
        rig.expect_usable()?;
        rig.expect("memory that a call has let go of", &x, &[7; 5000])?;
        expect_error(reduce(&doomed), Timeout, &["broken"])?;
    }
    Ok(())
}

/// The ranks in between never see the message, and must hear of it all the same.
pub(super) fn message_against_collective(rig: &mut Rig<'_>) -> Result<()> {
    if rig.size == 1 {
        return Ok(());
    }
    let (doomed, stream) = ((rig.join)()?, &rig.stream);
    let x = stream.zeros::<f32>(2)?;
    let call = if rig.is_last() { doomed.send(stream, &x, 0) } else { doomed.barrier(stream) };
    rig.expect_failure(call, InvalidArgument, &["has barrier", "has a message of 2 f32"])?;
    rig.expect_usable()
}
