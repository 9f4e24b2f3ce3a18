//! Derives signatures from standard WGSL.

use hal_core::{Access, Element, ModuleSource, Result, Signature};

use super::describe::{BindingInfo, EntryInfo, Space, describe};
use super::layout::{Layout, Scalar};
use super::problem::{Problem, not_available};

/// Standard WGSL as a module, with a signature for each compute entry point. `name` is the file's
/// name in errors.
///
/// A signature has the bindings that its entry point uses, in the order of group and binding. One
/// that the entry point never writes counts as read. An entry point that uses a texture is left out.
///
/// ```
/// let source = hal_wgsl::module(
///     "scale.wgsl",
///     "@group(0) @binding(1) var<uniform> factor: f32;
///      @group(0) @binding(0) var<storage, read_write> x: array<f32>;
///      @compute @workgroup_size(64)
///      fn scale(@builtin(global_invocation_id) id: vec3u) { x[id.x] *= factor; }",
/// )?;
/// let params = source.signatures()[0].params();
/// assert!(params.iter().map(|param| &param.name).eq(["x", "factor"]));
/// # Ok::<(), hal_core::Error>(())
/// ```
pub fn module(name: &str, text: &str) -> Result<ModuleSource> {
    let entries = describe(name, text)?;
    let usable = entries.iter().filter(|entry| entry.refusal.is_none());
    let signatures: Vec<_> = usable.map(|entry| signature(entry, false)).collect();
    if signatures.is_empty() {
        let none =
            || Problem::from(not_available("there is no compute entry point")).show(name, "");
        return Err(entries.into_iter().find_map(|entry| entry.refusal).unwrap_or_else(none));
    }
    Ok(ModuleSource::new(name, signatures).standard_wgsl(text))
}

impl EntryInfo {
    /// The signature that [`module`] derives, but with a buffer for every uniform. A caller whose
    /// uniforms are always in buffers then needs no second build of the kernel.
    pub fn signature_with_uniform_buffers(&self) -> Signature {
        signature(self, true)
    }
}

fn signature(entry: &EntryInfo, has_uniform_buffers: bool) -> Signature {
    let add = |signature, binding| with_binding(signature, binding, has_uniform_buffers);
    let signature = entry.bindings.iter().fold(Signature::new(&entry.name), add);
    entry.group_size.into_iter().fold(signature, Signature::group_size_3d)
}

fn with_binding(signature: Signature, binding: &BindingInfo, is_buffer: bool) -> Signature {
    let BindingInfo { name, layout, fixed_size, .. } = binding;
    let access = if binding.is_written { Access::ReadWrite } else { Access::Read };
    let of_size = |size: u32| Element::made_of(size as usize, layout.scalars().map(core_scalar));
    match (binding.space, layout) {
        (Space::Storage, Layout::Array { count: None, stride, .. }) => {
            signature.buffer(name, of_size(*stride), access)
        }
        (Space::Storage, _) => signature.block(name, of_size(*fixed_size), access),
        (Space::Uniform, _) if is_buffer => signature.block(name, of_size(*fixed_size), access),
        _ => signature.uniform(name, of_size(*fixed_size).padded_from(layout.data_end() as usize)),
    }
}

fn core_scalar(scalar: Scalar) -> hal_core::backend::Scalar {
    use hal_core::backend::Scalar as Core;
    match scalar {
        // Rust holds all of these as `u16`.
        Scalar::F16 | Scalar::I16 | Scalar::U16 => Core::F16,
        Scalar::F32 => Core::F32,
        Scalar::I32 => Core::I32,
        Scalar::U32 | Scalar::Bool => Core::U32,
        Scalar::F64 => Core::F64,
        Scalar::I64 => Core::I64,
        Scalar::U64 => Core::U64,
    }
}
