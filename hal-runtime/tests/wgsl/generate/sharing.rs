//! Keeps invocations from racing. Between two barriers, each shared variable has one role.
//!
//! A barrier deals new roles. Where control flow joins, another barrier first brings back the roles
//! that the other path has.

use super::{Generator, Want};
use crate::ast::{Block, Expr, Kind, Op, Stmt, Var};
use crate::types::{Number, Scalar, Type};

pub(super) struct Shared {
    var: Var,
    /// The elements that each owner gets.
    stride: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// All may read it, and apply this one function to its atomics without looking at the result.
    Common(&'static str),
    /// Each invocation has its own elements of the array.
    Owned(Order),
    /// Only this invocation touches it.
    Solo(usize),
}

/// A one-to-one map from owners to slots.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    Plain,
    Shifted(Number),
    Reversed,
    Swapped(Number),
    Rotated(Number),
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Phase {
    roles: Vec<Role>,
    /// In buffers, each invocation has the slots of the one that is so many places on in its group.
    rotation: usize,
}

/// What the running invocation may do with a variable now.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Right {
    None,
    Common(&'static str),
    Slots,
    Whole,
}

/// The array of a variable that is divided among owners.
pub(super) fn slots(var: &Var) -> Option<Expr> {
    let whole = Expr::name(var);
    let last = match &var.ty {
        Type::Struct(s) => whole.member(s.members.len() - 1),
        _ => whole,
    };
    matches!(last.ty, Type::Array(..)).then_some(last)
}

impl Generator<'_> {
    pub(super) fn share(&mut self, var: &Var, stride: usize) {
        self.shared.push(Shared { var: var.clone(), stride });
        let role = self.role(var);
        self.phase.roles.push(role);
    }

    fn owners(&self, var: &Var) -> usize {
        if var.kind == Kind::Output { self.items() } else { self.members() }
    }

    fn role(&mut self, var: &Var) -> Role {
        let (owners, has_atomics) =
            (self.owners(var), var.ty.has(&|t| matches!(t, Type::Atomic(_))));
        let is_constant = var.kind == Kind::Output || self.barrier_percent == 0;
        if self.chance(if has_atomics { 50 } else { 40 * u32::from(!is_constant) }) {
            let all = ["atomicAdd", "atomicSub", "atomicMin", "atomicMax", "atomicOr", "atomicXor"];
            let is_float = var.ty.has(&|ty| *ty == Type::Atomic(Scalar::F32));
            let accumulate = if is_float { all[0] } else { self.pick(&all) };
            return Role::Common(if is_constant || self.rng.bool() {
                accumulate
            } else {
                "atomicLoad"
            });
        }
        if slots(var).is_none() || self.chance(15) {
            return Role::Solo(self.rng.usize(..owners) * usize::from(self.rng.bool()));
        }
        let strays = self.strays();
        Role::Owned(match self.rng.u32(..8) {
            0 | 1 if strays => Order::Shifted(self.rng.i128(-20..20)),
            2 if strays || owners.is_multiple_of(2) => Order::Swapped(1),
            3 => Order::Reversed,
            4 => Order::Rotated(self.rng.i128(1..20)),
            _ => Order::Plain,
        })
    }

    pub(super) fn change_roles(&mut self, kind: Kind) {
        if kind == Kind::Output && self.has_grouped_items {
            self.phase.rotation = self.rng.usize(..self.members());
        }
        for index in 0..self.shared.len() {
            let var = self.shared[index].var.clone();
            if kind == Kind::Workgroup && var.kind == kind {
                self.phase.roles[index] = self.role(&var);
            }
        }
    }

    pub(super) fn restore(&mut self, phase: &Phase, block: &mut Block) {
        if self.phase.roles != phase.roles {
            block.push(Stmt::Barrier(Kind::Workgroup));
        }
        if self.phase.rotation != phase.rotation {
            block.push(Stmt::Barrier(Kind::Output));
        }
        self.phase = phase.clone();
    }

    pub(super) fn right(&self, var: &Var) -> Right {
        match self.shared.iter().position(|shared| shared.var.id == var.id) {
            _ if self.lent.contains(var) => Right::None,
            Some(index) if !self.options.races && self.exclusive != Some(index) => {
                match self.phase.roles[index] {
                    Role::Common(function) => Right::Common(function),
                    Role::Owned(_) => Right::Slots,
                    Role::Solo(_) => Right::None,
                }
            }
            _ => Right::Whole,
        }
    }

    /// The number under which the running invocation owns parts of a variable.
    fn owner(&mut self, var: &Var) -> Expr {
        let (member, item) = (self.lookup("member"), self.lookup("item"));
        match (var.kind, self.phase.rotation as Number) {
            (Kind::Workgroup, _) => member,
            (_, 0) => item,
            (_, by) => {
                let rotated = member.clone().with("+", by).with("%", self.members() as Number);
                item.binary("-", member).binary("+", rotated)
            }
        }
    }

