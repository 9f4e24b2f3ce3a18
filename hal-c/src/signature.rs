//! Kernels' parameters: declaring them by hand, and adding what WGSL cannot say.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use hal_runtime::{Access, Element, Error, ModuleSource, Result, Signature};

use crate::boundary::{
    array, call, check_flags, check_reserved, convert_all, create, decode, text,
};
use crate::host_memory::hal_access_t;
use crate::source::hal_source_t;
use crate::status::hal_status_t;

/// How a parameter is passed.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum hal_param_kind_t {
    /// As a buffer.
    HAL_PARAM_BUFFER = 0,
    /// By value. A uniform of standard WGSL takes a buffer too.
    HAL_PARAM_VALUE = 1,
    /// It is the module's variable of the same name, so a launch passes nothing for it.
    HAL_PARAM_VARIABLE = 2,
}

meanings!(hal_param_kind_t: HAL_PARAM_BUFFER, HAL_PARAM_VALUE, HAL_PARAM_VARIABLE);

/// One parameter of a kernel.
#[repr(C)]
#[derive(Debug)]
pub struct hal_param_t {
    /// An identifier that is unique in the kernel.
    pub name: *const c_char,
    /// How it is passed.
    pub kind: MaybeUninit<hal_param_kind_t>,
    /// What the kernel does with it. It is ignored for a value.
    pub access: MaybeUninit<hal_access_t>,
    /// The bytes of the value, or of one element. A variable's elements have 1, 2, 4 or 8.
    pub size: usize,
    /// The alignment of the value or of an element, in bytes.
    pub alignment: usize,
    /// From `hal_kernel_get_param`: a `HAL_NUMBER_` flag for each type whose arrays fit a buffer
    /// here. C's buffers have no type, so a binding with typed arrays checks this. Otherwise it is 0.
    pub number_types: u32,
    /// For later versions. It is 0.
    pub reserved: [u32; 3],
}

/// A flag of `number_types`: 16-bit floats.
pub const HAL_NUMBER_F16: u32 = 1;
/// A flag of `number_types`: `float`.
pub const HAL_NUMBER_F32: u32 = 2;
/// A flag of `number_types`: `double`.
pub const HAL_NUMBER_F64: u32 = 4;
/// A flag of `number_types`: `int32_t`.
pub const HAL_NUMBER_I32: u32 = 8;
/// A flag of `number_types`: `uint32_t`.
pub const HAL_NUMBER_U32: u32 = 16;
/// A flag of `number_types`: `int64_t`.
pub const HAL_NUMBER_I64: u32 = 32;
/// A flag of `number_types`: `uint64_t`.
pub const HAL_NUMBER_U64: u32 = 64;

pub(crate) fn number_types(declared: &Element) -> u32 {
    let numbers = [
        (HAL_NUMBER_F16, Element::of::<u16>()),
        (HAL_NUMBER_F32, Element::of::<f32>()),
        (HAL_NUMBER_F64, Element::of::<f64>()),
        (HAL_NUMBER_I32, Element::of::<i32>()),
        (HAL_NUMBER_U32, Element::of::<u32>()),
        (HAL_NUMBER_I64, Element::of::<i64>()),
        (HAL_NUMBER_U64, Element::of::<u64>()),
    ];
    numbers.iter().filter(|(_, number)| number.fits(declared)).map(|(flag, _)| flag).sum()
}

/// A flag of a signature: the kernel takes shared memory, whose size each launch sets.
pub const HAL_SIGNATURE_SHARED_MEMORY: u32 = 1;

/// A kernel's name and parameters, written by hand.
#[repr(C)]
#[derive(Debug)]
pub struct hal_signature_t {
    /// The kernel's name.
    pub name: *const c_char,
    /// Its parameters in order.
    pub params: *const hal_param_t,
    /// The number of parameters.
    pub param_count: usize,
    /// The only group size that it works with, or zeros.
    pub group_size: [u32; 3],
    /// 0 or `HAL_SIGNATURE_SHARED_MEMORY`.
    pub flags: u32,
    /// For later versions. It is 0.
    pub reserved: [u64; 2],
}

