//! Events, waits on the host, and time.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hal_core::{ErrorKind, EventHandle, Feature, MemoryKind, StreamHandle, Timing};

use crate::case::cases;
use crate::support::{
    Arena, Context, Gate, block_on, expect_eq, expect_error, expect_same, noise, on_threads,
    poll_until,
};

cases! { "event";
    wait: Completion;
    query: Completion, Progress;
    stream_synchronize: Completion;
    stream_query: Completion, Progress;
    device_synchronize: Completion;
    future: Completion;
    waited_for_by_many_threads: Completion, AnyThread;
    covers_a_launch: Completion;
    on_an_idle_stream: EventScope;
    ignores_later_work: EventScope;
    recorded_again: EventScope;
    outlives_its_stream: EventScope;
    many_events: EventScope;
    elapsed_time: Elapsed;
    elapsed_time_adds_up: Elapsed;
    generous_timeouts: Timeout, Completion;
    short_timeouts: Timeout, Completion;
    timeouts_on_a_held_stream: Timeout;
}

const LEN: usize = 4096;
const LONG: Duration = Duration::from_secs(3600);

/// Lets `wait` decide when a busy stream's download is over, and then looks at the result. The
/// guard would wait again, but only for work that the backend has not reported as done.
fn visible_after(cx: &Context, wait: impl Fn(&StreamHandle) -> Result<()>) -> Result<()> {
    let (stream, source) = (cx.device.stream()?, Arena::new(&cx.device, LEN)?);
    for _ in 0..2 {
        let mut pinned = Arena::of_kind(&cx.device, MemoryKind::Pinned, LEN)?;
        pinned.expect(0, &source.model::<u8>(0, LEN));
        cx.stall(&stream)?;
        stream.copy::<u8>(&source.all()?, &pinned.all()?)?;
        wait(&stream)?;
        expect_eq("whether the stream is done after the wait", true, stream.is_done()?)?;
        pinned.check("a download that was reported as done")?;
    }
    Ok(())
}

fn wait(cx: &Context) -> Result<()> {
    visible_after(cx, |stream| Ok(stream.record()?.wait()?))?;
    visible_after(cx, |stream| Ok(stream.record_timed()?.wait()?))
}

fn query(cx: &Context) -> Result<()> {
    visible_after(cx, |stream| {
        let event = stream.record()?;
        Ok(poll_until(|| event.is_done())?)
    })
}

fn stream_synchronize(cx: &Context) -> Result<()> {
    visible_after(cx, |stream| Ok(stream.synchronize()?))
}

fn stream_query(cx: &Context) -> Result<()> {
    visible_after(cx, |stream| Ok(poll_until(|| stream.is_done())?))
}

fn device_synchronize(cx: &Context) -> Result<()> {
    visible_after(cx, |stream| Ok(stream.device().synchronize()?))
}

fn future(cx: &Context) -> Result<()> {
    visible_after(cx, |stream| Ok(block_on(stream.record()?)?))
}

fn waited_for_by_many_threads(cx: &Context) -> Result<()> {
    visible_after(cx, |stream| {
        let event = stream.record()?;
        on_threads(6, |index| match index % 3 {
            0 => Ok(event.wait()?),
            1 => Ok(event.wait_timeout(LONG)?),
            _ => Ok(poll_until(|| event.is_done())?),
        })
    })
}

fn covers_a_launch(cx: &Context) -> Result<()> {
    let (add_one, stream) = (cx.kernel("add_one")?, cx.device.stream()?);
    let mut managed = Arena::of_kind(&cx.device, MemoryKind::Managed, LEN)?;
    cx.stall_with_kernel(&stream)?;
    stream.launch(&add_one, hal_core::Grid::items(LEN / 4), managed.all::<u32>()?)?;
    stream.record()?.wait()?;
    managed.expect_words(0, LEN / 4, |_, x| x.wrapping_add(1));
    managed.check("a launch that was reported as done")
}

fn on_an_idle_stream(cx: &Context) -> Result<()> {
    let (idle, other) = (cx.device.stream()?, cx.device.stream()?);
    for event in [idle.record()?, idle.record_timed()?, EventHandle::new(Timing::Off)] {
        other.wait_event(&event)?;
        let data = noise::<u8>(16);
        expect_same("work behind the wait", &data, &other.download(&other.upload(&data)?)?)?;
        poll_until(|| event.is_done())?;
    }
    Ok(())
}

fn ignores_later_work(cx: &Context) -> Result<()> {
    let (stream, waiter) = (cx.device.stream()?, cx.device.stream()?);
    cx.stall(&stream)?;
    let early = stream.record()?;
    let _gate = Gate::hold(&stream)?;
    let late = stream.record()?;
    waiter.wait_event(&early)?;
    waiter.zeros::<u8>(LEN)?;
    waiter.synchronize()?;
    expect_eq(
        "the events before and after a hold",
        (true, false),
        (early.is_done()?, late.is_done()?),
    )
}

