//! Removes the pointer parameters that naga cannot take. Its validator refuses those into buffers
//! and workgroup memory, and its SPIR-V writer panics if an argument points at a part of a variable.
//!
//! Every pointer is a variable and a path into it, known at the call but for its indices. So the
//! function is copied for each variable and path, and takes just the indices, after a pointer to
//! the whole variable if that is a local one:
//!
//! ```wgsl
//! fn bump(p: ptr<storage, u32, read_write>) { *p += 1; }    bump(&rows[i].count);
//! fn bump(index: u32) { rows[index].count += 1; }           bump(i);
//! ```
//!
//! What no compute entry point reaches is dropped, since it has no variable to be copied for.

use std::mem::take;

use naga::front::Typifier;
use naga::proc::{ResolveContext, TypeResolution};
use naga::{
    AddressSpace, Arena, Expression, Function, FunctionArgument, GlobalVariable, Handle, Module,
    ShaderStage, Span, Statement, Type,
};
use rustc_hash::FxHashMap;

use crate::front::copier::{Edit, copy_function};
use crate::front::limits::SPECIALIZED;
use crate::front::problem::{Checked, Problem, invalid};
use crate::front::remap::{Operand, statement_parts};
use crate::front::writer::Writer;

/// Makes a module that naga has just parsed fit for its validator.
pub(super) fn remove_refused_pointers(module: &mut Module) -> Checked<()> {
    let is_refused = |argument: &FunctionArgument| {
        let space = module.types[argument.ty].inner.pointer_space();
        !matches!(space, None | Some(AddressSpace::Function | AddressSpace::Private))
    };
    let has_any = module.functions.iter().any(|(_, it)| it.arguments.iter().any(is_refused));
    if has_any { specialize(module) } else { Ok(()) }
}

/// Leaves only pointers to whole variables among the arguments in a kernel's module.
pub(in crate::front) fn remove_partial_pointers(module: &mut Module) -> Checked<()> {
    let is_pointer = |it: &FunctionArgument| module.types[it.ty].inner.pointer_space().is_some();
    let pointers: Vec<Vec<_>> = module
        .functions
        .iter()
        .map(|(_, it)| it.arguments.iter().map(is_pointer).collect())
        .collect();
    let helpers = module.functions.iter_mut().map(|(_, function)| function);
    let mut has_any = false;
    for caller in helpers.chain(module.entry_points.iter_mut().map(|it| &mut it.function)) {
        let is_part = |argument: Operand| {
            matches!(
                caller.expressions[argument],
                Expression::Access { .. } | Expression::AccessIndex { .. }
            )
        };
        let mut open = vec![&mut caller.body];
        while let Some(block) = open.pop() {
            for statement in block.iter_mut() {
                if let Statement::Call { function, arguments, .. } = statement {
                    let mut pairs = pointers[function.index()].iter().zip(arguments);
                    has_any |=
                        pairs.any(|(&is_pointer, argument)| is_pointer && is_part(*argument));
                }
                open.extend(statement_parts(statement)?.1);
            }
        }
    }
    if has_any { specialize(module) } else { Ok(()) }
}

fn specialize(module: &mut Module) -> Checked<()> {
    let (old, mut entries) = (module.functions.take(), take(&mut module.entry_points));
    entries.retain(|entry| entry.stage == ShaderStage::Compute);
    let mut copies = Copies { module, old: &old, made: FxHashMap::default(), expressions: 0 };
    for entry in &mut entries {
        entry.function =
            copies.copy(&entry.function, &vec![None; entry.function.arguments.len()])?;
    }
    module.entry_points = entries;
    Ok(())
}

/// Where a pointer leads. Each step keeps its place in the source, for checked mode to report.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Path {
    root: Root,
    steps: Vec<(Step, Option<std::ops::Range<usize>>)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Root {
    Global(Handle<GlobalVariable>),
    /// A local variable, to which the caller passes a pointer of this type.
    Local(Handle<Type>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Step {
    Fixed(u32),
    /// An index of this type, which the caller passes.
    Computed(Handle<Type>),
}

/// For each parameter of a function, its path if it is a pointer.
type Paths = Vec<Option<Path>>;

struct Copies<'a> {
    /// It gets the new functions, each after those that it calls.
    module: &'a mut Module,
    old: &'a Arena<Function>,
    made: FxHashMap<(Handle<Function>, Paths), Handle<Function>>,
    expressions: u64,
}

impl Copies<'_> {
    fn get(&mut self, function: Handle<Function>, paths: Paths) -> Checked<Handle<Function>> {
        let key = (function, paths);
        if let Some(&made) = self.made.get(&key) {
            return Ok(made);
        }
        let copy = self.copy(&self.old[function], &key.1)?;
        let made = self.module.functions.append(copy, self.old.get_span(function));
        self.made.insert(key, made);
        Ok(made)
    }

    fn copy(&mut self, old: &Function, paths: &[Option<Path>]) -> Checked<Function> {
        let mut edit =
            Specialize { copies: self, paths, arguments: vec![], typifier: Typifier::new() };
        let copy = copy_function(old, &mut edit)?;
        self.expressions += (1 + copy.expressions.len()) as u64;
        SPECIALIZED.check(self.expressions)?;
        Ok(copy)
    }
}

