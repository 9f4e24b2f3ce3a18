//! Keeps naga from taking a `let` for a constant.
//!
//! In WGSL, `let i = 9; a[i]` and `let n = 0; x / n` have a meaning at run time. naga sees the value,
//! and refuses them as it would `a[9]` and `x / 0`. It does the same for `v / vec2(n, 0)`. Passing
//! such a value through a variable hides it, and any compiler takes the variable out again.
//! Overrides are hidden too, since naga would evaluate the same expressions once it has their values.

use naga::front::Typifier;
use naga::proc::ResolveContext;
use naga::{BinaryOperator, Expression, Function, Handle, Module, Statement, Type};
use rustc_hash::FxHashMap;

use crate::front::copier::{Edit, copy_function};
use crate::front::problem::Checked;
use crate::front::remap::{Operand, expression_operands};
use crate::front::writer::Writer;

/// Says whether it has changed anything.
pub(in crate::front) fn hide_constant_lets(module: &mut Module) -> bool {
    let mut has_changed = false;
    let handles: Vec<_> = module.functions.iter().map(|(handle, _)| handle).collect();
    for handle in handles {
        if let Some(new) = hidden(module, |module| &module.functions[handle]) {
            (module.functions[handle], has_changed) = (new, true);
        }
    }
    for index in 0..module.entry_points.len() {
        if let Some(new) = hidden(module, |module| &module.entry_points[index].function) {
            (module.entry_points[index].function, has_changed) = (new, true);
        }
    }
    has_changed
}

/// The new function, unless it has nothing to hide or is of no use to a kernel.
fn hidden(module: &mut Module, function: impl Fn(&Module) -> &Function) -> Option<Function> {
    let old = function(module);
    let suspects = suspects(old)?;
    let mut typifier = Typifier::new();
    let context = ResolveContext::with_locals(module, &old.local_variables, &old.arguments);
    typifier.grow(*suspects.iter().max()?, &old.expressions, &context).ok()?;
    let mut types = FxHashMap::default();
    for suspect in suspects {
        types.insert(suspect, typifier.register_type(suspect, &mut module.types));
    }
    copy_function(function(module), &mut Hide { types }).ok()
}

/// Whether some function takes a part of a value that is known before the launch, as in
/// `vec2(W, H).x`. When naga evaluates overrides, it can then lose the expressions around it.
pub(in crate::front) fn picks_from_known_value(module: &Module) -> bool {
    let helpers = module.functions.iter().map(|(_, function)| function);
    helpers.chain(module.entry_points.iter().map(|entry| &entry.function)).any(|function| {
        let known = known(function).unwrap_or_default();
        function.expressions.iter().zip(known).any(|((_, expression), is_known)| {
            use Expression::{Access, AccessIndex, Select};
            is_known && matches!(expression, Access { .. } | AccessIndex { .. } | Select { .. })
        })
    })
}

/// For each expression, whether its value is known before the launch.
fn known(function: &Function) -> Option<Vec<bool>> {
    let mut is_known = Vec::<bool>::new();
    for (_, expression) in function.expressions.iter() {
        use Expression::{Constant, Literal, Override, ZeroValue};
        is_known.push(match expression {
            Literal(_) | Constant(_) | Override(_) | ZeroValue(_) => true,
            _ => {
                let mut expression = expression.clone();
                let operands = expression_operands(&mut expression).ok()?;
                !operands.is_empty() && operands.iter().all(|operand| is_known[operand.index()])
            }
        });
    }
    Some(is_known)
}

/// The overrides, the `let`s whose values are known, and the divisors that are known in part.
fn suspects(function: &Function) -> Option<Vec<Operand>> {
    let (is_known, mut suspects) = (known(function)?, Vec::new());
    for (handle, expression) in function.expressions.iter() {
        use BinaryOperator::{Divide, Modulo, ShiftLeft, ShiftRight};
        use Expression::{Binary, Compose, Override};
        let is_named = function.named_expressions.contains_key(&handle);
        if is_known[handle.index()] && (is_named || matches!(expression, Override(_))) {
            suspects.push(handle);
        }
        if let Binary { op: Divide | Modulo | ShiftLeft | ShiftRight, right, .. } = *expression
            && matches!(function.expressions[right], Compose { .. })
            && !is_known[right.index()]
        {
            suspects.push(right);
        }
    }
    Some(suspects)
}

struct Hide {
    /// The expressions to hide, with their types.
    types: FxHashMap<Operand, Handle<Type>>,
}

impl Edit for Hide {
    fn expression(
        &mut self,
        old: Operand,
        copy: Expression,
        code: &mut Writer,
    ) -> Checked<Operand> {
        let value = code.value(copy);
        let Some(&ty) = self.types.get(&old) else { return Ok(value) };
        let pointer = code.variable(ty);
        code.push(Statement::Store { pointer, value });
        Ok(code.load(pointer))
    }
}
