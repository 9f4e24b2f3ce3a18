//! Lets a kernel use in place a view that ends within a WGSL element.
//!
//! The kernel sees the whole of that element, and the bytes past the view must read as zeros. They
//! belong to other buffers, so they are put aside and cleared before the launch, and put back after
//! it. All of that is in one submission to the device's only queue, so nothing else can see it.

use std::sync::Arc;

use hal_core::Result;

use super::arguments::Arguments;
use super::dispatch::{BoundView, Dispatcher};
use super::shape::Shape;
use super::transfer::GROUP_SIZE;
use crate::kernel::WgpuKernel;
use crate::memory::WORD;

impl Dispatcher {
    /// Records the launch on `views`, with its paddings cleared. After an error nothing is recorded.
    pub(super) fn dispatch_padded(
        &mut self,
        program: &WgpuKernel,
        shape: &Shape,
        views: &[Option<BoundView>],
        arguments: &Arguments,
    ) -> Result<()> {
        let toolkit = Arc::clone(&self.toolkit);
        let (mut before, mut after, mut used) = (Vec::new(), Vec::new(), 0);
        for padding in &arguments.paddings {
            let (exchange, stash) = (toolkit.exchange()?, toolkit.stash()?);
            let words = padding.words();
            let kept = stash.start(stash.size).part(used, words.size);
            used += words.size;
            let views = [Some(self.view(words, WORD as u32)?), Some(self.view(kept, WORD as u32)?)];
            let items = (words.size / WORD) as u32;
            let shape = Shape::line(items, 0, items.div_ceil(GROUP_SIZE), GROUP_SIZE);
            for (steps, restores) in [(&mut before, 0), (&mut after, 1)] {
                let values = [(padding.offset % WORD) as u32, restores];
                let step = self.prepare(exchange, &shape, &views, bytemuck::bytes_of(&values))?;
                steps.push((exchange, step));
            }
        }
        before.push((program, self.prepare(program, shape, views, arguments.values)?));
        // Two inputs can share their padding, and then only the first has kept its contents.
        let steps = Vec::from_iter(before.into_iter().chain(after.into_iter().rev()));
        let sizes = steps.iter().map(|(program, _)| program.interface.block.size);
        match arguments.indirect {
            // The counts may lie in a padding, so they are read before that is cleared.
            Some(indirect) => self.check_counts(indirect, sizes)?,
            None => self.batch.make_room_for(sizes),
        }
        steps.iter().for_each(|(program, step)| step.record(program, &mut self.batch));
        Ok(())
    }
}
