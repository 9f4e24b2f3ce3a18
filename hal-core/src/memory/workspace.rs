//! Scratch memory for operators.

use std::fmt;
use std::sync::Arc;

use bytemuck::Pod;

use super::allocate;
use super::buffer::Buffer;
use crate::alloc::AllocOptions;
use crate::error::Result;
use crate::native::MemoryKind;
use crate::resource::{MemorySource, StreamHandle, View};
use crate::schedule::StreamId;
use crate::sync::{Mutex, rank};

/// The scope of one operator's scratch memory.
///
/// It draws from a pool that holds nothing else, so scratch memory never leaves gaps between
/// long-lived buffers. What it hands out stays allocated until the scope is dropped, and is then
/// ready for the stream's next scope at once, even while the operator is still running.
///
/// ```
/// # let stream = hal_host::open()?.stream()?;
/// let workspace = stream.workspace();
/// let partial_sums = workspace.alloc::<f32>(4096)?;
/// stream.fill(&partial_sums, 0.0)?;
/// assert_eq!(workspace.size(), 4 * 4096);
/// # Ok::<(), hal_core::Error>(())
/// ```
pub struct Workspace {
    source: Arc<MemorySource>,
    stream: StreamId,
    held: Mutex<Held, rank::Handle>,
}

#[derive(Default)]
struct Held {
    views: Vec<View>,
    bytes: usize,
}

impl Workspace {
    pub(crate) fn new(stream: &StreamHandle) -> Self {
        let (device, pool) = (stream.device(), Arc::clone(&stream.device().heaps().workspace));
        let source = MemorySource::new(device, MemoryKind::Device, pool);
        let source = Arc::new(source.recorded_by(stream.recorder()));
        Self { source, stream: stream.id(), held: Mutex::default() }
    }

    /// Device memory with unspecified contents. A view that outlives the scope stays valid, and
    /// keeps its memory from later scopes.
    pub fn alloc<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        static LABEL: std::sync::LazyLock<Arc<str>> =
            std::sync::LazyLock::new(|| "workspace".into());
        let options = AllocOptions::new().label(Arc::clone(&LABEL));
        let buffer = allocate::buffer(Arc::clone(&self.source), len, Some(self.stream), &options)?;
        let mut held = self.held.lock();
        held.views.push(buffer.view.clone());
        held.bytes += buffer.size();
        Ok(buffer)
    }

    /// The bytes that this scope has handed out.
    pub fn size(&self) -> usize {
        self.held.lock().bytes
    }
}

impl fmt::Debug for Workspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Workspace({} bytes)", self.size())
    }
}
