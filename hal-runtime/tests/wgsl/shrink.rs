//! Makes a failing program small, by trying one simplification after another.
//!
//! A candidate need not be valid. The test that it is given rejects those that fail for a new reason.

use crate::ast::{Block, Expr, Op, Program, Stmt};

pub(crate) fn shrink(mut program: Program, mut fails: impl FnMut(&Program) -> bool) -> Program {
    let mut text = crate::print::print(&program);
    loop {
        let mut has_shrunk = false;
        for edits_expressions in [false, true] {
            let mut skip = 0;
            while let Some(candidate) = (Editor { skip, edits_expressions }).program(&program) {
                // An edit of a helper that is no longer called changes nothing.
                let new_text = crate::print::print(&candidate);
                let is_new = new_text != text || candidate.groups != program.groups;
                if is_new && fails(&candidate) {
                    (program, text, has_shrunk) = (candidate, new_text, true);
                } else {
                    skip += 1;
                }
            }
        }
        if !has_shrunk {
            return program;
        }
    }
}

/// Walks through all possible edits, and makes one.
struct Editor {
    skip: usize,
    edits_expressions: bool,
}

impl Editor {
    /// Replaces the target, if it is the turn of one of the replacements.
    fn offer<T>(&mut self, target: &mut T, mut replacements: Vec<T>) -> bool {
        if let Some(rest) = self.skip.checked_sub(replacements.len()) {
            self.skip = rest;
            return false;
        }
        *target = replacements.swap_remove(self.skip);
        true
    }

    fn program(mut self, program: &Program) -> Option<Program> {
        let mut edited = program.clone();
        let Program { entry, helpers, groups, .. } = &mut edited;
        let fewer = if *groups == [1; 3] { vec![] } else { vec![[1; 3]] };
        let is_edited = self.offer(groups, fewer)
            || self.block(&mut entry.body)
            || helpers.iter_mut().rev().any(|helper| self.block(&mut helper.body));
        is_edited.then_some(edited)
    }

    /// It goes backwards, so that uses are removed before declarations.
    fn block(&mut self, block: &mut Block) -> bool {
        for at in (0..block.len()).rev() {
            if !self.edits_expressions {
                let mut replacement = Vec::new();
                if self.offer(&mut replacement, simpler(&mut block[at])) {
                    block.splice(at..=at, replacement);
                    return true;
                }
            }
            let (exprs, blocks) = block[at].parts();
            if blocks.into_iter().any(|block| self.block(block))
                || self.edits_expressions && exprs.into_iter().any(|expr| self.expr(expr))
            {
                return true;
            }
        }
        false
    }

    fn expr(&mut self, expr: &mut Expr) -> bool {
        let mut replacements = Vec::new();
        if !matches!(expr.op, Op::Literal(_)) && expr.ty.is_constructible() {
            replacements.push(Expr::literal(&expr.ty, 0));
            if expr.ty.count() == 1 {
                let mut one = 0;
                expr.ty.lay_out(0, 0, &mut |scalar, _| one = scalar.one());
                replacements.push(Expr::literal(&expr.ty, one));
            }
        }
        let parts = expr.args.iter().flat_map(|arg| [arg].into_iter().chain(&arg.args));
        replacements.extend(parts.filter(|part| part.ty == expr.ty).cloned());
        self.offer(expr, replacements) || expr.args.iter_mut().any(|arg| self.expr(arg))
    }
}

/// What could stand in a statement's place: nothing, one of its blocks, or itself with a branch less.
fn simpler(stmt: &mut Stmt) -> Vec<Block> {
    let mut blocks = vec![Vec::new()];
    match stmt {
        Stmt::For(start, _, _, body) => blocks.push([start.clone(), body.clone()].concat()),
        _ => blocks.extend(stmt.parts().1.into_iter().filter(|b| !b.is_empty()).map(|b| b.clone())),
    }
    match stmt {
        Stmt::If(branches, otherwise) if branches.len() > 1 => {
            blocks
                .extend(without_each(branches).map(|rest| vec![Stmt::If(rest, otherwise.clone())]));
        }
        Stmt::Switch(selector, cases) => {
            blocks
                .extend(without_each(cases).map(|rest| vec![Stmt::Switch(selector.clone(), rest)]));
        }
        _ => {}
    }
    blocks
}

fn without_each<T: Clone>(all: &[T]) -> impl Iterator<Item = Vec<T>> {
    (0..all.len()).map(|at| [&all[..at], &all[at + 1..]].concat())
}
