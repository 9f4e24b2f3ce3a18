//! Makes long chains of branches shallow.
//!
//! In naga's IR each `else if` lies inside the one before it, and drivers also nest whatever follows
//! a `return`. Everything that walks or drops the IR recurses to that depth, and lavapipe ignores
//! conditions that lie too deep. So a long chain becomes a sequence of branches that share a flag:
//!
//! ```wgsl
//! is_open = true;
//! if is_open { if a { is_open = false; A } }
//! if is_open { if b { is_open = false; B } }
//! if is_open { C }
//! ```
//!
//! Likewise, many branches that return store the function's result and share one `return`. Ordinary
//! functions are left as they are.

use std::collections::HashSet;
use std::mem::take;

use hal_core::Result;
use naga::{
    Arena, Block, Expression, Function, Handle, Literal, LocalVariable, Module, Range, Scalar,
    Span, Statement, Type, TypeInner,
};

use super::limits::BLOCK_NESTING;
use super::remap::{Operand, expression_operands, statement_parts};

/// Chains and returns up to this number do no harm.
const FEW: usize = 16;

pub(super) fn flatten(module: &mut Module) -> Result<()> {
    let boolean = Type { name: None, inner: TypeInner::Scalar(Scalar::BOOL) };
    let boolean = module.types.insert(boolean, Span::UNDEFINED);
    let helpers = module.functions.iter_mut().map(|(_, function)| function);
    for function in helpers.chain(module.entry_points.iter_mut().map(|it| &mut it.function)) {
        let mut body = take(&mut function.body);
        let mut survey = Survey::new(&mut function.expressions);
        survey.block(&mut body)?;
        let Survey { returns, bound, .. } = survey;
        let mut flattener = Flattener { function, boolean, bound };
        if returns > FEW {
            flattener.share_return(&mut body);
        }
        flattener.function.body = flattener.block(body, 0)?;
    }
    Ok(())
}

/// Counts a function's returns, and finds the branches that cannot be moved.
struct Survey<'a> {
    expressions: &'a mut Arena<Expression>,
    /// For each expression, the depth of the block that evaluates it.
    depths: Vec<Option<usize>>,
    /// For each open block, whether a block inside it uses one of its expressions.
    is_lending: Vec<bool>,
    returns: usize,
    /// The conditions of the `if`s that end such a block. Their `else` must stay inside it.
    bound: HashSet<Operand>,
}

impl<'a> Survey<'a> {
    fn new(expressions: &'a mut Arena<Expression>) -> Self {
        let depths = vec![None; expressions.len()];
        Self { expressions, depths, is_lending: Vec::new(), returns: 0, bound: HashSet::new() }
    }

    fn block(&mut self, block: &mut Block) -> Result<()> {
        self.is_lending.push(false);
        for statement in block.iter_mut() {
            self.returns += usize::from(matches!(statement, Statement::Return { .. }));
            if let Statement::Emit(range) = statement {
                for handle in range.clone() {
                    self.note(handle);
                    for operand in expression_operands(&mut self.expressions[handle].clone())? {
                        self.note(*operand);
                    }
                }
            }
            let (operands, blocks) = statement_parts(statement)?;
            blocks.into_iter().try_for_each(|block| self.block(block))?;
            operands.into_iter().for_each(|operand| self.note(*operand));
        }
        if self.is_lending.pop() == Some(true)
            && let Some(Statement::If { condition, .. }) = block.last()
        {
            self.bound.insert(*condition);
        }
        Ok(())
    }

    fn note(&mut self, expression: Operand) {
        if !self.expressions[expression].needs_pre_emit() {
            let here = self.is_lending.len() - 1;
            let origin = *self.depths[expression.index()].get_or_insert(here);
            if origin < here {
                self.is_lending[origin] = true;
            }
        }
    }
}

struct Flattener<'a> {
    function: &'a mut Function,
    boolean: Handle<Type>,
    bound: HashSet<Operand>,
}

