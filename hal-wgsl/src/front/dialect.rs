//! Matches an entry point of the dialect with its signature, and rewrites it as standard WGSL would
//! have it: each buffer gets a binding, and each value parameter becomes a variable.

use std::collections::HashMap;

use hal_core::backend::{Param, ParamKind};
use hal_core::{Constant, Error, ModuleSource, Result, Signature};
use naga::proc::Layouter;
use naga::valid::ModuleInfo;
use naga::{
    AddressSpace, ArraySize, Expression, FunctionArgument, GlobalVariable, Handle,
    MemoryDecorations, Module, ResourceBinding, Span, Statement, Type, TypeInner,
};

use super::form::Variant;
use super::layout::{Layout, Scalar};
use super::outline::Outline;
use super::overrides::Values;
use super::problem::{Checked, Problem, mismatch};
use super::supply::{BufferSupply, Supplies, Supply, is_written};
use super::writer::{Writer, demote_entry_point};

/// The variable that a launch supplies with its item counts.
const ITEMS: &str = "hal_items";
const GROUP_SIZE: &str = "GROUP_SIZE";
const SHARED_BYTES: &str = "SHARED_BYTES";

const DECLARATIONS: &str = "
override hal_group_x: u32;
override hal_group_y: u32;
override hal_group_z: u32;
override GROUP_SIZE: u32 = hal_group_x * hal_group_y * hal_group_z;
override SHARED_BYTES: u32;
var<private> hal_items: vec3<u32>;
fn item_count() -> vec3<u32> { return hal_items; }
fn group_size() -> vec3<u32> { return vec3(hal_group_x, hal_group_y, hal_group_z); }
";

/// The most bytes of an element, all of which a backend may have to pad.
const MAX_STRIDE: u32 = 16 << 10;
/// WGSL has no empty array, so `SHARED_BYTES` is enough for one of any vector.
const MIN_SHARED_BYTES: u32 = 16;

/// What the dialect declares for a module, its constants included.
pub(super) fn declarations(source: &ModuleSource) -> Result<String> {
    let mut text = DECLARATIONS.to_owned();
    for (name, value) in source.constants() {
        let literal = match value {
            Constant::Bool(value) => value.to_string(),
            Constant::U32(value) => format!("{value}u"),
            Constant::I32(value) => format!("i32({value})"),
            Constant::F32(value) => format!("{value:e}f"),
            _ => return Err(Error::unsupported(format!("WGSL has no constant like {value:?}"))),
        };
        text += &format!("const {name} = {literal};\n");
    }
    Ok(text)
}

/// The values of the overrides that the dialect declares.
pub(super) fn override_values(variant: Variant) -> Values {
    let ([x, y, z], shared) = (variant.group_size, variant.shared_bytes.max(MIN_SHARED_BYTES));
    let values =
        [("hal_group_x", x), ("hal_group_y", y), ("hal_group_z", z), (SHARED_BYTES, shared)];
    values.into_iter().map(|(name, value)| (name.to_owned(), value.into())).collect()
}

pub(super) fn has_sized_shared_memory(module: &Module) -> bool {
    module.overrides.iter().any(|(_, used)| used.name.as_deref() == Some(SHARED_BYTES))
}

/// Matches and rewrites the module's only entry point, after which `info` is out of date.
pub(super) fn bind(
    module: &mut Module,
    info: &ModuleInfo,
    outline: &Outline,
    signature: &Signature,
) -> Checked<Supplies> {
    check_group_size(module, signature)?;
    if has_sized_shared_memory(module) && !signature.has_shared_memory() {
        let reason = "`SHARED_BYTES` is used, but the signature has no shared memory";
        return Err(mismatch(reason).into());
    }
    let mut supplies = buffers(module, info, outline, signature)?;
    for (binding, (global, _)) in (0..).zip(&supplies) {
        module.global_variables[*global].binding = Some(ResourceBinding { group: 0, binding });
    }
    for (handle, global, span) in module.global_variables.iter_mut_span() {
        let name = global.name.as_deref().unwrap_or_default();
        if name == ITEMS {
            // A backend may keep it beside the bounds of the views.
            if is_written(info.get_entry_point(0)[handle]) {
                return Err(
                    mismatch(format!("`{ITEMS}` is reserved, and must not be written")).into()
                );
            }
            supplies.push((handle, Supply::ItemCount));
        } else if matches!(global.space, AddressSpace::Private | AddressSpace::WorkGroup) {
            global.binding = None;
        } else if !supplies.iter().any(|(supplied, _)| *supplied == handle) {
            let error = mismatch(format!("`{name}` is used, but is not in the signature"));
            return Err(Problem::at(error, *span));
        }
    }
    let values = values(module, signature)?;
    supplies.extend(pass_as_variables(module).into_iter().zip(values));
    Ok(supplies)
}

