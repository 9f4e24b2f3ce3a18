//! Building blocks, jumps and loops, and doing without them where that is cheaper.

use super::{Builder, HIDDEN, Jumps};
use crate::ir::{Binary, Label, Op, Site, Statement, Type, Unary, Value, Values};

/// The deepest nesting of blocks and loops, which bounds every walk's stack.
const MAX_DEPTH: usize = 1024;
/// The most operations that are evaluated needlessly to spare the jumps of one block.
const MAX_SPECULATED: usize = 12;

impl Builder {
    pub(crate) fn begin_block(&mut self) -> Label {
        self.open();
        self.jumps.push(Jumps::default());
        self.program.labels += 1;
        Label(self.program.labels - 1)
    }

    pub(crate) fn jump(&mut self, label: Label, values: Values) {
        self.jump_if(None, label, values, Site::default());
    }

    pub(crate) fn jump_if(
        &mut self,
        condition: Option<Value>,
        label: Label,
        values: Values,
        site: Site,
    ) {
        let condition = match condition.and_then(|condition| self.program.constant(condition)) {
            Some(0) => return,
            Some(_) => None,
            None => condition,
        };
        if !self.is_reachable() {
            return;
        }
        let jumps = &mut self.jumps[label.index()];
        if jumps.count == 0 {
            jumps.agreed = values.iter().copied().map(Some).collect();
        }
        for (agreed, value) in jumps.agreed.iter_mut().zip(&values) {
            *agreed = agreed.filter(|agreed| agreed == value);
        }
        jumps.count += 1;
        self.size += values.len();
        self.push(Statement::Jump { label, condition, values, site });
        self.is_reachable = condition.is_some();
    }

    /// Ends the innermost body, which is this block's, and gives its results. A block without
    /// results may end with no jump.
    pub(crate) fn end_block(&mut self, label: Label, types: &[Type]) -> Values {
        debug_assert!(types.is_empty() || !self.is_reachable());
        self.jump(label, Values::new());
        self.merge_last_jumps(label);
        let count = self.jumps[label.index()].count;
        if count == 0 {
            self.dissolve();
            return self.zeros(types.iter().copied());
        }
        self.is_reachable = true;
        if count == 1
            && let Some(values) = self.take_last_jump_to(label)
        {
            self.dissolve();
            return values;
        }
        let body = self.close();
        let results: Values = types.iter().map(|&ty| self.result(ty)).collect();
        self.push(Statement::Block { label, results: results.clone(), body });
        let agreed = std::mem::take(&mut self.jumps[label.index()].agreed);
        let agreed = agreed.into_iter().map(|value| value.filter(|&value| self.is_visible(value)));
        agreed.zip(results).map(|(agreed, result)| agreed.unwrap_or(result)).collect()
    }

    /// Starts a loop, and gives its parameters.
    pub(crate) fn begin_loop(&mut self, initial: &[Value]) -> Values {
        self.loops.push(self.bodies.len());
        self.open();
        initial.iter().map(|&value| self.result(self.program.ty(value))).collect()
    }

    /// Ends the innermost body, which is this loop's.
    pub(crate) fn end_loop(&mut self, params: Values, initial: Values, next: Values) {
        self.loops.pop();
        let depth = self.bodies.len() - 2;
        if self.is_reachable() {
            self.require_visible(&next);
            let body = self.close();
            self.require_visible(&initial);
            self.size += params.len();
            self.bodies[depth].push(Statement::Loop { params, initial, body, next });
            self.is_reachable = false;
            return;
        }
        // The body runs once at most, so the parameters only need their first values.
        if !params.is_empty() && !self.bodies[depth + 1].is_empty() {
            let label = self.begin_block();
            self.close();
            let site = Site::default();
            let body = vec![Statement::Jump { label, condition: None, values: initial, site }];
            self.push_at(depth, Statement::Block { label, results: params, body });
        }
        self.dissolve();
    }

