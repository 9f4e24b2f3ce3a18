//! The code that was chosen for one kernel, with all that its launches need to know.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use super::binding::Binding;
use super::library::Library;
use crate::error::Error;
use crate::native::{CompiledKernel, MemoryKind, ViewShape};
use crate::properties::Limits;
use crate::resource::{DeviceHandle, SharedBuild};
use crate::source::{CodePath, ParamKind, Signature};

pub(super) struct Runner {
    pub(super) compiled: Arc<CompiledKernel>,
    /// The signature as declared, if that of `compiled` has a report buffer.
    without_report: Option<Box<Signature>>,
    pub(super) path: CodePath,
    /// The device's limits, lowered to the kernel's.
    pub(super) limits: Limits,
    pub(super) group_size: Option<[u32; 3]>,
    pub(super) is_unchecked: bool,
    /// A launch whose views all bind is one kind of command for the stream's own backend.
    is_plain: bool,
    pub(super) uniforms: Vec<Uniform>,
    /// The first of the variants that take some uniforms as buffers.
    pub(super) variants: OnceLock<Box<Variant>>,
    /// By the position among the buffers.
    shapes: Vec<Option<ViewShape>>,
    // Declared after `compiled`, so that the backend's module is dropped after its kernel.
    _build: Option<Arc<SharedBuild>>,
    /// The device that runs it, which for [`CodePath::Fallback`] is not the module's.
    pub(super) device: DeviceHandle,
}

/// A parameter that takes a value or a buffer.
#[derive(Clone, Copy)]
pub(super) struct Uniform {
    /// The position among the parameters.
    pub(super) param: usize,
    /// The position among the arguments, which leave out variables.
    pub(super) arg: usize,
    pub(super) is_value: bool,
}

/// One link in a list that only grows, so that launches search it without a lock.
pub(super) struct Variant {
    /// The positions of the values that it takes as buffers.
    pub(super) buffers: Box<[usize]>,
    pub(super) runner: Arc<Runner>,
    pub(super) next: OnceLock<Box<Variant>>,
}

impl Runner {
    pub(super) fn built(
        device: &DeviceHandle,
        signature: &Signature,
        path: CodePath,
        build: &Arc<SharedBuild>,
        compiled: Arc<CompiledKernel>,
    ) -> Self {
        let (native, mut limits) = (&compiled.native, device.limits().clone());
        lower(&mut limits.max_group_items, native.max_group_items());
        lower(&mut limits.max_shared_bytes, native.max_shared_bytes());
        lower(&mut limits.max_items, native.max_items());
        lower(&mut limits.max_binding, native.max_binding());
        let mut runner = Self::new(device, signature, path, compiled, limits);
        runner._build = Some(Arc::clone(build));
        runner
    }

    /// A library makes its own launches, so the limits on the device's kernels are not its own.
    pub(super) fn library(
        device: &DeviceHandle,
        module: &str,
        signature: &Signature,
        library: Library,
    ) -> Self {
        let limits = Limits {
            max_binding: usize::MAX,
            max_items: isize::MAX as u64,
            max_groups: [u64::MAX; 3],
            max_group_size: [u32::MAX; 3],
            max_group_items: u32::MAX,
            max_shared_bytes: usize::MAX,
            ..device.limits().clone()
        };
        let compiled = CompiledKernel {
            module: module.into(),
            signature: signature.clone(),
            native: Box::new(library),
        };
        Self::new(device, signature, CodePath::Library, Arc::new(compiled), limits)
    }

    fn new(
        device: &DeviceHandle,
        signature: &Signature,
        path: CodePath,
        compiled: Arc<CompiledKernel>,
        limits: Limits,
    ) -> Self {
        let is_checked = compiled.signature.params().len() > signature.params().len();
        let slots = 0..signature.buffers().count();
        let mut shapes: Vec<_> = slots.map(|slot| compiled.native.view_shape(slot)).collect();
        if shapes.iter().all(Option::is_none) {
            shapes.clear();
        }
        Self {
            without_report: is_checked.then(|| Box::new(signature.clone())),
            path,
            limits,
            group_size: compiled.native.fixed_group_size().or(signature.fixed_group_size()),
            is_unchecked: signature.is_unchecked(),
            is_plain: path != CodePath::Library && !is_checked,
            uniforms: uniforms(signature),
            variants: OnceLock::new(),
            shapes,
            compiled,
            _build: None,
            device: device.clone(),
        }
    }

    /// The signature as callers see it.
    #[inline]
    pub(super) fn signature(&self) -> &Signature {
        self.without_report.as_deref().unwrap_or(&self.compiled.signature)
    }

    #[inline]
    pub(super) fn is_checked(&self) -> bool {
        self.without_report.is_some()
    }

    pub(super) fn as_library(&self) -> Option<&Library> {
        (&*self.compiled.native as &dyn Any).downcast_ref()
    }

    /// The same code, run for another device.
    pub(super) fn into_fallback(self) -> Self {
        Self { path: CodePath::Fallback, is_plain: false, ..self }
    }

    #[inline]
    pub(super) fn shape(&self, binding: &Binding) -> Option<ViewShape> {
        self.shapes.get(binding.slot).copied().flatten()
    }

    /// Whether a launch with these views is only commands for the stream's own backend.
    #[inline]
    pub(super) fn is_plain_with(&self, bindings: &[Binding]) -> bool {
        self.is_plain && bindings.iter().all(|binding| self.can_bind(binding))
    }

    /// Whether the kernel can use the view where it is.
    #[inline]
    pub(super) fn can_bind(&self, binding: &Binding) -> bool {
        let (view, device) = (binding.view, &self.device);
        let is_in_reach = view.kind() == MemoryKind::Device
            || device.constraints().host_bindings
            || (view.device() == device && view.place().is_some_and(|place| place.0.is_bindable()));
        is_in_reach
            && self.shape(binding).is_none_or(|ViewShape { align, multiple }| {
                view.address().is_multiple_of(align as u64) && view.size.is_multiple_of(multiple)
            })
    }

    #[cold]
    pub(super) fn name_in(&self, error: Error) -> Error {
        error.context(format_args!("kernel `{}`", self.signature().name()))
    }
}

fn lower<T: Ord + Copy>(limit: &mut T, to: Option<T>) {
    *limit = to.map_or(*limit, |to| to.min(*limit));
}

fn uniforms(signature: &Signature) -> Vec<Uniform> {
    let passed = (signature.params().iter().enumerate())
        .filter(|(_, param)| !matches!(&param.kind, ParamKind::Buffer(buffer) if buffer.variable));
    let uniforms = passed.enumerate().filter(|(_, (_, param))| param.uniform.is_some());
    uniforms
        .map(|(arg, (param, declared))| Uniform {
            param,
            arg,
            is_value: matches!(declared.kind, ParamKind::Value { .. }),
        })
        .collect()
}
