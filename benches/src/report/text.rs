//! What the command prints.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::line::{COLUMNS, Line};
use super::shaders;
use crate::measure::{Figures, Outcome, Quartiles};
use crate::survey::Survey;

pub fn tables(lines: &[Line], survey: &Survey) -> String {
    let mut parts = vec![
        shaders::text(&shaders::times(survey)),
        gaps(survey),
        shaders::text(&shaders::ratios(survey, lines)),
        if lines.is_empty() { String::new() } else { table(lines) },
    ];
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

/// Why times are missing. A side that was skipped gives each reason once.
fn gaps(survey: &Survey) -> String {
    let gaps = survey.cells.iter().filter_map(|((shader, side), cell)| match cell {
        Outcome::Measured(_) => None,
        Outcome::Skipped(reason) => Some(format!("{side}: skipped: {reason}\n")),
        Outcome::Failed(error) => Some(format!("{side}: FAILED on {shader}: {error}\n")),
    });
    BTreeSet::from_iter(gaps).into_iter().collect()
}

fn table(lines: &[Line]) -> String {
    let mut rows = vec![("Row", COLUMNS.map(String::from))];
    rows.extend(lines.iter().map(|line| (line.row.name.as_str(), line.cells())));
    let width = rows.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    let layout = |(name, [ours, theirs, ratio, quartiles, target, result]): (&str, [String; 6])| {
        format!(
            "{name:width$}{ours:>15}{theirs:>15}{ratio:>8}{quartiles:>14}{target:>8}  {result}\n"
        )
    };
    rows.into_iter().map(layout).collect()
}

/// Rows without figures have lists of their own, so every entry of `rows` has a ratio.
pub fn json(lines: &[Line], survey: &Survey) -> serde_json::Result<String> {
    let [mut rows, mut skipped, mut failed]: [Vec<Value>; 3] = Default::default();
    for line @ Line { row, outcome, .. } in lines {
        let mut entry = json!({ "name": row.name, "target": row.target });
        match outcome {
            Outcome::Measured(figures) => {
                (entry["ratio"], entry["met"]) = (json!(figures.ratio()), json!(line.is_met()));
                match figures {
                    Figures::Times { ours, baseline, .. } => {
                        (entry["ours_ns"], entry["baseline_ns"]) = (json!(ours), json!(baseline));
                    }
                    Figures::Counts { ours, baseline } => {
                        (entry["count"], entry["baseline_count"]) = (json!(ours), json!(baseline));
                    }
                }
                for &(shader, ratio) in &line.shaders {
                    entry["shader_ratios"][shader] = json!(ratio);
                }
                rows.push(entry);
            }
            Outcome::Skipped(reason) | Outcome::Failed(reason) => {
                entry["reason"] = json!(reason);
                if line.is_failure() { failed.push(entry) } else { skipped.push(entry) }
            }
        }
    }
    let cells = survey.cells.iter().map(|((shader, side), cell)| {
        let (field, found) = match cell {
            Outcome::Measured(samples) => ("ns", json!(Quartiles::of(samples.clone()))),
            Outcome::Skipped(reason) => ("skipped", json!(reason)),
            Outcome::Failed(error) => ("failed", json!(error)),
        };
        json!({ "shader": shader, "side": side.to_string(), field: found })
    });
    let shaders: Vec<Value> = cells.collect();
    let report = json!({ "rows": rows, "skipped": skipped, "failed": failed, "shaders": shaders });
    serde_json::to_string_pretty(&report).map(|text| text + "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_has_ratios_and_says_what_was_skipped() {
        let text = json(&super::super::line::examples(), &crate::survey::example()).unwrap();
        let report: Value = serde_json::from_str(&text).unwrap();
        let rows = report["rows"].as_array().unwrap();
        assert_eq!(Vec::from_iter(rows.iter().map(|row| row["ratio"].clone())), [0.25, 4.0, 3.0]);
        assert_eq!((&rows[0]["name"], &rows[0]["target"]), (&json!("fast"), &json!(1.0)));
        assert_eq!(report["skipped"][0]["reason"], "no \"driver\" | here");
        let [host, pocl] = [0, 2].map(|cell| &report["shaders"][cell]);
        assert_eq!((&host["side"], &host["ns"]["median"]), (&json!("host"), &json!(4e6)));
        assert_eq!(*pocl, json!({ "shader": "gelu", "side": "pocl", "failed": "wrong sum" }));
    }
}
