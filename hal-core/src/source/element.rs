//! The types of buffers' elements and of values, and which may stand for which.

use std::any::{TypeId, type_name};
use std::fmt;

use bytemuck::Pod;

use super::scalar::{Scalar, ScalarSet};

/// The type of a buffer's elements or of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Element {
    size: usize,
    align: usize,
    identity: Identity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Identity {
    Rust(RustType),
    Opaque,
    /// A type of the kernel's language, whose bytes from `padded_from` on are padding.
    Scalars {
        scalars: ScalarSet,
        padded_from: usize,
    },
}

/// The name is a function, because `type_name` cannot be called in a constant.
#[derive(Clone, Copy, Debug)]
struct RustType(TypeId, fn() -> &'static str);

impl PartialEq for RustType {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for RustType {}

impl std::hash::Hash for RustType {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl Element {
    /// Programs often pad a uniform's struct to a multiple of this, whatever WGSL asks for.
    const CUSTOMARY_PADDING: usize = 16;

    /// A Rust type. Only that type, or plain bytes, binds to it.
    pub const fn of<T: Pod>() -> Self {
        let identity = Identity::Rust(RustType(TypeId::of::<T>(), type_name::<T>));
        Self { size: size_of::<T>(), align: align_of::<T>(), identity }
    }

    /// A type known at run time. Any Rust type of that size binds to it.
    pub fn opaque(size: usize, align: usize) -> Self {
        Self { size, align, identity: Identity::Opaque }
    }

    /// A type of the kernel's language, such as a WGSL vector or struct, aligned for the widest of
    /// its scalars.
    ///
    /// A buffer binds to it if the size of its elements divides this size or is a multiple of it.
    /// A value binds if it has this size, or padding up to the next multiple of 16 bytes. Numbers,
    /// and arrays of up to 16 numbers, must also be among the scalars. A `bf16` is no `f16`.
    ///
    /// ```
    /// use hal_core::Element;
    /// use hal_core::backend::Scalar;
    ///
    /// let vec3f = Element::made_of(16, [Scalar::F32]).padded_from(12);
    /// assert!(Element::of::<f32>().fits(&vec3f) && Element::of::<[f32; 4]>().fits(&vec3f));
    /// assert!(!Element::of::<u32>().fits(&vec3f) && !Element::of::<[f32; 3]>().fits(&vec3f));
    /// ```
    pub fn made_of(size: usize, scalars: impl IntoIterator<Item = Scalar>) -> Self {
        let scalars: ScalarSet = scalars.into_iter().collect();
        let identity = Identity::Scalars { scalars, padded_from: size };
        Self { size, align: scalars.widest(), identity }
    }

    /// Says that the bytes from `offset` on are padding, which a value may leave out. It affects
    /// only a type from [`Self::made_of`].
    pub fn padded_from(mut self, offset: usize) -> Self {
        if let Identity::Scalars { padded_from, .. } = &mut self.identity {
            *padded_from = offset.min(self.size);
        }
        self
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The alignment in bytes.
    pub fn align(&self) -> usize {
        self.align
    }

    /// Whether this is the Rust type `T`.
    #[inline]
    pub fn is<T: 'static>(&self) -> bool {
        matches!(self.identity, Identity::Rust(rust) if rust.0 == TypeId::of::<T>())
    }

    /// Whether elements of this type can stand where `declared` is expected.
    #[inline]
    pub fn fits(&self, declared: &Self) -> bool {
        match (&self.identity, &declared.identity) {
            (Identity::Rust(given), Identity::Rust(expected)) => given == expected,
            (_, Identity::Scalars { scalars, .. }) => self.tiles(declared.size, *scalars),
            _ => self.size == declared.size,
        }
    }

    /// Reads `bytes`, which are a value of this type, as a `T` if a caller could have passed one.
    pub fn decode<T: Pod>(&self, bytes: &[u8]) -> Option<T> {
        self.takes_value(size_of::<T>(), Some(&Self::of::<T>())).then(|| {
            let (mut value, len) = (T::zeroed(), bytes.len().min(size_of::<T>()));
            bytemuck::bytes_of_mut(&mut value)[..len].copy_from_slice(&bytes[..len]);
            value
        })
    }

    /// Whether a value of `size` bytes binds to this type. `given` is `None` for plain bytes.
    #[inline]
    pub(crate) fn takes_value(&self, size: usize, given: Option<&Self>) -> bool {
        match self.identity {
            Identity::Scalars { scalars, padded_from } => {
                let most = self.size.checked_next_multiple_of(Self::CUSTOMARY_PADDING);
                (padded_from..=most.unwrap_or(self.size)).contains(&size)
                    && given.is_none_or(|given| given.may_be_made_of(scalars))
            }
            _ => size == self.size && given.is_none_or(|given| given.fits(self)),
        }
    }

    /// The smallest part of it that a view may end after.
    pub(super) fn unit(self) -> Self {
        match self.identity {
            Identity::Scalars { scalars, .. } => {
                Self { size: scalars.narrowest(), ..self }.padded_from(usize::MAX)
            }
            _ => self,
        }
    }

    pub(super) fn is_valid(&self) -> bool {
        // The unit of a struct is aligned for a scalar that may be wider than itself.
        let is_whole = matches!(self.identity, Identity::Scalars { .. })
            || self.size.is_multiple_of(self.align);
        self.size > 0 && self.align.is_power_of_two() && is_whole
    }

    /// Whether an array of this type can be an array of a type of `size` bytes of `scalars`.
    fn tiles(&self, size: usize, scalars: ScalarSet) -> bool {
        let is_commensurate = self.size == size
            || self.size.is_multiple_of(size)
            || (size.is_multiple_of(self.size) && self.size >= scalars.narrowest());
        is_commensurate && self.may_be_made_of(scalars)
    }

    fn may_be_made_of(&self, scalars: ScalarSet) -> bool {
        match self.identity {
            Identity::Rust(RustType(id, name)) => {
                scalars.admits(id, self.size, self.align)
                    && !(self.align == 2 && scalars.contains(Scalar::F16) && is_bf16(name()))
            }
            _ => true,
        }
    }
}

/// Whether a type of that name is a `bf16` or an array of them, whose bits would be misread as
/// `f16`. Only the name tells, since each crate that has such a type defines its own.
fn is_bf16(name: &str) -> bool {
    let element = name.split_once(';').map_or(name, |(element, _)| element);
    element.ends_with("::bf16")
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.identity {
            Identity::Rust(RustType(_, name)) => f.write_str(name()),
            Identity::Opaque => write!(f, "a type of {} bytes", self.size),
            Identity::Scalars { scalars, .. } if scalars.narrowest() == self.size => scalars.fmt(f),
            Identity::Scalars { scalars, .. } => {
                write!(f, "a type of {} bytes made of {scalars}", self.size)
            }
        }
    }
}
