//! The kernels: one shader for every backend, and tuned code for its matrix products.

#[cfg(feature = "acl")]
mod ascend;
mod host;
mod simd;

use std::sync::LazyLock;

use hal_runtime::{ModuleSource, Result};

/// How a file stores floats. The shader knows these by their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Encoding {
    F32 = 0,
    F16 = 1,
    Bf16 = 2,
}

/// The shader alone. Its text gives the signatures, but for what WGSL cannot say.
pub(super) fn portable() -> Result<ModuleSource> {
    let mut source = hal_runtime::wgsl("gpt2.wgsl", include_str!("gpt2.wgsl"))?;
    for kernel in ["unpack", "unpack_transposed", "add", "layer_norm", "score", "attend"] {
        source = source.refine(kernel, |signature| signature.write_only("out"));
    }
    for kernel in ["matvec", "matmul"] {
        source = source.refine(kernel, |signature| {
            signature.write_only("out").optional_named("bias").optional_named("residual")
        });
    }
    Ok(source.refine("choose", |signature| signature.write_only("choice")))
}

/// The shader, with Rust for the host's matrix products and aclnn for Ascend's, and for its
/// lookups.
pub(super) fn tuned() -> Result<ModuleSource> {
    // A device builds tuned code once only for clones of one source.
    static SOURCE: LazyLock<Result<ModuleSource>> = LazyLock::new(|| {
        let source = portable()?.code(host::kernels());
        #[cfg(feature = "acl")]
        let source = ascend::add_to(source);
        Ok(source)
    });
    SOURCE.clone()
}
