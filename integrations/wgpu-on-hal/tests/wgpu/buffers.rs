//! Writes, copies, clears and mapping.

use std::sync::mpsc::{self, TryRecvError};

use wgpu::*;

use crate::gpu::{Gpu, INCREMENT, READBACK, STORAGE, everywhere, part};

#[test]
fn a_new_buffer_holds_zeros_wherever_nothing_was_written() {
    everywhere(|gpu| {
        // The next buffers get this memory from the pools.
        gpu.download::<u32>(&gpu.upload(&[u32::MAX; 256], STORAGE));
        let (buffer, mut expected) = (gpu.buffer(1024, STORAGE), [0u32; 256]);
        for word in [3, 65, 255] {
            gpu.queue.write_buffer(&buffer, 4 * word as u64, &9u32.to_le_bytes());
            expected[word] = 9;
        }
        gpu.dispatch(&gpu.pipeline(INCREMENT), &[part(&buffer, 256, 16)], 4);
        expected[64..68].iter_mut().for_each(|word| *word += 1);
        assert_eq!(gpu.download::<u32>(&buffer), expected);

        let mappable = gpu.buffer(1024, READBACK);
        gpu.queue.write_buffer(&mappable, 12, &[5; 4]);
        gpu.map(mappable.slice(8..), MapMode::Read);
        gpu.wait();
        let bytes = mappable.get_mapped_range(8..).unwrap();
        assert_eq!((&bytes[..8], &bytes[8..]), (&[0, 0, 0, 0, 5, 5, 5, 5][..], &[0; 1008][..]));
    });
}

#[test]
fn commands_run_at_submission_and_after_the_queues_writes() {
    everywhere(|gpu| {
        let (from, to) = (gpu.upload(&[1u32, 2, 3, 4], STORAGE), gpu.upload(&[9u32; 6], STORAGE));
        let copy = gpu.record(|encoder| encoder.copy_buffer_to_buffer(&from, 4, &to, 8, None));
        let clear = gpu.record(|encoder| {
            encoder.clear_buffer(&to, 12, Some(4));
            encoder.clear_buffer(&to, 24, None);
            encoder.copy_buffer_to_buffer(&from, 0, &to, 0, 0);
        });
        drop(gpu.record(|encoder| encoder.clear_buffer(&to, 0, None)));
        gpu.queue.write_buffer(&from, 4, &20u32.to_le_bytes());
        let mut staged = gpu.queue.write_buffer_with(&from, 12, 4.try_into().unwrap()).unwrap();
        staged.copy_from_slice(&40u32.to_le_bytes());
        drop((staged, from));
        gpu.queue.submit([copy, clear]);
        assert_eq!(gpu.download::<u32>(&to), [9, 9, 20, 0, 40, 9]);
    });
}

#[test]
fn a_buffer_for_uploads_can_be_mapped_again_and_keeps_its_contents() {
    everywhere(|gpu| {
        let staging = gpu.upload(&[1u32; 4], BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC);
        let to = gpu.buffer(32, STORAGE);
        gpu.run(|encoder| encoder.copy_buffer_to_buffer(&staging, 0, &to, 0, None));
        let mapped = gpu.map(staging.slice(8..), MapMode::Write);
        gpu.wait();
        assert_eq!(mapped.try_recv(), Ok(true));
        staging.get_mapped_range_mut(8..12).unwrap().copy_from_slice(&2u32.to_le_bytes());
        staging.unmap();
        gpu.run(|encoder| encoder.copy_buffer_to_buffer(&staging, 0, &to, 16, None));
        assert_eq!(gpu.download::<u32>(&to), [1, 1, 1, 1, 1, 1, 2, 1]);
    });
}

