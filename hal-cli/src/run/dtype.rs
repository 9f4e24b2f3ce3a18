//! How NumPy's dtypes and WGSL's types correspond.

use std::fmt;
use std::ops::Range;

use anyhow::{Result, bail};
use hal_wgsl::front::{Layout, Scalar};
use npyz::{DType, Endianness, Field, TypeChar};

use super::layout::only_scalar;
use crate::number::Number;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Bool,
    Signed,
    Unsigned,
    Float,
}

impl Kind {
    pub(super) fn of(scalar: Scalar) -> Self {
        match scalar {
            Scalar::F16 | Scalar::F32 | Scalar::F64 => Self::Float,
            Scalar::I16 | Scalar::I32 | Scalar::I64 => Self::Signed,
            _ => Self::Unsigned,
        }
    }
}

/// One number in an array's item.
#[derive(Clone, Copy)]
pub(super) struct Leaf {
    pub(super) offset: usize,
    pub(super) size: usize,
    pub(super) kind: Kind,
    pub(super) is_big_endian: bool,
}

impl Leaf {
    pub(super) fn range(&self) -> Range<usize> {
        self.offset..self.offset + self.size
    }

    /// Whether a shader may sensibly hold these bits in a `scalar`.
    pub(super) fn fits(&self, scalar: Scalar) -> bool {
        let is_same_size = self.size == scalar.size() as usize;
        match (self.kind, scalar) {
            // Bytes stand for anything.
            (Kind::Unsigned, _) if self.size == 1 => true,
            // Shaders pack small numbers into words, and cast floats to them for atomics.
            (_, Scalar::U32 | Scalar::I32) => self.size <= 4,
            (Kind::Unsigned, _) => is_same_size,
            (kind, _) => is_same_size && (kind == Kind::Float) == (Kind::of(scalar) == Kind::Float),
        }
    }

    /// Its value in little-endian `item`, if it has 32 or 64 bits.
    pub(super) fn value(&self, item: &[u8]) -> Option<Number> {
        let bytes = &item[self.range()];
        Some(match (self.kind, self.size) {
            (Kind::Float, 4) => Number::Float(f32::from_le_bytes(bytes.try_into().ok()?).into()),
            (Kind::Float, _) => Number::Float(f64::from_le_bytes(bytes.try_into().ok()?)),
            (Kind::Signed, 4) => Number::Integer(i32::from_le_bytes(bytes.try_into().ok()?).into()),
            (Kind::Signed, _) => Number::Integer(i64::from_le_bytes(bytes.try_into().ok()?).into()),
            (_, 4) => Number::Integer(u32::from_le_bytes(bytes.try_into().ok()?).into()),
            (_, _) => Number::Integer(u64::from_le_bytes(bytes.try_into().ok()?).into()),
        })
    }
}

impl fmt::Display for Leaf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&name(self.kind, self.size))
    }
}

/// NumPy's name for a type.
pub(super) fn name(kind: Kind, size: usize) -> String {
    match kind {
        Kind::Bool => "bool".to_owned(),
        Kind::Signed => format!("int{}", 8 * size),
        Kind::Unsigned => format!("uint{}", 8 * size),
        Kind::Float => format!("float{}", 8 * size),
    }
}

/// The numbers in one item, in order. Padding and other plain bytes have none.
pub(super) fn leaves(dtype: &DType) -> Result<Vec<Leaf>> {
    let mut leaves = Vec::new();
    collect_leaves(dtype, 0, &mut leaves).map(|()| leaves)
}

fn collect_leaves(dtype: &DType, mut offset: usize, leaves: &mut Vec<Leaf>) -> Result<()> {
    let size_of = |dtype: &DType| dtype.num_bytes().unwrap_or(0);
    match dtype {
        _ if size_of(dtype) == 0 => {}
        DType::Plain(plain) => {
            let (kind, parts) = match plain.type_char() {
                TypeChar::Bool => (Kind::Bool, 1),
                TypeChar::Int => (Kind::Signed, 1),
                TypeChar::Uint => (Kind::Unsigned, 1),
                TypeChar::Float => (Kind::Float, 1),
                TypeChar::Complex => (Kind::Float, 2),
                TypeChar::RawData | TypeChar::ByteStr => return Ok(()),
                _ => bail!("its dtype '{plain}' holds text or times, not numbers"),
            };
            let (size, is_big_endian) =
                (size_of(dtype) / parts, plain.endianness() == Endianness::Big);
            let part = |index| Leaf { offset: offset + index * size, size, kind, is_big_endian };
            leaves.extend((0..parts).map(part));
        }
        DType::Array(count, element) => {
            let size = size_of(element);
            for index in 0..*count as usize {
                collect_leaves(element, offset + index * size, leaves)?;
            }
        }
        DType::Record(fields) => {
            for field in fields {
                collect_leaves(&field.dtype, offset, leaves)?;
                offset += size_of(&field.dtype);
            }
        }
    }
    Ok(())
}

/// The dtype and the shape of an array that holds `size` bytes of this type, with their padding.
pub(super) fn describing(layout: &Layout, size: usize) -> (DType, Vec<u64>) {
    let (mut dtype, mut shape) = (nested(layout, size), Vec::new());
    while let DType::Array(length, element) = dtype {
        shape.push(length);
        dtype = *element;
    }
    (dtype, shape)
}

/// `size` is more than the type's own if padding follows, as after an element of `array<vec3f>`.
fn nested(layout: &Layout, size: usize) -> DType {
    let array = |length: usize, element| DType::Array(length as u64, Box::new(element));
    match (layout, only_scalar(layout)) {
        (Layout::Scalar(scalar), _) => plain(Kind::of(*scalar), scalar.size() as usize),
        (Layout::Array { element, stride, .. }, _) => {
            array(size / *stride as usize, nested(element, *stride as usize))
        }
        (Layout::Struct { .. }, Some(scalar)) => {
            array(size / scalar.size() as usize, nested(&Layout::Scalar(scalar), 0))
        }
        (Layout::Struct { members, .. }, None) => {
            let (mut fields, mut end) = (Vec::new(), 0);
            let padding = |bytes: usize| {
                (bytes > 0)
                    .then(|| Field { name: String::new(), dtype: parse(&format!("|V{bytes}")) })
            };
            for member in members {
                let offset = member.offset as usize;
                fields.extend(padding(offset - end));
                end = match member.layout {
                    Layout::Array { count: None, .. } => size,
                    _ => offset + member.layout.fixed_size() as usize,
                };
                let dtype = nested(&member.layout, end - offset);
                fields.push(Field { name: member.name.clone(), dtype });
            }
            fields.extend(padding(size - end));
            DType::Record(fields)
        }
    }
}

fn plain(kind: Kind, size: usize) -> DType {
    let letter = match kind {
        Kind::Signed => 'i',
        Kind::Float => 'f',
        Kind::Bool | Kind::Unsigned => 'u',
    };
    parse(&format!("<{letter}{size}"))
}

fn parse(text: &str) -> DType {
    DType::Plain(text.parse().expect("NumPy has every scalar of WGSL"))
}
