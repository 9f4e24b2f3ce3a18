//! The rows about launches, transfers and allocation.

use anyhow::Result;
use hal_core::{Backend, DeviceHandle, MemoryKind};
use hal_host::Host;
use hal_opencl::OpenCl;
use hal_wgpu::Wgpu;

use super::Row;
use crate::baseline::{cubecl, memcpy, opencl, wgpu};
use crate::layer::{self, Launcher, Pattern, ascend, c_interface, heap, own_cost};
use crate::measure::{Figures, Plan, Trial, contest};
use crate::null;
use crate::work::allocation::{self, Script, TRACES};
use crate::work::launch::{self, chain, round_trips};
use crate::work::transfer::{self, Leg, transfers};

pub(super) fn all() -> Vec<Row> {
    let groups = [
        launches(),
        trips(),
        copies(),
        allocations(),
        caches(),
        dependencies(),
        scaling(),
        counts(),
    ];
    groups.into_iter().flatten().collect()
}

fn our_chain(plan: Plan, device: &DeviceHandle, pattern: Pattern) -> Result<Trial> {
    Ok(chain(plan, Launcher::new(device, pattern)?))
}

fn against_raw_launch(plan: Plan, ours: Trial) -> Result<Figures> {
    layer::open(&OpenCl)?;
    contest(plan, ours, chain(plan, opencl::Launcher::one_queue()?))
}

fn against_cubecl_launch(plan: Plan, pattern: Pattern) -> Result<Figures> {
    let device = layer::open(&Wgpu)?;
    let baseline = cubecl::launches(plan, pattern == Pattern::FreshOutput)?;
    contest(plan, our_chain(plan, &device, pattern)?, baseline)
}

fn launches() -> Vec<Row> {
    const RAW: &str = "ocl-core launch";
    let tiny = |backend: &'static dyn Backend| {
        move |plan| {
            against_raw_launch(plan, our_chain(plan, &layer::open(backend)?, Pattern::OneStream)?)
        }
    };
    vec![
        Row::new("launch-own-cost", "Own cost of a launch", (0.05, RAW), |plan| {
            against_raw_launch(plan, own_cost::launches(plan, launch::batch(plan))?)
        }),
        Row::new("launch-c", "Own cost of a launch from C", (1.15, "the Rust call"), |plan| {
            let rust = own_cost::launches(plan, launch::batch(plan))?;
            contest(plan, c_interface::launches(plan)?, rust)
        }),
        Row::new("launch-opencl", "Tiny launch, OpenCL", (1.10, RAW), tiny(&OpenCl)),
        Row::new("launch-wgpu-raw", "Tiny launch, wgpu", (1.25, "one wgpu pass"), |plan| {
            let device = layer::open(&Wgpu)?;
            let baseline = chain(plan, wgpu::Launcher::new(device.info())?);
            contest(plan, our_chain(plan, &device, Pattern::OneStream)?, baseline)
        }),
        Row::new("launch-host", "Tiny launch, host", (0.2, RAW), tiny(&Host)),
    ]
}

fn trips() -> Vec<Row> {
    fn run(plan: Plan, device: &DeviceHandle, baseline: Trial) -> Result<Figures> {
        contest(plan, round_trips(plan, Launcher::new(device, Pattern::OneStream)?), baseline)
    }
    let work = |backend| format!("Write 256 B, launch, read, {backend}");
    vec![
        Row::new("round-trip-opencl", work("OpenCL"), (1.15, "ocl-core"), |plan| {
            run(plan, &layer::open(&OpenCl)?, round_trips(plan, opencl::Launcher::one_queue()?))
        }),
        Row::new("round-trip-wgpu", work("wgpu"), (1.15, "wgpu, reused staging"), |plan| {
            let device = layer::open(&Wgpu)?;
            run(plan, &device, round_trips(plan, wgpu::Launcher::new(device.info())?))
        }),
    ]
}

