//! A device's features, limits and identity, in wgpu's terms.

use hal_runtime::{DeviceHandle, DeviceKind, Feature, Format, Result};
use wgpu::{AdapterInfo, Backend, DeviceType, Features, Limits};

use crate::error::require;

/// wgpu has no name for a backend from outside. This one says what is true of ours: it takes only
/// WGSL, and has no native handles.
pub(crate) const BACKEND: Backend = Backend::BrowserWebGpu;

/// Every device of the layer takes so many bytes by value.
const IMMEDIATE_SIZE: u32 = 256;
/// No GPU has more, and CubeCL multiplies the three sides in 32 bits. PoCL's 4,096 would overflow.
const MAX_GROUP_SIDE: u32 = 1024;

#[derive(Clone, Debug)]
pub(crate) struct Properties {
    pub(crate) info: AdapterInfo,
    pub(crate) features: Features,
    pub(crate) limits: Limits,
}

/// The features of wgpu that a shader needs in order to use one of the layer's.
pub(crate) fn shader_features(feature: Feature) -> Features {
    match feature {
        Feature::F16 => Features::SHADER_F16,
        Feature::F64 => Features::SHADER_F64,
        Feature::I64 => Features::SHADER_INT64,
        Feature::FloatAtomics => Features::SHADER_FLOAT32_ATOMIC,
        Feature::I64Atomics => Features::SHADER_INT64_ATOMIC_MIN_MAX,
        Feature::Subgroups => Features::SUBGROUP,
        _ => Features::empty(),
    }
}

impl Properties {
    pub(crate) fn of(device: &DeviceHandle) -> Result<Self> {
        // The host runs the kernels of a device that does not compile WGSL.
        let runner = match device.formats().contains(&Format::STANDARD_WGSL) {
            true => device.clone(),
            false => hal_runtime::open("host")?,
        };
        Ok(Self {
            info: info(device, &runner),
            features: features(device, &runner),
            limits: limits(device, &runner),
        })
    }

    /// The properties of a device that is requested from this adapter.
    pub(crate) fn granted(&self, features: Features, limits: &Limits) -> Result<Self> {
        let missing = features - self.features;
        require!(missing.is_empty(), "the adapter lacks the features {missing}");
        // Most programs ask for the default limits without needing them, and those include
        // textures. So a request within them is granted as far as the device goes.
        let allowed = self.limits.clone().or_better_values_from(&Limits::defaults());
        let mut excess = Vec::new();
        limits.check_limits_with_fail_fn(&allowed, false, |name, asked, _| {
            excess.push(format!("{name} = {asked}"));
        });
        require!(excess.is_empty(), "the adapter does not reach {}", excess.join(", "));
        for alignment in
            [limits.min_storage_buffer_offset_alignment, limits.min_uniform_buffer_offset_alignment]
        {
            require!(alignment.is_power_of_two(), "the alignment {alignment} is no power of two");
        }
        let limits = limits.clone().or_worse_values_from(&self.limits);
        Ok(Self { info: self.info.clone(), features, limits })
    }
}

fn info(device: &DeviceHandle, runner: &DeviceHandle) -> AdapterInfo {
    let ours = device.info();
    let device_type = match runner.info().kind {
        DeviceKind::Host | DeviceKind::Software => DeviceType::Cpu,
        DeviceKind::DiscreteGpu => DeviceType::DiscreteGpu,
        DeviceKind::IntegratedGpu => DeviceType::IntegratedGpu,
        _ => DeviceType::Other,
    };
    let mut info = AdapterInfo::new(device_type, BACKEND);
    info.name.clone_from(&ours.name);
    info.driver = format!("wgpu-on-hal {}", ours.id());
    info.driver_info = ours.driver.clone().unwrap_or_default();
    info.device_pci_bus_id = ours.pci_address.clone().unwrap_or_default();
    if let Some(size) = runner.limits().subgroup_size {
        (info.subgroup_min_size, info.subgroup_max_size) = (size, size);
    }
    info
}