impl hal_param_t {
    /// # Safety
    /// The name is null or a string, and the enums hold numbers.
    unsafe fn add_to(&self, signature: Signature) -> Result<Signature> {
        // SAFETY: the caller's promise.
        let (name, kind, access) =
            unsafe { (text(self.name, "its name")?, decode(self.kind)?, decode(self.access)) };
        self.reserved.into_iter().map(u64::from).try_for_each(check_reserved)?;
        let element = Element::opaque(self.size, self.alignment);
        Ok(match kind {
            hal_param_kind_t::HAL_PARAM_BUFFER => signature.buffer(name, element, access?),
            hal_param_kind_t::HAL_PARAM_VALUE => signature.value_of(name, element),
            hal_param_kind_t::HAL_PARAM_VARIABLE => {
                add_variable(signature, name, self.size, access?)?
            }
        })
    }
}

/// Unlike a number, an array stands for any type of its size.
fn add_variable(
    signature: Signature,
    name: &str,
    size: usize,
    access: Access,
) -> Result<Signature> {
    Ok(match size {
        1 => signature.variable::<[u8; 1]>(name, access),
        2 => signature.variable::<[u16; 1]>(name, access),
        4 => signature.variable::<[u32; 1]>(name, access),
        8 => signature.variable::<[u64; 1]>(name, access),
        _ => return Err(Error::invalid(format!("variable `{name}` has elements of {size} bytes"))),
    })
}

impl hal_signature_t {
    /// # Safety
    /// The name is null or a string, and the parameters are null or as many as it says.
    unsafe fn convert(&self) -> Result<Signature> {
        check_flags(self.flags, HAL_SIGNATURE_SHARED_MEMORY)?;
        self.reserved.into_iter().try_for_each(check_reserved)?;
        // SAFETY: the caller's promise.
        let mut signature = unsafe {
            let mut params = array(self.params, self.param_count, "params")?.iter();
            let signature = Signature::new(text(self.name, "its name")?);
            params.try_fold(signature, |signature, param| param.add_to(signature))?
        };
        if self.group_size != [0; 3] {
            signature = signature.group_size_3d(self.group_size);
        }
        Ok(if self.flags == 0 { signature } else { signature.shared_memory() })
    }
}

/// Makes a source with `count` kernels and no code yet, for `hal_source_add_code`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_source_create(
    name: *const c_char,
    signatures: *const hal_signature_t,
    count: usize,
    source: Option<&mut *mut hal_source_t>,
) -> hal_status_t {
    // SAFETY: `name` is null or a string, and the array has `count` valid entries.
    create(source, || unsafe {
        let signatures = convert_all(array(signatures, count, "signatures")?, |it| it.convert())?;
        Ok(hal_source_t::new(ModuleSource::new(text(name, "name")?, signatures)))
    })
}

/// # Safety
/// `kernel` and each of `params` is null or a string.
unsafe fn refine<const N: usize>(
    source: Option<&hal_source_t>,
    kernel: *const c_char,
    params: [*const c_char; N],
    change: impl FnOnce(Signature, &[&str]) -> Signature,
) -> hal_status_t {
    call(|| {
        // SAFETY: the caller's promise.
        let (kernel, params) = unsafe {
            (text(kernel, "kernel")?, convert_all(&params, |name| text(*name, "the parameter"))?)
        };
        need!(source).edit(|source| source.refine(kernel, |signature| change(signature, &params)))
    })
}

/// Says that the old contents of a kernel's output do not matter. Like the next two calls, it must
/// come before code is added for that kernel.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_source_set_write_only(
    source: Option<&hal_source_t>,
    kernel: *const c_char,
    output: *const c_char,
) -> hal_status_t {
    // SAFETY: the names are null or strings.
    unsafe { refine(source, kernel, [output], |signature, names| signature.write_only(names[0])) }
}

/// Lets a launch pass the very same view as a kernel's `output` and as its `input`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_source_set_in_place(
    source: Option<&hal_source_t>,
    kernel: *const c_char,
    output: *const c_char,
    input: *const c_char,
) -> hal_status_t {
    // SAFETY: the names are null or strings.
    unsafe {
        refine(source, kernel, [output, input], |signature, names| {
            signature.in_place(names[0], names[1])
        })
    }
}

/// Lets a launch leave out one of a kernel's buffers. The kernel then sees no elements.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_source_set_optional(
    source: Option<&hal_source_t>,
    kernel: *const c_char,
    buffer: *const c_char,
) -> hal_status_t {
    // SAFETY: the names are null or strings.
    unsafe {
        refine(source, kernel, [buffer], |signature, names| signature.optional_named(names[0]))
    }
}
