//! A short program with a graph and every asynchronous call, which no seed is sure to give.

use hal_core::MemoryKind;

use super::op::{Change, Name, Op, Part, Reader};
use super::program::{Program, Step};

const SIZE: usize = 256;

/// It renews its first stream halfway, so that after a fault the rest runs on a renewed one.
pub(crate) fn tour(has_kernels: bool) -> Program {
    let [input, output, other, pinned, temporary, graph, download, first, second] =
        std::array::from_fn(Name);
    let all = |of| Part { of, start: 0, size: SIZE };
    let part = |of, start, size| Part { of, start, size };
    let alloc = |name, kind| Op::Alloc { name, size: SIZE, kind };
    let write = |name, noise| Op::Write { dst: all(name), noise, by_host: false };
    let read = |name, by| Op::Read { src: all(name), by };
    let rebind = |change| Op::Rebind { graph, change };
    let indirect =
        |data| Op::Indirect { counts: part(pinned, 64, 12), groups: 3, size: 2, data: all(data) };

    let mut calls = vec![
        alloc(temporary, MemoryKind::Device),
        Op::Copy { src: all(input), dst: all(temporary) },
        Op::Combine { out: all(temporary), a: all(temporary), b: Some(all(input)), k: 3 },
        // The layer makes an overlapping copy anew at each replay, between two runs.
        Op::Copy { src: part(temporary, 0, 128), dst: part(temporary, 64, 128) },
        Op::Copy { src: all(temporary), dst: all(output) },
        Op::Drop(temporary),
        Op::Fill { dst: part(output, 0, 64), pattern: vec![7] },
        Op::Copy { src: part(output, 128, 64), dst: part(output, 192, 64) },
        Op::Write { dst: part(pinned, 0, 64), noise: 4, by_host: false },
    ];
    calls.retain(|call| has_kernels || !call.is_launch());
    let steps = [
        (0, alloc(input, MemoryKind::Device)),
        (0, alloc(output, MemoryKind::Device)),
        (1, alloc(other, MemoryKind::Device)),
        (1, alloc(pinned, MemoryKind::Pinned)),
        (1, write(input, 1)),
        (1, write(other, 2)),
        (0, Op::Graph { name: graph, calls }),
        (0, Op::Repeat { op: Box::new(Op::Replay(graph)), times: 2, records: false }),
        (0, Op::Flush),
        (1, Op::Download { name: download, src: all(output) }),
        (0, Op::HostTask { src: all(output), dst: all(other), adds: true }),
        (0, indirect(other)),
        (0, Op::Record { name: first, is_timed: false }),
        (1, Op::Record { name: second, is_timed: false }),
        (1, Op::WaitAny(vec![first, second])),
        (1, Op::Collect { name: download, as_future: true }),
        (0, Op::Synchronize),
        (0, Op::Renew),
        (0, read(other, Reader::Stream)),
        (0, Op::Synchronize),
        (0, Op::Renew),
        (0, rebind(Change::Buffer { from: all(output), to: all(other) })),
        (0, rebind(Change::Factor { nth: 0, k: 5 })),
        (0, Op::Replay(graph)),
        (0, Op::Drop(graph)),
        (0, Op::Profile),
        (1, Op::InRange(Box::new(Op::AddOne { data: all(other), items: 50 }))),
        (1, Op::InRange(Box::new(Op::Copy { src: all(other), dst: all(input) }))),
        (0, Op::Profile),
        (1, read(pinned, Reader::Polling)),
        (2, read(input, Reader::Stream)),
        (2, read(output, Reader::Stream)),
    ];
    let steps = steps.into_iter().filter(|(_, op)| has_kernels || !op.is_launch());
    Program::new(steps.map(|(stream, op)| Step { thread: 0, stream: Some(stream), op }).collect())
}
