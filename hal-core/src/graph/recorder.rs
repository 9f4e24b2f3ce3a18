//! Taking a stream's calls in place of running them.

use std::any::Any;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustc_hash::FxHashMap;

use super::call::Call;
use super::lower::{check, lower};
use super::plan::Node;
use super::state::Graph;
use super::temporaries::{Temporaries, Temporary};
use crate::error::{Error, Result};
use crate::memory::Refused;
use crate::ops::batch::check_entries;
use crate::resource::{AllocationId, DeviceHandle, Recorder, StreamHandle, View};
use crate::sync::{Mutex, ProcessLocal, rank};

/// Records the calls on its [stream](Self::stream) as a [`Graph`].
///
/// Launches, copies, fills, writes, prefetches and ranges are checked as on any stream, and kept.
/// Any other work, and any wait, is refused as [`Unsupported`](crate::ErrorKind::Unsupported). A
/// refused call leaves the recording as it was.
///
/// A device buffer that is allocated on the stream and dropped before [`Self::finish`] becomes a
/// *temporary*. Temporaries that are not in use at the same time share their memory, and keep no
/// contents from one replay to the next. Every other buffer stays what it is.
pub struct GraphRecorder {
    draft: Arc<Draft>,
    stream: StreamHandle,
}

/// What a recording stream does with its calls.
pub(crate) struct Draft {
    device: DeviceHandle,
    label: String,
    allows_unchecked: AtomicBool,
    /// `None` once the recorder is finished or dropped. No view is dropped under this lock, since
    /// that comes back here.
    recorded: ProcessLocal<Mutex<Option<Recorded>, rank::GraphRecorder>>,
}

#[derive(Default)]
struct Recorded {
    calls: Vec<Call<DraftView>>,
    /// The allocations from the recording stream that the calls use.
    allocations: Vec<OwnAllocation>,
    /// Where those that are still held are among them.
    held: FxHashMap<AllocationId, usize>,
}

enum DraftView {
    Kept(View),
    /// A part of the allocation with that index.
    Own {
        allocation: usize,
        offset: usize,
        size: usize,
    },
}

struct OwnAllocation {
    memory: Memory,
    /// The first and the last call that use it.
    life: RangeInclusive<usize>,
}

enum Memory {
    /// The program still has a view of it, or has filled it outside the recording.
    Held(View),
    Released(Temporary),
}

impl GraphRecorder {
    pub(crate) fn new(device: &DeviceHandle, label: &str) -> Result<Self> {
        device.state().check()?;
        let draft = Arc::new(Draft {
            device: device.clone(),
            label: label.to_owned(),
            allows_unchecked: AtomicBool::new(false),
            recorded: ProcessLocal::new(Mutex::new(Some(Recorded::default()))),
        });
        Ok(Self { stream: StreamHandle::recording(device, label, Arc::clone(&draft) as _)?, draft })
    }

    /// The stream to give to the code that is to be recorded.
    pub fn stream(&self) -> &StreamHandle {
        &self.stream
    }

    /// The number of commands so far, which is the index that the next one gets.
    pub fn len(&self) -> usize {
        self.draft.with_recorded(|recorded| recorded.calls.len()).unwrap_or(0)
    }

    /// Whether it has no commands yet.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Lets the stream record launches of [unchecked](crate::KernelHandle::is_unchecked) kernels.
    ///
    /// # Safety
    /// What [`launch_unchecked`](StreamHandle::launch_unchecked) asks of each such launch holds at
    /// every replay: whatever the buffers hold by then, and however the graph has been rebound.
    pub unsafe fn allow_unchecked(&self) {
        self.draft.allows_unchecked.store(true, Ordering::Relaxed);
    }

    /// Allocates the temporaries, and makes the graph. The stream refuses all work from then on.
    /// After an error, such as a lack of memory, the recorder comes back as it was.
    pub fn finish(self) -> Result<Graph, Refused<Self>> {
        let Draft { device, label, recorded, .. } = &*self.draft;
        let built = device.state().check().and_then(|()| {
            let taken = recorded.lock().take().unwrap_or_default();
            taken.build(device, label).inspect_err(|_| *recorded.lock() = Some(taken))
        });
        built.map_err(|error| Refused { error, value: self })
    }
}

impl Drop for GraphRecorder {
    fn drop(&mut self) {
        if !self.draft.device.state().is_inherited() {
            let _recorded = self.draft.recorded.lock().take();
        }
    }
}

impl fmt::Debug for GraphRecorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GraphRecorder({:?}, {} commands)", self.draft.label, self.len())
    }
}

/// Fails if `stream` records a graph. `what` names the call.
#[inline]
pub(crate) fn refuse_if_recording(stream: &StreamHandle, what: &str) -> Result<()> {
    Draft::of(stream).map_or(Ok(()), |draft| Err(draft.refusal(what)))
}

