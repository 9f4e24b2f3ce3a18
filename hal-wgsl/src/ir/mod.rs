//! The small language between WGSL and the code generators.
//!
//! A [`Program`] describes one invocation of one kernel. Every call is inlined, every value is a
//! scalar that is assigned once, and WGSL's rules for division, conversion and layout are written
//! out, so a generator has few cases and no rules to know.
//!
//! Control flow has three forms. A [`Block`](Statement::Block) is left by a
//! [`Jump`](Statement::Jump) to its label, which also supplies the block's results, and a
//! [`Loop`](Statement::Loop) repeats until a jump leaves it. So `x = c ? f() : 0` is:
//!
//! ```text
//! v3 = block b0 {
//!     jump b0(0) if v1      // v1 is `!c`
//!     v2 = ...
//!     jump b0(v2)
//! }
//! ```
//!
//! A value is visible from its statement to the end of the body that holds it. Constants and inputs
//! have no statement, and are visible everywhere.
//!
//! Memory is reached only through an [`Access`], which lists each index with its bound. A generator
//! that honours those bounds cannot leave the kernel's memory.

mod builder;
mod evaluate;
mod memory;
mod op;
mod print;
mod statement;

pub(crate) use builder::Builder;
pub(crate) use evaluate::evaluate;
pub use memory::{Access, Index, Memory, RUN, Space, Tail};
pub use op::{Binary, Compare, Function, Input, MemoryId, Op, Type, Unary, Value};
pub use statement::{
    Atomic, Label, Notation, Piece, Scan, Site, Statement, Subgroup, Values, for_each_statement,
};

/// One kernel, ready for a generator.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// The invocations on each axis of a group.
    pub group_size: [u32; 3],
    /// The statements. An invocation ends after the last.
    pub body: Vec<Statement>,
    /// What accesses refer to. Some entries may be unused.
    pub memories: Vec<Memory>,
    values: Vec<(Type, Op)>,
    labels: u32,
    /// Another compiler may round floats differently, so no integer or `Bool` that comes from one
    /// is taken to be known, or to equal another.
    pub(crate) has_loose_floats: bool,
    /// The order of accesses shows between the invocations that run together.
    pub(crate) has_subgroup_barrier: bool,
}

impl Program {
    /// The type of a value.
    pub fn ty(&self, value: Value) -> Type {
        self.values[value.index()].0
    }

    /// What defines a value.
    pub fn op(&self, value: Value) -> Op {
        self.values[value.index()].1
    }

    /// Gives a value another operation with the same result.
    pub(crate) fn replace(&mut self, value: Value, op: Op) {
        self.values[value.index()].1 = op;
    }

    /// A new constant, which may equal one that exists.
    pub(crate) fn add_word(&mut self, number: u32) -> Value {
        self.values.push((Type::I32, Op::Constant(number.into())));
        Value(self.values.len() as u32 - 1)
    }

    /// Whether the result of an operation counts as unknown, whatever its operands are.
    pub(crate) fn is_loose(&self, ty: Type, op: Op) -> bool {
        self.has_loose_floats
            && !ty.is_float()
            && op.operands().iter().any(|&operand| self.ty(operand).is_float())
    }

    /// The bits of a value that is a constant.
    pub fn constant(&self, value: Value) -> Option<u64> {
        match self.op(value) {
            Op::Constant(bits) => Some(bits),
            _ => None,
        }
    }

    /// The memory that an identifier names.
    pub fn memory(&self, id: MemoryId) -> &Memory {
        &self.memories[id.index()]
    }

    /// Every value, in the order of [`Value::index`]. Operands come before their users.
    pub fn values(&self) -> impl ExactSizeIterator<Item = Value> + use<> {
        self.values_from(0)
    }

    pub(crate) fn values_from(&self, first: usize) -> impl ExactSizeIterator<Item = Value> + use<> {
        (first as u32..self.values.len() as u32).map(Value)
    }

    /// One more than the largest [`Label::index`].
    pub fn label_count(&self) -> usize {
        self.labels as usize
    }

    /// The invocations of a group.
    pub fn group_items(&self) -> u32 {
        self.group_size.iter().fold(1, |product, &side| product.saturating_mul(side))
    }

    /// The memories that some statement accesses, in order.
    pub fn used_memories(&self) -> Vec<MemoryId> {
        let mut is_used = vec![false; self.memories.len()];
        for_each_statement(&self.body, &mut |statement| {
            if let Some(access) = statement.access() {
                is_used[access.memory.index()] = true;
            }
        });
        (0..).zip(is_used).filter(|&(_, is_used)| is_used).map(|(id, _)| MemoryId(id)).collect()
    }

    /// Calls `visit` with each value that the statement itself reads. Those of the statements in
    /// its body are left out.
    pub fn for_each_operand(&self, statement: &Statement, mut visit: impl FnMut(Value)) {
        for index in statement.access().into_iter().flat_map(|access| &access.indices) {
            visit(index.value);
            visit(index.bound);
        }
        let mut all = |values: &[Value]| values.iter().copied().for_each(&mut visit);
        match statement {
            Statement::Define(value) => all(&self.op(*value).operands()),
            Statement::Store { values, .. }
            | Statement::Atomic { operands: values, .. }
            | Statement::Subgroup { operands: values, .. }
            | Statement::Print { values, .. } => all(values),
            Statement::Check { index, .. } => all(index.as_slice().as_flattened()),
            Statement::Jump { condition, values, .. } => {
                all(condition.as_slice());
                all(values);
            }
            Statement::Loop { initial, next, .. } => {
                all(initial);
                all(next);
            }
            Statement::Load { .. } | Statement::Barrier { .. } | Statement::Block { .. } => {}
        }
    }
}
