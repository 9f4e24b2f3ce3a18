//! The addresses of an access in a gang's lanes, and the tests of its indices.
//!
//! A stray load is sent to the frame's zeros and a stray store to its sink, so a failed test needs
//! no branch. Where the lanes' addresses are evenly spaced, one test covers the gang.

use std::sync::Arc;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as cl, InstBuilder, types};
use hal_wgsl::analysis::Shape;
use hal_wgsl::ir::{Access, Index, RUN, Space, Type, Value};

use super::lanes::ByLane;
use super::reuse::Key;
use super::values::scalar_type;
use super::{Emitter, FLAGS, Location};
use crate::wgsl::frame::MAX_EDGE_STRIDE;

/// An access with the type and the number of its scalars.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub(super) access: &'a Access,
    pub(super) ty: Type,
    pub(super) count: u32,
    /// The bytes of one scalar in memory.
    pub(super) size: u32,
    /// How many lanes' copies are interleaved, which is 1 unless the memory is private.
    pub(super) copies: u32,
}

impl Target<'_> {
    /// The bytes from one of its scalars to the next.
    pub(super) fn step(&self) -> u32 {
        self.size * self.copies
    }

    pub(super) fn is_run(&self) -> bool {
        self.access.indices.iter().any(|index| index.is_run)
    }
}

/// Where each lane's scalars are.
#[derive(Clone, Copy)]
pub(super) enum Places {
    /// Lane 0's place, and the bytes from each lane to the next.
    Even(Location, u32),
    /// A common place, to which each lane adds its word in the result's operand area.
    Offsets(Location),
}

/// How the lanes' addresses lie.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Spacing {
    /// All indices are uniform. In private memory the lanes are then neighbours.
    Uniform,
    /// So many bytes apart, unless an index wraps.
    Even(u32),
    Scattered,
}

/// A test that may be known to pass.
pub(super) type Test = Option<cl::Value>;

