//! The suite that holds a backend to the written [contract](Rule).
//!
//! A backend's crate runs it from a test target with `harness = false`:
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     hal_conformance::Suite::new(hal_host::Host).test_main()
//! }
//! ```
//!
//! Cases run one after another in a worker process, which is this same program started again. A
//! case that hangs or crashes is reported as that, and a new worker takes the next one.

mod case;
mod cases;
mod contract;
mod generated;
mod harness;
mod kernels;
mod options;
mod random;
mod report;
mod required;
mod support;

pub use case::Case;
pub use cases::cases;
pub use contract::Rule;
pub use harness::{Job, Run, Suite, test_main};
pub use options::Options;
pub use report::{CaseReport, Failure, FailureKind, Outcome, Report};
// Only this repository's own tests need these.
#[doc(hidden)]
pub use required::{is_required, skip_without};
