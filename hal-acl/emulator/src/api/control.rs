//! What tests ask of the emulator itself, and the verdict when the process ends.

use std::sync::OnceLock;

use super::hccl::communicator::COMMUNICATORS;
use super::{aclnn, allocator, binary};
use crate::abi::*;
use crate::config::CONFIG;
use crate::entry::{Injection, calls};
use crate::failure::{Result, say, violations};
use crate::machine::lock;
use crate::memory::Region;
use crate::pointers::Out;
use crate::{platform, stall};

/// The exit status of a run with violations or leaks: `EX_SOFTWARE`.
const FAILED_RUN: i32 = 70;

/// The process whose run is judged.
static JUDGED_PROCESS: OnceLock<u32> = OnceLock::new();

fn live_resources() -> [(&'static str, usize); 14] {
    let descriptors = allocator::DESCRIPTORS.table().len()
        + binary::IMAGES.table().len()
        + aclnn::tensor::TENSORS.table().len()
        + aclnn::tensor::SCALARS.table().len()
        + aclnn::EXECUTORS.table().len();
    let binaries = binary::MODULES.table().len();
    let allocators = allocator::REGISTERED.table().len();
    let communicators = COMMUNICATORS.table().len();
    let machine = lock();
    let space = &machine.space;
    let regions = |kind: fn(&&Region) -> bool| space.regions.values().filter(kind).count();
    let visible_streams = machine.streams.values().filter(|stream| !stream.is_inner).count();
    [
        ("device", regions(|region| matches!(region, Region::Device { .. }))),
        ("pinned", regions(|region| matches!(region, Region::Pinned(_)))),
        ("managed", regions(|region| matches!(region, Region::Managed { .. }))),
        ("reservations", regions(|region| matches!(region, Region::Reserved { .. }))),
        ("physical", space.physical.len()),
        ("registrations", space.registrations.len()),
        ("contexts", machine.contexts.values().filter(|context| !context.is_default).count()),
        // Each context has one default stream, which is not the user's to destroy.
        ("streams", visible_streams.saturating_sub(machine.contexts.len())),
        ("events", machine.events.len()),
        ("graphs", machine.graphs.len()),
        ("binaries", binaries),
        ("allocators", allocators),
        ("descriptors", descriptors),
        ("communicators", communicators),
    ]
}

pub(crate) fn live_count(kind: &str) -> Option<u64> {
    match kind {
        "stalled_calls" => return Some(stall::count() as u64),
        "tasks" => return Some(lock().pending().count() as u64),
        "staged_bytes" => {
            let machine = lock();
            let outer = machine.streams.values().filter(|stream| !stream.is_inner);
            let queued = outer.flat_map(|stream| &stream.queue).map(|task| &task.request);
            let captured = machine.graphs.values().flat_map(|graph| &graph.tasks);
            return Some(queued.chain(captured).map(|task| task.staged_bytes as u64).sum());
        }
        _ => {}
    }
    let chosen = live_resources().into_iter().filter(|(name, _)| kind == "all" || *name == kind);
    chosen.map(|(_, count)| count as u64).reduce(|sum, count| sum + count)
}

pub(super) fn judge_at_exit() {
    JUDGED_PROCESS.get_or_init(|| {
        platform::run_at_exit(judge_run);
        std::process::id()
    });
}

extern "C" fn judge_run() {
    // A forked child inherits the handler, the parent's resources, and locks that nobody will open.
    if JUDGED_PROCESS.get() != Some(&std::process::id()) {
        return;
    }
    let mut complaints = Vec::new();
    if let all @ [first, ..] = &violations()[..] {
        complaints.push(format!("{} violation(s), the first being {first}", all.len()));
    }
    if CONFIG.check_leaks {
        let leaks = live_resources().into_iter().filter(|(_, count)| *count > 0);
        complaints.extend(leaks.map(|(kind, count)| format!("leak: {kind}: {count}")));
    }
    if !complaints.is_empty() {
        say(&format!("the run fails: {}", complaints.join("; ")));
        platform::exit_now(FAILED_RUN);
    }
}

pub(crate) fn take_violation(out: Out<u8>, capacity: usize) -> bool {
    let mut all = violations();
    let taken = all.first().is_some_and(|text| out.set_text(text, capacity).is_ok());
    if taken {
        all.remove(0);
    }
    taken
}

pub(crate) fn call_count(function: &str) -> u64 {
    calls().get(function).map_or(0, |calls| calls.count)
}

pub(crate) fn fail_call(function: &'static str, nth: u64, code: i32) -> Result {
    ensure!(code != 0, INVALID_PARAM, "0 is no error code");
    inject(function, nth, Injection::Fail(code))
}

pub(crate) fn inject(function: &'static str, nth: u64, injection: Injection) -> Result {
    ensure!(nth > 0, INVALID_PARAM, "calls count from 1");
    let mut calls = calls();
    let calls = calls.entry(function).or_default();
    calls.faults.insert(calls.count.saturating_add(nth), injection);
    Ok(())
}

pub(crate) fn fail_next_task(stream: Handle, code: i32) -> Result {
    ensure!(code != 0, INVALID_PARAM, "0 is no error code");
    let mut machine = lock();
    if stream != 0 {
        machine.stream(stream)?;
    }
    machine.task_faults.insert(stream, code);
    Ok(())
}

pub(crate) fn lose_device(id: i32, code: i32) -> Result {
    ensure!(code != 0, INVALID_PARAM, "0 is no error code");
    let mut machine = lock();
    let device = machine.device_index(id)?;
    machine.lose_device(device, failure!(code, "device {device} is lost"));
    Ok(())
}

pub(crate) fn clear_faults() {
    calls().values_mut().for_each(|calls| calls.faults.clear());
    stall::resume();
    let mut machine = lock();
    machine.task_faults.clear();
    machine.devices.iter_mut().for_each(|device| device.lost = None);
}
