//! Recording graphs with temporaries, on the backend that does nothing.

use anyhow::{Context, Result, ensure};
use hal_core::{Buffer, Code, Graph, KernelHandle, ModuleSource, Signature, StreamHandle};

use super::grid;
use crate::measure::{Figures, Trial, time};
use crate::null;
use crate::work::lifetimes::{Lifetimes, Use};

/// Records a launch for each use of a buffer.
struct Recorder {
    lifetimes: Lifetimes,
    buffers: Vec<Option<Buffer<u8>>>,
    kernel: KernelHandle,
    stream: StreamHandle,
}

impl Recorder {
    fn new(lifetimes: Lifetimes) -> Result<Self> {
        let device = null::open_with_log()?;
        let source = ModuleSource::new("bench", [Signature::new("touch").write::<u8>("data")]);
        let module = device.load(&source.code(Code::from_object(null::FORMAT, ())))?;
        let buffers = vec![None; lifetimes.sizes.len()];
        Ok(Self { lifetimes, buffers, kernel: module.kernel("touch")?, stream: device.stream()? })
    }

    fn record(&mut self) -> Result<Graph> {
        let recorder = self.stream.device().record_graph("lifetimes")?;
        let stream = recorder.stream();
        for &used in &self.lifetimes.uses {
            match used {
                Use::First(buffer) => {
                    let new = stream.alloc(self.lifetimes.sizes[buffer])?;
                    stream.launch(&self.kernel, grid(), &*self.buffers[buffer].insert(new))?;
                }
                Use::Last(buffer) => {
                    let old = self.buffers[buffer].take().context("a buffer is freed twice")?;
                    stream.launch(&self.kernel, grid(), &old)?;
                }
            }
        }
        Ok(recorder.finish()?)
    }

    /// Replays the graph, and checks the memory that the backend was given.
    fn check(&self, graph: &Graph) -> Result<()> {
        self.stream.replay(graph)?;
        self.stream.synchronize()?;
        self.lifetimes.check(&null::take_log(self.stream.device()))
    }
}

/// The bytes of the graph's block against the most that its temporaries need at once.
pub fn memory(lifetimes: Lifetimes) -> Result<Figures> {
    let mut recorder = Recorder::new(lifetimes)?;
    let graph = recorder.record()?;
    recorder.check(&graph)?;
    let (block, peak) = (graph.temporary_bytes(), recorder.lifetimes.peak());
    ensure!(block >= peak, "a block of {block} bytes cannot hold {peak}");
    Ok(Figures::Counts { ours: block as u64, baseline: peak as u64 })
}

/// An operation is one command, with its share of allocating and of finishing the graph.
pub fn recordings(lifetimes: Lifetimes) -> Result<Trial> {
    let mut recorder = Recorder::new(lifetimes)?;
    Ok(Box::new(move || {
        let mut graph = None;
        let sample =
            time(recorder.lifetimes.uses.len(), || recorder.record().map(|it| graph = Some(it)))?;
        recorder.check(&graph.context("nothing was recorded")?).map(|()| sample)
    }))
}
