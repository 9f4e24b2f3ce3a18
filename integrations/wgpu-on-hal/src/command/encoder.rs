//! The command encoder.

use std::sync::Arc;
use std::{fmt, mem};

use hal_runtime::{Error, Result};
use parking_lot::Mutex;
use wgpu::custom::*;
use wgpu::wgt::{BufferTransition, TextureTransition};
use wgpu::{
    BufferUsages, Extent3d, Features, QUERY_RESOLVE_BUFFER_ALIGNMENT, QUERY_SIZE,
    TexelCopyBufferInfo, TexelCopyTextureInfo,
};

use super::pass::Pass;
use super::{Command, Commands, DebugGroups};
use crate::buffer::Buffer;
use crate::context::Context;
use crate::error::require;
use crate::graphics::{Unsupported, unsupported};
use crate::object::Object;
use crate::query::QuerySet;

/// A pass has a clone, since it can outlive its borrow of the encoder.
#[derive(Clone)]
pub(crate) struct Encoder {
    pub(super) context: Arc<Context>,
    recording: Arc<Mutex<Recording>>,
}

#[derive(Default)]
pub(super) struct Recording {
    label: Option<String>,
    pub(super) commands: Commands,
    pub(super) is_in_pass: bool,
    debug_groups: DebugGroups,
    first_error: Option<Error>,
}

impl Encoder {
    pub(crate) fn new(context: &Arc<Context>, label: Option<&str>) -> Self {
        let recording = Recording { label: label.map(str::to_owned), ..Recording::default() };
        Self { context: Arc::clone(context), recording: Arc::new(recording.into()) }
    }

    /// Makes a call, unless an earlier one has failed.
    pub(super) fn attempt(&self, call: &str, body: impl FnOnce(&mut Recording) -> Result<()>) {
        let mut recording = self.recording.lock();
        if recording.first_error.is_none() {
            recording.first_error = body(&mut recording).err().map(|error| error.context(call));
        }
    }

    /// As [`Self::attempt`], for a call on the encoder itself.
    pub(super) fn record(&self, call: &str, body: impl FnOnce(&mut Recording) -> Result<()>) {
        self.attempt(call, |recording| {
            require!(!recording.is_in_pass, "a pass of this encoder has not ended");
            body(recording)
        });
    }

    fn refuse(&self, call: &str, what: &str) {
        self.record(call, |_| Err(unsupported(what)));
    }

    pub(super) fn buffer<'a>(&self, buffer: &'a DispatchBuffer) -> Result<&'a Arc<Buffer>> {
        self.context.get::<Buffer>(buffer.as_custom())
    }

    pub(super) fn query_set<'a>(&self, set: &'a DispatchQuerySet) -> Result<&'a Arc<QuerySet>> {
        self.context.get::<QuerySet>(set.as_custom())
    }

    /// The stream orders all work, so a transition only has to name valid objects.
    pub(super) fn check_transitions(
        &self,
        buffers: Vec<BufferTransition<&DispatchBuffer>>,
        has_textures: bool,
    ) -> Result<()> {
        buffers.iter().try_for_each(|it| self.buffer(it.buffer)?.require_not_destroyed())?;
        if has_textures { Err(unsupported("textures")) } else { Ok(()) }
    }
}

impl CommandEncoderInterface for Encoder {
    fn copy_buffer_to_buffer(
        &self,
        source: &DispatchBuffer,
        source_offset: u64,
        destination: &DispatchBuffer,
        destination_offset: u64,
        size: Option<u64>,
    ) {
        self.record("copy_buffer_to_buffer", |Recording { commands, .. }| {
            let (source, destination) = (self.buffer(source)?, self.buffer(destination)?);
            require!(!Arc::ptr_eq(source, destination), "{source} is also the destination");
            let from = source.transfer_range(BufferUsages::COPY_SRC, source_offset, size)?;
            let from = commands.use_buffer(source, from);
            let size = Some(from.size());
            let to =
                destination.transfer_range(BufferUsages::COPY_DST, destination_offset, size)?;
            let to = commands.use_buffer(destination, to);
            commands.list.push(Command::Copy { from, to });
            Ok(())
        });
    }

    fn clear_buffer(&self, buffer: &DispatchBuffer, offset: u64, size: Option<u64>) {
        self.record("clear_buffer", |Recording { commands, .. }| {
            let buffer = self.buffer(buffer)?;
            let range = buffer.transfer_range(BufferUsages::COPY_DST, offset, size)?;
            let range = commands.use_buffer(buffer, range);
            commands.list.push(Command::Clear(range));
            Ok(())
        });
    }

