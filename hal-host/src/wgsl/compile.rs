//! From a program to code in executable memory.

use std::fmt::Display;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use hal_core::{Error, ErrorKind, Result};
use hal_wgsl::analysis::Divergence;
use hal_wgsl::ir::{Input, Op, Program, Statement, for_each_statement};
use hal_wgsl::passes::without_library_calls;

use super::emit::{Referenced, emit};
use super::frame::Frame;
use super::{MAX_GROUP_ITEMS, MAX_LANES};
use crate::lock::unpoisoned;

/// The most stack that the code may take, which is half of what the pool's threads have.
const MAX_STACK_BYTES: u32 = 1 << 20;

/// One build of a kernel.
pub(super) struct Compiled {
    /// Runs the groups that the frame names.
    pub(super) code: unsafe extern "C" fn(frame: *mut u8),
    pub(super) frame: Frame,
    /// Its last launch took long enough to be worth more than one thread.
    pub(super) was_long: AtomicBool,
    _referenced: Referenced,
    _memory: Executable,
}

/// Frees the code, which a `JITModule` would leak. The lock only makes it `Sync`.
struct Executable(Mutex<Option<JITModule>>);

impl Drop for Executable {
    fn drop(&mut self) {
        if let Some(module) = unpoisoned(self.0.get_mut()).take() {
            // SAFETY: the code runs only while its `Compiled` is borrowed.
            unsafe { module.free_memory() };
        }
    }
}

/// It recurses as deep as the program nests.
pub(super) fn compile(program: &Program) -> Result<Compiled> {
    let items = program.group_items();
    if items > MAX_GROUP_ITEMS {
        let what = "the number of items in a group";
        return Err(Error::too_large(what, items.into(), MAX_GROUP_ITEMS.into()));
    }
    let lanes = choose_lanes(program);
    let program = &without_library_calls(program, lanes)?;
    let divergence = Divergence::in_lanes(program, lanes);
    let mut frame = Frame::new(program, &divergence, lanes)?;

    let module = JITModule::new(JITBuilder::with_isa(processor()?, default_libcall_names()));
    let mut memory = Executable(Mutex::new(None));
    let module = unpoisoned(memory.0.get_mut()).insert(module);
    let mut context = module.make_context();
    let referenced = emit(program, &divergence, &mut frame, module.isa(), &mut context.func);
    frame.check_size()?;
    let id = module.declare_anonymous_function(&context.func.signature).map_err(failed)?;
    module.define_function(id, &mut context).map_err(|error| failed(format_args!("{error:?}")))?;

    let layout = context.compiled_code().and_then(|code| code.buffer.frame_layout());
    let stack = layout.ok_or_else(|| failed("its stack has no known size"))?.frame_to_fp_offset;
    if stack > MAX_STACK_BYTES {
        let what = "the number of bytes of its intermediate values";
        return Err(Error::too_large(what, stack.into(), MAX_STACK_BYTES.into()));
    }
    module.finalize_definitions().map_err(|cause| {
        Error::unsupported(format!("the system gives no executable memory: {cause}"))
    })?;
    // SAFETY: `emit` gave the function this signature, in the platform's calling convention.
    let code = unsafe {
        std::mem::transmute::<*const u8, unsafe extern "C" fn(*mut u8)>(
            module.get_finalized_function(id),
        )
    };
    Ok(Compiled { code, frame, was_long: true.into(), _referenced: referenced, _memory: memory })
}

/// The invocations that run together. They should lie in one row of the group, since only then are
/// their addresses known to be neighbours.
fn choose_lanes(program: &Program) -> u32 {
    let mut has_subgroups = false;
    for_each_statement(&program.body, &mut |statement| {
        has_subgroups |= matches!(statement, Statement::Subgroup { .. });
        program.for_each_operand(statement, |operand| {
            has_subgroups |= program.op(operand) == Op::Input(Input::SubgroupSize);
        });
    });
    let (width, items) = (program.group_size[0], program.group_items());
    match items {
        _ if has_subgroups => MAX_LANES,
        1 => 1,
        _ if width != items && width % 4 == 0 => MAX_LANES.min(1 << width.trailing_zeros()),
        _ => items.next_power_of_two().clamp(4, MAX_LANES),
    }
}

fn processor() -> Result<OwnedTargetIsa> {
    let unsupported = |cause: &dyn Display| {
        Error::unsupported(format!("WGSL cannot be compiled for this processor: {cause}"))
    };
    if cfg!(not(all(target_pointer_width = "64", target_endian = "little"))) {
        return Err(unsupported(&"it is not 64-bit and little-endian"));
    }
    let mut flags = settings::builder();
    for (name, value) in [
        // The optimiser sinks arithmetic below the loads that feed it, which then spill.
        ("opt_level", "none"),
        ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
        ("use_colocated_libcalls", "false"),
        ("enable_table_access_spectre_mitigation", "false"),
        ("unwind_info", "false"),
    ] {
        flags.set(name, value).map_err(failed)?;
    }
    let builder = cranelift_native::builder().map_err(|cause| unsupported(&cause))?;
    builder.finish(settings::Flags::new(flags)).map_err(|cause| unsupported(&cause))
}

fn failed(log: impl Display) -> Error {
    Error::new(ErrorKind::Compile, "the host cannot build it").with_log(log.to_string())
}