struct Specialize<'a, 'b> {
    copies: &'a mut Copies<'b>,
    paths: &'a [Option<Path>],
    /// What stands for each old parameter.
    arguments: Vec<Operand>,
    /// The types of the new function's expressions.
    typifier: Typifier,
}

impl Edit for Specialize<'_, '_> {
    fn begin(&mut self, code: &mut Writer) {
        for (argument, path) in take(&mut code.function.arguments).into_iter().zip(self.paths) {
            self.arguments.push(match path {
                Some(path) => follow(path, code),
                None => parameter(argument, code),
            });
        }
    }

    fn expression(&mut self, _: Operand, copy: Expression, code: &mut Writer) -> Checked<Operand> {
        Ok(match copy {
            Expression::FunctionArgument(position) => self.arguments[position as usize],
            _ => code.value(copy),
        })
    }

    fn statement(&mut self, statement: &mut Statement, code: &mut Writer) -> Checked<()> {
        let Statement::Call { function, arguments, result } = statement else { return Ok(()) };
        let Function { arguments: declared, result: returned, .. } = &self.copies.old[*function];
        // The typifier looks at the result too, before there is a function to take its type from.
        if let (Some(result), Some(returned)) = (*result, returned) {
            code.function.expressions[result] = Expression::ZeroValue(returned.ty);
        }
        if declared.len() != arguments.len() {
            return Err(Problem::at(
                invalid("the call has a wrong number of arguments"),
                code.span,
            ));
        }
        let mut paths = Paths::new();
        for (given, declared) in take(arguments).into_iter().zip(declared) {
            if self.copies.module.types[declared.ty].inner.pointer_space().is_some() {
                paths.push(Some(self.path_of(given, declared, arguments, code)?));
            } else {
                paths.push(None);
                arguments.push(given);
            }
        }
        *function = self.copies.get(*function, paths)?;
        if let Some(result) = result {
            code.function.expressions[*result] = Expression::CallResult(*function);
        }
        Ok(())
    }
}

impl Specialize<'_, '_> {
    /// The path of the argument `given`, for which it appends what the copy takes to `passed`.
    fn path_of(
        &mut self,
        given: Operand,
        declared: &FunctionArgument,
        passed: &mut Vec<Operand>,
        code: &Writer,
    ) -> Checked<Path> {
        let (module, function) = (&mut *self.copies.module, &*code.function);
        let wrong = || {
            let name = declared.name.as_deref().unwrap_or_default();
            Problem::at(
                invalid(format!("the argument is not the pointer that `{name}` is")),
                code.span,
            )
        };
        let context =
            ResolveContext::with_locals(module, &function.local_variables, &function.arguments);
        (self.typifier.grow(given, &function.expressions, &context))
            .map_err(|error| Problem::at(invalid(error), code.span))?;
        if !module.compare_types(&self.typifier[given], &TypeResolution::Handle(declared.ty)) {
            return Err(wrong());
        }
        let (mut pointer, mut steps, first) = (given, Vec::new(), passed.len());
        let root = loop {
            let place = function.expressions.get_span(pointer).to_range();
            let (base, step) = match function.expressions[pointer] {
                Expression::GlobalVariable(variable) => break Root::Global(variable),
                Expression::LocalVariable(_) | Expression::FunctionArgument(_) => {
                    passed.push(pointer);
                    break Root::Local(self.typifier.register_type(pointer, &mut module.types));
                }
                Expression::AccessIndex { base, index } => (base, Step::Fixed(index)),
                Expression::Access { base, index } => {
                    passed.push(index);
                    (base, Step::Computed(self.typifier.register_type(index, &mut module.types)))
                }
                _ => return Err(wrong()),
            };
            steps.push((step, place));
            pointer = base;
        };
        steps.reverse();
        passed[first..].reverse();
        Ok(Path { root, steps })
    }
}

fn parameter(argument: FunctionArgument, code: &mut Writer) -> Operand {
    let position = code.function.arguments.len() as u32;
    code.function.arguments.push(argument);
    code.value(Expression::FunctionArgument(position))
}

/// The pointer, with a new parameter for each part of it that the caller passes.
fn follow(path: &Path, code: &mut Writer) -> Operand {
    let unnamed = |ty| FunctionArgument { name: None, ty, binding: None };
    let variable = match path.root {
        Root::Global(variable) => code.value(Expression::GlobalVariable(variable)),
        Root::Local(ty) => parameter(unnamed(ty), code),
    };
    path.steps.iter().fold(variable, |base, (step, place)| {
        code.span = place.clone().map_or(Span::UNDEFINED, Span::from);
        match *step {
            Step::Fixed(index) => code.value(Expression::AccessIndex { base, index }),
            Step::Computed(ty) => {
                let index = parameter(unnamed(ty), code);
                code.value(Expression::Access { base, index })
            }
        }
    })
}
