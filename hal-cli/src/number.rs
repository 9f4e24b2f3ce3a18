//! Numbers from the command line, and their conversion to WGSL's scalar types.

use std::fmt;

use anyhow::{Result, bail, ensure};
use hal_runtime::Constant;
use hal_wgsl::front::Scalar;
use npyz::half::f16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    /// Takes decimal and hexadecimal numbers, with or without WGSL's suffixes, and truth values.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_ascii_lowercase();
        if let Ok(truth) = text.parse::<bool>() {
            return Some(Self::Integer(truth.into()));
        }
        if let Some(digits) = text.strip_prefix("0x") {
            let digits = digits.strip_suffix(['u', 'i']).unwrap_or(digits);
            return u64::from_str_radix(digits, 16).ok().map(|value| Self::Integer(value.into()));
        }
        let plain =
            |text: &str| text.parse().map(Self::Integer).or(text.parse().map(Self::Float)).ok();
        plain(&text).or_else(|| plain(text.strip_suffix(['u', 'i', 'f', 'h'])?))
    }

    fn to_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// The number as a `scalar`. A float is rounded, but nothing overflows or loses its fraction.
    fn rounded_to(self, scalar: Scalar) -> Result<Self> {
        let (value, bits) = (self.to_f64(), 8 * scalar.size());
        let float = |rounded: f64| {
            let overflows = value.is_finite() && !rounded.is_finite();
            ensure!(!overflows, "{self} is too large for {}", scalar.name());
            Ok(Self::Float(rounded))
        };
        let range = match scalar {
            Scalar::F16 => return float(f16::from_f64(value).into()),
            Scalar::F32 => return float((value as f32).into()),
            Scalar::F64 => return float(value),
            Scalar::Bool => 0..2,
            Scalar::I16 | Scalar::I32 | Scalar::I64 => -(1 << (bits - 1))..1 << (bits - 1),
            _ => 0..1 << bits,
        };
        match self {
            Self::Integer(whole) if range.contains(&whole) => Ok(self),
            Self::Float(value) if value.fract() == 0.0 && range.contains(&(value as i128)) => {
                Ok(Self::Integer(value as i128))
            }
            _ => bail!("{self} is not a value of {}", scalar.name()),
        }
    }

    /// Puts the number at the start of `memory`, as a `scalar`.
    pub(crate) fn store(self, scalar: Scalar, memory: &mut [u8]) -> Result<()> {
        let bits: u64 = match (self.rounded_to(scalar)?, scalar) {
            (Self::Integer(value), _) => value as u64,
            (Self::Float(value), Scalar::F16) => f16::from_f64(value).to_bits().into(),
            (Self::Float(value), Scalar::F32) => (value as f32).to_bits().into(),
            (Self::Float(value), _) => value.to_bits(),
        };
        let size = scalar.size() as usize;
        memory[..size].copy_from_slice(&bits.to_le_bytes()[..size]);
        Ok(())
    }

    /// The constant that sets an override of type `scalar` to this number.
    pub(crate) fn to_constant(self, scalar: Scalar) -> Result<Constant> {
        let constant = match self.rounded_to(scalar)? {
            Self::Integer(value) if scalar == Scalar::Bool => Some(Constant::Bool(value == 1)),
            Self::Integer(value) => {
                value.try_into().map(Constant::U32).or(value.try_into().map(Constant::I32)).ok()
            }
            Self::Float(value) if !value.is_finite() => bail!("{self} is not finite"),
            Self::Float(value) => {
                (f64::from(value as f32) == value).then_some(Constant::F32(value as f32))
            }
        };
        constant.ok_or_else(|| anyhow::anyhow!("constants have 32 bits, and {self} needs more"))
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}
