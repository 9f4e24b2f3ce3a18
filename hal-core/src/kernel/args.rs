//! The arguments of a launch.

use std::fmt;

use bytemuck::Pod;

use crate::memory::Buffer;
use crate::resource::View;
use crate::source::Element;

/// One argument of a launch, for lists that are built at run time.
///
/// ```
/// use hal_core::Arg;
///
/// let shape = [2u32, 3, 4];
/// let args = vec![Arg::absent(), Arg::value(&shape), Arg::bytes(&[0; 8])];
/// ```
#[derive(Clone, Copy)]
pub struct Arg<'a>(pub(crate) Passed<'a>);

#[derive(Clone, Copy)]
pub(crate) enum Passed<'a> {
    /// The element is `None` for plain bytes, which bind to a parameter of any type.
    Buffer(&'a View, Option<&'static Element>),
    Value(&'a [u8], Option<&'static Element>),
    Absent,
}

/// Gives each type a static `Element`, so that an argument need only point to it.
trait HasElement {
    const ELEMENT: &'static Element;
}

impl<T: Pod> HasElement for T {
    const ELEMENT: &'static Element = &Element::of::<T>();
}

impl<'a> Arg<'a> {
    /// A buffer. A buffer of bytes binds to a parameter of any type.
    #[inline]
    pub fn buffer<T: Pod>(buffer: &'a Buffer<T>) -> Self {
        Self(Passed::Buffer(&buffer.view, Some(T::ELEMENT).filter(|element| !element.is::<u8>())))
    }

    /// Nothing, for an optional buffer.
    pub fn absent() -> Self {
        Self(Passed::Absent)
    }

    /// A value of the parameter's type.
    #[inline]
    pub fn value<T: Pod>(value: &'a T) -> Self {
        Self(Passed::Value(bytemuck::bytes_of(value), Some(T::ELEMENT)))
    }

    /// A value as bytes, for a parameter of any type of that size.
    pub fn bytes(bytes: &'a [u8]) -> Self {
        Self(Passed::Value(bytes, None))
    }
}

impl fmt::Debug for Arg<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Passed::Buffer(_, Some(element)) => write!(f, "a buffer of {element}"),
            Passed::Buffer(_, None) => f.write_str("a buffer of bytes"),
            Passed::Value(_, Some(element)) => write!(f, "a value of {element}"),
            Passed::Value(bytes, None) => write!(f, "a value of {} bytes", bytes.len()),
            Passed::Absent => f.write_str("nothing"),
        }
    }
}

/// What can stand in a tuple of arguments: buffers, optional buffers, numbers, arrays, and any
/// other plain data inside [`Value`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a kernel argument",
    note = "cast a `usize` or a `bool` to the signature's type, wrap a struct or an `f16` in `Value`, \
            and upload a slice to a `Buffer`"
)]
pub trait AsArg {
    /// The argument.
    fn as_arg(&self) -> Arg<'_>;
}

/// Passes any plain data, such as a struct of shapes and strides, by value.
#[derive(Clone, Copy, Debug)]
pub struct Value<T>(pub T);

impl<T: Pod> AsArg for Value<T> {
    #[inline]
    fn as_arg(&self) -> Arg<'_> {
        Arg::value(&self.0)
    }
}

impl<T: Pod> AsArg for Buffer<T> {
    #[inline]
    fn as_arg(&self) -> Arg<'_> {
        Arg::buffer(self)
    }
}

impl<A: AsArg> AsArg for &A {
    #[inline]
    fn as_arg(&self) -> Arg<'_> {
        (**self).as_arg()
    }
}

impl<A: AsArg> AsArg for Option<A> {
    #[inline]
    fn as_arg(&self) -> Arg<'_> {
        self.as_ref().map_or(Arg::absent(), A::as_arg)
    }
}

impl AsArg for Arg<'_> {
    #[inline]
    fn as_arg(&self) -> Arg<'_> {
        *self
    }
}

impl<T: Pod, const N: usize> AsArg for [T; N] {
    #[inline]
    fn as_arg(&self) -> Arg<'_> {
        Arg::value(self)
    }
}

macro_rules! numbers_as_args {
    ($($number:ty)*) => {$(
        impl AsArg for $number {
            #[inline]
            fn as_arg(&self) -> Arg<'_> {
                Arg::value(self)
            }
        }
    )*};
}
numbers_as_args!(u8 u16 u32 u64 i8 i16 i32 i64 f32 f64);

/// All arguments of a launch, in the signature's order and without its variables: a tuple of up
/// to twelve [`AsArg`], one buffer, or a slice of [`Arg`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of kernel arguments",
    note = "pass a tuple of up to twelve, such as `(&x, 2.0f32)`, or a slice of `Arg`"
)]
pub trait Args {
    /// Calls `consume` with the arguments.
    fn with_slice<R>(&self, consume: impl FnOnce(&[Arg<'_>]) -> R) -> R;
}

impl Args for [Arg<'_>] {
    #[inline]
    fn with_slice<R>(&self, consume: impl FnOnce(&[Arg<'_>]) -> R) -> R {
        consume(self)
    }
}

impl<const N: usize> Args for [Arg<'_>; N] {
    #[inline]
    fn with_slice<R>(&self, consume: impl FnOnce(&[Arg<'_>]) -> R) -> R {
        consume(self)
    }
}

impl Args for Vec<Arg<'_>> {
    #[inline]
    fn with_slice<R>(&self, consume: impl FnOnce(&[Arg<'_>]) -> R) -> R {
        consume(self)
    }
}

impl<T: Pod> Args for Buffer<T> {
    #[inline]
    fn with_slice<R>(&self, consume: impl FnOnce(&[Arg<'_>]) -> R) -> R {
        consume(&[Arg::buffer(self)])
    }
}

impl<A: Args + ?Sized> Args for &A {
    #[inline]
    fn with_slice<R>(&self, consume: impl FnOnce(&[Arg<'_>]) -> R) -> R {
        (**self).with_slice(consume)
    }
}

macro_rules! tuples_as_args {
    (@one $($name:ident)*) => {
        impl<$($name: AsArg),*> Args for ($($name,)*) {
            #[inline]
            #[allow(non_snake_case, reason = "the type parameters name the fields")]
            fn with_slice<R>(&self, consume: impl FnOnce(&[Arg<'_>]) -> R) -> R {
                let ($($name,)*) = self;
                consume(&[$($name.as_arg()),*])
            }
        }
    };
    () => { tuples_as_args!(@one); };
    ($first:ident $($rest:ident)*) => {
        tuples_as_args!(@one $first $($rest)*);
        tuples_as_args!($($rest)*);
    };
}
tuples_as_args!(A B C D E F G H I J K L);
