//! Graphs. A case that launches the suite's kernels runs on each code path, so each of them
//! also covers replays with launches on the fallback host.
//!
//! A backend may give its driver a graph only if that pays: if it has several commands, and comes
//! again on the same stream. So the graphs that matter to a driver here have at least three
//! commands, and are replayed more than once.

pub(super) mod code_paths;
pub(super) mod failure;
pub(super) mod memory;
pub(super) mod order;
pub(super) mod rebinding;
pub(super) mod recording;
pub(super) mod refusals;
pub(super) mod replay;
pub(super) mod steady;

use anyhow::Result;
use hal_core::{Buffer, Graph, Grid, KernelHandle, StreamHandle};

use crate::support::{Arena, record};

const AREA: &str = "graph";
/// A backend may do one thing at the first replay, another at the second, and a third later.
const REPLAYS: usize = 3;
const ABSENT: Option<&Buffer<u32>> = None;

/// Launches a kernel that takes one buffer, with an item for each word.
fn launch_over(stream: &StreamHandle, kernel: &KernelHandle, data: &Buffer<u32>) -> Result<()> {
    Ok(stream.launch(kernel, Grid::items(data.len()), data)?)
}

/// A graph that copies all of one arena to another, in four parts.
fn copying(src: &Arena, dst: &Arena) -> Result<Graph> {
    let (src, dst) = (src.all::<u8>()?, dst.all::<u8>()?);
    let quarter =
        |it: &Buffer, index: usize| it.slice(index * it.len() / 4..(index + 1) * it.len() / 4);
    record(src.device(), |stream| {
        (0..4)
            .try_for_each(|index| Ok(stream.copy(&quarter(&src, index)?, &quarter(&dst, index)?)?))
    })
}

/// Replays a graph until a backend would have set it up for that stream, and waits.
fn warm_up(stream: &StreamHandle, graph: &Graph) -> Result<()> {
    (0..REPLAYS - 1).try_for_each(|_| stream.replay(graph))?;
    Ok(stream.synchronize()?)
}
