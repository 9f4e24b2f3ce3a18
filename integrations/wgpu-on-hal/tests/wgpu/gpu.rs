//! The devices under test, and shorthand for wgpu's calls.

use std::sync::{LazyLock, mpsc};

use bytemuck::Pod;
use hal_runtime::acl::Acl;
use hal_runtime::{DeviceHandle, Registry};
use pollster::block_on;
use wgpu::util::{BufferInitDescriptor, DeviceExt};
use wgpu::*;

/// What most buffers are made with.
pub(crate) const STORAGE: BufferUsages =
    BufferUsages::STORAGE.union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);
pub(crate) const READBACK: BufferUsages = BufferUsages::MAP_READ.union(BufferUsages::COPY_DST);

pub(crate) const INCREMENT: &str = "
    @group(0) @binding(0) var<storage, read_write> x: array<u32>;
    @compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) { x[id.x] += 1; }";

pub(crate) struct Gpu {
    pub(crate) adapter: Adapter,
    pub(crate) device: Device,
    pub(crate) queue: Queue,
    /// It is wgpu's own device.
    pub(crate) is_stock: bool,
}

/// A missing backend is skipped, unless `HAL_REQUIRE` lists it.
fn unless_missing<T>(backend: &str, opened: Result<T, impl std::fmt::Display>) -> Option<T> {
    let required = std::env::var("HAL_REQUIRE").unwrap_or_default();
    let is_required = backend == "host" || required.split(',').any(|it| it == backend);
    opened.inspect_err(|error| assert!(!is_required, "{backend} is required: {error}")).ok()
}

pub(crate) static DEVICES: LazyLock<Vec<DeviceHandle>> = LazyLock::new(|| {
    let emulator = Registry::new();
    // SAFETY: it is our own emulator.
    emulator.register(unsafe { Acl::with_library(acl_emulator::library_path().unwrap()) }).unwrap();
    let open = |name| if name == "acl" { emulator.open(name) } else { hal_runtime::open(name) };
    let names = ["host", "opencl", "wgpu", "acl"];
    names.into_iter().filter_map(|name| unless_missing(name, open(name))).collect()
});

static STOCK: LazyLock<Option<Adapter>> = LazyLock::new(|| {
    let mut desc = InstanceDescriptor::new_without_display_handle();
    (desc.backends, desc.flags) = (Backends::PRIMARY, InstanceFlags::VALIDATION_INDIRECT_CALL);
    unless_missing("wgpu", block_on(Instance::new(desc).request_adapter(&Default::default())))
});

/// Runs `test` on wgpu itself and then on each of our backends, each time with a new device.
pub(crate) fn everywhere(test: impl Fn(&Gpu)) {
    if let Some(adapter) = STOCK.clone() {
        println!("on wgpu itself");
        let features = adapter.features() & Gpu::host().device.features();
        test(&Gpu::request(adapter.clone(), features, adapter.limits()));
    }
    on_ours(test);
}

pub(crate) fn on_ours(test: impl Fn(&Gpu)) {
    for device in DEVICES.iter() {
        println!("on {}", device.info());
        test(&Gpu::on(device));
    }
}

impl Gpu {
    pub(crate) fn on(device: &DeviceHandle) -> Self {
        let wgpu_on_hal::Setup { adapter, device, queue, .. } = wgpu_on_hal::setup(device).unwrap();
        Self { adapter, device, queue, is_stock: false }
    }

    pub(crate) fn host() -> Self {
        Self::on(&hal_runtime::open("host").unwrap())
    }

    pub(crate) fn request(adapter: Adapter, features: Features, limits: Limits) -> Self {
        let desc = DeviceDescriptor {
            required_features: features,
            required_limits: limits,
            ..Default::default()
        };
        let (device, queue) = block_on(adapter.request_device(&desc)).unwrap();
        let is_stock = !adapter.get_info().driver.starts_with("wgpu-on-hal");
        Self { adapter, device, queue, is_stock }
    }

    /// Another device of this adapter, with no features and the default limits.
    pub(crate) fn plain(&self) -> Self {
        Self::request(self.adapter.clone(), Features::empty(), Limits::default())
    }

    pub(crate) fn buffer(&self, size: u64, usage: BufferUsages) -> Buffer {
        let desc = BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        self.device.create_buffer(&desc)
    }

    pub(crate) fn upload<T: Pod>(&self, data: &[T], usage: BufferUsages) -> Buffer {
        let contents = bytemuck::cast_slice(data);
        self.device.create_buffer_init(&BufferInitDescriptor { label: None, contents, usage })
    }

    pub(crate) fn wait(&self) {
        self.device.poll(PollType::wait_indefinitely()).unwrap();
    }

    /// Asks for a mapping, and gives the channel on which the answer comes.
    pub(crate) fn map(&self, slice: BufferSlice, mode: MapMode) -> mpsc::Receiver<bool> {
        let (answer, answered) = mpsc::channel();
        slice.map_async(mode, move |result| answer.send(result.is_ok()).unwrap_or_default());
        answered
    }

