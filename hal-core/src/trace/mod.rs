//! The timeline that `HAL_TRACE` asks for.

mod file;
mod track;

pub(crate) use file::{Category, Slice, Trace, TrackId};
pub(crate) use track::TraceTrack;
