//! Enums and flags from C, which may hold any number.
//!
//! A Rust enum that holds another number is undefined behaviour, so an enum from C arrives as a
//! `MaybeUninit`. The header shows it as the plain enum.

use std::ffi::CStr;
use std::mem::MaybeUninit;

use hal_runtime::{Error, Result};

/// A `repr(u32)` enum of the header, and what each variant means in Rust.
pub(crate) trait Enum: Copy + 'static {
    type Meaning: Copy + PartialEq;
    const NAME: &str;
    /// Each variant with its meaning, and its name with a zero byte at the end.
    const VARIANTS: &[(Self, Self::Meaning, &str)];

    fn number(self) -> u32;
}

/// Implements [`Enum`]. It does not compile unless every variant is listed. In the first form, each
/// stands for itself.
macro_rules! meanings {
    ($enum:ident: $($variant:ident),*) => {
        meanings!($enum => $enum { $($variant => $enum::$variant,)* });
    };
    ($enum:ident => $meaning:ty { $($variant:ident => $value:expr,)* }) => {
        impl $crate::boundary::Enum for $enum {
            type Meaning = $meaning;
            const NAME: &str = stringify!($enum);
            const VARIANTS: &[(Self, $meaning, &str)] =
                &[$((Self::$variant, $value, concat!(stringify!($variant), "\0"))),*];

            #[inline]
            fn number(self) -> u32 {
                match self { $(Self::$variant)|* => self as u32 }
            }
        }
    };
}

/// # Safety
/// `raw` holds a number.
#[inline(always)]
unsafe fn find<E: Enum>(raw: MaybeUninit<E>) -> Result<(E, E::Meaning, &'static str)> {
    const { assert!(size_of::<E>() == size_of::<u32>()) };
    // SAFETY: it is as large as a `u32`, and initialised.
    let number = unsafe { std::mem::transmute_copy::<_, u32>(&raw) };
    let found = E::VARIANTS.iter().find(|(variant, ..)| variant.number() == number);
    found.copied().ok_or_else(|| unknown(E::NAME, number))
}

/// # Safety
/// `raw` holds a number.
#[inline(always)]
pub(crate) unsafe fn decode<E: Enum>(raw: MaybeUninit<E>) -> Result<E::Meaning> {
    // SAFETY: the caller's promise.
    unsafe { find(raw) }.map(|(_, meaning, _)| meaning)
}

/// # Safety
/// `raw` holds a number.
pub(crate) unsafe fn name<E: Enum>(raw: MaybeUninit<E>) -> Option<&'static CStr> {
    // SAFETY: the caller's promise.
    let (.., name) = unsafe { find(raw) }.ok()?;
    CStr::from_bytes_with_nul(name.as_bytes()).ok()
}

#[cold]
fn unknown(name: &str, number: u32) -> Error {
    Error::invalid(format!("{number} is no value of {name}"))
}

/// Fails only if the Rust enum has gained a variant that the header lacks.
pub(crate) fn encode<E: Enum>(meaning: E::Meaning) -> Result<E> {
    let found = E::VARIANTS.iter().find(|(_, other, _)| *other == meaning);
    let missing = || Error::unsupported(format!("{} has no name for the answer", E::NAME));
    found.map(|(variant, ..)| *variant).ok_or_else(missing)
}

/// Refuses bits that are not among `known`, so that they can be given a meaning later.
pub(crate) fn check_flags(flags: u32, known: u32) -> Result<()> {
    match flags & !known {
        0 => Ok(()),
        other => Err(Error::invalid(format!("the flags {other:#x} mean nothing here"))),
    }
}

/// Refuses a reserved field that is set, so that it can be given a meaning later.
#[inline(always)]
pub(crate) fn check_reserved(reserved: u64) -> Result<()> {
    #[cold]
    fn refusal() -> Error {
        Error::invalid("a reserved field is not 0")
    }
    if reserved == 0 { Ok(()) } else { Err(refusal()) }
}
