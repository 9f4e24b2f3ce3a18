//! What an adapter's figures mean for the layer.

use hal_core::backend::Properties;
use hal_core::{Capabilities, DeviceInfo, Feature, Format, Limits, Support};
use wgpu::{AdapterInfo, Features};

use crate::context::{Context, TIMESTAMPS};
use crate::wgsl::BufferBinding;

/// The features that a device is opened with, where its adapter has them.
pub(crate) const USEFUL_FEATURES: Features = TIMESTAMPS
    .union(Features::IMMEDIATES)
    .union(Features::SHADER_F16)
    .union(Features::SHADER_F64)
    .union(Features::SHADER_I16)
    .union(Features::SHADER_INT64)
    .union(Features::SHADER_INT64_ATOMIC_MIN_MAX)
    .union(Features::SHADER_INT64_ATOMIC_ALL_OPS)
    .union(Features::SHADER_FLOAT32_ATOMIC)
    .union(Features::SUBGROUP)
    .union(Features::SUBGROUP_BARRIER);

/// The largest binding alignment that WebGPU allows a device to ask for.
const ALIGNMENT: usize = 256;

pub(crate) fn properties(info: DeviceInfo, context: &Context) -> Properties {
    let adapter = context.device.adapter_info();
    let mut properties = Properties::new(info);
    properties.formats = vec![Format::WGSL, Format::STANDARD_WGSL];
    properties.limits = limits(context, &adapter);

    let constraints = &mut properties.constraints;
    constraints.max_fill_pattern = 16;
    constraints.eager_uploads = true;
    constraints.needs_flush = true;
    properties.capabilities = capabilities(context);
    properties
}

pub(crate) fn capabilities(context: &Context) -> Capabilities {
    // WGSL lets a compiler assume that floats are finite, and flush subnormal ones. So those two
    // features stay unsupported, whatever one driver happens to do.
    let mut capabilities = Capabilities::default();
    let has = |feature| Support::native_if(context.features.contains(feature));
    let timing = if context.has_timestamps() { Support::Native } else { Support::Emulated };
    for (feature, support) in [
        (Feature::EventTiming, timing),
        (Feature::TimedHostWait, Support::Native),
        (Feature::PitchedCopy, Support::Native),
        (Feature::Constants, Support::Native),
        (Feature::F16, has(Features::SHADER_F16)),
        (Feature::F64, has(Features::SHADER_F64)),
        (Feature::I64, has(Features::SHADER_INT64)),
        (Feature::Subgroups, has(Features::SUBGROUP)),
        (Feature::FloatAtomics, has(Features::SHADER_FLOAT32_ATOMIC)),
        (Feature::I64Atomics, has(Features::SHADER_INT64_ATOMIC_ALL_OPS)),
    ] {
        capabilities.set(feature, support);
    }
    if context.has_indirect_dispatch() {
        capabilities.set(Feature::IndirectLaunch, Support::Native);
    }
    capabilities
}

fn limits(context: &Context, adapter: &AdapterInfo) -> Limits {
    let native = &context.limits;
    let storage_buffers = (native.max_storage_buffers_per_shader_stage)
        .min(native.max_buffers_and_acceleration_structures_per_shader_stage);
    let largest = native.max_buffer_size.min(isize::MAX as u64) as usize;
    let mut limits = Limits::default();
    limits.alignment = ALIGNMENT;
    limits.max_allocation = largest - largest % ALIGNMENT;
    // A binding starts at an aligned place before its view.
    limits.max_binding =
        (context.binding_limit() as usize).saturating_sub(ALIGNMENT).min(limits.max_allocation);
    // One binding may go to the values.
    limits.max_buffers = (storage_buffers as usize).saturating_sub(1).min(BufferBinding::MAX_COUNT);
    limits.max_value_bytes = 1024;
    limits.max_groups = [native.max_compute_workgroups_per_dimension.into(); 3];
    limits.max_group_size = [
        native.max_compute_workgroup_size_x,
        native.max_compute_workgroup_size_y,
        native.max_compute_workgroup_size_z,
    ];
    limits.max_group_items = native.max_compute_invocations_per_workgroup;
    limits.max_shared_bytes = native.max_compute_workgroup_storage_size as usize;
    limits.subgroup_size = (context.features.contains(Features::SUBGROUP)
        && adapter.subgroup_min_size == adapter.subgroup_max_size)
        .then_some(adapter.subgroup_min_size);
    limits.queue_depth = 4096;
    limits
}
