//! Works out how large a kernel becomes in a driver, which inlines every call and handles an array
//! value element by element. A few lines can stand for more than any machine could compile.

use std::collections::HashSet;

use hal_core::Result;
use naga::valid::{FunctionInfo, ModuleInfo};
use naga::{
    AddressSpace, BinaryOperator, Block, Expression, Function, Module, Statement, TypeInner,
};

use super::limits::{INLINING, OPERATIONS, PRIVATE_BYTES};
use super::remap::Operand;

/// A function with all of its calls inlined.
#[derive(Clone, Copy, Default)]
#[non_exhaustive]
pub struct Footprint {
    operations: u64,
    /// The bytes of the arrays and structures that each item has for itself.
    private_bytes: u64,
    /// The sum of the squares of their sizes in words, for a compiler that is quadratic in each.
    pub private_squares: u64,
    /// The depth of branches and loops. A driver turns an early exit into a branch around all that
    /// the exit would skip, so those count too.
    pub nesting: u64,
    /// Whether there is any loop.
    pub has_loop: bool,
    /// Whether there is any barrier.
    pub has_barrier: bool,
    /// The loops, barriers and subgroup operations, and the accesses to buffers and shared memory.
    pub slow_operations: u64,
    /// The expressions of the kernel and its functions as they are written, before any inlining.
    pub written: u64,
}

impl Footprint {
    /// The footprint of the module's only entry point, if it is within the limits.
    pub(super) fn of(module: &Module, info: &ModuleInfo) -> Result<Self> {
        // naga lists each function after those that it calls.
        let (mut callees, mut inlining) = (Vec::new(), 0);
        for (handle, function) in module.functions.iter() {
            let footprint = Walk::function(module, &callees, function, &info[handle])?;
            inlining += footprint.operations;
            INLINING.check(inlining)?;
            callees.push(footprint);
        }
        let entry = &module.entry_points[0].function;
        let mut kernel = Walk::function(module, &callees, entry, info.get_entry_point(0))?;
        let globals = module.global_variables.iter().map(|(_, global)| global);
        for global in globals.filter(|global| global.space == AddressSpace::Private) {
            kernel.add_variable(aggregate_bytes(module, &module.types[global.ty].inner));
        }
        let functions = module.functions.iter().map(|(_, function)| function).chain([entry]);
        kernel.written = functions.map(|function| function.expressions.len() as u64).sum();
        kernel.checked()
    }

    fn add_variable(&mut self, bytes: u64) {
        self.private_bytes += bytes;
        self.private_squares = self.private_squares.saturating_add((bytes / 4).pow(2));
        // It is set to zero word by word.
        self.operations += bytes / 4;
    }

    fn checked(self) -> Result<Self> {
        PRIVATE_BYTES.check(self.private_bytes)?;
        OPERATIONS.check(self.operations).map(|()| self)
    }
}

/// The size of an array or a structure, and 0 for the types that fit in registers.
fn aggregate_bytes(module: &Module, ty: &TypeInner) -> u64 {
    match ty {
        TypeInner::Array { .. } | TypeInner::Struct { .. } => {
            ty.try_size(module.to_ctx()).unwrap_or(u32::MAX).into()
        }
        _ => 0,
    }
}

/// How deep a statement is, and the ways in which it can skip what follows it.
#[derive(Clone, Copy, Default)]
struct Flow {
    depth: u64,
    returns: bool,
    breaks: bool,
    continues: bool,
}

impl Flow {
    fn beside(self, other: Self) -> Self {
        Self {
            depth: self.depth.max(other.depth),
            returns: self.returns || other.returns,
            breaks: self.breaks || other.breaks,
            continues: self.continues || other.continues,
        }
    }

    /// Whether what follows may need a branch around it. That holds even for leaving a loop, since
    /// a driver takes apart a loop that can run only once.
    fn skips(self) -> bool {
        self.returns || self.breaks || self.continues
    }

    fn deeper(self, levels: u64) -> Self {
        Self { depth: self.depth + levels, ..self }
    }
}

struct Walk<'a> {
    callees: &'a [Footprint],
    module: &'a Module,
    info: &'a FunctionInfo,
    /// The bytes of each expression that is an array or a structure.
    bytes: Vec<u64>,
    total: Footprint,
}