    /// While the body ends with a jump to `label`, a few operations and a last jump, evaluates the
    /// operations first and joins the two jumps.
    fn merge_last_jumps(&mut self, label: Label) {
        let mut budget = MAX_SPECULATED;
        while let Some((first, cost)) = self.speculation(label, budget) {
            budget -= cost;
            let statements = self.bodies.last_mut().expect("a block is open");
            let (last, first) = (statements.pop(), statements.remove(first));
            let (
                Statement::Jump { condition: Some(condition), values: early, site, .. },
                Some(Statement::Jump { label: target, values: late, .. }),
            ) = (first, last)
            else {
                unreachable!("`speculation` found both jumps")
            };
            self.jumps[label.index()].count -= 1;
            self.jumps[target.index()].count -= 1;
            self.is_reachable = true;
            if target != label {
                let goes_on = self.not(condition);
                self.jump_if(Some(goes_on), target, late, site);
                return self.jump(label, early);
            }
            let pairs = early.into_iter().zip(late);
            let values = pairs.map(|(early, late)| self.select(condition, early, late)).collect();
            self.jump(label, values);
        }
    }

    /// The position of the first jump for [`Self::merge_last_jumps`], and what joining them costs.
    fn speculation(&self, label: Label, budget: usize) -> Option<(usize, usize)> {
        let (last, rest) = self.bodies.last()?.split_last()?;
        let Statement::Jump { label: target, condition: None, values: late, .. } = last else {
            return None;
        };
        let is_cheap = |statement: &&Statement| match statement {
            Statement::Define(value) => is_cheap(self.program.op(*value)),
            _ => false,
        };
        let operations = rest.iter().rev().take(budget + 1).take_while(is_cheap).count();
        let first = rest.len().checked_sub(operations + 1)?;
        let early = match &rest[first] {
            Statement::Jump { label: to, values, .. } if *to == label => values,
            _ => return None,
        };
        let selects = early.iter().zip(late).filter(|(early, late)| early != late).count();
        let cost = operations + if *target == label { selects } else { 0 };
        (cost <= budget && self.fault.is_none()).then_some((first, cost))
    }

    fn take_last_jump_to(&mut self, label: Label) -> Option<Values> {
        let is_it = |last: &mut Statement| match last {
            Statement::Jump { label: to, condition: None, .. } => *to == label,
            _ => false,
        };
        match self.bodies.last_mut()?.pop_if(is_it)? {
            Statement::Jump { values, .. } => Some(values),
            _ => None,
        }
    }

    fn open(&mut self) {
        if self.bodies.len() > MAX_DEPTH {
            self.fail(format!(
                "with its calls inlined, its blocks nest more than {MAX_DEPTH} deep"
            ));
        }
        self.bodies.push(Vec::new());
    }

    /// Ends the innermost body, and hides its values.
    fn close(&mut self) -> Vec<Statement> {
        let statements = self.bodies.pop().expect("a body is open");
        self.set_depths(&statements, HIDDEN);
        statements
    }

    /// Ends the innermost body, and makes it a part of the one around it.
    fn dissolve(&mut self) {
        let statements = self.bodies.pop().expect("a body is open");
        let depth = self.bodies.len() - 1;
        self.set_depths(&statements, depth as u32);
        self.bodies[depth].extend(statements);
    }

    fn set_depths(&mut self, statements: &[Statement], depth: u32) {
        for statement in statements {
            let is_loop = matches!(statement, Statement::Loop { .. });
            for value in statement.results() {
                self.depths[value.index()] = if is_loop { HIDDEN } else { depth };
            }
        }
    }
}

fn is_cheap(op: Op) -> bool {
    use Binary::{Atan2, Pow, SDiv, SRem, UDiv, URem};
    !matches!(
        op,
        Op::Unary(Unary::Math(_), _) | Op::Binary(Pow | Atan2 | UDiv | URem | SDiv | SRem, ..)
    )
}
