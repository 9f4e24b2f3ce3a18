//! Arithmetic in the types that only some devices have.

use hal_core::{Feature, ModuleSource, Pod, Signature};
use hal_host::Kernels;
use half::{bf16, f16};

use super::{Dialect, Translations};

/// A type that kernels have if the device claims its feature.
pub(crate) trait Number {
    const FEATURE: Feature;
    /// Its names in OpenCL C and in WGSL, if those languages have it.
    const NAMES: Option<[&str; 2]>;
    /// The element of a buffer that holds such numbers.
    type Stored: Pod;

    /// `y * x + x`.
    fn multiply_add(y: Self::Stored, x: Self::Stored) -> Self::Stored;
}

macro_rules! short_float {
    ($type:ident, $feature:ident, $names:expr) => {
        impl Number for $type {
            const FEATURE: Feature = Feature::$feature;
            const NAMES: Option<[&str; 2]> = $names;
            type Stored = u16;

            fn multiply_add(y: u16, x: u16) -> u16 {
                let [y, x] = [y, x].map(Self::from_bits);
                (y * x + x).to_bits()
            }
        }
    };
}
short_float!(f16, F16, Some(["half", "f16"]));
short_float!(bf16, Bf16, None);

impl Number for f64 {
    const FEATURE: Feature = Feature::F64;
    const NAMES: Option<[&str; 2]> = Some(["double", "f64"]);
    type Stored = Self;

    fn multiply_add(y: Self, x: Self) -> Self {
        y * x + x
    }
}

impl Number for i64 {
    const FEATURE: Feature = Feature::I64;
    const NAMES: Option<[&str; 2]> = Some(["long", "i64"]);
    type Stored = Self;

    fn multiply_add(y: Self, x: Self) -> Self {
        y.wrapping_mul(x).wrapping_add(x)
    }
}

/// The kernel `multiply_add`, which sets `y[i]` to `y[i] * x[i] + x[i]`. There is none if the
/// dialect lacks the type.
pub(crate) fn multiply_add<N: Number>(dialect: Dialect) -> Option<ModuleSource> {
    let [c_type, wgsl_type] = N::NAMES.or((!dialect.is_compiled()).then_some([""; 2]))?;
    let directive = match N::FEATURE {
        Feature::F16 => "enable f16;",
        Feature::F64 => "enable wgpu_f64;",
        _ => "",
    };
    let code = Translations {
        rust: Kernels::new().with("multiply_add", |mut call| {
            let (y, x) = (call.output::<N::Stored>()?, call.input::<N::Stored>()?);
            let pairs = y.iter_mut().zip(x).take(call.items()[0]);
            pairs.for_each(|(y, x)| *y = N::multiply_add(*y, *x));
            Ok(())
        }),
        opencl_c: format!(
            "kernel void multiply_add(global {c_type} *y, global const {c_type} *x, HAL_LAUNCH) {{
                HAL_BEGIN(multiply_add);
                ulong i = HAL_INDEX(0);
                if (i < HAL_ITEMS(0) && i < HAL_LEN(y) && i < HAL_LEN(x)) y[i] = y[i] * x[i] + x[i];
            }}"
        ),
        wgsl: format!(
            "{directive}
            var<storage, read_write> y: array<{wgsl_type}>;
            var<storage> x: array<{wgsl_type}>;

            @compute @workgroup_size(GROUP_SIZE)
            fn multiply_add(@builtin(global_invocation_id) id: vec3u) {{
                if id.x < min(item_count().x, min(arrayLength(&y), arrayLength(&x))) {{
                    y[id.x] = y[id.x] * x[id.x] + x[id.x];
                }}
            }}"
        ),
        emulator: format!("kernel multiply_add builtin=suite.multiply_add_{}", N::FEATURE),
    };
    let signature =
        Signature::new("multiply_add").read_write::<N::Stored>("y").read::<N::Stored>("x");
    // SAFETY: the kernel checks its index against both lengths.
    Some(unsafe { code.add_to(ModuleSource::new("numbers", [signature]), dialect) })
}