impl Emitter<'_> {
    pub(super) fn target<'t>(&self, access: &'t Access, values: &[Value]) -> Target<'t> {
        let ty = self.program.ty(values[0]);
        let size = if access.is_half { 2 } else { ty.size() };
        let is_private = self.program.memory(access.memory).space == Space::Private;
        let copies = if is_private { self.lanes } else { 1 };
        Target { access, ty, count: values.len() as u32, size, copies }
    }

    pub(super) fn spacing(&self, target: Target) -> Spacing {
        match self.divergence.distance(target.access) {
            0 => Spacing::Uniform,
            bytes @ ..=MAX_EDGE_STRIDE if target.copies == 1 => Spacing::Even(bytes),
            _ => Spacing::Scattered,
        }
    }

    /// The address with the uniform indices alone, and whether those are in bounds.
    pub(super) fn uniform_part(&mut self, target: Target) -> (Location, Test) {
        let (id, copies) = (target.access.memory, u64::from(target.copies));
        let place = self.frame.memories[id.index()];
        let mut at = match &self.program.memory(id).space {
            Space::Buffer { .. } => Location::at(
                self.reused(Key::Start(id), |this| this.read(types::I64, this.in_frame(place))),
            ),
            Space::Value { offset } => self.in_frame(self.frame.values.start + offset),
            Space::Workgroup => self.in_frame(self.frame.workgroup.start + place),
            Space::Private => self.in_gang(place),
            Space::Constant(table) => {
                self.referenced.tables.push(Arc::clone(table));
                Location::at(self.pointer(Arc::as_ptr(table)))
            }
        };
        at = match u64::from(target.access.offset) * copies {
            offset @ ..0x1000_0000 => at.plus(offset as u32),
            far => Location { pointer: self.b.ins().iadd_imm_u(at.pointer, far as i64), ..at },
        };
        let mut test = None;
        for index in &target.access.indices {
            if self.shape(index.value) == Shape::Uniform {
                let value = self.scalar(index.value);
                at = self.step(at, value, index, target);
                // Some lane is running, and has this very value, so a proof holds.
                if !index.is_proved {
                    test = self.and_below(test, value, index.bound);
                }
            }
        }
        (at, test)
    }

    /// For evenly spaced lanes: the address in lane 0, and whether all lanes are in bounds.
    pub(super) fn even_part(
        &mut self,
        target: Target,
        (mut at, mut test): (Location, Test),
    ) -> (Location, Test) {
        for index in &target.access.indices {
            let Shape::Linear(stride) = self.shape(index.value) else { continue };
            let first = self.scalar(index.value);
            at = self.step(at, first, index, target);
            if !self.is_proved_for_all(index) {
                let is_inside = self.test_last_lane(first, stride, index);
                test = self.and(test, is_inside);
            }
        }
        (at, test)
    }

    /// Whether an index that grows by `stride` from `first` is in bounds in all lanes.
    pub(super) fn test_last_lane(
        &mut self,
        first: cl::Value,
        stride: u32,
        index: &Index,
    ) -> cl::Value {
        self.test_beyond(first, stride * (self.lanes - 1), index)
    }

    /// Whether the element `distance` after `start` is in bounds, with the rest of its run.
    pub(super) fn test_beyond(
        &mut self,
        start: cl::Value,
        distance: u32,
        index: &Index,
    ) -> cl::Value {
        let reach = distance + if index.is_run { RUN - 1 } else { 0 };
        // In 64 bits, so that lanes whose index wraps around fail too.
        let (start, bound) = (self.widened(start), self.scalar(index.bound));
        let last = self.b.ins().iadd_imm_u(start, i64::from(reach));
        let bound = self.widened(bound);
        self.b.ins().icmp(IntCC::UnsignedLessThan, last, bound)
    }

    /// A proof says nothing of the lanes that are not running. Nor would it show that the lanes of a
    /// bound near 2³² do not wrap.
    pub(super) fn is_proved_for_all(&self, index: &Index) -> bool {
        let is_small = self.program.constant(index.bound).is_some_and(|bound| bound < 1 << 31);
        index.is_proved && is_small && self.is_full()
    }

    /// Prepares the indices that are not uniform for a loop over lanes. They take the operand areas
    /// from `first` on.
    pub(super) fn lane_indices<'t>(
        &mut self,
        target: Target<'t>,
        first: usize,
    ) -> Vec<(&'t Index, ByLane)> {
        let indices = target.access.indices.iter();
        let own: Vec<_> =
            indices.filter(|index| self.shape(index.value) != Shape::Uniform).collect();
        own.into_iter()
            .zip(first..)
            .map(|(index, at)| (index, self.by_lane(index.value, at)))
            .collect()
    }

    /// Where each scalar of one running lane is, or this place in the frame if it is out of bounds.
    pub(super) fn lane_scalars(
        &mut self,
        target: Target,
        uniform: (Location, Test),
        (indices, lane): (&[(&Index, ByLane)], cl::Value),
        stray: u32,
    ) -> Vec<Location> {
        let mut tested = |along| {
            let at = self.lane_part(target, uniform, indices, (lane, along));
            self.or_else(at, stray)
        };
        if target.is_run() {
            return (0..target.count).map(tested).collect();
        }
        let first = tested(0);
        (0..target.count).map(|component| first.plus(component * target.step())).collect()
    }

    /// The address in one running lane, so many elements `along` a run, and whether it is in bounds.
    pub(super) fn lane_part(
        &mut self,
        target: Target,
        (mut at, mut test): (Location, Test),
        indices: &[(&Index, ByLane)],
        (lane, along): (cl::Value, u32),
    ) -> (Location, Test) {
        if target.copies > 1 {
            at = self.indexed(at, lane, target.size.into());
        }
        for &(index, value) in indices {
            let mut value = self.in_lane(value, lane);
            if index.is_run {
                value = self.b.ins().iadd_imm_u(value, i64::from(along));
            }
            at = self.step(at, value, index, target);
            if !index.is_proved {
                test = self.and_below(test, value, index.bound);
            }
        }
        (at, test)
    }

    pub(super) fn place_of_lane(&mut self, places: Places, lane: u32) -> Location {
        match places {
            Places::Even(first, distance) => first.plus(lane * distance),
            Places::Offsets(common) => {
                let area = self.operand_area(0).plus(4 * lane);
                let offset = self.b.ins().uload32(FLAGS, area.pointer, area.offset);
                let pointer = self.b.ins().iadd(common.pointer, offset);
                Location { pointer, ..common }
            }
        }
    }

    /// The address if the test passes, and otherwise this place in the frame.
    pub(super) fn or_else(&mut self, (at, test): (Location, Test), stray: u32) -> Location {
        let Some(test) = test else { return at };
        let (wanted, stray) = (self.address_of(at), self.address_of(self.in_frame(stray)));
        Location::at(self.b.ins().select(test, wanted, stray))
    }

    pub(super) fn and(&mut self, test: Test, other: cl::Value) -> Test {
        Some(test.map_or(other, |test| self.b.ins().band(test, other)))
    }

    fn and_below(&mut self, test: Test, value: cl::Value, bound: Value) -> Test {
        let bound = self.scalar(bound);
        let is_inside = self.b.ins().icmp(IntCC::UnsignedLessThan, value, bound);
        self.and(test, is_inside)
    }

    pub(super) fn step(
        &mut self,
        at: Location,
        value: cl::Value,
        index: &Index,
        target: Target,
    ) -> Location {
        if index.stride == 0 {
            return at;
        }
        let value = self.widened(value);
        self.indexed(at, value, u64::from(index.stride) * u64::from(target.copies))
    }

    /// An unsigned `I32` as an `I64`.
    pub(super) fn widened(&mut self, word: cl::Value) -> cl::Value {
        match self.known_number(word) {
            Some(number) => self.long(number),
            None => self.reused(Key::Widened(word), |this| this.b.ins().uextend(types::I64, word)),
        }
    }

    /// The location `stride` times an `I64` further on.
    pub(super) fn indexed(&mut self, start: Location, index: cl::Value, stride: u64) -> Location {
        if let Some(bytes @ ..0x1000) = self.known_number(index).map(|it| u64::from(it) * stride) {
            return start.plus(bytes as u32);
        }
        let add = |this: &mut Self| {
            let distance = this.times(index, stride);
            this.b.ins().iadd(start.pointer, distance)
        };
        Location { pointer: self.reused(Key::Indexed(start.pointer, index, stride), add), ..start }
    }

    /// The number in a register, if it is a small constant.
    fn known_number(&self, register: cl::Value) -> Option<u32> {
        let dfg = &self.b.func.dfg;
        match dfg.insts[dfg.value_def(register).inst()?] {
            cl::InstructionData::UnaryImm { imm, .. } => {
                imm.bits().try_into().ok().filter(|&it| it < 0x1000)
            }
            _ => None,
        }
    }

    /// An integer scalar or vector times a constant. Cranelift's optimiser, which would shift, is off.
    pub(super) fn times(&mut self, value: cl::Value, factor: u64) -> cl::Value {
        let ty = self.type_of(value);
        let factor = match factor {
            1 => return value,
            _ if factor.is_power_of_two() => {
                let count = self.word(factor.ilog2());
                return self.b.ins().ishl(value, count);
            }
            _ if ty.is_vector() => self.vector(ty, [factor as u32; 4]),
            _ => self.b.ins().iconst(ty, factor.cast_signed()),
        };
        self.b.ins().imul(value, factor)
    }

    pub(super) fn read_scalar(&mut self, target: Target, at: Location) -> cl::Value {
        if target.access.is_half {
            return self.b.ins().uload16(types::I32, FLAGS, at.pointer, at.offset);
        }
        self.read(scalar_type(target.ty), at)
    }

    pub(super) fn write_scalar(&mut self, target: Target, value: cl::Value, at: Location) {
        if target.access.is_half {
            self.b.ins().istore16(FLAGS, value, at.pointer, at.offset);
        } else {
            self.write(value, at);
        }
    }
}
