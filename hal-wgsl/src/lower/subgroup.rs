//! Subgroup operations, one component at a time.

use naga::{CollectiveOperation, Direction, GatherMode, ScalarKind, SubgroupOperation};
use smallvec::smallvec;

use super::expression::Operand;
use super::term::Term;
use super::{Lowering, Result};
use crate::ir::{Binary, Input, Scan, Subgroup, Type, Value};

impl Lowering<'_> {
    pub(super) fn subgroup_lane(&mut self) -> Value {
        let (index, size) = (self.b.input(Input::LocalIndex), self.b.input(Input::SubgroupSize));
        self.b.binary(Binary::URem, index, size)
    }

    pub(super) fn ballot(&mut self, predicate: Option<Operand>) -> Result<Term> {
        let predicate = match predicate {
            Some(predicate) => self.scalar(predicate)?,
            None => self.b.constant(Type::Bool, 1),
        };
        let word = |word| self.b.subgroup(Type::I32, Subgroup::Ballot(word), smallvec![predicate]);
        Ok(Term::of((0..4).map(word)))
    }

    pub(super) fn gather(&mut self, mode: GatherMode, argument: Operand) -> Result<Term> {
        let own = self.subgroup_lane();
        let mut relative = |op, operand| -> Result<_> {
            let operand = self.scalar(operand)?;
            Ok(Some(self.b.binary(op, own, operand)))
        };
        let source = match mode {
            GatherMode::BroadcastFirst => None,
            GatherMode::ShuffleDown(distance) => relative(Binary::Add, distance)?,
            GatherMode::ShuffleUp(distance) => relative(Binary::Sub, distance)?,
            GatherMode::ShuffleXor(mask) => relative(Binary::Xor, mask)?,
            GatherMode::Broadcast(lane) | GatherMode::Shuffle(lane) => Some(self.scalar(lane)?),
            GatherMode::QuadBroadcast(corner) => {
                let (quad, corner) = (self.b.with(Binary::And, own, -4), self.scalar(corner)?);
                Some(self.b.add(quad, corner))
            }
            GatherMode::QuadSwap(Direction::X) => Some(self.b.with(Binary::Xor, own, 1)),
            GatherMode::QuadSwap(Direction::Y) => Some(self.b.with(Binary::Xor, own, 2)),
            GatherMode::QuadSwap(Direction::Diagonal) => Some(self.b.with(Binary::Xor, own, 3)),
        };
        let op = if source.is_some() { Subgroup::Shuffle } else { Subgroup::First };
        let components = self.term(argument)?.scalars().into_iter();
        Ok(Term::of(components.map(|value| {
            self.b.subgroup(self.b.ty(value), op, [value].into_iter().chain(source).collect())
        })))
    }

    pub(super) fn combine(
        &mut self,
        op: SubgroupOperation,
        scan: CollectiveOperation,
        argument: Operand,
        result: Operand,
    ) -> Result<Term> {
        use SubgroupOperation as O;
        let op = match (op, self.ty(argument)?.scalar()?.kind) {
            (O::All | O::And, _) => Binary::And,
            (O::Any | O::Or, _) => Binary::Or,
            (O::Xor, _) => Binary::Xor,
            (O::Add, _) => Binary::Add,
            (O::Mul, _) => Binary::Mul,
            (O::Min, ScalarKind::Float) => Binary::Min,
            (O::Max, ScalarKind::Float) => Binary::Max,
            (O::Min, ScalarKind::Sint) => Binary::SMin,
            (O::Max, ScalarKind::Sint) => Binary::SMax,
            (O::Min, _) => Binary::UMin,
            (O::Max, _) => Binary::UMax,
        };
        let scan = match scan {
            CollectiveOperation::Reduce => Scan::Reduce,
            CollectiveOperation::InclusiveScan => Scan::Inclusive,
            CollectiveOperation::ExclusiveScan => Scan::Exclusive,
        };
        let (components, op) = (self.term(argument)?.scalars(), Subgroup::Combine(op, scan));
        let each = |value| self.b.subgroup(self.b.ty(value), op, smallvec![value]);
        let scalars = components.into_iter().map(each).collect();
        self.rounded(result, scalars)
    }
}
