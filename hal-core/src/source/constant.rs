//! The values that specialise a module.

use std::hash::{Hash, Hasher};

use crate::error::{Error, Result};

/// A value that is fixed when a module is built.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Constant {
    /// A truth value.
    Bool(bool),
    /// An unsigned integer.
    U32(u32),
    /// A signed integer.
    I32(i32),
    /// A finite float.
    F32(f32),
}

impl Constant {
    /// The value's bits, with `true` as 1.
    pub fn to_bits(self) -> u64 {
        u64::from(match self {
            Self::Bool(value) => value.into(),
            Self::U32(value) => value,
            Self::I32(value) => value.cast_unsigned(),
            Self::F32(value) => value.to_bits(),
        })
    }

    fn identity(&self) -> (std::mem::Discriminant<Self>, u64) {
        (std::mem::discriminant(self), self.to_bits())
    }
}

impl PartialEq for Constant {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Constant {}

impl Hash for Constant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

macro_rules! constant_from {
    ($($type:ty => $variant:ident),*) => {$(
        impl From<$type> for Constant {
            fn from(value: $type) -> Self {
                Self::$variant(value)
            }
        }

        impl TryFrom<Constant> for $type {
            type Error = Error;

            fn try_from(constant: Constant) -> Result<Self> {
                match constant {
                    Constant::$variant(value) => Ok(value),
                    other => Err(Error::invalid(format!("{other:?} is no {}", stringify!($type)))),
                }
            }
        }
    )*};
}
constant_from!(bool => Bool, u32 => U32, i32 => I32, f32 => F32);
