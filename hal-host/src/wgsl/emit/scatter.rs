//! Gathers and scatters, in which each lane has an address of its own.
//!
//! The lanes' offsets are computed as vectors, and the greatest of their indices is tested. If that
//! fails, if only for a lane that is not running, the lanes are taken one by one.

use cranelift_codegen::ir::{InstBuilder, types};
use hal_wgsl::analysis::Shape;
use hal_wgsl::ir::{Index, Space, Type, Value};

use super::address::{Places, Target, Test};
use super::values::Parts;
use super::{Emitter, Location};

impl Emitter<'_> {
    /// An address, the bytes from there for each lane, and whether all lanes are in bounds.
    fn offsets(&mut self, target: Target) -> (Location, Parts, Test) {
        let ((at, mut test), count) = (self.uniform_part(target), self.part_count(Type::I32));
        let own_copy = |part| (target.copies > 1).then(|| self.lane_numbers(part, target.size));
        let mut bytes: Vec<_> = (0..count).map(own_copy).collect();
        for index in &target.access.indices {
            if self.shape(index.value) == Shape::Uniform {
                continue;
            }
            let parts = self.parts(index.value);
            for (sum, &value) in bytes.iter_mut().zip(&parts) {
                // A memory has less than 4 GiB, so the offset of a lane in bounds does not wrap.
                let own = self.times(value, u64::from(index.stride) * u64::from(target.copies));
                *sum = Some(sum.map_or(own, |sum| self.b.ins().iadd(sum, own)));
            }
            if !self.is_proved_for_all(index) {
                test = self.and_all_inside(test, index, parts);
            }
        }
        (at, bytes.into_iter().flatten().collect(), test)
    }

    fn and_all_inside(&mut self, test: Test, index: &Index, parts: Parts) -> Test {
        let most = parts.into_iter().reduce(|a, b| self.b.ins().umax(a, b))?;
        let most = [[2, 3, 0, 1], [1, 0, 3, 2]].into_iter().fold(most, |most, lanes| {
            let others = self.pick(most, most, lanes);
            self.b.ins().umax(most, others)
        });
        let most = self.b.ins().extractlane(most, 0);
        let is_inside = self.test_beyond(most, 0, index);
        self.and(test, is_inside)
    }

    pub(super) fn gather(&mut self, target: Target) -> Vec<Parts> {
        let (mut start, bytes, test) = self.offsets(target);
        self.write_parts(&bytes, self.operand_area(0));
        if let Some(are_all_inside) = test {
            start = self.or_copy(start, are_all_inside, |this| {
                let distance = target.size * if target.copies > 1 { 1 } else { target.count };
                let parts = 0..this.part_count(Type::I32);
                let bytes: Parts = parts.map(|part| this.lane_numbers(part, distance)).collect();
                this.write_parts(&bytes, this.operand_area(0));
                this.copy_to_edge(target, distance);
            });
        }
        self.read_lanes(target, Places::Offsets(start))
    }

    pub(super) fn scatter(&mut self, target: Target, values: &[Value]) {
        let (mut start, mut bytes, mut test) = self.offsets(target);
        if !self.is_full() {
            if let Space::Buffer { .. } = self.program.memory(target.access.memory).space {
                let running = self.mask_bits();
                let is_full = self.test_full(running);
                test = self.and(test, is_full);
            } else {
                start = self.spare_idle_lanes(start, &mut bytes);
            }
        }
        let write = |this: &mut Self| {
            this.write_parts(&bytes, this.operand_area(0));
            this.write_all_lanes(target, values, Places::Offsets(start));
        };
        let Some(test) = test else { return write(self) };
        self.either(test, write, |this| this.store_by_lane(target, values));
    }

    /// Counts offsets in the frame from the sink, which lies ahead of the variables, and gives an
    /// offset of 0 to the lanes that are not running.
    fn spare_idle_lanes(&mut self, start: Location, bytes: &mut Parts) -> Location {
        let sink = self.in_frame(self.frame.sink);
        let [to, from] = [start, sink].map(|at| self.address_of(at));
        let distance = self.b.ins().isub(to, from);
        let distance = self.b.ins().ireduce(types::I32, distance);
        let (distance, running) = (self.spread(Type::I32, distance), self.mask_bits());
        for (bytes, is_running) in bytes.iter_mut().zip(self.chosen_lanes(running)) {
            let moved = self.b.ins().iadd(*bytes, distance);
            *bytes = self.b.ins().band(moved, is_running);
        }
        sink
    }
}
