//! Unrolls innermost loops that run a small, constant number of rounds.
//!
//! That spares the counting, and above all it gives constant indices to small private arrays, which
//! can then become values.

use rustc_hash::FxHashMap;

use super::copy::{Copier, Pass};
use crate::analysis::constant_rounds;
use crate::ir::{Program, Space, Statement, Values, for_each_statement};
use crate::refusal::Refusal;

const MAX_ROUNDS: usize = 16;
/// The most statements of an unrolled loop.
const MAX_SIZE: usize = 1024;
/// The same two for a loop that indexes a private array.
const MAX_ROUNDS_WITH_ARRAY: usize = 64;
const MAX_SIZE_WITH_ARRAY: usize = 2048;

/// How many times its own size a large program may grow. A generated matrix product has dozens of
/// nests of three short loops, and its sums stay in memory unless every one of them is unrolled.
const MAX_GROWTH: usize = 8;

/// The statements that unrolling may still add, which keeps compile time linear in the source.
pub(super) struct Budget(usize);

impl Budget {
    pub(super) fn for_program(program: &Program) -> Self {
        let mut size = 0;
        for_each_statement(&program.body, &mut |_| size += 1);
        Self((4 * MAX_SIZE_WITH_ARRAY + MAX_GROWTH * size).min(1 << 16))
    }
}

/// The program with one more level of loops unrolled, if any qualifies.
pub(super) fn unroll(program: &Program, budget: &mut Budget) -> Result<Option<Program>, Refusal> {
    let mut rounds = FxHashMap::default();
    for_each_statement(&program.body, &mut |statement| {
        if let Some(count) = worthwhile_rounds(program, statement, budget) {
            rounds.insert(std::ptr::from_ref(statement), count);
        }
    });
    if rounds.is_empty() { Ok(None) } else { Unroll { rounds }.run(program).map(Some) }
}

fn worthwhile_rounds(program: &Program, it: &Statement, budget: &mut Budget) -> Option<usize> {
    let Statement::Loop { body, .. } = it else { return None };
    let (mut size, mut has_loop, mut has_array) = (0, false, false);
    for_each_statement(body, &mut |statement| {
        size += 1;
        has_loop |= matches!(statement, Statement::Loop { .. });
        has_array |= statement.access().is_some_and(|access| {
            // A large array would only be spilled again.
            let memory = program.memory(access.memory);
            memory.space == Space::Private && memory.size <= 512
        });
    });
    let (most, room) = if has_array {
        (MAX_ROUNDS_WITH_ARRAY, MAX_SIZE_WITH_ARRAY)
    } else {
        (MAX_ROUNDS, MAX_SIZE)
    };
    let most = most.min(room.min(budget.0) / size.max(1));
    if has_loop || most == 0 {
        return None;
    }
    let rounds = constant_rounds(program, it, most)?;
    budget.0 -= rounds * size;
    Some(rounds + 1)
}

struct Unroll {
    /// How often each chosen loop's body begins, by the statement's address.
    rounds: FxHashMap<*const Statement, usize>,
}

impl Pass for Unroll {
    fn statement(&mut self, copier: &mut Copier, statement: &Statement) {
        let Statement::Loop { params, initial, body, next } = statement else {
            return copier.statement(self, statement);
        };
        let mut current = copier.get_all(initial);
        for _ in 0..self.rounds.get(&std::ptr::from_ref(statement)).copied().unwrap_or(0) {
            copier.set_all(params, &current);
            copier.body(self, body);
            current = copier.get_all(next);
        }
        if copier.b.is_reachable() {
            let open = copier.begin_loop(params, &current, next, Values::new());
            copier.body(self, body);
            copier.end_loop(open, Values::new());
        }
    }
}
