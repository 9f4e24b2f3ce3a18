//! Validated work on its way to a backend.

use enum_dispatch::enum_dispatch;

use super::indirect::IndirectLaunch;
use super::launch::{Argument, Launch};
use super::list::CommandList;
use super::span::Span;
use crate::source::Access;

/// What every kind of [`Command`] answers.
#[enum_dispatch]
pub trait Operation {
    /// The name in a trace.
    fn name(&self) -> &str;

    /// Calls `visit` with each range that the command reads or writes.
    fn for_each_access(&self, visit: &mut dyn FnMut(Span, Access));
}

/// One piece of validated work. It is in bounds, not empty, and nothing that it writes overlaps
/// anything else in it, apart from a launch's in-place pair.
///
/// Each variant says how a backend opts in to it. Any other is refused as unsupported.
#[enum_dispatch(Operation)]
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Command {
    /// Every backend takes these.
    Copy(Transfer),
    /// Claimed by [`max_fill_pattern`](crate::backend::Constraints::max_fill_pattern).
    Fill(Fill),
    /// Claimed by listing a kernel format.
    Launch(Launch),
    /// Claimed by a native [`Feature::PitchedCopy`](crate::Feature::PitchedCopy).
    PitchedCopy(PitchedCopy),
    /// Claimed by a native [`Feature::BatchCopy`](crate::Feature::BatchCopy).
    CopyBatch(CopyBatch),
    /// Claimed by a native [`Feature::Prefetch`](crate::Feature::Prefetch).
    Prefetch(Prefetch),
    /// Claimed by a native [`Feature::Graphs`](crate::Feature::Graphs). After `Unsupported`, its
    /// commands are submitted one by one.
    Graph(CommandList),
    /// Claimed by a native [`Feature::IndirectLaunch`](crate::Feature::IndirectLaunch). After
    /// `Unsupported`, `hal-core` reads the counts and submits an ordinary launch.
    IndirectLaunch(IndirectLaunch),
}

/// The sides that a copy joins. A side on the host has a [host pointer](Span::host_ptr).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// An upload.
    HostToDevice,
    /// A download.
    DeviceToHost,
    /// Within the device, possibly within one segment, or with a peer that it has enabled.
    DeviceToDevice,
    /// Only with [`host_copies`](crate::backend::Constraints::host_copies).
    HostToHost,
}

/// A copy between two spans of one size.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Transfer {
    /// The source.
    pub src: Span,
    /// The destination.
    pub dst: Span,
    /// Which side each is on.
    pub direction: Direction,
}

impl Transfer {
    /// A copy from `src` to `dst`.
    #[doc(hidden)]
    pub fn new(src: Span, dst: Span, direction: Direction) -> Self {
        Self { src, dst, direction }
    }
}

impl Operation for Transfer {
    fn name(&self) -> &str {
        match self.direction {
            Direction::HostToDevice => "upload",
            Direction::DeviceToHost => "download",
            Direction::DeviceToDevice | Direction::HostToHost => "copy",
        }
    }

    fn for_each_access(&self, visit: &mut dyn FnMut(Span, Access)) {
        visit(self.src, Access::Read);
        visit(self.dst, Access::Write);
    }
}

/// Repeats a pattern over a span. The pattern's length is a power of two that divides the span's
/// offset and size.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Fill {
    /// The destination.
    pub dst: Span,
    pattern: [u8; Self::MAX_PATTERN],
    period: usize,
}

impl Fill {
    pub(crate) const MAX_PATTERN: usize = 16;

    /// A fill of `dst`, unless the pattern is empty or longer than 16 bytes.
    #[doc(hidden)]
    pub fn new(dst: Span, pattern: &[u8]) -> Option<Self> {
        let mut padded = [0; Self::MAX_PATTERN];
        padded.get_mut(..pattern.len())?.copy_from_slice(pattern);
        (!pattern.is_empty()).then_some(Self { dst, pattern: padded, period: pattern.len() })
    }

    /// The bytes to repeat.
    pub fn pattern(&self) -> &[u8] {
        &self.pattern[..self.period]
    }
}

impl Operation for Fill {
    fn name(&self) -> &str {
        "fill"
    }

    fn for_each_access(&self, visit: &mut dyn FnMut(Span, Access)) {
        visit(self.dst, Access::Write);
    }
}

/// A copy of rows. Each span reaches from its first row's start to its last row's end, and the
/// bytes between the destination's rows stay as they are.
///
/// Every row meets the device's copy alignment. Where the driver cannot take a particular one, the
/// backend sends [`Self::rows`] itself.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PitchedCopy {
    /// The two spans, which may differ in size here, and their sides.
    pub hull: Transfer,
    /// The bytes from one source row's start to the next.
    pub src_pitch: usize,
    /// The bytes from one destination row's start to the next.
    pub dst_pitch: usize,
    /// The bytes of a row: at most either pitch.
    pub width: usize,
    /// The number of rows.
    pub height: usize,
}

impl PitchedCopy {
    /// The same work as one plain copy per row.
    pub fn rows(&self) -> impl Iterator<Item = Transfer> + '_ {
        (0..self.height).filter_map(|row| {
            let src = self.hull.src.part(row * self.src_pitch, self.width)?;
            let dst = self.hull.dst.part(row * self.dst_pitch, self.width)?;
            Some(Transfer { src, dst, ..self.hull })
        })
    }
}

impl Operation for PitchedCopy {
    fn name(&self) -> &str {
        "pitched copy"
    }

    fn for_each_access(&self, visit: &mut dyn FnMut(Span, Access)) {
        visit(self.hull.src, Access::Read);
        visit(self.hull.dst, Access::ReadWrite);
    }
}

/// Up to 64 independent copies in one direction, which may run in any order.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CopyBatch {
    /// The copies.
    pub entries: Vec<Transfer>,
}

impl CopyBatch {
    pub(crate) const MAX_ENTRIES: usize = 64;
}

impl Operation for CopyBatch {
    fn name(&self) -> &str {
        "copy batch"
    }

    fn for_each_access(&self, visit: &mut dyn FnMut(Span, Access)) {
        self.entries.iter().for_each(|entry| entry.for_each_access(visit));
    }
}

/// One of the two places where managed memory can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// The host's memory.
    Host,
    /// The device's memory.
    Device,
}

/// Moves up to 64 ranges of managed memory, without changing their contents.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Prefetch {
    /// Each range and where it should be. A backend may widen one to whole pages of its segment.
    pub entries: Vec<(Span, Side)>,
}

impl Operation for Prefetch {
    fn name(&self) -> &str {
        "prefetch"
    }

    fn for_each_access(&self, visit: &mut dyn FnMut(Span, Access)) {
        self.entries.iter().for_each(|(span, _)| visit(*span, Access::Read));
    }
}

impl Operation for Launch {
    fn name(&self) -> &str {
        self.signature().name()
    }

    fn for_each_access(&self, visit: &mut dyn FnMut(Span, Access)) {
        for (_, argument) in self.arguments() {
            if let Argument::Buffer(Some(span), buffer) = argument {
                visit(span, buffer.access);
            }
        }
    }
}
