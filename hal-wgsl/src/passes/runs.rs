//! Which accesses are worth joining into a run of neighbouring scalars.

use crate::analysis::Divergence;
use crate::ir::{Program, RUN, Space, Statement};

/// Whether the statement loads or stores one word, with room for a run before the next lane's.
pub(super) fn is_apart(program: &Program, divergence: &Divergence, it: &Statement) -> bool {
    let (Statement::Load { results: values, access } | Statement::Store { values, access }) = it
    else {
        return false;
    };
    matches!(values[..], [only] if program.ty(only).size() == 4)
        && !access.is_half
        && program.memory(access.memory).space != Space::Private
        && divergence.distance(access) >= 4 * RUN
}
