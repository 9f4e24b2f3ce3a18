//! Values in registers.
//!
//! A varying value of 32 bits is one vector for every four lanes, and one of 64 bits is a scalar for
//! each lane. A `Bool` is a byte of 0 or 1 as a scalar, and 32 equal bits in a vector.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{self as cl, Endianness, InstBuilder, MemFlagsData, types};
use hal_wgsl::analysis::Shape;
use hal_wgsl::ir::{Input, Op, Type, Value};
use smallvec::{SmallVec, smallvec};

use super::{Emitter, Location};
use crate::wgsl::frame::{FITS, GROUP_COUNT, GROUP_ID, ITEM_COUNT, LENGTH, OPERAND_BYTES};

/// The registers of one value.
pub(super) type Parts = SmallVec<[cl::Value; 4]>;

pub(super) fn scalar_type(ty: Type) -> cl::Type {
    match ty {
        Type::Bool => types::I8,
        Type::I32 => types::I32,
        Type::I64 => types::I64,
        Type::F32 => types::F32,
        Type::F64 => types::F64,
    }
}

/// The type of each register of a varying value.
pub(super) fn part_type(ty: Type) -> cl::Type {
    match ty {
        Type::Bool | Type::I32 => types::I32X4,
        Type::F32 => types::F32X4,
        Type::I64 | Type::F64 => scalar_type(ty),
    }
}

