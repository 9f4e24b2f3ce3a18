//! Passes a generated kernel the pointers and the words that it asks for.

use hal_core::backend::{Launch, Span};
use hal_core::{Error, ErrorKind, Result};
use hal_wgsl::front::Variant;
use hal_wgsl::opencl::{Interface, Word};
use ocl::ffi;
use smallvec::SmallVec;

use super::kernel::WgslKernel;
use crate::driver::object::{ClQueue, Owned};
use crate::memory::Region;
use crate::module::instance::Choice;

impl WgslKernel {
    /// # Safety
    /// As for [`hal_core::Stream::submit`], on the stream that owns `queue`. `after` has live events.
    pub(in crate::module) unsafe fn enqueue(
        &self,
        choice: Choice,
        queue: &Owned<ClQueue>,
        launch: &Launch,
        after: &[ffi::cl_event],
    ) -> Result<()> {
        let shared_bytes = self.0.shared_bytes_for(launch.shared_bytes);
        let variant = Variant { group_size: launch.group_size, shared_bytes };
        let other = (variant != self.0.usual.variant).then(|| self.0.other(variant)).transpose()?;
        let built = other.as_deref().unwrap_or(&self.0.usual);
        let interface = &built.interface;

        let mut regions = SmallVec::<[_; 8]>::new();
        for pointer in &interface.pointers {
            regions.push(view(launch, pointer.slot).map(Region::around).transpose()?);
        }
        Region::unite(&mut regions);
        let mut words = SmallVec::<[u32; 64]>::new();
        for &word in &interface.words {
            words.push(evaluate(word, launch, interface, &regions)?);
        }

        built.instances.with(choice, |instance| {
            let mut windows = SmallVec::<[_; 8]>::new();
            for (index, region) in regions.iter().enumerate() {
                windows.push(instance.set_buffer(index, region.as_ref())?);
            }
            for (index, words) in (regions.len()..).zip(words.chunks(interface.words_per_argument))
            {
                instance.set_bytes(index, bytemuck::cast_slice(words), || Ok(None))?;
            }
            // SAFETY: every argument is set and its window alive. The code was printed for this group
            // size, and keeps within the lengths that it was just given.
            unsafe { instance.enqueue(queue, launch, after) }
        })
    }
}

#[inline]
fn view(launch: &Launch, slot: usize) -> Option<&Span> {
    launch.buffers().get(slot)?.as_ref()
}

#[inline]
fn evaluate(
    word: Word,
    launch: &Launch,
    interface: &Interface,
    regions: &[Option<Region>],
) -> Result<u32> {
    // `hal-core` keeps views and grids within the kernel's limits, which fit in 32 bits.
    let size = |slot| view(launch, slot).map_or(0, |span| span.size() as u32);
    Ok(match word {
        Word::Zero => 0,
        Word::FirstGroup => launch.first_group as u32,
        Word::GroupCount => (launch.items[0] as u32).div_ceil(launch.group_size[0]),
        Word::ItemCount { axis } => launch.items[axis] as u32,
        Word::Start { pointer } => match regions[pointer].as_ref().map_or(0, Region::offset) {
            0 => 0,
            offset => start(offset, interface.pointers[pointer].unit as usize)?,
        },
        Word::Length { slot, skip, stride } => size(slot).saturating_sub(skip) / stride,
        Word::Fits { slot, size: least } => (size(slot) >= least).into(),
        Word::Value { offset } => {
            let rest = launch.values().get(offset as usize..).unwrap_or_default();
            u32::from_ne_bytes(std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0)))
        }
    })
}

/// The units in `offset` bytes of a window.
fn start(offset: usize, unit: usize) -> Result<u32> {
    if !offset.is_multiple_of(unit) {
        let message = format!("a view does not start at a multiple of {unit} bytes");
        return Err(Error::new(ErrorKind::Misaligned, message));
    }
    // Views that touch share one window, so an offset can be far more than a view's size.
    u32::try_from(offset / unit).map_err(|_| {
        let what = "the distance between arguments that overlap or touch in a chain";
        Error::too_large(what, offset as u64, u64::from(u32::MAX) * unit as u64)
    })
}
