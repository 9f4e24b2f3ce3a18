//! Compares a built kernel with its signature, as far as the driver describes it.

use std::collections::HashMap;
use std::iter::successors;

use hal_core::backend::{Param, ParamKind};
use hal_core::{Element, Signature};
use ocl::ffi;

use crate::driver::info::query;
use crate::driver::object::{ClKernel, Owned};

/// What the driver says of one parameter.
struct Declared {
    name: String,
    type_name: String,
    space: u32,
    is_const: bool,
}

impl Declared {
    fn of(kernel: &Owned<ClKernel>, index: u32) -> Option<Self> {
        // SAFETY: the kernel is alive.
        let ask = |name: u32| unsafe { query!(clGetKernelArgInfo(kernel.raw(), index, name)) };
        let qualifiers = ask(ffi::CL_KERNEL_ARG_TYPE_QUALIFIER).value::<u64>().ok()?;
        Some(Self {
            // PoCL renames built-in functions with macros, and with them a parameter called `step`.
            name: ask(ffi::CL_KERNEL_ARG_NAME).text().ok()?.trim_start_matches("_cl_").to_owned(),
            type_name: ask(ffi::CL_KERNEL_ARG_TYPE_NAME).text().ok()?,
            space: ask(ffi::CL_KERNEL_ARG_ADDRESS_QUALIFIER).value().ok()?,
            is_const: qualifiers & ffi::CL_KERNEL_ARG_TYPE_CONST != 0,
        })
    }

    fn compare(&self, param: &Param) -> Result<(), String> {
        let Param { name, element, .. } = param;
        let is_value = match &param.kind {
            ParamKind::Value { .. } if self.space != ffi::CL_KERNEL_ARG_ADDRESS_PRIVATE => {
                return Err(format!("`{name}` must be passed by value"));
            }
            ParamKind::Value { .. } => true,
            ParamKind::Buffer(_) if self.space != ffi::CL_KERNEL_ARG_ADDRESS_GLOBAL => {
                return Err(format!("`{name}` must be a `global` pointer"));
            }
            ParamKind::Buffer(_) if self.name != *name => {
                return Err(format!("the kernel has `{}` in the place of `{name}`", self.name));
            }
            ParamKind::Buffer(buffer) if self.is_const == buffer.access.writes() => {
                return Err(format!("`{name}` must point to `const` exactly if it is only read"));
            }
            ParamKind::Buffer(_) => false,
        };
        if suits(element, &self.type_name, is_value) {
            return Ok(());
        }
        Err(format!(
            "`{name}` is `{}` in the kernel and {element} in the signature",
            self.type_name
        ))
    }
}

/// Says how `kernel`, which has `count` parameters, differs from `signature`.
pub(super) fn compare(
    kernel: &Owned<ClKernel>,
    count: u32,
    signature: &Signature,
) -> Result<(), String> {
    let (own, shared) = (signature.params().len() as u32, signature.has_shared_memory());
    let expected = own + u32::from(shared) + 1;
    if count != expected {
        let shared = if shared { ", a `local` pointer" } else { "" };
        return Err(format!(
            "it has {count} parameters, not {expected}: the signature's {own}{shared} and `HAL_LAUNCH`"
        ));
    }
    let mut values = Vec::new();
    for (index, param) in (0..).zip(signature.params()) {
        let Some(declared) = Declared::of(kernel, index) else { continue };
        declared.compare(param)?;
        if declared.name != param.name {
            values.push((declared.name, &param.name));
        }
    }
    check_order(&values)?;
    let is_local = |declared: Declared| declared.space == ffi::CL_KERNEL_ARG_ADDRESS_LOCAL;
    if shared && !Declared::of(kernel, own).is_none_or(is_local) {
        return Err("a `local` pointer must come before `HAL_LAUNCH`".into());
    }
    if Declared::of(kernel, count - 1).is_some_and(|last| last.name != "hal_launch") {
        return Err("its last parameter must be `HAL_LAUNCH`".into());
    }
    Ok(())
}

/// Looks for a swap among the values whose name in the kernel differs from that in the signature.
///
/// A value may have another name in the kernel, even one that the signature gives to a different
/// value. Values are out of place only if some of them have exchanged their names in a circle.
fn check_order(values: &[(String, &String)]) -> Result<(), String> {
    let renamed: HashMap<_, _> = values.iter().map(|(found, name)| (found, *name)).collect();
    for (found, name) in values {
        let chain = successors(Some(*name), |name| renamed.get(name).copied());
        if chain.take(values.len()).any(|name| name == found) {
            return Err(format!("the kernel has `{found}` in the place of `{name}`"));
        }
    }
    Ok(())
}

/// A built-in type's name and size, and a test for the Rust type that it stands for.
type Scalar = (&'static str, usize, fn(&Element) -> bool);

const SCALARS: [Scalar; 11] = [
    ("char", 1, Element::is::<i8>),
    ("uchar", 1, Element::is::<u8>),
    ("short", 2, Element::is::<i16>),
    ("ushort", 2, Element::is::<u16>),
    ("half", 2, Element::is::<u16>),
    ("int", 4, Element::is::<i32>),
    ("uint", 4, Element::is::<u32>),
    ("long", 8, Element::is::<i64>),
    ("ulong", 8, Element::is::<u64>),
    ("float", 4, Element::is::<f32>),
    ("double", 8, Element::is::<f64>),
];

/// False only for a clear mismatch: structs and other names of the author's own cannot be judged.
fn suits(element: &Element, type_name: &str, is_value: bool) -> bool {
    let name = type_name.trim_end_matches(['*', ' ']);
    let base = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let lanes = match &name[base.len()..] {
        "" => 1,
        "2" => 2,
        "3" | "4" => 4,
        "8" => 8,
        "16" => 16,
        _ => return true,
    };
    let Some((_, size, is_same)) = SCALARS.iter().find(|(scalar, ..)| *scalar == base) else {
        return true;
    };
    if is_value && element.size() != size * lanes {
        return false;
    }
    let is_scalar = SCALARS.iter().any(|(.., is)| is(element));
    is_same(element) || !is_scalar || (!is_value && element.is::<u8>())
}