impl<'a> Walk<'a> {
    fn function(
        module: &'a Module,
        callees: &'a [Footprint],
        function: &Function,
        info: &'a FunctionInfo,
    ) -> Result<Footprint> {
        let types = function.expressions.iter().map(|(handle, _)| &info[handle].ty);
        let bytes = types.map(|ty| aggregate_bytes(module, ty.inner_with(&module.types))).collect();
        let mut walk = Self { callees, module, info, bytes, total: Footprint::default() };
        for (_, local) in function.local_variables.iter() {
            walk.total.add_variable(aggregate_bytes(module, &module.types[local.ty].inner));
        }
        let mut indexed = HashSet::new();
        for (handle, expression) in function.expressions.iter() {
            PRIVATE_BYTES.check(walk.bytes[handle.index()])?;
            walk.total.operations += 1 + walk.bytes[handle.index()] / 4;
            if let Expression::Binary { op: BinaryOperator::Multiply, left, right } = *expression {
                walk.total.operations += 2 * (walk.columns(left) * walk.columns(right) - 1);
            }
            if let Expression::Load { pointer } = *expression {
                walk.access(pointer, handle);
            }
            // A value must be put in a variable before a computed index can reach into it.
            if let Expression::Access { base, .. } = *expression
                && indexed.insert(base)
            {
                let bytes = walk.bytes[base.index()];
                walk.total.add_variable(bytes);
                // A GPU's compiler keeps one copy of a constant table, which all items share.
                if matches!(function.expressions[base], Expression::Constant(_)) {
                    walk.total.private_bytes -= bytes;
                }
            }
        }
        walk.total.nesting = walk.block(&function.body).depth;
        walk.total.checked()
    }

    /// A product takes a multiplication and an addition of vectors for each pair of columns.
    fn columns(&self, factor: Operand) -> u64 {
        match *self.info[factor].ty.inner_with(&self.module.types) {
            TypeInner::Matrix { columns, .. } => columns as u64,
            _ => 1,
        }
    }

    fn access(&mut self, pointer: Operand, value: Operand) {
        let space = self.info[pointer].ty.inner_with(&self.module.types).pointer_space();
        if matches!(space, Some(AddressSpace::Storage { .. } | AddressSpace::WorkGroup)) {
            self.total.slow_operations += 1 + self.bytes[value.index()] / 16;
        }
    }

    fn block(&mut self, block: &Block) -> Flow {
        let (mut all, mut exits) = (Flow::default(), 0);
        for statement in block {
            let flow = self.statement(statement);
            all = all.beside(flow.deeper(exits));
            exits += u64::from(flow.skips());
        }
        all
    }

    fn statement(&mut self, statement: &Statement) -> Flow {
        self.total.operations += u64::from(!matches!(statement, Statement::Emit(_)));
        let mut flow = Flow::default();
        match statement {
            Statement::Return { .. } => flow.returns = true,
            Statement::Break => flow.breaks = true,
            Statement::Continue => flow.continues = true,
            Statement::Store { pointer, value } | Statement::Atomic { pointer, value, .. } => {
                self.total.operations += self.bytes[value.index()] / 4;
                self.access(*pointer, *value);
            }
            Statement::ControlBarrier(_) | Statement::WorkGroupUniformLoad { .. } => {
                self.total.has_barrier = true;
                self.total.slow_operations += 1;
            }
            Statement::SubgroupBallot { .. }
            | Statement::SubgroupGather { .. }
            | Statement::SubgroupCollectiveOperation { .. } => self.total.slow_operations += 1,
            Statement::Block(block) => flow = self.block(block),
            Statement::If { accept, reject, .. } => {
                flow = self.block(accept).beside(self.block(reject)).deeper(1);
            }
            Statement::Switch { cases, .. } => {
                self.total.operations += cases.len() as u64;
                let mut levels = 1;
                for case in cases {
                    let case = Flow { breaks: false, ..self.block(&case.body) };
                    flow = flow.beside(case.deeper(levels));
                    levels += u64::from(case.skips());
                }
            }
            Statement::Loop { body, continuing, .. } => {
                self.total.has_loop = true;
                self.total.slow_operations += 1;
                flow = self.block(body).beside(self.block(continuing).deeper(1));
                flow = Flow { breaks: false, continues: false, ..flow.deeper(1) };
            }
            Statement::Call { function, arguments, .. } => {
                let callee = self.callees[function.index()];
                let passed = arguments.iter().map(|argument| 1 + self.bytes[argument.index()] / 4);
                self.total.operations += callee.operations + passed.sum::<u64>();
                self.total.private_bytes += callee.private_bytes;
                self.total.private_squares =
                    self.total.private_squares.saturating_add(callee.private_squares);
                self.total.slow_operations += callee.slow_operations;
                self.total.has_loop |= callee.has_loop;
                self.total.has_barrier |= callee.has_barrier;
                flow.depth = callee.nesting;
            }
            _ => {}
        }
        flow
    }
}
