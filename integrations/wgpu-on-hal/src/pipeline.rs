//! Compute pipelines: a kernel, and where in the layout each of its arguments comes from.

use std::sync::Arc;

use hal_runtime::{Constant, Error, KernelHandle, Result};
use hal_wgsl::front::{BindingInfo, EntryInfo, Scalar};
use wgpu::custom::{ComputePipelineInterface, DispatchBindGroupLayout};
use wgpu::{Limits, ShaderStages};

use crate::context::Context;
use crate::error::require;
use crate::layout::{GroupLayout, PipelineLayout, Slot, check_limit};
use crate::object::Object;
use crate::shader::ShaderModule;

pub(crate) struct Pipeline {
    pub(crate) kernel: KernelHandle,
    pub(crate) layout: Arc<PipelineLayout>,
    /// The kernel's buffers, in order.
    pub(crate) params: Vec<Param>,
    /// The bytes of the kernel's last argument, or 0 if it uses no immediate data.
    pub(crate) immediate_size: usize,
}

pub(crate) struct Param {
    pub(crate) group: usize,
    /// The position among the group's slots.
    pub(crate) slot: usize,
    pub(crate) variable: BindingInfo,
}

impl Pipeline {
    pub(crate) fn new(
        context: &Context,
        desc: &wgpu::ComputePipelineDescriptor<'_>,
    ) -> Result<Self> {
        let module = desc.module.as_custom::<ShaderModule>();
        let shader = context.get(module.map(|module| &module.object))?;
        let entry = shader.entry(desc.entry_point)?;
        require!(desc.cache.is_none(), "the pipeline cache is invalid");
        let layout = match desc.layout {
            Some(layout) => Arc::clone(context.get::<PipelineLayout>(layout.as_custom())?),
            None => Arc::new(PipelineLayout::derived(context, entry)?),
        };

        let (mut params, mut immediate_size) = (Vec::new(), 0);
        for variable in &entry.bindings {
            let name = &variable.name;
            if let Some(place) = variable.place {
                let param = Param::new(&layout, place, variable);
                params.push(param.map_err(|it| it.context(format_args!("`{name}` at {place:?}")))?);
            } else {
                require!(layout.immediate_size > 0, "the layout has no immediates for `{name}`");
                immediate_size = variable.layout.data_end() as usize;
            }
        }

        let mut source = shader.source(entry);
        for &(key, value) in desc.compilation_options.constants {
            source = source.constant(key, constant(entry, key, value)?);
        }
        let kernel = context.device.load(&source)?.kernel(&entry.name)?;
        check_group_size(kernel.fixed_group_size().unwrap_or([1; 3]), context.limits())?;
        Ok(Self { kernel, layout, params, immediate_size })
    }
}

impl Param {
    fn new(layout: &PipelineLayout, place: (u32, u32), variable: &BindingInfo) -> Result<Self> {
        let (group, binding) = (place.0 as usize, place.1);
        let Some(slot) = layout.groups.get(group).and_then(|it| it.position(binding)) else {
            return Err(Error::invalid("the layout has no such binding"));
        };
        let (given, needed) =
            (layout.groups[group].slots[slot], Slot::of_variable(binding, variable));
        require!(given.visibility.contains(ShaderStages::COMPUTE), "it is not visible to compute");
        require!(given.ty == needed.ty, "it is {:?}, and the layout has {:?}", needed.ty, given.ty);
        if let (Some(given), Some(needed)) = (given.min_size, needed.min_size) {
            require!(given >= needed, "it needs {needed} bytes, and min_binding_size is {given}");
        }
        Ok(Self { group, slot, variable: variable.clone() })
    }
}

/// Converts a value for an override as WebGPU does.
fn constant(entry: &EntryInfo, key: &str, value: f64) -> Result<Constant> {
    let declared = entry
        .overrides
        .iter()
        .find(|it| it.name == key || it.id.is_some_and(|id| key.parse() == Ok(id)));
    // The override of another entry point has no effect, and 0 fits any type. If the module has no
    // such override at all, the layer says so.
    let Some(declared) = declared else { return Ok(Constant::U32(0)) };
    require!(declared.id.is_none() || declared.name != key, "{key:?} must be set by its `@id`");
    let (whole, rounded) = (value.trunc(), value as f32);
    let converted = match declared.scalar {
        Scalar::Bool => Some(Constant::Bool(value != 0.0 && !value.is_nan())),
        Scalar::F16 | Scalar::F32 => rounded.is_finite().then_some(rounded.into()),
        // The layer's constants have 32 bits, and a wide override must not lose any.
        Scalar::F64 if f64::from(rounded) == value => rounded.is_finite().then_some(rounded.into()),
        Scalar::F64 if whole != value => None,
        _ if f64::from(whole as i32) == whole => Some((whole as i32).into()),
        _ => (f64::from(whole as u32) == whole).then_some((whole as u32).into()),
    };
    let scalar = declared.scalar.name();
    converted.ok_or_else(|| {
        Error::invalid(format!("the override {key:?} is {scalar}, and cannot be given {value}"))
    })
}

fn check_group_size(size: [u32; 3], limits: &Limits) -> Result<()> {
    let [x, y, z] = size.map(|side| side as usize);
    check_limit(x, "max_compute_workgroup_size_x", limits.max_compute_workgroup_size_x)?;
    check_limit(y, "max_compute_workgroup_size_y", limits.max_compute_workgroup_size_y)?;
    check_limit(z, "max_compute_workgroup_size_z", limits.max_compute_workgroup_size_z)?;
    let most = limits.max_compute_invocations_per_workgroup;
    check_limit(
        x.saturating_mul(y).saturating_mul(z),
        "max_compute_invocations_per_workgroup",
        most,
    )
}

impl ComputePipelineInterface for Object<Pipeline> {
    fn get_bind_group_layout(&self, index: u32) -> DispatchBindGroupLayout {
        let (context, call) = (&self.context, "ComputePipeline::get_bind_group_layout");
        DispatchBindGroupLayout::custom(Object::<GroupLayout>::new(context, call, None, || {
            check_limit(index as usize + 1, "max_bind_groups", context.limits().max_bind_groups)?;
            Ok(self.valid()?.layout.groups.get(index as usize).cloned().unwrap_or_default())
        }))
    }
}
