//! A backend that has no device, or a device that does not open.

use std::fmt;

use hal_runtime::{DeviceInfo, Error};
use serde::Serialize;

use crate::table;
use crate::text::printable;

#[derive(Serialize)]
pub(crate) struct Unavailable {
    backend: String,
    reason: String,
    /// What `hal devices` takes to give the whole reason.
    #[serde(skip)]
    selector: String,
    #[serde(skip)]
    summary: String,
}

impl Unavailable {
    pub(crate) fn backend(name: String, error: &Error) -> Self {
        let text = error.to_string();
        Self {
            selector: name.clone(),
            backend: name,
            reason: text.strip_prefix("unavailable: ").unwrap_or(&text).to_owned(),
            summary: first_clause(error.message()),
        }
    }

    pub(crate) fn device(info: &DeviceInfo, error: &Error) -> Self {
        let (selector, message) = (info.id(), error.message());
        let cause = message.strip_prefix(&format!("{selector}: ")).unwrap_or(message);
        let summary = first_clause(cause);
        Self { backend: info.backend.clone(), reason: error.to_string(), selector, summary }
    }
}

/// A backend's message starts with what is wrong. Advice and the driver's answers follow.
fn first_clause(message: &str) -> String {
    let ends = [". ", ": ", "; ", " (", "\n"].into_iter().filter_map(|mark| message.find(mark));
    printable(&message[..ends.min().unwrap_or(message.len())])
}

/// One line, which says how to get the rest.
impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { selector, summary, .. } = self;
        let start = format!("{selector} is unavailable: ");
        let end = format!(" (see `hal devices {selector}`)");
        let room = usize::from(table::WIDTH).saturating_sub(start.len() + end.len());
        write!(f, "{start}{summary:.room$}{end}")
    }
}

#[test]
fn the_line_has_the_cause_and_never_grows_past_the_width() {
    use hal_runtime::{DeviceKind, ErrorKind};

    let line = |message: &str| {
        let error = Error::new(ErrorKind::Unavailable, message).context("toy:1");
        Unavailable::device(&DeviceInfo::new("toy", 1, "Toy", DeviceKind::Software), &error)
            .to_string()
    };
    assert_eq!(
        line("libtoy.so is too old (1.2): update it"),
        "toy:1 is unavailable: libtoy.so is too old (see `hal devices toy:1`)"
    );
    assert_eq!(line(&"é".repeat(500)).chars().count(), 100);
}
