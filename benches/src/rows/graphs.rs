//! The rows about recording and replaying graphs.

use hal_host::Host;
use hal_opencl::OpenCl;
use hal_wgpu::Wgpu;

use super::Row;
use crate::baseline::{opencl, wgpu};
use crate::layer::own_cost::{self, Inputs};
use crate::layer::step::{Layers, Replayed};
use crate::layer::{self, heap, recording};
use crate::measure::contest;
use crate::work::allocation::TRACES;
use crate::work::launch;
use crate::work::lifetimes::Lifetimes;
use crate::work::step::Scalars::OneNew;
use crate::work::step::steps;

pub(super) fn all() -> Vec<Row> {
    [own_costs(), replays(), memory(), recordings()].into_iter().flatten().collect()
}

fn own_costs() -> Vec<Row> {
    let row = |name, work, inputs| {
        Row::new(name, work, (0.25, "of a launch"), move |plan| {
            let baseline = own_cost::launches(plan, launch::batch(plan))?;
            contest(plan, own_cost::replays(plan, inputs)?, baseline)
        })
    };
    vec![
        row("graph-own-cost", "Own cost of a replayed launch", Inputs::Same),
        row("graph-own-cost-weights", "Own cost, with weights for each", Inputs::Own),
        Row::new("graph-own-cost-heap", "Heap allocations in replays", (0.0, "launches"), |_| {
            heap::replay_allocations()
        }),
    ]
}

fn replays() -> Vec<Row> {
    let work = |backend| format!("A replayed step, {backend}");
    vec![
        Row::new("graph-opencl", work("OpenCL"), (1.03, "ocl-core, prepared"), |plan| {
            let ours = steps(plan, Replayed::new(&layer::open(&OpenCl)?)?);
            contest(plan, ours, steps(plan, opencl::step::Layers::new(OneNew)?))
        }),
        Row::new("graph-wgpu", work("wgpu"), (1.03, "one wgpu pass, prepared"), |plan| {
            let device = layer::open(&Wgpu)?;
            let baseline = steps(plan, wgpu::step::Layers::new(device.info(), OneNew)?);
            contest(plan, steps(plan, Replayed::new(&device)?), baseline)
        }),
        Row::new("graph-host", work("host"), (1.0 / 3.0, "launches one by one"), |plan| {
            let ours = steps(plan, Replayed::new(&layer::open(&Host)?)?);
            contest(plan, ours, steps(plan, Layers::new(&layer::open(&Host)?, OneNew)?))
        }),
    ]
}

fn memory() -> Vec<Row> {
    let row = |(index, trace)| {
        let work = format!("Bytes for temporaries, {trace}");
        Row::new(format!("graph-memory-{trace}"), work, (1.03, "peak live bytes"), move |_| {
            recording::memory(Lifetimes::of_trace(index)?)
        })
    };
    TRACES.into_iter().enumerate().map(row).collect()
}

fn recordings() -> Vec<Row> {
    let row = |name, work, live: fn(usize) -> usize| {
        Row::new(name, work, (1.5, "1,000 commands"), move |plan| {
            // Each buffer has two commands.
            let [many, few] = [10_000, 1000].map(|commands| plan.scale(commands) / 2);
            let side = |buffers| recording::recordings(Lifetimes::random(buffers, live(buffers)));
            contest(plan, side(many)?, side(few)?)
        })
    };
    vec![
        row("graph-record", "Recording 10,000 commands, 16 temporaries alive", |_| 16),
        row("graph-record-crowded", "Recording 10,000 commands, half alive", |all| all / 2),
    ]
}
