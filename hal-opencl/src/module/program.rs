//! A module built for one device.

use std::ffi::CString;
use std::ptr::null_mut;
use std::sync::Arc;

use hal_core::backend::{Kernel, Module};
use hal_core::{Error, ErrorKind, ModuleSource, Result, Signature};
use ocl::ffi;

use super::hidden::Layout;
use super::launch::{ClFunction, create_kernel};
use super::{check, prelude};
use crate::context::Context;
use crate::driver::info::query;
use crate::driver::object::{ClProgram, Owned};
use crate::driver::status::call;

pub(crate) struct ClModule {
    handle: Arc<Owned<ClProgram>>,
    layout: Layout,
    context: Arc<Context>,
}

impl ClModule {
    pub(crate) fn build(context: &Arc<Context>, source: &ModuleSource, code: &str) -> Result<Self> {
        let views = source.signatures().iter().map(|kernel| kernel.buffers().count());
        let layout = Layout {
            views: views.fold(1, usize::max),
            in_buffer: context.hardware.is_only_a_cpu(),
        };
        let prelude = prelude::write(source, code, layout)?;
        let text = format!("{}{}\n", prelude.text, code.trim_start_matches('\u{feff}'));
        let text = CString::new(text).map_err(|_| mismatch("the source", "it has a NUL byte"))?;
        // SAFETY: the list is one string, which ends in NUL.
        let handle = unsafe {
            Owned::create("clCreateProgramWithSource", |code| {
                ffi::clCreateProgramWithSource(context.raw(), 1, &text.as_ptr(), null_mut(), code)
            })
        }?;
        let (program, device) = (handle.raw(), context.hardware.raw());
        let options = c"-cl-kernel-arg-info".as_ptr();
        // SAFETY: the list is one device of the program's context. Without a callback it blocks.
        let built =
            unsafe { call!(clBuildProgram(program, 1, &device, options, None, null_mut())) };
        built.map_err(|error| {
            let name = ffi::CL_PROGRAM_BUILD_LOG;
            // SAFETY: the program and the device are alive.
            let log = unsafe { query!(clGetProgramBuildInfo(program, device, name)) }.text();
            let log = log.unwrap_or_else(|error| format!("there is no log: {error}"));
            error.with_log(prelude.renumber(&log))
        })?;
        Ok(Self { handle: Arc::new(handle), layout, context: Arc::clone(context) })
    }
}

fn mismatch(what: &str, how: &str) -> Error {
    Error::new(ErrorKind::Compile, format!("{what} breaks the calling convention"))
        .with_log(format!("{what}: {how}"))
}

// SAFETY: the module has no variables of its own.
unsafe impl Module for ClModule {
    fn kernel(&self, signature: &Signature) -> Result<Box<dyn Kernel>> {
        let refuse = |how: &str| mismatch(&format!("kernel `{}`", signature.name()), how);
        let program = self.handle.raw();
        // SAFETY: the program is alive.
        let names = unsafe { query!(clGetProgramInfo(program, ffi::CL_PROGRAM_KERNEL_NAMES)) };
        if !names.text()?.split(';').any(|name| name.trim() == signature.name()) {
            return Err(refuse("the source does not define it"));
        }
        let name = CString::new(signature.name()).map_err(|_| refuse("its name has a NUL byte"))?;
        let kernel = create_kernel(&self.handle, &name)?;
        let (raw, device) = (kernel.raw(), self.context.hardware.raw());
        // SAFETY: the kernel is alive.
        let count = unsafe { query!(clGetKernelInfo(raw, ffi::CL_KERNEL_NUM_ARGS)) }.value()?;
        check::compare(&kernel, count, signature).map_err(|how| refuse(&how))?;

        // SAFETY: the kernel and the device are alive.
        let ask = |name: u32| unsafe { query!(clGetKernelWorkGroupInfo(raw, device, name)) };
        let required = ask(ffi::CL_KERNEL_COMPILE_WORK_GROUP_SIZE).value::<[usize; 3]>()?;
        let fixed = signature.fixed_group_size().map(|size| size.map(|items| items as usize));
        if required != [0; 3] && Some(required) != fixed {
            return Err(refuse(&format!("its signature must fix the group size at {required:?}")));
        }
        let group_items = ask(ffi::CL_KERNEL_WORK_GROUP_SIZE).value::<usize>()?;
        let own_shared = ask(ffi::CL_KERNEL_LOCAL_MEM_SIZE).value::<u64>()?;
        let all_shared = self.context.properties.limits.max_shared_bytes as u64;
        let Some(shared_bytes) = all_shared.checked_sub(own_shared) else {
            let what = format!("the `local` memory of kernel `{}`", signature.name());
            return Err(Error::too_large(what, own_shared, all_shared));
        };
        // The launch's bytes may start at the next multiple of the largest type, a `long16`.
        let shared_bytes = shared_bytes.saturating_sub(own_shared.wrapping_neg() % 128);
        Ok(Box::new(ClFunction {
            instances: Default::default(),
            program: Arc::clone(&self.handle),
            name,
            layout: self.layout,
            max_group_items: group_items.try_into().unwrap_or(u32::MAX),
            max_shared_bytes: shared_bytes as usize,
            context: Arc::clone(&self.context),
        }))
    }
}
