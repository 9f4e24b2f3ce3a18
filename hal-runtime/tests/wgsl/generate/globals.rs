//! The grid, random types with odd layouts, and the module's variables with their contents.

use std::rc::Rc;

use fastrand::Rng;

use super::Generator;
use crate::ast::{Global, Kind, Var};
use crate::types::{Member, Number, ONE, Scalar, Struct, Type, U32};

/// The least that WebGPU gives a group.
const WORKGROUP_BYTES: usize = 16 * 1024;

/// The size of a group, and the number of groups.
pub(super) fn grid(rng: &mut Rng) -> ([usize; 3], [usize; 3]) {
    const WIDTHS: [usize; 20] =
        [1, 2, 3, 4, 5, 7, 8, 8, 12, 15, 16, 16, 16, 17, 20, 24, 32, 32, 33, 48];
    let size = match rng.u32(..40) {
        0 => [[64, 1, 1], [100, 1, 1], [8, 8, 1], [16, 16, 1]][rng.usize(..4)],
        1..26 => [WIDTHS[rng.usize(..WIDTHS.len())], 1, 1],
        26..36 => [[1, 2, 3, 4, 6, 8, 12, 16][rng.usize(..8)], rng.usize(2..=4), 1],
        _ => [[1, 2, 3, 4, 8][rng.usize(..5)], rng.usize(1..=3), rng.usize(2..=3)],
    };
    let mut groups = [1; 3];
    // The host runs small groups several at a time, if there are many.
    let items: usize = size.iter().product();
    if rng.u32(..100) < [14, 14, 3][items.min(16) / 8] && items < 64 {
        groups[0] = rng.usize(16..=(256 / items).clamp(18, 70));
        groups[1] += usize::from(items < 4 && rng.bool());
    }
    for _ in 0..2 {
        if rng.bool() && size.iter().chain(&groups).product::<usize>() <= 40 {
            groups[[0, 0, 0, 1, 2][rng.usize(..5)]] += 1;
        }
    }
    (size, groups)
}

