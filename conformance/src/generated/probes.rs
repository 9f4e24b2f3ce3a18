//! Kernels that look at the far end of a grid, at all of the shared memory, and at atomics.
//! `docs/suite-kernels.md` says what each does.

use hal_core::{ModuleSource, Result, Signature};
use hal_host::{Call, Kernels};

use super::{Dialect, Translations};

pub(crate) fn probes(dialect: Dialect) -> ModuleSource {
    let signatures = [
        Signature::new("last_item").read_write::<u32>("out"),
        (Signature::new("reverse_shared").write::<u32>("out").read::<u32>("data"))
            .value::<u32>("words")
            .shared_memory(),
        Signature::new("histogram").read_write::<u32>("bins").read::<u32>("data"),
    ];
    let builtin = |kernel: &Signature| format!("kernel {0} builtin=suite.{0}\n", kernel.name());
    let code = Translations {
        rust: (Kernels::new().with("last_item", last_item))
            .with("reverse_shared", reverse_shared)
            .with("histogram", histogram),
        opencl_c: include_str!("../../kernels/probes.cl").into(),
        wgsl: include_str!("../../kernels/probes.wgsl").into(),
        emulator: signatures.iter().map(builtin).collect(),
    };
    // SAFETY: every kernel in that file checks each index against its buffer's length.
    unsafe { code.add_to(ModuleSource::new("probes", signatures), dialect) }
}

fn last_item(mut call: Call<'_>) -> Result<()> {
    let Some(out) = call.output::<u32>()?.first_chunk_mut::<10>() else { return Ok(()) };
    for axis in 0..3 {
        let size = call.group_size()[axis];
        let items = call.items()[axis].min(call.groups()[axis].saturating_mul(size));
        let index = (items as u64).wrapping_sub(1);
        out[3 * axis..][..3].copy_from_slice(&[index as u32, (index >> 32) as u32, size as u32]);
    }
    out[9] = out[9].wrapping_add(1);
    Ok(())
}

fn reverse_shared(mut call: Call<'_>) -> Result<()> {
    let (out, data) = (call.output::<u32>()?, call.input::<u32>()?);
    let words = call.value::<u32>()? as usize;
    if (1..=call.shared_bytes() / 4).contains(&words) {
        let parts = out.chunks_exact_mut(words).zip(data.chunks_exact(words));
        for (out, data) in parts.take(call.groups()[0]) {
            out.copy_from_slice(data);
            out.reverse();
        }
    }
    Ok(())
}

fn histogram(mut call: Call<'_>) -> Result<()> {
    let (bins, data) = (call.output::<u32>()?, call.input::<u32>()?);
    for &value in data.iter().take(call.items()[0]) {
        if let Some(bin) = (value as usize).checked_rem(bins.len()) {
            bins[bin] = bins[bin].wrapping_add(value);
        }
    }
    Ok(())
}
