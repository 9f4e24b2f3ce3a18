//! Has the items of a group share the work of zeroing its memory.
//!
//! wgpu leaves all of it to one item on Metal, and on Vulkan without an extension. Here each item
//! takes every nth element of each array, as if nested arrays were one.

use hal_core::Result;
use hal_wgsl::front::for_naga::{Operand, Writer, unbuildable};
use naga::BinaryOperator::{Add, Divide, GreaterEqual, Less, Modulo};
use naga::proc::IndexableLength;
use naga::{
    AddressSpace, Barrier, Block, BuiltIn, Expression, GlobalVariable, Handle, Module, Statement,
    Type, TypeInner,
};

use super::arguments::BuiltInArgument;
use super::plan::{Types, add_type};
use super::wrap::before_kernel;

/// Up to this many elements for each item are written out rather than looped.
const UNROLLED: u32 = 4;

/// A step from a variable to one of its parts.
#[derive(Clone, Copy)]
enum Step {
    Member(u32),
    /// To any element of an array of this length.
    Element(u32),
}

/// A scalar, a vector or a matrix in a variable, or one in each element of some arrays.
struct Part {
    variable: Handle<GlobalVariable>,
    path: Vec<Step>,
    ty: Handle<Type>,
    /// The product of the arrays' lengths.
    count: u32,
}

/// Wraps the module's entry point, if it has workgroup memory. That is within the device's limit.
pub(super) fn add_zeroing(module: &mut Module, types: Types) -> Result<()> {
    let globals = module.global_variables.iter();
    let shared = globals.filter(|(_, global)| global.space == AddressSpace::WorkGroup);
    let whole = |(variable, global): (_, &GlobalVariable)| Part {
        variable,
        path: Vec::new(),
        ty: global.ty,
        count: 1,
    };
    let variables = shared.map(whole).collect();
    let mut parts = take_apart(module, variables)?;
    if parts.is_empty() {
        return Ok(());
    }
    parts.sort_by_key(|part| part.count);
    let items = module.entry_points[0].workgroup_size.into_iter().fold(1, u32::saturating_mul);
    let local_index = BuiltInArgument::find(module, BuiltIn::LocalInvocationIndex);
    before_kernel(module, |code| {
        let own = local_index.read(code, types.word);
        for alike in parts.chunk_by(|a, b| a.count == b.count) {
            sweep(code, types, alike, (own, items));
        }
        code.push(Statement::ControlBarrier(Barrier::WORK_GROUP));
    });
    Ok(())
}

fn take_apart(module: &mut Module, mut left: Vec<Part>) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    while let Some(part) = left.pop() {
        let within = |step, ty, count| Part {
            path: [&part.path[..], &[step]].concat(),
            ty,
            count: part.count.saturating_mul(count),
            ..part
        };
        match module.types[part.ty].inner {
            TypeInner::Struct { ref members, .. } => {
                left.extend((0..).zip(members).map(|(at, it)| within(Step::Member(at), it.ty, 1)));
            }
            ref array @ TypeInner::Array { base, .. } => {
                let Ok(IndexableLength::Known(length)) = array.indexable_length_resolved(module)
                else {
                    return Err(unbuildable("an array has no known length"));
                };
                left.push(within(Step::Element(length), base, length));
            }
            TypeInner::Atomic(scalar) => {
                parts.push(Part {
                    ty: add_type(&mut module.types, TypeInner::Scalar(scalar)),
                    ..part
                });
            }
            _ => parts.push(part),
        }
    }
    Ok(parts)
}

/// Zeroes parts that have the same count. `own` is the item's place among so many `items`.
fn sweep(code: &mut Writer, types: Types, parts: &[Part], (own, items): (Operand, u32)) {
    let count = parts[0].count;
    let clear = |code: &mut Writer, number| parts.iter().for_each(|it| clear(code, it, number));
    if count <= UNROLLED.saturating_mul(items) {
        for start in (0..count).step_by(items as usize) {
            let (first, end) = (code.word(start), code.word(count));
            let number = code.binary(Add, own, first);
            if count - start >= items {
                clear(code, number);
            } else {
                let is_inside = code.binary(Less, number, end);
                code.when(is_inside, |code| clear(code, number));
            }
        }
        return;
    }
    let pointer = code.variable(types.word);
    code.push(Statement::Store { pointer, value: own });
    let before = code.take();
    let (number, step, end) = (code.load(pointer), code.word(items), code.word(count));
    clear(code, number);
    let value = code.binary(Add, number, step);
    code.push(Statement::Store { pointer, value });
    let break_if = Some(code.binary(GreaterEqual, value, end));
    let body = std::mem::replace(&mut code.block, before);
    code.push(Statement::Loop { body, continuing: Block::new(), break_if });
}

/// Zeroes one of a part's copies, which are numbered with the innermost array changing fastest.
fn clear(code: &mut Writer, part: &Part, number: Operand) {
    let (mut base, mut within) =
        (code.value(Expression::GlobalVariable(part.variable)), part.count);
    for &step in &part.path {
        base = match step {
            Step::Member(index) => code.value(Expression::AccessIndex { base, index }),
            Step::Element(length) => {
                let mut index = number;
                let is_outermost = within == part.count;
                within /= length;
                for (op, operand, is_needed) in
                    [(Divide, within, within > 1), (Modulo, length, !is_outermost)]
                {
                    if is_needed {
                        let operand = code.word(operand);
                        index = code.binary(op, index, operand);
                    }
                }
                code.value(Expression::Access { base, index })
            }
        };
    }
    let value = code.value(Expression::ZeroValue(part.ty));
    code.push(Statement::Store { pointer: base, value });
}
