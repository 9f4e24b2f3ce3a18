//! A graph's commands on their way to a backend.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use super::command::{Command, Operation};
use super::prepared::Prepared;
use super::span::Span;
use crate::error::Result;
use crate::source::Access;

/// Commands of a [`Graph`](crate::Graph) that run one after another, as if each had been submitted
/// in turn. None is a list or an indirect launch. A clone shares the commands.
///
/// The same list comes again at each replay, on any stream of the device. If one of its commands
/// fails, the fault's ticket should be that [part](super::Ticket::part) of the list's.
#[derive(Clone)]
pub struct CommandList(Arc<List>);

#[derive(Clone)]
struct List {
    prepared: Prepared,
    /// Shared with the lists that differ in a rebound command, so that each stays prepared.
    commands: Vec<Arc<Command>>,
}

impl CommandList {
    pub(crate) fn new(commands: Vec<Arc<Command>>) -> Self {
        Self(Arc::new(List { prepared: Prepared::default(), commands }))
    }

    /// The commands in order. There is at least one.
    #[inline]
    pub fn commands(&self) -> impl ExactSizeIterator<Item = &Command> + Clone {
        self.0.commands.iter().map(|command| &**command)
    }

    /// As [`Launch::prepared`](super::Launch::prepared), for the whole list. Rebinding any of its
    /// commands drops the value.
    pub fn prepared<T: Any + Send + Sync>(
        &self,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Option<&T>> {
        self.0.prepared.get_or_make(make)
    }

    /// Replays that are on their way keep the old command.
    pub(crate) fn replace(&mut self, index: usize, command: Arc<Command>) {
        let list = Arc::make_mut(&mut self.0);
        (list.prepared, list.commands[index]) = (Prepared::default(), command);
    }
}

impl Operation for CommandList {
    fn name(&self) -> &str {
        "graph"
    }

    fn for_each_access(&self, visit: &mut dyn FnMut(Span, Access)) {
        self.commands().for_each(|command| command.for_each_access(visit));
    }
}

impl fmt::Debug for CommandList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CommandList({} commands)", self.commands().len())
    }
}
