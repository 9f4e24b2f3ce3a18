//! Prints kernels, holds them to the device's limits, and has the driver build them.

use std::ffi::CString;
use std::sync::Arc;

use hal_core::{Error, Result};
use hal_wgsl::front::{Entry, Variant};
use hal_wgsl::opencl::{File, Interface, Target};
use ocl::ffi;

use crate::context::Context;
use crate::driver::info::query;
use crate::driver::object::{ClProgram, Owned};
use crate::module::compile::Compilation;
use crate::module::footprint;
use crate::module::instance::Instances;
use crate::module::{options, source};

/// PoCL starts each `local` array at a multiple of this, and does not count the gaps.
const POCL_LOCAL_ALIGNMENT: u64 = 128;

/// One variant of a kernel, ready to launch.
pub(super) struct Built {
    pub(super) variant: Variant,
    pub(super) interface: Interface,
    pub(super) instances: Instances,
    /// The items whose private memory fits in a group.
    pub(super) max_group_items: u32,
    /// What the array that `SHARED_BYTES` sizes could grow to, if this variant has the least.
    pub(super) max_shared_bytes: usize,
}

/// Kernels that go to the driver as one program, since much of a build's time is fixed.
pub(super) struct Batch<'a> {
    context: &'a Context,
    file: File,
    kernels: Vec<Printed<'a>>,
}

struct Printed<'a> {
    name: &'a str,
    variant: Variant,
    interface: Interface,
    items: u64,
    local_bytes: u64,
}

impl Printed<'_> {
    fn check(&self, what: &str, found: u64, limit: u64) -> Result<()> {
        if found <= limit {
            return Ok(());
        }
        Err(Error::too_large(format_args!("{what} of kernel `{}`", self.name), found, limit))
    }
}

impl<'a> Batch<'a> {
    pub(super) fn new(context: &'a Context, is_trusted: bool) -> Self {
        let target = match &context.hardware {
            hardware if hardware.is_pocl_cpu() => Target::Pocl,
            hardware if hardware.is_only_a_cpu() => Target::Cpu,
            _ => Target::Any,
        };
        Self { context, file: File::new(target, is_trusted), kernels: Vec::new() }
    }

    fn local_alignment(&self) -> u64 {
        if self.context.hardware.is_pocl_cpu() { POCL_LOCAL_ALIGNMENT } else { 8 }
    }

    /// Prints one variant of a kernel.
    pub(super) fn add(&mut self, name: &'a str, entry: &Entry, variant: Variant) -> Result<()> {
        let alignment = self.local_alignment();
        // Even dropping a program recurses.
        let kernel = hal_wgsl::front::compiling(entry.source_size(), || {
            let program = entry.lower(variant)?;
            let interface = self.file.add(&program)?;
            let arrays = interface.local_arrays.iter();
            Ok(Printed {
                name,
                variant,
                items: program.group_items().into(),
                local_bytes: arrays.map(|bytes| bytes.next_multiple_of(alignment)).sum(),
                interface,
            })
        })?;
        let limits = &self.context.properties.limits;
        kernel.check(
            "the number of items in a group",
            kernel.items,
            limits.max_group_items.into(),
        )?;
        for (side, limit) in variant.group_size.into_iter().zip(limits.max_group_size) {
            kernel.check("a side of a group", side.into(), limit.into())?;
        }
        kernel.check("the workgroup memory", kernel.local_bytes, limits.max_shared_bytes as u64)?;
        let length = self.file.text().len() as u64;
        kernel.check("the OpenCL C up to the end", length, source::MAX_BYTES as u64)?;
        self.kernels.push(kernel);
        Ok(())
    }

    /// The kernels, in the order in which they were added.
    pub(super) fn build(self) -> Result<Vec<Built>> {
        if self.kernels.is_empty() {
            return Ok(Vec::new());
        }
        let (context, hardware) = (self.context, &self.context.hardware);
        let group_bytes = footprint::group_bytes(context)?.unwrap_or(u64::MAX);
        for kernel @ Printed { interface, .. } in &self.kernels {
            // The last argument may need padding.
            let arguments = 8 * interface.pointers.len() + 4 * interface.words.len() + 8;
            kernel.check("the arguments", arguments as u64, hardware.parameter_bytes()? as u64)?;
            kernel.check(
                "the constant tables",
                interface.constant_bytes,
                hardware.constant_bytes()?,
            )?;
            let private = interface.private_bytes.saturating_mul(kernel.items);
            kernel.check("the private memory of a group", private, group_bytes)?;
        }

        let text = CString::new(self.file.text()).map_err(|_| Error::invalid("a NUL byte"))?;
        // No statement is deep, but a chain of values that build on each other may be long.
        let stack_bytes = (16 << 20) + 64 * text.count_bytes();
        let compilation =
            Compilation { context, text: &text, options: options::ALWAYS, stack_bytes };
        let explain = |log: &str| format!("in the OpenCL C that was made from the WGSL:\n{log}");
        let program = Arc::new(compilation.build(explain)?);

        self.kernels.iter().map(|kernel| self.finish(kernel, &program, group_bytes)).collect()
    }

    /// Holds a kernel to what the driver says of it.
    fn finish(
        &self,
        kernel: &Printed,
        program: &Arc<Owned<ClProgram>>,
        group_bytes: u64,
    ) -> Result<Built> {
        let interface = kernel.interface.clone();
        let name = CString::new(&*interface.name).map_err(|_| Error::invalid("a NUL byte"))?;
        let count = interface.pointers.len() + interface.words.len() / interface.words_per_argument;
        let instances = Instances::new(program, name, count);

        let handle = instances.create().map_err(|error| self.context.diagnose(error))?;
        let (raw, device) = (handle.raw(), self.context.hardware.raw());
        // SAFETY: the kernel and the device are alive.
        let ask = |name: u32| unsafe { query!(clGetKernelWorkGroupInfo(raw, device, name)) };
        let most = self.context.hardware.group_items(&handle)?;
        kernel.check("the number of items in a group", kernel.items, most)?;
        let used = ask(ffi::CL_KERNEL_LOCAL_MEM_SIZE).value::<u64>()?.max(kernel.local_bytes);
        let (limit, unit) =
            (self.context.properties.limits.max_shared_bytes as u64, self.local_alignment());
        kernel.check("the workgroup memory", used, limit)?;

        let max_group_items =
            u32::try_from(group_bytes / interface.private_bytes.max(1)).unwrap_or(u32::MAX);
        let sized = u64::from(kernel.variant.shared_bytes).next_multiple_of(unit);
        let max_shared_bytes = ((limit - used + sized).min(limit) / unit * unit) as usize;
        Ok(Built {
            variant: kernel.variant,
            interface,
            instances,
            max_group_items,
            max_shared_bytes,
        })
    }
}
