//! The code of a module, before it is loaded on a device.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::{Mutex, MutexGuard, PoisonError};

use hal_runtime::{CodePath, Constant, Error, Format, ModuleSource, Result};

use crate::boundary::{self, array, call, convert_all, create, decode, null, text};
use crate::status::hal_status_t;

/// Named kernels in one or more formats, which any device can load. A change affects only later
/// loads, and a mistake in it may be reported by the load.
pub struct hal_source_t(Mutex<ModuleSource>);

impl hal_source_t {
    pub(crate) fn new(source: ModuleSource) -> Self {
        Self(Mutex::new(source))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, ModuleSource> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn edit(&self, change: impl FnOnce(ModuleSource) -> ModuleSource) -> Result<()> {
        let mut source = self.lock();
        *source = change(std::mem::replace(&mut source, ModuleSource::new("", [])));
        Ok(())
    }
}

/// A language or a binary form of kernels.
#[repr(u32)]
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum hal_format_t {
    /// The library's dialect of WGSL, for signatures that are written by hand.
    HAL_FORMAT_WGSL_DIALECT = 0,
    /// OpenCL C.
    HAL_FORMAT_OPENCL_C = 1,
    /// An object that is compiled for one Ascend product's vector cores.
    HAL_FORMAT_ASCEND_BINARY = 2,
    /// The same for its cube cores.
    HAL_FORMAT_ASCEND_CUBE_BINARY = 3,
}

meanings!(hal_format_t => Format {
    HAL_FORMAT_WGSL_DIALECT => Format::WGSL,
    HAL_FORMAT_OPENCL_C => Format::OPENCL_C,
    HAL_FORMAT_ASCEND_BINARY => Format::ASCEND_BINARY,
    HAL_FORMAT_ASCEND_CUBE_BINARY => hal_runtime::acl::CUBE_BINARY,
});

/// Where a kernel's code comes from. A device takes the first of these that the kernel has.
#[repr(u32)]
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum hal_code_path_t {
    /// Code in the backend's own format, such as OpenCL C.
    HAL_CODE_PATH_NATIVE = 0,
    /// The WGSL, compiled for the device.
    HAL_CODE_PATH_WGSL = 1,
    /// The WGSL on the host, with the arguments copied both ways.
    HAL_CODE_PATH_FALLBACK = 2,
}

meanings!(hal_code_path_t => CodePath {
    HAL_CODE_PATH_NATIVE => CodePath::Native,
    HAL_CODE_PATH_WGSL => CodePath::Wgsl,
    HAL_CODE_PATH_FALLBACK => CodePath::Fallback,
});

/// The type of a constant.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum hal_constant_type_t {
    /// A `bool`.
    HAL_CONSTANT_BOOL = 0,
    /// A `uint32_t`.
    HAL_CONSTANT_U32 = 1,
    /// An `int32_t`.
    HAL_CONSTANT_I32 = 2,
    /// A finite `float`.
    HAL_CONSTANT_F32 = 3,
}

meanings!(hal_constant_type_t: HAL_CONSTANT_BOOL, HAL_CONSTANT_U32, HAL_CONSTANT_I32, HAL_CONSTANT_F32);

impl hal_constant_type_t {
    /// # Safety
    /// `value` points to a value of this type.
    unsafe fn read(self, value: *const c_void) -> Constant {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::HAL_CONSTANT_BOOL => Constant::Bool(value.cast::<u8>().read() != 0),
                Self::HAL_CONSTANT_U32 => Constant::U32(value.cast::<u32>().read_unaligned()),
                Self::HAL_CONSTANT_I32 => Constant::I32(value.cast::<i32>().read_unaligned()),
                Self::HAL_CONSTANT_F32 => Constant::F32(value.cast::<f32>().read_unaligned()),
            }
        }
    }
}

/// Makes a source from standard WGSL, as written for wgpu or a browser, which runs on every device.
/// Each compute entry point is a kernel, whose parameters are the bindings that it uses, in the
/// order of group and binding. `name` is the file name in errors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_source_create_wgsl(
    name: *const c_char,
    wgsl: *const c_char,
    source: Option<&mut *mut hal_source_t>,
) -> hal_status_t {
    create(source, || {
        // SAFETY: both are null or strings.
        unsafe { hal_runtime::wgsl(text(name, "name")?, text(wgsl, "wgsl")?) }
            .map(hal_source_t::new)
    })
}

/// Adds a reference to a source.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_source_retain(source: *const hal_source_t) {
    // SAFETY: it is null or a live handle.
    unsafe { boundary::retain(source) }
}

