//! The fields of the command's JSON with their types, inferred from runs that show every shape.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::Hal;

/// The field whose value says which other fields an object has.
const TAG: &str = "status";

const SHADER: &str = "@group(0) @binding(0) var<storage, read_write> x: array<f32>;
    @compute @workgroup_size(1) fn k() { x[0] = 1; }";

pub(crate) fn json_fields(hal: &Hal) -> Result<Vec<String>> {
    let file = NamedTempFile::new()?;
    fs::write(&file, "op,id,bytes\nalloc,1,4096\nfree,1,4096\n")?;
    let trace = file.path().to_str().context("the temporary folder's name is not UTF-8")?;
    let json = |args: &[&str], status| -> Result<Value> {
        Ok(serde_json::from_str(&hal.run(&[args, &["--json"]].concat(), status)?)?)
    };
    let conformance = vec![
        // These cases pass or are skipped, and two backends are unavailable.
        json(&["conformance", "--light", "--filter", "overlapping"], 0)?,
        // This case fails, because a trace holds no kernels.
        json(&["conformance", "acl", "--filter", "launch::saxpy", "--binary", trace], 1)?,
    ];
    let timeline = NamedTempFile::new()?;
    let slice = |category| json!({ "ph": "X", "name": "step", "cat": category, "dur": 1.5 });
    let launch =
        json!({ "ph": "X", "name": "k", "cat": "command", "dur": 1, "args": { "module": "m" } });
    fs::write(&timeline, json!([slice("command"), launch, slice("range")]).to_string())?;
    let timeline = timeline.path().to_str().context("the temporary folder's name is not UTF-8")?;
    let folder = tempfile::tempdir()?;
    let [shader, report] =
        ["k.wgsl", "report.json"].map(|name| folder.path().join(name).display().to_string());
    fs::write(&shader, SHADER)?;
    hal.run(&["report", "host", "--filter", "launch::saxpy", "--out", &report], 0)?;
    let outputs = [
        ("report", vec![serde_json::from_str(&fs::read_to_string(&report)?)?]),
        ("run", vec![json(&["run", &shader, "host", "--arg", "x=zeros:4", "--groups", "1"], 0)?]),
        ("profile", vec![json(&["profile", timeline], 0)?]),
        ("devices", vec![json(&["devices"], 0)?]),
        ("conformance", conformance),
        ("conformance --list", vec![json(&["conformance", "--list"], 0)?]),
        // The command has a kernel for the host, and none for the emulator.
        ("bench", vec![json(&["bench", "host", "acl:0"], 0)?]),
        ("alloc-replay", vec![json(&["alloc-replay", trace, "--device", "host"], 0)?]),
    ];
    let mut lines = Vec::new();
    for (command, samples) in &outputs {
        describe(&format!("hal {command}: $"), &Vec::from_iter(samples), &mut lines);
    }
    Ok(lines)
}

/// Lists what all the `samples` of the value at `path` have in common.
fn describe(path: &str, samples: &[&Value], lines: &mut Vec<String>) {
    // One line holds all the types, since a reader may not expect a further one. A value that is
    // null in every sample has a type that is yet to be seen.
    let types: BTreeSet<_> = samples.iter().map(|sample| type_name(sample)).collect();
    if types.iter().any(|name| *name != "null") {
        lines.push(format!("{path} is {}", Vec::from_iter(types).join(" or ")));
    }

    let elements: Vec<_> = samples.iter().filter_map(|value| value.as_array()).flatten().collect();
    if !elements.is_empty() {
        describe(&format!("{path}[]"), &elements, lines);
    }

    let objects: Vec<_> = samples.iter().filter_map(|value| value.as_object()).collect();
    for tag in
        BTreeSet::from_iter(objects.iter().map(|object| object.get(TAG).and_then(Value::as_str)))
    {
        let variant: Vec<_> = objects
            .iter()
            .filter(|object| object.get(TAG).and_then(Value::as_str) == tag)
            .collect();
        let path = tag.map_or(path.to_owned(), |tag| format!("{path}({TAG}={tag})"));
        for key in BTreeSet::from_iter(variant.iter().flat_map(|object| object.keys())) {
            let values: Vec<_> = variant.iter().filter_map(|object| object.get(key)).collect();
            let presence = if values.len() == variant.len() { "always" } else { "sometimes" };
            lines.push(format!("{path}.{key} is {presence} present"));
            describe(&format!("{path}.{key}"), &values, lines);
        }
    }
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "float",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn keeps(old: Value, new: Value) -> bool {
        let [old, new] = [old, new].map(|value| {
            let mut lines = Vec::new();
            describe("$", &[&value], &mut lines);
            BTreeSet::from_iter(lines)
        });
        old.is_subset(&new)
    }

    #[test]
    fn new_fields_and_other_values_are_compatible() {
        assert!(keeps(json!([{"a": 1}]), json!([{"a": 2, "b": 1}, {"a": 3}])));
        assert!(keeps(json!([{"a": null}]), json!([{"a": null}, {"a": "known"}])));
    }

    #[test]
    fn a_field_keeps_its_name_type_and_presence() {
        for new in [
            json!([{"b": 1}]),
            json!([{"a": 1.0}]),
            json!([{"a": "1"}]),
            json!([{"a": 1}, {"a": null}]),
            json!([{"a": 1}, {}]),
            json!({"a": 1}),
        ] {
            assert!(!keeps(json!([{"a": 1}]), new.clone()), "{new}");
        }
        assert!(!keeps(json!({"a": null}), json!({})));
        assert!(!keeps(json!({"status": "passed"}), json!({"status": "ok"})));
    }
}
