//! Runs a range of seeds on a device, and reports each failure as a small shader.

use std::ops::Range;
use std::str::FromStr;

use hal_runtime::DeviceHandle;

use crate::ast::Program;
use crate::check::{Case, Fault, Mode, check, check_together, draw, expectation, options};
use crate::print::print;
use crate::reference::Outcome;
use crate::shrink::shrink;

pub(crate) fn setting<T: FromStr>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} cannot be {text:?}")))
}

pub(crate) fn is_set(name: &str) -> bool {
    setting(name) == Some(1)
}

/// The seeds that the environment asks for, or else the first so many.
pub(crate) fn seeds(count: u64) -> Range<u64> {
    let first = setting("HAL_WGSL_SEED").unwrap_or(0);
    first..first + setting("HAL_WGSL_PROGRAMS").unwrap_or(count)
}

/// Tests the device in `HAL_WGSL_DEVICE`, or else each backend with its count of programs.
pub(crate) fn run(mode: Mode, counts: [u64; 3]) {
    let chosen: Option<String> = setting("HAL_WGSL_DEVICE");
    let mut failed = Vec::new();
    for (backend, count) in ["host", "opencl", "wgpu"].into_iter().zip(counts) {
        let selector = chosen.as_deref().unwrap_or(backend);
        match hal_runtime::open(selector) {
            _ if !selector.starts_with(backend) => {}
            Ok(device) => failed.extend(run_on(&device, mode, seeds(count))),
            Err(error) if chosen.is_some() => panic!("{error}"),
            Err(error) => hal_conformance::skip_without(backend, error),
        }
    }
    assert!(failed.is_empty(), "these failed, and are printed above: {failed:?}");
}

fn run_on(device: &DeviceHandle, mode: Mode, seeds: Range<u64>) -> Vec<String> {
    let (name, options) = (device.info().id(), options(device, mode));
    let is_alone = mode == Mode::Divergent || is_set("HAL_WGSL_ISOLATE");
    let batch = if is_alone { 1 } else { setting("HAL_WGSL_BATCH").unwrap_or(2) };
    let (mut failed, mut discarded, mut strays) = (Vec::new(), 0, 0);
    for first in seeds.clone().step_by(batch) {
        let end = seeds.end.min(first + batch as u64);
        let cases: Vec<Case> = (first..end).map(|seed| draw(seed, mode, &options)).collect();
        discarded += cases.iter().map(|case| case.discarded).sum::<usize>();
        strays += cases.iter().filter(|case| case.expected.has_stray_access).count();
        for case in cases.iter().filter(|_| is_set("HAL_WGSL_PRINT")) {
            println!("// seed {}\n{}", case.seed, describe(&case.program));
        }
        failed
            .extend(run_batch(device, mode, cases).iter().map(|seed| format!("{seed} on {name}")));
        let has_given_up = failed.len() >= setting("HAL_WGSL_FAILURES").unwrap_or(5);
        if has_given_up || end == seeds.end || end.is_multiple_of(500) {
            let (seeds, failed) = (seeds.start..end, failed.len());
            println!(
                "{mode:?} on {name}, seeds {seeds:?}: {failed} failed, {strays} went out of bounds, \
                 {discarded} more were discarded"
            );
        }
        if has_given_up {
            break;
        }
    }
    failed
}

/// Returns the seeds that fail.
fn run_batch(device: &DeviceHandle, mode: Mode, mut cases: Vec<Case>) -> Vec<u64> {
    let test = |program: &Program, expected: &Outcome| match is_set("HAL_WGSL_ISOLATE") {
        true => in_child(|| check(&hal_runtime::open("host").unwrap(), mode, program, expected)),
        false => check(device, mode, program, expected),
    };
    let mut shared_fault = None;
    if cases.len() > 1 {
        let mut results = check_together(device, mode, &cases).into_iter();
        cases.retain(|_| {
            results.next().unwrap().map_err(|fault| shared_fault = Some(fault)).is_err()
        });
    }
    let mut failed = Vec::new();
    for Case { seed, program, expected, .. } in &cases {
        let Err(mut fault) = test(program, expected) else { continue };
        println!("{mode:?} seed {seed} fails on {}: {}", device.info().id(), fault.details);
        let small = shrink(program.clone(), |candidate| {
            let found = expectation(candidate, mode).and_then(|it| test(candidate, &it).err());
            found.filter(|found| found.class == fault.class).map(|found| fault = found).is_some()
        });
        println!("{}// {}\n", describe(&small), fault.details);
        failed.push(*seed);
    }
    if let Some(fault) = shared_fault.filter(|_| failed.is_empty()) {
        failed.extend(cases.iter().map(|case| case.seed));
        println!("{mode:?} seeds {failed:?} fail only in one module: {}", fault.details);
    }
    failed
}

/// The shader, with its grid and the start of each binding that it uses.
fn describe(program: &Program) -> String {
    let mut text = print(program);
    for global in program.globals.iter().filter(|global| global.var.kind.is_binding()) {
        if text.contains(&format!(" {}:", global.var.name)) {
            let (name, len) = (&global.var.name, global.contents.len());
            let start = &global.contents[..len.min(24)];
            text += &format!("// {name}: {len} scalars, floats in sixteenths, from {start:?}\n");
        }
    }
    text + &format!("// groups: {:?}\n", program.groups)
}

/// Turns a crash or a hang into a fault that can be shrunk. Only the host works in a forked child.
#[cfg(unix)]
fn in_child(test: impl FnOnce() -> Result<(), Fault>) -> Result<(), Fault> {
    use std::os::unix::process::ExitStatusExt;
    use std::process::ExitStatus;

    let mut status = 0;
    // SAFETY: the host backend supports a fork, and the child never returns to the test harness.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(20);
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(test));
            libc::_exit(i32::from(!matches!(result, Ok(Ok(())))));
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    let details = format!("the child ends with {}", ExitStatus::from_raw(status));
    if status == 0 { Ok(()) } else { Err(Fault { class: details.clone(), details }) }
}

#[cfg(not(unix))]
fn in_child(_: impl FnOnce() -> Result<(), Fault>) -> Result<(), Fault> {
    panic!("HAL_WGSL_ISOLATE needs fork")
}
