//! The types of elements.

use std::fmt;

use hal_core::Pod;
use half::{bf16, f16};

/// A type of element that collectives take. Other data travels as
/// [bytes](hal_core::Buffer::bytes).
pub trait Number: Pod + sealed::Sealed {
    /// The type as a value.
    const TYPE: DataType;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! numbers {
    ($($variant:ident $number:ident)*) => {
        /// A [`Number`] as a value.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DataType {
            $(#[doc = concat!("`", stringify!($number), "`.")] $variant,)*
        }

        impl DataType {
            /// The size of an element in bytes.
            pub fn size(self) -> usize {
                match self {
                    $(Self::$variant => size_of::<$number>(),)*
                }
            }
        }

        impl fmt::Display for DataType {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    $(Self::$variant => stringify!($number),)*
                })
            }
        }

        $(
            impl sealed::Sealed for $number {}

            impl Number for $number {
                const TYPE: DataType = DataType::$variant;
            }
        )*
    };
}

numbers!(I8 i8 I16 i16 I32 i32 I64 i64 U8 u8 U16 u16 U32 u32 U64 u64 F16 f16 Bf16 bf16 F32 f32 F64 f64);

impl DataType {
    /// Whether it is a floating-point type.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }
}
