//! The device, whose methods only pass their calls on.

use std::future::ready;
use std::pin::Pin;
use std::sync::Arc;

use hal_runtime::{Error, MemoryKind};
use wgpu::custom::*;

use crate::bind_group::BindGroup;
use crate::buffer::Buffer;
use crate::command::Encoder;
use crate::context::Context;
use crate::graphics::{Unsupported, unsupported};
use crate::layout::{GroupLayout, PipelineLayout};
use crate::object::Object;
use crate::pipeline::Pipeline;
use crate::query::QuerySet;
use crate::shader::ShaderModule;

#[derive(Debug)]
pub(crate) struct Device(pub(crate) Arc<Context>);

impl Device {
    fn refuse(&self, call: &str, label: Option<&str>, what: &str) -> Unsupported {
        self.0.report::<()>(call, label.unwrap_or_default(), Err(unsupported(what)));
        Unsupported(Arc::clone(&self.0))
    }
}

impl DeviceInterface for Device {
    fn features(&self) -> wgpu::Features {
        self.0.properties.features
    }

    fn limits(&self) -> wgpu::Limits {
        self.0.limits().clone()
    }

    fn adapter_info(&self) -> wgpu::AdapterInfo {
        self.0.properties.info.clone()
    }

    fn create_shader_module(
        &self,
        desc: wgpu::ShaderModuleDescriptor<'_>,
        checks: wgpu::ShaderRuntimeChecks,
    ) -> DispatchShaderModule {
        let text = match &desc.source {
            wgpu::ShaderSource::Wgsl(text) => Some(&**text),
            _ => None,
        };
        DispatchShaderModule::custom(ShaderModule::new(&self.0, desc.label, text, checks))
    }

    unsafe fn create_shader_module_passthrough(
        &self,
        desc: &wgpu::ShaderModuleDescriptorPassthrough<'_>,
    ) -> DispatchShaderModule {
        let checks = wgpu::ShaderRuntimeChecks::checked();
        DispatchShaderModule::custom(ShaderModule::new(&self.0, desc.label, None, checks))
    }

    fn create_bind_group_layout(
        &self,
        desc: &wgpu::BindGroupLayoutDescriptor<'_>,
    ) -> DispatchBindGroupLayout {
        let (call, create) =
            ("Device::create_bind_group_layout", || GroupLayout::new(&self.0, desc.entries));
        DispatchBindGroupLayout::custom(Object::<GroupLayout>::new(
            &self.0, call, desc.label, create,
        ))
    }

    fn create_bind_group(&self, desc: &wgpu::BindGroupDescriptor<'_>) -> DispatchBindGroup {
        let (call, create) = ("Device::create_bind_group", || BindGroup::new(&self.0, desc));
        DispatchBindGroup::custom(Object::<BindGroup>::new(&self.0, call, desc.label, create))
    }

    fn create_pipeline_layout(
        &self,
        desc: &wgpu::PipelineLayoutDescriptor<'_>,
    ) -> DispatchPipelineLayout {
        let (call, create) =
            ("Device::create_pipeline_layout", || PipelineLayout::explicit(&self.0, desc));
        DispatchPipelineLayout::custom(Object::<PipelineLayout>::new(
            &self.0, call, desc.label, create,
        ))
    }

    fn create_compute_pipeline(
        &self,
        desc: &wgpu::ComputePipelineDescriptor<'_>,
    ) -> DispatchComputePipeline {
        let (call, create) = ("Device::create_compute_pipeline", || Pipeline::new(&self.0, desc));
        DispatchComputePipeline::custom(Object::<Pipeline>::new(&self.0, call, desc.label, create))
    }

    fn create_buffer(&self, desc: &wgpu::BufferDescriptor<'_>) -> DispatchBuffer {
        let (call, create) = ("Device::create_buffer", || Buffer::new(&self.0, desc));
        let buffer = Object::new(&self.0, call, desc.label, create);
        DispatchBuffer::custom(buffer.on_drop(Buffer::abort_mapping))
    }

    fn create_query_set(&self, desc: &wgpu::QuerySetDescriptor<'_>) -> DispatchQuerySet {
        let (call, create) = ("Device::create_query_set", || QuerySet::new(&self.0, desc));
        DispatchQuerySet::custom(Object::<QuerySet>::new(&self.0, call, desc.label, create))
    }

    fn create_command_encoder(
        &self,
        desc: &wgpu::CommandEncoderDescriptor<'_>,
    ) -> DispatchCommandEncoder {
        DispatchCommandEncoder::custom(Encoder::new(&self.0, desc.label))
    }

