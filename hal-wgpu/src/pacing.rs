//! Keeps each submission short, because a GPU's watchdog times a whole submission.
//!
//! A batch adds up the expected times of its commands, and is submitted once they reach the limit.
//! A dispatch is expected to take the longer of two times:
//!
//! - A guess from its items and its code, at the speed of a slow GPU. It needs no measurement, so
//!   it also holds for a program that queues all its work before any has ended.
//! - What was learned about this kernel at about this number of items.
//!
//! Learning uses the host's clock, and only the polls that happen anyway. Those give two bounds on
//! a submission's time. No dispatch in it took longer than the upper one, which lowers estimates.
//! If the lower one exceeds what was expected, any of its kernels may be the cause, so all are
//! raised. The innocent ones come down again when they next run apart from the slow one.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use hal_core::{Error, Result};
use hal_wgsl::front::for_naga::Footprint;
use rustc_hash::FxHashMap;

type Nanoseconds = u64;

/// Far below the 2 seconds of Windows' watchdog, so that an estimate can be very wrong.
const DEFAULT_LIMIT: Nanoseconds = 50_000_000;
/// A kernel with a loop that has not been measured. Its code says nothing about its time.
const UNKNOWN_LOOP: Nanoseconds = DEFAULT_LIMIT / 4;
/// The least for any kernel with a loop, since its next arguments may make it run much longer.
const SHORTEST_LOOP: Nanoseconds = DEFAULT_LIMIT / 64;
/// A slow GPU's memory accesses in a nanosecond, and the expressions that take as long as one.
const ACCESSES_PER_NANOSECOND: u64 = 16;
const EXPRESSIONS_PER_ACCESS: u64 = 16;
const COPIED_BYTES_PER_NANOSECOND: u64 = 4;
/// A dispatch's size class is the logarithm of its items. The last class takes all larger ones.
const SIZE_CLASSES: usize = 40;
/// One more class, for dispatches whose size the host does not know. They count as loops do.
const INDIRECT: usize = SIZE_CLASSES;

/// The expected time at which a batch is submitted. A software device has no watchdog, and no limit
/// unless the user sets one.
pub(crate) fn submission_limit(is_software: bool) -> Result<Option<Nanoseconds>> {
    let Some(text) = std::env::var_os("HAL_WGPU_SUBMISSION_MS").filter(|it| !it.is_empty()) else {
        return Ok((!is_software).then_some(DEFAULT_LIMIT));
    };
    match text.to_str().and_then(|text| text.trim().parse::<f64>().ok()) {
        Some(milliseconds) if milliseconds >= 0.0 => Ok(Some((milliseconds * 1e6) as u64)),
        _ => Err(Error::invalid(format!(
            "HAL_WGPU_SUBMISSION_MS is {text:?}, and must be a number of milliseconds, such as 20"
        ))),
    }
}

/// How long a kernel's dispatches are expected to take.
pub(crate) struct KernelCost {
    accesses_per_item: u64,
    shortest: Nanoseconds,
    learned: [AtomicU64; SIZE_CLASSES + 1],
}

impl KernelCost {
    pub(crate) fn of(kernel: &Footprint) -> Self {
        let accesses = kernel.slow_operations + kernel.written / EXPRESSIONS_PER_ACCESS;
        Self::new(accesses, kernel.has_loop)
    }

    fn new(accesses_per_item: u64, has_loop: bool) -> Self {
        let (shortest, unknown) = if has_loop { (SHORTEST_LOOP, UNKNOWN_LOOP) } else { (0, 0) };
        Self {
            accesses_per_item: accesses_per_item.max(4),
            shortest,
            learned: std::array::from_fn(|class| {
                AtomicU64::new(if class == INDIRECT { UNKNOWN_LOOP } else { unknown })
            }),
        }
    }

    fn guess(&self, items: u64) -> Nanoseconds {
        (items.saturating_mul(self.accesses_per_item) / ACCESSES_PER_NANOSECOND).max(self.shortest)
    }
}

/// The work of one submission.
#[derive(Default)]
pub(crate) struct Load {
    expected: Nanoseconds,
    /// The number of dispatches of each kernel in each size class.
    dispatches: FxHashMap<(NonZeroU64, usize), (Arc<KernelCost>, u64)>,
}