impl Generator<'_> {
    pub(super) fn declare_globals(&mut self) {
        let members = self.members();
        self.lengths = vec![self.rng.usize(1..6), members.min(70), self.rng.usize(4..20)];
        let last = self.pick(&[4, 8, 16, 32, 65, 80]);
        self.lengths.push(last);

        for name in ["sum", "member", "item"] {
            let var = self.named(name, Kind::Private, &U32);
            self.add(&var, 0, false);
        }
        let sums = self.named("sums", Kind::Output, &U32.array(None));
        self.add(&sums, self.items(), true);
        let tickets = Type::Atomic(Scalar::U32).array(Some(2)).array(Some(3));
        let tickets = self.named("tickets", Kind::Output, &tickets);
        self.add(&tickets, 0, true);
        let seed = self.named("seed", Kind::Uniform, &U32);
        self.add(&seed, 0, true);
        self.show(&seed, true, false);

        for (kind, percent) in
            [(Kind::Input, 90), (Kind::Input, 30), (Kind::Uniform, 40), (Kind::Const, 30)]
        {
            if self.chance(percent) {
                let ty = match kind {
                    Kind::Input => self.buffer_type(kind),
                    _ => self.random_type(kind, 2, 90),
                };
                let (var, tail) = (self.variable(kind, &ty), self.view_length(self.items()));
                self.add(&var, tail, true);
                self.show(&var, true, false);
            }
        }
        while self.chance(30) && self.scope.len() < 7 {
            let ty = self.random_type(Kind::Private, 2, 90);
            let (var, is_filled) = (self.variable(Kind::Private, &ty), self.rng.bool());
            self.add(&var, 0, is_filled);
            self.show(&var, false, true);
        }
        let in_groups =
            if self.barrier_percent == 0 { 30 * u32::from(!self.ignores_groups) } else { 90 };
        for (kind, percent) in [
            (Kind::Output, 90),
            (Kind::Output, 30),
            (Kind::Workgroup, in_groups),
            (Kind::Workgroup, in_groups / 2),
        ] {
            if self.chance(percent) {
                self.declare_shared(kind);
            }
        }
        self.module_scope = self.scope.len();
        self.change_roles(Kind::Workgroup);
    }

    fn declare_shared(&mut self, kind: Kind) {
        let stride = self.pick(&[1, 1, 1, 2, 3]);
        let (ty, tail) = if kind == Kind::Output {
            (self.buffer_type(kind), self.view_length(self.items() * stride))
        } else {
            let element = self.element_type(kind);
            let len = match self.strays() {
                true => self.view_length(self.members() * stride).max(1),
                false => self.members() * stride,
            };
            let ty = match self.rng.u32(..10) {
                0 => element,
                1 => self.with_header(kind, element.array(Some(len))),
                _ => element.array(Some(len)),
            };
            (ty, 0)
        };
        if ty.size() <= WORKGROUP_BYTES / 2 {
            let var = self.variable(kind, &ty);
            self.add(&var, tail, kind == Kind::Output);
            self.share(&var, stride);
            self.show(&var, false, true);
        }
    }

    /// A length that is enough for so many slots, or ends somewhere among them.
    fn view_length(&mut self, slots: usize) -> usize {
        match self.rng.u32(..30) {
            _ if self.stray_percent < 10 => slots + self.rng.usize(..2),
            0 => 0,
            1..5 => slots,
            5..8 | 15..18 => slots - 1,
            8..15 => slots + self.rng.usize(..20),
            _ => self.rng.usize(1..=slots),
        }
    }

    fn add(&mut self, var: &Var, tail: usize, is_filled: bool) {
        let mut contents = Vec::new();
        var.ty.lay_out(0, tail, &mut |scalar, _| {
            contents.push(if is_filled { self.number(scalar) } else { 0 });
        });
        self.globals.push(Global { var: var.clone(), contents, tail });
    }

    pub(super) fn number(&mut self, scalar: Scalar) -> Number {
        if scalar == Scalar::Bool {
            return self.rng.bool().into();
        }
        if scalar.is_float() {
            return self.rng.i128(-4..=4) * if self.chance(85) { ONE } else { ONE / 2 };
        }
        let bits = scalar.bits();
        scalar.wrap(match self.rng.u32(..10) {
            0..5 => self.rng.i128(0..8),
            5 => self.length() as Number + self.rng.i128(-1..=1),
            6 => -self.rng.i128(1..20),
            7 => (1 << self.pick(&[bits - 1, bits - 2, 31, 16])) + self.rng.i128(-9..=2),
            8 => self.rng.i128(0..100),
            _ => self.rng.i128(..),
        })
    }

    pub(super) fn length(&mut self) -> usize {
        self.lengths[self.rng.usize(..self.lengths.len())]
    }

    pub(super) fn scalar(&mut self) -> Scalar {
        self.scalars[self.rng.usize(..self.scalars.len())]
    }

    fn buffer_type(&mut self, kind: Kind) -> Type {
        let element = self.element_type(kind);
        match self.rng.u32(..10) {
            0 if kind == Kind::Input => self.random_type(kind, 2, 90),
            0..3 => self.with_header(kind, element.array(None)),
            _ => element.array(None),
        }
    }

    fn element_type(&mut self, kind: Kind) -> Type {
        if kind == Kind::Input || self.chance(75) {
            return self.random_type(kind, 2, 14);
        }
        let mut scalars = vec![Scalar::U32, Scalar::U32, Scalar::I32];
        scalars.extend(self.options.atomics.iter().filter(|_| kind == Kind::Output));
        let atomic = Type::Atomic(self.pick(&scalars));
        if self.chance(20) { self.with_header(kind, atomic) } else { atomic }
    }

    fn with_header(&mut self, kind: Kind, last: Type) -> Type {
        let mut types: Vec<_> =
            (0..self.rng.usize(1..3)).map(|_| self.random_type(kind, 1, 12)).collect();
        types.push(last);
        self.structure(kind, types)
    }

    /// A constructible type for that kind of variable, of about `room` scalars at most.
    pub(super) fn random_type(&mut self, kind: Kind, depth: usize, room: usize) -> Type {
        let is_bool = !kind.is_binding() && self.chance(10);
        let scalar = if is_bool { Scalar::Bool } else { self.scalar() };
        let wants_parts = room > 20 && !matches!(kind, Kind::Let | Kind::Var);
        match self.rng.u32(if wants_parts { 11 } else { 0 }..if depth == 0 { 14 } else { 20 }) {
            0..10 => Type::Scalar(scalar),
            10..13 => Type::Vector(scalar, self.pick(&[2, 3, 3, 4, 4])),
            13 => {
                let scalar = if scalar.is_float() { scalar } else { Scalar::F32 };
                Type::Matrix(scalar, self.rng.usize(2..=4), self.rng.usize(2..=4))
            }
            14..18 => {
                let mut element = self.random_type(kind, depth - 1, 8);
                if kind == Kind::Uniform && element.align() < 16 {
                    element = self.structure(kind, vec![element]);
                }
                let len = self.length().min(room / element.count()).max(1);
                element.array(Some(len))
            }
            _ => {
                let count = self.rng.usize(1..=4);
                let types = (0..count).map(|_| self.random_type(kind, depth - 1, room / count));
                let types = types.collect();
                self.structure(kind, types)
            }
        }
    }

    fn structure(&mut self, kind: Kind, types: Vec<Type>) -> Type {
        let mut members = Vec::new();
        for ty in types {
            // Uniform buffers want their structures at multiples of 16.
            let align = match kind == Kind::Uniform && members.is_empty() {
                true => Some(ty.align().max(16)),
                false => self.chance(15).then(|| ty.align() << self.rng.u32(..3)),
            };
            let is_padded = ty.len().is_some() && self.chance(15);
            let size = is_padded.then(|| ty.size() + self.rng.usize(..14));
            members.push(Member { ty, align, size });
        }
        self.ids += 1;
        Type::Struct(Rc::new(Struct { id: self.ids, members }))
    }
}
