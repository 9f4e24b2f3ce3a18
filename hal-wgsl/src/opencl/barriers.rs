//! Keeps barriers in shapes that PoCL compiles correctly and in reasonable time.
//!
//! PoCL turns each stretch between barriers into a loop over the group. Where a path that has passed
//! a barrier joins one that has not, it first copies the rest of the kernel, once for each edge into
//! the join. So its time doubles with each such join. And if invocations take different edges, they
//! end in different copies, which PoCL answers by sending all of them the way of the first.
//!
//! Two shapes are therefore printed as they are, with one more barrier that leaves a single edge:
//! a return ahead of all barriers, and a few loops that have one exit and pass their barriers in
//! every round. Any other kernel gets a single barrier, in a loop around everything, and is slower:
//!
//! ```text
//! again: switch (resume) { case 1: goto s1; }
//!     ...
//!     resume = 1; goto meet; s1:;    // where a barrier was
//!     ...
//!     resume = 0;
//! meet: barrier(...);
//!     if (resume != 0) goto again;
//! ```
//!
//! In a kernel that has barriers, PoCL also adds its own to each loop that it takes to be uniform.
//! Those double the time too, and it misjudges code that both a uniform and a divergent branch lead
//! to. So such a loop's counters start from a zero that PoCL takes to differ between invocations.

use super::printer::Printer;

/// A zero that PoCL cannot see through until it has made its loops over the group.
pub(super) const HIDDEN_ZERO: &str = "(uint)(get_local_id(0) >> 24)";

impl Printer<'_> {
    pub(super) fn barrier(&mut self, covers_buffers: bool) {
        if self.plan.has_single_barrier {
            self.resumptions += 1;
            let number = self.resumptions;
            return self.line(format_args!("resume = {number}u; goto meet; s{number}:;"));
        }
        let buffers = if covers_buffers { " | CLK_GLOBAL_MEM_FENCE" } else { "" };
        self.line(format_args!("barrier(CLK_LOCAL_MEM_FENCE{buffers});"));
    }

    /// Puts the text from `start` on into the loop that has the single barrier.
    pub(super) fn wrap_in_barrier_loop(&mut self, start: usize) {
        let statements = self.body.split_off(start);
        self.line(format_args!("uint resume = {HIDDEN_ZERO};"));
        self.line(format_args!("again: switch (resume) {{"));
        for number in 1..=self.resumptions {
            self.line(format_args!("case {number}u: goto s{number};"));
        }
        self.line(format_args!("}}"));
        self.body += &statements;
        self.line(format_args!("resume = 0u;"));
        self.line(format_args!("meet: barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"));
        self.line(format_args!("if (resume != 0u) goto again;"));
    }
}
