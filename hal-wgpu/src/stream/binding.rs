//! Chooses the range of a buffer to bind for a view, and caches the bind groups.

use std::num::NonZeroU64;
use std::sync::Arc;

use hal_core::Result;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::context::Context;
use crate::memory::{Memory, Region, unique_id};
use crate::module::{Pipeline, WgpuKernel};
use crate::wgsl::Variant;

/// The bind groups that a stream keeps. A full cache starts again.
const CAPACITY: usize = 1024;

/// Where to start a binding so that `view` is whole elements of it, if there is such a place.
///
/// Wide bindings are preferred, so that all views of a segment share their bind groups.
#[inline]
pub(super) fn window_for(context: &Context, view: &Region, stride: u32) -> Option<u64> {
    let (limit, stride) = (context.binding_limit(), u64::from(stride));
    let suits = |start: &u64| (view.offset - start).is_multiple_of(stride);
    let reaches = |start: &u64| view.end() - start <= limit;
    if !view.size.is_multiple_of(stride) {
        return None;
    }
    let coarse = view.offset & !((1 << (limit.ilog2() - 1)) - 1);
    [0, coarse].into_iter().filter(reaches).find(suits).or_else(|| {
        let alignment = context.binding_alignment();
        let nearest_first = (0..=view.offset / alignment).rev().map(|steps| steps * alignment);
        nearest_first.take(stride as usize).take_while(reaches).find(suits)
    })
}

/// A binding: as much of the memory from `start` on as the device allows.
pub(super) struct Window<'a> {
    pub(super) memory: &'a Memory,
    pub(super) start: u64,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    program: NonZeroU64,
    variant: Variant,
    windows: SmallVec<[(Option<NonZeroU64>, u64); 8]>,
}

pub(super) struct Bound {
    pub(super) id: NonZeroU64,
    pub(super) pipeline: Arc<Pipeline>,
    pub(super) group: wgpu::BindGroup,
}

/// An entry holds no memory after its segment's drop, which destroys the buffer. It is never found
/// again either, since ids are unique.
#[derive(Default)]
pub(super) struct BindGroups(FxHashMap<Key, Bound>);

impl BindGroups {
    /// Calls `record` with the pipeline and the bind group for these windows.
    #[inline]
    pub(super) fn with(
        &mut self,
        program: &WgpuKernel,
        variant: Variant,
        windows: &[Window],
        record: impl FnOnce(&Bound) -> Result<()>,
    ) -> Result<()> {
        let ids = windows.iter().map(|window| (window.memory.id, window.start)).collect();
        let key = Key { program: program.id, variant, windows: ids };
        if let Some(bound) = self.0.get(&key) {
            return record(bound);
        }
        let bound = bind(program, &variant, windows)?;
        record(&bound)?;
        if windows.iter().all(|window| window.memory.id.is_some()) {
            if self.0.len() == CAPACITY {
                self.0.clear();
            }
            self.0.insert(key, bound);
        }
        Ok(())
    }
}

#[cold]
fn bind(program: &WgpuKernel, variant: &Variant, windows: &[Window]) -> Result<Bound> {
    let (context, pipeline) = (&program.context, program.pipeline(variant)?);
    let entries: SmallVec<[_; 8]> = (windows.iter().zip(0..))
        .map(|(&Window { memory, start }, binding)| {
            let size = NonZeroU64::new(context.binding_limit().min(memory.size - start));
            let range = wgpu::BufferBinding { buffer: &memory.buffer, offset: start, size };
            wgpu::BindGroupEntry { binding, resource: wgpu::BindingResource::Buffer(range) }
        })
        .collect();
    let descriptor =
        wgpu::BindGroupDescriptor { label: None, layout: &pipeline.slots, entries: &entries };
    let group = context.scoped(|| context.device.create_bind_group(&descriptor))?;
    Ok(Bound { id: unique_id(), pipeline, group })
}
