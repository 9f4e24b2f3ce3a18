//! Where the time went: the timeline that `HAL_TRACE` asks for, and a program's own profiles.

mod file;
mod profile;
mod samples;
mod slice;
mod slow_path;
mod track;

pub(crate) use file::{Trace, TrackId};
pub use profile::{Profile, ProfileEntry};
pub(crate) use samples::{OpenProfiles, Samples};
pub(crate) use slice::{Category, Slice, inserted};
pub use slow_path::SlowPath;
pub(crate) use slow_path::SlowPaths;
pub(crate) use track::{Entry, TraceTrack};