impl Load {
    /// `items` is `None` for an indirect dispatch.
    pub(crate) fn add_dispatch(
        &mut self,
        kernel: NonZeroU64,
        cost: &Arc<KernelCost>,
        items: Option<u64>,
    ) {
        let (class, guess) = items.map_or((INDIRECT, SHORTEST_LOOP), |items| {
            ((items.max(1).ilog2() as usize).min(SIZE_CLASSES - 1), cost.guess(items))
        });
        let time = guess.max(cost.learned[class].load(Ordering::Relaxed));
        self.expected = self.expected.saturating_add(time);
        self.dispatches.entry((kernel, class)).or_insert_with(|| (Arc::clone(cost), 0)).1 += 1;
    }

    pub(crate) fn add_copy(&mut self, bytes: u64) {
        self.expected = self.expected.saturating_add(bytes / COPIED_BYTES_PER_NANOSECOND);
    }

    #[inline]
    pub(crate) fn reaches(&self, limit: Nanoseconds) -> bool {
        self.expected >= limit
    }

    /// Corrects the kernels' estimates, now that the work is known to have taken between these times.
    pub(crate) fn learn(self, [at_least, at_most]: [Duration; 2]) {
        let [at_least, at_most] = [at_least, at_most].map(|time| time.as_nanos() as Nanoseconds);
        for ((_, class), (cost, count)) in self.dispatches {
            cost.learned[class].fetch_min(at_most / count, Ordering::Relaxed);
            if at_least > self.expected {
                cost.learned[class].fetch_max(at_least / count, Ordering::Relaxed);
            }
        }
    }
}

/// What the host knows of when the device began a submission, and of how long it has run.
pub(crate) struct Stopwatch {
    earliest_start: Instant,
    latest_start: Instant,
    seen_unfinished: Instant,
}

impl Stopwatch {
    /// For work that the driver was given between these times.
    pub(crate) fn new(before: Instant, after: Instant) -> Self {
        Self { earliest_start: before, latest_start: after, seen_unfinished: before }
    }

    pub(crate) fn saw_unfinished(&mut self, at: Instant) {
        self.seen_unfinished = self.seen_unfinished.max(at);
    }

    /// Bounds on the time of work that had ended by `now`. The `next` work could not start before.
    pub(crate) fn stop(&self, now: Instant, next: Option<&mut Self>) -> [Duration; 2] {
        if let Some(next) = next {
            next.earliest_start = next.earliest_start.max(self.seen_unfinished);
            next.latest_start = next.latest_start.max(now);
            next.saw_unfinished(self.seen_unfinished);
        }
        [self.seen_unfinished - self.latest_start, now - self.earliest_start]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    /// A submission's worth of one kernel, and the number of its dispatches.
    fn fill(cost: &Arc<KernelCost>, items: impl Into<Option<u64>> + Copy) -> (Load, u32) {
        let (mut load, mut count) = (Load::default(), 0);
        while !load.reaches(DEFAULT_LIMIT) && count < 1000 {
            load.add_dispatch(NonZeroU64::MIN, cost, items.into());
            count += 1;
        }
        (load, count)
    }

    #[test]
    fn a_loop_is_trusted_as_far_as_it_was_measured() {
        let cost = Arc::new(KernelCost::new(4, true));
        let (load, count) = fill(&cost, 64);
        assert_eq!(count, 4);
        load.learn([Duration::ZERO, MS]);
        assert_eq!(fill(&cost, 1 << 20).1, 4, "a larger grid is still unknown");
        let (load, count) = fill(&cost, 64);
        assert_eq!(count, 64);
        load.learn([640 * MS, 650 * MS]);
        assert_eq!(fill(&cost, 64).1, 5);
    }

    #[test]
    fn an_indirect_dispatch_counts_as_a_loop() {
        let cost = Arc::new(KernelCost::new(4, false));
        let (load, count) = fill(&cost, None);
        assert_eq!((count, fill(&cost, 64).1), (4, 1000));
        load.learn([Duration::ZERO, MS]);
        assert_eq!(fill(&cost, None).1, 64);
    }

    #[test]
    fn a_late_poll_raises_no_estimate() {
        let cost = Arc::new(KernelCost::new(4, false));
        fill(&cost, 64).0.learn([Duration::ZERO, 60_000 * MS]);
        assert_eq!(fill(&cost, 64).1, 1000);
        assert_eq!(fill(&cost, 100_000_000).1, 2);
    }

    #[test]
    fn time_behind_other_work_does_not_count() {
        let start = Instant::now();
        let [mut first, mut second] = [(); 2].map(|()| Stopwatch::new(start, start + MS));
        first.saw_unfinished(start + 100 * MS);
        assert_eq!(first.stop(start + 102 * MS, Some(&mut second)), [99 * MS, 102 * MS]);
        assert_eq!(second.stop(start + 103 * MS, None), [Duration::ZERO, 3 * MS]);
    }
}
