//! The emulator's own functions, for tests. Their pointers are NULL or valid, as in ACL's.

use super::{acl, hccl};
use crate::abi::{Handle, INVALID_PARAM};
use crate::api::{allocator, control};
use crate::entry::{Injection, Rule, enter};
use crate::failure::{Result, violations};
use crate::pointers::{Out, Text};

fn function_named(name: &Text) -> Result<&'static str> {
    let name = name.get()?;
    let known = acl::FUNCTIONS.iter().chain(hccl::FUNCTIONS).find(|known| **known == name).copied();
    known.ok_or_else(|| failure!(INVALID_PARAM, "the emulator has no function {name:?}"))
}

const ANYWHERE: &[Rule] = &[Rule::Early, Rule::Harmless];

#[unsafe(no_mangle)]
extern "C" fn aclemuViolationCount() -> u64 {
    violations().len() as u64
}

#[unsafe(no_mangle)]
extern "C" fn aclemuTakeViolation(text: Out<u8>, capacity: usize) -> i32 {
    control::take_violation(text, capacity).into()
}

#[unsafe(no_mangle)]
extern "C" fn aclemuClearViolations() {
    violations().clear();
}

#[unsafe(no_mangle)]
extern "C" fn aclemuLiveCount(kind: Text) -> i64 {
    kind.get().ok().and_then(control::live_count).map_or(-1, |count| count as i64)
}

#[unsafe(no_mangle)]
extern "C" fn aclemuCallCount(function: Text) -> i64 {
    function_named(&function).map_or(-1, |name| control::call_count(name) as i64)
}

#[unsafe(no_mangle)]
extern "C" fn aclemuFailCall(function: Text, nth: u64, code: i32) -> i32 {
    enter("aclemuFailCall", ANYWHERE, || control::fail_call(function_named(&function)?, nth, code))
}

#[unsafe(no_mangle)]
extern "C" fn aclemuStallCall(function: Text, nth: u64) -> i32 {
    let stall = || control::inject(function_named(&function)?, nth, Injection::Stall);
    enter("aclemuStallCall", ANYWHERE, stall)
}

#[unsafe(no_mangle)]
extern "C" fn aclemuFailNextTask(stream: Handle, code: i32) -> i32 {
    enter("aclemuFailNextTask", ANYWHERE, || control::fail_next_task(stream, code))
}

#[unsafe(no_mangle)]
extern "C" fn aclemuLoseDevice(device: i32, code: i32) -> i32 {
    enter("aclemuLoseDevice", ANYWHERE, || control::lose_device(device, code))
}

#[unsafe(no_mangle)]
extern "C" fn aclemuClearFaults() {
    control::clear_faults();
}

#[unsafe(no_mangle)]
extern "C" fn aclemuRunGraph(stream: Handle, size: usize) -> i32 {
    enter("aclemuRunGraph", &[], || allocator::run_graph(stream, size))
}
