//! Builds a program, and simplifies it on the way.
//!
//! The lowering and every pass write through a builder, so each of them gets the same cleaning up:
//!
//! - An operation is [folded](super::fold), or else reuses an equal one that is visible.
//! - It is placed before the outermost loop in which its operands do not change. So is a load from
//!   memory that never changes.
//! - Nothing is kept after a jump that always happens.
//! - A block that only skips a few operations becomes a select, or a conditional jump.
//!
//! It also checks that each operand is visible, which the generators rely on.

use rustc_hash::FxHashMap;

use super::{
    Access, Atomic, Binary, Label, Memory, MemoryId, Op, Program, Site, Statement, Subgroup, Type,
    Unary, Value, Values,
};
use crate::lower::Refusal;

/// The most statements and jump values of a program, which bounds the time of every pass.
const MAX_SIZE: usize = 1 << 21;
/// The deepest nesting of blocks and loops, which bounds every walk's stack.
const MAX_DEPTH: usize = 1024;
/// The most operations that are evaluated needlessly to spare the jumps of one block.
const MAX_SPECULATED: usize = 12;
/// The depth of a value whose body has ended.
const HIDDEN: u32 = u32::MAX;

pub(crate) struct Builder {
    /// All but the statements, which are in `bodies`.
    pub(crate) program: Program,
    /// The bodies that are open, outermost first.
    bodies: Vec<Vec<Statement>>,
    /// The positions of the loops among them.
    loops: Vec<usize>,
    /// For each value, the position of its body.
    depths: Vec<u32>,
    operations: FxHashMap<(Type, Op), Value>,
    loads: FxHashMap<LoadKey, Values>,
    jumps: Vec<Jumps>,
    is_reachable: bool,
    size: usize,
    fault: Option<String>,
}

type LoadKey = (Access, Type, usize);

/// The jumps to one label so far.
#[derive(Default)]
struct Jumps {
    count: usize,
    /// For each result, the value that all of them pass.
    agreed: Vec<Option<Value>>,
}

impl Builder {
    pub(crate) fn new(group_size: [u32; 3]) -> Self {
        Self {
            program: Program { group_size, ..Program::default() },
            bodies: vec![Vec::new()],
            loops: Vec::new(),
            depths: Vec::new(),
            operations: FxHashMap::default(),
            loads: FxHashMap::default(),
            jumps: Vec::new(),
            is_reachable: true,
            size: 0,
            fault: None,
        }
    }

    /// Fails once a limit has been passed. Whoever writes much asks often.
    pub(crate) fn check(&self) -> Result<(), Refusal> {
        self.fault.as_ref().map_or(Ok(()), |fault| Err(Refusal::new(fault)))
    }

    pub(crate) fn finish(mut self) -> Result<Program, Refusal> {
        self.check()?;
        self.program.body = self.bodies.swap_remove(0);
        Ok(self.program)
    }

    pub(crate) fn is_reachable(&self) -> bool {
        self.is_reachable && self.fault.is_none()
    }

    pub(crate) fn is_in_loop(&self) -> bool {
        !self.loops.is_empty()
    }

    pub(crate) fn add_memory(&mut self, memory: Memory) -> MemoryId {
        self.program.memories.push(memory);
        MemoryId(self.program.memories.len() as u32 - 1)
    }

    pub(crate) fn define(&mut self, ty: Type, op: Op) -> Value {
        let op = self.canonical(op);
        if let Some(folded) = self.fold(ty, op) {
            return folded;
        }
        if !op.is_global() && !self.is_reachable() {
            return self.constant(ty, 0);
        }
        match self.operations.get(&(ty, op)) {
            Some(&known) if self.is_visible(known) => return known,
            _ => {}
        }
        let depth = self.outermost_place(op.operands());
        let value = self.new_value(ty, op, if op.is_global() { 0 } else { depth });
        self.operations.insert((ty, op), value);
        if !op.is_global() {
            self.push_at(depth, Statement::Define(value));
        }
        value
    }

