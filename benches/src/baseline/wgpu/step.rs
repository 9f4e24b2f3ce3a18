//! A model's step in one pass, with every bind group made ahead and the scalar as immediate data.

use anyhow::Result;
use hal_core::DeviceInfo;
use wgpu::{BindGroup, Buffer, ComputePipeline};

use super::{Gpu, Outbound, TINY};
use crate::work::launch::Words;
use crate::work::step::{self, KERNELS, LAUNCHES, Model, Scalars};

pub struct Layers {
    gpu: Gpu,
    pipelines: Vec<ComputePipeline>,
    groups: Vec<BindGroup>,
    states: [Buffer; 2],
    outbound: Outbound,
    scalars: Scalars,
}

impl Layers {
    pub fn new(info: &DeviceInfo, scalars: Scalars) -> Result<Self> {
        let gpu = Gpu::open(info)?;
        gpu.require(wgpu::Features::IMMEDIATES)?;
        let entries = [0, 1, 2].map(|binding| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer {
                ty: wgpu::BufferBindingType::Storage { read_only: binding < 2 },
                has_dynamic_offset: false,
                min_binding_size: wgpu::BufferSize::new(TINY as u64),
            },
            count: None,
        });
        let descriptor = wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries };
        let bindings = gpu.device.create_bind_group_layout(&descriptor);
        let layout = gpu.device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            label: None,
            bind_group_layouts: &[Some(&bindings)],
            immediate_size: 4,
        });
        let module = gpu.device.create_shader_module(wgpu::ShaderModuleDescriptor {
            label: None,
            source: wgpu::ShaderSource::Wgsl(step::wgsl("var<immediate> scalar: u32;").into()),
        });
        let pipeline = |kernel| gpu.pipeline(&module, &step::name(kernel), Some(&layout));
        let states = [gpu.storage(TINY), gpu.storage(TINY)];
        let group = |launch: usize| {
            let weights = gpu.upload(&step::weights(launch));
            gpu.bind(&bindings, [&states[launch % 2], &weights, &states[1 - launch % 2]])
        };
        Ok(Self {
            pipelines: (0..KERNELS).map(pipeline).collect(),
            groups: (0..LAUNCHES).map(group).collect(),
            outbound: Outbound::new(&gpu, TINY),
            states,
            scalars,
            gpu,
        })
    }
}

impl Model for Layers {
    fn scalars(&self) -> Scalars {
        self.scalars
    }

    fn step(&mut self, done: u32, output: &mut Words) -> Result<()> {
        self.gpu.run(|encoder| {
            let mut pass = encoder.begin_compute_pass(&Default::default());
            let launches = self.groups.iter().zip(self.pipelines.iter().cycle());
            for (launch, (group, pipeline)) in launches.enumerate() {
                pass.set_pipeline(pipeline);
                pass.set_bind_group(0, group, &[]);
                pass.set_immediates(0, &self.scalars.of(launch, done).to_ne_bytes());
                pass.dispatch_workgroups(1, 1, 1);
            }
            drop(pass);
            self.outbound.fetch(encoder, &self.states[0], 0, TINY);
        })?;
        self.outbound.empty(bytemuck::cast_slice_mut(output))
    }
}
