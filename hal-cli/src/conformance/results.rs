//! The results of a run, in the shape of its JSON.

use hal_conformance::{CaseReport, Outcome, Rule};
use hal_runtime::DeviceInfo;
use serde::Serialize;

use crate::unavailable::Unavailable;

#[derive(Default, Serialize)]
pub(super) struct Results {
    pub(super) devices: Vec<DeviceResults>,
    pub(super) unavailable: Vec<Unavailable>,
}

#[derive(Serialize)]
pub(super) struct DeviceResults {
    pub(super) id: String,
    pub(super) name: String,
    #[serde(flatten)]
    pub(super) tally: Tally,
    pub(super) cases: Vec<CaseResult>,
}

#[derive(Default, Serialize)]
pub(super) struct Tally {
    pub(super) passed: usize,
    pub(super) failed: usize,
    pub(super) skipped: usize,
}

#[derive(Serialize)]
pub(super) struct CaseEntry {
    pub(super) name: String,
    pub(super) area: &'static str,
    pub(super) rules: Vec<&'static str>,
}

#[derive(Serialize)]
pub(super) struct CaseResult {
    #[serde(flatten)]
    pub(super) case: CaseEntry,
    #[serde(flatten)]
    pub(super) status: Status,
    pub(super) seconds: f64,
}

#[derive(Serialize)]
#[serde(tag = "status", rename_all = "lowercase")]
pub(super) enum Status {
    Passed,
    Skipped { reason: String },
    Failed { kind: &'static str, message: String },
}

impl CaseEntry {
    pub(super) fn new(name: String, area: &'static str, rules: &[Rule]) -> Self {
        Self { name, area, rules: rules.iter().map(|rule| rule.number()).collect() }
    }
}

impl From<CaseReport> for CaseResult {
    fn from(report: CaseReport) -> Self {
        let status = match report.outcome {
            Outcome::Passed => Status::Passed,
            Outcome::Skipped(reason) => Status::Skipped { reason },
            Outcome::Failed(failure) => {
                Status::Failed { kind: failure.kind.name(), message: failure.to_string() }
            }
        };
        let case = CaseEntry::new(report.name, report.area, report.rules);
        Self { case, status, seconds: report.time.as_secs_f64() }
    }
}

impl DeviceResults {
    pub(super) fn new(
        device: &DeviceInfo,
        cases: impl IntoIterator<Item = impl Into<CaseResult>>,
    ) -> Self {
        let cases: Vec<_> = cases.into_iter().map(Into::into).collect();
        Self { id: device.id(), name: device.name.clone(), tally: Tally::of(&cases), cases }
    }
}

impl Tally {
    pub(super) fn of<'a>(cases: impl IntoIterator<Item = &'a CaseResult>) -> Self {
        let mut tally = Self::default();
        for case in cases {
            *match case.status {
                Status::Passed => &mut tally.passed,
                Status::Failed { .. } => &mut tally.failed,
                Status::Skipped { .. } => &mut tally.skipped,
            } += 1;
        }
        tally
    }
}

/// One case of each status, with text that needs escaping.
#[cfg(test)]
pub(super) fn example() -> Results {
    let case = |name: &str, area, status| CaseResult {
        case: CaseEntry::new(format!("{area}::{name}"), area, &[Rule::Copy]),
        status,
        seconds: 0.5,
    };
    let message = "hang: <a> & \"b\"\u{1b}\nrule 3.1".into();
    let cases = [
        case("good", "copy", Status::Passed),
        case("bad", "copy", Status::Failed { kind: "hang", message }),
        case("absent", "launch", Status::Skipped { reason: "no kernels".into() }),
    ];
    let device = DeviceInfo::new("toy", 0, "Toy", hal_runtime::DeviceKind::Software);
    Results { devices: vec![DeviceResults::new(&device, cases)], unavailable: Vec::new() }
}
