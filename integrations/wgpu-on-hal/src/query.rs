//! Timestamp queries. Writing one records a timed event, and resolving turns events into numbers.

use std::ops::Range;

use hal_runtime::{Access, Error, EventHandle, Result};
use parking_lot::Mutex;
use wgpu::custom::QuerySetInterface;
use wgpu::{Features, QUERY_SET_MAX_QUERIES, QUERY_SIZE, QueryType};

use crate::buffer::View;
use crate::context::Context;
use crate::error::require;
use crate::graphics::unsupported;
use crate::object::Object;

pub(crate) struct QuerySet {
    count: u32,
    /// The latest event of each query. It is empty once the set is destroyed.
    events: Mutex<Vec<Option<EventHandle>>>,
}

impl QuerySet {
    pub(crate) fn new(context: &Context, desc: &wgpu::QuerySetDescriptor<'_>) -> Result<Self> {
        if !matches!(desc.ty, QueryType::Timestamp) {
            return Err(unsupported("queries other than timestamps"));
        }
        context.require_features(Features::TIMESTAMP_QUERY)?;
        let (count, most) = (desc.count, QUERY_SET_MAX_QUERIES);
        require!((1..=most).contains(&count), "a set has 1 to {most} queries, not {count}");
        Ok(Self { count, events: vec![None; count as usize].into() })
    }

    pub(crate) fn range(&self, first: u32, count: u32) -> Result<Range<usize>> {
        let end = u64::from(first) + u64::from(count);
        require!(end <= self.count.into(), "{first}..{end} overruns {} queries", self.count);
        Ok(first as usize..end as usize)
    }

    pub(crate) fn require_not_destroyed(&self) -> Result<()> {
        require!(!self.events.lock().is_empty(), "the query set is destroyed");
        Ok(())
    }

    pub(crate) fn write(&self, context: &Context, index: usize) -> Result<()> {
        let event = context.stream.record_timed()?;
        self.events.lock()[index] = Some(event);
        Ok(())
    }

    /// Queues the writing of these queries to `output`. One that was never written gives 0.
    pub(crate) fn resolve(
        &self,
        context: &Context,
        queries: Range<usize>,
        output: &View,
    ) -> Result<()> {
        let events = self.events.lock()[queries].to_vec();
        let epoch = context.epoch.clone().ok_or_else(|| Error::invalid("timestamps are off"))?;
        context.stream.host_task(&[output.used_as(Access::Write)], move |buffers| {
            let results = buffers.output::<u8>(0)?.chunks_exact_mut(QUERY_SIZE as usize);
            for (result, event) in results.zip(events) {
                let elapsed = event.map(|event| event.elapsed_since(&epoch)).transpose()?;
                let nanoseconds = elapsed.map_or(0, |elapsed| 1 + elapsed.as_nanos() as u64);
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
            set.events.lock().clear();
        }
    }
}
