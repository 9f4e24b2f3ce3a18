//! The compute pass.

use std::fmt;
use std::sync::Arc;

use hal_runtime::Result;
use wgpu::custom::*;
use wgpu::wgt::{BufferTransition, TextureTransition};
use wgpu::{BufferUsages, ComputePassTimestampWrites, DynamicOffset, Features};

use super::dispatch::{Bindings, Groups};
use super::encoder::{Encoder, Recording};
use super::{Command, DebugGroups};
use crate::bind_group::BindGroup;
use crate::error::require;
use crate::graphics::unsupported;
use crate::layout::check_limit;
use crate::pipeline::Pipeline;
use crate::query::QuerySet;

pub(super) struct Pass {
    encoder: Encoder,
    bindings: Bindings,
    debug_groups: DebugGroups,
    last_timestamp: Option<(Arc<QuerySet>, u32)>,
}

impl Pass {
    pub(super) fn begin(encoder: &Encoder, writes: Option<&ComputePassTimestampWrites>) -> Self {
        let mut last_timestamp = None;
        encoder.record("begin_compute_pass", |recording| {
            recording.is_in_pass = true;
            let Some(writes) = writes else { return Ok(()) };
            let set = encoder.context.get::<QuerySet>(writes.query_set.as_custom())?;
            let (first, last) =
                (writes.beginning_of_pass_write_index, writes.end_of_pass_write_index);
            require!(first != last, "it needs one index for a timestamp, or two that differ");
            last_timestamp = last.map(|index| (Arc::clone(set), index));
            first.map_or(Ok(()), |index| recording.commands.add_timestamp(set, index))
        });
        let (bindings, debug_groups) = Default::default();
        Self { encoder: encoder.clone(), bindings, debug_groups, last_timestamp }
    }

    fn dispatch(&self, recording: &mut Recording, groups: Groups) -> Result<()> {
        recording.commands.list.push(Command::Dispatch(self.bindings.dispatch(groups)?));
        Ok(())
    }
}

impl ComputePassInterface for Pass {
    fn set_pipeline(&mut self, pipeline: &DispatchComputePipeline) {
        self.encoder.attempt("set_pipeline", |_| {
            self.bindings.set_pipeline(self.encoder.context.get::<Pipeline>(pipeline.as_custom())?);
            Ok(())
        });
    }

    fn set_bind_group(
        &mut self,
        index: u32,
        group: Option<&DispatchBindGroup>,
        offsets: &[DynamicOffset],
    ) {
        let context = &self.encoder.context;
        self.encoder.attempt("set_bind_group", |Recording { commands, .. }| {
            check_limit(index as usize + 1, "max_bind_groups", context.limits().max_bind_groups)?;
            require!(group.is_some() || offsets.is_empty(), "there are offsets, but no group");
            let group = group
                .map(|it| context.get::<BindGroup>(it.as_custom())?.at(offsets, context.limits()))
                .transpose()?;
            let ranges = group.iter().flat_map(|group| &group.ranges);
            commands.buffers.extend(ranges.map(|range| Arc::clone(&range.buffer)));
            self.bindings.set_group(index as usize, group);
            Ok(())
        });
    }

    fn set_immediates(&mut self, offset: u32, data: &[u8]) {
        self.encoder.attempt("set_immediates", |_| self.bindings.set_immediates(offset, data));
    }

    fn dispatch_workgroups(&mut self, x: u32, y: u32, z: u32) {
        self.encoder.attempt("dispatch_workgroups", |recording| {
            let most = self.encoder.context.limits().max_compute_workgroups_per_dimension;
            check_limit(x.max(y).max(z) as usize, "max_compute_workgroups_per_dimension", most)?;
            self.dispatch(recording, Groups::Direct([x, y, z]))
        });
    }

    fn dispatch_workgroups_indirect(&mut self, buffer: &DispatchBuffer, offset: u64) {
        self.encoder.attempt("dispatch_workgroups_indirect", |recording| {
            let (buffer, size) = (self.encoder.buffer(buffer)?, size_of::<[u32; 3]>() as u64);
            let range = buffer.transfer_range(BufferUsages::INDIRECT, offset, Some(size))?;
            let counts = recording.commands.use_buffer(buffer, range);
            self.dispatch(recording, Groups::Indirect(counts))
        });
    }

    fn write_timestamp(&mut self, set: &DispatchQuerySet, index: u32) {
        self.encoder.attempt("write_timestamp", |recording| {
            self.encoder.context.require_features(Features::TIMESTAMP_QUERY_INSIDE_PASSES)?;
            recording.commands.add_timestamp(self.encoder.query_set(set)?, index)
        });
    }

    fn insert_debug_marker(&mut self, _: &str) {}

    fn push_debug_group(&mut self, _: &str) {
        self.encoder.attempt("push_debug_group", |_| self.debug_groups.push());
    }

    fn pop_debug_group(&mut self) {
        self.encoder.attempt("pop_debug_group", |_| self.debug_groups.pop());
    }

    fn begin_pipeline_statistics_query(&mut self, _: &DispatchQuerySet, _: u32) {
        self.end_pipeline_statistics_query();
    }

    fn end_pipeline_statistics_query(&mut self) {
        self.encoder.attempt("a compute pass", |_| Err(unsupported("pipeline statistics")));
    }

    fn transition_resources<'a>(
        &mut self,
        buffers: &mut dyn Iterator<Item = BufferTransition<&'a DispatchBuffer>>,
        textures: &mut dyn Iterator<Item = TextureTransition<&'a DispatchTextureView>>,
    ) {
        let checked = self.encoder.check_transitions(buffers.collect(), textures.next().is_some());
        self.encoder.attempt("transition_resources", |_| checked);
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.encoder.attempt("the end of a compute pass", |recording| {
            recording.is_in_pass = false;
            self.debug_groups.require_closed()?;
            let Some((set, index)) = &self.last_timestamp else { return Ok(()) };
            recording.commands.add_timestamp(set, *index)
        });
    }
}

impl fmt::Debug for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pass").field(&self.encoder).finish()
    }
}
