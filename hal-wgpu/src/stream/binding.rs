//! Chooses the range of a buffer to bind for a view, and caches the bind groups.

use std::num::NonZeroU64;
use std::sync::{Arc, Weak};

use hal_core::Result;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::context::Context;
use crate::kernel::WgpuKernel;
use crate::memory::{Memory, Region, unique_id};
use crate::pipeline::Pipeline;
use crate::wgsl::Variant;

/// The most bind groups that a stream keeps. A sweep that leaves over half of them clears it.
const CAPACITY: usize = 16 << 10;
/// A cache is swept when it has doubled, but not below this size.
const MIN_SWEPT: usize = 64;

/// Where to start a binding so that `view` starts at one of its elements, if there is such a place.
///
/// Wide bindings are preferred, so that all views of a segment share their bind groups.
#[inline]
pub(super) fn window_for(context: &Context, view: &Region, stride: u32) -> Option<u64> {
    let (limit, stride) = (context.binding_limit(), u64::from(stride));
    let suits = |start: &u64| (view.offset - start).is_multiple_of(stride);
    let reaches = |start: &u64| view.end() - start <= limit;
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

#[derive(Clone)]
pub(super) struct Bound {
    pub(super) id: NonZeroU64,
    pub(super) pipeline: Arc<Pipeline>,
    pub(super) group: wgpu::BindGroup,
}

struct Entry {
    bound: Bound,
    /// The lives of the kernel and the memory. Once one is over, the entry is never found again.
    needs: Vec<Weak<()>>,
}

/// An entry holds no memory after its segment's drop, which destroys the buffer.
#[derive(Default)]
pub(super) struct BindGroups {
    entries: FxHashMap<Key, Entry>,
    /// The number of entries after the latest sweep.
    survivors: usize,
}

impl BindGroups {
    /// Calls `record` with the pipeline and the bind group for these windows.
    #[inline]
    pub(super) fn with<R>(
        &mut self,
        program: &WgpuKernel,
        variant: Variant,
        windows: &[Window],
        record: impl FnOnce(&Bound) -> R,
    ) -> Result<R> {
        let place =
            |window: &Window| (window.memory.identity.as_ref().map(|it| it.id), window.start);
        let ids = windows.iter().map(place).collect();
        let key = Key { program: program.identity.id, variant, windows: ids };
        if let Some(entry) = self.entries.get(&key) {
            return Ok(record(&entry.bound));
        }
        let bound = bind(program, &variant, windows)?;
        let recorded = record(&bound);
        let identities = windows.iter().map(|window| window.memory.identity.as_ref());
        let lives = identities.chain([Some(&program.identity)]).map(|it| Some(&it?.life));
        if let Some(needs) = lives.map(|life| life.map(Arc::downgrade)).collect() {
            self.insert(key, Entry { bound, needs });
        }
        Ok(recorded)
    }

    #[cold]
    fn insert(&mut self, key: Key, entry: Entry) {
        if self.entries.len() >= (2 * self.survivors).max(MIN_SWEPT) {
            self.entries.retain(|_, entry| entry.needs.iter().all(|life| life.strong_count() > 0));
            if self.entries.len() > CAPACITY / 2 {
                self.entries.clear();
            }
            self.survivors = self.entries.len();
        }
        self.entries.insert(key, entry);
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
