//! Building modules, their constants and their variables.

use anyhow::{Result, ensure};
use hal_core::{
    CodePath, DeviceHandle, ErrorKind, Feature, Format, Grid, ModuleHandle, ModuleSource, Signature,
};

use super::launch::add_one;
use crate::case::cases;
use crate::support::{Arena, Context, expect_eq, expect_error, expect_same, on_threads, skip};

cases! { "module";
    compile_error_has_a_log: Compile;
    missing_kernel: Compile;
    constants: Constants;
    built_on_many_threads: Constants, AnyThread;
    built_again_after_eviction: Constants;
    variable_is_shared_with_copies: Variables;
    each_load_has_its_own_variables: Variables;
    variable_outlives_its_module: Variables, DropInFlight;
}

/// A module whose code, on the case's code path, is not code at all.
pub(super) fn broken_source(cx: &Context) -> Result<ModuleSource> {
    const NONSENSE: &str = "this is no kernel (";
    cx.source()?;
    let source = ModuleSource::new("broken", [Signature::new("add_one").read_write::<u32>("data")]);
    if cx.code_path() != CodePath::Native {
        return cx.on_this_path(source.wgsl(NONSENSE));
    }
    Ok(match cx.device.formats()[0] {
        Format::RUST => source.code(hal_host::Kernels::new()),
        Format::WGSL => source.wgsl(NONSENSE),
        // SAFETY: nothing of this module is ever launched.
        format => unsafe { source.unchecked_code(format, NONSENSE.as_bytes()) },
    })
}

fn expect_compile_error(cx: &Context, source: &ModuleSource) -> Result<()> {
    let error = expect_error(source.name(), ErrorKind::Compile, cx.device.load(source))?;
    ensure!(
        error.log().is_some_and(|log| !log.trim().is_empty()),
        "expected a log, found only: {error}"
    );
    add_one(cx, &mut Arena::new(&cx.device, 400)?, 0, 100)
}

fn compile_error_has_a_log(cx: &Context) -> Result<()> {
    expect_compile_error(cx, &broken_source(cx)?)
}

fn missing_kernel(cx: &Context) -> Result<()> {
    let suite = cx.source_with(&["add_one"])?;
    let absent = Signature::new("absent").read_write::<u32>("data");
    let mut source =
        ModuleSource::new("incomplete", suite.signatures().iter().cloned().chain([absent]));
    source = suite.constants().fold(source, |source, (name, value)| source.constant(name, value));
    source = suite
        .variables()
        .iter()
        .fold(source, |source, found| source.variable(&found.name, &found.initial));
    if let Some(code) = suite.code_in(Format::WGSL) {
        return expect_compile_error(cx, &cx.on_this_path(source.code(code.clone()))?);
    }
    let Some(code) = cx.device.formats().iter().find_map(|format| suite.code_in(*format)) else {
        return skip("the suite has no code for the device");
    };
    expect_compile_error(
        cx,
        &match code.bytes() {
            // SAFETY: nothing of this module is ever launched.
            Some(bytes) => unsafe { source.unchecked_code(code.format(), bytes) },
            None => source.code(code.clone()),
        },
    )
}

fn check_factor(cx: &Context, device: &DeviceHandle, factor: u32) -> Result<()> {
    cx.require(Feature::Constants)?;
    let scale =
        device.load(&cx.source_with(&["scale"])?.constant("FACTOR", factor))?.kernel("scale")?;
    let mut data = Arena::new(device, 400)?;
    device.stream()?.launch(&scale, Grid::items(100), data.all::<u32>()?)?;
    data.expect_words(0, 100, |_, x| x.wrapping_mul(factor));
    data.check(format_args!("a module built with FACTOR {factor}"))
}

fn constants(cx: &Context) -> Result<()> {
    [5, u32::MAX - 2, 5].into_iter().try_for_each(|factor| check_factor(cx, &cx.device, factor))
}

fn built_on_many_threads(cx: &Context) -> Result<()> {
    on_threads(4, |thread| check_factor(cx, &cx.device, 7 + 2 * (thread as u32 % 2)))
}

fn built_again_after_eviction(cx: &Context) -> Result<()> {
    check_factor(cx, &cx.device, 5)?;
    cx.device.clear_module_cache();
    check_factor(cx, &cx.device, 5)
}

/// Launches `tally` and checks the count that it reports.
fn tally(module: &ModuleHandle, expected: u32) -> Result<()> {
    let (device, mut out) = (module.device(), Arena::new(module.device(), 8)?);
    device.stream()?.launch(&module.kernel("tally")?, Grid::items(1), out.all::<u32>()?)?;
    out.expect(0, &[expected]);
    out.check("the count that the kernel reports")
}

fn variable_is_shared_with_copies(cx: &Context) -> Result<()> {
    let (module, stream) = (cx.device.load(&cx.source_with(&["tally"])?)?, cx.device.stream()?);
    let counter = module.variable::<u32>("counter")?;
    expect_eq("the variable's size", 16, counter.size())?;
    tally(&module, 1)?;
    cx.stall(&stream)?;
    stream.write(&[40], &counter.slice(..1)?)?;
    stream.write(&[7u8; 3], &counter.bytes().slice(9..12)?)?;
    tally(&module, 41)?;
    let third = u32::from_ne_bytes([0, 7, 7, 7]);
    expect_same("the variable", &[41, 0, third, 0], &cx.device.download(&counter)?)?;
    expect_same("its third word", &[third], &stream.download(&counter.slice(2..3)?)?)
}

fn each_load_has_its_own_variables(cx: &Context) -> Result<()> {
    let source = cx.source_with(&["tally"])?;
    let (first, second) = (cx.device.load(&source)?, cx.device.load(&source)?);
    [(&first, 1), (&first, 2), (&second, 1), (&first, 3)]
        .into_iter()
        .try_for_each(|(module, count)| tally(module, count))
}

fn variable_outlives_its_module(cx: &Context) -> Result<()> {
    let module = cx.device.load(&cx.source_with(&["tally"])?)?;
    let counter = module.variable::<u32>("counter")?;
    tally(&module, 1)?;
    drop(module);
    cx.device.clear_module_cache();
    cx.device.synchronize()?;
    expect_same("the variable", &[1, 0, 0, 0], &cx.device.download(&counter)?)
}