fn copies() -> Vec<Row> {
    type Baseline = fn(Plan, Leg, &DeviceHandle) -> Result<Trial>;
    let backends: [(&'static dyn Backend, _, _, Baseline); 3] = [
        (&OpenCl, "OpenCL", (1.0 / 0.95, "ocl-core"), |plan, leg, _| {
            Ok(transfers(plan, leg, opencl::Buffers::new(transfer::size(plan))?))
        }),
        (&Wgpu, "wgpu", (1.0 / 0.9, "wgpu, reused staging"), |plan, leg, device| {
            Ok(transfers(plan, leg, wgpu::Buffers::new(device.info(), transfer::size(plan))?))
        }),
        (&Host, "host", (1.0 / 0.95, "memcpy"), |plan, leg, _| {
            Ok(transfers(plan, leg, memcpy::Buffers::new(transfer::size(plan))))
        }),
    ];
    let legs = [(Leg::Upload, "Upload"), (Leg::Download, "Download"), (Leg::Copy, "Copy")];
    let mut rows = Vec::new();
    for (backend, title, target, baseline) in backends {
        for (leg, verb) in legs {
            let name = format!("{verb}-{title}").to_lowercase();
            rows.push(Row::new(name, format!("{verb} 64 MiB, {title}"), target, move |plan| {
                let device = layer::open(backend)?;
                let ours =
                    transfers(plan, leg, layer::Buffers::new(&device, transfer::size(plan))?);
                contest(plan, ours, baseline(plan, leg, &device)?)
            }));
        }
    }
    rows
}

pub(super) fn against_cubecl() -> Vec<Row> {
    fn run(plan: Plan, device: &DeviceHandle, script: Script) -> Result<Figures> {
        let baseline = cubecl::allocations(script.clone())?;
        contest(plan, allocation::play(script, device.stream()?), baseline)
    }
    let work = |sizes| format!("Allocate and drop, {sizes}");
    let mut rows = vec![
        Row::new("launch-wgpu-cubecl", "Tiny launch, wgpu", (1.0 / 3.0, "CubeCL"), |plan| {
            against_cubecl_launch(plan, Pattern::OneStream)
        }),
        Row::new(
            "launch-fresh-cubecl",
            "Tiny launch with a fresh output, wgpu",
            (0.5, "CubeCL"),
            |plan| against_cubecl_launch(plan, Pattern::FreshOutput),
        ),
        Row::new("alloc-repeated-cubecl", work("one size"), (0.125, "CubeCL"), |plan| {
            run(plan, &layer::open(&Wgpu)?, Script::repeated(plan))
        }),
    ];
    rows.extend(TRACES.map(|trace| {
        Row::new(format!("alloc-{trace}-cubecl"), work(trace), (1.0 / 3.0, "CubeCL"), move |plan| {
            let device = layer::open(&Wgpu)?;
            // CubeCL cannot allocate more than it can bind.
            run(plan, &device, Script::trace(plan, trace, device.limits().max_binding)?)
        })
    }));
    rows
}

fn allocations() -> Vec<Row> {
    let work = |sizes| format!("Allocate and drop, {sizes}");
    let crowded = Row::new("alloc-crowded", work("100,000 live"), (2.0, "100 live"), |plan| {
        let among = |live| allocation::play_in_crowd(plan, live, null::open()?.stream()?);
        contest(plan, among(plan.scale(100_000))?, among(100)?)
    });
    let turnover =
        Row::new("alloc-turnover", work("oldest of 100,000"), (2.0, "100 live"), |plan| {
            let among = |live| allocation::turn_over(plan, live, null::open()?.stream()?);
            contest(plan, among(plan.scale(100_000))?, among(100)?)
        });
    vec![crowded, turnover]
}

/// What each of the two caches above the free lists saves.
fn caches() -> Vec<Row> {
    /// A stream with an allocator of its own keeps no buffers, even if that is the device's pool.
    fn without_stream_cache(script: Script) -> Result<Trial> {
        let stream = null::open()?.stream()?;
        stream.set_allocator(Some(stream.device().pool(MemoryKind::Device)?))?;
        Ok(allocation::play(script, stream))
    }
    vec![
        Row::new(
            "cache-stream",
            "One size, with the stream's cache",
            (0.6, "without it"),
            |plan| {
                let ours = allocation::play(Script::repeated(plan), null::open()?.stream()?);
                contest(plan, ours, without_stream_cache(Script::repeated(plan))?)
            },
        ),
        Row::new(
            "cache-thread",
            "40 sizes, with the thread's cache",
            (0.6, "without it"),
            |plan| {
                // Sizes above 64 KiB pass the cache by, and take the same path through the free lists.
                let from = |smallest| without_stream_cache(Script::recurring(plan, smallest));
                contest(plan, from(256)?, from(65 << 10)?)
            },
        ),
    ]
}

fn dependencies() -> Vec<Row> {
    let row = |name, work, pattern| {
        Row::new(name, work, (1.25, "ocl-core marker and barrier"), move |plan| {
            let ours = our_chain(plan, &layer::open(&OpenCl)?, pattern)?;
            contest(plan, ours, chain(plan, opencl::Launcher::two_queues()?))
        })
    };
    vec![
        row("dependency-tracked", "Launch behind another stream's output", Pattern::TwoStreams),
        row("dependency-event", "Launch behind another stream's event", Pattern::TwoStreamsByEvent),
    ]
}

fn scaling() -> Vec<Row> {
    let row =
        |name, work, target, [many, few]: [usize; 2], side: fn(Plan, usize) -> Result<Trial>| {
            Row::new(name, work, target, move |plan| {
                contest(plan, side(plan, many)?, side(plan, few)?)
            })
        };
    vec![
        row(
            "scale-threads",
            "Two threads allocate and launch",
            (1.3, "one thread"),
            [2, 1],
            own_cost::threads,
        ),
        row("scale-streams", "100 streams", (1.5, "10 streams"), [100, 10], |plan, streams| {
            own_cost::streams(plan, streams, false)
        }),
        row(
            "scale-shared-input",
            "100 streams that read one buffer",
            (1.5, "10 streams"),
            [100, 10],
            |plan, streams| own_cost::streams(plan, streams, true),
        ),
        row(
            "scale-views",
            "1,000 views of one buffer",
            (1.5, "100 views"),
            [1000, 100],
            own_cost::views,
        ),
        row(
            "scale-queue",
            "10,000 launches before a wait",
            (1.5, "1,000 launches"),
            [10_000, 1000],
            own_cost::launches,
        ),
    ]
}

fn counts() -> Vec<Row> {
    vec![
        Row::new("count-heap", "Heap allocations in warm launches", (0.0, "launches"), |_| {
            heap::allocations()
        }),
        Row::new("count-acl-launches", "ACL launches, emulator", (1.0, "launches"), |_| {
            ascend::launches()
        }),
        Row::new("count-acl-events", "ACL events, emulator", (1.0, "half queues"), |_| {
            ascend::events()
        }),
    ]
}
