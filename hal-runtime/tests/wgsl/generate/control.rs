//! Branches, loops and jumps.

use super::sharing::Phase;
use super::{Generator, Want};
use crate::ast::{Block, Expr, Kind, Stmt, Var};
use crate::types::{Number, Scalar, Type};

/// Where a statement stands.
#[derive(Clone)]
pub(super) struct Context {
    /// All invocations of the group come here together, so they may only jump together too.
    pub(super) is_uniform: bool,
    pub(super) depth: usize,
    /// For each jump that is allowed, the roles at its target.
    on_break: Option<Phase>,
    on_continue: Option<Phase>,
    on_return: Option<Phase>,
    result: Option<Type>,
}

impl Context {
    pub(super) fn of_function(is_uniform: bool, result: Option<&Type>, phase: &Phase) -> Self {
        let (on_return, result) = (Some(phase.clone()), result.cloned());
        Self { is_uniform, depth: 0, on_break: None, on_continue: None, on_return, result }
    }

    fn without_jumps(&self) -> Self {
        Self { on_break: None, on_continue: None, on_return: None, ..self.clone() }
    }

    /// The context within a statement that keeps the group together, or does not.
    fn nested(&self, stays_uniform: bool) -> Self {
        let inner =
            if self.is_uniform && !stays_uniform { self.without_jumps() } else { self.clone() };
        Self { is_uniform: self.is_uniform && stays_uniform, depth: self.depth + 1, ..inner }
    }
}

