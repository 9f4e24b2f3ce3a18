//! Timestamp queries. Writing one records a timed event, and resolving turns events into numbers.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use hal_runtime::{Access, Error, ErrorKind, EventHandle, Result, StreamHandle};
use parking_lot::Mutex;
use wgpu::custom::QuerySetInterface;
use wgpu::{Features, QUERY_SET_MAX_QUERIES, QUERY_SIZE, QueryType};

use crate::buffer::View;
use crate::context::Context;
use crate::error::require;
use crate::graphics::unsupported;
use crate::object::Object;

/// Gives events their times, which count nanoseconds from 1. Ascend measures an interval as an `f32`,
/// so each is measured from the latest known one, and short intervals stay exact as the process ages.
#[derive(Clone)]
pub(crate) struct Clock(Arc<Mutex<(EventHandle, u64)>>);

impl Clock {
    pub(crate) fn new(stream: &StreamHandle) -> Result<Self> {
        Ok(Self(Arc::new((stream.record_timed()?, 1).into())))
    }

    /// The event must have ended.
    fn time_of(&self, stamp: &Timestamp) -> Result<u64> {
        let (base, base_time) = &mut *self.0.lock();
        if let Some(&known) = stamp.time.get() {
            return Ok(known);
        }
        let time = match stamp.event.elapsed_since(base) {
            Ok(elapsed) => {
                (*base, *base_time) = (stamp.event.clone(), *base_time + elapsed.as_nanos() as u64);
                *base_time
            }
            // It was recorded before the base.
            Err(error) if error.kind() == ErrorKind::InvalidArgument => {
                base_time.saturating_sub(base.elapsed_since(&stamp.event)?.as_nanos() as u64).max(1)
            }
            Err(error) => return Err(error),
        };
        Ok(*stamp.time.get_or_init(|| time))
    }
}

struct Timestamp {
    event: EventHandle,
    time: OnceLock<u64>,
}

pub(crate) struct QuerySet {
    count: u32,
    /// The latest timestamp of each query. It is empty once the set is destroyed.
    stamps: Mutex<Vec<Option<Arc<Timestamp>>>>,
}

impl QuerySet {
    pub(crate) fn new(context: &Context, desc: &wgpu::QuerySetDescriptor<'_>) -> Result<Self> {
        if !matches!(desc.ty, QueryType::Timestamp) {
            return Err(unsupported("queries other than timestamps"));
        }
        context.require_features(Features::TIMESTAMP_QUERY)?;
        let (count, most) = (desc.count, QUERY_SET_MAX_QUERIES);
        require!((1..=most).contains(&count), "a set has 1 to {most} queries, not {count}");
        Ok(Self { count, stamps: vec![None; count as usize].into() })
    }

    pub(crate) fn range(&self, first: u32, count: u32) -> Result<Range<usize>> {
        let end = u64::from(first) + u64::from(count);
        require!(end <= self.count.into(), "{first}..{end} overruns {} queries", self.count);
        Ok(first as usize..end as usize)
    }

    pub(crate) fn require_not_destroyed(&self) -> Result<()> {
        require!(!self.stamps.lock().is_empty(), "the query set is destroyed");
        Ok(())
    }

    pub(crate) fn write(&self, context: &Context, index: usize) -> Result<()> {
        let event = context.stream.record_timed()?;
        self.stamps.lock()[index] = Some(Arc::new(Timestamp { event, time: OnceLock::new() }));
        Ok(())
    }

    /// Queues the writing of these queries to `output`. One that was never written gives 0.
    pub(crate) fn resolve(
        &self,
        context: &Context,
        queries: Range<usize>,
        output: &View,
    ) -> Result<()> {
        let stamps = self.stamps.lock()[queries].to_vec();
        let clock = context.clock.clone().ok_or_else(|| Error::invalid("timestamps are off"))?;
        context.stream.host_task(&[output.used_as(Access::Write)], move |buffers| {
            let results = buffers.output::<u8>(0)?.chunks_exact_mut(QUERY_SIZE as usize);
            for (result, stamp) in results.zip(stamps) {
                let nanoseconds = stamp.map_or(Ok(0), |stamp| clock.time_of(&stamp))?;
                result.copy_from_slice(&nanoseconds.to_le_bytes());
            }
            Ok(())
        })
    }
}

impl QuerySetInterface for Object<QuerySet> {
    fn destroy(&self) {
        if let Ok(set) = self.valid() {
            let _order = self.context.order.lock();
            set.stamps.lock().clear();
        }
    }
}
