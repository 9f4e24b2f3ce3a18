//! Random programs against the sequential model.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use hal_core::{DeviceHandle, MemoryKind, ModuleHandle};

use crate::case::cases;
use crate::random::{Failing, KERNELS, Program, Scale, check, generate};
use crate::support::{Context, expect_eq, skip};

cases! { "random";
    programs_match_the_model: Sequential;
}

fn programs_match_the_model(cx: &Context) -> Result<()> {
    if cx.options.programs == 0 {
        return skip("no programs were asked for");
    }
    let (device, options) = (cx.fresh()?, &cx.options);
    let kernels = cx.source_with(KERNELS).ok().map(|source| device.load(&source)).transpose()?;
    let programs = if cx.is_repeat { options.programs.div_ceil(8) } else { options.programs };
    let live =
        || [MemoryKind::Device, MemoryKind::Pinned].map(|kind| device.memory_stats(kind).live);
    let live_before = live();
    for seed in (0..programs as u64).map(|index| options.seed.wrapping_add(index)) {
        cx.progress_in(format_args!("the program of seed {seed}"));
        let scale = if seed % 4 == 0 && !options.light { Scale::Large } else { Scale::Small };
        let program = generate(seed, scale, kernels.is_some());
        if let Err(failure) = check(&program, &device, kernels.as_ref()) {
            let Failing { program, failure } =
                shrink(cx, &device, kernels.as_ref(), Failing { program, failure });
            let light = if options.light { " --light" } else { "" };
            bail!("{failure:#}\n{program}Repeat with `--seed {seed} --programs 1{light}`.");
        }
        expect_eq(format_args!("the live bytes after seed {seed}"), live_before, live())?;
    }
    Ok(())
}

fn shrink(
    cx: &Context,
    device: &DeviceHandle,
    kernels: Option<&ModuleHandle>,
    failing: Failing<anyhow::Error>,
) -> Failing<anyhow::Error> {
    /// A race does not show in every run.
    const TRIES: usize = 8;
    const PATIENCE: Duration = Duration::from_secs(60);
    let start = Instant::now();
    failing.shrink(|program: &Program| {
        cx.progress();
        // On a lost device everything fails, which would shrink the cause away.
        let tries = (0..TRIES).take_while(|_| start.elapsed() < PATIENCE && !device.is_lost());
        tries.filter_map(|_| check(program, device, kernels).err()).next()
    })
}
