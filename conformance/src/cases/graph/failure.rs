//! Replays that fail, and replays of what has failed.

use anyhow::{Result, bail, ensure};
use hal_core::fault::{Injection, Injector};
use hal_core::{Backend, DeviceHandle, ErrorKind, Graph, Grid, ModuleSource, Signature};

use super::{AREA, copying};
use crate::case::cases;
use crate::cases::failure::spreads;
use crate::support::{
    Arena, CAUSE, Context, Gate, Tap, expect_cause, expect_eq, expect_error, fail, launch_faulty,
    planted, record,
};

cases! { AREA;
    fault_names_its_command: GraphFailure;
    injected_fault_names_its_command: GraphFailure, Refusal;
    fault_among_queued_replays: GraphFailure;
    stray_access_names_its_command: GraphFailure, CheckedMode;
    library_error_names_its_command: GraphFailure;
    kernel_fault_spreads: GraphFailure, Spread;
    failed_command_spreads: GraphFailure, Spread;
    failed_input_fails_the_replay: GraphFailure, Spread;
    memory_of_a_lost_device: GraphFailure, DeviceLoss;
}

/// Replays `graph` on a new stream, which must end in a failure of its command `index`.
fn expect_failure_at(
    device: &DeviceHandle,
    graph: &Graph,
    index: usize,
    cause: &str,
) -> Result<()> {
    let stream = device.stream()?;
    expect_named(graph, index, cause, stream.replay(graph).and_then(|()| stream.synchronize()))
}

fn expect_named(
    graph: &Graph,
    index: usize,
    cause: &str,
    outcome: hal_core::Result<()>,
) -> Result<()> {
    let Err(error) = outcome else { bail!("expected command {index} to fail, found success") };
    for words in [cause, &format!("command {index}"), graph.label()] {
        ensure!(error.to_string().contains(words), "expected {words:?} in: {error}");
    }
    expect_eq(format_args!("the index of `{error}`"), Some(index), error.index())
}

/// The overlapping copy is several commands to the backend and one to the user.
fn fault_names_its_command(cx: &Context) -> Result<()> {
    for index in [0, 1, 4, 5] {
        let device = cx.fresh()?;
        let (data, out) = (device.alloc::<u32>(64)?, device.alloc::<u32>(16)?);
        let graph = record(&device, |stream| {
            (0..6).try_for_each(|command| match command {
                _ if command == index => launch_faulty(stream, &out),
                2 => Ok(stream.copy(&data.slice(..48)?, &data.slice(16..)?)?),
                _ => Ok(stream.fill(&data, 1)?),
            })
        })?;
        expect_failure_at(&device, &graph, index, CAUSE)?;
    }
    Ok(())
}

/// The wrapper takes no graphs, so the injector beneath it counts single commands on any device.
fn injected_fault_names_its_command(cx: &Context) -> Result<()> {
    let native = cx.open_native()?;
    for injection in [Injection::FailedCommand, Injection::RefusedCommand] {
        let injector = Injector::new();
        let (device, _) = Tap::outdated(injector.wrap(native.clone()))?;
        let (src, dst) = (Arena::new(&device, 256)?, Arena::new(&device, 256)?);
        let graph = copying(&src, &dst)?;
        injector.arm(injection.at(3));
        expect_failure_at(&device, &graph, 2, "injected")?;
        let read = device.download::<u8>(&dst.view(192, 64)?);
        expect_named(&graph, 2, "injected", read.map(drop))?;
    }
    Ok(())
}

/// The fault is only learnt of when its graph is gone, and others were replayed around it.
fn fault_among_queued_replays(cx: &Context) -> Result<()> {
    let device = cx.fresh()?;
    let (stream, data) = (device.stream()?, device.alloc::<u32>(16)?);
    let good =
        record(&device, |stream| Ok((0..5).try_for_each(|value| stream.fill(&data, value))?))?;
    let recorder = device.record_graph("the faulty step")?;
    (0..2).try_for_each(|value| recorder.stream().fill(&data, value))?;
    launch_faulty(recorder.stream(), &data)?;
    let faulty = recorder.finish()?;
    let gate = Gate::hold(&stream)?;
    [&good, &faulty, &good].into_iter().try_for_each(|graph| stream.replay(graph))?;
    drop(faulty);
    gate.open();
    let error = expect_error("the stream", ErrorKind::Execution, stream.synchronize())?;
    ensure!(
        error.index() == Some(2) && error.to_string().contains("the faulty step"),
        "expected command 2 of the faulty step, found `{error}`"
    );
    Ok(())
}

