//! Allocations whose bytes other allocations may cover too.
//!
//! Work is ordered only where it meets in one hazard tracker, so an *alias* does not use a tracker
//! of its own. It uses that of its *base*: another allocation, or an [`AliasSet`], whose tracker
//! spans all addresses. The offsets of its views count from the start of that tracker, so views of
//! different aliases compare as parts of one allocation do.
//!
//! An alias still has its own lifetime. Its memory is released once its last view is gone and the
//! work that was on its bytes by then has ended.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use rangemap::RangeMap;

use super::allocation::SharedAllocation;
use super::view::View;
use crate::alloc::Block;
use crate::error::{Error, Result};
use crate::schedule::{HazardTracker, Timepoints};
use crate::sync::{Mutex, SpinMutex, rank};

/// All addresses but the last few, so that rounding one up to a granule never overflows.
const ADDRESSES: usize = usize::MAX - (2 << 20);

/// Wrappings of memory that may overlap, such as the tensors that another framework hands over.
///
/// The buffers of [externals](crate::External::aliased) in one set are ordered by their addresses,
/// as views of one allocation are, whichever devices they belong to. Clones are the same set.
///
/// ```
/// use std::ptr::NonNull;
/// use hal_core::{AliasSet, External};
///
/// # let device = hal_host::open()?;
/// let (set, start) = (AliasSet::new(), NonNull::from(vec![0u8; 4].leak()).cast::<u8>());
/// // SAFETY: the bytes last for good, and only members of the set use them.
/// let wrap = |offset, size| unsafe { External::from_raw(&device, start.add(offset), size) };
/// let head = wrap(0, 3).aliased(&set).into_buffer()?;
/// let tail = wrap(1, 3).aliased(&set).into_buffer()?;
/// device.stream()?.fill(&head, 7)?;
/// assert_eq!(device.download(&tail)?, [7, 7, 0]);
/// # Ok::<(), hal_core::Error>(())
/// ```
#[derive(Clone)]
pub struct AliasSet(Arc<SetState>);

struct SetState {
    /// How many members cover each address. A member counts until its work has ended.
    members: Mutex<RangeMap<usize, usize>, rank::Handle>,
    tracker: SpinMutex<HazardTracker, rank::Hazards>,
}

fn unused_tracker() -> HazardTracker {
    HazardTracker::new(ADDRESSES, 1, Timepoints::default())
}

impl AliasSet {
    /// A set with no members.
    pub fn new() -> Self {
        let tracker = SpinMutex::new(unused_tracker());
        Self(Arc::new(SetState { members: Mutex::default(), tracker }))
    }

    fn join(&self, addresses: Range<usize>, granule: usize) -> Membership {
        let mut members = self.0.members.lock();
        let shared = counts(&members, &addresses);
        members.insert(addresses.clone(), 1);
        members.extend(shared.into_iter().map(|(part, count)| (part, count + 1)));
        self.0.tracker.lock().widen_granule(granule);
        Membership { set: self.clone(), addresses }
    }
}

impl Default for AliasSet {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for AliasSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AliasSet").finish_non_exhaustive()
    }
}

/// The parts of `within` that members cover, each with their number.
fn counts(members: &RangeMap<usize, usize>, within: &Range<usize>) -> Vec<(Range<usize>, usize)> {
    let cut = |part: &Range<usize>| part.start.max(within.start)..part.end.min(within.end);
    members.overlapping(within).map(|(part, count)| (cut(part), *count)).collect()
}

struct Membership {
    set: AliasSet,
    addresses: Range<usize>,
}

impl Drop for Membership {
    /// Bytes that no member covers may come back as other memory, so a failure to write them is
    /// forgotten. An empty set forgets everything, and so keeps no stream's timeline alive.
    fn drop(&mut self) {
        let SetState { members, tracker } = &*self.set.0;
        let mut members = members.lock();
        for (part, count) in counts(&members, &self.addresses) {
            if count > 1 {
                members.insert(part, count - 1);
            } else {
                tracker.lock().note_host_write(&part);
                members.remove(part);
            }
        }
        let _history =
            members.is_empty().then(|| std::mem::replace(&mut *tracker.lock(), unused_tracker()));
        drop(members);
    }
}

/// Whose tracker an alias uses.
#[derive(Clone)]
enum Base {
    Allocation(SharedAllocation),
    Set(AliasSet),
}

/// What makes an allocation an alias.
pub(crate) struct Alias {
    base: Base,
    /// Its bytes in the base's tracker. The range is not empty.
    pub(super) range: Range<usize>,
    /// Taken when it is dropped.
    remains: Option<Remains>,
}

/// What outlives an alias until its work has ended, in the order in which it is let go.
struct Remains {
    _membership: Option<Membership>,
    _parent: Option<View>,
    /// Its segment has the release hooks.
    _owner: Block,
}

impl Alias {
    /// A member of `set` over the non-empty block `owner`.
    pub(crate) fn in_set(set: AliasSet, owner: Block, granule: usize) -> Result<Self> {
        let start = usize::try_from(owner.address()).unwrap_or(usize::MAX);
        let end = start.checked_add(owner.size()).filter(|end| *end <= ADDRESSES);
        let beyond = || Error::invalid(format!("{owner:?} reaches beyond the last address"));
        let range = start..end.ok_or_else(beyond)?;
        let _membership = Some(set.join(range.clone(), granule));
        let remains = Remains { _membership, _parent: None, _owner: owner };
        Ok(Self { base: Base::Set(set), range, remains: Some(remains) })
    }

    /// An alias of the non-empty view `parent`, which keeps `owner` too.
    pub(crate) fn of_view(parent: View, owner: Block) -> Self {
        let base = match &parent.allocation.alias {
            Some(alias) => alias.base.clone(),
            None => Base::Allocation(parent.allocation.clone()),
        };
        let range = parent.range();
        let remains = Remains { _membership: None, _parent: Some(parent), _owner: owner };
        Self { base, range, remains: Some(remains) }
    }

    #[cold]
    pub(super) fn tracker(&self) -> &SpinMutex<HazardTracker, rank::Hazards> {
        match &self.base {
            Base::Allocation(allocation) => &allocation.own_tracker,
            Base::Set(set) => &set.0.tracker,
        }
    }
}

impl Drop for Alias {
    fn drop(&mut self) {
        let remains = self.remains.take();
        let work = self.tracker().lock().work_on(&self.range);
        work.then(move || drop(remains));
    }
}
