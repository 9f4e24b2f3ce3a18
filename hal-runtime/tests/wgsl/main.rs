//! Random WGSL programs against a reference interpreter, and mutated source against the compiler.
//!
//! `docs/testing-wgsl.md` has the method, and the environment variables for longer runs.

mod ast;
mod campaign;
mod check;
mod fuzz;
mod generate;
mod launch;
mod mutate;
mod print;
mod reference;
mod shrink;
mod types;

use check::Mode;

// The counts are for the host, OpenCL and wgpu.

#[test]
fn exact_programs_match_the_reference() {
    campaign::run(Mode::Exact, [320, 8, 16]);
}

#[test]
fn racing_programs_stay_in_their_outputs() {
    campaign::run(Mode::Racing, [50, 2, 4]);
}

#[test]
fn checked_launches_fail_only_out_of_bounds() {
    campaign::run(Mode::Checked, [60, 4, 4]);
}

#[test]
fn divergent_barriers_are_refused() {
    campaign::run(Mode::Divergent, [40, 5, 5]);
}

#[test]
fn mutated_source_builds_or_is_refused() {
    fuzz::run(400);
}
