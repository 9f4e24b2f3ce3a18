//! WGSL's types and their layout, written from the specification and not with naga's help.

use std::fmt;
use std::rc::Rc;

/// Any scalar's value. A `bool` is 0 or 1, and a float counts sixteenths, so that it is exact.
pub(crate) type Number = i128;

/// The float 1.0.
pub(crate) const ONE: Number = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scalar {
    Bool,
    U32,
    I32,
    U64,
    I64,
    F16,
    F32,
    F64,
}

impl Scalar {
    pub(crate) fn size(self) -> usize {
        match self {
            Self::F16 => 2,
            Self::Bool | Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 | Self::F64 => 8,
        }
    }

    pub(crate) fn bits(self) -> u32 {
        self.size() as u32 * 8
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    pub(crate) fn is_unsigned(self) -> bool {
        matches!(self, Self::U32 | Self::U64)
    }

    pub(crate) fn one(self) -> Number {
        if self.is_float() { ONE } else { 1 }
    }

    /// The integer of this type that has the same low bits.
    pub(crate) fn wrap(self, number: Number) -> Number {
        match self {
            Self::U32 => (number as u32).into(),
            Self::I32 => (number as i32).into(),
            Self::U64 => (number as u64).into(),
            Self::I64 => (number as i64).into(),
            _ => number,
        }
    }

    pub(crate) fn encode(self, number: Number, bytes: &mut [u8]) {
        let float = number as f64 / ONE as f64;
        let bits = match self {
            Self::F16 => half::f16::from_f64(float).to_bits().into(),
            Self::F32 => (float as f32).to_bits().into(),
            Self::F64 => float.to_bits(),
            _ => number as u64,
        };
        bytes[..self.size()].copy_from_slice(&bits.to_le_bytes()[..self.size()]);
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Scalar(Scalar),
    Atomic(Scalar),
    Vector(Scalar, usize),
    /// Columns, then rows.
    Matrix(Scalar, usize, usize),
    /// With no length, the buffer decides.
    Array(Rc<Type>, Option<usize>),
    Struct(Rc<Struct>),
}

pub(crate) const BOOL: Type = Type::Scalar(Scalar::Bool);
pub(crate) const U32: Type = Type::Scalar(Scalar::U32);

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Struct {
    pub(crate) id: usize,
    pub(crate) members: Vec<Member>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Member {
    pub(crate) ty: Type,
    /// The attributes `@align` and `@size`.
    pub(crate) align: Option<usize>,
    pub(crate) size: Option<usize>,
}

impl Member {
    fn align(&self) -> usize {
        self.align.unwrap_or_else(|| self.ty.align())
    }
}

impl Type {
    pub(crate) fn array(self, len: Option<usize>) -> Self {
        Self::Array(Rc::new(self), len)
    }

    /// A scalar, or a vector of `width` of them.
    pub(crate) fn of(scalar: Scalar, width: usize) -> Self {
        if width == 1 { Self::Scalar(scalar) } else { Self::Vector(scalar, width) }
    }

    pub(crate) fn scalar(&self) -> Scalar {
        match *self {
            Self::Scalar(s) | Self::Atomic(s) | Self::Vector(s, _) | Self::Matrix(s, ..) => s,
            _ => panic!("{self} has no single scalar type"),
        }
    }

    /// How many components, columns, elements or members it has, if the type tells.
    pub(crate) fn len(&self) -> Option<usize> {
        match self {
            Self::Scalar(_) | Self::Atomic(_) => Some(0),
            Self::Vector(_, len) | Self::Matrix(_, len, _) => Some(*len),
            Self::Array(_, len) => *len,
            Self::Struct(s) => Some(s.members.len()),
        }
    }

    pub(crate) fn part(&self, index: usize) -> Self {
        match self {
            Self::Scalar(s) | Self::Atomic(s) | Self::Vector(s, _) => Self::Scalar(*s),
            Self::Matrix(s, _, rows) => Self::Vector(*s, *rows),
            Self::Array(element, _) => (**element).clone(),
            Self::Struct(s) => s.members[index].ty.clone(),
        }
    }

    /// Whether it or any part of it passes the test.
    pub(crate) fn has(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        test(self)
            || match self {
                Self::Scalar(_) | Self::Atomic(_) => false,
                Self::Struct(s) => s.members.iter().any(|member| member.ty.has(test)),
                _ => self.part(0).has(test),
            }
    }

    pub(crate) fn is_constructible(&self) -> bool {
        !self.has(&|ty| matches!(ty, Self::Atomic(_) | Self::Array(_, None)))
    }

    /// The number of its scalars, without those of a run-time array.
    pub(crate) fn count(&self) -> usize {
        match self {
            Self::Scalar(_) | Self::Atomic(_) => 1,
            Self::Vector(_, len) => *len,
            Self::Matrix(_, columns, rows) => columns * rows,
            Self::Array(element, len) => element.count() * len.unwrap_or(0),
            Self::Struct(s) => s.members.iter().map(|member| member.ty.count()).sum(),
        }
    }

    pub(crate) fn align(&self) -> usize {
        match self {
            Self::Scalar(s) | Self::Atomic(s) => s.size(),
            Self::Vector(s, len) => s.size() * len.next_power_of_two(),
            Self::Matrix(..) | Self::Array(..) => self.part(0).align(),
            Self::Struct(s) => s.members.iter().map(Member::align).max().unwrap_or(1),
        }
    }

    pub(crate) fn size(&self) -> usize {
        self.lay_out(0, 0, &mut |_, _| ())
    }

    /// Visits each scalar with its offset, and returns the size. A run-time array has `tail` elements.
    pub(crate) fn lay_out(
        &self,
        start: usize,
        tail: usize,
        visit: &mut dyn FnMut(Scalar, usize),
    ) -> usize {
        match self {
            Self::Scalar(s) | Self::Atomic(s) => {
                visit(*s, start);
                s.size()
            }
            Self::Struct(s) => {
                let end = s.members.iter().fold(0, |end: usize, member| {
                    let offset = end.next_multiple_of(member.align());
                    let size = member.ty.lay_out(start + offset, tail, visit);
                    offset + member.size.unwrap_or(size)
                });
                let ends_open = s.members.last().is_some_and(|member| member.ty.len().is_none());
                if ends_open { end } else { end.next_multiple_of(self.align()) }
            }
            _ => {
                let (part, len) = (self.part(0), self.len().unwrap_or(tail));
                let align = part.align();
                (0..len).fold(0, |offset, _| {
                    offset + part.lay_out(start + offset, tail, visit).next_multiple_of(align)
                })
            }
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar(s) => write!(f, "{s}"),
            Self::Atomic(s) => write!(f, "atomic<{s}>"),
            Self::Vector(s, len) => write!(f, "vec{len}<{s}>"),
            Self::Matrix(s, columns, rows) => write!(f, "mat{columns}x{rows}<{s}>"),
            Self::Array(element, Some(len)) => write!(f, "array<{element}, {len}>"),
            Self::Array(element, None) => write!(f, "array<{element}>"),
            Self::Struct(s) => write!(f, "S{}", s.id),
        }
    }
}
