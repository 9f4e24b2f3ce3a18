//! Saying in a failure which command of a graph it belongs to.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::Timeline;
use crate::error::{Error, Result};
use crate::native::Ticket;

/// What a graph and its commands are called.
pub(crate) struct GraphNames {
    pub(crate) label: String,
    pub(crate) commands: Vec<String>,
}

/// The commands of a graph that some steps come from.
pub(crate) struct Origin {
    pub(crate) names: Arc<GraphNames>,
    /// For each part of the step, its command's index in the graph. There is at least one.
    pub(crate) commands: Vec<usize>,
}

impl GraphNames {
    pub(crate) fn name_in(&self, index: usize, error: Error) -> Error {
        let (label, name) = (&self.label, &self.commands[index]);
        error.context(format_args!("graph {label:?}, command {index} ({name})")).with_index(index)
    }
}

impl Origin {
    fn name_in(&self, part: Option<usize>, error: Error) -> Error {
        let only = self.commands.first().filter(|first| Some(*first) == self.commands.last());
        match part.and_then(|part| self.commands.get(part)).or(only) {
            Some(&index) => self.names.name_in(index, error),
            None => error.context(format_args!("graph {:?}", self.names.label)),
        }
    }
}

/// The origins of the steps that may still fail, oldest first.
#[derive(Default)]
pub(super) struct Origins(VecDeque<(RangeInclusive<u64>, Arc<Origin>)>);

impl Origins {
    pub(super) fn add(&mut self, steps: RangeInclusive<u64>, origin: &Arc<Origin>, succeeded: u64) {
        while self.0.pop_front_if(|(steps, _)| *steps.end() <= succeeded).is_some() {}
        self.0.push_back((steps, Arc::clone(origin)));
    }

    pub(super) fn name_in(&self, command: Ticket, error: Error) -> Error {
        match self.0.iter().rfind(|(steps, _)| steps.contains(&command.step)) {
            Some((_, origin)) => origin.name_in(command.part, error),
            None => error,
        }
    }

    /// For a failure that the backend can only place among `steps`.
    pub(super) fn name_suspect_in(&self, steps: RangeInclusive<u64>, error: Error) -> Error {
        let overlaps =
            |own: &RangeInclusive<u64>| own.start() <= steps.end() && steps.start() <= own.end();
        match self.0.iter().find(|(own, _)| overlaps(own)) {
            Some((_, origin)) => error.context(format_args!(
                "graph {:?} or the work beside it (the driver names no command)",
                origin.names.label
            )),
            None => error,
        }
    }
}

impl Timeline {
    /// Has `queue` add the steps of the graph's command at `index`. Its refusal, and any later
    /// failure of those steps, names the command.
    pub(crate) fn as_command_of(
        &self,
        names: &Arc<GraphNames>,
        index: usize,
        queue: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let origin = Arc::new(Origin { names: Arc::clone(names), commands: vec![index] });
        // A step can fail before `queue` returns, so the range is open until then.
        let first = self.accepted() + 1;
        self.queue.lock().origins.add(first..=u64::MAX, &origin, self.succeeded());
        let queued = queue();
        let mut locked = self.queue.lock();
        let Origins(origins) = &mut locked.origins;
        if let Some(place) = origins.iter().rposition(|(_, known)| Arc::ptr_eq(known, &origin)) {
            origins[place].0 = first..=self.accepted();
            if origins[place].0.is_empty() {
                origins.remove(place);
            }
        }
        drop(locked);
        // The stream's own failure names the command that it came from.
        queued.map_err(|error| {
            self.take_in_known_failure();
            self.check().err().unwrap_or_else(|| names.name_in(index, error))
        })
    }
}
