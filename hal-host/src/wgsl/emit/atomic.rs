//! Atomics, lane by lane. A group stays on one thread, so those in workgroup memory are plain.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as cl, AtomicRmwOp, InstBuilder, MemFlagsData};
use hal_wgsl::ir::{Access, Atomic, Binary, Space, Value};
use smallvec::smallvec;

use super::values::scalar_type;
use super::{Emitter, Location};

impl Emitter<'_> {
    pub(super) fn atomic(
        &mut self,
        result: Value,
        op: Atomic,
        operands: &[Value],
        access: &Access,
    ) {
        let (target, area) = (self.target(access, &[result]), self.operand_area(0));
        let is_shared = self.program.memory(access.memory).space != Space::Workgroup;
        let operands: Vec<_> = (1..).zip(operands).map(|(at, &it)| self.by_lane(it, at)).collect();
        let indices = self.lane_indices(target, 1 + operands.len());
        let (uniform, running) = (self.uniform_part(target), self.mask_bits());
        self.for_each_lane(running, false, |this, lane| {
            let (at, test) = this.lane_part(target, uniform, &indices, lane);
            let at = this.or_else((at, test), this.frame.sink);
            let operands: Vec<_> = operands.iter().map(|&it| this.in_lane(it, lane)).collect();
            let mut old = match is_shared {
                true => this.update_shared(op, at, &operands),
                false => this.update_own(op, at, &operands),
            };
            if let Some(test) = test {
                let zero = this.constant(target.ty, 0);
                old = this.b.ins().select(test, old, zero);
            }
            let kept = this.indexed(area, lane, target.size.into());
            this.write(old, kept);
        });
        let registers = match self.is_varying(result) {
            true => self.read_parts(target.ty, area),
            false => smallvec![self.read(scalar_type(target.ty), area)],
        };
        self.define(result, registers);
    }

    fn update_own(&mut self, op: Atomic, at: Location, operands: &[cl::Value]) -> cl::Value {
        let old = self.read(self.type_of(operands[0]), at);
        let new = match op {
            Atomic::Update(op) => self.binary(op, old, operands[0]),
            Atomic::CompareExchange => {
                let is_expected = self.b.ins().icmp(IntCC::Equal, old, operands[0]);
                self.b.ins().select(is_expected, operands[1], old)
            }
            Atomic::Load | Atomic::Exchange => operands[0],
        };
        self.write(new, at);
        old
    }

    fn update_shared(&mut self, op: Atomic, at: Location, operands: &[cl::Value]) -> cl::Value {
        let (ty, flags) = (self.type_of(operands[0]), MemFlagsData::trusted());
        let (address, operand) = (self.address_of(at), self.cast(ty.as_int(), operands[0]));
        let op = match op {
            Atomic::CompareExchange => {
                return self.b.ins().atomic_cas(flags, address, operand, operands[1]);
            }
            Atomic::Update(op) if ty.is_float() => {
                return self.update_float(op, address, operands[0]);
            }
            Atomic::Load | Atomic::Exchange => AtomicRmwOp::Xchg,
            Atomic::Update(Binary::Add) => AtomicRmwOp::Add,
            Atomic::Update(Binary::Sub) => AtomicRmwOp::Sub,
            Atomic::Update(Binary::And) => AtomicRmwOp::And,
            Atomic::Update(Binary::Or) => AtomicRmwOp::Or,
            Atomic::Update(Binary::Xor) => AtomicRmwOp::Xor,
            Atomic::Update(Binary::UMin) => AtomicRmwOp::Umin,
            Atomic::Update(Binary::UMax) => AtomicRmwOp::Umax,
            Atomic::Update(Binary::SMin) => AtomicRmwOp::Smin,
            Atomic::Update(Binary::SMax) => AtomicRmwOp::Smax,
            Atomic::Update(op) => unreachable!("{op:?} is no atomic operation"),
        };
        let old = self.b.ins().atomic_rmw(ty.as_int(), flags, op, address, operand);
        self.cast(ty, old)
    }

    /// Tries again until no other thread has come between the read and the write.
    fn update_float(&mut self, op: Binary, address: cl::Value, operand: cl::Value) -> cl::Value {
        let (ty, attempt, done) =
            (self.type_of(operand), self.b.create_block(), self.b.create_block());
        let expected = self.b.append_block_param(attempt, ty.as_int());
        let first = self.read(ty.as_int(), Location::at(address));
        self.go(attempt, &[first]);
        self.b.switch_to_block(attempt);
        let old = self.cast(ty, expected);
        let new = self.binary(op, old, operand);
        let new = self.cast(ty.as_int(), new);
        let found = self.b.ins().atomic_cas(MemFlagsData::trusted(), address, expected, new);
        let is_done = self.b.ins().icmp(IntCC::Equal, found, expected);
        self.branch(is_done, (done, &[]), (attempt, &[found]));
        self.b.switch_to_block(done);
        old
    }
}
