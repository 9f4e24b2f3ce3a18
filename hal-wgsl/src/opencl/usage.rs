//! How a kernel accesses each memory, which decides the type that it is declared with.

use super::types::type_name;
use crate::ir::{Access, Memory, Program, Space, Statement, Type, for_each_statement};

/// The C type of what lies in memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Scalar {
    pub(super) name: &'static str,
    pub(super) size: u32,
}

impl Scalar {
    pub(super) fn of(access: &Access, ty: Type) -> Self {
        match access.is_half {
            true => Self { name: "ushort", size: 2 },
            false => Self { name: type_name(ty), size: ty.size() },
        }
    }
}

/// How the statements access one memory.
#[derive(Clone, Copy)]
pub(super) struct Usage {
    pub(super) widest: Scalar,
    is_mixed: bool,
    pub(super) has_computed_address: bool,
}

impl Usage {
    pub(super) fn of_all(program: &Program) -> Vec<Option<Self>> {
        let mut usages = vec![None; program.memories.len()];
        for_each_statement(&program.body, &mut |statement| {
            let values = match statement {
                Statement::Store { values, .. } => values,
                _ => statement.results(),
            };
            let Some((access, &first)) = statement.access().zip(values.first()) else { return };
            let scalar = Scalar::of(access, program.ty(first));
            let unused = Self { widest: scalar, is_mixed: false, has_computed_address: false };
            let usage = usages[access.memory.index()].get_or_insert(unused);
            usage.is_mixed |= usage.widest != scalar;
            usage.has_computed_address |= access.indices.iter().any(|index| index.stride != 0);
            if scalar.size > usage.widest.size {
                usage.widest = scalar;
            }
        });
        usages
    }

    /// The type of the array's elements.
    pub(super) fn element(self, memory: &Memory) -> String {
        // A compiler assumes that accesses of two types never meet. They do if a buffer is in place
        // with another, and where the bytes were written as zeros or as words.
        let is_plain = match memory.space {
            Space::Buffer { may_change, .. } => !may_change,
            Space::Workgroup | Space::Private => !self.is_mixed,
            Space::Value { .. } | Space::Constant(_) => false,
        };
        format!("{}{}", if is_plain { "" } else { "any_" }, self.widest.name)
    }
}
