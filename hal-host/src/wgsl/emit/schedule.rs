//! The order of the instructions for a run of operations.
//!
//! Doing each operation for all lanes before the next gives the processor independent work, but one
//! value then takes four of x86-64's sixteen vector registers. So where several values are alive at
//! once, the whole run is done for some of the lanes, and then for the others.

use hal_wgsl::ir::{Statement, Value};
use rustc_hash::FxHashMap;

use super::Emitter;

/// The vector registers that a run's own values may take.
const REGISTERS: u32 = 13;

impl Emitter<'_> {
    pub(super) fn operations(&mut self, run: &[Statement]) {
        let mut vectors = Vec::new();
        for &value in run.iter().flat_map(Statement::results) {
            if self.usage[value.index()].is_lazy {
                continue;
            }
            if self.is_vector_operation(value) {
                vectors.push(value);
                continue;
            }
            // A scalar needs no vector, so it can go first.
            if self.is_varying(value) {
                self.vector_operations(&std::mem::take(&mut vectors));
            }
            self.other_operation(value);
        }
        self.vector_operations(&vectors);
    }

    fn vector_operations(&mut self, run: &[Value]) {
        let count = self.lanes / 4;
        let fitting = (REGISTERS / (self.most_alive(run) + 1)).clamp(1, count.max(1));
        let together = 1 << fitting.ilog2();
        for first in (0..count).step_by(together as usize) {
            for &value in run {
                let parts = self.vector_operation(value, first..first + together);
                self.define_from(value, first, parts);
            }
        }
    }

    /// The most results of the run that later operations of it still need.
    fn most_alive(&self, run: &[Value]) -> u32 {
        let mut is_alive: FxHashMap<Value, bool> =
            run.iter().map(|&value| (value, false)).collect();
        let (mut alive, mut most) = (0, 0);
        for value in run.iter().rev() {
            alive -= u32::from(is_alive[value]);
            for operand in self.program.op(*value).operands() {
                if let Some(state @ false) = is_alive.get_mut(&operand) {
                    (*state, alive) = (true, alive + 1);
                }
            }
            most = most.max(alive);
        }
        most
    }
}