impl Generator<'_> {
    /// Adds statements to a block, which then leaves the scope and the roles as they were.
    fn fill(&mut self, context: &Context, mut block: Block, may_jump: bool) -> Block {
        let (start, phase) = (self.scope.len(), self.phase.clone());
        self.statement(context, &mut block);
        while self.budget > 0 && self.chance(50) {
            self.statement(context, &mut block);
        }
        self.observe_since(start, &mut block);
        if !(may_jump && self.chance(25) && self.jump(context, &mut block)) {
            self.restore(&phase, &mut block);
        }
        self.phase = phase;
        self.scope.truncate(start);
        block
    }

    /// What the condition of a new statement must be like, and the context within the statement.
    pub(super) fn enter(&mut self, context: &Context) -> (Want, Context) {
        let uniform = self.chance(if context.is_uniform { 25 + self.barrier_percent } else { 25 });
        (Want { uniform, depth: self.rng.usize(..=2) }, context.nested(uniform))
    }

    pub(super) fn jump(&mut self, context: &Context, block: &mut Block) -> bool {
        let jumps = [
            (&context.on_break, Stmt::Break),
            (&context.on_continue, Stmt::Continue),
            (&context.on_return, Stmt::Return(None)),
        ];
        // A return that all take would leave most of a program unused.
        let kinds = if context.is_uniform && self.chance(70) { 2 } else { 3 };
        let allowed =
            jumps.into_iter().take(kinds).filter_map(|(to, jump)| Some((to.as_ref()?, jump)));
        let Some((target, jump)) = self.rng.choice(allowed.collect::<Vec<_>>()) else {
            return false;
        };
        let phase = self.phase.clone();
        self.restore(target, block);
        match jump {
            Stmt::Return(_) => self.leave(context.result.as_ref(), block),
            _ => block.push(jump),
        }
        // No statement follows a jump, so the caller may go on with the roles that it had.
        self.phase = phase;
        true
    }

    pub(super) fn conditional_jump(&mut self, context: &Context, block: &mut Block) -> bool {
        let mut taken = Vec::new();
        let has_jump = self.jump(context, &mut taken);
        if has_jump {
            let mut want = self.want(2);
            want.uniform |= context.is_uniform;
            block.push(Stmt::when(self.condition(want), taken));
        }
        has_jump
    }

    pub(super) fn arm(&mut self, context: &Context, start: Block) -> Block {
        self.fill(context, start, true)
    }

    pub(super) fn branch(&mut self, context: &Context, block: &mut Block) {
        let (want, inner) = self.enter(context);
        let mut branches = Vec::new();
        while branches.is_empty() || self.budget > 0 && self.chance(25) {
            branches.push((self.condition(want), self.arm(&inner, Vec::new())));
        }
        let otherwise = if self.rng.bool() { self.arm(&inner, Vec::new()) } else { Vec::new() };
        block.push(Stmt::If(branches, otherwise));
    }

    pub(super) fn focus(&mut self, var: &Var, is_uniform: bool, is_writable: bool) {
        self.show(var, is_uniform, is_writable);
        self.scope.last_mut().unwrap().is_focus = true;
    }

    /// Lets one invocation work on a shared variable that is left to it.
    pub(super) fn alone(&mut self, context: &Context, block: &mut Block) -> bool {
        let Some((index, condition)) = self.solo() else { return false };
        let (outer, var) = (self.exclusive.replace(index), self.shared_variable(index));
        let mut start = Vec::new();
        if var.ty.has(&Type::is_constructible) {
            let want = self.want(2);
            let place = self.descend(Expr::name(&var), &Type::is_constructible, want);
            start.push(self.assign(place, false));
        }
        block.push(Stmt::when(condition, self.arm(&context.nested(false), start)));
        self.exclusive = outer;
        true
    }

    pub(super) fn switch(&mut self, context: &Context, block: &mut Block) {
        let (want, mut inner) = self.enter(context);
        inner.on_break = Some(self.phase.clone());
        let scalar = if self.rng.bool() { Scalar::I32 } else { Scalar::U32 };
        let selector = self.index(scalar, want).with("%", self.rng.i128(3..7));
        let mut labels: Vec<_> = (-1..5).map(|label| Some(scalar.wrap(label))).collect();
        self.rng.shuffle(&mut labels);
        labels.truncate(self.rng.usize(..5));
        labels.insert(self.rng.usize(..=labels.len()), None);
        let mut cases = Vec::new();
        while !labels.is_empty() {
            let count = self.rng.usize(1..=labels.len().min(2));
            let body = if self.chance(85) { self.arm(&inner, Vec::new()) } else { Vec::new() };
            cases.push((labels.drain(..count).collect(), body));
        }
        block.push(Stmt::Switch(selector, cases));
    }

    /// A loop in any of its forms. It ends because of a counter that its body cannot write.
    pub(super) fn repeat(&mut self, context: &Context, block: &mut Block) {
        let (want, mut inner) = self.enter(context);
        let Counter { var, start, mut condition, step } = self.counter(want);
        (inner.on_break, inner.on_continue) = (Some(self.phase.clone()), Some(self.phase.clone()));
        let (form, mut declaration) =
            (self.rng.u32(..10), vec![Stmt::Declare(var.clone(), Some(start))]);
        let outer_scope = self.scope.len() + usize::from(form >= 4);
        if form >= 4 {
            block.append(&mut declaration);
        }
        self.focus(&var, inner.is_uniform, false);
        if self.chance(15) {
            condition = condition.binary("&&", self.condition(want));
        }
        self.loop_depth += 1;
        block.push(match form {
            0..5 => Stmt::For(declaration, condition, vec![step], self.fill(&inner, vec![], false)),
            5 | 6 => Stmt::For(vec![], condition, vec![], self.fill(&inner, vec![step], false)),
            _ => self.plain_loop(&inner, want, condition, step),
        });
        self.loop_depth -= 1;
        self.scope.truncate(outer_scope);
    }

    fn plain_loop(&mut self, inner: &Context, want: Want, condition: Expr, step: Stmt) -> Stmt {
        let ended = condition.binary("==", Expr::literal(&Type::Scalar(Scalar::Bool), 0));
        let (mut body, mut until) = (Vec::new(), None);
        if self.rng.bool() {
            body.push(Stmt::when(ended, vec![Stmt::Break]));
        } else {
            until = Some(ended);
        }
        // No `continue` can skip this statement, so `continuing` may use what it declares.
        self.simple_statement(inner, &mut body);
        let may_jump = self.chance(30);
        let body = self.fill(inner, body, may_jump);
        let mut continuing = vec![step];
        if self.rng.bool() {
            continuing = self.fill(&inner.without_jumps(), continuing, false);
        }
        let until = until.or_else(|| self.chance(30).then(|| self.condition(want)));
        Stmt::Loop(body, continuing, until)
    }

    fn counter(&mut self, want: Want) -> Counter {
        let scalar = if self.chance(25) { Scalar::I32 } else { Scalar::U32 };
        let (ty, want) = (Type::Scalar(scalar), want.deeper());
        let var = self.variable(Kind::Var, &ty);
        let (name, literal) = (Expr::name(&var), |number| Expr::literal(&ty, scalar.wrap(number)));
        let most = if self.loop_depth == 0 && self.members() < 40 { 19 } else { 4 };
        let (rounds, members) = (self.rng.i128(0..5), self.members() as Number);
        let small = self.index(Scalar::U32, want).with("%", self.rng.i128(2..6)).convert(scalar);
        let (start, condition, op, step) = match self.rng.u32(..10) {
            0 => (literal(0), name.clone().with("<", (self.length() as Number).min(most)), "+", 1),
            1 => (literal(1), name.clone().with("<=", self.rng.i128(0..most)), "+", 2),
            2 => (literal(1 << rounds), name.clone().with(">", 0), ">>", 1),
            3 if scalar == Scalar::I32 => (small, name.clone().with(">=", -1), "-", 1),
            3 => (literal(-rounds), name.clone().with("!=", 1), "+", 1),
            4 => (small, name.clone().with("<", 4), "+", 1),
            5 | 6 if !want.uniform => {
                let end = self.rng.i128(0..=members * 3);
                (self.lookup("member").convert(scalar), name.clone().with("<", end), "+", members)
            }
            7 => (literal(0), name.clone().with("<", rounds), "+", 1),
            _ => (literal(0), name.clone().binary("<", small), "+", 1),
        };
        let step = if op == ">>" { Expr::u32(1) } else { literal(step) };
        Counter { var, start, condition, step: Stmt::Assign(name, Some(op), step) }
    }
}

struct Counter {
    var: Var,
    start: Expr,
    condition: Expr,
    step: Stmt,
}
