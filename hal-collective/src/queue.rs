//! Queueing a meeting on a stream, in one of three ways.
//!
//! - If the host reaches all its buffers, one host task runs all rounds on the user's memory.
//! - Otherwise each round is a host task on pinned chunks. The tasks run on a side stream and the
//!   copies on the user's, so that one chunk is exchanged while its neighbours are copied. The hazard
//!   trackers order the two streams.
//! - An offloaded round is a callback between copies to and from chunks of device memory. A callback
//!   declares no uses, so the copies stand in for it. The library never gets the user's own memory,
//!   which therefore stays safe even if the library never returns.

use std::sync::{Arc, mpsc};

use hal_core::{
    Access, Buffer, DeviceHandle, Error, MemoryKind, Result, StreamHandle, StreamOptions,
};

use crate::Operation;
use crate::call::Call;
use crate::meeting::{Meeting, Pieces, Round};
use crate::plan::{Plan, is_out_of_reach};
use crate::round::Attendance;
use crate::staging::{Chunk, PerStream, Staging};

/// Queues the meetings of one call.
pub(crate) fn queue(
    stream: &StreamHandle,
    staging: &mut Staging,
    call: &Arc<Call>,
    plans: Vec<Plan>,
) -> Result<()> {
    let outputs: Vec<_> = plans.iter().flat_map(|plan| plan.outputs.iter().cloned()).collect();
    // A copy onto itself queues nothing, but finds a guard before any part has been written.
    outputs.iter().try_for_each(|output| stream.copy(output, output))?;
    let id = stream.id();
    let own = staging.take(id);
    let mut queue = Queue { stream, call, pinned: &mut staging.pinned, own, has_started: false };
    if let Err(refusal) = plans.into_iter().try_for_each(|plan| queue.meeting(plan)) {
        if queue.has_started {
            // The caller hears of the refusal in any case.
            let _ = poison(stream.device(), &outputs, refusal.clone());
        }
        return Err(refusal);
    }
    let own = queue.own;
    staging.put_back(id, own);
    Ok(())
}

/// Makes the buffers failed results, so that nobody reads a mix of old and new bytes as good.
pub(crate) fn poison(device: &DeviceHandle, buffers: &[Buffer], cause: Error) -> Result<()> {
    // A stream that has failed takes no writes, so each fails only once its write is queued.
    let fail = |buffer| {
        let (stream, cause) = (device.stream()?, cause.clone());
        let (_opener, gate) = mpsc::channel::<()>();
        stream.callback(move |_| gate.recv().map_err(|_| cause))?;
        stream.fill_bytes(buffer, &[0])
    };
    let outcomes: Vec<_> = buffers.iter().map(fail).collect();
    outcomes.into_iter().collect()
}

struct Queue<'a> {
    stream: &'a StreamHandle,
    call: &'a Arc<Call>,
    pinned: &'a mut [[Chunk; 2]; 2],
    own: PerStream,
    /// Whether a step is queued. Its failure can then be what refuses the next.
    has_started: bool,
}

/// Where a host task finds a round's input or output.
struct Operand {
    view: Buffer,
    pieces: Pieces,
    /// If the view is a chunk: each piece in the user's buffer, and in the chunk.
    copies: Vec<(Buffer, Buffer)>,
}

impl Operand {
    fn in_chunk(buffer: &Buffer, pieces: Pieces, view: Buffer) -> Result<Self> {
        let copies = pieces.views(buffer)?.into_iter().zip(pieces.packed().views(&view)?).collect();
        Ok(Self { view, pieces: pieces.packed(), copies })
    }
}

