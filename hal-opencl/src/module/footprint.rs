//! Finds the memory that kernels need, for drivers that neither report nor check it.
//!
//! PoCL says that every kernel has 1,024 bytes of private memory, and Oclgrind says 0. PoCL also
//! counts a `local` variable's size in 32 bits, crashes at the launch of a recursive kernel, and
//! reads an undefined variable from unrelated memory. A program's binary holds its LLVM bitcode,
//! which shows all of these.

use std::collections::HashMap;
use std::ffi::CString;

use hal_core::{Error, ErrorKind, Result};
use rustc_hash::FxHashMap;

use super::llvm::{Bitcode, Function, Llvm, ValueId};
use crate::context::Context;
use crate::hardware::Driver;
use crate::workers;

/// The private memory of a group on Oclgrind, which takes it from the heap for all items at once.
const SIMULATED_GROUP_BYTES: u64 = 256 << 20;

/// The size of one `constant` or `local` variable.
const MAX_VARIABLE_BYTES: u64 = 256 << 20;

/// The instructions of a kernel that come from inlined calls, beyond one copy of each function.
const MAX_COPIED_INSTRUCTIONS: u64 = 1 << 18;

/// The bytes of private memory for one item, by the kernel's name.
pub(super) type PrivateBytes = HashMap<String, u64>;

/// The private memory of a group, where the driver does not keep to a limit by itself.
pub(super) fn group_bytes(context: &Context) -> Result<Option<u64>> {
    Ok(match context.hardware.driver {
        Driver::Oclgrind => Some(SIMULATED_GROUP_BYTES),
        _ if context.hardware.is_pocl_cpu() => Some(workers::prepare(context)? as u64),
        _ => None,
    })
}

/// Examines the kernels in a program's `binary`. The result is empty if that has no bitcode.
///
/// This recurses on the chain of calls, so it runs on the compiler's stack.
pub(super) fn measure(llvm: &Llvm, binary: &[u8], kernels: &[&str]) -> Result<PrivateBytes> {
    let mut found = PrivateBytes::new();
    let Some(code) = bitcode_in(binary).and_then(|bytes| Bitcode::parse(llvm, bytes)) else {
        return Ok(found);
    };
    for variable in code.variables() {
        let name = variable.name();
        let what = format!("variable `{name}`");
        // A driver defines its own variables later, and their names start with an underscore.
        if variable.is_used_but_undefined() && !name.starts_with('_') {
            return Err(invalid(format!("{what} is used but never defined")));
        }
        if variable.bytes() > MAX_VARIABLE_BYTES {
            let what = format!("the size of {what}");
            return Err(Error::too_large(what, variable.bytes(), MAX_VARIABLE_BYTES));
        }
    }
    let mut frames = Frames::default();
    for &name in kernels {
        if let Some(kernel) = CString::new(name).ok().and_then(|name| code.function(&name)) {
            let frame = frames.of(kernel)?;
            let copied = frame.instructions.saturating_sub(frames.written);
            if copied > MAX_COPIED_INSTRUCTIONS {
                let what = format!("the number of instructions that inlining adds to `{name}`");
                return Err(Error::too_large(what, copied, MAX_COPIED_INSTRUCTIONS));
            }
            found.insert(name.to_owned(), frame.bytes);
        }
    }
    Ok(found)
}

fn invalid(log: String) -> Error {
    Error::new(ErrorKind::Compile, "the driver would build code that it cannot run").with_log(log)
}

/// Oclgrind's binary is bitcode. PoCL's is a list of files, each a name, a length and the bytes.
fn bitcode_in(binary: &[u8]) -> Option<&[u8]> {
    const FILE: &[u8] = b"/program.bc";
    if binary.starts_with(b"BC\xC0\xDE") {
        return Some(binary);
    }
    let name = binary.windows(FILE.len()).position(|window| window == FILE)?;
    let (length, rest) = binary[name + FILE.len()..].split_first_chunk()?;
    rest.get(..u32::from_le_bytes(*length) as usize)
}

/// What one call of a function needs, with all that it calls.
#[derive(Clone, Copy, Default)]
struct Frame {
    bytes: u64,
    instructions: u64,
    has_barrier: bool,
    /// PoCL inlines a function that has a barrier or asks about its item, so that each of its
    /// calls has memory of its own. Calls of other functions use the same memory in turn.
    is_inlined: bool,
}

#[derive(Default)]
struct Frames {
    /// One that is `None` is being worked out.
    known: FxHashMap<ValueId, Option<Frame>>,
    /// The instructions of their functions, each counted once.
    written: u64,
}

impl Frames {
    fn of(&mut self, function: Function) -> Result<Frame> {
        match self.known.get(&function.id()) {
            Some(Some(frame)) => return Ok(*frame),
            Some(None) => {
                let name = function.name();
                return Err(invalid(format!(
                    "`{name}` calls itself, and OpenCL C has no recursion"
                )));
            }
            None => self.known.insert(function.id(), None),
        };
        let frame = match function.instructions().next() {
            Some(_) => self.of_body(function)?,
            None => {
                let name = function.name();
                let has_barrier = name.contains("barrier") || name.contains("wait_group_events");
                let is_inlined = has_barrier || name.contains("get_");
                Frame { has_barrier, is_inlined, ..Frame::default() }
            }
        };
        self.known.insert(function.id(), Some(frame));
        Ok(frame)
    }

    /// Adds up the function's variables, its calls, and the values that outlive a barrier.
    fn of_body(&mut self, function: Function) -> Result<Frame> {
        let (mut frame, mut largest_call, mut barriers) = (Frame::default(), 0, 0);
        // Each value that is not counted yet, with its size and the barriers before it.
        let mut values = FxHashMap::<ValueId, (u64, usize)>::default();
        for instruction in function.instructions() {
            self.written += 1;
            let mut instructions = 1;
            let mut bytes = instruction.allocated_bytes().unwrap_or(0);
            for operand in instruction.operands() {
                if values.get(&operand).is_some_and(|&(_, before)| before < barriers) {
                    bytes += values.remove(&operand).map_or(0, |(bytes, _)| bytes);
                }
            }
            if let Some(callee) = instruction.callee() {
                let call = self.of(callee)?;
                if call.is_inlined {
                    bytes = bytes.saturating_add(call.bytes);
                    instructions = call.instructions.saturating_add(1);
                } else {
                    largest_call = largest_call.max(call.bytes);
                }
                barriers += usize::from(call.has_barrier);
                frame.is_inlined |= call.is_inlined;
            }
            frame.bytes = frame.bytes.saturating_add(bytes);
            frame.instructions = frame.instructions.saturating_add(instructions);
            values.insert(instruction.id(), (instruction.result_bytes(), barriers));
        }
        let bytes = frame.bytes.saturating_add(largest_call);
        Ok(Frame { bytes, has_barrier: barriers > 0, ..frame })
    }
}
