//! Making work fail on purpose.

use anyhow::{Result, bail};
use hal_core::{Buffer, Error, ErrorKind, Format, Grid, ModuleSource, Signature, StreamHandle};
use hal_host::Kernels;

use super::expect::skip;

/// What every failure from here says.
pub(crate) const CAUSE: &str = "planted by the suite";

pub(crate) fn planted() -> Error {
    Error::new(ErrorKind::Execution, CAUSE)
}

/// Fails a stream of any device, with no harm to the driver.
pub(crate) fn fail(stream: &StreamHandle) -> hal_core::Result<()> {
    stream.callback(|_| Err(planted()))
}

/// Queues a launch that panics, where kernels are Rust. No other format has a fault that is both
/// certain and harmless.
pub(crate) fn launch_faulty(stream: &StreamHandle, out: &Buffer<u32>) -> Result<()> {
    if !stream.device().formats().contains(&Format::RUST) {
        return skip("only Rust kernels can be made to fault safely");
    }
    // Not `panic!`, whose hook would print.
    let kernels = Kernels::new().with("faulty", |_| std::panic::resume_unwind(Box::new(CAUSE)));
    let source = ModuleSource::new("faulty", [Signature::new("faulty").write::<u32>("out")]);
    let kernel = stream.device().load(&source.code(kernels))?.kernel("faulty")?;
    Ok(stream.launch(&kernel, Grid::items(1), out)?)
}

pub(crate) fn expect_cause<T>(what: &str, cause: &str, result: hal_core::Result<T>) -> Result<()> {
    match result {
        Err(error) if error.to_string().contains(cause) => Ok(()),
        Err(error) => bail!("{what}: expected the failure {cause:?}, found `{error}`"),
        Ok(_) => bail!("{what}: expected the failure {cause:?}, found success"),
    }
}
