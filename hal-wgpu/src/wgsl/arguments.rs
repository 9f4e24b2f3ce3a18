//! Finds a built-in among the parameters of an entry point, which may ask for each only once.

use hal_wgsl::front::for_naga::{Operand, Writer};
use naga::{Binding, BuiltIn, Expression, FunctionArgument, Handle, Module, Type, TypeInner};

/// Where a module's entry point gets one built-in.
#[derive(Clone, Copy)]
pub(super) struct BuiltInArgument {
    built_in: BuiltIn,
    /// The parameter that has it, and its member if that is a structure.
    declared: Option<(u32, Option<u32>)>,
}

impl BuiltInArgument {
    pub(super) fn find(module: &Module, built_in: BuiltIn) -> Self {
        let binding = Some(Binding::BuiltIn(built_in));
        let mut arguments = (0..).zip(&module.entry_points[0].function.arguments);
        let declared =
            arguments.find_map(|(position, argument)| match &module.types[argument.ty].inner {
                TypeInner::Struct { members, .. } => {
                    let member = members.iter().position(|member| member.binding == binding)?;
                    Some((position, Some(member as u32)))
                }
                _ => (argument.binding == binding).then_some((position, None)),
            });
        Self { built_in, declared }
    }

    pub(super) fn is_declared(self) -> bool {
        self.declared.is_some()
    }

    /// Its value in the entry point, which gets a parameter of type `ty` if it has none for it.
    pub(super) fn read(self, code: &mut Writer, ty: Handle<Type>) -> Operand {
        let (position, member) = self.declared.unwrap_or_else(|| {
            let (arguments, binding) =
                (&mut code.function.arguments, Binding::BuiltIn(self.built_in));
            arguments.push(FunctionArgument { name: None, ty, binding: Some(binding) });
            (arguments.len() as u32 - 1, None)
        });
        let base = code.value(Expression::FunctionArgument(position));
        member.map_or(base, |index| code.value(Expression::AccessIndex { base, index }))
    }
}
