//! A fault at each call of a workload in turn: always a typed error, and never a hang, a leak or
//! wrong data.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use hal_core::fault::{Injection, Injector, LiveHandles, Plan};
use hal_core::{
    Device, DeviceHandle, ErrorKind, FaultScope, MemoryKind, ModuleHandle, ModuleSource,
};

use crate::case::cases;
use crate::random::{KERNELS, Machine, Model, Program, Scale, generate, tour};
use crate::support::{Context, Gate, eventually, expect_eq, expect_error, expect_same};

cases! { "sweep";
    memory_runs_out: OutOfMemory, Refusal;
    handles_run_out: Refusal;
    command_is_refused: Refusal;
    command_fails: Sticky, Spread, Renewal;
    command_is_late: Hazards, Completion;
    device_is_lost: DeviceLoss;
    device_loss_with_work_queued: DeviceLoss;
}

fn memory_runs_out(cx: &Context) -> Result<()> {
    sweep(cx, |nth| Injection::OutOfMemory.at(nth).onwards(), &[ErrorKind::OutOfMemory])
}

fn handles_run_out(cx: &Context) -> Result<()> {
    sweep(cx, |nth| Injection::Exhausted.at(nth).times(3), &[ErrorKind::Exhausted])
}

fn command_is_refused(cx: &Context) -> Result<()> {
    sweep(cx, |nth| Injection::RefusedCommand.at(nth), &[ErrorKind::Driver])
}

fn command_fails(cx: &Context) -> Result<()> {
    let errors: &[_] = match cx.device.capabilities().fault_scope {
        FaultScope::Stream => &[ErrorKind::Execution],
        _ => &[ErrorKind::Execution, ErrorKind::DeviceLost],
    };
    sweep(cx, |nth| Injection::FailedCommand.at(nth), errors)
}

fn command_is_late(cx: &Context) -> Result<()> {
    sweep(cx, |nth| Injection::Delay(Duration::from_millis(2)).at(nth), &[])
}

fn device_is_lost(cx: &Context) -> Result<()> {
    sweep(cx, |nth| Injection::DeviceLoss.at(nth), &[ErrorKind::DeviceLost])?;
    expect_usable(&cx.fresh()?)
}

/// The loss strikes while the driver has work, and while more is held back behind a callback.
/// In llama.cpp, the loss of a device has led to hangs and false data.
fn device_loss_with_work_queued(cx: &Context) -> Result<()> {
    let pass = Pass { source: None, stride: 1, is_pooled: true };
    let rig = Rig::open(&cx.open_native()?, pass)?;
    {
        let (busy, held) = (rig.device.stream()?, rig.device.stream()?);
        let (source, result) = (busy.zeros::<u32>(cx.scaled(1 << 20, 256))?, held.alloc(256)?);
        let unrelated = busy.alloc::<u32>(1)?;
        (1..20).try_for_each(|value| busy.fill(&source, value))?;
        let gate = Gate::hold(&held)?;
        held.copy(&source.slice(..256)?, &result)?;
        let event = held.record()?;

        rig.injector.arm(Injection::DeviceLoss.at(1));
        expect_error(
            "the call that meets the loss",
            ErrorKind::DeviceLost,
            busy.fill(&unrelated, 0),
        )?;
        drop(source);
        gate.open();
        expect_error("an event behind held work", ErrorKind::DeviceLost, event.wait())?;
        expect_error("the busy stream", ErrorKind::DeviceLost, busy.synchronize())?;
        expect_error("a download", ErrorKind::DeviceLost, held.download(&result))?;
        expect_lost(&rig.device)?;
    }
    eventually("the memory left", &rig.idle_bytes, || bytes_after_trim(&rig.device))?;
    rig.close()?;
    expect_usable(&cx.fresh()?)
}

/// How one series of runs is set up.
#[derive(Clone, Copy)]
struct Pass<'a> {
    source: Option<&'a ModuleSource>,
    /// The distance between the calls that are struck.
    stride: usize,
    is_pooled: bool,
}

/// Strikes each call of the workloads in turn. `errors` are the kinds that may come of it.
fn sweep(cx: &Context, plan: fn(u64) -> Plan, errors: &[ErrorKind]) -> Result<()> {
    let (native, source) = (cx.open_native()?, cx.source_with(KERNELS).ok());
    let source = source.as_ref();
    let stride = cx.scaled_once(1, 16);
    let usual = Pass { source, stride, is_pooled: true };
    let passes = if errors.contains(&ErrorKind::DeviceLost) && source.is_some() {
        // Each loss means building the kernels again, so those runs are few.
        vec![Pass { source: None, ..usual }, Pass { stride: 32 * stride, ..usual }]
    } else if errors.contains(&ErrorKind::OutOfMemory) {
        // A pool asks the driver too seldom to strike every allocation.
        vec![usual, Pass { is_pooled: false, ..usual }]
    } else {
        vec![usual]
    };
    let mut errors_seen = 0;
    for pass @ Pass { source, stride, .. } in passes {
        let mut rig = Rig::open(&native, pass)?;
        for (name, program) in workloads(cx, source.is_some()) {
            for plan in (1..).step_by(stride).map(plan) {
                let run = format!("{plan:?} in {name}");
                cx.progress_in(&run);
                let strikes = rig.injector.strikes();
                errors_seen += rig.suffer(plan, &program, errors).context(run.clone())?;
                let was_struck = rig.injector.strikes() > strikes;
                if rig.device.is_lost() {
                    rig.close().context(run)?;
                    rig = Rig::open(&native, pass)?;
                }
                if !was_struck {
                    break;
                }
            }
        }
        rig.close()?;
    }
    expect_eq("whether any fault was reported", !errors.is_empty(), errors_seen > 0)
}