impl Queue<'_> {
    fn meeting(&mut self, plan: Plan) -> Result<()> {
        let Plan { meeting, inputs, outputs, overlaps } = plan;
        let meeting = Arc::new(meeting);
        if meeting.is_offloaded {
            self.offloaded(&meeting, &inputs, &outputs)
        } else if overlaps || inputs.iter().chain(&outputs).any(is_out_of_reach) {
            self.staged(&meeting, &inputs, &outputs, overlaps)
        } else {
            self.direct(meeting, &inputs, &outputs)
        }
    }

    fn direct(
        &mut self,
        meeting: Arc<Meeting>,
        inputs: &[Buffer],
        outputs: &[Buffer],
    ) -> Result<()> {
        let is_in_place = inputs.is_empty() && matches!(meeting.operation, Operation::AllReduce(_));
        let access = if is_in_place { Access::ReadWrite } else { Access::Write };
        let reads = inputs.iter().map(|input| input.used_as(Access::Read));
        let uses: Vec<_> =
            reads.chain(outputs.iter().map(|output| output.used_as(access))).collect();
        let (call, first_output, count) = (Arc::clone(self.call), inputs.len(), uses.len());
        self.stream.host_task(&uses, move |buffers| {
            let inputs = (0..first_output).map(|index| buffers.input::<u8>(index));
            let inputs = inputs.collect::<Result<Vec<_>>>()?;
            let outputs = (first_output..count).map(|index| buffers.output::<u8>(index));
            let mut outputs = outputs.collect::<Result<Vec<_>>>()?;
            meeting.rounds().try_for_each(|round| {
                let input = round.input.map(|pieces| pieces.slices(inputs[pieces.buffer]));
                let output = round.output.map(|pieces| pieces.slices_mut(outputs[pieces.buffer]));
                run_on_host(&call, &meeting, round, input, output)
            })
        })?;
        self.has_started = true;
        self.watch(self.stream)
    }

    fn staged(
        &mut self,
        meeting: &Arc<Meeting>,
        inputs: &[Buffer],
        outputs: &[Buffer],
        overlaps: bool,
    ) -> Result<()> {
        let (stream, is_pipelined) = (self.stream, meeting.round_count() > 1);
        let side = if is_pipelined { self.side_stream()? } else { stream.clone() };
        let mut finished = None;
        for round in meeting.rounds() {
            let operand = |buffer: &Buffer, pieces: Pieces, chunk: &mut Chunk| {
                if overlaps || is_out_of_reach(buffer) {
                    let view = chunk.room_for(pieces, stream, MemoryKind::Pinned)?;
                    return Operand::in_chunk(buffer, pieces, view);
                }
                let view = buffer.slice(pieces.hull())?;
                Ok(Operand { view, pieces: pieces.in_hull(), copies: Vec::new() })
            };
            let [for_input, for_output] = &mut self.pinned[round.index % 2];
            let input = round.input.map(|it| operand(&inputs[it.buffer], it, for_input));
            let output = round.output.map(|it| operand(&outputs[it.buffer], it, for_output));
            let (input, output) = (input.transpose()?, output.transpose()?);

            self.copy_in(input.as_ref())?;
            if is_pipelined {
                // With a fence here, the task need not wait for the copies that follow.
                side.wait_event(&stream.record()?)?;
            }
            self.round_task(&side, meeting, round, input.as_ref(), output.as_ref())?;
            if round.is_last {
                self.watch(&side)?;
            }
            self.copy_out(std::mem::replace(&mut finished, output))?;
        }
        self.copy_out(finished)?;
        if is_pipelined { stream.wait_event(&side.record()?) } else { Ok(()) }
    }

    fn round_task(
        &mut self,
        stream: &StreamHandle,
        meeting: &Arc<Meeting>,
        round: Round,
        input: Option<&Operand>,
        output: Option<&Operand>,
    ) -> Result<()> {
        let read = input.map(|input| input.view.used_as(Access::Read));
        let written = output.map(|output| output.view.used_as(Access::Write));
        let uses: Vec<_> = read.into_iter().chain(written).collect();
        let [input, output] = [input, output].map(|operand| operand.map(|it| it.pieces));
        let (call, meeting) = (Arc::clone(self.call), Arc::clone(meeting));
        stream.host_task(&uses, move |buffers| {
            let place = usize::from(input.is_some());
            let input = input.map(|pieces| buffers.input(0).map(|bytes| pieces.slices(bytes)));
            let output = output.map(|it| buffers.output(place).map(|bytes| it.slices_mut(bytes)));
            run_on_host(&call, &meeting, round, input.transpose()?, output.transpose()?)
        })?;
        self.has_started = true;
        Ok(())
    }

    fn offloaded(
        &mut self,
        meeting: &Arc<Meeting>,
        inputs: &[Buffer],
        outputs: &[Buffer],
    ) -> Result<()> {
        let (stream, nothing) = (self.stream, self.stream.alloc(0)?);
        for round in meeting.rounds() {
            let operand = |buffers: &[Buffer], pieces: Pieces, chunk: &mut Chunk| {
                let view = chunk.room_for(pieces, stream, MemoryKind::Device)?;
                Operand::in_chunk(&buffers[pieces.buffer], pieces, view)
            };
            let [for_input, for_output] = &mut self.own.on_device;
            let input = round.input.map(|it| operand(inputs, it, for_input)).transpose()?;
            let output = round.output.map(|it| operand(outputs, it, for_output)).transpose()?;
            self.copy_in(input.as_ref())?;
            let [from, to] =
                [&input, &output].map(|it| it.as_ref().map_or(&nothing, |it| &it.view));
            let (from, to) = (from.clone(), to.clone());
            let (call, meeting) = (Arc::clone(self.call), Arc::clone(meeting));
            stream.callback(move |before| {
                // SAFETY: this stream has written the chunks, so earlier owners are done with them.
                // No other uses them, and it stands still during a callback.
                let run = |ready: Attendance<'_>| unsafe { ready.on_device(&from, &to) };
                let outcome = before.and_then(|()| call.attend(&meeting, round, run));
                outcome.inspect_err(|cause| call.note_failure(cause))
            })?;
            self.has_started = true;
            self.copy_out(output)?;
        }
        Ok(())
    }

    /// Lets the call learn why the tasks before this were skipped, if they were.
    fn watch(&self, stream: &StreamHandle) -> Result<()> {
        let call = Arc::clone(self.call);
        stream.callback(move |before| before.inspect_err(|cause| call.note_failure(cause)))
    }

    fn side_stream(&mut self) -> Result<StreamHandle> {
        let make = || self.stream.device().stream_with(&StreamOptions::new().label("collectives"));
        let side = self.own.side.take().map_or_else(make, Ok)?;
        Ok(self.own.side.insert(side).clone())
    }

    /// Even with nothing to copy, it is refused if the stream has failed.
    fn copy_in(&mut self, input: Option<&Operand>) -> Result<()> {
        let copies = input.iter().flat_map(|input| &input.copies);
        let copies: Vec<_> = copies.map(|(piece, chunk)| (piece, chunk)).collect();
        self.stream.copy_batch(&copies)?;
        self.has_started |= !copies.is_empty();
        Ok(())
    }

    fn copy_out(&self, output: Option<Operand>) -> Result<()> {
        let Some(Operand { copies, .. }) = output else { return Ok(()) };
        self.stream
            .copy_batch(&copies.iter().map(|(piece, chunk)| (chunk, piece)).collect::<Vec<_>>())
    }
}

fn run_on_host(
    call: &Call,
    meeting: &Meeting,
    round: Round,
    input: Option<Vec<&[u8]>>,
    output: Option<Vec<&mut [u8]>>,
) -> Result<()> {
    let (input, output) = (input.unwrap_or_default(), output.unwrap_or_default());
    call.attend(meeting, round, |ready| ready.on_host(&input, output))
}
