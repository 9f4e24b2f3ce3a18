//! The numbers that a type in a kernel's own language is made of, and the Rust types for them.

use std::any::TypeId;
use std::fmt;

/// A number type in a kernel's buffers and values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Scalar {
    /// A 16-bit float, which Rust holds as `u16` or as any struct of that size.
    F16,
    /// `f32`.
    F32,
    /// `f64`.
    F64,
    /// `i32`.
    I32,
    /// `u32`.
    U32,
    /// `i64`.
    I64,
    /// `u64`.
    U64,
}

/// Each scalar with its name and size, narrowest first.
const SCALARS: [(Scalar, &str, usize); 7] = [
    (Scalar::F16, "f16", 2),
    (Scalar::F32, "f32", 4),
    (Scalar::I32, "i32", 4),
    (Scalar::U32, "u32", 4),
    (Scalar::F64, "f64", 8),
    (Scalar::I64, "i64", 8),
    (Scalar::U64, "u64", 8),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ScalarSet(u8);

impl ScalarSet {
    const EMPTY: Self = Self(0);

    const fn of(scalar: Scalar) -> Self {
        Self(1 << scalar as u8)
    }

    pub(super) fn contains(self, scalar: Scalar) -> bool {
        self.0 & Self::of(scalar).0 != 0
    }

    fn members(self) -> impl Iterator<Item = (Scalar, &'static str, usize)> {
        SCALARS.into_iter().filter(move |(scalar, ..)| self.contains(*scalar))
    }

    /// The size of the narrowest, or 0 if there is none.
    pub(super) fn narrowest(self) -> usize {
        self.members().next().map_or(0, |(.., size)| size)
    }

    /// The size of the widest, or 0 if there is none.
    pub(super) fn widest(self) -> usize {
        self.members().last().map_or(0, |(.., size)| size)
    }

    /// False for a Rust number that stands for none of these scalars, and for a short array of
    /// one. Nothing is known of the members of any other type, so it is given the benefit of the
    /// doubt.
    pub(super) fn admits(self, id: TypeId, size: usize, align: usize) -> bool {
        let is_made_of = |number: &&RustNumber| {
            number.align == align
                && (number.alone == id || number.arrays.get(size >> number.size_log2) == Some(&id))
        };
        RUST_NUMBERS.iter().find(is_made_of).is_none_or(|number| number.stands_for.0 & self.0 != 0)
    }
}

impl FromIterator<Scalar> for ScalarSet {
    fn from_iter<I: IntoIterator<Item = Scalar>>(scalars: I) -> Self {
        Self(scalars.into_iter().fold(0, |set, scalar| set | Self::of(scalar).0))
    }
}

impl fmt::Display for ScalarSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.members().map(|(_, name, _)| name).collect::<Vec<_>>().join(" and "))
    }
}

struct RustNumber {
    align: usize,
    size_log2: u32,
    stands_for: ScalarSet,
    alone: TypeId,
    /// The arrays of it, by their length.
    arrays: [TypeId; 17],
}

impl RustNumber {
    const fn new<T: 'static>(stands_for: ScalarSet) -> Self {
        macro_rules! arrays {
            ($($len:literal)*) => { [$(TypeId::of::<[T; $len]>()),*] };
        }
        Self {
            align: align_of::<T>(),
            size_log2: size_of::<T>().ilog2(),
            stands_for,
            alone: TypeId::of::<T>(),
            arrays: arrays!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16),
        }
    }
}

/// The most common come first. `u8` is left out, since bytes stand for anything.
static RUST_NUMBERS: [RustNumber; 11] = [
    RustNumber::new::<f32>(ScalarSet::of(Scalar::F32)),
    RustNumber::new::<u32>(ScalarSet::of(Scalar::U32)),
    RustNumber::new::<i32>(ScalarSet::of(Scalar::I32)),
    RustNumber::new::<u16>(ScalarSet::of(Scalar::F16)),
    RustNumber::new::<f64>(ScalarSet::of(Scalar::F64)),
    RustNumber::new::<u64>(ScalarSet::of(Scalar::U64)),
    RustNumber::new::<i64>(ScalarSet::of(Scalar::I64)),
    RustNumber::new::<i8>(ScalarSet::EMPTY),
    RustNumber::new::<i16>(ScalarSet::EMPTY),
    RustNumber::new::<usize>(ScalarSet::EMPTY),
    RustNumber::new::<isize>(ScalarSet::EMPTY),
];