fn check_group_size(module: &Module, signature: &Signature) -> Result<()> {
    let entry = &module.entry_points[0];
    let agrees = match entry.workgroup_size_overrides {
        None => signature.fixed_group_size() == Some(entry.workgroup_size),
        Some([Some(x), None, None]) => {
            matches!(module.global_expressions[x], Expression::Override(size)
                if module.overrides[size].name.as_deref() == Some(GROUP_SIZE))
                && entry.workgroup_size[1..] == [1, 1]
        }
        Some(_) => false,
    };
    if agrees {
        return Ok(());
    }
    Err(mismatch("`@workgroup_size` must be `GROUP_SIZE` or the signature's fixed group size"))
}

fn buffers(
    module: &Module,
    info: &ModuleInfo,
    outline: &Outline,
    signature: &Signature,
) -> Checked<Supplies> {
    let mut supplies = Supplies::new();
    for (buffer, (position, param, declared)) in signature.buffers().enumerate() {
        if signature.report_buffer() == Some(buffer) {
            continue;
        }
        let name = [format!("{}_{}", signature.name(), param.name), param.name.clone()]
            .into_iter()
            .find(|name| outline.has_variable(name))
            .ok_or_else(|| mismatch(format!("there is no storage array `{}`", param.name)))?;
        let globals = &module.global_variables;
        let Some(global) = globals.fetch_if(|it| it.name.as_ref() == Some(&name)) else { continue };
        let here = |error| Problem::at(error, globals.get_span(global));
        if supplies.iter().any(|(other, _)| *other == global) {
            return Err(here(mismatch(format!("two of the signature's buffers match `{name}`"))));
        }
        check_array(module, &globals[global], param).map_err(here)?;
        let layout = Layout::of(module, globals[global].ty);
        let supply = BufferSupply::new(signature, (position, declared), &layout, true);
        supply.check_use(&name, info.get_entry_point(0)[global]).map_err(here)?;
        supplies.push((global, Supply::Buffer(supply)));
    }
    Ok(supplies)
}

fn check_array(module: &Module, global: &GlobalVariable, param: &Param) -> Result<()> {
    let Param { name, element, .. } = param;
    let (
        AddressSpace::Storage { .. },
        &TypeInner::Array { base, size: ArraySize::Dynamic, stride },
    ) = (global.space, &module.types[global.ty].inner)
    else {
        return Err(mismatch(format!("`{name}` must be a storage array with no fixed length")));
    };
    let is_raw = matches!(module.types[base].inner, TypeInner::Scalar(_) | TypeInner::Atomic(_));
    let agrees = match Scalar::same_as(element) {
        Some(scalar) => scalar_in(module, base) == Some(scalar),
        None => is_raw || stride as usize == element.size(),
    };
    if !agrees {
        return Err(mismatch(format!("the elements of `{name}` do not match {element}")));
    }
    if stride > MAX_STRIDE {
        return Err(mismatch(format!("an element of `{name}` exceeds {MAX_STRIDE} bytes")));
    }
    Ok(())
}

fn scalar_in(module: &Module, ty: Handle<Type>) -> Option<Scalar> {
    match module.types[ty].inner {
        TypeInner::Array { base, .. } => scalar_in(module, base),
        TypeInner::Atomic(scalar) => Some(Scalar::of(scalar)),
        ref other => other.scalar().map(Scalar::of),
    }
}