impl Emitter<'_> {
    pub(super) fn shape(&self, value: Value) -> Shape {
        self.divergence.shape(value)
    }

    pub(super) fn is_varying(&self, value: Value) -> bool {
        self.shape(value) == Shape::Varying
    }

    pub(super) fn part_count(&self, ty: Type) -> u32 {
        self.lanes / part_type(ty).lane_count()
    }

    /// The types of the registers that hold the value.
    pub(super) fn register_types(&self, value: Value) -> impl Iterator<Item = cl::Type> + use<> {
        match (self.program.ty(value), self.is_varying(value)) {
            (ty, true) => std::iter::repeat_n(part_type(ty), self.part_count(ty) as usize),
            (ty, false) => std::iter::repeat_n(scalar_type(ty), 1),
        }
    }

    pub(super) fn define(&mut self, value: Value, registers: Parts) {
        if let Some(offset) = self.frame.saved[value.index()] {
            let at = self.in_gang(offset);
            self.write_parts(&registers, at);
        }
        self.registers[value.index()] = Some((registers, self.epoch));
    }

    /// The registers of a value in its own shape.
    fn registers(&mut self, value: Value) -> Parts {
        let ty = self.program.ty(value);
        match (self.program.op(value), &self.registers[value.index()]) {
            (Op::Constant(bits), _) => smallvec![self.constant(ty, bits)],
            (Op::Input(input), _) => self.input(input, self.is_varying(value)),
            (_, Some((registers, epoch))) if *epoch == self.epoch => registers.clone(),
            _ => {
                let offset = self.frame.saved[value.index()].expect("it was saved for this epoch");
                let at = self.in_gang(offset);
                match self.is_varying(value) {
                    true => self.read_parts(ty, at),
                    false => smallvec![self.read(scalar_type(ty), at)],
                }
            }
        }
    }

    /// A value that is not varying, as it is in lane 0.
    pub(super) fn scalar(&mut self, value: Value) -> cl::Value {
        debug_assert!(!self.is_varying(value));
        self.registers(value)[0]
    }

    /// A value in all lanes.
    pub(super) fn parts(&mut self, value: Value) -> Parts {
        let ty = self.program.ty(value);
        let count = self.part_count(ty);
        match (self.shape(value), self.program.constant(value)) {
            (Shape::Varying, _) => self.registers(value),
            (_, Some(bits)) if ty.size() == 4 => {
                let bits =
                    if ty == Type::Bool { (bits as u32).wrapping_neg() } else { bits as u32 };
                smallvec![self.vector(part_type(ty), [bits; 4]); count as usize]
            }
            (Shape::Uniform, _) => {
                let scalar = self.scalar(value);
                smallvec![self.spread(ty, scalar); count as usize]
            }
            (Shape::Linear(stride), _) => {
                let first = self.scalar(value);
                let first = self.spread(ty, first);
                let part = |part| {
                    let steps = self.lane_numbers(part, stride);
                    self.b.ins().iadd(first, steps)
                };
                (0..count).map(part).collect()
            }
        }
    }

    /// The registers of `value` in the shape of `target`, which is no narrower.
    pub(super) fn shaped_like(&mut self, value: Value, target: Value) -> Parts {
        if self.is_varying(target) { self.parts(value) } else { smallvec![self.scalar(value)] }
    }

    /// One register of a value that is this scalar in every lane.
    pub(super) fn spread(&mut self, ty: Type, scalar: cl::Value) -> cl::Value {
        match ty {
            Type::I64 | Type::F64 => scalar,
            Type::I32 | Type::F32 => self.b.ins().splat(part_type(ty), scalar),
            Type::Bool => {
                let bits = self.b.ins().bmask(types::I32, scalar);
                self.b.ins().splat(types::I32X4, bits)
            }
        }
    }

    /// A varying value as one scalar for each lane.
    pub(super) fn split(&mut self, value: Value) -> Vec<cl::Value> {
        let (ty, parts) = (self.program.ty(value), self.parts(value));
        if ty.size() == 8 {
            return parts.into_vec();
        }
        let lane = |lane: u32| {
            let scalar = self.b.ins().extractlane(parts[lane as usize / 4], lane as u8 % 4);
            if ty == Type::Bool {
                self.b.ins().icmp_imm_u(IntCC::NotEqual, scalar, 0)
            } else {
                scalar
            }
        };
        (0..self.lanes).map(lane).collect()
    }

    /// A varying value from a function that makes each lane's scalar.
    pub(super) fn join(
        &mut self,
        ty: Type,
        mut lane: impl FnMut(&mut Self, u32) -> cl::Value,
    ) -> Parts {
        let (count, width) = (self.part_count(ty), part_type(ty).lane_count());
        let part = |part: u32| {
            let first = lane(self, part * width);
            (1..width).fold(self.spread(ty, first), |vector, at| {
                let scalar = lane(self, part * width + at);
                let scalar =
                    if ty == Type::Bool { self.b.ins().bmask(types::I32, scalar) } else { scalar };
                self.b.ins().insertlane(vector, scalar, at as u8)
            })
        };
        (0..count).map(part).collect()
    }

    pub(super) fn constant(&mut self, ty: Type, bits: u64) -> cl::Value {
        match ty {
            Type::F32 => self.b.ins().f32const(Ieee32::with_bits(bits as u32)),
            Type::F64 => self.b.ins().f64const(Ieee64::with_bits(bits)),
            _ => self.b.ins().iconst(scalar_type(ty), bits.cast_signed()),
        }
    }

    pub(super) fn vector(&mut self, ty: cl::Type, words: [u32; 4]) -> cl::Value {
        let bytes = words.map(u32::to_le_bytes);
        let constant = self.b.func.dfg.constants.insert(bytes.as_flattened().into());
        self.b.ins().vconst(ty, constant)
    }

    /// The numbers of one register's lanes, times a factor.
    pub(super) fn lane_numbers(&mut self, part: u32, factor: u32) -> cl::Value {
        self.vector(types::I32X4, [0, 1, 2, 3].map(|lane| (4 * part + lane).wrapping_mul(factor)))
    }

    /// The same bits as another type.
    pub(super) fn cast(&mut self, ty: cl::Type, value: cl::Value) -> cl::Value {
        let flags = MemFlagsData::new().with_endianness(Endianness::Little);
        if self.type_of(value) == ty { value } else { self.b.ins().bitcast(ty, flags, value) }
    }

    fn input(&mut self, input: Input, is_varying: bool) -> Parts {
        let word = |base: u32, axis: u8| base + 4 * u32::from(axis);
        smallvec![match input {
            Input::LocalIndex => self.local_index(),
            Input::LocalId(axis) => {
                let at = self.local_ids(axis);
                if is_varying {
                    return self.read_parts(Type::I32, at);
                }
                self.read(types::I32, at)
            }
            Input::GroupId(axis) => self.read_word(word(GROUP_ID, axis)),
            Input::GroupCount(axis) => self.read_word(word(GROUP_COUNT, axis)),
            Input::ItemCount(axis) => self.read_word(word(ITEM_COUNT, axis)),
            Input::Length(memory) => self.read_word(self.frame.memories[memory.index()] + LENGTH),
            Input::Fits(memory) => self.read_word(self.frame.memories[memory.index()] + FITS),
            Input::SubgroupSize => self.word(self.lanes),
        }]
    }

    pub(super) fn read_parts(&mut self, ty: Type, at: Location) -> Parts {
        let size = part_type(ty).bytes();
        (0..self.part_count(ty))
            .map(|part| self.read(part_type(ty), at.plus(part * size)))
            .collect()
    }

    pub(super) fn write_parts(&mut self, parts: &[cl::Value], at: Location) {
        for (position, &part) in (0..).zip(parts) {
            self.write(part, at.plus(position * self.type_of(part).bytes()));
        }
    }

    /// The place in the frame where the lanes of a statement's result (0) or operand can be reached
    /// one by one.
    pub(super) fn operand_area(&self, position: usize) -> Location {
        self.in_frame(self.frame.operands + position as u32 * OPERAND_BYTES)
    }

    /// Prepares to read a value in a loop over lanes, with the operand area at `position`.
    pub(super) fn by_lane(&mut self, value: Value, position: usize) -> ByLane {
        match self.shape(value) {
            Shape::Uniform => ByLane::Uniform(self.scalar(value)),
            Shape::Linear(stride) => ByLane::Linear(self.scalar(value), stride),
            Shape::Varying => {
                let (parts, area) = (self.parts(value), self.operand_area(position));
                self.write_parts(&parts, area);
                ByLane::Stored(area, scalar_type(self.program.ty(value)))
            }
        }
    }

    /// The value in the lane with this `I64` number.
    pub(super) fn in_lane(&mut self, value: ByLane, lane: cl::Value) -> cl::Value {
        match value {
            ByLane::Uniform(scalar) => scalar,
            ByLane::Linear(first, stride) => {
                let lane = self.b.ins().ireduce(types::I32, lane);
                let distance = self.times(lane, stride.into());
                self.b.ins().iadd(first, distance)
            }
            ByLane::Stored(area, ty) => {
                let at = self.indexed(area, lane, ty.bytes().into());
                self.read(ty, at)
            }
        }
    }

    /// The location `stride` times an `I64` further on.
    pub(super) fn indexed(&mut self, start: Location, index: cl::Value, stride: u64) -> Location {
        let distance = self.times(index, stride);
        Location { pointer: self.b.ins().iadd(start.pointer, distance), ..start }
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
}

/// A value other than a `Bool`, ready for a loop over lanes.
#[derive(Clone, Copy)]
pub(super) enum ByLane {
    Uniform(cl::Value),
    Linear(cl::Value, u32),
    Stored(Location, cl::Type),
}
