//! Ten times the buffers, streams, segments or holes cost a call at most twice the visits.

use std::any::Any;

use super::{MIB, open, touch};
use crate::alloc::{AllocOptions, Allocator, Request};
use crate::error::ErrorKind;
use crate::memory::Buffer;
use crate::native::MemoryKind;
use crate::resource::{DeviceHandle, StreamHandle};
use crate::visits;

const DEVICE: MemoryKind = MemoryKind::Device;
const CALLS: usize = 40;

/// Makes so many of something on a device, which last as long as the result.
type Crowd = fn(&DeviceHandle, usize) -> Box<dyn Any>;

/// Makes one call with the two streams, and returns any buffer that is to stay alive.
type Call = fn(&DeviceHandle, &[StreamHandle; 2], usize) -> Option<Buffer>;

fn streams(device: &DeviceHandle, count: usize) -> Vec<StreamHandle> {
    (0..count).map(|_| device.stream().unwrap()).collect()
}

/// Makes twice so many buffers, and drops every other one.
fn with_holes(count: usize, make: impl Fn(usize) -> Buffer) -> Vec<Buffer> {
    (0..2 * count).map(make).collect::<Vec<_>>().into_iter().step_by(2).collect()
}

const CROWDS: [(&str, Crowd); 8] = [
    ("small holes", |device, count| Box::new(with_holes(count, |_| device.alloc(256).unwrap()))),
    ("large holes", |device, count| Box::new(with_holes(count, |_| device.alloc(MIB).unwrap()))),
    ("segments", |device, count| {
        Box::new(Vec::from_iter((0..count).map(|_| device.alloc::<u8>(18 * MIB).unwrap())))
    }),
    ("trimmed holes", |device, count| {
        let kept = with_holes(count, |_| device.alloc(2 * MIB).unwrap());
        device.trim();
        Box::new(kept)
    }),
    ("streams with cached buffers and staging chunks", |device, count| {
        let streams = streams(device, count);
        for stream in &streams {
            drop(stream.upload(&[0u8; 64]).unwrap());
            stream.synchronize().unwrap();
        }
        Box::new(streams)
    }),
    ("unfinished holes of one stream", |device, count| {
        let stream = device.stream().unwrap();
        Box::new((with_holes(count, |_| touch(&stream, stream.alloc(256).unwrap())), stream))
    }),
    ("unfinished holes of many streams", |device, count| {
        let streams = streams(device, count);
        let make = |index: usize| touch(&streams[index / 2], device.alloc(100_000).unwrap());
        Box::new((with_holes(count, make), streams))
    }),
    ("unfinished neighbours of many streams", |device, count| {
        let streams = streams(device, count);
        let make = |stream| touch(stream, device.alloc(60_000).unwrap());
        drop(streams.iter().map(make).collect::<Vec<_>>());
        Box::new(streams)
    }),
];

const CALL_KINDS: [(&str, Call); 13] = [
    ("a small miss", |_, streams, turn| {
        let stream = &streams[turn % 2];
        touch(&streams[0], touch(&streams[1], stream.alloc(300 + turn * 64).unwrap()));
        Some(stream.alloc(65_000).unwrap())
    }),
    ("a large miss", |_, streams, turn| Some(streams[turn % 2].alloc(20 * MIB).unwrap())),
    ("a regrown tensor", |_, [stream, _], turn| {
        touch(stream, stream.alloc((33 + turn) * MIB).unwrap());
        None
    }),
    ("a change of the favoured stream", |_, streams, turn| {
        let stream = &streams[turn % 2];
        (0..20).for_each(|size| _ = touch(stream, stream.alloc(70_000 + size * 64).unwrap()));
        None
    }),
    ("an aligned allocation near another", |device, _, _| {
        let options = AllocOptions::new().near(device.alloc::<u8>(64).unwrap().address());
        Some(device.alloc_with(64, &options.align(4096)).unwrap())
    }),
    ("an allocation at the cap", |device, [stream, _], turn| {
        let pool = device.pool(DEVICE).unwrap();
        if turn == 0 {
            pool.set_cap(Some(pool.reserved() + 400 * MIB));
        }
        drop(stream.alloc::<u8>((300 + turn) * MIB).unwrap());
        None
    }),
    ("a pool that is off", |device, [stream, _], _| {
        let (pool, earlier) = (device.pool(DEVICE).unwrap(), stream.alloc::<u8>(MIB).unwrap());
        pool.set_enabled(false);
        drop((earlier, stream.alloc::<u8>(MIB).unwrap()));
        pool.set_enabled(true);
        None
    }),
    ("a trim", |device, [stream, _], _| {
        drop(stream.alloc::<u8>(40 * MIB).unwrap());
        device.trim();
        None
    }),
    ("a dropped block", |device, _, turn| {
        drop(device.pool(DEVICE).unwrap().allocate(&Request::new((33 + turn) * MIB)).unwrap());
        None
    }),
    ("a pointer query", |device, _, _| {
        let buffer = device.alloc::<u8>(256).unwrap();
        assert_eq!(device.pointer_info(buffer.address() + 255), Some(buffer.info()));
        assert_eq!(device.pointer_info(u64::MAX), None);
        None
    }),
    ("a scope", |device, _, _| {
        let (scope, left) = (device.memory_scope(DEVICE), device.alloc::<u8>(64).unwrap());
        assert_eq!(scope.stop().left_bytes(), left.size());
        Some(left)
    }),
    ("a refusal by the budget", |device, _, _| {
        let kept = device.alloc(64).unwrap();
        device.set_budget(DEVICE, Some(1));
        assert_eq!(device.alloc::<u8>(64).unwrap_err().kind(), ErrorKind::OutOfMemory);
        device.set_budget(DEVICE, None);
        Some(kept)
    }),
    ("a workspace", |_, [stream, _], turn| Some(stream.workspace().alloc(turn * MIB + 1).unwrap())),
];

/// The visits of some calls. As many before them are not counted, since they catch up once on what
/// the crowd has left, such as blocks in caches.
fn cost(in_place: bool, crowd: Crowd, count: usize, call: Call) -> usize {
    let device = open(in_place);
    let _crowd = crowd(&device, count);
    let streams = [(); 2].map(|()| device.stream().unwrap());
    let mut kept: Vec<_> = (0..CALLS).map(|turn| call(&device, &streams, turn)).collect();
    visits::during(|| kept.extend((CALLS..2 * CALLS).map(|turn| call(&device, &streams, turn))))
}

fn check(in_place: bool) {
    let mut failures = Vec::new();
    for (crowd_name, crowd) in CROWDS {
        for (call_name, call) in CALL_KINDS {
            let [few, many] = [70, 700].map(|count| cost(in_place, crowd, count, call));
            if few == 0 || many > 2 * few {
                failures
                    .push(format!("{call_name} beside {crowd_name}: {few}, then {many} visits"));
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn in_place() {
    check(true);
}

#[test]
fn by_segments() {
    check(false);
}
