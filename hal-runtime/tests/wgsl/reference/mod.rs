//! The reference interpreter, which gives the one answer that every backend must match.
//!
//! It runs one group at a time, and each statement for all the invocations that reach it before it
//! goes on to the next. A barrier therefore needs no waiting. It also finds out whether the program
//! has only one answer at all, so neither the generator nor the shrinker has to be trusted on that.

mod arithmetic;
mod expressions;
mod memory;

use crate::ast::{Block, Expr, Kind, Op, Program, Stmt, Var};
use crate::types::Number;
use memory::{Address, Memory, Use};

/// The expressions and scalars that one program may evaluate.
const FUEL: usize = 400_000;

/// Why a program cannot be run to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Invalid {
    TooLong,
    /// The shrinker has removed a declaration or a `return`.
    Malformed,
}

#[derive(Debug, Default)]
pub(crate) struct Outcome {
    /// The last contents of each global.
    pub(crate) globals: Vec<Vec<Number>>,
    /// There was a race or a rounded float, so other answers are right too.
    pub(crate) is_ambiguous: bool,
    /// Some invocations of a group met more barriers than others.
    pub(crate) has_divergent_barrier: bool,
    /// An index was out of bounds, if only in a pointer that was never used.
    pub(crate) has_stray_index: bool,
    pub(crate) has_stray_access: bool,
}

type Value = Vec<Number>;
type Result<T> = std::result::Result<T, Invalid>;

#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Next,
    Break,
    Continue,
    Return,
}

#[derive(Clone)]
struct Invocation {
    /// Where each variable is. WGSL has no recursion, so one place for each is enough.
    variables: Vec<Option<Address>>,
    flow: Flow,
    returned: Value,
    barriers: usize,
}

struct Machine<'a> {
    program: &'a Program,
    memory: Memory,
    group: Vec<Invocation>,
    fuel: usize,
    outcome: Outcome,
}

pub(crate) fn evaluate(program: &Program) -> Result<Outcome> {
    let (memory, outcome) = (Memory::default(), Outcome::default());
    let mut machine = Machine { program, memory, group: Vec::new(), fuel: FUEL, outcome };
    let globals: Vec<Address> = (program.globals.iter())
        .map(|global| machine.memory.allocate(global.var.kind, &global.contents))
        .collect();
    for group in 0..program.groups.iter().product() {
        machine.run_group(group, &globals)?;
    }
    let Machine { memory, mut outcome, .. } = machine;
    outcome.globals = globals.iter().map(|&address| memory.peek(address)).collect();
    outcome.is_ambiguous |= memory.has_race;
    Ok(outcome)
}

fn coordinates(index: usize, [x, y, _]: [usize; 3]) -> [usize; 3] {
    [index % x, index / x % y, index / x / y]
}

