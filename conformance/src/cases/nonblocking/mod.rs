//! Calls that keep the host from waiting. Most cases make them behind a gate, where one that waited
//! would hang.

pub(super) mod download;
pub(super) mod queries;

const AREA: &str = "nonblocking";
const SIZE: usize = 1024;
