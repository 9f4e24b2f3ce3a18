//! Graphs in long use: many commands, many replays, many rebindings and many graphs.

use anyhow::Result;
use hal_core::{Buffer, BufferSlot, Graph, Grid, StreamHandle};

use super::{AREA, REPLAYS, copying, launch_over};
use crate::case::cases;
use crate::kernels::churned;
use crate::support::{Arena, Context, record};

cases! { AREA;
    longer_than_a_queue: Replay, BackPressure;
    many_replays_without_a_wait: Replay, BackPressure;
    many_graphs: Replay, GraphLifetime;
    rebound_after_several_replays: Rebinding;
    rebound_many_times_without_a_wait: Rebinding, GraphLifetime;
}

fn longer_than_a_queue(cx: &Context) -> Result<()> {
    let (add_one, stream) = (cx.kernel("add_one")?, cx.device.stream()?);
    let rounds = cx.scaled_once(cx.device.limits().queue_depth.min(4096) / 2 + 20, 5);
    let mut arena = Arena::new(&cx.device, 128)?;
    let halves = [arena.view::<u32>(0, 16)?, arena.view(64, 16)?];
    let graph = record(&cx.device, |stream| {
        (0..rounds).try_for_each(|round| {
            launch_over(stream, &add_one, &halves[round % 2])?;
            Ok(stream.copy(&halves[round % 2], &halves[1 - round % 2])?)
        })
    })?;
    (0..2).try_for_each(|_| stream.replay(&graph))?;
    arena.expect_added(0, 16, 2 * rounds);
    arena.expect_copy(0, 64, 64);
    arena.check(format_args!("two replays of {} commands", graph.len()))
}

fn many_replays_without_a_wait(cx: &Context) -> Result<()> {
    let replays = cx.scaled_once(cx.device.limits().queue_depth.min(1024) + 20, 5);
    let (stream, mut step) = (cx.device.stream()?, Step::record(cx)?);
    (0..replays).try_for_each(|_| step.replay(&stream))?;
    step.arena.check(format_args!("{replays} replays"))
}

/// A driver has only so many graphs. Every second one is dropped, and the others are replayed again.
fn many_graphs(cx: &Context) -> Result<()> {
    let (stream, mut src) = (cx.device.stream()?, Arena::new(&cx.device, 256)?);
    let mut all = Vec::new();
    for _ in 0..cx.scaled(260, 4) {
        let dst = Arena::new(&cx.device, 256)?;
        all.push((copying(&src, &dst)?, dst));
    }
    for replays in [2, 1] {
        src.refresh(&stream)?;
        for (graph, dst) in &mut all {
            (0..replays).try_for_each(|_| stream.replay(graph))?;
            dst.expect(0, src.bytes(0, 256));
        }
        all = all.into_iter().step_by(2).collect();
    }
    all.iter().try_for_each(|(_, dst)| dst.check("one of many graphs"))
}

/// A graph of three commands whose every replay shows, beside a model of its bindings.
struct Step {
    graph: Graph,
    arena: Arena,
    slot: BufferSlot<u32>,
    /// The offset and the length of the view in the slot.
    view: (usize, usize),
    rounds: u32,
    items: usize,
}

impl Step {
    fn record(cx: &Context) -> Result<Self> {
        let (churn, add_one) = (cx.kernel("churn")?, cx.kernel("add_one")?);
        let (arena, view, rounds, items) = (Arena::new(&cx.device, 1024)?, (0, 16), 1, 40);
        let data: Buffer<u32> = arena.view(view.0, view.1)?;
        let graph = record(&cx.device, |stream| {
            stream.launch(&churn, Grid::items(items), (&data, rounds))?;
            stream.copy(&data.slice(..8)?, &arena.view(896, 8)?)?;
            launch_over(stream, &add_one, &arena.view(896, 16)?)
        })?;
        Ok(Self { slot: graph.buffer_slot(&data)?, graph, arena, view, rounds, items })
    }

    /// Changes one thing, which is another in each round: the value, the length, the grid or the place.
    fn rebind(&mut self, round: usize) -> Result<()> {
        let (rebinding, turn) = (self.graph.rebind(), round / 4 % 5);
        match round % 4 {
            0 => self.rounds = 2 + turn as u32,
            1 => self.view.1 = 50 - 3 * turn,
            2 => self.items = 20 + turn,
            _ => self.view.0 = 64 * (1 + turn),
        }
        let rebinding = match round % 4 {
            0 => rebinding.arg(0, "rounds", self.rounds),
            2 => rebinding.grid(0, Grid::items(self.items)),
            _ => rebinding.buffer(&self.slot, &self.arena.view(self.view.0, self.view.1)?),
        };
        Ok(rebinding.apply()?)
    }

    fn replay(&mut self, stream: &StreamHandle) -> Result<()> {
        let ((offset, len), rounds) = (self.view, self.rounds);
        self.arena.expect_words(offset, len.min(self.items), |_, x| churned(x, rounds));
        self.arena.expect_copy(offset, 896, 32);
        self.arena.expect_added(896, 16, 1);
        Ok(stream.replay(&self.graph)?)
    }
}

/// Whatever a backend has made of the graph by then must go at each change.
fn rebound_after_several_replays(cx: &Context) -> Result<()> {
    let (stream, mut step) = (cx.device.stream()?, Step::record(cx)?);
    for round in 0..5 {
        (0..REPLAYS).try_for_each(|_| step.replay(&stream))?;
        step.arena.check(format_args!("{REPLAYS} replays after {round} rebindings"))?;
        step.rebind(round)?;
    }
    Ok(())
}

/// What a backend has made for the old bindings is dropped while their replays are still queued.
fn rebound_many_times_without_a_wait(cx: &Context) -> Result<()> {
    let (stream, mut step) = (cx.device.stream()?, Step::record(cx)?);
    let rebindings = cx.scaled_once(100, 4);
    cx.stall(&stream)?;
    for round in 0..rebindings {
        (0..2).try_for_each(|_| step.replay(&stream))?;
        step.rebind(round)?;
    }
    step.arena.check(format_args!("two replays before each of {rebindings} rebindings"))
}
