//! How many invocations run together.

use hal_wgsl::analysis::{Divergence, Shape};
use hal_wgsl::ir::{Input, Op, Program, Space, Statement, for_each_statement};

use super::MAX_LANES;

/// A loop that carries so many varying values has no latency to hide, and too few registers.
const MANY_CARRIED: usize = 8;

/// More lanes hide the latency of arithmetic, and share the scalar work. But they make the code longer,
/// and only lanes in one row of the group are known to have neighbouring addresses.
pub(super) fn choose_lanes(program: &Program) -> u32 {
    let (width, items) = (program.group_size[0], program.group_items());
    let widest = match most_carried(program) {
        ..MANY_CARRIED => MAX_LANES,
        _ if transposes_tiles(program) => MAX_LANES / 4,
        _ => MAX_LANES / 2,
    };
    let (most, in_row) = (items.next_power_of_two().clamp(4, widest), 1 << width.trailing_zeros());
    match items {
        _ if has_subgroups(program) => MAX_LANES,
        1 => 1,
        _ if (4..most).contains(&in_row) && gathers(program, in_row) < gathers(program, most) => {
            in_row
        }
        _ => most,
    }
}

/// The most varying parameters of any loop.
fn most_carried(program: &Program) -> usize {
    let (divergence, mut most) = (Divergence::in_lanes(program, MAX_LANES), 0);
    for_each_statement(&program.body, &mut |statement| {
        if let Statement::Loop { params, .. } = statement {
            let varying = params.iter().filter(|&&it| divergence.shape(it) == Shape::Varying);
            most = most.max(varying.count());
        }
    });
    most
}

/// Whether a loop reads a `vec4` of workgroup memory for each lane, from places that lie apart. Such a
/// load is transposed for all lanes at once, and its results stay in registers only if those are few.
fn transposes_tiles(program: &Program) -> bool {
    let (divergence, mut found) = (Divergence::in_lanes(program, MAX_LANES / 2), false);
    let is_transposed = |statement: &Statement| match statement {
        Statement::Load { results, access } if results.len() == 4 => {
            program.memory(access.memory).space == Space::Workgroup
                && divergence.distance(access) > 16
        }
        _ => false,
    };
    for_each_statement(&program.body, &mut |statement| {
        if let Statement::Loop { body, .. } = statement {
            found |= body.iter().any(is_transposed);
        }
    });
    found
}

fn has_subgroups(program: &Program) -> bool {
    let mut found = false;
    for_each_statement(&program.body, &mut |statement| {
        found |= matches!(statement, Statement::Subgroup { .. });
        program.for_each_operand(statement, |operand| {
            found |= program.op(operand) == Op::Input(Input::SubgroupSize);
        });
    });
    found
}

/// The accesses with a varying index: those in loops, or all if the program has no loop.
fn gathers(program: &Program, lanes: u32) -> usize {
    let divergence = Divergence::in_lanes(program, lanes);
    let count = |body| {
        let mut count = 0;
        for_each_statement(body, &mut |statement| {
            let mut indices = statement.access().into_iter().flat_map(|access| &access.indices);
            count +=
                usize::from(indices.any(|index| divergence.shape(index.value) == Shape::Varying));
        });
        count
    };
    let mut in_loops = None;
    for_each_statement(&program.body, &mut |statement| {
        if let Statement::Loop { body, .. } = statement {
            *in_loops.get_or_insert(0) += count(body);
        }
    });
    in_loops.unwrap_or_else(|| count(&program.body))
}
