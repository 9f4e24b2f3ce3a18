//! What stands for a texture, a render pass or any other object that we do not support.
//!
//! The call that makes one reports the error. The object is then invalid, so its own methods have
//! nothing to do, and every other call that is given it fails.

use std::ops::Range;
use std::sync::Arc;

use hal_runtime::Error;
use wgpu::custom::*;
use wgpu::{BufferAddress, BufferSize, DynamicOffset, IndexFormat};

use crate::context::Context;
use crate::layout::GroupLayout;
use crate::object::Object;

pub(crate) fn unsupported(what: &str) -> Error {
    Error::unsupported(format!("wgpu-on-hal does compute work only, and does not support {what}"))
}

#[derive(Clone, Debug)]
pub(crate) struct Unsupported(pub(crate) Arc<Context>);

/// wgpu asks this of a pass.
impl Drop for Unsupported {
    fn drop(&mut self) {}
}

macro_rules! do_nothing {
    ($($method:ident($($parameter:ty),*);)*) => {
        $(fn $method(&mut self, $(_: $parameter),*) {})*
    };
}

/// The methods that a render pass shares with a render bundle.
macro_rules! draw_nothing {
    () => {
        do_nothing! {
            set_pipeline(&DispatchRenderPipeline);
            set_bind_group(u32, Option<&DispatchBindGroup>, &[DynamicOffset]);
            set_index_buffer(&DispatchBuffer, IndexFormat, BufferAddress, Option<BufferSize>);
            set_vertex_buffer(u32, Option<&DispatchBuffer>, BufferAddress, Option<BufferSize>);
            set_immediates(u32, &[u8]);
            draw(Range<u32>, Range<u32>);
            draw_indexed(Range<u32>, i32, Range<u32>);
            draw_indirect(&DispatchBuffer, BufferAddress);
            draw_indexed_indirect(&DispatchBuffer, BufferAddress);
        }
    };
}

impl RenderPassInterface for Unsupported {
    draw_nothing!();
    do_nothing! {
        set_blend_constant(wgpu::Color);
        set_scissor_rect(u32, u32, u32, u32);
        set_viewport(f32, f32, f32, f32, f32, f32);
        set_stencil_reference(u32);
        draw_mesh_tasks(u32, u32, u32);
        draw_mesh_tasks_indirect(&DispatchBuffer, BufferAddress);
        multi_draw_indirect(&DispatchBuffer, BufferAddress, u32);
        multi_draw_indexed_indirect(&DispatchBuffer, BufferAddress, u32);
        multi_draw_mesh_tasks_indirect(&DispatchBuffer, BufferAddress, u32);
        multi_draw_indirect_count(&DispatchBuffer, u64, &DispatchBuffer, u64, u32);
        multi_draw_indexed_indirect_count(&DispatchBuffer, u64, &DispatchBuffer, u64, u32);
        multi_draw_mesh_tasks_indirect_count(&DispatchBuffer, u64, &DispatchBuffer, u64, u32);
        insert_debug_marker(&str);
        push_debug_group(&str);
        pop_debug_group();
        write_timestamp(&DispatchQuerySet, u32);
        begin_occlusion_query(u32);
        end_occlusion_query();
        begin_pipeline_statistics_query(&DispatchQuerySet, u32);
        end_pipeline_statistics_query();
        execute_bundles(&mut dyn Iterator<Item = &DispatchRenderBundle>);
    }
}

impl RenderBundleEncoderInterface for Unsupported {
    draw_nothing!();

    fn finish(self, _: &wgpu::RenderBundleDescriptor<'_>) -> DispatchRenderBundle {
        DispatchRenderBundle::custom(self)
    }

    fn finish_boxed(self: Box<Self>, _: &wgpu::RenderBundleDescriptor<'_>) -> DispatchRenderBundle {
        DispatchRenderBundle::custom(*self)
    }
}

impl RenderPipelineInterface for Unsupported {
    fn get_bind_group_layout(&self, _: u32) -> DispatchBindGroupLayout {
        let call = "RenderPipeline::get_bind_group_layout";
        let refuse = || Err::<GroupLayout, _>(unsupported("rendering"));
        DispatchBindGroupLayout::custom(Object::<GroupLayout>::new(&self.0, call, None, refuse))
    }
}

impl TextureInterface for Unsupported {
    fn create_view(&self, _: &wgpu::TextureViewDescriptor<'_>) -> DispatchTextureView {
        DispatchTextureView::custom(self.clone())
    }

    fn destroy(&self) {}
}

impl ExternalTextureInterface for Unsupported {
    fn destroy(&self) {}
}

impl BlasInterface for Unsupported {
    fn prepare_compact_async(&self, callback: BlasCompactCallback) {
        callback(Err(wgpu::BlasAsyncError));
    }

    fn ready_for_compaction(&self) -> bool {
        false
    }
}

impl PipelineCacheInterface for Unsupported {
    fn get_data(&self) -> Option<Vec<u8>> {
        None
    }
}

impl RenderBundleInterface for Unsupported {}
impl SamplerInterface for Unsupported {}
impl TextureViewInterface for Unsupported {}
impl TlasInterface for Unsupported {}
