//! The times of kernels and ranges, summed up by name.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

/// Where a device's time went. It prints as a table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// The launches by their kernel's name and module, the greatest total first.
    pub kernels: Vec<ProfileEntry>,
    /// The [ranges](crate::StreamHandle::range) by their name, the greatest total first. Each replay
    /// of a graph is a range with the graph's label.
    pub ranges: Vec<ProfileEntry>,
}

/// How often a kernel or a range ran, and for how long by the device's clock.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProfileEntry {
    /// The kernel's or the range's name.
    pub name: String,
    /// The name of a kernel's module. A range has none.
    pub module: Option<String>,
    /// How often it ran.
    pub count: usize,
    /// The sum of its times.
    pub total: Duration,
    /// The middle one of its times, or the mean of the two in the middle.
    pub median: Duration,
}

impl ProfileEntry {
    /// Sums up the times of one kernel or range, such as those read from a trace file.
    pub fn new(name: &str, module: Option<&str>, mut times: Vec<Duration>) -> Self {
        times.sort_unstable();
        let count = times.len();
        let total = times.iter().fold(Duration::ZERO, |sum, time| sum.saturating_add(*time));
        let at = |index: usize| times.get(index).copied().unwrap_or_default();
        let (low, high) = (at(count.saturating_sub(1) / 2), at(count / 2));
        let (name, module) = (name.to_owned(), module.map(str::to_owned));
        Self { name, module, count, total, median: low + (high - low) / 2 }
    }
}

impl Profile {
    /// A profile of these entries, which it sorts.
    pub fn new(mut kernels: Vec<ProfileEntry>, mut ranges: Vec<ProfileEntry>) -> Self {
        for entries in [&mut kernels, &mut ranges] {
            entries.sort_by_key(|entry| Reverse(entry.total));
        }
        Self { kernels, ranges }
    }

    /// The entry of the kernel with that name, if it ran. If several modules have such a kernel,
    /// it is the one that took longest.
    pub fn kernel(&self, name: &str) -> Option<&ProfileEntry> {
        self.kernels.iter().find(|entry| entry.name == name)
    }

    /// The entry of the range with that name, if it ran.
    pub fn range(&self, name: &str) -> Option<&ProfileEntry> {
        self.ranges.iter().find(|entry| entry.name == name)
    }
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

/// The names come last, so that none can spoil the columns. A module is shown only where the name
/// alone is ambiguous.
fn write_table(f: &mut fmt::Formatter<'_>, title: &str, rows: &[ProfileEntry]) -> fmt::Result {
    let mut uses = BTreeMap::<&str, usize>::new();
    rows.iter().for_each(|row| *uses.entry(&row.name).or_default() += 1);
    write!(f, "{:>9} {:>11} {:>11}  {title}", "count", "total", "median")?;
    rows.iter().try_for_each(|ProfileEntry { name, module, count, total, median }| {
        write!(f, "\n{count:>9} {total:>11.3?} {median:>11.3?}  {}", name.escape_debug())?;
        match module {
            Some(module) if uses[&**name] > 1 => write!(f, " ({})", module.escape_debug()),
            _ => Ok(()),
        }
    })
}
