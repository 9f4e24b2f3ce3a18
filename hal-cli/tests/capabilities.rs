//! The table of capabilities in `docs/backends.md`, against what `hal devices` reports.

use std::process::Command;

use serde_json::Value;

/// Each column's backend, and how the driver that it describes names itself.
const COLUMNS: [(&str, &str); 4] =
    [("host", ""), ("acl", "emulator"), ("opencl", "Portable Computing"), ("wgpu", "llvmpipe")];

/// The table leaves these to `hal devices`, since they follow the processor.
const KERNEL_FEATURES: [&str; 9] = [
    "f16",
    "bf16",
    "f64",
    "i64",
    "non_finite_floats",
    "subnormals",
    "subgroups",
    "float_atomics",
    "i64_atomics",
];

/// The cells that the page gives for each capability.
fn table() -> Vec<(&'static str, Vec<&'static str>)> {
    let page = include_str!("../../docs/backends.md");
    let header = COLUMNS.map(|(backend, _)| format!(" `{backend}` |")).concat();
    let (_, rest) = page.split_once(&header).expect("the page has the table");
    let rows = rest.lines().skip(1).take_while(|line| line.starts_with('|'));
    let rows = rows.filter(|line| line.starts_with("| `")).flat_map(|line| {
        let cells: Vec<_> = line.split('|').skip(1).map(str::trim).collect();
        cells[0].split(", ").map(move |name| (name.trim_matches('`'), cells[1..5].to_vec()))
    });
    rows.collect()
}

#[test]
fn the_table_of_capabilities_is_true() {
    let mut hal = Command::new(env!("CARGO_BIN_EXE_hal"));
    hal.args(["devices", "--json"]).env("HAL_ACL_LIBRARY", acl_emulator::library_path().unwrap());
    let output = hal.env_remove("ACL_EMULATOR_PROFILE").output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();

    for (column, (backend, driver)) in COLUMNS.into_iter().enumerate() {
        let is_described =
            |device: &&Value| device["backend"] == backend && device.to_string().contains(driver);
        let found = report["devices"].as_array().unwrap().iter().find(is_described);
        let Some(device) = found.filter(|_| cfg!(target_os = "linux")) else {
            hal_conformance::skip_without(backend, format_args!("the page describes {driver}"));
            continue;
        };
        let mut reported = device["capabilities"].as_object().unwrap().clone();
        reported.insert("fault_scope".into(), device["fault_scope"].clone());
        for (name, cells) in table() {
            assert_eq!(reported.remove(name), Some(cells[column].into()), "{name} on {backend}");
        }
        reported.retain(|name, _| !KERNEL_FEATURES.contains(&name.as_str()));
        assert!(reported.is_empty(), "the page lacks {reported:?}");
    }
}
