//! Helper functions. Each is made where it is first called, for the roles that hold there.

use std::mem;

use super::control::Context;
use super::sharing::{Phase, Right};
use super::{Generator, Visible, Want};
use crate::ast::{Block, Expr, Function, Kind, Op, Stmt, Var};
use crate::types::{Type, U32};

pub(super) struct Helper {
    pub(super) function: Function,
    phase: Phase,
    /// It may have barriers, so the whole group must call it.
    is_collective: bool,
    /// The parameters that must get uniform values.
    uniform_params: Vec<Var>,
    /// The globals that it does not name, and so may get pointers to.
    spares: Vec<Var>,
}

/// The address space of a variable that can be passed by pointer.
fn space(var: &Var) -> Option<&'static str> {
    match var.kind {
        Kind::Var => Some("function"),
        Kind::Private => Some("private"),
        Kind::Workgroup => Some("workgroup"),
        Kind::Output => Some("storage"),
        Kind::Pointer(space) => Some(space),
        _ => None,
    }
}

fn is_global(var: &Var) -> bool {
    matches!(var.kind, Kind::Private | Kind::Workgroup | Kind::Output)
}

impl Generator<'_> {
    pub(super) fn call_statement(&mut self, is_collective: bool, block: &mut Block) {
        let result = self.rng.bool().then(|| self.local_type());
        let Some(call) = self.call(result.as_ref(), is_collective) else { return };
        if matches!(call.op, Op::Call(index) if self.helpers[index].function.result.is_none()) {
            return block.push(Stmt::Eval(call));
        }
        let var = self.variable(Kind::Let, &call.ty);
        self.show(&var, false, false);
        block.push(Stmt::Declare(var, Some(call)));
    }

    /// A call that gives the type, or one that gives anything or nothing.
    pub(super) fn call(&mut self, result: Option<&Type>, is_collective: bool) -> Option<Expr> {
        let fits = |&index: &usize| {
            let helper = &self.helpers[index];
            (result.is_none() || helper.function.result.as_ref() == result)
                && (is_collective || !helper.is_collective)
                && helper.phase == self.phase
                && self.lent.iter().all(|var| helper.spares.contains(var))
        };
        let known: Vec<usize> = (0..self.helpers.len()).filter(fits).collect();
        let index = match self.rng.choice(known) {
            Some(index) if self.chance(60) => index,
            _ if self.budget > 0 && self.call_depth < 2 => self.helper(result, is_collective),
            _ => return None,
        };
        let Helper { function, uniform_params, spares, .. } = &self.helpers[index];
        let (params, uniform, spares) =
            (function.params.clone(), uniform_params.clone(), spares.clone());
        let ty = function.result.clone().unwrap_or(U32);
        let (mut args, mut passed) = (Vec::new(), Vec::new());
        for param in &params {
            let want = Want { uniform: uniform.contains(param), depth: 0 };
            if param.kind == Kind::Let {
                args.push(self.value(&param.ty, want));
                continue;
            }
            let test = |ty: &Type| *ty == param.ty;
            let mut holders = self.lendable(&test);
            holders.retain(|Visible { var, .. }| {
                let is_only_way =
                    !passed.contains(var) && (!is_global(var) || spares.contains(var));
                is_only_way && space(var) == space(param)
            });
            let holder = self.pick_recent(&holders)?;
            let place = self.place(&holder, &test, want).addressable();
            args.push(test(&place.ty).then_some(place)?);
            passed.push(holder.var);
        }
        Some(Expr::new(Op::Call(index), &ty, args))
    }

    fn lendable(&self, test: &dyn Fn(&Type) -> bool) -> Vec<Visible> {
        self.holders(test, |visible, right| {
            let is_own = visible.is_writable && !matches!(right, Right::Common(_));
            is_own && !visible.is_uniform && space(&visible.var).is_some()
        })
    }

    fn helper(&mut self, result: Option<&Type>, is_collective: bool) -> usize {
        self.budget -= 1;
        let (mut params, mut spares) = (Vec::new(), self.lent.clone());
        for holder in self.lendable(&Type::is_constructible).into_iter().rev() {
            // A barrier could take away the right to a shared variable.
            let percent = if is_global(&holder.var) { 20 * u32::from(!is_collective) } else { 60 };
            if params.len() < 2 && self.chance(percent) {
                let place =
                    self.place(&holder, &Type::is_constructible, Want { uniform: false, depth: 0 });
                let ty = Some(place.addressable().ty).filter(Type::is_constructible);
                params.extend(
                    ty.map(|ty| self.variable(Kind::Pointer(space(&holder.var).unwrap()), &ty)),
                );
                spares.extend(Some(holder.var).filter(is_global));
            }
        }
        while params.len() < 3 && self.rng.bool() {
            let ty = if self.rng.bool() { U32 } else { self.local_type() };
            params.push(self.variable(Kind::Let, &ty));
        }
        self.rng.shuffle(&mut params);
        let mut uniform_params = params.clone();
        uniform_params.retain(|param| is_collective && param.kind == Kind::Let && self.rng.bool());

        let caller = self.scope.split_off(self.module_scope);
        let outer = (self.exclusive.take(), mem::replace(&mut self.lent, spares.clone()));
        self.call_depth += 1;
        for param in &params {
            self.show(param, uniform_params.contains(param), param.kind != Kind::Let);
        }
        let body = if is_collective { self.body(result) } else { self.divergent_body(result) };
        self.call_depth -= 1;
        (self.exclusive, self.lent) = outer;
        self.scope.truncate(self.module_scope);
        self.scope.extend(caller);

        let (function, phase) =
            (Function { params, result: result.cloned(), body }, self.phase.clone());
        self.helpers.push(Helper { function, phase, is_collective, uniform_params, spares });
        self.helpers.len() - 1
    }

    fn divergent_body(&mut self, result: Option<&Type>) -> Block {
        let (context, mut block) = (Context::of_function(false, result, &self.phase), Vec::new());
        self.statement(&context, &mut block);
        while self.budget > 0 && self.chance(50) {
            self.statement(&context, &mut block);
        }
        self.finish_function(result, &mut block);
        block
    }
}
