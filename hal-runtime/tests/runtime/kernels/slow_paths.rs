//! Nothing slow is hidden.

use std::sync::{Arc, Mutex};

use hal_runtime::ErrorKind::Unsupported;
use hal_runtime::SlowPath::{Fallback, LateCompilation, StagedArgument};
use hal_runtime::fault::Injector;
use hal_runtime::{DeviceHandle, Grid, ModuleSource, Signature};
use serde_json::Value;

use super::mock::Mock;
use super::{load, refused, two_kernels};
use crate::child;

fn counts(device: &DeviceHandle) -> [u64; 3] {
    [Fallback, StagedArgument, LateCompilation].map(|path| device.slow_path_count(path))
}

#[test]
fn strict_mode_refuses_each_and_leaves_the_stream_usable() {
    let mut mock = Mock::new();
    mock.properties.constraints.host_bindings = false;
    let device = mock.open();
    let (scale, stream) = (load(&device, &two_kernels(), "scale"), device.stream().unwrap());
    let on_host = load(&device, &two_kernels().only(hal_runtime::CodePath::Fallback), "scale");
    let [out, x] = [0.0f32, 2.0].map(|value| stream.upload(&[value]).unwrap());
    let far = Mock::new().open().alloc_pinned::<f32>(1).unwrap();
    let grid = Grid::items(1);

    device.set_strict(true);
    let words = ["strict", "fallback", "`scale`", "mock:0"];
    refused(Unsupported, &words, stream.launch(&on_host, grid, (&out, &x, 1f32)));
    let words = ["staged argument", "`out`", "`scale`"];
    refused(Unsupported, &words, stream.launch(&scale, grid, (&far, &x, 1f32)));
    refused(Unsupported, &["late compilation"], stream.launch(&scale, grid, (&out, &x, &x)));
    assert_eq!(stream.download(&out).unwrap(), [0.0]);
    scale.prepare(grid, (&out, &x, &x)).unwrap();
    stream.launch(&scale, grid, (&out, &x, &x)).unwrap();
    assert_eq!((stream.download(&out).unwrap(), counts(&device)), (vec![4.0], [0; 3]));

    device.set_strict(false);
    stream.launch(&on_host, grid, (&far, &x, &out)).unwrap();
    assert_eq!((far.read().unwrap()[0], counts(&device)), (8.0, [1, 2, 1]));
}

#[test]
fn a_view_of_a_shape_that_the_kernel_cannot_take_is_staged_and_padded() {
    let text = "
        var<storage, read_write> out: array<u32>;
        var<storage> x: array<u32>;
        @compute @workgroup_size(GROUP_SIZE) fn add(@builtin(global_invocation_id) id: vec3u) {
            if id.x == 0u { out[0] = x[0] + x[1] + 0x01010101u; }
        }";
    let add = Signature::new("add").write::<u8>("out").read::<u8>("x").in_place("out", "x");
    let device = Mock::new().open();
    let add = load(&device, &ModuleSource::new("bytes", [add]).wgsl(text), "add");
    let stream = device.stream().unwrap();
    let all = stream.upload(&[1u8, 2, 3, 4, 5, 6, 7, 8, 0, 0, 0, 0]).unwrap();
    let part = |range| all.slice(range).unwrap();

    stream.launch(&add, Grid::items(1), (part(8..12), part(0..8))).unwrap();
    assert_eq!(counts(&device), [0; 3]);
    stream.launch(&add, Grid::items(1), (part(9..11), part(1..6))).unwrap();
    assert_eq!(stream.download(&part(8..12)).unwrap(), [7, 9, 4, 13]);
    stream.launch(&add, Grid::items(1), (part(1..6), part(1..6))).unwrap();
    assert_eq!(stream.download(&part(0..8)).unwrap(), [1, 9, 4, 5, 6, 6, 7, 8]);
    assert_eq!(counts(&device), [0, 3, 0]);
}

#[test]
fn a_backend_reports_its_own_also_from_inside_the_fault_injector() {
    let mock = Mock::new();
    let accounts = Arc::<Mutex<_>>::clone(&mock.accounts);
    let device = DeviceHandle::new(Injector::new().wrap(Arc::new(mock))).unwrap();
    let report = || accounts.lock().unwrap().report_slow_path(LateCompilation, "a pipeline");
    report().unwrap();
    device.set_strict(true);
    refused(Unsupported, &["late compilation: a pipeline"], report());
    assert_eq!(counts(&device), [0, 0, 1]);
}

#[test]
fn the_trace_shows_each_and_the_environment_sets_strict_mode() {
    if child::is_child() {
        let device = Mock::bare().open();
        let (scale, stream) = (load(&device, &two_kernels(), "scale"), device.stream().unwrap());
        let [out, x] = [(); 2].map(|()| stream.zeros::<f32>(1).unwrap());
        refused(Unsupported, &["strict"], stream.launch(&scale, Grid::items(1), (&out, &x, 1f32)));
        device.set_strict(false);
        stream.launch(&scale, Grid::items(1), (&out, &x, &x)).unwrap();
        return stream.synchronize().unwrap();
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut command = child::command("host");
    child::expect_exit(command.env("HAL_TRACE", file.path()).env("HAL_STRICT", "1"), 0);
    let events: Vec<Value> = serde_json::from_reader(file).unwrap();
    let slow: Vec<_> = events.iter().filter(|event| event["cat"] == "slow path").collect();
    let names: Vec<_> = slow.iter().map(|event| &event["name"]).collect();
    assert_eq!(names, ["late compilation", "fallback", "staged argument", "staged argument"]);
    assert!(slow.iter().all(|event| event["args"]["detail"].as_str().unwrap().contains("`scale`")));
    assert!(events.iter().any(|event| event["name"] == "scale" && event["ph"] == "X"));
}
