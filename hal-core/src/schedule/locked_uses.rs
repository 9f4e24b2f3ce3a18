//! The uses of a step, and holding all their trackers at once.

use std::any::Any;
use std::borrow::Borrow;
use std::cell::Cell;
use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::hazards::HazardTracker;
use super::timeline::Timeline;
use crate::source::Access;
use crate::sync::{SpinGuard, SpinMutex, rank, thread_local};

/// A non-empty range that a step touches.
pub(crate) struct Use<'a> {
    pub(crate) tracker: &'a SpinMutex<HazardTracker, rank::Hazards>,
    pub(crate) range: Range<usize>,
    pub(crate) access: Access,
    /// The backend touches it as soon as it gets the command, so waiting there would be too late.
    pub(crate) is_eager: bool,
    /// No result depends on what is read, so a failure to write it does not spread.
    pub(crate) ignores_failure: bool,
    pub(crate) buffer: &'a dyn Named,
}

/// A buffer, whose type belongs to a higher layer. It displays as errors and traces call it.
pub(crate) trait Named: Display + Any {}

impl<T: Display + Any> Named for T {}

/// A step's uses, each with its allocation's tracker locked.
pub(super) trait Locked<'a> {
    fn iter(&self) -> impl Iterator<Item = (impl Borrow<Use<'a>>, &HazardTracker)>;

    /// Notes every use as one by step `count` of `timeline`.
    fn note(&mut self, timeline: &Arc<Timeline>, count: u64);
}

/// The few uses of one command, in any order.
#[derive(Default)]
pub(super) struct LockedUses<'a, 'u> {
    /// In order of their trackers' addresses, each with the place of its guard.
    uses: SmallVec<[(&'u Use<'a>, usize); 8]>,
    guards: SmallVec<[SpinGuard<'a, HazardTracker>; 8]>,
}

impl<'a, 'u> LockedUses<'a, 'u> {
    #[inline(always)]
    pub(super) fn lock(&mut self, uses: &'u [Use<'a>]) {
        for used in uses {
            self.uses.push((used, std::ptr::from_ref(used.tracker).addr()));
        }
        self.uses.sort_unstable_by_key(|&(_, address)| address);
        let mut last_address = 0;
        for (used, place) in self.uses.iter_mut() {
            if std::mem::replace(&mut last_address, *place) != *place {
                self.guards.push(used.tracker.lock());
            }
            *place = self.guards.len() - 1;
        }
    }
}

impl<'a> Locked<'a> for LockedUses<'a, '_> {
    #[inline(always)]
    fn iter(&self) -> impl Iterator<Item = (impl Borrow<Use<'a>>, &HazardTracker)> {
        let guards = self.guards.as_slice();
        self.uses.iter().map(move |&(used, place)| (used, &*guards[place]))
    }

    #[inline(always)]
    fn note(&mut self, timeline: &Arc<Timeline>, count: u64) {
        let guards = self.guards.as_mut_slice();
        for &(used, place) in self.uses.iter() {
            guards[place].note(&used.range, used.access, timeline, count);
        }
    }
}

thread_local! {
    /// Always empty. It keeps its capacity, so that a replay allocates nothing.
    static SPARE_GUARDS: Cell<Vec<SpinGuard<'static, HazardTracker>>> =
        const { Cell::new(Vec::new()) };
}

/// The many uses of a graph, which come with one group for each tracker, in order of address.
pub(super) struct LockedGroups<'a, G> {
    groups: G,
    guards: Vec<SpinGuard<'a, HazardTracker>>,
}

impl<'a, G> LockedGroups<'a, G>
where
    G: Iterator<Item: Iterator<Item = Use<'a>>> + Clone,
{
    /// No group may be empty.
    pub(super) fn lock(groups: G) -> Self {
        let mut guards = emptied(SPARE_GUARDS.try_with(Cell::take).unwrap_or_default());
        guards.extend(groups.clone().filter_map(|mut uses| Some(uses.next()?.tracker.lock())));
        Self { groups, guards }
    }
}

impl<'a, G> Locked<'a> for LockedGroups<'a, G>
where
    G: Iterator<Item: Iterator<Item = Use<'a>>> + Clone,
{
    fn iter(&self) -> impl Iterator<Item = (impl Borrow<Use<'a>>, &HazardTracker)> {
        let groups = self.groups.clone().zip(&self.guards);
        groups.flat_map(|(uses, tracker)| uses.map(move |used| (used, &**tracker)))
    }

    fn note(&mut self, timeline: &Arc<Timeline>, count: u64) {
        for (uses, tracker) in self.groups.clone().zip(&mut self.guards) {
            uses.for_each(|used| tracker.note(&used.range, used.access, timeline, count));
        }
    }
}

impl<G> Drop for LockedGroups<'_, G> {
    fn drop(&mut self) {
        let spare = emptied(std::mem::take(&mut self.guards));
        let _ = SPARE_GUARDS.try_with(|kept| kept.set(spare));
    }
}

/// The vector's memory, for guards of another lifetime. Collecting reuses it in place.
fn emptied<T, U>(mut vector: Vec<T>) -> Vec<U> {
    vector.clear();
    vector.into_iter().filter_map(|_| None).collect()
}
