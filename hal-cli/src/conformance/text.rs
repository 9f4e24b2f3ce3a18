//! The results for a person to read.

use std::collections::BTreeMap;

use super::results::{DeviceResults, Results, Status, Tally};
use crate::table::{self, Row, row};
use crate::text::printable;

/// The devices, a table of areas by devices, the reasons for skips, and each failure.
pub(super) fn render(results: &Results) -> String {
    let Results { devices, unavailable } = results;
    let mut text = table::render(devices.iter().map(|it| vec![it.id.clone(), it.name.clone()]));
    text.extend(unavailable.iter().map(|absent| format!("{absent}\n")));
    text += &format!("\n{}", table::by_device(devices, areas));
    let skips = table::render(devices.iter().flat_map(skips));
    if !skips.is_empty() {
        text += &format!("\n{skips}");
    }
    for device in devices {
        for result in &device.cases {
            if let Status::Failed { message, .. } = &result.status {
                let message = printable(message).replace('\n', "\n  ");
                text += &format!("\nFAILED on {}: {}\n  {message}\n", device.id, result.case.name);
            }
        }
    }
    text
}

fn areas(devices: &[DeviceResults]) -> Vec<Row> {
    let mut areas = Vec::new();
    for result in devices.iter().flat_map(|device| &device.cases) {
        if !areas.contains(&result.case.area) {
            areas.push(result.case.area);
        }
    }
    let mut rows = vec![row("AREA", devices, |device| device.id.clone())];
    rows.extend(areas.into_iter().map(|area| {
        row(area, devices, |it| cell(&Tally::of(it.cases.iter().filter(|c| c.case.area == area))))
    }));
    rows.push(row("total", devices, |device| cell(&device.tally)));
    rows
}

/// A line for each count, which keeps the columns narrow.
fn cell(tally: &Tally) -> String {
    let counts = [(tally.passed, "passed"), (tally.failed, "FAILED"), (tally.skipped, "skipped")];
    let named = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("{count} {what}"));
    named.collect::<Vec<_>>().join("\n")
}

fn skips(device: &DeviceResults) -> impl Iterator<Item = Row> {
    let mut counts = BTreeMap::<&str, usize>::new();
    for result in &device.cases {
        if let Status::Skipped { reason } = &result.status {
            *counts.entry(reason).or_default() += 1;
        }
    }
    counts
        .into_iter()
        .map(|(reason, count)| vec![device.id.clone(), format!("{count} skipped"), reason.into()])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conformance::results::example;

    #[test]
    fn the_table_comes_before_skips_and_failures() {
        let expected = "\
toy:0  Toy

AREA    toy:0
copy    1 passed
        1 FAILED
launch  1 skipped
total   1 passed
        1 FAILED
        1 skipped

toy:0  1 skipped  no kernels

FAILED on toy:0: copy::bad
  hang: <a> & \"b\"\u{FFFD}
  rule 3.1
";
        assert_eq!(render(&example()), expected);
    }

    #[test]
    fn five_devices_share_one_table() {
        let device = |_| {
            let mut device = example().devices.remove(0);
            device.tally = Tally { passed: 1000, failed: 1000, skipped: 1000 };
            device.cases[0].case.area = "nonblocking";
            device.cases[2].status = Status::Skipped { reason: "a long reason ".repeat(20) };
            device
        };
        let text = render(&Results { devices: (0..5).map(device).collect(), unavailable: vec![] });
        assert!(table::widest_line(&text) <= 100 && text.matches("AREA").count() == 1, "{text}");
    }
}
