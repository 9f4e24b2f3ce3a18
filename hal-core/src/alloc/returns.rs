//! Memory that has been freed, and goes back to the driver once its work has ended.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::block::Block;
use super::waiting::{Throttle, cautious_deadline, wait_for_frees};
use crate::schedule::{DeviceState, Timepoints};
use crate::sync::{Mutex, rank, thread_local};

#[derive(Default)]
pub(crate) struct Returns {
    state: Mutex<State, rank::Leaf>,
    throttle: Throttle,
}

#[derive(Default)]
struct State {
    /// The size and the work of each block, by its number.
    blocks: BTreeMap<u64, (usize, Timepoints)>,
    bytes: usize,
    next_number: u64,
    /// What `next_number` was when [`Returns::wait_after_refusal`] last waited.
    waited_until: u64,
}

thread_local! {
    /// The driver refused this thread's request while memory may have been on its way back.
    static MAY_RETRY: Cell<bool> = const { Cell::new(false) };
}

impl Returns {
    /// Lets `release` send the block on its way, and counts it until its work has ended.
    pub(super) fn track(self: &Arc<Self>, block: Block, release: impl FnOnce(Block)) {
        if block.is_ready_for(None) {
            return release(block);
        }
        let (work, mut state) = (block.pending.clone(), self.state.lock());
        let number = state.next_number;
        state.next_number += 1;
        state.bytes += block.size();
        state.blocks.insert(number, (block.size(), work.clone()));
        drop(state);
        release(block);
        let returns = Arc::clone(self);
        work.then(move || returns.forget(number));
    }

    fn forget(&self, number: u64) {
        let mut state = self.state.lock();
        let returned = state.blocks.remove(&number);
        state.bytes -= returned.as_ref().map_or(0, |(size, _)| *size);
        drop(state);
    }

    /// Waits for the oldest blocks while `is_too_much` says so of the bytes that are on their way.
    pub(super) fn throttle(&self, device: &DeviceState, is_too_much: impl Fn(usize) -> bool) {
        loop {
            let state = self.state.lock();
            let Some((&number, (_, work))) = state.blocks.first_key_value() else { return };
            let (work, bytes) = (work.clone(), state.bytes);
            drop(state);
            if !is_too_much(bytes) || !work.iter().all(|point| self.throttle.wait(point)) {
                return;
            }
            device.finish_releases(cautious_deadline());
            self.forget(number);
        }
    }

    pub(super) fn note_refusal(&self) {
        let state = self.state.lock();
        let has_returns = !state.blocks.is_empty() || state.waited_until < state.next_number;
        MAY_RETRY.with(|may_retry| may_retry.set(has_returns));
    }

    /// If the driver has refused this thread's request, waits for all blocks. Says whether any
    /// memory may have come back, so that it is worth asking again.
    pub(crate) fn wait_after_refusal(&self) -> bool {
        if !MAY_RETRY.with(Cell::take) {
            return false;
        }
        let mut state = self.state.lock();
        state.waited_until = state.next_number;
        let work: Vec<_> =
            state.blocks.values().flat_map(|(_, work)| work.iter().cloned()).collect();
        drop(state);
        wait_for_frees(work.iter());
        true
    }
}
