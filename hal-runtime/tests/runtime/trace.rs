//! The file that `HAL_TRACE` names.

use hal_runtime::{Error, Grid, StreamOptions};
use serde_json::Value;

use crate::trap::WATCHDOG;
use crate::{child, support};

const AWKWARD: &str = "say \"hi\"\\\n\u{1}, é";

fn traced_work() {
    let device = hal_runtime::open("auto").unwrap();
    let stream = |label| device.stream_with(&StreamOptions::new().label(label)).unwrap();
    let (copies, compute) = (stream(AWKWARD), stream("compute"));
    let weights = copies.alloc::<u32>(1000).unwrap().with_label("weights");
    let (release, gate) = std::sync::mpsc::channel::<()>();
    copies.callback(move |before| gate.recv().map_or(before, Ok)).unwrap();
    copies.write(&[1; 1000], &weights).unwrap();
    match support::add_one(&device) {
        Some(kernel) => compute.launch(&kernel, Grid::items(1000), &weights).unwrap(),
        None => compute.fill(&weights, 0).unwrap(),
    }
    drop(release);
    device.synchronize().unwrap();
}

#[test]
fn it_has_a_row_per_stream_labelled_commands_inserted_waits_and_memory() {
    if child::is_child() {
        return traced_work();
    }
    for backend in child::backends() {
        let file = tempfile::NamedTempFile::new().unwrap();
        child::expect_exit(child::command(backend).env("HAL_TRACE", file.path()), 0);
        let events: Vec<Value> = serde_json::from_reader(file).unwrap();
        let row = |label: &str| {
            let named = events.iter().find(|event| event["args"]["name"] == label).unwrap();
            let slices =
                events.iter().filter(|event| event["tid"] == named["tid"] && event["ph"] == "X");
            slices.collect::<Vec<_>>()
        };
        let (copies, compute) = (row(AWKWARD), row("compute"));
        assert_eq!([&copies[0]["name"], &copies[1]["name"]], ["callback", "upload"], "{backend}");
        assert_eq!(compute[0]["cat"], "inserted wait", "{backend}");
        assert_eq!(compute[0]["name"], format!("wait for stream {}", copies[0]["tid"]));
        assert_eq!(compute[1]["name"], if backend == "acl" { "fill" } else { "add_one" });
        assert!(compute[1]["args"]["detail"].as_str().unwrap().contains("weights"));
        assert!(compute[0]["ts"].as_f64().unwrap() <= compute[1]["ts"].as_f64().unwrap());

        let memory = events.iter().find(|event| event["name"] == "Device memory").unwrap();
        assert_eq!(memory["args"]["live"], 4000);
        assert!(memory["args"]["reserved"].as_u64().unwrap() >= 4000);
    }
}

#[test]
fn a_traced_stream_takes_as_many_steps_as_its_limits_say() {
    if !child::is_child() {
        let file = tempfile::NamedTempFile::new().unwrap();
        return child::expect_exit(child::command("host").env("HAL_TRACE", file.path()), 0);
    }
    let device = hal_runtime::open("auto").unwrap();
    let (stream, data) = (device.stream().unwrap(), device.alloc::<u32>(1).unwrap());
    let (release, gate) = std::sync::mpsc::channel::<()>();
    let wait = move |_| gate.recv_timeout(WATCHDOG).map_err(|_| Error::invalid("never released"));
    stream.callback(wait).unwrap();
    let depth = device.limits().queue_depth as u32;
    (1..depth).for_each(|value| stream.fill(&data, value).unwrap());
    release.send(()).unwrap();
    assert_eq!(stream.download(&data).unwrap(), [depth - 1]);
}