fn features(device: &DeviceHandle, runner: &DeviceHandle) -> Features {
    let available = Feature::ALL.iter().filter(|&&feature| runner.capabilities().has(feature));
    let mut features = available.fold(Features::IMMEDIATES, |all, &it| all | shader_features(it));
    if widens_halves(runner) {
        features |= Features::SHADER_F16;
    }
    if features.contains(Features::SHADER_INT64_ATOMIC_MIN_MAX) {
        features |= Features::SHADER_INT64_ATOMIC_ALL_OPS;
    }
    if features.contains(Features::SUBGROUP) && has_subgroup_barrier(runner) {
        features |= Features::SUBGROUP_BARRIER;
    }
    if device.capabilities().has(Feature::EventTiming) {
        features |= Features::TIMESTAMP_QUERY
            | Features::TIMESTAMP_QUERY_INSIDE_ENCODERS
            | Features::TIMESTAMP_QUERY_INSIDE_PASSES;
    }
    features
}

/// On OpenCL the layer's compiler keeps an `f16` as an `f32`, whatever OpenCL C could do.
fn widens_halves(runner: &DeviceHandle) -> bool {
    runner.info().backend == "opencl"
}

/// The layer has no feature for this, and a device with subgroups may lack it.
fn has_subgroup_barrier(runner: &DeviceHandle) -> bool {
    let text = "@compute @workgroup_size(1) fn main() { subgroupBarrier(); }";
    let source = hal_runtime::wgsl("subgroup_barrier.wgsl", text);
    source.and_then(|source| runner.load(&source)?.kernel("main")).is_ok()
}

fn limits(device: &DeviceHandle, runner: &DeviceHandle) -> Limits {
    let (memory, kernels) = (device.limits(), runner.limits());
    let shared_bytes = kernels.max_shared_bytes / if widens_halves(runner) { 2 } else { 1 };
    let narrow = |value: u64| u32::try_from(value).unwrap_or(u32::MAX);
    // WGSL counts bytes and items in 32 bits.
    let binding = narrow(kernels.max_binding.min(memory.max_allocation) as u64);
    let alignment = narrow(memory.alignment as u64).min(256);
    let binding = u64::from(binding - binding % alignment);
    let [x, y, z] = kernels.max_group_size.map(|side| side.min(MAX_GROUP_SIDE));
    let groups_of_any_size = narrow(kernels.max_items) / x.max(y).max(z).max(1);
    let groups = kernels.max_groups.into_iter().map(narrow).fold(groups_of_any_size, u32::min);
    // The layer binds uniforms as it does storage, and cares about neither groups nor offsets.
    let buffers = narrow(kernels.max_buffers as u64);
    Limits {
        max_buffer_size: memory.max_allocation as u64,
        max_storage_buffer_binding_size: binding,
        max_uniform_buffer_binding_size: binding,
        min_storage_buffer_offset_alignment: alignment,
        min_uniform_buffer_offset_alignment: alignment,
        max_bind_groups: 8,
        max_storage_buffers_per_shader_stage: buffers,
        max_uniform_buffers_per_shader_stage: buffers,
        max_buffers_and_acceleration_structures_per_shader_stage: buffers,
        max_dynamic_storage_buffers_per_pipeline_layout: buffers,
        max_dynamic_uniform_buffers_per_pipeline_layout: buffers,
        max_immediate_size: IMMEDIATE_SIZE,
        max_compute_workgroup_storage_size: narrow(shared_bytes as u64),
        max_compute_invocations_per_workgroup: kernels.max_group_items,
        max_compute_workgroup_size_x: x,
        max_compute_workgroup_size_y: y,
        max_compute_workgroup_size_z: z,
        max_compute_workgroups_per_dimension: groups,

        max_texture_dimension_1d: 0,
        max_texture_dimension_2d: 0,
        max_texture_dimension_3d: 0,
        max_texture_array_layers: 0,
        max_sampled_textures_per_shader_stage: 0,
        max_samplers_per_shader_stage: 0,
        max_storage_textures_per_shader_stage: 0,
        max_vertex_buffers: 0,
        max_vertex_attributes: 0,
        max_vertex_buffer_array_stride: 0,
        max_inter_stage_shader_variables: 0,
        max_color_attachments: 0,
        max_color_attachment_bytes_per_sample: 0,
        ..Limits::defaults()
    }
}
