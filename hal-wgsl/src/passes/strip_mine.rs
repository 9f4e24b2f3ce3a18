//! Does four rounds at a time of a loop in which each invocation walks along a row of its own.
//!
//! The rounds' accesses can then be [coalesced](super::coalesce). The loop as it was follows, for the
//! last few rounds.

use rustc_hash::FxHashMap;

use super::copy::{Copier, Pass};
use super::runs::is_apart;
use crate::analysis::Divergence;
use crate::ir::{
    Binary, Compare, Op, Program, RUN, Site, Statement, Type, Value, Values, for_each_statement,
};
use crate::refusal::Refusal;

/// The most statements of a round. In a longer one, the accesses matter less.
const MAX_SIZE: usize = 96;

/// The program with its loops changed, if any qualifies.
pub(super) fn strip_mine(
    program: &Program,
    divergence: &Divergence,
) -> Result<Option<Program>, Refusal> {
    let mut loops = FxHashMap::default();
    for_each_statement(&program.body, &mut |statement| {
        let counted = Counted::of(program, divergence, statement);
        loops.extend(counted.map(|counted| (std::ptr::from_ref(statement), counted)));
    });
    if loops.is_empty() { Ok(None) } else { StripMine { loops }.run(program).map(Some) }
}

/// A loop that starts with `jump if limit <= counter`, has no other jump, and counts by one.
struct Counted {
    comparison: Compare,
    limit: Value,
    counter: Value,
    /// For each value of the loop, what a round adds to it, if that is known.
    steps: FxHashMap<Value, Option<u32>>,
}

impl Counted {
    fn of(program: &Program, divergence: &Divergence, it: &Statement) -> Option<Self> {
        let Statement::Loop { params, body, next, .. } = it else { return None };
        let [Statement::Define(_), Statement::Jump { condition, .. }, round @ ..] = &body[..]
        else {
            return None;
        };
        let Op::Compare(comparison @ (Compare::ULe | Compare::SLe), limit, counter) =
            program.op((*condition)?)
        else {
            return None;
        };
        let is_plain = |it: &Statement| {
            matches!(it, Statement::Define(_) | Statement::Load { .. } | Statement::Store { .. })
        };
        if round.len() > MAX_SIZE || !round.iter().all(is_plain) || program.ty(counter) != Type::I32
        {
            return None;
        }
        let steps = params.iter().map(|&param| (param, (param == counter).then_some(1))).collect();
        let mut counted = Self { comparison, limit, counter, steps };
        body.iter().flat_map(Statement::results).for_each(|&value| counted.learn(program, value));

        let after = next[params.iter().position(|&param| param == counter)?];
        let counts = matches!(program.op(after), Op::Binary(Binary::Add, from, step)
            if from == counter && program.constant(step) == Some(1));
        let walks = |statement: &Statement| {
            let indices = statement.access().into_iter().flat_map(|access| &access.indices);
            let bytes =
                indices.map(|it| Some(u64::from(counted.step(it.value)?) * u64::from(it.stride)));
            bytes.sum::<Option<u64>>() == Some(4) && is_apart(program, divergence, statement)
        };
        let is_worthwhile = counts && counted.step(limit) == Some(0) && round.iter().any(walks);
        (is_worthwhile && !counted.steps.contains_key(&limit)).then_some(counted)
    }

    fn step(&self, value: Value) -> Option<u32> {
        self.steps.get(&value).copied().unwrap_or(Some(0))
    }

    fn learn(&mut self, program: &Program, value: Value) {
        let step = match program.op(value) {
            Op::Binary(op @ (Binary::Add | Binary::Sub), a, b)
                if program.ty(value) == Type::I32 =>
            {
                let combine = if op == Binary::Add { u32::wrapping_add } else { u32::wrapping_sub };
                self.step(a).zip(self.step(b)).map(|(a, b)| combine(a, b))
            }
            _ => None,
        };
        self.steps.insert(value, step);
    }

    /// The counter's first value from which fewer than four rounds are left.
    fn end_of_strips(&self, copier: &mut Copier) -> Value {
        let (limit, spare) = (copier.get(self.limit), f64::from(RUN - 1));
        let raised = match self.comparison {
            Compare::SLe => copier.b.with(Binary::SMax, limit, f64::from(i32::MIN) + spare),
            _ => copier.b.with(Binary::UMax, limit, spare),
        };
        copier.b.with(Binary::Sub, raised, spare)
    }
}

struct StripMine {
    loops: FxHashMap<*const Statement, Counted>,
}

impl StripMine {
    /// Writes the rounds of one strip. What grows evenly is the first round's value plus a constant.
    fn strip(&mut self, copier: &mut Copier, counted: &Counted, it: &Statement) {
        let Statement::Loop { params, body, next, .. } = it else { return };
        let round = &body[2..];
        copier.body(self, round);
        let values = round.iter().flat_map(Statement::results);
        let firsts: FxHashMap<_, _> =
            values.filter_map(|&it| Some((it, (counted.step(it)?, copier.get(it))))).collect();
        for number in 1..RUN {
            let current = copier.get_all(next);
            copier.set_all(params, &current);
            for statement in round {
                match statement {
                    Statement::Define(value) if let Some(&(step, first)) = firsts.get(value) => {
                        let new = copier.b.with(Binary::Add, first, step.wrapping_mul(number));
                        copier.set(*value, new);
                    }
                    _ => copier.body(self, std::slice::from_ref(statement)),
                }
            }
        }
    }
}

impl Pass for StripMine {
    fn statement(&mut self, copier: &mut Copier, statement: &Statement) {
        let (Statement::Loop { params, initial, body, next }, Some(counted)) =
            (statement, self.loops.remove(&std::ptr::from_ref(statement)))
        else {
            return copier.statement(self, statement);
        };
        let (initial, end) = (copier.get_all(initial), counted.end_of_strips(copier));
        let strips = copier.b.begin_block();
        let open = copier.begin_loop(params, &initial, next, Values::new());
        let (counter, current) = (copier.get(counted.counter), copier.get_all(params));
        let is_done = copier.b.compare(counted.comparison, end, counter);
        copier.b.jump_if(Some(is_done), strips, current, Site::default());
        self.strip(copier, &counted, statement);
        copier.end_loop(open, Values::new());
        let types: Vec<_> = params.iter().map(|&param| copier.old.ty(param)).collect();
        let reached = copier.b.end_block(strips, &types);

        let open = copier.begin_loop(params, &reached, next, Values::new());
        copier.body(self, body);
        copier.end_loop(open, Values::new());
    }
}