impl Draft {
    /// The draft that takes the stream's calls, if it records a graph.
    #[inline]
    pub(crate) fn of(stream: &StreamHandle) -> Option<&Self> {
        (&**stream.recorder()? as &dyn Any).downcast_ref()
    }

    #[cold]
    fn refusal(&self, what: &str) -> Error {
        Error::unsupported(format!("graph {:?} cannot record {what}", self.label))
    }

    fn with_recorded<R>(&self, work: impl FnOnce(&mut Recorded) -> R) -> Result<R> {
        self.device.state().check_process()?;
        let over = || Error::invalid(format!("the recording of graph {:?} is over", self.label));
        self.recorded.lock().as_mut().map(work).ok_or_else(over)
    }

    fn check(&self, call: &Call) -> Result<()> {
        let is_unchecked = call.action.kernel().is_some_and(|kernel| kernel.is_unchecked());
        if is_unchecked && !self.allows_unchecked.load(Ordering::Relaxed) {
            return Err(self.refusal("an unchecked kernel without `allow_unchecked`"));
        }
        self.device.state().check()?;
        check(&self.device, call).map(drop)
    }

    /// Checks a call and keeps it. Returns its index.
    #[cold]
    pub(super) fn push(&self, call: &Call) -> Result<usize> {
        self.check(call)?;
        self.with_recorded(|recorded| recorded.push(self, call))
    }

    pub(crate) fn record(&self, call: Call) -> Result<()> {
        self.push(&call).map(drop)
    }

    /// Keeps all the calls, or none if one is refused.
    pub(crate) fn record_batch(&self, calls: Vec<Call>) -> Result<()> {
        check_entries(calls.iter(), |call| self.check(call))?;
        self.with_recorded(|recorded| calls.iter().for_each(|call| _ = recorded.push(self, call)))
    }

    fn has_allocated(&self, view: &View) -> bool {
        let recorder = view.allocation.source.recorder.as_ref();
        view.allocation.size > 0 && recorder.is_some_and(|it| std::ptr::addr_eq(it.as_ptr(), self))
    }
}

impl Recorder for Draft {
    fn view_was_dropped(&self, allocation: AllocationId) {
        let _released = self.with_recorded(|recorded| recorded.release(allocation));
    }
}

impl Recorded {
    fn push(&mut self, draft: &Draft, call: &Call) -> usize {
        let index = self.calls.len();
        let call = call.map_buffers(|view| {
            if !draft.has_allocated(view) {
                return DraftView::Kept(view.clone());
            }
            let allocation = *self.held.entry(view.allocation.id()).or_insert_with(|| {
                let size = view.allocation.size;
                let whole = View { offset: 0, size, is_read_only: false, ..view.clone() };
                self.allocations
                    .push(OwnAllocation { memory: Memory::Held(whole), life: index..=index });
                self.allocations.len() - 1
            });
            let life = &mut self.allocations[allocation].life;
            *life = *life.start()..=index;
            DraftView::Own { allocation, offset: view.offset, size: view.size }
        });
        self.calls.push(call);
        index
    }

    /// Makes a temporary of an allocation that only the recording still holds. Returns its memory.
    fn release(&mut self, allocation: AllocationId) -> Option<Memory> {
        let own = &mut self.allocations[*self.held.get(&allocation)?];
        let Memory::Held(View { allocation: held, .. }) = &own.memory else { return None };
        if !held.is_unique() || held.tracker().lock().has_been_written() {
            return None;
        }
        let temporary = Temporary { size: held.size, align: 1 << held.align_log2 };
        self.held.remove(&allocation);
        Some(std::mem::replace(&mut own.memory, Memory::Released(temporary)))
    }

    fn build(&self, device: &DeviceHandle, label: &str) -> Result<Graph> {
        let released = self.allocations.iter().filter_map(|own| match own.memory {
            Memory::Released(temporary) => Some((temporary, own.life.clone())),
            Memory::Held(_) => None,
        });
        let (temporaries, placed) =
            Temporaries::place(device, label, &released.collect::<Vec<_>>())?;
        let mut placed = placed.iter();
        let views = self.allocations.iter().filter_map(|own| match &own.memory {
            Memory::Held(view) => Some(view),
            Memory::Released(_) => placed.next(),
        });
        let views: Vec<_> = views.collect();
        let node = |call: &Call<DraftView>| {
            let call = call.map_buffers(|view| match *view {
                DraftView::Kept(ref view) => view.clone(),
                DraftView::Own { allocation, offset, size } => views[allocation].part(offset, size),
            });
            Ok(Node { plain: lower(device, &call)?, call })
        };
        let nodes = self.calls.iter().map(node).collect::<Result<_>>()?;
        Ok(Graph::new(device, label, nodes, temporaries))
    }
}
