//! The timeline that `HAL_TRACE` asks for.

mod file;
mod slow_path;
mod track;

pub(crate) use file::{Category, Slice, Trace, TrackId};
pub use slow_path::SlowPath;
pub(crate) use slow_path::SlowPaths;
pub(crate) use track::TraceTrack;
