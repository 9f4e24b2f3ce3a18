//! The times of kernels and ranges, summed up by name.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

/// Where a device's time went. It prints as a table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// The launches by their kernel's name, the greatest total first.
    pub kernels: Vec<Timings>,
    /// The [ranges](crate::StreamHandle::range) by their name, the greatest total first. Each replay
    /// of a graph is a range with the graph's label.
    pub ranges: Vec<Timings>,
}

/// How often a kernel or a range ran, and for how long by the device's clock.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timings {
    /// The kernel's or the range's name.
    pub name: String,
    /// How often it ran.
    pub count: usize,
    /// The sum of its times.
    pub total: Duration,
    /// The middle one of its times, or the mean of the two in the middle.
    pub median: Duration,
}

/// Each name with its times.
pub(super) type Durations = BTreeMap<String, Vec<Duration>>;

impl Profile {
    /// Sums up each name's times. It lets the command do the same for a trace file.
    #[doc(hidden)]
    pub fn new(kernels: Durations, ranges: Durations) -> Self {
        Self { kernels: sum_up(kernels), ranges: sum_up(ranges) }
    }

    /// The entry of the kernel with that name, if it ran.
    pub fn kernel(&self, name: &str) -> Option<&Timings> {
        self.kernels.iter().find(|timings| timings.name == name)
    }

    /// The entry of the ranges with that name, if one has ended.
    pub fn range(&self, name: &str) -> Option<&Timings> {
        self.ranges.iter().find(|timings| timings.name == name)
    }
}

fn sum_up(durations: Durations) -> Vec<Timings> {
    let timings = durations.into_iter().filter_map(|(name, mut times)| {
        times.sort_unstable();
        let count = times.len();
        let (low, high) = (times[count.checked_sub(1)? / 2], times[count / 2]);
        let total = times.into_iter().fold(Duration::ZERO, Duration::saturating_add);
        Some(Timings { name, count, total, median: low + (high - low) / 2 })
    });
    let mut timings: Vec<_> = timings.collect();
    timings.sort_by_key(|timings| Reverse(timings.total));
    timings
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_table(f, "kernel", &self.kernels)?;
        if !self.ranges.is_empty() {
            f.write_str("\n\n")?;
            write_table(f, "range", &self.ranges)?;
        }
        Ok(())
    }
}

/// The names come last, so that none can spoil the columns.
fn write_table(f: &mut fmt::Formatter<'_>, title: &str, rows: &[Timings]) -> fmt::Result {
    write!(f, "{:>9} {:>11} {:>11}  {title}", "count", "total", "median")?;
    rows.iter().try_for_each(|Timings { name, count, total, median }| {
        write!(f, "\n{count:>9} {total:>11.3?} {median:>11.3?}  {}", name.escape_debug())
    })
}