impl Flattener<'_> {
    fn block(&mut self, old: Block, depth: u64) -> Result<Block> {
        BLOCK_NESTING.check(depth)?;
        let mut new = Block::with_capacity(old.len());
        for (mut statement, span) in old.span_into_iter() {
            let chain =
                std::iter::successors(Some(&statement), |branch| self.next_in_chain(branch));
            if chain.take(FEW + 1).count() > FEW {
                self.chain(statement, &mut new, depth)?;
                continue;
            }
            for block in statement_parts(&mut statement)?.1 {
                *block = self.block(take(block), depth + 1)?;
            }
            new.push(statement, span);
        }
        Ok(new)
    }

    fn next_in_chain<'a>(&self, branch: &'a Statement) -> Option<&'a Statement> {
        let Statement::If { reject, .. } = branch else { return None };
        reject.last().filter(|last| self.is_movable(last))
    }

    fn is_movable(&self, statement: &Statement) -> bool {
        matches!(statement, Statement::If { condition, .. } if !self.bound.contains(condition))
    }

    fn chain(&mut self, first: Statement, out: &mut Block, depth: u64) -> Result<()> {
        let is_open = self.variable(self.boolean);
        push(out, self.set(is_open, true));
        let mut rest = Some(self.split_off_else(first, is_open, out, depth)?);
        while let Some(mut link) = rest.take() {
            let last = link.last_mut().filter(|last| self.is_movable(last));
            let branch = last.map(|last| std::mem::replace(last, Statement::Block(Block::new())));
            let mut accept = self.block(link, depth + 1)?;
            if let Some(branch) = branch {
                rest = Some(self.split_off_else(branch, is_open, &mut accept, depth + 1)?);
            }
            let condition = self.load(is_open, out);
            push(out, Statement::If { condition, accept, reject: Block::new() });
        }
        Ok(())
    }

    /// Appends an `if` that clears the flag to `out`, and returns what was its `else`.
    fn split_off_else(
        &mut self,
        mut branch: Statement,
        is_open: Operand,
        out: &mut Block,
        depth: u64,
    ) -> Result<Block> {
        let mut rest = Block::new();
        if let Statement::If { accept, reject, .. } = &mut branch {
            let mut taken = Block::from_vec(vec![self.set(is_open, false)]);
            taken.extend_block(self.block(take(accept), depth + 1)?);
            (*accept, rest) = (taken, take(reject));
        }
        push(out, branch);
        Ok(rest)
    }

    fn share_return(&mut self, body: &mut Block) {
        let ty = self.function.result.as_ref().map(|result| result.ty);
        let result = ty.map(|ty| self.variable(ty));
        let inner = 0..body.len().saturating_sub(1);
        if let Some(at) = inner.into_iter().find(|&at| last_returns(&mut body[at]).len() > FEW) {
            self.guard_rest(body, at, result);
        }
        for last in body.last_mut().into_iter().flat_map(last_returns) {
            *last = store_for(last, result);
        }
        let value = result.map(|result| self.load(result, body));
        push(body, Statement::Return { value });
    }

    /// Lets the branches of statement `at` clear a flag instead of returning, and runs what follows
    /// it only if none of them did.
    fn guard_rest(&mut self, body: &mut Block, at: usize, result: Option<Operand>) {
        let is_open = self.variable(self.boolean);
        let mut statements = take(body).span_into_iter();
        push(body, self.set(is_open, true));
        for (statement, span) in statements.by_ref().take(at + 1) {
            body.push(statement, span);
        }
        for last in last_returns(&mut body[at + 1]) {
            let both = vec![store_for(last, result), self.set(is_open, false)];
            *last = Statement::Block(Block::from_vec(both));
        }
        let mut accept = Block::new();
        statements.for_each(|(statement, span)| accept.push(statement, span));
        let condition = self.load(is_open, body);
        push(body, Statement::If { condition, accept, reject: Block::new() });
    }

    fn variable(&mut self, ty: Handle<Type>) -> Operand {
        let local = LocalVariable { name: None, ty, init: None };
        let local = self.function.local_variables.append(local, Span::UNDEFINED);
        self.add(Expression::LocalVariable(local))
    }

    fn set(&mut self, pointer: Operand, value: bool) -> Statement {
        Statement::Store { pointer, value: self.add(Expression::Literal(Literal::Bool(value))) }
    }

    fn load(&mut self, pointer: Operand, block: &mut Block) -> Operand {
        let value = self.add(Expression::Load { pointer });
        push(block, Statement::Emit(Range::new_from_bounds(value, value)));
        value
    }

    fn add(&mut self, expression: Expression) -> Operand {
        self.function.expressions.append(expression, Span::UNDEFINED)
    }
}

/// The returns after which nothing of `statement` would have run anyway.
fn last_returns(statement: &mut Statement) -> Vec<&mut Statement> {
    let (mut open, mut found) = (vec![statement], Vec::new());
    while let Some(statement) = open.pop() {
        match statement {
            Statement::Return { .. } => found.push(statement),
            Statement::Block(inner) => open.extend(inner.last_mut()),
            Statement::If { accept, reject, .. } => {
                open.extend(accept.last_mut().into_iter().chain(reject.last_mut()));
            }
            Statement::Switch { cases, .. } => {
                let ends = cases.iter_mut().filter(|case| !case.fall_through);
                open.extend(ends.filter_map(|case| case.body.last_mut()));
            }
            _ => {}
        }
    }
    found
}

/// A statement that stores what `exit` returns.
fn store_for(exit: &Statement, result: Option<Operand>) -> Statement {
    match (exit, result) {
        (&Statement::Return { value: Some(value) }, Some(pointer)) => {
            Statement::Store { pointer, value }
        }
        _ => Statement::Block(Block::new()),
    }
}

fn push(block: &mut Block, statement: Statement) {
    block.push(statement, Span::UNDEFINED);
}