    pub(crate) fn load(&mut self, ty: Type, count: usize, access: Access) -> Values {
        let Some(access) = self.fold_access(access).filter(|_| self.is_reachable()) else {
            return self.zeros(std::iter::repeat_n(ty, count));
        };
        if let Some(values) = self.fold_load(ty, count, &access) {
            return values;
        }
        // A proof about an index may hold only where the load stands.
        let stays = self.program.memory(access.memory).may_change()
            || access.indices.iter().any(|index| index.is_proved);
        if stays {
            let results: Values = (0..count).map(|_| self.result(ty)).collect();
            self.push(Statement::Load { results: results.clone(), access });
            return results;
        }
        let key = (access.clone(), ty, count);
        if let Some(known) = self.loads.get(&key).filter(|known| self.is_visible(known[0])) {
            return known.clone();
        }
        let depth = self.outermost_place(access.indices.iter().map(|index| index.value));
        let results: Values = (0..count).map(|_| self.new_value(ty, Op::Result, depth)).collect();
        self.loads.insert(key, results.clone());
        self.push_at(depth, Statement::Load { results: results.clone(), access });
        results
    }

    pub(crate) fn store(&mut self, values: Values, access: Access) {
        if let Some(access) = self.fold_access(access) {
            self.push(Statement::Store { values, access });
        }
    }

    pub(crate) fn atomic(&mut self, ty: Type, op: Atomic, operands: Values, at: Access) -> Value {
        let Some(access) = self.fold_access(at).filter(|_| self.is_reachable()) else {
            return self.constant(ty, 0);
        };
        let result = self.result(ty);
        self.push(Statement::Atomic { result, op, operands, access });
        result
    }

    pub(crate) fn subgroup(&mut self, ty: Type, op: Subgroup, operands: Values) -> Value {
        let result = self.result(ty);
        self.push(Statement::Subgroup { result, op, operands });
        result
    }

    /// Adds a statement to the innermost body, if it can be reached.
    pub(crate) fn push(&mut self, statement: Statement) {
        if self.is_reachable() {
            self.push_at(self.bodies.len() - 1, statement);
        }
    }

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

    /// The body for something that depends on these values alone.
    fn outermost_place(&self, operands: impl IntoIterator<Item = Value>) -> usize {
        let depth = operands.into_iter().map(|value| self.depths[value.index()]).max();
        let outside = self.loops.partition_point(|&at| at <= depth.unwrap_or(0) as usize);
        self.loops.get(outside).map_or(self.bodies.len(), |&at| at) - 1
    }

    fn push_at(&mut self, depth: usize, statement: Statement) {
        let mut operands = Values::new();
        self.program.for_each_operand(&statement, |value| operands.push(value));
        self.require_visible(&operands);
        self.size += 1;
        if self.size > MAX_SIZE {
            self.fail(format!("with its calls inlined, it has more than {MAX_SIZE} operations"));
        }
        self.bodies[depth].push(statement);
    }

    /// naga lets `continuing` use a value that a `continue` has skipped, though WGSL does not.
    fn require_visible(&mut self, values: &[Value]) {
        if !values.iter().all(|&value| self.is_visible(value)) {
            self.fail("a `continue` skips a value that the loop's `continuing` block uses".into());
        }
    }

    fn is_visible(&self, value: Value) -> bool {
        self.depths[value.index()] != HIDDEN
    }

    fn fail(&mut self, message: String) {
        self.fault.get_or_insert(message);
    }

    fn result(&mut self, ty: Type) -> Value {
        self.new_value(ty, Op::Result, self.bodies.len() - 1)
    }

    fn new_value(&mut self, ty: Type, op: Op, depth: usize) -> Value {
        self.program.values.push((ty, op));
        self.depths.push(depth as u32);
        Value(self.depths.len() as u32 - 1)
    }

    fn zeros(&mut self, types: impl Iterator<Item = Type>) -> Values {
        types.map(|ty| self.constant(ty, 0)).collect()
    }
}

fn is_cheap(op: Op) -> bool {
    use Binary::{Atan2, Pow, SDiv, SRem, UDiv, URem};
    !matches!(
        op,
        Op::Unary(Unary::Math(_), _) | Op::Binary(Pow | Atan2 | UDiv | URem | SDiv | SRem, ..)
    )
}
