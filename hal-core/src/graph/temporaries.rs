//! The memory of the buffers that were allocated and dropped while a graph was recorded.

use std::ops::RangeInclusive;

use super::packing::{Item, pack};
use crate::alloc::AllocOptions;
use crate::error::Result;
use crate::memory::{Buffer, allocate};
use crate::resource::{DeviceHandle, View};

/// What is remembered of such a buffer.
#[derive(Clone, Copy)]
pub(super) struct Temporary {
    pub(super) size: usize,
    pub(super) align: usize,
}

/// One block, unless the device cannot allocate that much at once.
#[derive(Default)]
pub(super) struct Temporaries {
    blocks: Vec<View>,
}

impl Temporaries {
    /// Allocates room for temporaries with those lifetimes, and gives a view for each.
    pub(super) fn place(
        device: &DeviceHandle,
        label: &str,
        temporaries: &[(Temporary, RangeInclusive<usize>)],
    ) -> Result<(Self, Vec<View>)> {
        let limits = device.limits();
        let item = |(Temporary { size, align }, life): &(Temporary, RangeInclusive<usize>)| Item {
            size: allocate::block_size(device, *size) as u64,
            align: limits.alignment.max(*align) as u64,
            life: life.clone(),
        };
        let items: Vec<_> = temporaries.iter().map(item).collect();
        let largest = items.iter().map(|item| item.size).max().unwrap_or(1);
        // A block's own padding lies beyond the limit, so its last temporary's may too.
        let block_size = largest.max(limits.max_allocation as u64);
        let offsets = pack(&items, block_size).into_iter();
        let places: Vec<_> =
            offsets.map(|at| ((at / block_size) as usize, (at % block_size) as usize)).collect();

        let mut options = Vec::new();
        for (&(block, offset), (temporary, _)) in places.iter().zip(temporaries) {
            options.resize(options.len().max(block + 1), (0, 1));
            let (size, align) = &mut options[block];
            (*size, *align) = ((offset + temporary.size).max(*size), temporary.align.max(*align));
        }
        let named = AllocOptions::new().label(format!("temporaries of graph {label:?}"));
        let allocate = |(size, align)| {
            allocate::on_device(device, size, &named.clone().align(align)).map(|it: Buffer| it.view)
        };
        let blocks = options.into_iter().map(allocate).collect::<Result<Vec<_>>>()?;
        let views = (places.into_iter().zip(temporaries))
            .map(|((block, offset), (temporary, _))| blocks[block].part(offset, temporary.size))
            .collect();
        Ok((Self { blocks }, views))
    }

    pub(super) fn blocks(&self) -> impl Iterator<Item = &View> {
        self.blocks.iter().filter(|block| block.size > 0)
    }

    /// The index of the block that `view` lies in.
    pub(super) fn block_of(&self, view: &View) -> Option<usize> {
        self.blocks.iter().position(|block| block.allocation.is_same(&view.allocation))
    }

    pub(super) fn contain(&self, view: &View) -> bool {
        self.block_of(view).is_some()
    }
}
