//! Giving the backend a graph's commands as one step.
//!
//! The queue's depth counts steps, so it alone would let a backend hold any number of commands.
//! A graph therefore also has to fit beside the commands of those before it. Two always fit,
//! whatever their size, so that the device has the next at hand when one ends.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Timeline;
use super::issue::{Progress, take_front};
use super::native::call_backend;
use super::producer::Producer;
use super::queue::Locked;
use super::step::Step;
use crate::error::{Error, ErrorKind, Result};
use crate::native::{Command, CommandList, Stream, Ticket};

/// The graphs that the backend has and that may not have ended.
#[derive(Default)]
pub(super) struct IssuedGraphs {
    /// Each step's count and number of commands, oldest first.
    steps: VecDeque<(u64, usize)>,
    commands: usize,
}

impl Timeline {
    /// The step that has to end before the backend gets a graph of so many commands.
    pub(super) fn graph_in_the_way(&self, queue: &mut Locked<'_>, commands: usize) -> Option<u64> {
        let (graphs, ended) = (&mut queue.graphs, self.ended());
        while let Some((_, commands)) = graphs.steps.pop_front_if(|(count, _)| *count <= ended) {
            graphs.commands -= commands;
        }
        let fits = (graphs.commands + commands) as u64 <= self.device.backend_depth();
        graphs.steps.front().filter(|_| !fits && graphs.steps.len() >= 2).map(|oldest| oldest.0)
    }

    /// Slows a producer that has run too far ahead to queue a graph of so many commands.
    pub(crate) fn wait_for_room_for(self: &Arc<Self>, commands: usize) -> Result<()> {
        drop(Producer::new(self)?);
        let mut queue = self.queue.lock();
        // Behind a backlog the graph costs next to nothing, and the worker does the waiting.
        while queue.backlog.is_empty()
            && let Some(oldest) = self.graph_in_the_way(&mut queue, commands)
            && self.make_room(&mut queue, oldest)
        {}
        Ok(())
    }

    pub(super) fn try_issue_graph(&self, queue: &mut Locked<'_>) -> Progress {
        let Step::Graph(list) = &queue.backlog[0] else { return Progress::Blocked };
        let (count, commands) = (self.issued() + 1, list.commands().len());
        if self.is_backend_full() || self.graph_in_the_way(queue, commands).is_some() {
            return Progress::Blocked;
        }
        let Step::Graph(list) = take_front(queue) else { return Progress::Done };
        let (ticket, is_native) = (Ticket::new(count), self.device.takes_graphs);
        // SAFETY: it was the backlog's first step, and was accepted with its uses.
        match self.lend_native(queue, |native| unsafe { submit(native, ticket, list, is_native) }) {
            Ok(Ok(())) => {}
            Ok(Err((command, refusal))) => {
                let refusal = self.device.observe(queue.origins.name_in(command, refusal));
                self.set_failure(queue, count, refusal);
            }
            Err(panic) => self.fail_after_panic(queue, count, panic),
        }
        queue.graphs.steps.push_back((count, commands));
        queue.graphs.commands += commands;
        // Fences come at regular distances in commands. The caller counts the step itself.
        queue.unfenced += commands as u64 - 1;
        Progress::Queued
    }

    /// This may be the list's last reference, and dropping what was prepared calls the backend.
    pub(super) fn skip_graph(&self, queue: &mut Locked<'_>) -> Progress {
        let step = take_front(queue);
        let _ = queue.unlocked(|| call_backend(|| drop(step)));
        Progress::Done
    }
}

/// An error has the command that was refused. Those before it are queued.
///
/// # Safety
/// As for [`Stream::submit`], for each command of the list.
unsafe fn submit(
    native: &mut dyn Stream,
    ticket: Ticket,
    list: CommandList,
    is_native: bool,
) -> Result<(), (Ticket, Error)> {
    if is_native {
        // SAFETY: the caller's promise, and the backend claims graphs.
        match unsafe { native.submit(ticket, &Command::Graph(list.clone())) } {
            Err(refusal) if refusal.kind() == ErrorKind::Unsupported => {}
            answer => return answer.map_err(|refusal| (ticket, refusal)),
        }
    }
    list.commands().enumerate().try_for_each(|(index, command)| {
        let part = ticket.part(index);
        // SAFETY: the caller's promise.
        unsafe { native.submit(part, command) }.map_err(|refusal| (part, refusal))
    })
}