/// The tour, and long programs on several streams: one, and one more for every 2,000 random programs.
fn workloads(cx: &Context, has_kernels: bool) -> impl Iterator<Item = (String, Program)> {
    let first = cx.options.seed;
    let seeds = (0..).map(move |index| first.wrapping_add(index));
    let random = seeds
        .map(move |seed| {
            (format!("the program of seed {seed}"), generate(seed, Scale::Small, has_kernels))
        })
        .filter(|(_, Program(steps))| {
            steps.len() >= 48 && steps.iter().any(|step| step.stream >= Some(2))
        })
        .take(1 + cx.options.programs / 2000);
    std::iter::once(("the tour".to_owned(), tour(has_kernels))).chain(random)
}

const KINDS: [MemoryKind; 3] = [MemoryKind::Device, MemoryKind::Pinned, MemoryKind::Managed];

/// A device behind an injector.
struct Rig {
    injector: Injector,
    device: DeviceHandle,
    kernels: Option<ModuleHandle>,
    idle_bytes: [Bytes; 3],
}

#[derive(Debug, PartialEq)]
struct Bytes {
    kind: MemoryKind,
    live: usize,
    reserved: usize,
}

impl Rig {
    fn open(native: &Arc<dyn Device>, pass: Pass) -> Result<Self> {
        let injector = Injector::new();
        let device = DeviceHandle::new(injector.wrap(Arc::clone(native)))?;
        for kind in KINDS {
            device.pool(kind)?.set_enabled(pass.is_pooled);
        }
        let kernels = pass.source.map(|source| device.load(source)).transpose()?;
        device.synchronize()?;
        Ok(Self { idle_bytes: bytes_after_trim(&device), injector, device, kernels })
    }

    /// Runs `program` under `plan`, checks what is left, and counts the errors.
    fn suffer(&self, plan: Plan, program: &Program, allowed: &[ErrorKind]) -> Result<usize> {
        self.injector.arm(plan);
        let errors = self.run_despite_errors(program);
        self.injector.disarm();
        let errors = errors?;
        for error in &errors {
            ensure!(allowed.contains(&error.kind()), "expected one of {allowed:?}, found {error}");
        }
        match self.device.stream() {
            Err(_) if allowed.contains(&ErrorKind::DeviceLost) => expect_lost(&self.device)?,
            _ => expect_usable(&self.device)?,
        }
        eventually("the memory left", &self.idle_bytes, || bytes_after_trim(&self.device))?;
        Ok(errors.len())
    }

    /// A call that is accepted counts as done, so a read must fail if that work failed.
    fn run_despite_errors(&self, program: &Program) -> Result<Vec<hal_core::Error>> {
        let machine = Machine::new(&self.device, self.kernels.as_ref());
        let (mut model, mut errors) = (Model::default(), Vec::new());
        for (index, step) in program.0.iter().enumerate() {
            if !model.names.admit(&step.op) {
                continue;
            }
            match machine.run(step) {
                Ok(found) => {
                    let outcome = model.apply(&step.op).compare(&found);
                    outcome.with_context(|| format!("step {index}, {:?}", step.op))?;
                }
                Err(error) => {
                    model.abandon(&step.op);
                    errors.push(error);
                }
            }
        }
        errors.extend(machine.finish().err());
        Ok(errors)
    }

    fn close(self) -> Result<()> {
        drop((self.kernels, self.device));
        eventually("the handles left", &LiveHandles::default(), || self.injector.live_handles())
    }
}

fn bytes_after_trim(device: &DeviceHandle) -> [Bytes; 3] {
    device.trim();
    KINDS.map(|kind| {
        let stats = device.memory_stats(kind);
        Bytes { kind, live: stats.live, reserved: stats.reserved }
    })
}

fn expect_usable(device: &DeviceHandle) -> Result<()> {
    let data = [1u32, 2, 3];
    let found = device.blocking(|stream| stream.download(&stream.upload(&data)?));
    expect_same("a round trip after the fault", &data, &found.context("after the fault")?)
}

fn expect_lost(device: &DeviceHandle) -> Result<()> {
    expect_eq("whether the device counts as lost", true, device.is_lost())?;
    expect_error("a new stream", ErrorKind::DeviceLost, device.stream())?;
    expect_error("an allocation", ErrorKind::DeviceLost, device.alloc::<u8>(1))?;
    expect_error("a wait", ErrorKind::DeviceLost, device.synchronize()).map(drop)
}
