//! Steps that record, rebind, replay and drop graphs.

use hal_core::MemoryKind;

use super::{Generator, View};
use crate::random::op::{Change, Name, Op};

/// A graph keeps its buffers alive, so many graphs would mean few blocks that are reused.
const MAX_GRAPHS: usize = 3;
/// Most changes that are drawn at random would be refused.
const TRIES_TO_REBIND: usize = 12;

impl Generator {
    pub(super) fn add_graph_work(&mut self) {
        let graph = match self.rng.choice(&self.graphs).copied() {
            Some(graph) if self.graphs.len() == MAX_GRAPHS || !self.one_in(5) => graph,
            _ => self.add_graph(),
        };
        if self.rng.bool() {
            self.add_rebinding(graph);
        }
        let replay = Op::Replay(graph);
        let replay = match self.rng.u32(..8) {
            0 => Op::InRange(Box::new(replay)),
            // A backend may give its driver only a graph that comes again on one stream.
            1..3 => Op::Repeat { op: Box::new(replay), times: 2, records: false },
            _ => replay,
        };
        self.add(replay);
        if self.one_in(6) {
            self.graphs.retain(|&other| other != graph);
            self.add(Op::Drop(graph));
        }
    }

    /// While the calls are drawn, the temporaries stand behind the program's own views.
    fn add_graph(&mut self) -> Name {
        let (own_views, mut calls) = (self.views.len(), Vec::new());
        for _ in 0..self.rng.usize(1..8) {
            match self.rng.u32(..6) {
                0 => self.start_temporary(&mut calls),
                1 if self.views.len() > own_views => self.end_temporary(own_views, &mut calls),
                _ => calls.extend(self.command()),
            }
        }
        while self.views.len() > own_views {
            self.end_temporary(own_views, &mut calls);
        }
        let name = self.next_name();
        self.graphs.push(name);
        self.add(Op::Graph { name, calls });
        name
    }

    fn start_temporary(&mut self, calls: &mut Vec<Op>) {
        let (name, source, kind) = (self.next_name(), self.view(), MemoryKind::Device);
        let src = self.part(source);
        let view = View { name, offset: 0, size: src.size, kind };
        let alloc = Op::Alloc { name, size: src.size, kind };
        self.names.apply(&alloc);
        self.views.push(view);
        calls.extend([alloc, Op::Copy { src, dst: view.part(0, src.size) }]);
    }

    /// Copies from a temporary before its drop, so that wrong contents would show.
    fn end_temporary(&mut self, own_views: usize, calls: &mut Vec<Op>) {
        let temporary = self.views.swap_remove(self.rng.usize(own_views..self.views.len()));
        let target = self.view();
        let size = temporary.size.min(target.size);
        let (src, dst) = (self.place(temporary, size), self.place(target, size));
        calls.extend([Op::Copy { src, dst }, Op::Drop(temporary.name)]);
    }

    fn add_rebinding(&mut self, graph: Name) {
        for _ in 0..TRIES_TO_REBIND {
            let op = self.change(graph).map(|change| Op::Rebind { graph, change });
            if let Some(op) = op.filter(|op| self.names.admit(op)) {
                return self.add(op);
            }
        }
    }

    fn change(&mut self, graph: Name) -> Option<Change> {
        let nth = self.rng.usize(..2);
        match self.rng.u32(..6) {
            0 => Some(Change::Factor { nth, k: self.rng.u32(..100) | 1 }),
            1 => Some(Change::Items { nth, items: self.up_to(700) }),
            _ => {
                let (used, _) = self.rng.choice(self.names.accesses(&Op::Replay(graph)))?;
                // A slot is asked for with a buffer, so the program must still have that.
                let old = *self.views.iter().find(|view| view.name == used.of)?;
                let from = if self.one_in(4) { old.part(0, old.size) } else { used };
                let new = self.view();
                let size = if self.one_in(3) { self.up_to(new.size) } else { from.size };
                (size <= new.size).then(|| Change::Buffer { from, to: self.place(new, size) })
            }
        }
    }
}