/// Gives up a reference to a source. The modules that were loaded from it stay usable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_source_release(source: *mut hal_source_t) {
    // SAFETY: it is null or a reference that the caller gives up.
    unsafe { boundary::release(source) }
}

/// Specialises the source. In standard WGSL this sets the override of that name, or of that `@id`
/// in decimal. `value` points to a value of that type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_source_set_constant(
    source: Option<&hal_source_t>,
    name: *const c_char,
    constant_type: MaybeUninit<hal_constant_type_t>,
    value: *const c_void,
) -> hal_status_t {
    call(|| {
        // SAFETY: C passes null or a string, and a number.
        let (name, constant_type) = unsafe { (text(name, "name")?, decode(constant_type)?) };
        if value.is_null() {
            return Err(null("value"));
        }
        // SAFETY: `value` points to a value of that type.
        let constant = unsafe { constant_type.read(value) };
        need!(source).edit(|source| source.constant(name, constant))
    })
}

/// Adds `size` bytes of code for the named kernels, or for all if `kernel_count` is 0. Text has no
/// zero byte at its end. Nothing checks the bounds in OpenCL C or a binary, so such a kernel must
/// touch only its arguments, in bounds and with the declared access.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_source_add_code(
    source: Option<&hal_source_t>,
    format: MaybeUninit<hal_format_t>,
    code: *const c_void,
    size: usize,
    kernels: *const *const c_char,
    kernel_count: usize,
) -> hal_status_t {
    // SAFETY: the arrays have their sizes, each name is null or a string, and the caller vouches for
    // the code.
    call(|| unsafe {
        let (format, code) = (decode(format)?, array(code.cast(), size, "code")?);
        let kernels =
            convert_all(array(kernels, kernel_count, "kernels")?, |name| text(*name, "the name"))?;
        if [Format::WGSL, Format::OPENCL_C].contains(&format) {
            str::from_utf8(code)
                .map_err(|error| Error::invalid(format!("code is not UTF-8: {error}")))?;
        }
        need!(source).edit(|mut source| {
            if format == Format::WGSL {
                source = source.fallback(hal_runtime::host::Host);
            }
            match &kernels[..] {
                [] => source.unchecked_code(format, code),
                kernels => source.unchecked_code_for(kernels, format, code),
            }
        })
    })
}

/// Sets the compiler's options for the code in one format, such as "-D TILE=16" for OpenCL C.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_source_set_build_options(
    source: Option<&hal_source_t>,
    format: MaybeUninit<hal_format_t>,
    options: *const c_char,
) -> hal_status_t {
    // SAFETY: C passes a number, and null or a string. The caller vouches for the code so built.
    call(|| unsafe {
        let (format, options) = (decode(format)?, text(options, "options")?);
        need!(source).edit(|source| source.build_options(format, options))
    })
}

/// Declares device memory with its first contents. Each module has its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_source_add_variable(
    source: Option<&hal_source_t>,
    name: *const c_char,
    initial: *const c_void,
    size: usize,
) -> hal_status_t {
    call(|| {
        // SAFETY: `name` is null or a string, and `initial` is null or has `size` bytes.
        let (name, initial) =
            unsafe { (text(name, "name")?, array(initial.cast::<u8>(), size, "initial")?) };
        need!(source).edit(|source| source.variable(name, initial))
    })
}

/// Refuses one code path for all the kernels. A kernel that is left with none is unsupported.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_source_refuse_code_path(
    source: Option<&hal_source_t>,
    code_path: MaybeUninit<hal_code_path_t>,
) -> hal_status_t {
    call(|| {
        // SAFETY: C passes a number.
        let code_path = unsafe { decode(code_path) }?;
        need!(source).edit(|source| source.without(code_path))
    })
}

/// In checked mode, an access out of bounds in WGSL fails the stream with `HAL_ERROR_OUT_OF_BOUNDS`,
/// and the error names the kernel, the variable, the index and the line.
#[unsafe(no_mangle)]
pub extern "C" fn hal_source_set_checked(
    source: Option<&hal_source_t>,
    is_checked: bool,
) -> hal_status_t {
    call(|| need!(source).edit(|source| source.checked(is_checked)))
}

/// Has the WGSL built with no bounds checks. In every launch, each index must then be in bounds and
/// each loop must end. Call `hal_source_set_write_only`, `hal_source_set_in_place` and
/// `hal_source_set_optional` first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_source_set_trusted(source: Option<&hal_source_t>) -> hal_status_t {
    // SAFETY: the caller makes that promise.
    call(|| need!(source).edit(|source| unsafe { source.trusted() }))
}
