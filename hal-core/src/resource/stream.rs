//! An in-order queue of work.

use std::collections::VecDeque;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::device::DeviceHandle;
use super::memory_source::MemorySource;
use super::reuse_cache::ReuseCache;
use super::view::View;
use crate::error::Result;
use crate::native::{Stream, StreamOptions};
use crate::schedule::{StreamId, Timeline, Timepoint};
use crate::sync::{Mutex, rank};

/// An in-order queue of work on a device. Calls return once their work is queued.
///
/// Work that conflicts with another stream's waits for it by itself. The first failure sticks:
/// the stream then refuses work, and everything that it should have written reports that failure.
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
    timeline: Arc<Timeline>,
    pub(crate) reuse_cache: Arc<ReuseCache>,
    pub(crate) staging: Mutex<Staging, rank::Handle>,
    pub(crate) peers: PeerStreams,
    options: StreamOptions,
    /// The device may keep the native stream for its next blocking call.
    is_borrowed: bool,
    pub(crate) device: DeviceHandle,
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
        let is_plain = self.is_borrowed && !self.reuse_cache.has_own_allocator();
        self.reuse_cache.reset(None);
        if is_plain && self.timeline.tail().has_succeeded() {
            let mut idle = self.device.0.idle_streams.lock();
            if idle.len() < KEPT {
                return idle.push(Arc::clone(&self.timeline));
            }
        }
        self.timeline.close();
    }
}

impl StreamHandle {
    pub(crate) fn create(device: &DeviceHandle, options: &StreamOptions) -> Result<Self> {
        Ok(Self::over(device, device.new_timeline(options)?, options.clone(), false))
    }

    /// A handle for a native stream that the device did not create.
    pub(crate) fn adopt(device: &DeviceHandle, native: Box<dyn Stream>) -> Self {
        let timeline = Timeline::new(device.state(), native, Some("adopted"));
        Self::over(device, timeline, StreamOptions::new(), false)
    }

    /// A stream for one blocking call, which goes back to the device's idle ones when dropped.
    pub(crate) fn borrow_idle(device: &DeviceHandle) -> Result<Self> {
        device.state().check_process()?;
        let options = StreamOptions::new().label("blocking calls");
        let idle = device.0.idle_streams.lock().pop();
        let timeline = idle.map_or_else(|| device.new_timeline(&options), Ok)?;
        timeline.hide();
        Ok(Self::over(device, timeline, options, true))
    }

    fn over(
        device: &DeviceHandle,
        timeline: Arc<Timeline>,
        options: StreamOptions,
        is_borrowed: bool,
    ) -> Self {
        let inner = Arc::new(StreamInner {
            reuse_cache: ReuseCache::new(timeline.id),
            timeline,
            staging: Mutex::default(),
            peers: PeerStreams::default(),
            options,
            is_borrowed,
            device: device.clone(),
        });
        Self(inner)
    }

    /// The stream's device.
    #[inline]
    pub fn device(&self) -> &DeviceHandle {
        &self.0.device
    }

    /// The identity that allocators see.
    #[inline]
    pub fn id(&self) -> StreamId {
        self.0.timeline.id
    }

    /// The options that it was made with.
    pub fn options(&self) -> &StreamOptions {
        &self.0.options
    }

    #[inline]
    pub(crate) fn timeline(&self) -> &Arc<Timeline> {
        &self.0.timeline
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
        self.id().hash(state);
    }
}

impl fmt::Debug for StreamHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = self.options().label.as_deref().unwrap_or_default();
        write!(f, "Stream({} {label:?} on {})", self.id().0, self.device().info().id())
    }
}
