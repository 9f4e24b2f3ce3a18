//! Values, and the operations that have no effect but their result.

use smallvec::{SmallVec, smallvec};

/// A scalar that is assigned once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub(super) u32);

impl Value {
    /// Its position among the program's values, for tables beside them.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A position in [`Program::memories`](super::Program::memories).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MemoryId(pub(super) u32);

impl MemoryId {
    /// The position.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The type of a value. Signedness belongs to operations, and an `f16` is held as an `F32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Type {
    Bool,
    I32,
    I64,
    F32,
    F64,
}

impl Type {
    /// The bytes that it takes in memory.
    pub fn size(self) -> u32 {
        match self {
            Self::Bool | Self::I32 | Self::F32 => 4,
            Self::I64 | Self::F64 => 8,
        }
    }

    /// Whether it is `F32` or `F64`.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// A constant with all of the type's bits set.
    pub fn all_ones(self) -> u64 {
        if self == Self::Bool { 1 } else { u64::MAX >> (64 - 8 * self.size()) }
    }
}

/// What defines a value. An operation may be evaluated anywhere after its operands, also where its
/// result is not needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// These bits, with `true` as 1 and no sign extension.
    Constant(u64),
    /// An `I32` that comes with the launch.
    Input(Input),
    /// An operation on one value.
    Unary(Unary, Value),
    /// An operation on two values of the result's type. Only a shift's count is always an `I32`.
    Binary(Binary, Value, Value),
    /// A comparison of two values of one type, which is not `Bool`.
    Compare(Compare, Value, Value),
    /// The second value if the first is true, and otherwise the third.
    Select(Value, Value, Value),
    /// `a * b + c` of floats, rounded once or twice.
    MulAdd(Value, Value, Value),
    /// A statement supplies it: a load, a block, a loop and so on.
    Result,
}

impl Op {
    /// The values that it reads.
    pub fn operands(self) -> SmallVec<[Value; 3]> {
        match self {
            Self::Constant(_) | Self::Input(_) | Self::Result => smallvec![],
            Self::Unary(_, a) => smallvec![a],
            Self::Binary(_, a, b) | Self::Compare(_, a, b) => smallvec![a, b],
            Self::Select(a, b, c) | Self::MulAdd(a, b, c) => smallvec![a, b, c],
        }
    }

    pub(crate) fn map(self, mut new: impl FnMut(Value) -> Value) -> Self {
        match self {
            Self::Constant(_) | Self::Input(_) | Self::Result => self,
            Self::Unary(op, a) => Self::Unary(op, new(a)),
            Self::Binary(op, a, b) => Self::Binary(op, new(a), new(b)),
            Self::Compare(op, a, b) => Self::Compare(op, new(a), new(b)),
            Self::Select(a, b, c) => Self::Select(new(a), new(b), new(c)),
            Self::MulAdd(a, b, c) => Self::MulAdd(new(a), new(b), new(c)),
        }
    }

    /// Whether it has no statement, and is visible everywhere.
    pub fn is_global(self) -> bool {
        matches!(self, Self::Constant(_) | Self::Input(_))
    }
}

/// A number that a launch supplies. Groups and items are those of the whole grid, also when a long
/// one is run in parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    /// The invocation's place in its group, on one axis.
    LocalId(u8),
    /// The same with all axes in one number, the first axis changing fastest.
    LocalIndex,
    /// The group's place in the grid.
    GroupId(u8),
    /// The groups of the grid.
    GroupCount(u8),
    /// The items of the grid, before rounding up to whole groups.
    ItemCount(u8),
    /// The elements in a buffer's [`Tail`](super::Tail): see [`Memory::length`](super::Memory::length).
    Length(MemoryId),
    /// 1 if a buffer has at least its [`Memory::size`](super::Memory::size), and otherwise 0.
    Fits(MemoryId),
    /// The invocations of a subgroup. Subgroups are consecutive runs of `LocalIndex`.
    SubgroupSize,
}

/// An operation on one value. A conversion's target is the type of its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    /// Inverts an integer's bits, or a `Bool`.
    Not,
    /// Changes a float's sign.
    Negate,
    /// Clears a float's sign.
    Abs,
    /// The square root.
    Sqrt,
    /// Rounds down.
    Floor,
    /// Rounds up.
    Ceil,
    /// Rounds towards zero.
    Trunc,
    /// Rounds to the nearest whole number, and halves to the even one.
    Round,
    /// The bits that are set. This and the next three keep the operand's type.
    CountOnes,
    /// The zeros above the highest set bit, or the width.
    LeadingZeros,
    /// The zeros below the lowest set bit, or the width.
    TrailingZeros,
    /// The bits in reverse order.
    ReverseBits,
    /// The same bits, between an integer and a float of one size.
    Bitcast,
    /// `I32` to `I64`, with zeros.
    ZeroExtend,
    /// `I32` to `I64`, with the sign.
    SignExtend,
    /// The low half of an `I64`.
    Truncate,
    /// Between `F32` and `F64`.
    ConvertFloat,
    /// A signed integer to a float.
    FromSigned,
    /// An unsigned integer to a float.
    FromUnsigned,
    /// A float to a signed integer. It saturates, and NaN gives 0.
    ToSigned,
    /// A float to an unsigned integer, likewise.
    ToUnsigned,
    /// The `F32` for the `f16` in the low 16 bits of an `I32`.
    FromHalf,
    /// The bits of the `f16` nearest to an `F32`, in an `I32` whose high bits are 0.
    ToHalf,
    /// `FromHalf` of `ToHalf`.
    RoundToHalf,
    /// A function of the maths library.
    Math(Function),
}

/// A function of one float, as in C's maths library.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Function {
    Exp,
    Exp2,
    Log,
    Log2,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
}

/// An operation on two values. Integers wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    /// The sum of integers or floats.
    Add,
    /// The difference of integers or floats.
    Sub,
    /// The product of integers or floats.
    Mul,
    /// The high half of the unsigned product of two `I32`s.
    MulHigh,
    /// The quotient of floats.
    Div,
    /// The unsigned quotient. For this and the next three, the divisor is computed so that it is
    /// never 0, nor -1 beneath the least signed integer, whatever the values before it are.
    UDiv,
    /// The unsigned remainder.
    URem,
    /// The signed quotient.
    SDiv,
    /// The signed remainder.
    SRem,
    /// Bitwise, of integers or `Bool`s.
    And,
    /// Bitwise, of integers or `Bool`s.
    Or,
    /// Bitwise, of integers or `Bool`s.
    Xor,
    /// Shifts left. A count is taken modulo the width.
    Shl,
    /// Shifts right, with zeros.
    UShr,
    /// Shifts right, with the sign.
    SShr,
    /// The lesser unsigned integer.
    UMin,
    /// The greater unsigned integer.
    UMax,
    /// The lesser signed integer.
    SMin,
    /// The greater signed integer.
    SMax,
    /// The lesser float, or either one if one is NaN.
    Min,
    /// The greater float, or either one if one is NaN.
    Max,
    /// C's `pow`.
    Pow,
    /// C's `atan2`.
    Atan2,
}

/// A comparison. Only `Ne` is true of a NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compare {
    /// `==` of integers or floats.
    Eq,
    /// `!=` of integers or floats.
    Ne,
    /// `<` of unsigned integers.
    ULt,
    /// `<=` of unsigned integers.
    ULe,
    /// `<` of signed integers.
    SLt,
    /// `<=` of signed integers.
    SLe,
    /// `<` of floats.
    Lt,
    /// `<=` of floats.
    Le,
}
