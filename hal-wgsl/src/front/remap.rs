//! Finds the operands in naga's IR, so that a function can be rebuilt with more expressions.
//!
//! Only what is listed here is known to reach memory through checked pointers alone. Everything
//! else is refused.

use hal_core::{Error, Result};
use naga::{AtomicFunction, Block, Expression, GatherMode, Handle, Statement};

use super::problem::not_available;

/// An expression that a statement or another expression uses.
pub type Operand = Handle<Expression>;

fn refused() -> Error {
    not_available("textures, rays and cooperative matrices are not available to kernels")
}

/// The expressions that `expression` uses.
pub(super) fn expression_operands(expression: &mut Expression) -> Result<Vec<&mut Operand>> {
    use Expression as E;
    Ok(match expression {
        E::Literal(_)
        | E::Constant(_)
        | E::Override(_)
        | E::ZeroValue(_)
        | E::FunctionArgument(_)
        | E::GlobalVariable(_)
        | E::LocalVariable(_)
        | E::CallResult(_)
        | E::AtomicResult { .. }
        | E::WorkGroupUniformLoadResult { .. }
        | E::SubgroupBallotResult
        | E::SubgroupOperationResult { .. } => vec![],
        E::AccessIndex { base: only, .. }
        | E::Splat { value: only, .. }
        | E::Swizzle { vector: only, .. }
        | E::Load { pointer: only }
        | E::Unary { expr: only, .. }
        | E::Relational { argument: only, .. }
        | E::As { expr: only, .. }
        | E::Bitcast { expr: only, .. }
        | E::ArrayLength(only) => vec![only],
        E::Access { base: left, index: right } | E::Binary { left, right, .. } => vec![left, right],
        E::Select { condition, accept, reject } => vec![condition, accept, reject],
        E::Compose { components, .. } => components.iter_mut().collect(),
        E::Math { arg, arg1, arg2, arg3, .. } => {
            [arg].into_iter().chain(arg1).chain(arg2).chain(arg3).collect()
        }
        _ => return Err(refused()),
    })
}

/// A statement's operands and the blocks inside it. `Emit` has neither.
pub fn statement_parts(statement: &mut Statement) -> Result<(Vec<&mut Operand>, Vec<&mut Block>)> {
    use Statement as S;
    let operands = match statement {
        S::Block(block) => return Ok((vec![], vec![block])),
        S::If { condition, accept, reject } => return Ok((vec![condition], vec![accept, reject])),
        S::Switch { selector, cases } => {
            return Ok((vec![selector], cases.iter_mut().map(|case| &mut case.body).collect()));
        }
        S::Loop { body, continuing, break_if } => {
            return Ok((break_if.iter_mut().collect(), vec![body, continuing]));
        }
        S::Emit(_) | S::Break | S::Continue | S::ControlBarrier(_) | S::MemoryBarrier(_) => vec![],
        S::Return { value } => value.iter_mut().collect(),
        S::Store { pointer, value } => vec![pointer, value],
        S::Atomic { pointer, fun, value, result } => {
            let compare = match fun {
                AtomicFunction::Exchange { compare } => compare.as_mut(),
                _ => None,
            };
            [pointer, value].into_iter().chain(result).chain(compare).collect()
        }
        S::WorkGroupUniformLoad { pointer, result } => vec![pointer, result],
        S::Call { arguments, result, .. } => arguments.iter_mut().chain(result).collect(),
        S::DebugPrintf { arguments, .. } => arguments.iter_mut().collect(),
        S::SubgroupBallot { result, predicate } => [result].into_iter().chain(predicate).collect(),
        S::SubgroupGather { mode, argument, result } => match mode {
            GatherMode::BroadcastFirst | GatherMode::QuadSwap(_) => vec![argument, result],
            GatherMode::Broadcast(lane)
            | GatherMode::Shuffle(lane)
            | GatherMode::ShuffleDown(lane)
            | GatherMode::ShuffleUp(lane)
            | GatherMode::ShuffleXor(lane)
            | GatherMode::QuadBroadcast(lane) => vec![lane, argument, result],
        },
        S::SubgroupCollectiveOperation { argument, result, .. }
        | S::SubgroupBallotFindBit { argument, result, .. } => vec![argument, result],
        _ => return Err(refused()),
    };
    Ok((operands, vec![]))
}
