//! `hal bench`, run as a user runs it.

use std::process::{Command, Output};

use serde_json::Value;

const WITH_KERNEL: [&str; 2] = ["launch_ns", "round_trip_ns"];
const WITHOUT_KERNEL: [&str; 4] = [
    "upload_bytes_per_second",
    "download_bytes_per_second",
    "copy_bytes_per_second",
    "allocate_ns",
];
const FROM_WGSL: [&str; 2] = ["f32_operations_per_second", "kernel_bytes_per_second"];

fn command(arguments: &[&str]) -> Command {
    let mut hal = Command::new(env!("CARGO_BIN_EXE_hal"));
    hal.env("HAL_ACL_LIBRARY", acl_emulator::library_path().unwrap());
    hal.arg("bench").args(arguments);
    hal
}

fn bench(arguments: &[&str]) -> Output {
    command(arguments).output().unwrap()
}

fn printed(arguments: &[&str]) -> String {
    let output = bench(arguments);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn figures(selector: &str) -> Value {
    let mut report: Value = serde_json::from_str(&printed(&[selector, "--json"])).unwrap();
    assert_eq!(report["devices"].as_array().unwrap().len(), 1);
    report["devices"][0].take()
}

fn assert_measured(device: &Value, fields: &[&str]) {
    for field in fields {
        assert!(device[field].as_f64().is_some_and(|figure| figure > 0.0), "{field} in {device}");
    }
}

#[test]
fn the_host_has_every_figure() {
    let host = figures("cpu");
    assert_eq!((&host["id"], &host["no_kernel"]), (&Value::from("host:0"), &Value::Null));
    assert_measured(&host, &WITH_KERNEL);
    assert_measured(&host, &WITHOUT_KERNEL);
    assert_measured(&host, &FROM_WGSL);
    assert_eq!((&host["wgsl_ran_on_host"], &host["no_wgsl"]), (&Value::from(false), &Value::Null));
}

#[test]
fn the_table_has_units() {
    let table = printed(&["host"]);
    assert_eq!(table.matches("GB/s").count(), 4, "{table}");
    assert!(table.contains("GFLOP/s") && !table.contains("the host"), "{table}");
}

#[test]
#[cfg(feature = "acl")]
fn a_device_without_a_kernel_says_so_and_has_the_other_figures() {
    let npu = figures("acl");
    assert!(WITH_KERNEL.iter().all(|field| npu[field].is_null()), "{npu}");
    assert!(npu["no_kernel"].as_str().unwrap().contains("ascend-binary"), "{npu}");
    assert_measured(&npu, &WITHOUT_KERNEL);
    assert_measured(&npu, &FROM_WGSL);
    assert_eq!(npu["wgsl_ran_on_host"], true);
}

#[test]
#[cfg(feature = "acl")]
fn a_device_that_refuses_the_fallback_says_so_and_has_the_other_figures() {
    let output = command(&["acl"]).env("HAL_STRICT", "1").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let table = String::from_utf8(output.stdout).unwrap();
    assert!(table.contains("acl:0  WGSL is not timed") && !table.contains("GFLOP/s"), "{table}");
    assert_eq!(table.matches("GB/s").count(), 3, "{table}");
}

#[test]
fn an_unknown_device_is_refused_before_anything_is_measured() {
    let output = bench(&["host", "abacus"]);
    assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
    assert!(String::from_utf8_lossy(&output.stderr).contains("abacus"));
}
