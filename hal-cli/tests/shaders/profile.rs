//! The trace of a program's kernels and ranges, and the command's summary of it.

use std::fs;
use std::process::Command;

use hal_runtime::Grid;
use serde_json::{Value, json};

use super::{Folder, SAXPY};

const AWKWARD: &str = "layer \"1\"\n\\";
/// Set in the process that is traced.
const SUMMARY_FILE: &str = "HAL_TEST_SUMMARY_FILE";

/// Four launches, two of them by a graph, and an overlapping copy. Returns the program's own summary.
fn profiled_work() -> hal_runtime::Result<String> {
    let device = hal_runtime::open("auto")?;
    let saxpy = device.load(&hal_runtime::wgsl("saxpy.wgsl", SAXPY)?)?.kernel("saxpy")?;
    let (stream, profiler) = (device.stream()?, device.start_profile()?);
    let (x, y) = (stream.zeros::<f32>(6)?, stream.zeros::<f32>(6)?);
    let layer = |stream: &hal_runtime::StreamHandle| {
        let _range = stream.range(AWKWARD);
        stream.launch(&saxpy, Grid::items(6), (hal_runtime::Arg::bytes(&[0; 8]), &x, &y))
    };
    let recorder = device.record_graph("step")?;
    layer(recorder.stream())?;
    let graph = recorder.finish()?;
    let whole = stream.range("whole");
    (0..2).try_for_each(|_| layer(&stream).and_then(|()| stream.replay(&graph)))?;
    drop(whole);
    stream.copy(&y.slice(1..)?, &y.slice(..5)?)?;
    Ok(format!("{}\n", profiler.finish()?))
}

#[test]
fn the_command_sums_up_a_trace_as_the_program_does() {
    if let Some(path) = std::env::var_os(SUMMARY_FILE) {
        return fs::write(path, profiled_work().unwrap()).unwrap();
    }
    let listed = Folder::with("").hal("devices --json").succeeds();
    for backend in ["host", "opencl", "wgpu", "acl"] {
        if !listed.contains(&format!("\"{backend}:0\"")) {
            hal_conformance::skip_without(backend, "it has no device");
            continue;
        }
        let folder = Folder::with("");
        let [trace, summary] = ["trace.json", "summary"].map(|name| folder.0.path().join(name));
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args([std::thread::current().name().unwrap(), "--exact"]).env("HAL_DEVICE", backend);
        child.env("HAL_ACL_LIBRARY", acl_emulator::library_path().unwrap());
        let output = child.env("HAL_TRACE", &trace).env(SUMMARY_FILE, &summary).output().unwrap();
        assert!(output.status.success(), "{backend}: {output:?}");

        assert_eq!(
            folder.hal("profile trace.json").succeeds(),
            fs::read_to_string(summary).unwrap()
        );
        let report: Value = folder.hal("profile trace.json --json").succeeds().parse().unwrap();
        let count = |table: &str, name: &str| {
            let mut rows = report[table].as_array().unwrap().iter();
            rows.find(|row| row["name"] == name).map(|row| row["count"].clone())
        };
        assert_eq!(
            (report["kernels"].as_array().unwrap().len(), count("kernels", "saxpy")),
            (1, Some(json!(4)))
        );
        let ranges = ["whole", "step", AWKWARD].map(|name| count("ranges", name));
        assert_eq!(ranges, [1, 2, 4].map(|count| Some(json!(count))), "{backend}");
        check_slices(
            &serde_json::from_slice::<Vec<_>>(&fs::read(trace).unwrap()).unwrap(),
            backend,
        );
    }
}

fn check_slices(events: &[Value], backend: &str) {
    let slices: Vec<_> = events.iter().filter(|event| event["ph"] == "X").collect();
    let launch = slices.iter().find(|slice| slice["name"] == "saxpy").unwrap();
    assert!(launch["args"]["module"].as_str().unwrap().ends_with(".wgsl"), "{launch}");
    assert_eq!(
        (&launch["args"]["groups"], &launch["args"]["group_size"]),
        (&json!([3, 1, 1]), &json!([2, 1, 1]))
    );
    // The overlapping copy goes through scratch memory, and Ascend stages the kernel's arguments.
    let inserted = slices.iter().filter(|slice| slice["cat"] == "inserted copy").count();
    assert_eq!(inserted, if backend == "acl" { 1 + 4 * 3 } else { 1 }, "{backend}");

    let nanos = |slice: &Value, field| (slice[field].as_f64().unwrap() * 1e3).round() as u64;
    let span = |slice: &Value| (nanos(slice, "ts"), nanos(slice, "ts") + nanos(slice, "dur"));
    for (a, b) in slices.iter().flat_map(|a| slices.iter().map(move |b| (a, b))) {
        let ((a_start, a_end), (b_start, b_end)) = (span(a), span(b));
        let crosses = a_start < b_start && b_start < a_end && a_end < b_end;
        assert!(a["tid"] != b["tid"] || !crosses, "{backend}: {a} and {b} do not nest");
    }
}

/// As the first release wrote them, with no grids.
fn released_trace() -> Value {
    let slice = |name, cat, dur| json!({ "name": name, "pid": 1, "tid": 1, "ph": "X", "cat": cat, "ts": 0, "dur": dur, "args": { "detail": "" } });
    json!([
        { "name": "process_name", "pid": 1, "tid": 0, "ph": "M", "args": { "name": "host:0" } },
        slice("upload", "command", 50.0),
        slice("add", "command", 1.001),
        slice("wait for stream 2", "inserted wait", 9.0),
        slice("add", "command", 4.003),
        slice("norm", "command", 7.5),
    ])
}

#[test]
fn a_released_trace_gives_the_same_summary_however_it_was_saved() {
    let expected = json!({
        "kernels": [
            { "name": "norm", "count": 1, "total_ns": 7500, "median_ns": 7500 },
            { "name": "add", "count": 2, "total_ns": 5004, "median_ns": 2502 },
        ],
        "ranges": [],
    });
    let pretty = serde_json::to_string_pretty(&released_trace()).unwrap();
    let utf16: Vec<_> =
        format!("\u{FEFF}{pretty}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let wrapped = json!({ "traceEvents": released_trace() }).to_string();
    let windows = format!("\u{FEFF}{}", pretty.replace('\n', "\r\n"));
    for file in [pretty.as_bytes(), &utf16, wrapped.as_bytes(), windows.as_bytes()] {
        let folder = Folder::with("");
        folder.write("trace.json", file);
        assert_eq!(
            folder.hal("profile trace.json --json").succeeds().parse::<Value>().unwrap(),
            expected
        );
    }
}

#[test]
fn a_file_that_is_no_whole_trace_is_refused_with_the_cause() {
    let whole = released_trace().to_string();
    for (file, cause) in [
        (&whole[..whole.len() - 9], "EOF"),
        ("", "EOF"),
        ("op,id,bytes", "line 1"),
        (r#"{"devices": []}"#, "traceEvents"),
        (r#"[{"id": 1}]"#, "`ph`"),
        (r#"[{"ph": "X", "cat": "range", "name": "a", "dur": -1}]"#, "`dur`"),
        (r#"[{"ph": "X", "cat": "range", "name": "a", "dur": 1e300}]"#, "`dur`"),
    ] {
        let folder = Folder::with("");
        folder.write("trace.json", file.as_bytes());
        folder.hal("profile trace.json").fails(2, &["trace.json", cause]);
    }
}