    fn begin_compute_pass(&self, desc: &wgpu::ComputePassDescriptor<'_>) -> DispatchComputePass {
        DispatchComputePass::custom(Pass::begin(self, desc.timestamp_writes.as_ref()))
    }

    fn write_timestamp(&self, set: &DispatchQuerySet, index: u32) {
        self.record("write_timestamp", |recording| {
            self.context.require_features(Features::TIMESTAMP_QUERY_INSIDE_ENCODERS)?;
            recording.commands.add_timestamp(self.query_set(set)?, index)
        });
    }

    fn resolve_query_set(
        &self,
        set: &DispatchQuerySet,
        first: u32,
        count: u32,
        destination: &DispatchBuffer,
        offset: u64,
    ) {
        self.record("resolve_query_set", |Recording { commands, .. }| {
            let (set, buffer) = (self.query_set(set)?, self.buffer(destination)?);
            let is_aligned = offset.is_multiple_of(QUERY_RESOLVE_BUFFER_ALIGNMENT);
            require!(is_aligned, "the offset {offset} is no multiple of 256");
            let queries = set.range(first, count)?;
            let size = Some(u64::from(count) * u64::from(QUERY_SIZE));
            let to = buffer.range(BufferUsages::QUERY_RESOLVE, offset, size)?;
            let to = commands.use_buffer(buffer, to);
            commands.query_sets.push(Arc::clone(set));
            commands.list.push(Command::Resolve { set: Arc::clone(set), queries, to });
            Ok(())
        });
    }

    fn finish(&mut self) -> DispatchCommandBuffer {
        self.record("finish", |recording| recording.debug_groups.require_closed());
        let Recording { label, commands, first_error, .. } = mem::take(&mut *self.recording.lock());
        let (call, finish) = ("CommandEncoder::finish", || first_error.map_or(Ok(commands), Err));
        let finished = Object::<Commands>::new(&self.context, call, label.as_deref(), finish);
        DispatchCommandBuffer::custom(finished)
    }

    fn insert_debug_marker(&self, _: &str) {
        self.record("insert_debug_marker", |_| Ok(()));
    }

    fn push_debug_group(&self, _: &str) {
        self.record("push_debug_group", |recording| recording.debug_groups.push());
    }

    fn pop_debug_group(&self) {
        self.record("pop_debug_group", |recording| recording.debug_groups.pop());
    }

    fn transition_resources<'a>(
        &mut self,
        buffers: &mut dyn Iterator<Item = BufferTransition<&'a DispatchBuffer>>,
        textures: &mut dyn Iterator<Item = TextureTransition<&'a DispatchTexture>>,
    ) {
        let checked = self.check_transitions(buffers.collect(), textures.next().is_some());
        self.record("transition_resources", |_| checked);
    }

    fn begin_render_pass(&self, _: &wgpu::RenderPassDescriptor<'_>) -> DispatchRenderPass {
        self.refuse("begin_render_pass", "rendering");
        DispatchRenderPass::custom(Unsupported(Arc::clone(&self.context)))
    }

    fn copy_buffer_to_texture(&self, _: TexelCopyBufferInfo, _: TexelCopyTextureInfo, _: Extent3d) {
        self.refuse("copy_buffer_to_texture", "textures");
    }

    fn copy_texture_to_buffer(&self, _: TexelCopyTextureInfo, _: TexelCopyBufferInfo, _: Extent3d) {
        self.refuse("copy_texture_to_buffer", "textures");
    }

    fn copy_texture_to_texture(
        &self,
        _: TexelCopyTextureInfo,
        _: TexelCopyTextureInfo,
        _: Extent3d,
    ) {
        self.refuse("copy_texture_to_texture", "textures");
    }

    fn clear_texture(&self, _: &DispatchTexture, _: &wgpu::ImageSubresourceRange) {
        self.refuse("clear_texture", "textures");
    }

    fn mark_acceleration_structures_built<'a>(
        &self,
        _: &mut dyn Iterator<Item = &'a wgpu::Blas>,
        _: &mut dyn Iterator<Item = &'a wgpu::Tlas>,
    ) {
        self.refuse("mark_acceleration_structures_built", "ray tracing");
    }

    fn build_acceleration_structures<'a>(
        &self,
        _: &mut dyn Iterator<Item = &'a wgpu::BlasBuildEntry<'a>>,
        _: &mut dyn Iterator<Item = &'a wgpu::Tlas>,
    ) {
        self.refuse("build_acceleration_structures", "ray tracing");
    }
}

impl fmt::Debug for Encoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Encoder").field(&self.context).finish()
    }
}
