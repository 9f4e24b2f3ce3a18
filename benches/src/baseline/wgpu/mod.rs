//! wgpu by hand: one pass for all launches, cached bind groups, and reused staging buffers.

pub mod shader;
pub mod step;

use anyhow::{Context, Result};
use hal_core::DeviceInfo;
use wgpu::{
    BindGroup, Buffer, BufferUsages, CommandEncoder, ComputePipeline, MapMode, SubmissionIndex,
};

use crate::measure::Absent;
use crate::work::launch::{Chain, ITEMS, RoundTrip, STEP, Words};
use crate::work::transfer::Route;

const TINY: usize = size_of::<Words>();

/// Large transfers pass through a ring of staging buffers, so that the host fills or empties one
/// while the device copies another.
const CHUNK: usize = 4 << 20;
const RING: usize = 4;

struct Gpu {
    device: wgpu::Device,
    queue: wgpu::Queue,
}

impl Gpu {
    /// Opens the adapter that the layer uses.
    fn open(info: &DeviceInfo) -> Result<Self> {
        let descriptor = wgpu::InstanceDescriptor {
            flags: wgpu::InstanceFlags::empty(),
            ..wgpu::InstanceDescriptor::new_without_display_handle()
        };
        let instance = wgpu::Instance::new(descriptor.with_env());
        let adapters = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::PRIMARY));
        let adapter = adapters.iter().find(|adapter| adapter.get_info().name == info.name);
        let adapter = adapter.with_context(|| format!("wgpu has no adapter {:?}", info.name))?;
        let wanted = wgpu::Features::SHADER_F16 | wgpu::Features::IMMEDIATES;
        let wishes = wgpu::DeviceDescriptor {
            required_features: adapter.features() & wanted,
            required_limits: adapter.limits(),
            ..Default::default()
        };
        let (device, queue) = pollster::block_on(adapter.request_device(&wishes))?;
        Ok(Self { device, queue })
    }

    fn require(&self, feature: wgpu::Features) -> Result<(), Absent> {
        let has_it = self.device.features().contains(feature);
        has_it.then_some(()).ok_or_else(|| Absent(format!("the adapter lacks {feature}")))
    }

    fn pipeline(
        &self,
        module: &wgpu::ShaderModule,
        kernel: &str,
        layout: Option<&wgpu::PipelineLayout>,
    ) -> ComputePipeline {
        self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout,
            module,
            entry_point: Some(kernel),
            compilation_options: Default::default(),
            cache: None,
        })
    }

    /// Binds the buffers in order.
    fn bind<'a>(
        &self,
        layout: &wgpu::BindGroupLayout,
        buffers: impl IntoIterator<Item = &'a Buffer>,
    ) -> BindGroup {
        let resources = buffers.into_iter().map(Buffer::as_entire_binding);
        let entry = |(binding, resource)| wgpu::BindGroupEntry { binding, resource };
        let entries = &Vec::from_iter((0..).zip(resources).map(entry));
        self.device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries })
    }

    fn buffer(&self, size: usize, usage: BufferUsages) -> Buffer {
        let (size, mapped_at_creation) = (size as u64, usage.contains(BufferUsages::MAP_WRITE));
        let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation };
        self.device.create_buffer(&descriptor)
    }

    fn storage(&self, size: usize) -> Buffer {
        self.buffer(size, BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST)
    }

    fn upload(&self, words: &[u32]) -> Buffer {
        let buffer = self.storage(size_of_val(words));
        self.queue.write_buffer(&buffer, 0, bytemuck::cast_slice(words));
        buffer
    }

    /// Waits for one submission, or for all.
    fn wait(&self, submission_index: Option<SubmissionIndex>) -> Result<()> {
        self.device.poll(wgpu::PollType::Wait { submission_index, timeout: None })?;
        Ok(())
    }

    fn submit(&self, record: impl FnOnce(&mut CommandEncoder)) -> Option<SubmissionIndex> {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        record(&mut encoder);
        self.queue.submit([encoder.finish()])
    }

    fn run(&self, record: impl FnOnce(&mut CommandEncoder)) -> Result<()> {
        self.wait(self.submit(record))
    }
}

/// Staging for uploads, which is mapped whenever the device is not using it.
struct Inbound(Buffer);

impl Inbound {
    fn new(gpu: &Gpu, size: usize) -> Self {
        Self(gpu.buffer(size, BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC))
    }

    fn fill(&self, bytes: &[u8]) -> Result<()> {
        self.0.get_mapped_range_mut(..bytes.len() as u64)?.copy_from_slice(bytes);
        self.0.unmap();
        Ok(())
    }

    fn send(&self, encoder: &mut CommandEncoder, target: &Buffer, offset: usize, size: usize) {
        encoder.copy_buffer_to_buffer(&self.0, 0, target, offset as u64, size as u64);
        // A failure shows when the range is asked for.
        encoder.map_buffer_on_submit(&self.0, MapMode::Write, .., drop);
    }
}

/// Staging for downloads.
struct Outbound(Buffer);

impl Outbound {
    fn new(gpu: &Gpu, size: usize) -> Self {
        Self(gpu.buffer(size, BufferUsages::MAP_READ | BufferUsages::COPY_DST))
    }

