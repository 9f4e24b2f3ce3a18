//! Bugs in a driver's own graphs.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use hal_core::backend::{Command, CommandList, Direction, Operation, Ticket};
use hal_core::{Error, Result, Timing};

use crate::bugs::Bug;
use crate::stream::{Batched, BrokenStream};

/// What the driver keeps for a graph.
pub(crate) struct Instance {
    first_stream: usize,
    replays: AtomicUsize,
}

impl BrokenStream {
    /// # Safety
    /// As for [`hal_core::Stream::submit`].
    pub(crate) unsafe fn replay(&mut self, ticket: Ticket, list: &CommandList) -> Result<()> {
        let new = || Ok(Arc::new(Instance { first_stream: self.number, replays: 0.into() }));
        let instance = list.prepared(new)?.ok_or_else(|| Error::invalid("it is not recorded"))?;
        let is_first = instance.replays.fetch_add(1, Ordering::Relaxed) == 0;
        let mut commands: Vec<_> = list.commands().cloned().enumerate().collect();
        mistranslate(self.bug, &mut commands, is_first);
        if is_cache_key_short(self.bug) {
            // The stream keeps its last graph, and builds another only if the key differs.
            if key(self.bug, &commands) == key(self.bug, &self.last_graph) {
                commands.clone_from(&self.last_graph);
            }
            self.last_graph.clone_from(&commands);
        }
        if self.bug == Bug::EventsMissGraphs {
            self.before_last_command = Some(self.inner.record(Timing::Off)?);
        }
        for (index, command) in commands {
            let part = ticket.part(if self.bug == Bug::FaultBlamesGraphsStart { 0 } else { index });
            match self.bug {
                // SAFETY: the caller's promise.
                Bug::GraphsHaveTheirOwnQueue => unsafe { self.overtake(part, &command)? },
                Bug::GraphStaysOnItsFirstStream if instance.first_stream != self.number => {
                    // SAFETY: the caller's promise.
                    unsafe { self.overtake(part, &command)? }
                }
                Bug::DroppedGraphCancelsReplays | Bug::UpdateReachesQueuedReplays => {
                    let is_same = |old: &&mut Batched| {
                        old.graph.is_some() && old.command.name() == command.name()
                    };
                    if self.bug == Bug::UpdateReachesQueuedReplays {
                        let queued = self.batch.iter_mut().filter(is_same);
                        queued.for_each(|old| old.command = command.clone());
                    }
                    let graph = Some(Arc::downgrade(instance));
                    self.batch.push(Batched { ticket: part, command, graph });
                }
                Bug::RefusedGraphHasStarted if index == 1 => {
                    return Err(Error::unsupported("the graph cannot be built"));
                }
                // SAFETY: the caller's promise.
                _ => unsafe { self.submit_one(part, command)? },
            }
        }
        Ok(())
    }
}

fn mistranslate(bug: Bug, commands: &mut Vec<(usize, Command)>, is_first_replay: bool) {
    match bug {
        Bug::GraphLosesItsLastCommand => drop(commands.pop()),
        Bug::GraphHolds256Commands => commands.truncate(256),
        Bug::GraphRunsOnlyOnce if !is_first_replay => commands.clear(),
        Bug::GraphHasNoPitchedCopies => {
            commands.retain(|(_, command)| !matches!(command, Command::PitchedCopy(_)));
        }
        Bug::GraphUploadsOnlyOnce if !is_first_replay => commands.retain(|(_, command)| {
            !matches!(command, Command::Copy(copy) if copy.direction == Direction::HostToDevice)
        }),
        Bug::GraphHasOneBlockOfValues => {
            let mut last: Option<Vec<u8>> = None;
            for (_, command) in commands.iter_mut().rev() {
                let Command::Launch(launch) = command else { continue };
                let block = last.get_or_insert_with(|| launch.values().to_vec());
                launch.values_mut().iter_mut().zip(block).for_each(|(byte, last)| *byte = *last);
            }
        }
        // Commands count as independent unless two of their spans start at one address.
        Bug::GraphMissesPartialOverlaps => {
            for later in 1..commands.len() {
                let starts = |index: usize| spans(&commands[index].1).into_iter().map(|it| it.0);
                if !starts(later).any(|start| starts(later - 1).any(|other| other == start)) {
                    commands.swap(later - 1, later);
                }
            }
        }
        _ => {}
    }
}

/// The address and size of each.
fn spans(command: &Command) -> Vec<(u64, usize)> {
    let mut spans = Vec::new();
    command.for_each_access(&mut |span, _| spans.push((span.address(), span.size())));
    spans
}

fn is_cache_key_short(bug: Bug) -> bool {
    matches!(
        bug,
        Bug::GraphKeyOmitsValues
            | Bug::GraphKeyOmitsAddresses
            | Bug::GraphKeyOmitsLengths
            | Bug::GraphKeyOmitsItems
            | Bug::GraphKeyOmitsGroupSize
    )
}

/// Everything that a rebinding can change, but for what the bug leaves out.
fn key(bug: Bug, commands: &[(usize, Command)]) -> Vec<String> {
    let of_command = |(_, command): &(usize, Command)| {
        let (addresses, lengths): (Vec<_>, Vec<_>) = spans(command).into_iter().unzip();
        let mut fields = vec![
            (Bug::None, command.name().to_owned()),
            (Bug::GraphKeyOmitsAddresses, format!("{addresses:?}")),
            (Bug::GraphKeyOmitsLengths, format!("{lengths:?}")),
        ];
        if let Command::Launch(launch) = command {
            fields.extend([
                (Bug::GraphKeyOmitsValues, format!("{:?}", launch.values())),
                (Bug::GraphKeyOmitsItems, format!("{:?}", launch.items)),
                (Bug::GraphKeyOmitsGroupSize, format!("{:?}", launch.group_size)),
            ]);
        }
        fields.into_iter().filter(move |(omitter, _)| *omitter != bug).map(|(_, field)| field)
    };
    commands.iter().flat_map(of_command).collect()
}