fn stray_access_names_its_command(cx: &Context) -> Result<()> {
    let source = cx.shader(
        "@group(0) @binding(0) var<uniform> at: u32;
        @group(0) @binding(1) var<storage, read_write> out: array<u32>;
        @compute @workgroup_size(1) fn main() { out[at] = at; }",
    )?;
    let kernel = cx.device.load(&source.checked(true))?.kernel("main")?;
    let mut out = Arena::new(&cx.device, 64)?;
    let words = out.all::<u32>()?;
    let mut graph = record(&cx.device, |stream| {
        stream.fill(&words, 0)?;
        Ok([1u32, 4567, 3, 4]
            .iter()
            .try_for_each(|at| stream.launch(&kernel, Grid::groups(1), (*at, &words)))?)
    })?;
    expect_failure_at(&cx.device, &graph, 2, "4567")?;
    graph.rebind().arg(2, "at", 2u32).apply()?;
    cx.device.stream()?.replay(&graph)?;
    out.expect_words(0, 16, |i, _| if i < 5 { i as u32 } else { 0 });
    out.check("the same graph with an index in bounds")
}

/// The replay is refused partway, so what it has written must not pass for a result.
fn library_error_names_its_command(cx: &Context) -> Result<()> {
    let device = cx.fresh()?;
    let signature = Signature::new("picky").write::<u32>("out").value::<u32>("to");
    let source = ModuleSource::new("vendor", [signature]);
    let source =
        source.library(&device.info().backend, "picky", |call| match call.value("to")? {
            0u32 => Err(planted()),
            to => call.stream().fill(&call.buffer("out")?, to),
        });
    let (picky, mut out) = (device.load(&source)?.kernel("picky")?, Arena::new(&device, 64)?);
    let middle = device.alloc::<u32>(16)?;
    let mut graph = record(&device, |stream| {
        stream.fill(&middle, 1)?;
        stream.launch(&picky, Grid::items(1), (&middle, 0u32))?;
        Ok(stream.copy(&middle, &out.all()?)?)
    })?;
    expect_failure_at(&device, &graph, 1, CAUSE)?;
    expect_cause("what the step wrote first", CAUSE, device.download(&middle))?;
    out.check("what it never came to write")?;
    graph.rebind().arg(1, "to", 8u32).apply()?;
    device.stream()?.replay(&graph)?;
    out.expect(0, &[8u32; 16]);
    out.check("the same graph with a value that the library takes")
}

fn kernel_fault_spreads(cx: &Context) -> Result<()> {
    spreads(&cx.fresh()?, |stream, out| {
        let graph = record(stream.device(), |stream| {
            let temporary = stream.zeros(out.len())?;
            launch_faulty(stream, &temporary)?;
            Ok(stream.copy(&temporary, out)?)
        })?;
        Ok(stream.replay(&graph)?)
    })
}

fn failed_command_spreads(cx: &Context) -> Result<()> {
    let injector = Injector::new();
    spreads(&DeviceHandle::new(injector.wrap(cx.open_native()?))?, |stream, out| {
        let input = stream.device().alloc::<u32>(out.len())?;
        let graph =
            record(stream.device(), |stream| Ok(stream.copy(&stream.duplicate(&input)?, out)?))?;
        injector.arm(Injection::FailedCommand.at(1));
        Ok(stream.replay(&graph)?)
    })
}

/// Neither the temporary nor the old result carries the failure into the next replay.
fn failed_input_fails_the_replay(cx: &Context) -> Result<()> {
    let device = cx.fresh()?;
    let (mut input, mut out) = (Arena::new(&device, 64)?, Arena::new(&device, 64)?);
    let (src, dst) = (input.all::<u8>()?, out.all::<u8>()?);
    let graph = record(&device, |stream| Ok(stream.copy(&stream.duplicate(&src)?, &dst)?))?;
    let (failing, reader, later) = (device.stream()?, device.stream()?, device.stream()?);
    let gate = Gate::hold(&failing)?;
    fail(&failing)?;
    failing.fill(&src, 1)?;
    reader.replay(&graph)?;
    gate.open();
    expect_cause("the replay", CAUSE, reader.synchronize())?;
    expect_cause("its result", CAUSE, device.download(&dst))?;
    expect_cause("a replay on the failed stream", CAUSE, reader.replay(&graph))?;
    input.refresh(&later)?;
    later.replay(&graph)?;
    out.expect(0, input.bytes(0, 64));
    out.check("a replay after its input was written anew")
}

fn memory_of_a_lost_device(cx: &Context) -> Result<()> {
    let (injector, stream, out) =
        (Injector::new(), cx.device.stream()?, Arena::new(&cx.device, 64)?);
    let other = DeviceHandle::new(injector.wrap(hal_host::Host.open(0)?))?;
    let src = other.alloc::<u8>(64)?;
    let graph = record(&cx.device, |stream| Ok(stream.copy(&src, &out.all()?)?))?;
    injector.arm(Injection::DeviceLoss.at(1));
    expect_error("a new stream there", ErrorKind::DeviceLost, other.stream())?;
    expect_error("a replay that reads its memory", ErrorKind::DeviceLost, stream.replay(&graph))?;
    out.check("a refused replay")
}
