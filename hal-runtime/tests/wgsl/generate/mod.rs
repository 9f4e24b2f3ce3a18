//! Random programs that are valid WGSL, end soon, and have only one right answer.
//!
//! Every invocation folds what it computes into a private `sum`, which it stores at its end.
//! Three things are kept track of while a program grows:
//!
//! - Which values and which control flow are uniform by WGSL's rules, so that barriers are legal.
//! - Who may touch each shared variable until the next barrier, so that nothing races (`sharing`).
//! - Which expressions are constant, since WGSL refuses those that overflow or divide by zero.

mod calls;
mod control;
mod expressions;
mod globals;
mod guards;
mod indices;
mod places;
mod sharing;
mod statements;

use std::rc::Rc;

use fastrand::Rng;

use crate::ast::{Block, Expr, Function, Global, Kind, Program, Stmt, Var, Variable};
use crate::types::{Number, Scalar, Type, U32};
use calls::Helper;
use control::Context;
use sharing::{Phase, Shared};

/// What a program may use.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    /// The types beyond `bool`, `u32`, `i32` and `f32`.
    pub(crate) scalars: Vec<Scalar>,
    pub(crate) atomics: Vec<Scalar>,
    /// Few indices are out of bounds, so that a single one decides a checked launch.
    pub(crate) strays_rarely: bool,
    /// Any invocation may write anywhere in a shared variable.
    pub(crate) races: bool,
    /// One barrier stands where WGSL does not allow it.
    pub(crate) plants_barrier: bool,
}

/// A name that the next statement can use.
#[derive(Clone)]
struct Visible {
    var: Var,
    is_uniform: bool,
    is_writable: bool,
    /// It was just compared with a bound, so indices favour it.
    is_focus: bool,
}

/// What an expression must be like.
#[derive(Clone, Copy)]
struct Want {
    uniform: bool,
    depth: usize,
}

impl Want {
    fn deeper(self) -> Self {
        Self { depth: self.depth.saturating_sub(1), ..self }
    }
}

struct Generator<'a> {
    rng: &'a mut Rng,
    options: &'a Options,
    group_size: [usize; 3],
    groups: [usize; 3],
    /// Arrays, bounds and divisors share a few sizes, so that they often meet or just miss.
    lengths: Vec<usize>,
    scalars: Vec<Scalar>,
    /// The percentage of indices that are left free to be out of bounds.
    stray_percent: u32,
    barrier_percent: u32,
    /// The statements that may still be added.
    budget: usize,
    ids: usize,
    globals: Vec<Global>,
    helpers: Vec<Helper>,
    /// The module's names, then the current function's.
    scope: Vec<Visible>,
    module_scope: usize,
    call_depth: usize,
    loop_depth: usize,
    shared: Vec<Shared>,
    phase: Phase,
    /// The shared variable that the one running invocation has to itself.
    exclusive: Option<usize>,
    /// The globals that a caller has passed by pointer. WGSL forbids a second way to them.
    lent: Vec<Var>,
    /// An invocation may trade its slots in buffers with others of its group.
    has_grouped_items: bool,
    /// Nothing depends on where a group ends, so the host may form other groups.
    ignores_groups: bool,
    has_planted: bool,
}

pub(crate) fn generate(rng: &mut Rng, options: &Options) -> Program {
    let (group_size, groups) = globals::grid(rng);
    let mut scalars = vec![Scalar::U32, Scalar::U32, Scalar::U32, Scalar::I32, Scalar::I32];
    scalars.push(Scalar::F32);
    scalars
        .extend(options.scalars.iter().flat_map(|&s| vec![s; [0, 0, 0, 0, 1, 3][rng.usize(..6)]]));
    let stray_percents = if options.strays_rarely { [0, 3, 6, 12] } else { [0, 20, 50, 90] };
    let ignores_groups = rng.u32(..5) == 0;
    let generator = Generator {
        ignores_groups,
        stray_percent: stray_percents[rng.usize(..4)],
        barrier_percent: if ignores_groups { 0 } else { [0, 8, 8, 25, 25][rng.usize(..5)] },
        budget: [2, 4, 5, 7, 9, 12, 16, 30][rng.usize(..8)],
        has_grouped_items: !ignores_groups && rng.bool(),
        rng,
        options,
        group_size,
        groups,
        lengths: Vec::new(),
        scalars,
        ids: 0,
        globals: Vec::new(),
        helpers: Vec::new(),
        scope: Vec::new(),
        module_scope: 0,
        call_depth: 0,
        loop_depth: 0,
        shared: Vec::new(),
        phase: Phase::default(),
        exclusive: None,
        lent: Vec::new(),
        has_planted: false,
    };
    generator.program()
}

