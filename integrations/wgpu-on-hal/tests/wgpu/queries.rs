//! Timestamps.

use std::sync::mpsc;

use wgpu::*;

use crate::gpu::{INCREMENT, STORAGE, everywhere, on_ours};

const RESOLVE: BufferUsages = STORAGE.union(BufferUsages::QUERY_RESOLVE);

#[test]
fn timestamps_rise_in_the_order_of_their_commands() {
    everywhere(|gpu| {
        let (set, times) = (gpu.timestamps(6), gpu.buffer(256 + 40, RESOLVE));
        let (pipeline, x) = (gpu.pipeline(INCREMENT), gpu.buffer(4096, STORAGE));
        gpu.run(|encoder| {
            encoder.write_timestamp(&set, 1);
            let timestamp_writes = Some(ComputePassTimestampWrites {
                query_set: &set,
                beginning_of_pass_write_index: Some(2),
                end_of_pass_write_index: Some(4),
            });
            let desc = ComputePassDescriptor { label: None, timestamp_writes };
            let mut pass = encoder.begin_compute_pass(&desc);
            gpu.bind(&mut pass, &pipeline, &[x.as_entire_binding()]);
            pass.dispatch_workgroups(1024, 1, 1);
            pass.write_timestamp(&set, 3);
        });
        gpu.run(|encoder| {
            encoder.write_timestamp(&set, 5);
            encoder.resolve_query_set(&set, 4..5, &times, 0);
            encoder.resolve_query_set(&set, 1..6, &times, 256);
        });
        let times = gpu.download::<u64>(&times).split_off(32);
        assert!(times.is_sorted() && 0 < times[0] && times[1] < times[2], "{times:?}");
        assert!(gpu.queue.get_timestamp_period() > 0.0);
    });
}

#[test]
fn resolving_takes_the_values_of_its_time_and_zero_for_an_unwritten_query() {
    on_ours(|gpu| {
        let (set, times) = (gpu.timestamps(2), gpu.upload(&[u64::MAX; 34], RESOLVE));
        gpu.run(|encoder| {
            encoder.write_timestamp(&set, 0);
            encoder.resolve_query_set(&set, 0..2, &times, 0);
            encoder.write_timestamp(&set, 1);
            encoder.resolve_query_set(&set, 0..2, &times, 256);
            encoder.resolve_query_set(&set, 2..2, &times, 0);
        });
        set.destroy();
        let times = gpu.download::<u64>(&times);
        assert_eq!([times[1], times[2], times[32]], [0, u64::MAX, times[0]]);
        assert!(0 < times[0] && times[0] <= times[33] && times[33] < u64::MAX);
    });
}

#[test]
fn polling_without_waiting_reaches_the_end() {
    everywhere(|gpu| {
        let (done, is_done) = mpsc::channel();
        let buffer = gpu.buffer(4, STORAGE);
        gpu.run(|encoder| encoder.clear_buffer(&buffer, 0, None));
        gpu.queue.on_submitted_work_done(move || done.send(()).unwrap());
        while !gpu.device.poll(PollType::Poll).unwrap().is_queue_empty() {
            std::thread::yield_now();
        }
        assert_eq!(is_done.try_recv(), Ok(()));
    });
}