#[test]
fn only_mapped_bytes_have_a_view() {
    everywhere(|gpu| {
        let buffer = gpu.buffer(32, READBACK);
        assert!(buffer.get_mapped_range(..).is_err());
        let mapped = gpu.map(buffer.slice(8..24), MapMode::Read);
        assert_eq!(mapped.try_recv(), Err(TryRecvError::Empty));
        assert!(buffer.get_mapped_range(8..24).is_err());
        gpu.wait();
        for range in [0..16, 16..32, 12..16, 8..10] {
            assert!(buffer.get_mapped_range(range).is_err());
        }
        assert_eq!(*buffer.get_mapped_range(16..20).unwrap(), [0; 4]);
    });
}

#[test]
fn unmapping_aborts_a_request_and_a_later_one_still_waits_for_its_work() {
    everywhere(|gpu| {
        let buffer = gpu.buffer(4, READBACK);
        let aborted = gpu.map(buffer.slice(..), MapMode::Read);
        buffer.unmap();
        assert_eq!(aborted.try_recv(), Ok(false));
        gpu.queue.write_buffer(&buffer, 0, &[6; 4]);
        let mapped = gpu.map(buffer.slice(..), MapMode::Read);
        gpu.wait();
        assert_eq!(mapped.try_recv(), Ok(true));
        assert_eq!(*buffer.get_mapped_range(..).unwrap(), [6; 4]);
    });
}

#[test]
fn work_that_was_submitted_outlives_a_destroyed_buffer() {
    everywhere(|gpu| {
        let (from, to) = (gpu.upload(&[3u32; 4], STORAGE), gpu.buffer(16, STORAGE));
        gpu.run(|encoder| encoder.copy_buffer_to_buffer(&from, 0, &to, 0, None));
        from.destroy();
        from.destroy();
        assert_eq!(gpu.download::<u32>(&to), [3; 4]);

        let buffer = gpu.buffer(4, READBACK);
        let mapped = gpu.map(buffer.slice(..), MapMode::Read);
        buffer.destroy();
        gpu.wait();
        assert_eq!(mapped.try_recv(), Ok(false));
    });
}

#[test]
fn a_view_stays_valid_when_its_buffer_is_destroyed() {
    let gpu = Gpu::host();
    let buffer = gpu.upload(&[8u8; 64], READBACK);
    gpu.map(buffer.slice(..), MapMode::Read);
    gpu.wait();
    let view = buffer.get_mapped_range(..).unwrap();
    buffer.destroy();
    gpu.upload(&[1u8; 64], READBACK);
    assert_eq!(*view, [8; 64]);
}

#[test]
fn callbacks_come_in_order_and_may_use_the_device() {
    everywhere(|gpu| {
        let (from, to) = (gpu.upload(&[4u32], STORAGE), gpu.buffer(4, READBACK));
        let (first, events) = mpsc::channel();
        let (second, mapped, queue) = (first.clone(), to.clone(), gpu.queue.clone());
        let index = gpu.run(|encoder| {
            encoder.copy_buffer_to_buffer(&from, 0, &to, 0, None);
            encoder.on_submitted_work_done(move || {
                queue.submit([]);
                second.send(0).unwrap();
            });
            encoder.map_buffer_on_submit(&to, MapMode::Read, .., move |_| {
                first.send(mapped.get_mapped_range(..).unwrap()[0]).unwrap();
                mapped.unmap();
            });
        });
        gpu.device.poll(PollType::Wait { submission_index: Some(index), timeout: None }).unwrap();
        assert_eq!(Vec::from_iter(events.try_iter()), [4, 0]);
    });
}

#[test]
fn threads_can_share_a_device() {
    everywhere(|gpu| {
        let (pipeline, counter) = (gpu.pipeline(INCREMENT), gpu.buffer(4, STORAGE));
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for _ in 0..10 {
                        gpu.dispatch(&pipeline, &[counter.as_entire_binding()], 1);
                        gpu.device.poll(PollType::Poll).unwrap();
                    }
                });
            }
        });
        assert_eq!(gpu.download::<u32>(&counter), [40]);
    });
}