impl Generator<'_> {
    fn program(mut self) -> Program {
        self.declare_globals();
        let ids = Type::Vector(Scalar::U32, 3);
        let params = [
            ("lane", "local_invocation_index", &U32),
            ("lid", "local_invocation_id", &ids),
            ("gid", "global_invocation_id", &ids),
            ("wid", "workgroup_id", &ids),
            ("groups", "num_workgroups", &ids),
        ]
        .map(|(name, builtin, ty)| {
            let var = self.named(name, Kind::Builtin(builtin), ty);
            if !self.ignores_groups || matches!(name, "gid" | "groups") {
                self.show(&var, matches!(name, "wid" | "groups"), false);
            }
            var
        });
        let mut body = self.prologue();
        body.extend(self.body(None));
        Program {
            globals: self.globals,
            helpers: self.helpers.into_iter().map(|helper| helper.function).collect(),
            entry: Function { params: params.into(), result: None, body },
            variables: self.ids,
            group_size: self.group_size,
            groups: self.groups,
        }
    }

    /// Numbers the invocation, in private variables that helpers can see too.
    fn prologue(&mut self) -> Block {
        let flatten = |ids: Expr, [x, y, z]: [usize; 3]| {
            let scaled = |axis, by: usize| ids.clone().member(axis).with("*", by as Number);
            let rest = [(y > 1).then(|| scaled(1, x)), (z > 1).then(|| scaled(2, x * y))];
            rest.into_iter()
                .flatten()
                .fold(ids.clone().member(0), |sum, more| sum.binary("+", more))
        };
        let member = match self.chance(70) {
            _ if self.ignores_groups => self.lookup("gid").member(0).with("%", 20),
            true => self.lookup("lane"),
            false => flatten(self.lookup("lid"), self.group_size),
        };
        let item = if self.has_grouped_items {
            let first =
                flatten(self.lookup("wid"), self.groups).with("*", self.members() as Number);
            first.binary("+", member.clone())
        } else {
            flatten(self.lookup("gid"), [0, 1, 2].map(|a| self.groups[a] * self.group_size[a]))
        };
        let set = |name, value| Stmt::Assign(self.lookup(name), None, value);
        vec![set("member", member), set("item", item)]
    }

    /// A function's statements: uniform ones first, then some among which any invocation may return.
    fn body(&mut self, result: Option<&Type>) -> Block {
        let mut block = Vec::new();
        let mut context = Context::of_function(true, result, &self.phase);
        let (rounds, phase) =
            (if self.call_depth == 0 { usize::MAX } else { 3 }, self.phase.clone());
        let tail = self.rng.usize(..=self.budget) * usize::from(self.rng.bool());
        for _ in 0..rounds {
            if self.budget <= tail {
                break;
            }
            self.statement(&context, &mut block);
        }
        if self.call_depth > 0 {
            self.restore(&phase, &mut block);
        }
        context = Context::of_function(false, result, &self.phase);
        for _ in 0..rounds.min(tail) {
            if self.budget > 0 {
                self.statement(&context, &mut block);
            }
        }
        self.finish_function(result, &mut block);
        block
    }

    fn finish_function(&mut self, result: Option<&Type>, block: &mut Block) {
        self.observe_since(self.module_scope, block);
        self.leave(result, block);
        if matches!(block.last(), Some(Stmt::Return(None))) {
            block.pop();
        }
    }

    /// Returns from the current function.
    fn leave(&mut self, result: Option<&Type>, block: &mut Block) {
        if self.call_depth == 0 {
            let slot = self.lookup("sums").index(self.lookup("item"));
            block.push(Stmt::Assign(slot, None, self.lookup("sum")));
        }
        let want = self.want(1);
        block.push(Stmt::Return(result.map(|ty| self.value(ty, want))));
    }

    /// The invocations of a group.
    fn members(&self) -> usize {
        self.group_size.iter().product()
    }

    /// The invocations of the grid.
    fn items(&self) -> usize {
        self.members() * self.groups.iter().product::<usize>()
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    /// One of the choices, more often a late one.
    fn pick_recent<T: Clone>(&mut self, choices: &[T]) -> Option<T> {
        let len = choices.len().max(1);
        choices.get(self.rng.usize(..len).max(self.rng.usize(..len))).cloned()
    }

    /// Even where nothing asks for it, values are often uniform, since compilers treat those apart.
    fn want(&mut self, depth: usize) -> Want {
        Want { uniform: self.chance(20), depth: self.rng.usize(depth / 2..=depth) }
    }

    fn named(&mut self, name: &str, kind: Kind, ty: &Type) -> Var {
        self.ids += 1;
        Rc::new(Variable { id: self.ids - 1, name: name.into(), kind, ty: ty.clone() })
    }

    fn variable(&mut self, kind: Kind, ty: &Type) -> Var {
        let prefix = match kind {
            Kind::Var => "v",
            Kind::Alias | Kind::Pointer(_) => "p",
            Kind::Const => "C",
            Kind::Private => "own",
            Kind::Workgroup => "wg",
            Kind::Uniform => "params",
            Kind::Input => "input",
            Kind::Output => "output",
            Kind::Let | Kind::Builtin(_) => "a",
        };
        self.named(&format!("{prefix}_{}", self.ids), kind, ty)
    }

    fn show(&mut self, var: &Var, is_uniform: bool, is_writable: bool) {
        self.scope.push(Visible { var: var.clone(), is_uniform, is_writable, is_focus: false });
    }

    /// A global or a built-in value with a fixed name.
    fn lookup(&self, name: &str) -> Expr {
        let globals = self.globals.iter().map(|global| &global.var);
        let mut all = globals.chain(self.scope.iter().map(|visible| &visible.var));
        Expr::name(all.find(|var| var.name == name).expect("the name is declared"))
    }
}