    pub(crate) fn download<T: Pod>(&self, buffer: &Buffer) -> Vec<T> {
        let staging = self.buffer(buffer.size(), READBACK);
        self.run(|encoder| encoder.copy_buffer_to_buffer(buffer, 0, &staging, 0, None));
        let mapped = self.map(staging.slice(..), MapMode::Read);
        self.wait();
        assert_eq!(mapped.try_recv(), Ok(true));
        bytemuck::cast_slice(&staging.get_mapped_range(..).unwrap()).to_vec()
    }

    pub(crate) fn record(&self, record: impl FnOnce(&mut CommandEncoder)) -> CommandBuffer {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        record(&mut encoder);
        encoder.finish()
    }

    pub(crate) fn run(&self, record: impl FnOnce(&mut CommandEncoder)) -> SubmissionIndex {
        self.queue.submit([self.record(record)])
    }

    pub(crate) fn pass(&self, record: impl FnOnce(&mut ComputePass)) {
        self.run(|encoder| record(&mut encoder.begin_compute_pass(&Default::default())));
    }

    pub(crate) fn shader(&self, text: &str) -> ShaderModule {
        let source = ShaderSource::Wgsl(text.into());
        self.device.create_shader_module(ShaderModuleDescriptor { label: None, source })
    }

    pub(crate) fn pipeline(&self, text: &str) -> ComputePipeline {
        self.pipeline_with(text, None, None, &[])
    }

    pub(crate) fn pipeline_with(
        &self,
        text: &str,
        layout: Option<&PipelineLayout>,
        entry_point: Option<&str>,
        constants: &[(&str, f64)],
    ) -> ComputePipeline {
        self.device.create_compute_pipeline(&ComputePipelineDescriptor {
            label: None,
            layout,
            module: &self.shader(text),
            entry_point,
            compilation_options: PipelineCompilationOptions { constants, ..Default::default() },
            cache: None,
        })
    }

    pub(crate) fn group_layout(&self, entries: &[BindGroupLayoutEntry]) -> BindGroupLayout {
        self.device.create_bind_group_layout(&BindGroupLayoutDescriptor { label: None, entries })
    }

    pub(crate) fn layout(&self, groups: &[Option<&BindGroupLayout>], bytes: u32) -> PipelineLayout {
        self.device.create_pipeline_layout(&PipelineLayoutDescriptor {
            label: None,
            bind_group_layouts: groups,
            immediate_size: bytes,
        })
    }

    /// A group with these resources at the bindings from 0 on.
    pub(crate) fn group(&self, layout: &BindGroupLayout, all: &[BindingResource]) -> BindGroup {
        let entries =
            (0..).zip(all.to_vec()).map(|(binding, resource)| BindGroupEntry { binding, resource });
        let entries = &entries.collect::<Vec<_>>();
        self.device.create_bind_group(&BindGroupDescriptor { label: None, layout, entries })
    }

    /// Sets a pipeline, and these resources as its group 0.
    pub(crate) fn bind(
        &self,
        pass: &mut ComputePass,
        pipeline: &ComputePipeline,
        all: &[BindingResource],
    ) {
        pass.set_pipeline(pipeline);
        pass.set_bind_group(0, &self.group(&pipeline.get_bind_group_layout(0), all), &[]);
    }

    pub(crate) fn dispatch(
        &self,
        pipeline: &ComputePipeline,
        all: &[BindingResource],
        groups: u32,
    ) {
        self.pass(|pass| {
            self.bind(pass, pipeline, all);
            pass.dispatch_workgroups(groups, 1, 1);
        });
    }

    pub(crate) fn timestamps(&self, count: u32) -> QuerySet {
        let ty = QueryType::Timestamp;
        self.device.create_query_set(&QuerySetDescriptor { label: None, ty, count })
    }

    /// The first error of this kind that `calls` make.
    pub(crate) fn error<T>(&self, filter: ErrorFilter, calls: impl FnOnce() -> T) -> Option<Error> {
        let scope = self.device.push_error_scope(filter);
        calls();
        block_on(scope.pop())
    }

    /// Checks that `calls` are a validation error, for which our devices give this reason.
    #[track_caller]
    pub(crate) fn refuses<T>(&self, reason: &str, calls: impl FnOnce() -> T) {
        let Some(error) = self.error(ErrorFilter::Validation, calls) else {
            panic!("there was no error about {reason:?}");
        };
        assert!(self.is_stock || error.to_string().contains(reason), "{error}\nlacks {reason:?}");
        assert_eq!(self.download::<u32>(&self.upload(&[7u32], STORAGE)), [7]);
    }
}

pub(crate) fn part(buffer: &Buffer, offset: u64, size: u64) -> BindingResource<'_> {
    BindingResource::Buffer(BufferBinding { buffer, offset, size: BufferSize::new(size) })
}

pub(crate) const WRITABLE: BufferBindingType = BufferBindingType::Storage { read_only: false };
pub(crate) const READ_ONLY: BufferBindingType = BufferBindingType::Storage { read_only: true };

/// A `min_size` of 0 is none.
pub(crate) fn entry(
    binding: u32,
    ty: BufferBindingType,
    dynamic: bool,
    min_size: u64,
) -> BindGroupLayoutEntry {
    let min_binding_size = BufferSize::new(min_size);
    let ty = BindingType::Buffer { ty, has_dynamic_offset: dynamic, min_binding_size };
    BindGroupLayoutEntry { binding, visibility: ShaderStages::COMPUTE, ty, count: None }
}
