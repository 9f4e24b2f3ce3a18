//! Blocks, jumps and loops.
//!
//! A jump that all running lanes take together is a branch, and passes its values in registers. If
//! the block is [masked](hal_wgsl::analysis::Divergence::is_masked), lanes that jump instead leave
//! their bits and values in the frame, and wait. Once no lane is running, the code goes to the end of
//! the innermost block at which some may be waiting, and goes on with those.

use cranelift_codegen::ir::{self as cl, InstBuilder, types};
use hal_wgsl::analysis::Shape;
use hal_wgsl::ir::{Label, Statement, Value};

use super::{Emitter, Location};
use crate::wgsl::frame::has_barrier;

/// The lanes that are running.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mask {
    /// All of the gang's invocations. A group's last gang may have fewer than there are lanes.
    Whole,
    /// Those with a bit in this `I32`.
    Bits(cl::Value),
}

#[derive(Clone, Copy)]
pub(super) struct OpenBlock<'a> {
    label: Label,
    results: &'a [Value],
    end: cl::Block,
    /// If it is masked, the place of its results in the frame.
    results_at: u32,
    /// The loops around it.
    loops: u32,
    /// Every branch to its end so far had the whole gang.
    stays_whole: bool,
}

impl<'a> Emitter<'a> {
    pub(super) fn all_lanes(&self) -> u32 {
        u32::MAX >> (32 - self.lanes)
    }

    /// Whether every lane is known to be running, so that none holds junk.
    pub(super) fn is_full(&self) -> bool {
        self.mask == Mask::Whole && self.program.group_items().is_multiple_of(self.lanes)
    }

    pub(super) fn mask_bits(&mut self) -> cl::Value {
        match self.mask {
            Mask::Bits(bits) => bits,
            Mask::Whole if self.is_full() => self.word(self.all_lanes()),
            Mask::Whole => self.gang_bits(),
        }
    }

    pub(super) fn block(&mut self, label: Label, results: &'a [Value], body: &'a [Statement]) {
        let (end, results_at) = (self.b.create_block(), self.results_end);
        let (is_masked, has_barrier) = (self.divergence.is_masked(label), self.stops_in(body));
        if is_masked {
            self.results_end +=
                results.iter().map(|&it| u64::from(self.stored_size(it))).sum::<u64>();
            self.frame.size = self.frame.size.max(self.results_end);
        } else {
            self.add_params(end, results);
        }
        let was_whole = self.mask == Mask::Whole;
        // The frame's size is checked afterwards, and until then offsets only have to be in range.
        let at = results_at.min(1 << 30) as u32;
        let loops = self.loops;
        self.blocks.push(OpenBlock {
            label,
            results,
            end,
            results_at: at,
            loops,
            stays_whole: true,
        });
        self.body(body);
        let block = self.blocks.pop().expect("it was pushed");
        self.results_end = results_at;
        if has_barrier {
            self.gangs.forget_phase();
        }
        self.enter(end);
        if is_masked {
            self.gather_waiting(&block, was_whole);
        } else {
            self.take_params(end, results, block.stays_whole);
        }
    }

    pub(super) fn repeat(
        &mut self,
        params: &[Value],
        initial: &[Value],
        body: &'a [Statement],
        next: &[Value],
    ) {
        let (start, has_barrier) = (self.b.create_block(), self.stops_in(body));
        self.add_params(start, params);
        let stays_whole =
            self.mask == Mask::Whole && self.innermost_waiting(self.position + 1).is_none();
        let first = self.passed(initial, params);
        self.go(start, &first);
        self.enter(start);
        if has_barrier {
            self.epoch += 1;
            self.gangs.forget_phase();
        }
        self.take_params(start, params, stays_whole);
        self.loops += 1;
        self.body(body);
        self.loops -= 1;
        // A body that ends with another loop has no end of its own.
        if !matches!(body.last(), Some(Statement::Loop { .. })) {
            let again = self.passed(next, params);
            self.go(start, &again);
        }
    }

    pub(super) fn jump(&mut self, label: Label, condition: Option<Value>, values: &[Value]) {
        let depth = self.blocks.iter().rposition(|block| block.label == label).expect("it is open");
        let Some(condition) = condition else { return self.leave(depth, values) };
        let (taken, skipped) = (self.b.create_block(), self.b.create_block());
        if self.loops > self.blocks[depth].loops {
            self.b.set_cold_block(taken);
        }
        if self.shape(condition) == Shape::Uniform {
            let test = self.scalar(condition);
            self.branch(test, (taken, &[]), (skipped, &[]));
            self.aside(taken, |this| this.leave(depth, values));
            return self.b.switch_to_block(skipped);
        }
        let (running, staying) = (self.mask_bits(), self.b.append_block_param(skipped, types::I32));
        let leaving = self.b.append_block_param(taken, types::I32);
        let compare_lanes = |this: &mut Self| {
            let truths = this.truths(condition);
            let leaving = if this.is_full() { truths } else { this.b.ins().band(truths, running) };
            this.branch(leaving, (taken, &[leaving]), (skipped, &[running]));
        };
        if let Some(none_leaves) = self.surely(condition, false) {
            let unsure = self.b.create_block();
            self.branch(none_leaves, (skipped, &[running]), (unsure, &[]));
            self.aside(unsure, |this| {
                if let Some(all_leave) = this.surely(condition, true) {
                    let mixed = this.cold_block();
                    this.branch(all_leave, (taken, &[running]), (mixed, &[]));
                    this.enter(mixed);
                }
                compare_lanes(this);
            });
        } else {
            compare_lanes(self);
        }
        self.aside(taken, |this| {
            this.wait(depth, values, leaving);
            let (rest, next) = (this.b.ins().bxor(running, leaving), this.next_end(depth));
            this.branch(rest, (skipped, &[rest]), (next, &[]));
        });
        self.b.switch_to_block(skipped);
        self.mask = Mask::Bits(staying);
    }

