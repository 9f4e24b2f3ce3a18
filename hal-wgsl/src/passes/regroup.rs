//! Gives a kernel wider groups, if it cannot tell the difference.
//!
//! A generator that runs 16 invocations at a time wants a group's rows to be a multiple of that. A
//! kernel that shares nothing within a group, and knows only its global place on the first axis, can
//! have its rows cut anywhere.

use smallvec::smallvec;

use super::copy::{Copier, Pass};
use crate::ir::{
    Binary, Compare, Input, Op, Program, Site, Space, Statement, Value, for_each_statement,
};

/// The program for groups that are `width` wide, if it has the same effect. Their number is that of
/// the invocations on the first axis over `width`, rounded up. `GroupCount` keeps its old meaning.
///
/// It recurses as deep as the program nests, so it belongs in [`compiling`](crate::front::compiling).
pub fn with_group_width(program: &Program, width: u32) -> Option<Program> {
    let (mut users, mut is_shared) = (vec![0u32; program.values().len()], false);
    for_each_statement(&program.body, &mut |statement| {
        program.for_each_operand(statement, |operand| users[operand.index()] += 1);
        let space = statement.access().map(|access| &program.memory(access.memory).space);
        is_shared |= space == Some(&Space::Workgroup)
            || matches!(statement, Statement::Barrier { .. } | Statement::Subgroup { .. });
    });
    let global = program.values().find(|&value| is_global_place(program, value));
    let parts = global.map(|global| program.op(global).operands()).unwrap_or_default();
    let is_part =
        |value| parts.iter().any(|&it| it == value || program.op(it).operands().contains(&value));
    let tells_groups_apart = program.values().any(|value| {
        let is_about_groups = match program.op(value) {
            Op::Input(input) => matches!(
                input,
                Input::GroupId(0) | Input::LocalId(0) | Input::LocalIndex | Input::SubgroupSize
            ),
            _ => parts.contains(&value),
        };
        is_about_groups && Some(value) != global && users[value.index()] > u32::from(is_part(value))
    });
    if is_shared || tells_groups_apart {
        return None;
    }
    Regroup { width, global }.run(program).ok()
}

/// Whether the value is the first component of `global_invocation_id`, as the lowering writes it.
fn is_global_place(program: &Program, value: Value) -> bool {
    let (op, width) = (|value| program.op(value), u64::from(program.group_size[0]));
    let is_row = program.group_size[1..] == [1, 1];
    let is_local =
        |it| op(it) == Op::Input(if is_row { Input::LocalIndex } else { Input::LocalId(0) });
    let is_group = |it| op(it) == Op::Input(Input::GroupId(0));
    let is_first = |it| match op(it) {
        Op::Binary(Binary::Mul, group, by) => {
            is_group(group) && program.constant(by) == Some(width)
        }
        Op::Binary(Binary::Shl, group, by) => {
            is_group(group) && program.constant(by).map(|count| 1 << count) == Some(width)
        }
        _ => false,
    };
    match op(value) {
        _ if width == 1 => is_group(value),
        Op::Binary(Binary::Add, a, b) => {
            (is_first(a) && is_local(b)) || (is_first(b) && is_local(a))
        }
        _ => false,
    }
}

struct Regroup {
    width: u32,
    /// The old value of the global place.
    global: Option<Value>,
}

impl Pass for Regroup {
    fn group_size(&self, [_, height, depth]: [u32; 3]) -> [u32; 3] {
        [self.width, height, depth]
    }

    fn program(&mut self, copier: &mut Copier) {
        let (old, b) = (copier.old, &mut copier.b);
        let [group, own, count] =
            [Input::GroupId(0), Input::LocalId(0), Input::GroupCount(0)].map(|it| b.input(it));
        let first = b.with(Binary::Mul, group, self.width);
        let (place, end) = (b.add(first, own), b.with(Binary::Mul, count, old.group_size[0]));
        // The last group's places may wrap around, so it counts from its own first.
        let left = b.sub(end, first);
        let (done, is_spare) = (b.begin_block(), b.compare(Compare::ULe, left, own));
        b.jump_if(Some(is_spare), done, smallvec![], Site::default());
        self.global.into_iter().for_each(|global| copier.set(global, place));
        copier.body(self, &old.body);
        copier.b.end_block(done, &[]);
    }

    fn statement(&mut self, copier: &mut Copier, statement: &Statement) {
        if !matches!(statement, Statement::Define(value) if Some(*value) == self.global) {
            copier.statement(self, statement);
        }
    }
}