    fn set_device_lost_callback(&self, callback: BoxDeviceLostCallback) {
        self.0.errors.set_loss_callback(callback);
    }

    fn on_uncaptured_error(&self, handler: Arc<dyn wgpu::UncapturedErrorHandler>) {
        self.0.errors.set_handler(handler);
    }

    fn push_error_scope(&self, filter: wgpu::ErrorFilter) -> u32 {
        self.0.errors.push_scope(filter)
    }

    fn pop_error_scope(&self, index: u32) -> Pin<Box<dyn PopErrorScopeFuture>> {
        Box::pin(ready(self.0.errors.pop_scope(index)))
    }

    fn poll(&self, poll: wgpu::wgt::PollType<u64>) -> Result<wgpu::PollStatus, wgpu::PollError> {
        self.0.poll(poll)
    }

    /// As in wgpu, the next poll calls the callback.
    fn destroy(&self) {
        self.0
            .errors
            .note_loss(wgpu::DeviceLostReason::Destroyed, "the device was destroyed".into());
    }

    fn get_internal_counters(&self) -> wgpu::InternalCounters {
        wgpu::InternalCounters::default()
    }

    /// The totals are those of the layer's device, which other code may be using too.
    fn generate_allocator_report(&self) -> Option<wgpu::AllocatorReport> {
        let stats = self.0.device.memory_stats(MemoryKind::Device);
        Some(wgpu::AllocatorReport {
            allocations: Vec::new(),
            blocks: Vec::new(),
            total_allocated_bytes: stats.live as u64,
            total_reserved_bytes: stats.reserved as u64,
        })
    }

    // As in wgpu, these do nothing when no debugger is attached.
    unsafe fn start_graphics_debugger_capture(&self) {}
    unsafe fn stop_graphics_debugger_capture(&self) {}

    unsafe fn create_pipeline_cache(
        &self,
        desc: &wgpu::PipelineCacheDescriptor<'_>,
    ) -> DispatchPipelineCache {
        let error = Error::unsupported("the device lacks the feature PIPELINE_CACHE");
        let label = desc.label.unwrap_or_default();
        self.0.report::<()>("Device::create_pipeline_cache", label, Err(error));
        DispatchPipelineCache::custom(Unsupported(Arc::clone(&self.0)))
    }

    fn create_render_pipeline(
        &self,
        desc: &wgpu::RenderPipelineDescriptor<'_>,
    ) -> DispatchRenderPipeline {
        let call = "Device::create_render_pipeline";
        DispatchRenderPipeline::custom(self.refuse(call, desc.label, "rendering"))
    }

    fn create_mesh_pipeline(
        &self,
        desc: &wgpu::MeshPipelineDescriptor<'_>,
    ) -> DispatchRenderPipeline {
        let call = "Device::create_mesh_pipeline";
        DispatchRenderPipeline::custom(self.refuse(call, desc.label, "rendering"))
    }

    fn create_render_bundle_encoder(
        &self,
        desc: &wgpu::RenderBundleEncoderDescriptor<'_>,
    ) -> DispatchRenderBundleEncoder {
        let call = "Device::create_render_bundle_encoder";
        DispatchRenderBundleEncoder::custom(self.refuse(call, desc.label, "rendering"))
    }

    fn create_texture(&self, desc: &wgpu::TextureDescriptor<'_>) -> DispatchTexture {
        DispatchTexture::custom(self.refuse("Device::create_texture", desc.label, "textures"))
    }

    fn create_external_texture(
        &self,
        desc: &wgpu::ExternalTextureDescriptor<'_>,
        _: &[&wgpu::TextureView],
    ) -> DispatchExternalTexture {
        let call = "Device::create_external_texture";
        DispatchExternalTexture::custom(self.refuse(call, desc.label, "textures"))
    }

    fn create_sampler(&self, desc: &wgpu::SamplerDescriptor<'_>) -> DispatchSampler {
        DispatchSampler::custom(self.refuse("Device::create_sampler", desc.label, "samplers"))
    }

    fn create_blas(
        &self,
        desc: &wgpu::CreateBlasDescriptor<'_>,
        _: wgpu::BlasGeometrySizeDescriptors,
    ) -> (Option<u64>, DispatchBlas) {
        (None, DispatchBlas::custom(self.refuse("Device::create_blas", desc.label, "ray tracing")))
    }

    fn create_tlas(&self, desc: &wgpu::CreateTlasDescriptor<'_>) -> DispatchTlas {
        DispatchTlas::custom(self.refuse("Device::create_tlas", desc.label, "ray tracing"))
    }
}
