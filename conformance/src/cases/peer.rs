//! Copies and waits between the device and another, each in both directions.

use anyhow::{Result, ensure};
use hal_core::{DeviceHandle, Error, ErrorKind};

use super::shape::Shape;
use crate::case::{PEER_AREA, cases};
use crate::support::{Arena, Context, Gate, KINDS, expect_eq, expect_error, expect_usable};

cases! { PEER_AREA;
    copies_of_all_kinds: PeerCopy;
    large_copy: PeerCopy;
    rows_and_batches: PeerCopy, Pitch, Batch;
    copy_follows_busy_streams: PeerCopy, Hazards;
    copy_does_not_block_the_caller: PeerCopy;
    wait: PeerWait;
    failure_crosses: PeerWait, Spread;
}

fn both_ways(
    cx: &Context,
    check: impl Fn(&DeviceHandle, &DeviceHandle) -> Result<()>,
) -> Result<()> {
    [(&cx.device, cx.peer()?), (cx.peer()?, &cx.device)].into_iter().try_for_each(|(from, to)| {
        let way = format!("from {} to {}", from.info().id(), to.info().id());
        check(from, to).map_err(|error| error.context(way))
    })
}

fn copies_of_all_kinds(cx: &Context) -> Result<()> {
    both_ways(cx, |from, to| {
        let streams = [from.stream()?, to.stream()?];
        for (src_kind, dst_kind) in KINDS.into_iter().flat_map(|src| KINDS.map(|dst| (src, dst))) {
            let (src, mut dst) =
                (Arena::of_kind(from, src_kind, 4096)?, Arena::of_kind(to, dst_kind, 8192)?);
            for (stream, base) in streams.iter().zip([0, 4096]) {
                for (start, offset, len) in [(0, 0, 1024), (1, 1027, 25), (64, 2048, 1001)] {
                    stream.copy::<u8>(&src.view(start, len)?, &dst.view(base + offset, len)?)?;
                    dst.expect(base + offset, &src.model::<u8>(start, len));
                }
            }
            dst.check(format_args!("{src_kind:?} to {dst_kind:?} memory"))?;
        }
        Ok(())
    })
}

/// Long enough for a pipeline to use each of its buffers again, and for a length of more than 24 bits.
fn large_copy(cx: &Context) -> Result<()> {
    let len = cx.scaled(17 << 20, 100_000) + 5;
    both_ways(cx, |from, to| {
        let (src, mut dst) = (Arena::new(from, len)?, Arena::new(to, len)?);
        to.copy::<u8>(&src.all()?, &dst.all()?)?;
        dst.expect(0, &src.model::<u8>(0, len));
        dst.check("a large copy")
    })
}

fn rows_and_batches(cx: &Context) -> Result<()> {
    both_ways(cx, |from, to| {
        let (src, mut dst, stream) =
            (Arena::new(from, 2048)?, Arena::new(to, 2048)?, from.stream()?);
        let shape = Shape { width: 50, height: 4, src: (0, 64), dst: (64, 128) };
        let (source, destination) = shape.views(&src, &dst)?;
        stream.copy_2d(&source, &destination, shape.rows())?;
        shape.expect(&src.model(0, 2048), &mut dst);
        stream.copy_batch::<u8>(&[
            (&src.view(0, 64)?, &dst.view(1024, 64)?),
            (&src.view(3, 9)?, &dst.view(1501, 9)?),
        ])?;
        dst.expect(1024, &src.model::<u8>(0, 64));
        dst.expect(1501, &src.model::<u8>(3, 9));
        dst.check("rows and a batch")
    })
}

fn copy_follows_busy_streams(cx: &Context) -> Result<()> {
    both_ways(cx, |from, to| {
        let (producer, consumer) = (from.stream()?, to.stream()?);
        let (src, middle, mut out) =
            (Arena::new(from, 4096)?, Arena::new(to, 4096)?, Arena::new(to, 4096)?);
        for (value, copier) in [(1u8, &producer), (2, &consumer)] {
            cx.stall(&producer)?;
            producer.fill(&src.all()?, value)?;
            copier.copy::<u8>(&src.all()?, &middle.all()?)?;
            producer.fill(&src.all()?, 0u8)?;
            consumer.copy::<u8>(&middle.all()?, &out.all()?)?;
            out.expect(0, &[value; 4096]);
            out.check("a copy between a write and an overwrite")?;
        }
        Ok(())
    })
}

fn copy_does_not_block_the_caller(cx: &Context) -> Result<()> {
    both_ways(cx, |from, to| {
        let (producer, consumer) = (from.stream()?, to.stream()?);
        let (src, mut dst) = (producer.alloc::<u8>(4096)?, Arena::new(to, 4096)?);
        let gate = Gate::hold(&producer)?;
        producer.fill(&src, 5)?;
        consumer.copy(&src, &dst.all()?)?;
        drop(src);
        expect_eq("whether the copy is done before its source", false, consumer.is_done()?)?;
        gate.open();
        dst.expect(0, &[5u8; 4096]);
        dst.check("a copy from a held stream's result")
    })
}

fn wait(cx: &Context) -> Result<()> {
    both_ways(cx, |from, to| {
        let (busy, waiter) = (from.stream()?, to.stream()?);
        let gate = Gate::hold(&busy)?;
        cx.stall(&busy)?;
        let event = busy.record()?;
        waiter.wait_event(&event)?;
        let marker = waiter.zeros::<u8>(64)?;
        gate.open();
        waiter.download(&marker)?;
        ensure!(event.is_done()?, "expected the awaited work to be done, found it running");
        Ok(())
    })
}

fn failure_crosses(cx: &Context) -> Result<()> {
    both_ways(cx, |from, to| {
        let (failing, waiter, copier) = (from.stream()?, to.stream()?, to.stream()?);
        let (spoilt, copied) = (from.alloc::<u8>(64)?, Arena::new(to, 64)?.all()?);
        let gate = Gate::hold(&failing)?;
        failing.callback(|_| Err(Error::new(ErrorKind::Execution, "planted by the suite")))?;
        failing.fill(&spoilt, 1)?;
        waiter.wait_event(&failing.record()?)?;
        copier.copy(&spoilt, &copied)?;
        gate.open();
        expect_error("the waiting stream", ErrorKind::Execution, waiter.synchronize())?;
        expect_error("a copy of the failed result", ErrorKind::Execution, to.download(&copied))?;
        expect_usable(from).and(expect_usable(to))
    })
}
