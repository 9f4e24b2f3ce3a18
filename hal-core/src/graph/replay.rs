//! Queueing a graph on a stream.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::call::Action;
use super::plan::{Node, Part, Run};
use super::range::RangeGuard;
use super::state::Graph;
use crate::error::{Error, Result};
use crate::ops::Encoder;
use crate::resource::StreamHandle;
use crate::schedule::{Timeline, enqueue};

pub(crate) fn replay(stream: &StreamHandle, graph: &Graph) -> Result<()> {
    if *stream.device() != graph.device {
        let (theirs, ours) = (graph.device.info().id(), stream.device().info().id());
        let label = graph.label();
        return Err(Error::invalid(format!(
            "graph {label:?} is of another device ({theirs}), not of the stream's ({ours})"
        )));
    }
    let (timeline, state) = (stream.timeline(), graph.device.state());
    timeline.check()?;
    let plan = graph.plan();
    let named = |error: Error| error.context(format_args!("graph {:?}", graph.label()));
    plan.devices.iter().try_for_each(|device| device.state().check()).map_err(named)?;
    // Before the turnstile, so that a replay of one step never waits for room while it has its turn.
    timeline.wait_for_room_for(match plan.parts.first() {
        Some(Part::Run(run)) => run.list.commands().len(),
        _ => 0,
    })?;
    let _turn = graph.turnstile.enter()?;
    // The time of each kernel, and a limit on it, need a step for each.
    let by_call = state.is_timed() || state.launch_limit().is_some();
    if let ([Part::Run(run)], false) = (&*plan.parts, by_call) {
        return queue_run(&timeline, run).map_err(named);
    }

    // Whatever can refuse the replay is asked before any part of it is queued.
    plan.host_uses
        .iter()
        .try_for_each(|used| used.view.check_usable(used.access))
        .map_err(named)?;
    // What an earlier replay left in the temporaries, failed or not, does not count.
    stream.take_back(graph.temporaries.blocks());
    let queued = if by_call {
        queue_calls(stream, graph)
    } else {
        plan.parts.iter().try_for_each(|part| match part {
            Part::Run(run) => {
                queue_run(&timeline, run).map_err(|it| (run.origin.commands[0], named(it)))
            }
            &Part::Call(index) => queue_call(stream, graph, index),
        })
    };
    queued.map_err(|(refused, refusal)| {
        let uses = graph.nodes[..refused].iter().flat_map(Node::uses);
        let written = uses.filter(|(_, access)| access.writes()).map(|(view, _)| view);
        stream.poison(written.filter(|view| !graph.temporaries.contain(view)), refusal)
    })
}

/// The index of a command that was refused, and why.
type Refusal = (usize, Error);

fn queue_run(timeline: &Arc<Timeline>, Run { list, uses, origin }: &Run) -> Result<()> {
    // SAFETY: the commands were lowered for this device, and the merged uses cover theirs. Each
    // launch is safe or was vouched for, and its kernel outlives the work queued before its drop.
    unsafe { enqueue::graph(timeline, uses.by_allocation(), list, origin) }
}

fn queue_call(stream: &StreamHandle, graph: &Graph, index: usize) -> Result<(), Refusal> {
    // SAFETY: the kernel is safe to launch, or the recorder's user has vouched for every replay.
    let make = || unsafe { graph.nodes[index].call.make(stream) };
    stream.timeline().as_command_of(&graph.names, index, make).map_err(|refusal| (index, refusal))
}

fn queue_calls(stream: &StreamHandle, graph: &Graph) -> Result<(), Refusal> {
    let (mut ranges, _whole) = (BTreeMap::new(), RangeGuard::start(stream, graph.label()));
    for (index, node) in graph.nodes.iter().enumerate() {
        match &node.call.action {
            Action::RangeStart(name) => drop(ranges.insert(index, RangeGuard::start(stream, name))),
            Action::RangeEnd(start) => drop(ranges.remove(start)),
            _ => queue_call(stream, graph, index)?,
        }
    }
    Ok(())
}
