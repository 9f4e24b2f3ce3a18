//! Where the scalars of a binding lie in memory.

use hal_core::Element;
use naga::{ArraySize, Handle, Module, ScalarKind, Type, TypeInner};

/// A type of WGSL that has one number or truth value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Scalar {
    Bool,
    I16,
    U16,
    F16,
    I32,
    U32,
    F32,
    I64,
    U64,
    F64,
}

impl Scalar {
    pub(super) fn of(scalar: naga::Scalar) -> Self {
        match (scalar.kind, scalar.width) {
            (ScalarKind::Bool, _) => Self::Bool,
            (ScalarKind::Sint, 2) => Self::I16,
            (ScalarKind::Uint, 2) => Self::U16,
            (ScalarKind::Float, 2) => Self::F16,
            (ScalarKind::Sint, 4) => Self::I32,
            (ScalarKind::Uint, 4) => Self::U32,
            (ScalarKind::Float, 4) => Self::F32,
            (ScalarKind::Sint | ScalarKind::AbstractInt, _) => Self::I64,
            (ScalarKind::Uint, _) => Self::U64,
            (ScalarKind::Float | ScalarKind::AbstractFloat, _) => Self::F64,
        }
    }

    /// The scalar that is the same as a Rust type.
    pub(super) fn same_as(element: &Element) -> Option<Self> {
        [
            (element.is::<f32>(), Self::F32),
            (element.is::<u32>(), Self::U32),
            (element.is::<i32>(), Self::I32),
            (element.is::<f64>(), Self::F64),
            (element.is::<u64>(), Self::U64),
            (element.is::<i64>(), Self::I64),
        ]
        .into_iter()
        .find_map(|(is_it, scalar)| is_it.then_some(scalar))
    }

    /// The size in bytes.
    pub fn size(self) -> u32 {
        match self {
            Self::I16 | Self::U16 | Self::F16 => 2,
            Self::Bool | Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// The name in WGSL.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::I16 => "i16",
            Self::U16 => "u16",
            Self::F16 => "f16",
            Self::I32 => "i32",
            Self::U32 => "u32",
            Self::F32 => "f32",
            Self::I64 => "i64",
            Self::U64 => "u64",
            Self::F64 => "f64",
        }
    }
}

/// The layout of a type in memory. Offsets and sizes are in bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Layout {
    /// A scalar or an atomic.
    Scalar(Scalar),
    /// An array, a vector, or a matrix as an array of its columns.
    Array {
        /// The layout of each element.
        element: Box<Layout>,
        /// The number of elements, or `None` if the size of the buffer decides it.
        count: Option<u32>,
        /// The distance from one element to the next.
        stride: u32,
    },
    /// A structure.
    Struct {
        /// The members in order.
        members: Vec<Member>,
        /// The size with all padding, and with one element of a run-time array at the end.
        size: u32,
    },
}

/// A member of a structure.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// The name.
    pub name: String,
    /// Where it starts in the structure.
    pub offset: u32,
    /// Its own layout.
    pub layout: Layout,
}

impl Layout {
    /// The layout of a type that naga allows in a buffer. Any other has no members.
    pub(super) fn of(module: &Module, ty: Handle<Type>) -> Self {
        let array =
            |element, count, stride| Self::Array { element: Box::new(element), count, stride };
        let vector = |size: naga::VectorSize, scalar: naga::Scalar| {
            array(Self::Scalar(Scalar::of(scalar)), Some(size as u32), scalar.width.into())
        };
        match module.types[ty].inner {
            TypeInner::Scalar(scalar) | TypeInner::Atomic(scalar) => {
                Self::Scalar(Scalar::of(scalar))
            }
            TypeInner::Vector { size, scalar } => vector(size, scalar),
            TypeInner::Matrix { columns, rows, scalar } => {
                let stride = (rows as u32).next_power_of_two() * u32::from(scalar.width);
                array(vector(rows, scalar), Some(columns as u32), stride)
            }
            TypeInner::Array { base, size: ArraySize::Constant(count), stride } => {
                array(Self::of(module, base), Some(count.get()), stride)
            }
            TypeInner::Array { base, stride, .. } => array(Self::of(module, base), None, stride),
            TypeInner::Struct { ref members, span } => {
                let members = members.iter().map(|member| Member {
                    name: member.name.clone().unwrap_or_default(),
                    offset: member.offset,
                    layout: Self::of(module, member.ty),
                });
                Self::Struct { members: members.collect(), size: span }
            }
            _ => Self::Struct { members: Vec::new(), size: 0 },
        }
    }

    /// The offset and the stride of the run-time array at the end, if there is one.
    pub(super) fn tail(&self) -> Option<(u32, u32)> {
        match self {
            Self::Array { count: None, stride, .. } => Some((0, *stride)),
            Self::Struct { members, .. } => {
                let last = members.last()?;
                last.layout.tail().map(|(offset, stride)| (last.offset + offset, stride))
            }
            _ => None,
        }
    }

    /// The bytes before the run-time array, or all of them if there is none.
    pub fn fixed_size(&self) -> u32 {
        match (self.tail(), self) {
            (Some((offset, _)), _) => offset,
            (None, Self::Scalar(scalar)) => scalar.size(),
            (None, Self::Array { count, stride, .. }) => count.unwrap_or(0) * stride,
            (None, Self::Struct { size, .. }) => *size,
        }
    }

    /// Where the last scalar ends, leaving out a run-time array. Only padding follows.
    pub fn data_end(&self) -> u32 {
        match self {
            Self::Scalar(scalar) => scalar.size(),
            Self::Array { count: None, .. } => 0,
            Self::Array { element, count: Some(count), stride } => {
                (count - 1) * stride + element.data_end()
            }
            Self::Struct { members, .. } => {
                members.last().map_or(0, |last| last.offset + last.layout.data_end())
            }
        }
    }

    /// The scalars that it is made of, with each array's element taken once.
    pub fn scalars(&self) -> impl Iterator<Item = Scalar> {
        let mut open = vec![self];
        std::iter::from_fn(move || {
            loop {
                match open.pop()? {
                    Self::Scalar(scalar) => return Some(*scalar),
                    Self::Array { element, .. } => open.push(element),
                    Self::Struct { members, .. } => {
                        open.extend(members.iter().map(|it| &it.layout))
                    }
                }
            }
        })
    }
}
