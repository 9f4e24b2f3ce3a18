//! Paths into variables, for loads, stores, pointers and atomics.

use super::sharing::{Right, slots};
use super::{Generator, Visible, Want};
use crate::ast::{Expr, Kind, Op};
use crate::types::{BOOL, Scalar, Type};

type Test<'a> = &'a dyn Fn(&Type) -> bool;

impl Generator<'_> {
    /// The variables in which the running invocation can reach a part that passes the test.
    pub(super) fn holders(
        &self,
        test: Test,
        keep: impl Fn(&Visible, Right) -> bool,
    ) -> Vec<Visible> {
        let holds = |visible: &&Visible| match self.right(&visible.var) {
            right if right == Right::None || !keep(visible, right) => false,
            Right::Slots => slots(&visible.var).is_some_and(|array| array.ty.part(0).has(test)),
            _ => visible.var.ty.has(test),
        };
        self.scope.iter().filter(holds).cloned().collect()
    }

    /// A path into one of those variables.
    pub(super) fn place(&mut self, holder: &Visible, test: Test, want: Want) -> Expr {
        let var = &holder.var;
        let root = match self.right(var) {
            Right::Slots => slots(var).unwrap().index(self.own_slot(var, want.deeper())),
            _ => Expr::name(var),
        };
        self.descend(root, test, want)
    }

    pub(super) fn descend(&mut self, mut place: Expr, test: Test, want: Want) -> Expr {
        loop {
            let ty = place.ty.clone();
            let parts = ty.len().map_or(1, |len| if let Type::Array(..) = ty { 1 } else { len });
            let parts: Vec<usize> = (0..parts).filter(|&index| ty.part(index).has(test)).collect();
            if parts.is_empty() || test(&ty) && self.chance(35) {
                return place;
            }
            place = match ty {
                Type::Struct(_) => place.member(self.pick(&parts)),
                Type::Vector(..) if self.chance(65) => place.member(self.pick(&parts)),
                _ => {
                    let index = self.subscript(&place, want.deeper());
                    place.index(index)
                }
            };
        }
    }

    pub(super) fn load(&mut self, ty: &Type, want: Want) -> Option<Expr> {
        let test = |part: &Type| part == ty;
        let mut holders = self.holders(&test, |visible, _| visible.is_uniform || !want.uniform);
        // The ids are in scope everywhere, and `index` uses them often enough.
        holders.retain(|visible| !matches!(visible.var.kind, Kind::Builtin(_)) || ty.count() > 1);
        let holder = self.pick_recent(&holders)?;
        Some(self.place(&holder, &test, want))
    }

    /// A place that may be assigned, and whether only uniform values may go there.
    pub(super) fn target(&mut self, in_uniform_flow: bool) -> Option<(Expr, bool)> {
        let is_shared = self.chance(40);
        let mut holders = self.holders(&Type::is_constructible, |visible, right| {
            let is_allowed = in_uniform_flow || !visible.is_uniform;
            visible.is_writable && is_allowed && !matches!(right, Right::Common(_))
        });
        let prefers = |holder: &Visible| matches!(holder.var.kind, Kind::Output | Kind::Workgroup);
        if is_shared && holders.iter().any(prefers) {
            holders.retain(prefers);
        }
        let holder = self.pick_recent(&holders)?;
        let mut want = self.want(2);
        want.uniform |= holder.is_uniform;
        Some((self.place(&holder, &Type::is_constructible, want), holder.is_uniform))
    }

    /// An atomic function. If it has to give a result, that is of the given type.
    pub(super) fn atomic(&mut self, result: Option<&Type>, want: Want) -> Option<Expr> {
        let test = |ty: &Type| match (ty, result) {
            (Type::Atomic(scalar), Some(&BOOL)) => matches!(scalar, Scalar::U32 | Scalar::I32),
            (Type::Atomic(_), Some(result)) => ty.part(0) == *result,
            (Type::Atomic(_), None) => true,
            _ => false,
        };
        let holders = self.holders(&test, |_, right| match right {
            Right::Common("atomicLoad") => result.is_some_and(|ty| *ty != BOOL),
            Right::Common(_) => result.is_none(),
            _ => true,
        });
        let holder = self.pick_recent(&holders)?;
        let place = self.place(&holder, &test, want);
        let ty = place.ty.part(0);
        let plain = if result.is_some() { "atomicLoad" } else { "atomicStore" };
        let mut names = vec![plain, "atomicAdd", "atomicSub", "atomicExchange"];
        if !ty.scalar().is_float() {
            names.extend(["atomicMin", "atomicMax", "atomicAnd", "atomicOr", "atomicXor"]);
        }
        if result.is_some() && matches!(ty.scalar(), Scalar::U32 | Scalar::I32) {
            names.push("atomicCompareExchangeWeak");
        }
        let name = match self.right(&holder.var) {
            Right::Common(name) => name,
            _ if result == Some(&BOOL) => "atomicCompareExchangeWeak",
            _ => self.pick(&names),
        };
        let operands = usize::from(name != "atomicLoad") + usize::from(name.ends_with("Weak"));
        let mut args = vec![place];
        args.extend((0..operands).map(|_| self.value(&ty, want.deeper())));
        Some(Expr::new(Op::Atomic(name), result.unwrap_or(&ty), args))
    }
}
