//! What printing does about a kernel's barriers. `barriers.rs` says why.

use rustc_hash::FxHashSet;

use crate::ir::Label;

/// How a kernel is printed. The default is as it is.
#[derive(Default)]
pub(super) struct Plan {
    pub(super) has_single_barrier: bool,
    /// The jumps by which the whole group returns ahead of all barriers, by their number in the text.
    pub(super) early_returns: FxHashSet<usize>,
    /// The blocks that end a loop with barriers.
    pub(super) loop_exits: FxHashSet<Label>,
    /// For each loop in the order of the text, if there is a barrier in the kernel.
    pub(super) loops: Vec<Treatment>,
    /// The private memory for the values that an invocation keeps across barriers.
    pub(super) kept_bytes: u64,
}

/// What is special about a loop.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Treatment {
    None,
    /// It has a barrier somewhere.
    HasBarrier,
    /// It must not look uniform.
    Disguised,
}

impl Plan {
    pub(super) fn treatment(&self, number: usize) -> Treatment {
        self.loops.get(number).copied().unwrap_or(Treatment::None)
    }
}