fn recorded_again(cx: &Context) -> Result<()> {
    for timing in [Timing::Off, Timing::On] {
        let event = EventHandle::new(timing);
        visible_after(cx, |stream| Ok(stream.record_into(&event).and_then(|()| event.wait())?))?;
    }
    let (event, [first, second, waiter]) =
        (EventHandle::new(Timing::Off), [(); 3].map(|()| cx.device.stream()));
    let (first, second, waiter) = (first?, second?, waiter?);
    cx.stall(&first)?;
    first.record_into(&event)?;
    waiter.wait_event(&event)?;
    let _gate = Gate::hold(&second)?;
    second.record_into(&event)?;
    waiter.synchronize()?;
    expect_eq("the old and the new recording", (true, false), (first.is_done()?, event.is_done()?))
}

fn outlives_its_stream(cx: &Context) -> Result<()> {
    let (stream, mut pinned) =
        (cx.device.stream()?, Arena::of_kind(&cx.device, MemoryKind::Pinned, LEN)?);
    cx.stall(&stream)?;
    stream.copy(&stream.zeros::<u8>(LEN)?, &pinned.all()?)?;
    let event = stream.record()?;
    drop(stream);
    event.wait()?;
    let later = cx.device.stream()?;
    later.wait_event(&event).and_then(|()| later.synchronize())?;
    pinned.expect(0, &[0u8; LEN]);
    pinned.check("the work of a dropped stream")
}

fn many_events(cx: &Context) -> Result<()> {
    let (stream, mut out) = (cx.device.stream()?, Arena::new(&cx.device, 4)?);
    let (view, count) = (out.all()?, cx.scaled(2000, 50) as u32);
    let record = |value: u32| stream.fill(&view, value).and_then(|()| stream.record());
    let events = (1..=count).map(record).collect::<hal_core::Result<Vec<_>>>()?;
    stream.synchronize()?;
    for (index, event) in events.iter().enumerate() {
        expect_eq(format_args!("whether event {index} is done"), true, event.is_done()?)?;
    }
    out.expect(0, &[count]);
    out.check("the last fill")
}

/// The host's clock bounds the answer from both sides on any machine, however loaded.
fn elapsed_time(cx: &Context) -> Result<()> {
    const PAUSE: Duration = Duration::from_millis(30);
    cx.require(Feature::EventTiming)?;
    let (stream, outer) = (cx.device.stream()?, Instant::now());
    let data = stream.zeros::<u8>(LEN)?;
    let start = stream.record_timed()?;
    start.wait()?;
    thread::sleep(PAUSE);
    stream.fill(&data, 1)?;
    let found = stream.record_timed()?.elapsed_since(&start)?;
    let (least, most) = (PAUSE / 2, outer.elapsed() * 2);
    ensure!((least..=most).contains(&found), "expected {least:?} to {most:?}, found {found:?}");
    Ok(())
}

fn elapsed_time_adds_up(cx: &Context) -> Result<()> {
    cx.require(Feature::EventTiming)?;
    let stream = cx.device.stream()?;
    let mark = || Ok::<_, anyhow::Error>(cx.stall(&stream).map(|()| stream.record_timed())??);
    let (a, b, c) = (mark()?, mark()?, mark()?);
    let (first, second, both) = (b.elapsed_since(&a)?, c.elapsed_since(&b)?, c.elapsed_since(&a)?);
    ensure!(both > Duration::ZERO, "expected busy work to take time, found none");
    ensure!(
        both.abs_diff(first + second) <= both / 100 + Duration::from_micros(100),
        "expected {first:?} and {second:?} to add up, found {both:?}"
    );
    Ok(())
}

/// The three ways to wait for a stream's work with a timeout.
const TIMED_WAITS: [fn(&StreamHandle, Duration) -> hal_core::Result<()>; 3] = [
    |stream, timeout| stream.record()?.wait_timeout(timeout),
    |stream, timeout| stream.synchronize_timeout(timeout),
    |stream, timeout| stream.device().synchronize_timeout(timeout),
];

fn generous_timeouts(cx: &Context) -> Result<()> {
    // Past 32 bits of microseconds, of milliseconds, and of anything.
    let timeouts =
        [Duration::from_micros((1 << 32) + 1), Duration::from_millis((1 << 32) + 1), Duration::MAX];
    let mut pairs = TIMED_WAITS.into_iter().zip(timeouts);
    pairs.try_for_each(|(wait, timeout)| visible_after(cx, |stream| Ok(wait(stream, timeout)?)))
}

fn short_timeouts(cx: &Context) -> Result<()> {
    for (wait, timeout) in TIMED_WAITS.into_iter().zip([2000, 0, 300].map(Duration::from_micros)) {
        visible_after(cx, |stream| {
            loop {
                let start = Instant::now();
                let Err(error) = wait(stream, timeout) else { return Ok(()) };
                expect_error("a short wait", ErrorKind::Timeout, Err::<(), _>(error))?;
                let waited = start.elapsed();
                ensure!(waited >= timeout / 2, "expected a wait of {timeout:?}, found {waited:?}");
                thread::yield_now();
            }
        })?;
    }
    Ok(())
}

fn timeouts_on_a_held_stream(cx: &Context) -> Result<()> {
    visible_after(cx, |stream| {
        let gate = Gate::hold(stream)?;
        for wait in TIMED_WAITS {
            expect_error("a wait", ErrorKind::Timeout, wait(stream, Duration::from_millis(2)))?;
        }
        gate.open();
        Ok(stream.synchronize_timeout(LONG)?)
    })
}