    /// One of the running invocation's own elements, or one that is out of bounds.
    pub(super) fn own_slot(&mut self, var: &Var, want: Want) -> Expr {
        let index = self.shared.iter().position(|shared| shared.var.id == var.id).unwrap();
        let Role::Owned(order) = self.phase.roles[index] else {
            panic!("{} has no owners", var.name)
        };
        let (owner, owners) = (self.owner(var), self.owners(var));
        let mut slot = match order {
            Order::Plain => owner,
            Order::Shifted(by) => owner.with("+", by),
            Order::Reversed => Expr::u32(owners - 1).binary("-", owner),
            Order::Swapped(mask) => owner.with("^", mask),
            Order::Rotated(by) => owner.with("+", by).with("%", owners as Number),
        };
        let stride = self.shared[index].stride;
        if stride > 1 {
            let within = match self.rng.bool() {
                true => Expr::u32(self.rng.usize(..stride)),
                false => self.index(Scalar::U32, want).with("%", stride as Number),
            };
            slot = slot.with("*", stride as Number).binary("+", within);
        }
        if self.chance(15) && self.strays() {
            // Scaled to bytes in 32 bits, most of these would come back to the view.
            let far = slot.clone().with("+", 1 << self.rng.u32(27..32));
            slot = Expr::builtin("select", [slot, far, self.condition(want)]);
        }
        if self.chance(15) { slot.convert(Scalar::I32) } else { slot }
    }

    /// Picks a variable that one invocation has to itself, with the test for being that one.
    pub(super) fn solo(&mut self) -> Option<(usize, Expr)> {
        let index = self.rng.choice(0..self.shared.len())?;
        let Role::Solo(chosen) = self.phase.roles[index] else { return None };
        let owner =
            self.owner(&Some(self.shared_variable(index)).filter(|v| !self.lent.contains(v))?);
        Some((
            index,
            owner.with(if chosen == 0 && self.rng.bool() { "<=" } else { "==" }, chosen as _),
        ))
    }

    pub(super) fn shared_variable(&self, index: usize) -> Var {
        self.shared[index].var.clone()
    }

    /// A barrier, which `workgroupUniformLoad` also is.
    pub(super) fn barrier(&mut self, block: &mut Block) {
        let loadable = (self.shared.iter().map(|shared| &shared.var))
            .filter(|var| var.kind == Kind::Workgroup && var.ty.is_constructible());
        let loadable: Vec<Var> = loadable.cloned().collect();
        let kind = if self.chance(20) { Kind::Output } else { Kind::Workgroup };
        if kind == Kind::Workgroup && !loadable.is_empty() && self.chance(30) {
            let whole = Expr::name(&self.pick(&loadable));
            let is_small = |ty: &Type| ty.count() <= 16 && ty.len().is_some();
            let place = self.descend(whole, &is_small, Want { uniform: true, depth: 1 });
            let place = place.addressable();
            let var = self.variable(Kind::Let, &place.ty);
            block.push(Stmt::Declare(
                var.clone(),
                Some(Expr::new(Op::UniformLoad, &var.ty, [place])),
            ));
            self.show(&var, true, false);
        } else {
            block.push(Stmt::Barrier(kind));
        }
        self.change_roles(kind);
    }

    /// The usual way to share: each writes its own element, and after a barrier reads another's.
    pub(super) fn exchange(&mut self, block: &mut Block) {
        let fits = |shared: &Shared| {
            let var = &shared.var;
            var.kind == Kind::Workgroup && var.ty.is_constructible() && slots(var).is_some()
        };
        let Some(index) = self.shared.iter().position(fits) else { return self.barrier(block) };
        let var = self.shared_variable(index);
        if !matches!(self.phase.roles[index], Role::Owned(_)) {
            block.push(Stmt::Barrier(Kind::Workgroup));
            self.phase.roles[index] = Role::Owned(Order::Plain);
        }
        let want = self.want(1);
        let slot = slots(&var).unwrap().index(self.own_slot(&var, want));
        let value = self.value(&slot.ty, Want { uniform: false, depth: 1 });
        let mut store = Stmt::Assign(slot, None, value);
        if self.chance(40) {
            store = Stmt::when(self.condition(want), vec![store]);
        }
        block.extend([store, Stmt::Barrier(Kind::Workgroup)]);
        self.phase.roles[index] = Role::Common("atomicLoad");
        self.observe(Expr::name(&var), block);
    }

    /// A `u32` that differs between invocations, or between groups if it must be uniform.
    pub(super) fn id(&mut self, uniform: bool) -> Expr {
        let axis = self.pick(&[0, 0, 0, 0, 1, 1, 2]);
        match (uniform, self.call_depth > 0, self.rng.u32(..8)) {
            (true, true, _) | (true, _, 0..3) => self.lookup("seed"),
            (true, ..) if self.ignores_groups => self.lookup("groups").member(axis),
            (true, _, 3) => self.lookup("groups").member(axis),
            (true, ..) => self.lookup("wid").member(axis),
            (_, _, 0) | (_, true, 1..4) => self.lookup("member"),
            (_, _, 1) | (_, true, _) => self.lookup("item"),
            _ if self.ignores_groups => self.lookup("gid").member(axis),
            (_, _, 2 | 3) => self.lookup("lane"),
            (_, _, 4 | 5) => self.lookup("lid").member(axis),
            _ => self.lookup("gid").member(axis),
        }
    }
}
