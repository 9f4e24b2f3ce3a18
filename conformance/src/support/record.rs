//! Making a graph.

use anyhow::Result;
use hal_core::{DeviceHandle, Graph, StreamHandle};

/// The graph of the calls that `step` makes on its stream.
pub(crate) fn record(
    device: &DeviceHandle,
    step: impl FnOnce(&StreamHandle) -> Result<()>,
) -> Result<Graph> {
    let recorder = device.record_graph("the case's step")?;
    step(recorder.stream())?;
    Ok(recorder.finish()?)
}
