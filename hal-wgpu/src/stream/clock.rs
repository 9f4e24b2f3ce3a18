//! Reads the time at a point in a stream.

use std::sync::Arc;
use std::time::Instant;

use hal_core::Result;
use wgpu::{BufferUsages, MapMode};

use super::batch::Batch;
use crate::context::Context;
use crate::event::Timestamp;
use crate::staging::{Delivery, Sink};

const TICKS_SIZE: u64 = wgpu::QUERY_SIZE as u64;

/// One query serves all of a stream's events, since each is copied out before the next is written.
struct Query {
    set: wgpu::QuerySet,
    resolved: wgpu::Buffer,
}

impl Query {
    fn new(context: &Context) -> Result<Self> {
        let descriptor =
            wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 1 };
        let usage = BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC;
        Ok(Self {
            set: context.scoped(|| context.device.create_query_set(&descriptor))?,
            resolved: context.buffer("hal timestamp", TICKS_SIZE, usage)?,
        })
    }
}

#[derive(Default)]
pub(super) struct Clock(Option<Query>);

impl Clock {
    pub(super) fn stamp(&mut self, batch: &mut Batch) -> Result<Timestamp> {
        if !batch.context().has_timestamps() {
            batch.submit();
            batch.device_queue.reach(batch.latest, None)?;
            return Ok(Timestamp::Host(Instant::now()));
        }
        let query = match &mut self.0 {
            Some(query) => query,
            none => none.insert(Query::new(batch.context())?),
        };
        let (encoder, chunk, offset) = batch.stage(MapMode::Read, TICKS_SIZE)?;
        encoder.write_timestamp(&query.set, 0);
        encoder.resolve_query_set(&query.set, 0..1, &query.resolved, 0);
        encoder.copy_buffer_to_buffer(&query.resolved, 0, &chunk.buffer, offset, TICKS_SIZE);
        let ticks = Arc::default();
        chunk.deliveries.push(Delivery {
            offset: offset as usize,
            size: TICKS_SIZE as usize,
            sink: Sink::Timestamp(Arc::clone(&ticks)),
        });
        Ok(Timestamp::Device(ticks))
    }
}
