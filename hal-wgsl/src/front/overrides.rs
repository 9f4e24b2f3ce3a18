//! Gives a kernel's overrides their values.

use std::num::NonZeroU32;

use hal_core::{Constant, Error, ModuleSource, Result};
use naga::back::PipelineConstants;
use naga::back::pipeline_constants::{PipelineConstantError, process_overrides};
use naga::proc::IndexableLength;
use naga::valid::ModuleInfo;
use naga::{ArraySize, GlobalVariable, Handle, Module, Override, Type, TypeInner};
use rustc_hash::FxHashMap;

use super::form::Form;
use super::layout::Scalar;
use super::problem::{Checked, Problem, invalid, mismatch};
use super::repair::{
    hide_constant_lets, picks_from_known_value, restore_group_size, set_group_size_aside,
};
use super::source::validate;
use super::supply::{Supplies, Supply};

/// Values for overrides, by name. An `f64` holds every value of every type that one can have.
pub(super) type Values = FxHashMap<String, f64>;

/// A valid module with one entry point, no overrides, and a known size for its group and for every
/// array outside a buffer.
///
/// If an override gave an array its length, a constant index can be past its end.
#[derive(Clone)]
#[non_exhaustive]
pub struct Resolved {
    /// The module. Every parameter of its entry point is a built-in or a structure of them, and
    /// every pointer among the arguments of a call points at a whole variable.
    pub module: Module,
    /// What naga's validator found.
    pub info: ModuleInfo,
    /// Each variable that a launch supplies.
    pub supplies: Vec<(Handle<GlobalVariable>, Supply)>,
}

/// The values that the constants of `source` give to the overrides of a whole module.
pub(super) fn values_for(module: &Module, source: &ModuleSource) -> Checked<Values> {
    let mut by_key = FxHashMap::default();
    for (handle, declared) in module.overrides.iter() {
        let keys = declared.name.clone().into_iter().chain(declared.id.map(|id| id.to_string()));
        by_key.extend(keys.map(|key| (key, handle)));
    }
    let mut values = Values::default();
    for (key, constant) in source.constants() {
        let Some(&handle) = by_key.get(key) else {
            if source.has_other_code() {
                continue;
            }
            return Err(mismatch(format!("the constant `{key}` names no override")).into());
        };
        let here = |error| Problem::at(error, module.overrides.get_span(handle));
        let declared = &module.overrides[handle];
        let name = name_of(declared);
        let value = convert(name, constant, scalar_of(module, declared)).map_err(here)?;
        if values.insert(name.to_owned(), value).is_some() {
            return Err(here(mismatch(format!("`{name}` is set both by its name and by its id"))));
        }
    }
    Ok(values)
}

fn name_of(declared: &Override) -> &str {
    declared.name.as_deref().unwrap_or_default()
}

pub(super) fn scalar_of(module: &Module, declared: &Override) -> Scalar {
    module.types[declared.ty].inner.scalar().map_or(Scalar::Bool, Scalar::of)
}

/// Only a float for an `f16` may be rounded, since no constant has that type.
fn convert(name: &str, constant: Constant, scalar: Scalar) -> Result<f64> {
    let value = match constant {
        Constant::Bool(value) => value.into(),
        Constant::U32(value) => value.into(),
        Constant::I32(value) => value.into(),
        Constant::F32(value) => f64::from(value),
        _ => return Err(Error::unsupported(format!("WGSL has no constant like {constant:?}"))),
    };
    let is_integer_within = |least: f64, most: f64| value == value.trunc().clamp(least, most);
    let half = half::f16::from_f64(value);
    let fits = match scalar {
        Scalar::Bool => is_integer_within(0.0, 1.0),
        Scalar::U16 => is_integer_within(0.0, u16::MAX.into()),
        Scalar::I16 => is_integer_within(i16::MIN.into(), i16::MAX.into()),
        Scalar::U32 | Scalar::U64 => is_integer_within(0.0, u32::MAX.into()),
        Scalar::I32 | Scalar::I64 => is_integer_within(i32::MIN.into(), i32::MAX.into()),
        Scalar::F16 if matches!(constant, Constant::F32(_)) => half.is_finite(),
        Scalar::F16 => half.to_f64() == value,
        Scalar::F32 => f64::from(value as f32) == value,
        Scalar::F64 => true,
    };
    if !fits {
        let scalar = scalar.name();
        return Err(mismatch(format!("the override `{name}` is {scalar}, and cannot be {value}")));
    }
    Ok(value)
}

/// Evaluates everything that depends on overrides, in a kernel that is alone in its module.
pub(super) fn resolve(
    mut module: Module,
    info: ModuleInfo,
    supplies: Supplies,
    values: &Values,
) -> Checked<Resolved> {
    let mut constants = PipelineConstants::default();
    for (handle, declared) in module.overrides.iter() {
        let name = name_of(declared);
        if let Some(&value) = values.get(name) {
            constants.insert(declared.id.map_or_else(|| name.into(), |id| id.to_string()), value);
        } else if declared.init.is_none() {
            let reason = format!("the override `{name}` has no default, and no constant sets it");
            return Err(Problem::at(mismatch(reason), module.overrides.get_span(handle)));
        }
    }
    if module.overrides.is_empty() {
        return Ok(Resolved { module, info, supplies });
    }
    let variables = module.global_variables.len();
    set_group_size_aside(&mut module);
    // naga also evaluates what WGSL leaves to run time, and can then refuse it or get it wrong.
    let first_try =
        (!picks_from_known_value(&module)).then(|| evaluated(&module, &info, &constants));
    let (mut module, info) = match first_try {
        Some(Ok(done)) => done,
        _ => {
            hide_constant_lets(&mut module);
            let info = validate(&mut module, Form::Standard)?;
            evaluated(&module, &info, &constants)?
        }
    };
    restore_group_size(&mut module);
    assert_eq!(module.global_variables.len(), variables, "the handles of variables must last");
    fix_lengths(&mut module)?;
    Ok(Resolved { module, info, supplies })
}

fn evaluated(
    module: &Module,
    info: &ModuleInfo,
    constants: &PipelineConstants,
) -> Checked<(Module, ModuleInfo)> {
    match process_overrides(module, info, None, constants) {
        Ok((module, info)) => Ok((module.into_owned(), info.into_owned())),
        Err(PipelineConstantError::ValidationError(error)) => Err(error.into()),
        Err(error) => Err(invalid(format!("with the values of its overrides: {error}")).into()),
    }
}

/// naga leaves the overrides in place, and the lengths of arrays pointing at them.
fn fix_lengths(module: &mut Module) -> Checked<()> {
    let handles: Vec<_> = module.types.iter().map(|(handle, _)| handle).collect();
    for handle in handles {
        let TypeInner::Array { base, size: size @ ArraySize::Pending(length), stride } =
            module.types[handle].inner
        else {
            continue;
        };
        let count = match size.resolve(module.to_ctx()) {
            Ok(IndexableLength::Known(count)) => NonZeroU32::new(count),
            _ => None,
        };
        let Some(count) = count.filter(|count| count.get() <= i32::MAX as u32 / stride) else {
            let error = invalid("an array must have at least one element, and less than 2 GiB");
            return Err(Problem::at(error, module.overrides.get_span(length)));
        };
        // The name keeps it apart from a type that the source spells out.
        let name = Some(format!("array {}", handle.index()));
        let inner = TypeInner::Array { base, size: ArraySize::Constant(count), stride };
        module.types.replace(handle, Type { name, inner });
    }
    module.overrides.clear();
    Ok(())
}
