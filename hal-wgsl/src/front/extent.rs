//! Upper bounds on the size of a WGSL expression or type, which [`super::measure`] works with.

use hal_core::{Error, ErrorKind, Result};

use super::limits::{TYPE_NESTING, VALUE_PARTS};

/// What is known about an expression or a type.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    /// The parts that naga copies or visits at each use. An array type counts its element once.
    pub(super) parts: u64,
    /// The parts with every element counted, to which naga can expand a zero value.
    pub(super) expanded: u64,
    /// The levels of arrays and structures.
    pub(super) nesting: u64,
    /// The levels of operators.
    pub(super) depth: u64,
    /// The value, for an array's length. It is NaN unless simple arithmetic gives it.
    pub(super) number: f64,
    pub(super) length: Length,
}

/// Whether an array's length could be worked out. If not, [`Extent::expanded`] is no bound.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Length {
    Known,
    UnknownInType,
    UnknownInValue,
}

impl Extent {
    pub(super) const SCALAR: Self = Self {
        parts: 1,
        expanded: 1,
        nesting: 0,
        depth: 0,
        number: f64::NAN,
        length: Length::Known,
    };

    /// The structure or array that consists of `members`.
    pub(super) fn composed(members: &[Self]) -> Self {
        let sum =
            |figure: fn(&Self) -> u64| members.iter().map(figure).fold(1, u64::saturating_add);
        let nesting = 1 + members.iter().map(|member| member.nesting).max().unwrap_or(0);
        Self { parts: sum(|it| it.parts), expanded: sum(|it| it.expanded), nesting, ..Self::SCALAR }
    }

    /// A bound for any one member or element.
    pub(super) fn member(self) -> Self {
        if self.nesting > 1 {
            Self { nesting: self.nesting - 1, length: Length::Known, ..self }
        } else {
            Self::SCALAR
        }
    }

    /// A bound for both.
    pub(super) fn max(self, other: Self) -> Self {
        Self {
            parts: self.parts.max(other.parts),
            expanded: self.expanded.max(other.expanded),
            nesting: self.nesting.max(other.nesting),
            depth: self.depth.max(other.depth),
            number: self.number.max(other.number),
            length: self.length.max(other.length),
        }
    }

    /// naga expands an operand to all its elements, and only then finds that it is an array.
    pub(super) fn check_operand(self) -> Result<Self> {
        if self.length == Length::UnknownInValue {
            let error = Error::new(ErrorKind::Compile, "the WGSL is not valid");
            return Err(error.with_log("an array cannot be an operand"));
        }
        Ok(self)
    }

    pub(super) fn largest(extents: &[Self]) -> Self {
        extents.iter().copied().fold(Self::SCALAR, Self::max)
    }
}

pub(super) fn checked(extent: Extent) -> Result<Extent> {
    TYPE_NESTING.check(extent.nesting)?;
    VALUE_PARTS.check(extent.parts).map(|()| extent)
}

/// The built-in types whose values have several parts.
pub(super) fn built_in_type(name: &str) -> Option<Extent> {
    let parts = match name.as_bytes() {
        b"array" => return Some(Extent::composed(&[])),
        [b'v', b'e', b'c', b'2'..=b'4', ..] => 5,
        [b'm', b'a', b't', b'2'..=b'4', b'x', ..] => 21,
        _ => return None,
    };
    Some(Extent { parts, ..Extent::SCALAR })
}
