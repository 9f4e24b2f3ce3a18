//! Matches an entry point of standard WGSL with its signature, which is derived or written by hand.
//!
//! Each binding that the kernel uses takes the parameter of its name. Other parameters are ignored,
//! since the module's code in another format may need them.

use hal_core::backend::{Param, ParamKind};
use hal_core::{Result, Signature};
use naga::valid::{GlobalUse, ModuleInfo};
use naga::{AddressSpace, GlobalVariable, Module};
use rustc_hash::FxHashMap;

use super::layout::{Layout, Scalar};
use super::problem::{Checked, Problem, mismatch};
use super::supply::{BufferSupply, Supplies, Supply};

/// What a launch supplies for each binding of the module's only entry point.
pub(super) fn bind(module: &Module, info: &ModuleInfo, signature: &Signature) -> Checked<Supplies> {
    let own = signature.params().len() - usize::from(signature.report_buffer().is_some());
    let names = signature.params()[..own].iter().map(|param| param.name.as_str());
    let positions: FxHashMap<_, _> = names.zip(0..).collect();
    let mut supplies = Supplies::new();
    for (handle, global) in module.global_variables.iter() {
        if matches!(global.space, AddressSpace::Private | AddressSpace::WorkGroup) {
            continue;
        }
        let name = global.name.as_deref().unwrap_or_default();
        let usage = info.get_entry_point(0)[handle];
        let supply = match positions.get(name) {
            Some(&position) => supply(module, global, usage, signature, position),
            None => Err(mismatch(format!("`{name}` is used, but is not in the signature"))),
        };
        let here = |error| Problem::at(error, module.global_variables.get_span(handle));
        supplies.push((handle, supply.map_err(here)?));
    }
    Ok(supplies)
}

fn supply(
    module: &Module,
    global: &GlobalVariable,
    usage: GlobalUse,
    signature: &Signature,
    position: usize,
) -> Result<Supply> {
    let Param { name, element, kind, .. } = &signature.params()[position];
    let layout = Layout::of(module, global.ty);
    if Scalar::same_as(element).is_some_and(|given| !layout.scalars().any(|it| it == given)) {
        return Err(mismatch(format!(
            "the signature has {element} for `{name}`, which holds none"
        )));
    }
    match *kind {
        ParamKind::Buffer(ref declared) => {
            // WGSL leaves a partial element out, but raw words must not lose a view's last bytes.
            let is_raw = matches!(&layout, Layout::Array { element, count: None, .. }
                if matches!(**element, Layout::Scalar(_)));
            let supply = BufferSupply::new(signature, (position, declared), &layout, is_raw);
            supply.check_use(name, usage).map(|()| Supply::Buffer(supply))
        }
        ParamKind::Value { .. } if matches!(global.space, AddressSpace::Storage { .. }) => {
            Err(mismatch(format!("`{name}` is in storage, but the signature passes a value")))
        }
        ParamKind::Value { offset } => {
            let (given, needed) = (element.size(), layout.data_end() as usize);
            if given < needed {
                return Err(mismatch(format!(
                    "`{name}` takes {needed} bytes, and the signature's value has {given}"
                )));
            }
            Ok(Supply::Value(offset..offset + given.min(layout.fixed_size() as usize)))
        }
    }
}

pub(super) fn check_group_size(declared: [u32; 3], signature: &Signature) -> Result<()> {
    match signature.fixed_group_size() {
        Some(fixed) if fixed != declared => Err(mismatch(format!(
            "`@workgroup_size` is {declared:?}, and the signature's group size is {fixed:?}"
        ))),
        _ => Ok(()),
    }
}
