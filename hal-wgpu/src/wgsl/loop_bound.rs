//! Makes a loop end that otherwise might not.
//!
//! A driver may assume that every loop ends, and drop the tests of indices on that ground. So a loop
//! that is not proved to end leaves after about 2⁶⁴ rounds. wgpu can only do so for all loops or for
//! none, and its counter keeps drivers from unrolling them.

use hal_wgsl::front::for_naga::Writer;
use naga::{BinaryOperator, Block, Expression, Handle, Scalar, Statement, Type};

/// Writes the counter's start here, and its step at the front of the loop's `body`. `word` is `u32`.
pub(super) fn bound_loop(code: &mut Writer, word: Handle<Type>, body: &mut Block) {
    let [low, high] = [(); 2].map(|()| code.variable(word));
    let [zero, one, last] = [0, 1, u32::MAX].map(|number| code.word(number));
    code.push(Statement::Store { pointer: low, value: zero });
    code.push(Statement::Store { pointer: high, value: zero });
    let before = code.take();

    let add = |code: &mut Writer, pointer, step| {
        let old = code.load(pointer);
        let value = code.binary(BinaryOperator::Add, old, step);
        code.push(Statement::Store { pointer, value });
        value
    };
    let low = add(code, low, one);
    let expr = code.binary(BinaryOperator::Equal, low, zero);
    let carry = code.value(Expression::As { expr, target: Scalar::U32 });
    let high = add(code, high, carry);
    let is_spent = code.binary(BinaryOperator::Equal, high, last);
    code.when(is_spent, |code| code.push(Statement::Break));
    code.block.append(body);
    *body = std::mem::replace(&mut code.block, before);
}