    fn fetch(&self, encoder: &mut CommandEncoder, source: &Buffer, offset: usize, size: usize) {
        encoder.copy_buffer_to_buffer(source, offset as u64, &self.0, 0, size as u64);
        encoder.map_buffer_on_submit(&self.0, MapMode::Read, .., drop);
    }

    fn empty(&self, bytes: &mut [u8]) -> Result<()> {
        bytes.copy_from_slice(&self.0.get_mapped_range(..bytes.len() as u64)?);
        self.0.unmap();
        Ok(())
    }
}

pub struct Launcher {
    gpu: Gpu,
    pipeline: ComputePipeline,
    sums: [Buffer; 2],
    /// Each reads the sum of its index and writes the other.
    groups: [BindGroup; 2],
    current: usize,
    inbound: Inbound,
    outbound: Outbound,
}

impl Launcher {
    pub fn new(info: &DeviceInfo) -> Result<Self> {
        let gpu = Gpu::open(info)?;
        let module = gpu.device.create_shader_module(wgpu::include_wgsl!("../../kernels/raw.wgsl"));
        let pipeline = gpu.pipeline(&module, "add", None);
        let (step, sums) = (gpu.upload(&STEP), [gpu.storage(TINY), gpu.storage(TINY)]);
        let layout = pipeline.get_bind_group_layout(0);
        let groups = [0, 1].map(|input| gpu.bind(&layout, [&sums[input], &step, &sums[1 - input]]));
        let (inbound, outbound) = (Inbound::new(&gpu, TINY), Outbound::new(&gpu, TINY));
        Ok(Self { gpu, pipeline, sums, groups, current: 0, inbound, outbound })
    }

    fn add(&self, encoder: &mut CommandEncoder, launches: usize) {
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&self.pipeline);
        for launch in 0..launches {
            pass.set_bind_group(0, &self.groups[(self.current + launch) % 2], &[]);
            pass.dispatch_workgroups(1, 1, 1);
        }
    }
}

impl Chain for Launcher {
    fn advance(&mut self, launches: usize) -> Result<()> {
        self.gpu.run(|encoder| self.add(encoder, launches))?;
        self.current = (self.current + launches) % 2;
        Ok(())
    }

    fn sum(&mut self) -> Result<Words> {
        let mut sum = [0; ITEMS];
        self.gpu.run(|encoder| self.outbound.fetch(encoder, &self.sums[self.current], 0, TINY))?;
        self.outbound.empty(bytemuck::cast_slice_mut(&mut sum)).map(|()| sum)
    }
}

impl RoundTrip for Launcher {
    fn round_trip(&mut self, input: &Words, output: &mut Words) -> Result<()> {
        self.inbound.fill(bytemuck::cast_slice(input))?;
        self.gpu.run(|encoder| {
            self.inbound.send(encoder, &self.sums[self.current], 0, TINY);
            self.add(encoder, 1);
            self.outbound.fetch(encoder, &self.sums[1 - self.current], 0, TINY);
        })?;
        self.outbound.empty(bytemuck::cast_slice_mut(output))
    }
}

pub struct Buffers {
    gpu: Gpu,
    first: Buffer,
    second: Buffer,
    inbound: [Inbound; RING],
    outbound: [Outbound; RING],
}

impl Buffers {
    pub fn new(info: &DeviceInfo, size: usize) -> Result<Self> {
        let gpu = Gpu::open(info)?;
        Ok(Self {
            first: gpu.storage(size),
            second: gpu.storage(size),
            inbound: std::array::from_fn(|_| Inbound::new(&gpu, CHUNK)),
            outbound: std::array::from_fn(|_| Outbound::new(&gpu, CHUNK)),
            gpu,
        })
    }
}

impl Route for Buffers {
    fn upload(&mut self, source: &[u8]) -> Result<()> {
        let mut sent = [const { None }; RING];
        for (index, chunk) in source.chunks(CHUNK).enumerate() {
            let (staging, sent) = (&self.inbound[index % RING], &mut sent[index % RING]);
            if sent.is_some() {
                self.gpu.wait(sent.take())?;
            }
            staging.fill(chunk)?;
            let (offset, size) = (index * CHUNK, chunk.len());
            *sent = self.gpu.submit(|encoder| staging.send(encoder, &self.first, offset, size));
        }
        self.gpu.wait(None)
    }

    fn copy(&mut self) -> Result<()> {
        self.gpu.run(|encoder| encoder.copy_buffer_to_buffer(&self.first, 0, &self.second, 0, None))
    }

    fn download(&mut self, target: &mut [u8]) -> Result<()> {
        let total = target.len();
        let fetch = |index: usize| {
            let (staging, offset) = (&self.outbound[index % RING], index * CHUNK);
            let size = total.checked_sub(offset).filter(|&left| left > 0)?.min(CHUNK);
            self.gpu.submit(|encoder| staging.fetch(encoder, &self.second, offset, size))
        };
        let mut fetched: [_; RING] = std::array::from_fn(fetch);
        for (index, chunk) in target.chunks_mut(CHUNK).enumerate() {
            self.gpu.wait(fetched[index % RING].take())?;
            self.outbound[index % RING].empty(chunk)?;
            fetched[index % RING] = fetch(index + RING);
        }
        Ok(())
    }
}
