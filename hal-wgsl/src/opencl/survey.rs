//! Finds out how the barriers of a kernel lie in its control flow, and makes its [`Plan`].

use super::plan::{Plan, Treatment};
use crate::ir::{Label, Op, Program, Statement, Value};

/// The loops with barriers that a kernel may have, and still be printed as it is.
const MAX_LOOPS: usize = 4;
/// Inputs, and values that are not defined yet, lie in the stretch before this one.
const FIRST_STRETCH: usize = 1;
/// PoCL may keep a value once for each place where paths join, and not only once.
const COPIES: u64 = 3;

/// `starts_with_barrier` says that the printer puts one ahead of the statements.
pub(super) fn plan_for_pocl(program: &Program, starts_with_barrier: bool) -> Plan {
    let mut counts = Counts { at_end: vec![0; program.label_count()], ..Counts::default() };
    counts.walk(&program.body);
    if counts.seen == 0 && !starts_with_barrier {
        return Plan::default();
    }
    let mut survey = Survey {
        program,
        blocks: vec![OpenBlock::default(); program.label_count()],
        stretches: vec![Some(0); program.values().len()],
        counts,
        plan: Plan::default(),
        open_loops: Vec::new(),
        seen: 0,
        stretch: FIRST_STRETCH,
        jumps: 0,
        doubts: 0,
    };
    survey.walk(&program.body, Within::Kernel);
    let mut plan = survey.plan;
    let loops = plan.loops.iter().filter(|&&treatment| treatment == Treatment::HasBarrier);
    plan.has_single_barrier |= loops.count() > MAX_LOOPS;
    if plan.has_single_barrier {
        plan.early_returns.clear();
        plan.loop_exits.clear();
    }
    plan
}

/// Where the barriers are.
#[derive(Default)]
struct Counts {
    seen: usize,
    /// For each label, how many come before the end of its block.
    at_end: Vec<usize>,
    /// For each loop, whether it holds one.
    in_loop: Vec<bool>,
}

impl Counts {
    fn walk(&mut self, body: &[Statement]) {
        for statement in body {
            match statement {
                Statement::Barrier { .. } => self.seen += 1,
                Statement::Block { label, body, .. } => {
                    self.walk(body);
                    self.at_end[label.index()] = self.seen;
                }
                Statement::Loop { body, .. } => {
                    let (number, before) = (self.in_loop.len(), self.seen);
                    self.in_loop.push(false);
                    self.walk(body);
                    self.in_loop[number] = self.seen > before;
                }
                _ => {}
            }
        }
    }
}

#[derive(Clone, Copy, Default)]
struct OpenBlock {
    /// The loops around it.
    depth: usize,
    is_last: bool,
    /// The jumps to it so far that some invocations may have taken and others not.
    doubts: usize,
}

/// What a body belongs to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Within {
    /// The kernel, or a block that ends with it.
    Kernel,
    Block,
    Loop,
}

struct Survey<'a> {
    program: &'a Program,
    counts: Counts,
    plan: Plan,
    blocks: Vec<OpenBlock>,
    /// For each loop around here, the barriers before it, and whether it has had an exit.
    open_loops: Vec<(usize, bool)>,
    seen: usize,
    /// The number of the stretch between barriers, PoCL's own included.
    stretch: usize,
    /// The stretch that defines each value, until it has been counted as kept.
    stretches: Vec<Option<usize>>,
    jumps: usize,
    /// The reasons to think that only some invocations come here.
    doubts: usize,
}

impl Survey<'_> {
    fn walk(&mut self, body: &[Statement], within: Within) {
        let program = self.program;
        for (position, statement) in body.iter().enumerate() {
            program.for_each_operand(statement, |value| self.read(value));
            match statement {
                Statement::Barrier { .. } => {
                    (self.seen, self.stretch) = (self.seen + 1, self.stretch + 1)
                }
                Statement::Jump { label, .. } => self.jump(*label, within),
                Statement::Block { label, body: inner, .. } => {
                    let is_bare_jump =
                        |it: &Statement| matches!(it, Statement::Jump { condition: None, .. });
                    let is_last =
                        within == Within::Kernel && body[position + 1..].iter().all(is_bare_jump);
                    self.blocks[label.index()] =
                        OpenBlock { depth: self.open_loops.len(), is_last, doubts: 0 };
                    self.walk(inner, if is_last { Within::Kernel } else { Within::Block });
                    self.doubts -= self.blocks[label.index()].doubts;
                }
                Statement::Loop { params, initial, body, .. } => {
                    let treatment = match self.counts.in_loop[self.plan.loops.len()] {
                        true => Treatment::HasBarrier,
                        false
                            if self.doubts == 0
                                && has_fixed_rounds(program, params, initial, body) =>
                        {
                            Treatment::None
                        }
                        false => Treatment::Disguised,
                    };
                    self.plan.loops.push(treatment);
                    let is_split = usize::from(treatment != Treatment::Disguised);
                    self.define(params);
                    self.stretch += is_split;
                    self.open_loops.push((self.seen, false));
                    // Some invocations may leave a loop with no barrier in any round.
                    let doubt = usize::from(treatment != Treatment::HasBarrier);
                    self.doubts += doubt;
                    self.walk(body, Within::Loop);
                    self.doubts -= doubt;
                    self.open_loops.pop();
                    self.stretch += is_split;
                    continue;
                }
                _ => {}
            }
            self.define(statement.results());
        }
    }

    fn define(&mut self, values: &[Value]) {
        values.iter().for_each(|value| self.stretches[value.index()] = Some(self.stretch));
    }

    fn read(&mut self, value: Value) {
        let is_kept = |defined: &mut usize| *defined != self.stretch;
        if self.program.constant(value).is_none()
            && self.stretches[value.index()].take_if(is_kept).is_some()
        {
            self.plan.kept_bytes += COPIES * u64::from(self.program.ty(value).size());
        }
    }

    fn jump(&mut self, label: Label, within: Within) {
        let number = self.jumps;
        self.jumps += 1;
        let OpenBlock { depth, is_last, .. } = self.blocks[label.index()];
        // A jump out of a loop also skips the barriers of its later rounds.
        let before = self.open_loops.get(depth).map_or(self.seen, |&(before, _)| before);
        if self.counts.at_end[label.index()] == before {
            self.blocks[label.index()].doubts += 1;
            self.doubts += 1;
            return;
        }
        // It skips a barrier, so the whole group takes it.
        match &mut self.open_loops[..] {
            [] if is_last && self.stretch == FIRST_STRETCH => {
                self.plan.early_returns.insert(number);
            }
            [outer @ .., (_, has_exit @ false)]
                if within == Within::Loop && outer.len() == depth =>
            {
                *has_exit = true;
                self.plan.loop_exits.insert(label);
            }
            _ => self.plan.has_single_barrier = true,
        }
    }
}

/// Whether the loop's first exit compares a counter that starts as a constant with another.
fn has_fixed_rounds(
    program: &Program,
    params: &[Value],
    initial: &[Value],
    body: &[Statement],
) -> bool {
    let is_constant = |value| program.constant(value).is_some();
    let is_fixed = |value: Value| {
        is_constant(value)
            || params.iter().zip(initial).any(|(&it, &first)| it == value && is_constant(first))
    };
    let exit = body.iter().find_map(|statement| match statement {
        Statement::Jump { condition, .. } => *condition,
        _ => None,
    });
    exit.is_some_and(
        |exit| matches!(program.op(exit), Op::Compare(_, a, b) if is_fixed(a) && is_fixed(b)),
    )
}