impl Machine<'_> {
    fn run_group(&mut self, group: usize, globals: &[Address]) -> Result<()> {
        let program = self.program;
        let all: Vec<usize> = (0..program.group_size.iter().product()).collect();
        let variables = vec![None; program.variables];
        let fresh = Invocation { variables, flow: Flow::Next, returned: Vec::new(), barriers: 0 };
        self.group = vec![fresh; all.len()];
        self.memory.start_group();
        for (global, &address) in program.globals.iter().zip(globals) {
            let Kind::Private = global.var.kind else {
                let address = match global.var.kind {
                    Kind::Workgroup => self.memory.allocate(Kind::Workgroup, &global.contents),
                    _ => address,
                };
                self.group.iter_mut().for_each(|one| one.variables[global.var.id] = Some(address));
                continue;
            };
            all.iter().for_each(|&who| self.define(who, &global.var, &global.contents));
        }
        let group = coordinates(group, program.groups);
        for &who in &all {
            let local = coordinates(who, program.group_size);
            let global = [0, 1, 2].map(|axis| group[axis] * program.group_size[axis] + local[axis]);
            for param in &program.entry.params {
                let value = match param.kind {
                    Kind::Builtin("local_invocation_id") => local,
                    Kind::Builtin("global_invocation_id") => global,
                    Kind::Builtin("workgroup_id") => group,
                    Kind::Builtin("num_workgroups") => program.groups,
                    _ => [who; 3],
                };
                self.define(who, param, &value.map(|n| n as Number)[..param.ty.count()]);
            }
        }
        self.block(&program.entry.body, &all)?;
        let barriers = self.group[0].barriers;
        self.outcome.has_divergent_barrier |= self.group.iter().any(|one| one.barriers != barriers);
        Ok(())
    }

    fn define(&mut self, who: usize, var: &Var, value: &[Number]) {
        match &mut self.group[who].variables[var.id] {
            Some(address) => self.memory.poke(*address, value),
            unset => *unset = Some(self.memory.allocate(var.kind, value)),
        }
    }

    fn burn(&mut self, fuel: usize) -> Result<()> {
        self.fuel = self.fuel.checked_sub(fuel).ok_or(Invalid::TooLong)?;
        Ok(())
    }

    fn block(&mut self, block: &Block, active: &[usize]) -> Result<()> {
        let mut active = active.to_vec();
        for stmt in block {
            active.retain(|&who| self.group[who].flow == Flow::Next);
            if active.is_empty() {
                break;
            }
            self.stmt(stmt, &active)?;
        }
        Ok(())
    }

    fn stmt(&mut self, stmt: &Stmt, active: &[usize]) -> Result<()> {
        match stmt {
            Stmt::Declare(var, Some(place)) if var.kind == Kind::Alias => {
                for &who in active {
                    self.group[who].variables[var.id] = Some(self.locate(who, place)?);
                }
            }
            Stmt::Declare(var, value) => {
                let zero = Expr::literal(&var.ty, 0);
                let values = self.together(value.as_ref().unwrap_or(&zero), active)?;
                active.iter().zip(values).for_each(|(&who, value)| self.define(who, var, &value));
            }
            Stmt::Assign(place, op, value) => {
                active.iter().try_for_each(|&who| self.assign(who, place, *op, value))?;
            }
            Stmt::Eval(call @ Expr { op: Op::Atomic(name), .. }) => {
                for &who in active {
                    self.atomic(who, call, Use::of_blind_atomic(name))?;
                }
            }
            Stmt::Eval(call) => drop(self.together(call, active)?),
            Stmt::If(branches, otherwise) => {
                let mut rest = active.to_vec();
                for (condition, block) in branches {
                    let taken = self.filter(condition, &rest, true)?;
                    rest.retain(|who| taken.binary_search(who).is_err());
                    self.block(block, &taken)?;
                }
                self.block(otherwise, &rest)?;
            }
            Stmt::Switch(selector, cases) => {
                let case_of = |label| cases.iter().position(|(labels, _)| labels.contains(&label));
                let mut taken = vec![Vec::new(); cases.len()];
                for &who in active {
                    let case = case_of(Some(self.eval(who, selector)?[0])).or(case_of(None));
                    taken[case.ok_or(Invalid::Malformed)?].push(who);
                }
                for ((_, block), taken) in cases.iter().zip(taken) {
                    self.block(block, &taken)?;
                }
                self.land(Flow::Break, active);
            }
            Stmt::For(start, condition, update, body) => {
                self.block(start, active)?;
                self.repeat(Some(condition), body, update, None, active)?;
            }
            Stmt::Loop(body, continuing, until) => {
                self.repeat(None, body, continuing, until.as_ref(), active)?;
            }
            Stmt::Break => active.iter().for_each(|&who| self.group[who].flow = Flow::Break),
            Stmt::Continue => active.iter().for_each(|&who| self.group[who].flow = Flow::Continue),
            Stmt::Return(value) => {
                for &who in active {
                    let value = value.as_ref().map(|value| self.eval(who, value)).transpose()?;
                    self.group[who].returned = value.unwrap_or_default();
                    self.group[who].flow = Flow::Return;
                }
            }
            Stmt::Barrier(kind) => self.barrier(*kind, active),
        }
        Ok(())
    }

    fn repeat(
        &mut self,
        condition: Option<&Expr>,
        body: &Block,
        continuing: &Block,
        until: Option<&Expr>,
        entered: &[usize],
    ) -> Result<()> {
        let mut active = entered.to_vec();
        while !active.is_empty() {
            self.burn(active.len())?;
            if let Some(condition) = condition {
                active = self.filter(condition, &active, true)?;
            }
            self.block(body, &active)?;
            self.land(Flow::Continue, &active);
            active.retain(|&who| self.group[who].flow == Flow::Next);
            self.block(continuing, &active)?;
            if let Some(until) = until {
                active = self.filter(until, &active, false)?;
            }
        }
        self.land(Flow::Break, entered);
        Ok(())
    }

    fn filter(&mut self, condition: &Expr, active: &[usize], keep: bool) -> Result<Vec<usize>> {
        let values = self.together(condition, active)?;
        let kept = active.iter().zip(values).filter(|(_, value)| (value[0] != 0) == keep);
        Ok(kept.map(|(&who, _)| who).collect())
    }

    /// Lets those that jumped in this way go on from here.
    fn land(&mut self, jump: Flow, active: &[usize]) {
        for &who in active {
            if self.group[who].flow == jump {
                self.group[who].flow = Flow::Next;
            }
        }
    }

    fn barrier(&mut self, kind: Kind, active: &[usize]) {
        active.iter().for_each(|&who| self.group[who].barriers += 1);
        if active.len() == self.group.len() {
            self.memory.synchronize(kind);
        }
    }
}
