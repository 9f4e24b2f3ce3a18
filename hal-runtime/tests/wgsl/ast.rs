//! A typed syntax tree of one compute shader, together with its inputs and its grid.

use std::rc::Rc;

use crate::types::{BOOL, Number, Scalar, Type, U32};

pub(crate) const TICKET_STEP: Number = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Builtin(&'static str),
    /// A `let`, or a parameter that is passed by value.
    Let,
    Var,
    /// A `let` that holds a pointer. The variable's type is that of the target.
    Alias,
    /// A pointer parameter, with its address space.
    Pointer(&'static str),
    Const,
    Private,
    Workgroup,
    Uniform,
    Input,
    Output,
}

impl Kind {
    pub(crate) fn is_binding(self) -> bool {
        matches!(self, Self::Uniform | Self::Input | Self::Output)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Variable {
    /// Unique in the program.
    pub(crate) id: usize,
    pub(crate) name: String,
    pub(crate) kind: Kind,
    pub(crate) ty: Type,
}

pub(crate) type Var = Rc<Variable>;

/// Operators and built-in functions go by their spelling in WGSL.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Op {
    Literal(Vec<Number>),
    Name(Var),
    Index,
    /// A structure's member, or a vector's component.
    Member(usize),
    Swizzle(Vec<usize>),
    Construct,
    Convert,
    Bitcast,
    Unary(&'static str),
    Binary(&'static str),
    Builtin(&'static str),
    /// Of a compare-exchange, the expression's type picks `old_value` or `exchanged`.
    Atomic(&'static str),
    /// Adds a constant to an atomic that others use too. Who gets which result is open.
    Ticket,
    ArrayLength,
    UniformLoad,
    Call(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Expr {
    pub(crate) op: Op,
    pub(crate) ty: Type,
    pub(crate) args: Vec<Expr>,
}

impl Expr {
    pub(crate) fn new(op: Op, ty: &Type, args: impl Into<Vec<Self>>) -> Self {
        Self { op, ty: ty.clone(), args: args.into() }
    }

    /// A literal whose scalars all have this value.
    pub(crate) fn literal(ty: &Type, number: Number) -> Self {
        Self::new(Op::Literal(vec![number; ty.count()]), ty, [])
    }

    pub(crate) fn u32(number: usize) -> Self {
        Self::literal(&U32, Scalar::U32.wrap(number as Number))
    }

    pub(crate) fn name(var: &Var) -> Self {
        Self::new(Op::Name(var.clone()), &var.ty, [])
    }

    pub(crate) fn index(self, index: Self) -> Self {
        Self::new(Op::Index, &self.ty.part(0), [self, index])
    }

    pub(crate) fn member(self, index: usize) -> Self {
        Self::new(Op::Member(index), &self.ty.part(index), [self])
    }

    pub(crate) fn convert(self, scalar: Scalar) -> Self {
        let ty = Type::of(scalar, self.ty.count());
        if ty == self.ty { self } else { Self::new(Op::Convert, &ty, [self]) }
    }

    /// An operation whose result has the type of `self`, or is a comparison's.
    pub(crate) fn binary(self, op: &'static str, right: Self) -> Self {
        let ty = match op {
            "<" | "<=" | ">" | ">=" | "==" | "!=" => Type::of(BOOL.scalar(), self.ty.count()),
            _ => self.ty.clone(),
        };
        Self::new(Op::Binary(op), &ty, [self, right])
    }

    /// The same with a literal on the right.
    pub(crate) fn with(self, op: &'static str, number: Number) -> Self {
        let scalar = if matches!(op, "<<" | ">>") { Scalar::U32 } else { self.ty.scalar() };
        let right = Self::literal(&Type::of(scalar, self.ty.count()), scalar.wrap(number));
        self.binary(op, right)
    }

    /// A built-in function whose result has the type of its first argument.
    pub(crate) fn builtin(name: &'static str, args: impl Into<Vec<Self>>) -> Self {
        let args: Vec<Self> = args.into();
        Self::new(Op::Builtin(name), &args[0].ty.clone(), args)
    }

    /// The place itself, or the vector around it, since a component has no address.
    pub(crate) fn addressable(mut self) -> Self {
        match self.args.first() {
            Some(Self { ty: Type::Vector(..), .. }) => self.args.swap_remove(0),
            _ => self,
        }
    }

    /// Whether the front end evaluates it. An overflow or a bad index is then an error.
    pub(crate) fn is_const(&self) -> bool {
        match &self.op {
            Op::Name(var) => var.kind == Kind::Const,
            Op::Call(_) => false,
            _ => self.args.iter().all(Self::is_const),
        }
    }
}

pub(crate) type Block = Vec<Stmt>;

#[derive(Clone, Debug)]
pub(crate) enum Stmt {
    Declare(Var, Option<Expr>),
    /// With the operator of a compound assignment.
    Assign(Expr, Option<&'static str>, Expr),
    /// A call whose result, if it has one, is unused.
    Eval(Expr),
    /// An `if` with its `else if` branches, and its `else`.
    If(Vec<(Expr, Block)>, Block),
    /// A label of `None` is `default`.
    Switch(Expr, Vec<(Vec<Option<Number>>, Block)>),
    /// Its start and its update are one statement each, or none. With neither it is a `while`.
    For(Block, Expr, Block, Block),
    /// The body, `continuing` and `break if`.
    Loop(Block, Block, Option<Expr>),
    Break,
    Continue,
    Return(Option<Expr>),
    /// For [`Kind::Workgroup`] or [`Kind::Output`].
    Barrier(Kind),
}

impl Stmt {
    pub(crate) fn when(condition: Expr, block: Block) -> Self {
        Self::If(vec![(condition, block)], Vec::new())
    }

    /// The expressions and the blocks that are directly in it.
    pub(crate) fn parts(&mut self) -> (Vec<&mut Expr>, Vec<&mut Block>) {
        match self {
            Self::Declare(_, value) | Self::Return(value) => (value.iter_mut().collect(), vec![]),
            Self::Assign(place, _, value) => (vec![place, value], vec![]),
            Self::Eval(call) => (vec![call], vec![]),
            Self::If(branches, otherwise) => {
                let (conditions, mut blocks): (_, Vec<_>) =
                    branches.iter_mut().map(|(condition, block)| (condition, block)).unzip();
                blocks.push(otherwise);
                (conditions, blocks)
            }
            Self::Switch(selector, cases) => {
                (vec![selector], cases.iter_mut().map(|(_, block)| block).collect())
            }
            Self::For(start, condition, update, body) => {
                (vec![condition], vec![body, start, update])
            }
            Self::Loop(body, continuing, until) => {
                (until.iter_mut().collect(), vec![body, continuing])
            }
            Self::Break | Self::Continue | Self::Barrier(_) => (vec![], vec![]),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Function {
    pub(crate) params: Vec<Var>,
    pub(crate) result: Option<Type>,
    pub(crate) body: Block,
}

#[derive(Clone, Debug)]
pub(crate) struct Global {
    pub(crate) var: Var,
    /// The first value of each scalar, in the order of the layout.
    pub(crate) contents: Vec<Number>,
    /// The length of its run-time array.
    pub(crate) tail: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Program {
    pub(crate) globals: Vec<Global>,
    pub(crate) helpers: Vec<Function>,
    pub(crate) entry: Function,
    /// One more than the largest variable's id.
    pub(crate) variables: usize,
    pub(crate) group_size: [usize; 3],
    pub(crate) groups: [usize; 3],
}
