//! Checked mode.

use hal_runtime::ErrorKind::{OutOfBounds, Unsupported};
use hal_runtime::{CodePath, DeviceHandle, Format, Grid, ModuleSource, Signature};

use super::mock::Mock;
use super::{load, refused};
use crate::child;

const GATHER: &str = "@group(0) @binding(0) var<storage, read_write> out: array<u32>;
    @group(0) @binding(1) var<storage> table: array<u32>;
    @group(0) @binding(2) var<uniform> shift: i32;
    @compute @workgroup_size(2) fn gather(@builtin(global_invocation_id) id: vec3u) {
        out[id.x] = table[i32(id.x) + shift];
    }";

fn source() -> ModuleSource {
    hal_runtime::wgsl("gather.wgsl", GATHER).unwrap()
}

/// `source` is checked, and `shift` is passed as a value and as a buffer.
fn expect_reports(device: &DeviceHandle, source: &ModuleSource) {
    let (gather, stream) = (load(device, source, "gather"), device.stream().unwrap());
    assert_eq!((gather.signature().params().len(), gather.signature().report_buffer()), (3, None));
    let table = stream.upload(&[1u32, 2, 3, 4, 5, 6, 7, 8]).unwrap();
    let out = stream.zeros::<u32>(8).unwrap();
    stream.launch(&gather, Grid::items(8), (&out, &table, 0)).unwrap();
    assert_eq!(stream.download(&out).unwrap(), [1, 2, 3, 4, 5, 6, 7, 8]);

    stream.launch(&gather, Grid::items(8), (&out, &table, 1)).unwrap();
    let words = ["`gather`", "`table`", "index 8 ", "line 5 of gather.wgsl"];
    refused(OutOfBounds, &words, device.download(&out));
    let error = refused(OutOfBounds, &words, stream.synchronize());
    assert_eq!((error.requested(), error.limit()), (Some(8), Some(8)));
    assert_eq!(device.download(&table).unwrap()[0], 1);

    let stream = device.stream().unwrap();
    let (out, shift) = (device.alloc_pinned::<u32>(8).unwrap(), stream.upload(&[-1]).unwrap());
    stream.launch(&gather, Grid::items(8), (&out, &table, &shift)).unwrap();
    refused(OutOfBounds, &["index -1 "], out.read());
    assert!(!device.is_lost());
}

/// Only the grid's last part goes out of bounds, and then only its first.
fn expect_report_from_a_split_grid(device: &DeviceHandle) {
    let Ok(limit @ ..100_000) = usize::try_from(device.limits().max_groups[0]) else { return };
    let (gather, items) = (load(device, &source(), "gather"), 2 * (limit + 1));
    for (shift, index) in [(1, format!("index {items} ")), (-1, "index -1 ".into())] {
        let stream = device.stream().unwrap();
        let [out, table] = [(); 2].map(|()| stream.zeros::<u32>(items).unwrap());
        stream.launch(&gather, Grid::items(items), (&out, &table, shift)).unwrap();
        refused(OutOfBounds, &[&index], device.download(&out.slice(..1).unwrap()));
    }
}

#[test]
fn it_works_with_staged_arguments_and_the_fallback() {
    let mut staging = Mock::new();
    staging.properties.constraints.host_bindings = false;
    for mock in [Mock::new(), staging, Mock::bare()] {
        expect_reports(&mock.open(), &source().checked(true));
    }
}

#[test]
fn the_environment_turns_it_on_for_every_backend_unless_a_module_declines() {
    if !child::is_child() {
        let run = |backend| child::expect_exit(child::command(backend).env("HAL_CHECKED", "1"), 0);
        return child::backends().into_iter().for_each(run);
    }
    let device = hal_runtime::open("auto").unwrap();
    expect_reports(&device, &source());
    expect_report_from_a_split_grid(&device);
    let (gather, stream) =
        (load(&device, &source().checked(false), "gather"), device.stream().unwrap());
    let [out, table] = [(); 2].map(|()| stream.zeros::<u32>(2).unwrap());
    stream.launch(&gather, Grid::items(2), (&out, &table, 1)).unwrap();
    stream.synchronize().unwrap();
}

#[test]
fn a_backend_that_predates_it_is_never_given_a_report_buffer() {
    let mut mock = Mock::new();
    mock.properties.formats = vec![Format::WGSL];
    let source = ModuleSource::new("old", [Signature::new("main")]);
    let source = source.wgsl("@compute @workgroup_size(GROUP_SIZE) fn main() {}").checked(true);
    refused(Unsupported, &["checked mode"], mock.open().load(&source));
}

#[test]
fn a_failure_that_outlives_a_renewal_says_that_it_is_earlier() {
    let device = hal_runtime::host::open().unwrap();
    let (gather, stream) =
        (load(&device, &source().checked(true), "gather"), device.stream().unwrap());
    let (table, out) = (stream.zeros::<u32>(2).unwrap(), stream.zeros::<u32>(2).unwrap());
    let run = |shift: i32| {
        stream.launch(&gather, Grid::items(2), (&out, &table, shift))?;
        stream.download(&out)
    };
    assert!(!refused(OutOfBounds, &["index 2"], run(1)).to_string().contains("an earlier failure"));
    stream.renew().unwrap();
    refused(OutOfBounds, &["index 2", "an earlier failure"], run(0));
    stream.renew().unwrap();
    stream.fill(&out, 0).unwrap();
    assert_eq!(run(0).unwrap(), [0, 0]);
}

/// The host's helper learns of the failure before the stream does, and refuses a later command.
#[test]
fn a_replay_on_the_fallback_names_the_command_that_failed() {
    let device = hal_runtime::host::open().unwrap();
    let gather = load(&device, &source().checked(true).only(CodePath::Fallback), "gather");
    let (stream, recorder) = (device.stream().unwrap(), device.record_graph("gathers").unwrap());
    let (table, out) = (stream.zeros::<u32>(2).unwrap(), stream.zeros::<u32>(2).unwrap());
    for command in 0..300 {
        let args = (&out, &table, i32::from(command == 1));
        recorder.stream().launch(&gather, Grid::items(2), args).unwrap();
    }
    let graph = recorder.finish().unwrap();
    for _ in 0..10 {
        let replayed = stream.replay(&graph).and_then(|()| stream.synchronize());
        let error = refused(OutOfBounds, &["command 1 "], replayed);
        assert_eq!(error.index(), Some(1));
        assert!(!error.to_string().contains("an earlier failure"), "{error}");
        stream.renew().unwrap();
        stream.fill(&out, 0).and_then(|()| stream.synchronize()).unwrap();
    }
}
