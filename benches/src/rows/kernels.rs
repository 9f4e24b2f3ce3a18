//! The rows about WGSL kernels.

use hal_host::Host;
use hal_opencl::OpenCl;
use hal_wgpu::Wgpu;

use super::{Method, Row};
use crate::baseline::{opencl, wgpu};
use crate::layer::step::Layers;
use crate::layer::{self, Launcher, Pattern, heap, wgsl};
use crate::measure::contest;
use crate::shaders::SHADERS;
use crate::survey::{Comparison, Side, Summary, cores};
use crate::work::growth::Shape;
use crate::work::launch::chain;
use crate::work::step::Scalars::AllNew;
use crate::work::step::steps;

/// The shaders that have a target against plain Rust.
const AGAINST_RUST: [(&str, f64); 8] = [
    ("saxpy", 1.5),
    ("gelu", 1.5),
    ("softmax", 1.5),
    ("matmul_tiled", 1.5),
    ("matmul_vec4", 1.5),
    ("matvec_q4", 1.5),
    ("histogram", 3.0),
    ("mandelbrot", 1.5),
];

const BOUND_BY_ARITHMETIC: [&str; 6] =
    ["matmul_tiled", "matmul_vec4", "mandelbrot", "attention", "matmul_registers", "nbody"];

pub(super) fn all() -> Vec<Row> {
    [on_the_host(), on_drivers(), compiling(), launches()].into_iter().flatten().collect()
}

fn compare(
    name: &str,
    work: &str,
    (target, baseline): (f64, &'static str),
    comparison: Comparison,
) -> Row {
    let method = Method::Compare(comparison);
    Row { name: name.into(), work: work.into(), baseline, target, method }
}

fn mean(sides: [Side; 2]) -> Comparison {
    let shaders = SHADERS.iter().map(|shader| shader.code.name).collect();
    Comparison { sides, shaders, summary: Summary::GeometricMean }
}

fn worst(sides: [Side; 2]) -> Comparison {
    Comparison { summary: Summary::Worst, ..mean(sides) }
}

fn on_the_host() -> Vec<Row> {
    const LAVAPIPE: &str = "wgpu on lavapipe";
    let (work, sides) = ("Host, mean", [Side::Host, Side::Lavapipe]);
    let mut rows = vec![
        compare("kernel-lavapipe", work, (0.2, LAVAPIPE), mean(sides)),
        compare("kernel-lavapipe-worst", "Host, worst", (1.0 / 0.9, LAVAPIPE), worst(sides)),
        compare("kernel-pocl", work, (1.0 / 3.0, "PoCL"), mean([Side::Host, Side::Pocl])),
        compare("kernel-intel", work, (0.5, "Intel's runtime"), mean([Side::Host, Side::Intel])),
    ];
    rows.extend(AGAINST_RUST.map(|(shader, target)| {
        let alone = Comparison { shaders: vec![shader], ..mean([Side::Host1, Side::Rust]) };
        let (name, work) = (format!("kernel-rust-{shader}"), format!("Host, one thread, {shader}"));
        compare(&name, &work, (target, "plain Rust"), alone)
    }));
    let two = if cores() == 2 { Side::Host } else { Side::Host2 };
    let scaling = Comparison { shaders: BOUND_BY_ARITHMETIC.into(), ..mean([two, Side::Host1]) };
    let work = "Host, two threads on arithmetic, mean";
    rows.push(compare("kernel-threads", work, (1.0 / 1.7, "one thread"), scaling));
    rows
}

fn on_drivers() -> Vec<Row> {
    const BY_HAND: &str = "hand-written";
    let runtimes =
        [("PoCL", [Side::PoclWgsl, Side::Pocl]), ("Intel", [Side::IntelWgsl, Side::Intel])];
    let mut rows = Vec::new();
    for (title, sides) in runtimes {
        let name = format!("kernel-generated-{}", title.to_lowercase());
        let work = |summary| format!("Generated OpenCL C on {title}, {summary}");
        rows.push(compare(&name, &work("mean"), (1.1, BY_HAND), mean(sides)));
        rows.push(compare(&(name + "-worst"), &work("worst"), (1.5, BY_HAND), worst(sides)));
    }
    let checked = mean([Side::Wgpu, Side::Lavapipe]);
    rows.push(compare("kernel-wgpu", "wgpu through the layer, mean", (1.1, "raw wgpu"), checked));
    let trusted = mean([Side::WgpuTrusted, Side::LavapipeUnchecked]);
    let work = "Trusted code on wgpu, mean";
    rows.push(compare("kernel-trusted", work, (1.05, "raw wgpu, unchecked"), trusted));
    rows
}

fn compiling() -> Vec<Row> {
    let against_lavapipe = |side| mean([side, Side::LavapipeBuild]);
    let (host, wgpu) = (against_lavapipe(Side::HostBuild), against_lavapipe(Side::WgpuBuild));
    let mut rows = vec![
        compare("compile-wgpu", "Compiling for wgpu, mean", (1.2, "raw wgpu"), wgpu),
        compare("compile-host", "Compiling for the host, mean", (0.2, "wgpu on lavapipe"), host),
    ];
    let shapes = [
        ("loads", Shape::Loads),
        ("branches", Shape::Branches),
        ("functions", Shape::Functions),
        ("barriers", Shape::Barriers),
    ];
    rows.extend(shapes.map(|(name, shape)| {
        let work = format!("Host, compiling a byte of 200 kB of {name}");
        Row::new(format!("compile-growth-{name}"), work, (1.5, "of 20 kB"), move |plan| {
            // These are the longest turns of all, so they are fewer, and far smaller in a quick run.
            let shader = |bytes| shape.generate(plan.scale(plan.scale(bytes)));
            let side = |bytes| wgsl::builds(layer::open(&Host)?, shader(bytes));
            let mut turns = plan.for_shaders();
            turns.rounds = turns.rounds.div_ceil(3);
            contest(turns, side(200_000)?, side(20_000)?)
        })
    }));
    rows
}

fn launches() -> Vec<Row> {
    vec![
        Row::new("wgsl-launch", "Tiny WGSL launch, host", (1.5, "Rust kernel"), |plan| {
            let ours = Launcher::of_wgsl(&layer::open(&Host)?)?;
            let baseline = Launcher::new(&layer::open(&Host)?, Pattern::OneStream)?;
            contest(plan, chain(plan, ours), chain(plan, baseline))
        }),
        Row::new("wgsl-heap", "Its heap allocations beyond Rust's", (0.0, "launches"), |_| {
            heap::wgsl_allocations()
        }),
        Row::new("step-opencl", "A model's step, OpenCL", (1.1, "ocl-core, prepared"), |plan| {
            let ours = steps(plan, Layers::new(&layer::open(&OpenCl)?, AllNew)?);
            contest(plan, ours, steps(plan, opencl::step::Layers::new(AllNew)?))
        }),
        Row::new("step-wgpu", "A model's step, wgpu", (1.1, "one wgpu pass, prepared"), |plan| {
            let device = layer::open(&Wgpu)?;
            let baseline = steps(plan, wgpu::step::Layers::new(device.info(), AllNew)?);
            contest(plan, steps(plan, Layers::new(&device, AllNew)?), baseline)
        }),
    ]
}
