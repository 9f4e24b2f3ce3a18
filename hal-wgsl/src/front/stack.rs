//! Runs the compilers on a stack that is large enough, whatever the caller's is.

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use hal_core::{Error, ErrorKind, Result};

use super::limits::OPERATORS;

/// What the deepest nesting of brackets and blocks takes in an unoptimised build, with room to spare.
const BASE: usize = 24 << 20;
/// The same for one more level of recursion, each of which takes a byte of source or more.
const PER_LEVEL: usize = 8 << 10;

thread_local! {
    /// The size of this thread's stack, if it is a compiler's.
    static STACK_SIZE: Cell<usize> = const { Cell::new(0) };
}

/// Calls `compile`, which works on so many bytes of source, on a thread of its own. Everything that
/// recurses over the source or its IR belongs in here. Untouched stack takes addresses, not memory.
///
/// A call within another one, for no more bytes, stays on the same thread.
pub fn compiling<T: Send>(
    source_bytes: usize,
    compile: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    let stack_size = BASE + PER_LEVEL * source_bytes.min(OPERATORS.most as usize);
    if stack_size <= STACK_SIZE.get() {
        return catch_unwind(AssertUnwindSafe(compile)).unwrap_or_else(panicked);
    }
    let compile = || {
        STACK_SIZE.set(stack_size);
        compile()
    };
    let builder = std::thread::Builder::new().name("hal-wgsl".into()).stack_size(stack_size);
    std::thread::scope(|scope| {
        let compiler = builder.spawn_scoped(scope, compile).map_err(|cause| {
            let message = format!("no thread could be started to compile the WGSL: {cause}");
            Error::new(ErrorKind::Exhausted, message).with_source(cause)
        })?;
        compiler.join().unwrap_or_else(panicked)
    })
}

/// naga has been known to panic on unusual source.
fn panicked<T>(panic: Box<dyn Any + Send>) -> Result<T> {
    Err(unbuildable(Error::panicked("the compiler", panic).message()))
}

/// A compiler's refusal of WGSL that had passed validation.
pub fn unbuildable(log: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Compile, "the device cannot build it").with_log(log.to_string())
}
