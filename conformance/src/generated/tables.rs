//! Modules with many kernels or many constants.

use hal_core::{Format, ModuleSource, Result, Signature};
use hal_host::Kernels;

use super::digest::{DIGEST_WORDS, digest_statements, digests};
use super::{Dialect, Translations};

/// The kinds of marking kernel. With three, kernels that are a power of two apart always differ.
pub(crate) const MARKS: usize = 3;

/// The kernels `mark0`, `mark1` and so on. Each writes its number modulo [`MARKS`] to `out[0]`.
pub(crate) fn marking_kernels(dialect: Dialect, count: usize) -> ModuleSource {
    let signature =
        |number| Signature::new(format!("mark{number}")).write::<u32>("out").group_size(1);
    let source = ModuleSource::new("marks", (0..count).map(signature));
    // SAFETY: each kernel checks that the output has an element.
    unsafe { marks(count).add_to(source, dialect) }
}

/// Gives the first `count` kernels of a module, which are declared as those above are, such code.
pub(crate) fn with_own_marks(source: ModuleSource, dialect: Dialect, count: usize) -> ModuleSource {
    let names: Vec<_> = (0..count).map(|number| format!("mark{number}")).collect();
    let (names, code): (Vec<&str>, _) = (names.iter().map(String::as_str).collect(), marks(count));
    match dialect {
        Dialect::Rust => source.code(code.rust),
        // SAFETY: each kernel checks that the output has an element.
        Dialect::OpenClC => unsafe { source.opencl_c_for(&names, &code.opencl_c) },
        // SAFETY: the emulator checks every access of its built-in kernels.
        Dialect::Emulator => unsafe {
            source.unchecked_code_for(&names, Format::ASCEND_BINARY, code.binary().as_bytes())
        },
        Dialect::Wgsl | Dialect::WgslOnHost => source,
    }
}

fn marks(count: usize) -> Translations {
    let mut code = Translations {
        rust: Kernels::new(),
        opencl_c: String::new(),
        wgsl: "var<storage, read_write> out: array<u32>;\n".into(),
        emulator: String::new(),
    };
    for number in 0..count {
        let (name, mark) = (format!("mark{number}"), (number % MARKS) as u32);
        code.rust = code.rust.with(&name, move |mut call| {
            call.output::<u32>()?.first_mut().into_iter().for_each(|out| *out = mark);
            Ok(())
        });
        code.opencl_c += &format!(
            "kernel void {name}(global uint *out, HAL_LAUNCH) {{
                HAL_BEGIN({name});
                if (HAL_INDEX(0) == 0 && HAL_LEN(out) > 0) out[0] = {mark};
            }}\n"
        );
        code.wgsl += &format!("@compute @workgroup_size(1) fn {name}() {{ out[0] = {mark}; }}\n");
        code.emulator += &format!("kernel {name} builtin=suite.mark{mark}\n");
    }
    code
}

/// The kernel `constants`, whose item 0 writes the digests of `values`. Each is a constant.
pub(crate) fn constant_table(dialect: Dialect, values: &[u32]) -> ModuleSource {
    // Padded, since the emulator's kernel gets the constants in the order of their names.
    let names: Vec<_> = (0..values.len()).map(|index| format!("WORD_{index:06}")).collect();
    let source = ModuleSource::new("constants", [Signature::new("constants").write::<u32>("out")]);
    let source = (names.iter().zip(values))
        .fold(source, |source, (name, value)| source.constant(name, *value));
    let (stores, count) = (digest_statements(&names), names.len().div_ceil(DIGEST_WORDS));
    let code = Translations {
        rust: Kernels::new().with("constants", move |mut call| {
            let words = names.iter().map(|name| call.constant(name)).collect::<Result<Vec<_>>>()?;
            let pairs = call.output::<u32>()?.iter_mut().zip(digests(&words));
            pairs.for_each(|(out, digest)| *out = digest);
            Ok(())
        }),
        opencl_c: format!(
            "kernel void constants(global uint *out, HAL_LAUNCH) {{
                HAL_BEGIN(constants);
                if (HAL_INDEX(0) != 0 || HAL_LEN(out) < {count}) return;
                uint sum;
                {stores}
            }}"
        ),
        wgsl: format!(
            "var<storage, read_write> out: array<u32>;

            @compute @workgroup_size(GROUP_SIZE)
            fn constants(@builtin(global_invocation_id) id: vec3u) {{
                if id.x != 0 {{ return; }}
                var sum: u32;
                {stores}
            }}"
        ),
        emulator: "kernel constants builtin=suite.constants".into(),
    };
    // SAFETY: the kernel checks the output's length first.
    unsafe { code.add_to(source, dialect) }
}
