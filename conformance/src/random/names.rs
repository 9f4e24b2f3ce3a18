//! What a program's names stand for after some of its steps.
//!
//! This is the part of a program's meaning that needs no contents: where each view lies, and which
//! calls each graph has after its rebindings. It also decides whether a step is valid. The
//! generator, the shrinker and the sweeps all ask it, since removing or failing one step can make a
//! later rebinding impossible.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use hal_core::Access;

use super::op::{Change, Name, Op, Part, temporaries};

/// Bytes of an allocation.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) allocation: Name,
    pub(crate) range: Range<usize>,
}

impl Place {
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.allocation == other.allocation
            && self.range.start.max(other.range.start) < self.range.end.min(other.range.end)
    }

    fn contains(&self, other: &Self) -> bool {
        self.overlaps(other)
            && self.range.start <= other.range.start
            && other.range.end <= self.range.end
    }
}

#[derive(Default)]
pub(crate) struct Names {
    defined: HashSet<Name>,
    /// Each view's allocation, and its offset there.
    views: HashMap<Name, (Name, usize)>,
    graphs: HashMap<Name, Vec<Op>>,
}

impl Names {
    pub(crate) fn locate(&self, part: Part) -> Place {
        let (allocation, offset) = self.views[&part.of];
        Place { allocation, range: offset + part.start..offset + part.start + part.size }
    }

    /// The calls that a replay would make now.
    pub(crate) fn calls(&self, graph: Name) -> &[Op] {
        &self.graphs[&graph]
    }

    /// The bytes that `op` touches. Temporaries are left out, since they are no concern of a caller.
    pub(crate) fn accesses(&self, op: &Op) -> Vec<(Part, Access)> {
        match *op {
            Op::Replay(graph) => {
                let (calls, own) = (self.calls(graph), temporaries(self.calls(graph)));
                let all = calls.iter().flat_map(Op::parts);
                all.filter(|(part, _)| !own.contains(&part.of)).collect()
            }
            Op::Repeat { ref op, .. } | Op::InRange(ref op) => self.accesses(op),
            _ => op.parts(),
        }
    }

    /// Whether `op` can come next.
    pub(crate) fn admit(&self, op: &Op) -> bool {
        op.needs().iter().all(|name| self.defined.contains(name))
            && match *op {
                Op::Rebind { graph, change } => self.rebound(graph, change).is_some(),
                _ => true,
            }
    }

    pub(crate) fn apply(&mut self, op: &Op) {
        self.defined.extend(op.changes());
        match *op {
            Op::Alloc { name, .. } => {
                self.views.insert(name, (name, 0));
            }
            Op::View { name, part } => {
                let Place { allocation, range } = self.locate(part);
                self.views.insert(name, (allocation, range.start));
            }
            Op::Graph { name, ref calls } => {
                self.views.extend(temporaries(calls).into_iter().map(|own| (own, (own, 0))));
                self.graphs.insert(name, calls.clone());
            }
            Op::Rebind { graph, change } => {
                let calls = self.rebound(graph, change);
                self.graphs.extend(calls.map(|calls| (graph, calls)));
            }
            _ => {}
        }
    }

    /// The graph's calls after `change`, if that is sure to be accepted.
    fn rebound(&self, graph: Name, change: Change) -> Option<Vec<Op>> {
        let mut calls = self.calls(graph).to_vec();
        match change {
            Change::Factor { nth, k: new } => {
                let mut factors = calls.iter_mut().filter_map(|call| match call {
                    Op::Combine { k, .. } => Some(k),
                    _ => None,
                });
                *factors.nth(nth)? = new;
            }
            Change::Items { nth, items: new } => {
                let mut grids = calls.iter_mut().filter_map(|call| match call {
                    Op::AddOne { items, .. } => Some(items),
                    _ => None,
                });
                *grids.nth(nth)? = new;
            }
            Change::Buffer { from, to } => self.move_uses(&mut calls, from, to)?,
        }
        Some(calls)
    }

    fn move_uses(&self, calls: &mut [Op], from: Part, to: Part) -> Option<()> {
        let (old, new, mut is_used) = (self.locate(from), self.locate(to), false);
        // Kernels need whole, aligned words.
        (old.range.start % 4 == new.range.start % 4 && from.size % 4 == to.size % 4)
            .then_some(())?;
        for call in calls {
            let takes_any_length = matches!(call, Op::Fill { .. } | Op::AddOne { .. });
            for (part, _) in call.parts_mut() {
                let place = self.locate(*part);
                // A new overlap could make a launch invalid.
                (!place.overlaps(&new)).then_some(())?;
                if old.contains(&place) {
                    let skipped = place.range.start - old.range.start;
                    let size = if place == old { to.size } else { part.size };
                    (skipped + size <= to.size && (size == part.size || takes_any_length))
                        .then_some(())?;
                    (*part, is_used) = (Part { start: to.start + skipped, size, ..to }, true);
                }
            }
        }
        (is_used && to.size > 0).then_some(())
    }
}
