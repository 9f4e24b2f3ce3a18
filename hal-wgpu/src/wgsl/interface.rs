//! Matches an entry point with its signature.

use std::collections::HashMap;
use std::sync::Arc;

use hal_core::backend::{Param, ParamKind};
use hal_core::{Element, Result, Signature};
use naga::compact::{KeepUnused, compact};
use naga::proc::Layouter;
use naga::valid::{GlobalUse, ModuleInfo};
use naga::{
    AddressSpace, ArraySize, EntryPoint, Expression, GlobalVariable, Handle, Module, Scalar,
    ShaderStage, Type, TypeInner,
};

use super::flatten::flatten;
use super::footprint::Footprint;
use super::source::{
    Excerpt, GROUP_SIZE, ITEMS, ParsedModule, SHARED_BYTES, has_override, mismatch,
};

/// One kernel, alone in its module.
pub(crate) struct KernelInterface {
    pub(crate) name: Arc<str>,
    pub(super) module: Module,
    pub(super) info: ModuleInfo,
    pub(crate) slots: Vec<BufferBinding>,
    pub(crate) block: ParamLayout,
    pub(crate) footprint: Footprint,
    /// It mentions `SHARED_BYTES`.
    pub(crate) has_sized_shared_memory: bool,
}

/// A buffer that the kernel uses. Its position among the slots is its binding.
pub(crate) struct BufferBinding {
    pub(super) global: Handle<GlobalVariable>,
    /// Its position among the signature's buffers.
    pub(crate) buffer: usize,
    /// The bytes of one WGSL element.
    pub(crate) stride: u32,
    /// The signature lets the kernel write it.
    pub(crate) written: bool,
    /// Every view that the signature allows is whole, aligned WGSL elements.
    pub(crate) always_fits: bool,
    /// The slot of the same type that may be the very same view.
    pub(crate) in_place_of: Option<usize>,
}

/// The layout of what a launch passes beside its buffers: the item counts and the first group,
/// then each slot's first element and length, then the values.
pub(crate) struct ParamLayout {
    pub(crate) values: Vec<ValueParam>,
    pub(crate) size: usize,
    /// It holds only 32-bit scalars and vectors, which every native interface lays out alike.
    pub(crate) is_plain: bool,
}

/// A by-value argument.
pub(crate) struct ValueParam {
    pub(super) ty: Handle<Type>,
    /// Its bytes among a launch's values.
    pub(crate) bytes: std::ops::Range<usize>,
    /// Its place in the block.
    pub(crate) offset: usize,
}

impl ParamLayout {
    pub(crate) const MAX_SIZE: usize = 8192;
    /// Leaves room for the status word of a loop check.
    const MAX_VALUES_END: usize = Self::MAX_SIZE - Self::STATUS_SIZE;
    /// The status word with the padding that keeps a block's size aligned.
    pub(crate) const STATUS_SIZE: usize = 32;

    /// Where a slot's first element and length are.
    pub(crate) fn view_offset(slot: usize) -> usize {
        16 + 8 * slot
    }
}

impl BufferBinding {
    pub(crate) const MAX_COUNT: usize = u32::BITS as usize;
    pub(crate) const MAX_STRIDE: u32 = 16 << 10;
}

impl KernelInterface {
    pub(crate) fn new(source: &Excerpt, signature: &Signature) -> Result<Self> {
        let name = signature.name();
        let mut module = source.parse()?;
        module.entry_points.retain(|entry| entry.name == name);
        match module.entry_points.as_slice() {
            [entry] if entry.stage == ShaderStage::Compute => {
                check_group_size(&module, entry, signature)?;
            }
            _ => return Err(mismatch(format!("there is no compute entry point `{name}`"))),
        }
        compact(&mut module, KeepUnused::No);
        let has_sized_shared_memory = has_override(&module, SHARED_BYTES);
        if has_sized_shared_memory && !signature.has_shared_memory() {
            return Err(mismatch("`SHARED_BYTES` is used, but the signature has no shared memory"));
        }
        flatten(&mut module)?;
        let info = source.analyse(&module)?;
        let footprint = Footprint::of(&module, &info)?;
        let slots = slots(source.whole, &module, &info, signature)?;
        let block = block(&module, signature, slots.len())?;
        let name = name.into();
        Ok(Self { name, module, info, slots, block, footprint, has_sized_shared_memory })
    }
}

