//! The reference's memory: one cell for each scalar, with a detector of races.

use crate::ast::Kind;
use crate::types::Number;

#[derive(Clone, Copy)]
pub(super) struct Address {
    /// The kind of the variable that it points into.
    pub(super) kind: Kind,
    pub(super) start: usize,
    pub(super) len: usize,
    /// An index on the way here was out of bounds.
    pub(super) is_stray: bool,
}

/// Two uses by different parties commute if they are equal and are not `Write`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    Read,
    Write,
    Accumulate(&'static str),
}

impl Use {
    /// The use by an atomic function whose result nobody looks at.
    pub(super) fn of_blind_atomic(name: &'static str) -> Self {
        match name {
            "atomicLoad" => Self::Read,
            "atomicStore" | "atomicExchange" | "atomicCompareExchangeWeak" => Self::Write,
            _ => Self::Accumulate(name),
        }
    }
}

/// The uses of a cell within one period in which nothing orders its users.
#[derive(Clone, Copy)]
struct History {
    period: usize,
    /// The only user, if there was only one.
    user: Option<usize>,
    how: Use,
}

/// Adds a use, and tells whether it races with an earlier one.
fn races(history: &mut Option<History>, new: History) -> bool {
    let Some(old) = history.as_mut().filter(|old| old.period == new.period) else {
        *history = Some(new);
        return false;
    };
    if old.how != new.how {
        old.how = Use::Write;
    }
    if old.user != new.user {
        old.user = None;
    }
    old.user.is_none() && old.how == Use::Write
}

#[derive(Default)]
pub(super) struct Memory {
    values: Vec<Number>,
    /// For the cells that invocations share: their uses by invocations, and by groups.
    histories: Vec<[Option<History>; 2]>,
    group: usize,
    /// The barriers so far, for workgroup memory and for storage.
    periods: [usize; 2],
    pub(super) has_race: bool,
}

impl Memory {
    pub(super) fn allocate(&mut self, kind: Kind, value: &[Number]) -> Address {
        let start = self.values.len();
        self.values.extend_from_slice(value);
        Address { kind, start, len: value.len(), is_stray: false }
    }

    pub(super) fn peek(&self, address: Address) -> Vec<Number> {
        self.values[address.start..][..address.len].to_vec()
    }

    pub(super) fn poke(&mut self, address: Address, value: &[Number]) {
        self.values[address.start..][..address.len].copy_from_slice(value);
    }

    pub(super) fn start_group(&mut self) {
        self.group += 1;
        self.synchronize(Kind::Output);
    }

    pub(super) fn synchronize(&mut self, kind: Kind) {
        self.periods[usize::from(kind == Kind::Output)] += 1;
    }

    pub(super) fn note(&mut self, address: Address, who: usize, how: Use) {
        if !matches!(address.kind, Kind::Workgroup | Kind::Output) {
            return;
        }
        let end = address.start + address.len;
        if self.histories.len() < end {
            self.histories.resize(end, [None; 2]);
        }
        let period = self.periods[usize::from(address.kind == Kind::Output)];
        for [by_invocations, by_groups] in &mut self.histories[address.start..end] {
            self.has_race |= races(by_invocations, History { period, user: Some(who), how });
            self.has_race |= races(by_groups, History { period: 0, user: Some(self.group), how });
        }
    }
}
