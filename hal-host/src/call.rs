//! What a host kernel is given.

use std::any::type_name;

use bytemuck::Pod;
use hal_core::backend::{Launch, Param, ParamKind, Span};
use hal_core::{Constant, Element, Error, ErrorKind, Result};

use crate::memory::bytes;

/// One launch of a host kernel: its grid, and its arguments to take in the signature's order.
///
/// Each argument can be taken once, which is what makes the mutable slices safe. An absent
/// buffer is an empty slice, and a variable is taken like any buffer.
pub struct Call<'a> {
    launch: &'a Launch,
    constants: &'a [(String, Constant)],
    params: std::slice::Iter<'a, Param>,
    buffers: std::slice::Iter<'a, Option<Span>>,
}

impl<'a> Call<'a> {
    /// # Safety
    /// For `'a`, the launch's memory is alive and nothing else conflicts with its declared access.
    pub(crate) unsafe fn new(launch: &'a Launch, constants: &'a [(String, Constant)]) -> Self {
        let (params, buffers) = (launch.signature().params().iter(), launch.buffers().iter());
        Self { launch, constants, params, buffers }
    }

    /// The next argument, a read buffer. An input that may be an output too is taken with
    /// [`Self::input_unless_in_place`].
    pub fn input<T: Pod>(&mut self) -> Result<&'a [T]> {
        let input = self.input_unless_in_place()?;
        input.ok_or_else(|| Error::invalid("the input is in place; use `input_unless_in_place`"))
    }

    /// The next argument, a read buffer, or `None` if its elements are the output's.
    pub fn input_unless_in_place<T: Pod>(&mut self) -> Result<Option<&'a [T]>> {
        let Some(span) = self.next_buffer::<T>(false)? else { return Ok(Some(&[])) };
        let mut buffers = self.launch.signature().buffers().zip(self.launch.buffers());
        if buffers.any(|((.., buffer), other)| buffer.access.writes() && *other == Some(span)) {
            return Ok(None);
        }
        // SAFETY: a written argument overlaps an input only by being the same span, and none is.
        let elements = bytemuck::try_cast_slice(unsafe { &*bytes(span)? });
        elements.map(Some).map_err(misfit::<T>)
    }

    /// The next argument, a written buffer.
    pub fn output<T: Pod>(&mut self) -> Result<&'a mut [T]> {
        let Some(span) = self.next_buffer::<T>(true)? else { return Ok(&mut []) };
        // SAFETY: it is taken once and overlaps no other argument, but for an in-place input,
        // which is never handed out.
        bytemuck::try_cast_slice_mut(unsafe { &mut *bytes(span)? }).map_err(misfit::<T>)
    }

    /// The next argument, a value.
    pub fn value<T: Pod>(&mut self) -> Result<T> {
        let (param, _) = self.next_param()?;
        match param.kind {
            ParamKind::Value { offset } => {
                let bytes = self.launch.values().get(offset..offset + param.element.size());
                let bytes = bytes.unwrap_or_default();
                if Element::of::<T>().is::<u8>() {
                    return bytemuck::try_pod_read_unaligned(bytes).map_err(misfit::<T>);
                }
                param.element.decode(bytes).ok_or_else(|| other_type::<T>(param))
            }
            ParamKind::Buffer(_) => Err(Error::invalid(format!("`{}` is not a value", param.name))),
        }
    }

    /// The module's constant of that name, as `u32`, `i32`, `f32` or `bool`.
    pub fn constant<T: TryFrom<Constant>>(&self, name: &str) -> Result<T> {
        let found = self.constants.iter().find(|(known, _)| known == name);
        found.and_then(|(_, value)| T::try_from(*value).ok()).ok_or_else(|| {
            let message = format!("the module has no constant `{name}` of {}", type_name::<T>());
            Error::new(ErrorKind::NotFound, message)
        })
    }

    /// The items on each axis of the grid.
    pub fn items(&self) -> [usize; 3] {
        self.launch.items.map(|items| items as usize)
    }

    /// The groups on each axis of the grid.
    pub fn groups(&self) -> [usize; 3] {
        self.launch.groups.map(|groups| groups as usize)
    }

    /// The items on each axis of a group.
    pub fn group_size(&self) -> [usize; 3] {
        self.launch.group_size.map(|items| items as usize)
    }

    /// The shared bytes asked for each group. A host kernel provides its own scratch memory.
    pub fn shared_bytes(&self) -> usize {
        self.launch.shared_bytes
    }

    /// The next parameter, with its span if it is a buffer. Both are consumed before anything can
    /// fail, so a kernel that ignores an error never gets a span under another's access.
    fn next_param(&mut self) -> Result<(&'a Param, Option<Span>)> {
        let next = self.params.next();
        let param =
            next.ok_or_else(|| Error::invalid("the kernel took more arguments than it has"))?;
        let span = match param.kind {
            ParamKind::Buffer(_) => self.buffers.next().copied().flatten(),
            ParamKind::Value { .. } => None,
        };
        Ok((param, span))
    }

    fn next_buffer<T: Pod>(&mut self, writes: bool) -> Result<Option<Span>> {
        let asked = Element::of::<T>();
        match self.next_param()? {
            (param, _) if !asked.is::<u8>() && !asked.fits(&param.element) => {
                Err(other_type::<T>(param))
            }
            (Param { kind: ParamKind::Buffer(buffer), .. }, span)
                if buffer.access.writes() == writes =>
            {
                Ok(span)
            }
            (param, _) => {
                let role = if writes { "an output" } else { "an input" };
                Err(Error::invalid(format!("`{}` is not {role}", param.name)))
            }
        }
    }
}

fn other_type<T>(param: &Param) -> Error {
    Error::invalid(format!("`{}` holds {}, not {}", param.name, param.element, type_name::<T>()))
}

fn misfit<T>(cause: bytemuck::PodCastError) -> Error {
    Error::new(ErrorKind::Misaligned, format!("the argument is not {}: {cause}", type_name::<T>()))
}