fn is_value(argument: &FunctionArgument) -> bool {
    argument.binding.is_none()
}

/// What a launch supplies for each of the entry point's values.
fn values(module: &Module, signature: &Signature) -> Result<Vec<Supply>> {
    let mut layouts = Layouter::default();
    layouts.update(module.to_ctx()).map_err(mismatch)?;
    let arguments = &module.entry_points[0].function.arguments;
    let arguments: Vec<_> = arguments.iter().filter(|argument| is_value(argument)).collect();
    let params: Vec<_> = (signature.params().iter())
        .filter_map(|param| match param.kind {
            ParamKind::Value { offset } => Some((param, offset)),
            ParamKind::Buffer(_) => None,
        })
        .collect();
    if arguments.len() != params.len() {
        let (taken, given) = (arguments.len(), params.len());
        return Err(mismatch(format!(
            "it takes {taken} values, and the signature has {given}; \
             any parameter without `@builtin` is a value"
        )));
    }
    let declared = arguments.iter().map(|argument| argument.name.as_deref().unwrap_or_default());
    check_order(declared.zip(params.iter().map(|(param, _)| param.name.as_str())).collect())?;
    let supply = |(argument, (param, start)): (&FunctionArgument, (&Param, usize))| {
        let Param { name, element, .. } = param;
        let scalar = match module.types[argument.ty].inner {
            TypeInner::Scalar(scalar) => Some(Scalar::of(scalar)),
            _ => None,
        };
        let is_widened = element.size() < 4 && scalar == Some(Scalar::U32);
        let agrees = layouts[argument.ty].size as usize == element.size()
            && !Layout::of(module, argument.ty).scalars().any(|it| it == Scalar::Bool)
            && Scalar::same_as(element).is_none_or(|same| scalar == Some(same));
        if !agrees && !is_widened {
            return Err(mismatch(format!("the type of value `{name}` does not match {element}")));
        }
        Ok(Supply::Value(start..start + element.size()))
    };
    arguments.into_iter().zip(params).map(supply).collect()
}

/// Refuses values that have the signature's names in another order. Each pair is a value's name in
/// the WGSL and in the signature. Values are passed by position, so any other names will do.
fn check_order(names: Vec<(&str, &str)>) -> Result<()> {
    let mut received: HashMap<_, _> = names.iter().copied().filter(|(a, b)| a != b).collect();
    for (declared, passed) in names {
        // Going on to the value of the name that was passed leads back only if names were swapped.
        if std::iter::successors(received.remove(declared), |name| received.remove(name))
            .any(|name| name == declared)
        {
            return Err(mismatch(format!(
                "the value `{declared}` is declared where the signature passes `{passed}`; \
                 values must be in the signature's order"
            )));
        }
    }
    Ok(())
}

/// Wraps the entry point in one that has only the built-ins, and reads each value from a variable.
fn pass_as_variables(module: &mut Module) -> Vec<Handle<GlobalVariable>> {
    if !module.entry_points[0].function.arguments.iter().any(is_value) {
        return Vec::new();
    }
    let function = demote_entry_point(module);
    let mut code = Writer::new(&mut module.entry_points[0].function);
    let (mut variables, mut arguments) = (Vec::new(), Vec::new());
    for argument in std::mem::take(&mut code.function.arguments) {
        if !is_value(&argument) {
            let position = code.function.arguments.len() as u32;
            code.function.arguments.push(argument);
            arguments.push(code.value(Expression::FunctionArgument(position)));
            continue;
        }
        let variable = GlobalVariable {
            name: argument.name,
            space: AddressSpace::Private,
            binding: None,
            ty: argument.ty,
            init: None,
            memory_decorations: MemoryDecorations::empty(),
        };
        let variable = module.global_variables.append(variable, Span::UNDEFINED);
        let pointer = code.value(Expression::GlobalVariable(variable));
        arguments.push(code.load(pointer));
        variables.push(variable);
    }
    code.push(Statement::Call { function, arguments, result: None });
    code.push(Statement::Return { value: None });
    code.function.body = code.take();
    variables
}
