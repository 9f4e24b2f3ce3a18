//! An in-order queue of work.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::allocation::Recorder;
use super::current_timeline::CurrentTimeline;
use super::device::DeviceHandle;
use super::memory_source::MemorySource;
use super::reuse_cache::ReuseCache;
use super::view::View;
use crate::error::{Error, Result};
use crate::native::{MemoryKind, Stream, StreamOptions};
use crate::schedule::{StreamId, Timeline, Timepoint};
use crate::sync::{Mutex, rank};

/// An in-order queue of work on a device. Calls return once their work is queued.
///
/// Work that conflicts with another stream's waits for it by itself. The first failure sticks:
/// the stream then refuses work until it is [renewed](Self::renew), and everything that it should
/// have written reports that failure.
/// Dropping a stream does not wait, and its work goes on.
///
/// ```
/// # let device = hal_host::open()?;
/// let (copies, compute) = (device.stream()?, device.stream()?);
/// let x = copies.upload(&[1u32, 2, 3])?;
/// compute.fill(&x.slice(2..)?, 0)?; // follows the upload
/// assert_eq!(copies.download(&x)?, [1, 2, 0]); // follows the fill
/// # Ok::<(), hal_core::Error>(())
/// ```
#[derive(Clone)]
pub struct StreamHandle(pub(crate) Arc<StreamInner>);

#[repr(align(128))]
pub(crate) struct StreamInner {
    pub(crate) timeline: CurrentTimeline,
    pub(crate) kind: StreamKind,
    pub(crate) reuse_cache: Arc<ReuseCache>,
    pub(crate) staging: Mutex<Staging, rank::Handle>,
    pub(crate) peers: PeerStreams,
    options: StreamOptions,
    pub(crate) device: DeviceHandle,
}

pub(crate) enum StreamKind {
    Created,
    /// The native stream is the application's.
    Adopted,
    /// The device may keep the native stream for its next blocking call.
    Borrowed,
    /// It has no native stream, and its timeline has failed, so nothing can be queued by mistake.
    Recording(Arc<dyn Recorder>),
}

/// A stream's pinned memory for writes from slices.
#[derive(Default)]
pub(crate) struct Staging {
    /// The part of the current chunk that no write has had yet.
    pub(crate) unused: Option<View>,
    /// Whether the stream is among its device's `staging_streams`.
    pub(crate) is_listed: bool,
    /// The larger writes that may not have ended, oldest first, with their sizes.
    pub(crate) in_flight: VecDeque<(Timepoint, usize)>,
    pub(crate) in_flight_bytes: usize,
}

/// A stream's helpers on other devices. Each stream has its own, so that its callbacks and its
/// failure reach no other. They keep their devices open for as long as it lives.
type PeerStreams = Mutex<Vec<StreamHandle>, rank::PeerStreams>;

impl Drop for StreamInner {
    fn drop(&mut self) {
        const KEPT: usize = 4;
        if self.device.state().is_inherited() {
            return;
        }
        let timeline = self.timeline.get();
        let is_plain =
            matches!(self.kind, StreamKind::Borrowed) && self.reuse_cache.own_source().is_none();
        self.reuse_cache.reset(None);
        if is_plain && timeline.tail().has_succeeded() {
            let mut idle = self.device.0.idle_streams.lock();
            if idle.len() < KEPT {
                return idle.push(timeline.into_owned());
            }
        }
        if !matches!(self.kind, StreamKind::Recording(_)) {
            timeline.close();
        }
    }
}

impl StreamHandle {
    pub(crate) fn create(device: &DeviceHandle, options: &StreamOptions) -> Result<Self> {
        Ok(Self::over(device, device.new_timeline(options)?, options.clone(), StreamKind::Created))
    }

    /// A handle for a native stream that the device did not create.
    pub(crate) fn adopt(device: &DeviceHandle, native: Box<dyn Stream>) -> Self {
        let timeline = Timeline::new(device.state(), native, Some("adopted"));
        Self::over(device, timeline, StreamOptions::new(), StreamKind::Adopted)
    }

    /// A stream for one blocking call, which goes back to the device's idle ones when dropped.
    pub(crate) fn borrow_idle(device: &DeviceHandle) -> Result<Self> {
        device.state().check_process()?;
        let options = StreamOptions::new().label("blocking calls");
        let idle = device.0.idle_streams.lock().pop();
        let timeline = idle.map_or_else(|| device.new_timeline(&options), Ok)?;
        timeline.hide();
        Ok(Self::over(device, timeline, options, StreamKind::Borrowed))
    }

    /// A stream whose calls go to `recorder`.
    pub(crate) fn recording(
        device: &DeviceHandle,
        label: &str,
        recorder: Arc<dyn Recorder>,
    ) -> Result<Self> {
        let allocator = device.heaps().allocator(MemoryKind::Device)?;
        let source = MemorySource::new(device, MemoryKind::Device, allocator);
        let source = Arc::new(source.recorded_by(Some(&recorder)));
        let refusal = Error::unsupported("a stream that records a graph runs no work");
        let timeline = Timeline::failed(device.state(), refusal);
        let options = StreamOptions::new().label(label);
        let stream = Self::over(device, timeline, options, StreamKind::Recording(recorder));
        stream.0.reuse_cache.reset(Some(source));
        Ok(stream)
    }

    fn over(
        device: &DeviceHandle,
        timeline: Arc<Timeline>,
        options: StreamOptions,
        kind: StreamKind,
    ) -> Self {
        let inner = Arc::new(StreamInner {
            reuse_cache: ReuseCache::new(timeline.id),
            timeline: CurrentTimeline::new(timeline),
            kind,
            staging: Mutex::default(),
            peers: PeerStreams::default(),
            options,
            device: device.clone(),
        });
        Self(inner)
    }

    /// The stream's device.
    #[inline]
    pub fn device(&self) -> &DeviceHandle {
        &self.0.device
    }

    /// The identity that allocators see. It changes when the stream is [renewed](Self::renew).
    #[inline]
    pub fn id(&self) -> StreamId {
        self.timeline().id
    }

    /// The options that it was made with.
    pub fn options(&self) -> &StreamOptions {
        &self.0.options
    }

    /// Whether it is a [recorder's](crate::GraphRecorder::stream), and so runs no work itself.
    pub fn is_recording(&self) -> bool {
        self.recorder().is_some()
    }

    #[inline]
    pub(crate) fn recorder(&self) -> Option<&Arc<dyn Recorder>> {
        match &self.0.kind {
            StreamKind::Recording(recorder) => Some(recorder),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn timeline(&self) -> Cow<'_, Arc<Timeline>> {
        self.0.timeline.get()
    }

    /// Where the stream's device memory comes from now.
    pub(crate) fn memory_source(&self) -> Result<Arc<MemorySource>> {
        self.0.reuse_cache.source(self.device())
    }
}

impl PartialEq for StreamHandle {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for StreamHandle {}

impl Hash for StreamHandle {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl fmt::Debug for StreamHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = self.options().label.as_deref().unwrap_or_default();
        write!(f, "Stream({} {label:?} on {})", self.id().0, self.device().info().id())
    }
}
