//! A shader on wgpu, with its bind group made ahead.

use anyhow::{Context, Result};
use hal_core::DeviceInfo;
use wgpu::{BindGroup, Buffer, BufferUsages, ComputePipeline, ShaderRuntimeChecks};

use super::{Gpu, Outbound};
use crate::shaders::{Data, Shader};
use crate::work::shader::{Checks, Runner};

pub struct Bound {
    shader: &'static Shader,
    checks: Checks,
    gpu: Gpu,
    buffers: Vec<Buffer>,
    uniform: Buffer,
    outbound: Outbound,
}

impl Bound {
    pub fn new(
        info: &DeviceInfo,
        shader: &'static Shader,
        data: &Data,
        checks: Checks,
    ) -> Result<Self> {
        let gpu = Gpu::open(info)?;
        if shader.code.wgsl.contains("enable f16;") {
            gpu.require(wgpu::Features::SHADER_F16)?;
        }
        let buffers = data.buffers().map(|words| gpu.upload(words)).collect();
        let usage = BufferUsages::UNIFORM | BufferUsages::COPY_DST;
        let uniform = gpu.buffer(size_of_val(shader.uniform).next_multiple_of(16), usage);
        gpu.queue.write_buffer(&uniform, 0, bytemuck::cast_slice(shader.uniform));
        let outbound = Outbound::new(&gpu, size_of_val(&data.output[..]));
        gpu.run(|_| ())?;
        Ok(Self { shader, checks, gpu, buffers, uniform, outbound })
    }

    fn output(&self) -> Result<&Buffer> {
        self.buffers.last().context("no output")
    }
}

impl Runner for Bound {
    type Kernel = (ComputePipeline, BindGroup);

    fn build(&self, comment: &str) -> Result<Self::Kernel> {
        let source = wgpu::ShaderSource::Wgsl([self.shader.code.wgsl, comment].concat().into());
        let descriptor = wgpu::ShaderModuleDescriptor { label: None, source };
        let device = &self.gpu.device;
        let module = match self.checks {
            Checks::On => device.create_shader_module(descriptor),
            // SAFETY: with the listed sizes, every index is in bounds and every loop ends.
            Checks::Off => unsafe {
                device.create_shader_module_trusted(descriptor, ShaderRuntimeChecks::unchecked())
            },
        };
        let pipeline = self.gpu.pipeline(&module, "main", None);
        let buffers = self.buffers.iter().chain([&self.uniform]);
        let group = self.gpu.bind(&pipeline.get_bind_group_layout(0), buffers);
        Ok((pipeline, group))
    }

    fn launch(&mut self, (pipeline, group): &Self::Kernel, groups: [usize; 3]) -> Result<()> {
        let [x, y, z] = groups.map(|count| count as u32);
        self.gpu.run(|encoder| {
            let mut pass = encoder.begin_compute_pass(&Default::default());
            pass.set_pipeline(pipeline);
            pass.set_bind_group(0, group, &[]);
            pass.dispatch_workgroups(x, y, z);
        })
    }

    fn write(&mut self, output: &[u32]) -> Result<()> {
        self.gpu.queue.write_buffer(self.output()?, 0, bytemuck::cast_slice(output));
        self.gpu.run(|_| ())
    }

    fn read(&mut self, output: &mut [u32]) -> Result<()> {
        let (buffer, size) = (self.output()?, size_of_val(output));
        self.gpu.run(|encoder| self.outbound.fetch(encoder, buffer, 0, size))?;
        self.outbound.empty(bytemuck::cast_slice_mut(output))
    }
}
