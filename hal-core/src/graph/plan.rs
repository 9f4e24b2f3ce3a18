//! Cutting a graph into the steps of a replay.

use std::mem::take;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::call::Call;
use super::lower::{PlainCommand, PlainCommands};
use super::temporaries::Temporaries;
use super::uses::{KeptUse, MergedUses};
use crate::native::{Command, CommandList, MemoryKind};
use crate::resource::{AllocationId, DeviceHandle, View};
use crate::schedule::{GraphNames, Origin};
use crate::source::Access;

/// One command of a graph, as its user counts them.
pub(super) struct Node {
    /// `None` if the call has to be made again at each replay.
    pub(super) plain: Option<PlainCommands>,
    pub(super) call: Call,
}

impl Node {
    /// What it touches. Plain commands know that exactly, and a call names its whole operands.
    pub(super) fn uses(&self) -> impl Iterator<Item = (&View, Access)> {
        let exact = self.plain.iter().flatten().flat_map(|plain| &plain.uses);
        let named = self.plain.is_none().then(|| self.call.uses()).into_iter().flatten();
        exact
            .map(|used| (&used.view, used.access))
            .chain(named.map(|(_, view, access)| (view, access)))
    }
}

pub(super) struct Plan {
    pub(super) parts: Vec<Part>,
    /// For each node, where its first plain command is: in which part, and where in that.
    places: Vec<(usize, usize)>,
    /// The uses that a host guard could refuse.
    pub(super) host_uses: Vec<KeptUse>,
    /// The devices whose memory it uses. The loss of any refuses a replay.
    pub(super) devices: Vec<DeviceHandle>,
}

pub(super) enum Part {
    Run(Run),
    /// The node with that index, which is not plain.
    Call(usize),
}

/// Plain commands that are queued as one step.
pub(super) struct Run {
    pub(super) list: CommandList,
    pub(super) uses: MergedUses,
    pub(super) origin: Arc<Origin>,
}

impl Plan {
    pub(super) fn new(nodes: &[Node], temporaries: &Temporaries, names: &Arc<GraphNames>) -> Self {
        let (mut parts, mut places, mut run) = (Vec::new(), Vec::new(), OpenRun::default());
        let close = |run: &mut OpenRun| take(run).close(temporaries, names);
        for (index, node) in nodes.iter().enumerate() {
            if node.plain.as_ref().is_none_or(|commands| run.must_end_before(commands)) {
                parts.extend(close(&mut run));
            }
            places.push((parts.len(), run.commands.len()));
            match &node.plain {
                Some(commands) => commands.iter().for_each(|it| run.add(index, it, temporaries)),
                None => parts.push(Part::Call(index)),
            }
        }
        parts.extend(close(&mut run));
        let (mut host_uses, mut devices) = (Vec::new(), Vec::new());
        for (view, access) in nodes.iter().flat_map(Node::uses) {
            if view.kind() != MemoryKind::Device {
                host_uses.push(KeptUse { view: view.clone(), access, is_eager: false });
            }
            if !devices.contains(view.device()) {
                devices.push(view.device().clone());
            }
        }
        Self { parts, places, host_uses, devices }
    }

    /// Puts in the new commands of a node whose buffers are as before. Says whether that is all that
    /// has to change.
    pub(super) fn patch(&mut self, index: usize, old: &Node, new: &Node) -> bool {
        let (Some(old), Some(new)) = (&old.plain, &new.plain) else {
            return old.plain.is_none() && new.plain.is_none();
        };
        let same_uses = |(old, new): (&PlainCommand, &PlainCommand)| {
            old.uses.len() == new.uses.len()
                && old.uses.iter().zip(&new.uses).all(|(old, new)| old.is_same(new))
        };
        let (part, first) = self.places[index];
        match self.parts.get_mut(part) {
            Some(Part::Run(run))
                if old.len() == new.len() && old.iter().zip(new).all(same_uses) =>
            {
                for (place, plain) in (first..).zip(new) {
                    run.list.replace(place, Arc::clone(&plain.command));
                }
                true
            }
            _ => false,
        }
    }
}

#[derive(Default)]
struct OpenRun<'a> {
    commands: Vec<Arc<Command>>,
    /// For each command, its node.
    nodes: Vec<usize>,
    uses: Vec<&'a KeptUse>,
    has_temporaries: bool,
    written_on_host: FxHashSet<AllocationId>,
}

impl<'a> OpenRun<'a> {
    /// A backend that reads an upload's source at once would not see what the run writes there.
    fn must_end_before(&self, commands: &[PlainCommand]) -> bool {
        let mut uses = commands.iter().flat_map(|plain| &plain.uses);
        uses.any(|used| used.is_eager && self.written_on_host.contains(&used.view.allocation.id()))
    }

    fn add(&mut self, node: usize, plain: &'a PlainCommand, temporaries: &Temporaries) {
        self.commands.push(Arc::clone(&plain.command));
        self.nodes.push(node);
        let only_reads = |used: &&KeptUse| used.access == Access::Read;
        let (reads, writes) = (plain.uses.iter(), plain.uses.iter());
        for used in reads.filter(only_reads).chain(writes.filter(|used| !only_reads(used))) {
            if temporaries.contain(&used.view) {
                self.has_temporaries = true;
                continue;
            }
            if used.access.writes() && used.view.is_on_host() {
                self.written_on_host.insert(used.view.allocation.id());
            }
            self.uses.push(used);
        }
    }

    fn close(self, temporaries: &Temporaries, names: &Arc<GraphNames>) -> Option<Part> {
        // Only this replay's own steps can have written what the run reads there, and their failure
        // is the stream's. So the blocks count as overwritten.
        let blocks = temporaries.blocks().filter(|_| self.has_temporaries).cloned();
        let blocks: Vec<_> =
            blocks.map(|view| KeptUse { view, access: Access::Write, is_eager: false }).collect();
        (!self.commands.is_empty()).then(|| {
            Part::Run(Run {
                list: CommandList::new(self.commands),
                uses: MergedUses::new(self.uses.into_iter().chain(&blocks).collect()),
                origin: Arc::new(Origin { names: Arc::clone(names), commands: self.nodes }),
            })
        })
    }
}