fn check_group_size(module: &Module, entry: &EntryPoint, signature: &Signature) -> Result<()> {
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

fn global_named(module: &Module, name: &str) -> Option<Handle<GlobalVariable>> {
    module.global_variables.fetch_if(|global| global.name.as_deref() == Some(name))
}

fn slots(
    whole: &ParsedModule,
    module: &Module,
    info: &ModuleInfo,
    signature: &Signature,
) -> Result<Vec<BufferBinding>> {
    let mut slots: Vec<BufferBinding> = Vec::new();
    let mut positions = Vec::new();
    for (buffer, (position, param, declared)) in signature.buffers().enumerate() {
        let name = [format!("{}_{}", signature.name(), param.name), param.name.clone()]
            .into_iter()
            .find(|name| whole.has_variable(name))
            .ok_or_else(|| mismatch(format!("there is no storage array `{}`", param.name)))?;
        let Some(global) = global_named(module, &name) else { continue };
        if slots.iter().any(|slot| slot.global == global) {
            return Err(mismatch(format!("two of the signature's buffers match `{name}`")));
        }
        let (element, stride) = array_of(module, &module.global_variables[global], param)?;
        let written = declared.access.writes();
        let usage = info.get_entry_point(0)[global];
        if !written && usage.intersects(GlobalUse::WRITE | GlobalUse::ATOMIC) {
            return Err(mismatch(format!("`{name}` is written, but the signature only reads it")));
        }
        let always_fits = param.element.align().is_multiple_of(stride as usize);
        let in_place_of = None;
        slots.push(BufferBinding { global, buffer, stride, written, always_fits, in_place_of });
        positions.push((position, declared.in_place_of, element));
    }
    for (slot, &(_, input, element)) in slots.iter_mut().zip(&positions) {
        slot.in_place_of =
            positions.iter().position(|other| Some(other.0) == input && other.2 == element);
    }
    // It becomes a part of the parameter block, through which a stray store could reach any view.
    let items = global_named(module, ITEMS).map(|items| info.get_entry_point(0)[items]);
    if items.is_some_and(|usage| usage.contains(GlobalUse::WRITE)) {
        return Err(mismatch(format!("`{ITEMS}` is reserved, and must not be written")));
    }
    let stray = module.global_variables.iter().find(|(handle, global)| {
        !matches!(global.space, AddressSpace::Private | AddressSpace::WorkGroup)
            && !slots.iter().any(|slot| slot.global == *handle)
    });
    match stray.map(|(_, global)| global.name.as_deref().unwrap_or_default()) {
        Some(name) => Err(mismatch(format!("`{name}` is used, but is not in the signature"))),
        None if slots.len() > BufferBinding::MAX_COUNT => {
            Err(mismatch("there are too many buffers"))
        }
        None => Ok(slots),
    }
}

/// The element type and stride of the array that stands for `param`.
fn array_of(
    module: &Module,
    global: &GlobalVariable,
    param: &Param,
) -> Result<(Handle<Type>, u32)> {
    let Param { name, element, .. } = param;
    let (
        AddressSpace::Storage { .. },
        &TypeInner::Array { base, size: ArraySize::Dynamic, stride },
    ) = (global.space, &module.types[global.ty].inner)
    else {
        return Err(mismatch(format!("`{name}` must be a storage array with no fixed length")));
    };
    let is_raw = matches!(module.types[base].inner, TypeInner::Scalar(_) | TypeInner::Atomic(_));
    let agrees = match scalar_for(element) {
        Some(scalar) => scalar_in(module, base) == Some(scalar),
        None => is_raw || stride as usize == element.size(),
    };
    if !agrees {
        return Err(mismatch(format!("the elements of `{name}` do not match {element}")));
    }
    if stride > BufferBinding::MAX_STRIDE {
        return Err(mismatch(format!(
            "an element of `{name}` exceeds {} bytes",
            BufferBinding::MAX_STRIDE
        )));
    }
    Ok((base, stride))
}

fn block(module: &Module, signature: &Signature, slots: usize) -> Result<ParamLayout> {
    let mut layouts = Layouter::default();
    layouts.update(module.to_ctx()).map_err(mismatch)?;
    let arguments = &module.entry_points[0].function.arguments;
    let arguments: Vec<_> = arguments.iter().filter(|each| each.binding.is_none()).collect();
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
    let mut block =
        ParamLayout { values: Vec::new(), size: ParamLayout::view_offset(slots), is_plain: true };
    for (argument, (Param { name, element, .. }, start)) in arguments.into_iter().zip(params) {
        let (ty, layout) = (argument.ty, layouts[argument.ty]);
        let inner = &module.types[ty].inner;
        let is_widened = element.size() < 4 && *inner == TypeInner::Scalar(Scalar::U32);
        let agrees = layout.size as usize == element.size()
            && scalar_for(element).is_none_or(|scalar| *inner == TypeInner::Scalar(scalar));
        if !agrees && !is_widened {
            return Err(mismatch(format!("the type of value `{name}` does not match {element}")));
        }
        block.is_plain &= matches!(inner,
            TypeInner::Scalar(scalar) | TypeInner::Vector { scalar, .. } if scalar.width == 4);
        let offset = layout.alignment.round_up(block.size as u32) as usize;
        block.values.push(ValueParam { ty, bytes: start..start + element.size(), offset });
        block.size = offset + layout.size as usize;
        if block.size > ParamLayout::MAX_VALUES_END {
            return Err(mismatch(format!(
                "the values take more than {} bytes",
                ParamLayout::MAX_VALUES_END
            )));
        }
    }
    block.size = block.size.next_multiple_of(if block.is_plain { 16 } else { 32 });
    Ok(block)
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

/// The WGSL scalar that is the same as a Rust type.
fn scalar_for(element: &Element) -> Option<Scalar> {
    [
        (element.is::<f32>(), Scalar::F32),
        (element.is::<u32>(), Scalar::U32),
        (element.is::<i32>(), Scalar::I32),
        (element.is::<f64>(), Scalar::F64),
        (element.is::<u64>(), Scalar::U64),
        (element.is::<i64>(), Scalar::I64),
    ]
    .into_iter()
    .find_map(|(is_it, scalar)| is_it.then_some(scalar))
}

fn scalar_in(module: &Module, ty: Handle<Type>) -> Option<Scalar> {
    match module.types[ty].inner {
        TypeInner::Array { base, .. } => scalar_in(module, base),
        TypeInner::Atomic(scalar) => Some(scalar),
        ref other => other.scalar(),
    }
}