    /// A jump of all running lanes to the open block at this depth.
    fn leave(&mut self, depth: usize, values: &[Value]) {
        let OpenBlock { label, results, end, .. } = self.blocks[depth];
        if self.divergence.is_masked(label) {
            let running = self.mask_bits();
            self.wait(depth, values, running);
            return self.go(self.next_end(depth), &[]);
        }
        self.blocks[depth].stays_whole &= self.mask == Mask::Whole;
        let passed = self.passed(values, results);
        self.go(end, &passed);
    }

    /// Has these lanes wait at the end of the open block at this depth.
    fn wait(&mut self, depth: usize, values: &[Value], mut lanes: cl::Value) {
        let OpenBlock { label, results_at, .. } = self.blocks[depth];
        let has_others = self.divergence.may_wait(label, self.position);
        self.write_lanes(&self.places(values, results_at), has_others.then_some(lanes));
        let waiting = self.frame.waiting + 4 * depth as u32;
        if has_others {
            let others = self.read_word(waiting);
            lanes = self.b.ins().bor(lanes, others);
        }
        self.write_in_frame(lanes, waiting);
    }

    /// At the end of a masked block, goes on with the lanes that waited there.
    fn gather_waiting(&mut self, block: &OpenBlock, was_whole: bool) {
        let waiting = self.frame.waiting + 4 * self.blocks.len() as u32;
        let outer = self.innermost_waiting(self.position + 1);
        self.mask = match outer {
            None if was_whole => Mask::Whole,
            _ => Mask::Bits(self.read_word(waiting)),
        };
        let none = self.word(0);
        self.write_in_frame(none, waiting);
        if let (Some(outer), Mask::Bits(bits)) = (outer, self.mask) {
            let some = self.b.create_block();
            self.branch(bits, (some, &[]), (self.blocks[outer].end, &[]));
            self.b.switch_to_block(some);
        }
        for (result, at) in self.places(block.results, block.results_at) {
            let parts = self.read_parts(self.program.ty(result), at);
            self.define(result, parts);
        }
    }

    /// The places of a masked block's results, or of the values for them.
    fn places(&self, values: &[Value], mut offset: u32) -> Vec<(Value, Location)> {
        let place = |&value| {
            offset += self.stored_size(value);
            (value, self.in_frame(offset - self.stored_size(value)))
        };
        values.iter().map(place).collect()
    }

    /// Where to go once the last running lanes wait for the open block at this depth.
    fn next_end(&self, depth: usize) -> cl::Block {
        self.blocks[self.innermost_waiting(self.position).map_or(depth, |it| it.max(depth))].end
    }

    fn innermost_waiting(&self, position: u32) -> Option<usize> {
        self.blocks.iter().rposition(|block| self.divergence.may_wait(block.label, position))
    }

    /// Whether the gangs take turns within the body. All of a gang's lanes are then running before
    /// it, which no register could say after a barrier.
    fn stops_in(&mut self, body: &[Statement]) -> bool {
        let stops = self.frame.switches_gangs && has_barrier(body);
        if stops {
            self.mask = Mask::Whole;
        }
        stops
    }

    fn stored_size(&self, value: Value) -> u32 {
        self.program.ty(value).size() * self.lanes
    }

    /// Gives a Cranelift block parameters for the mask and for these values.
    fn add_params(&mut self, block: cl::Block, values: &[Value]) {
        self.b.append_block_param(block, types::I32);
        for &value in values {
            for ty in self.register_types(value) {
                self.b.append_block_param(block, ty);
            }
        }
    }

    fn passed(&mut self, values: &[Value], targets: &[Value]) -> Vec<cl::Value> {
        let mut registers = vec![self.mask_bits()];
        for (&value, &target) in values.iter().zip(targets) {
            registers.extend(self.shaped_like(value, target));
        }
        registers
    }

    fn take_params(&mut self, block: cl::Block, values: &[Value], is_whole: bool) {
        let params = self.b.block_params(block).to_vec();
        self.mask = if is_whole { Mask::Whole } else { Mask::Bits(params[0]) };
        let mut params = params[1..].iter().copied();
        for &value in values {
            let registers = params.by_ref().take(self.register_types(value).count()).collect();
            self.define(value, registers);
        }
    }
}
