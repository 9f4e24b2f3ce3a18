//! What a graph promises whatever its backend: its memory, its refusals and its printed forms.

use hal_runtime::host::Kernels;
use hal_runtime::{ErrorKind, Graph, Grid, MemoryKind, ModuleSource, Signature};

use super::{load, refused, two_kernels};

const MIB: usize = 1 << 20;

#[test]
fn a_recording_holds_no_memory_for_what_was_dropped() {
    let device = hal_runtime::host::open().unwrap();
    let recorder = device.record_graph("chain").unwrap();
    let (stream, last) = (recorder.stream(), device.alloc::<u8>(MIB).unwrap());
    let mut x = stream.zeros::<u8>(MIB).unwrap();
    for _ in 0..50 {
        x = stream.duplicate(&x).unwrap();
    }
    stream.copy(&x, &last).unwrap();
    drop(x);
    assert_eq!(device.memory_stats(MemoryKind::Device).peak_live, 3 * MIB);
    let graph = recorder.finish().unwrap();
    assert_eq!(graph.temporary_bytes(), 2 * MIB);
    drop((graph, last));
    assert_eq!(device.memory_stats(MemoryKind::Device).live, 0);
}

#[test]
fn a_buffer_that_was_filled_outside_the_recording_keeps_its_contents() {
    let device = hal_runtime::host::open().unwrap();
    let (recorder, out) =
        (device.record_graph("constant").unwrap(), device.alloc::<u32>(2).unwrap());
    let constant = recorder.stream().alloc::<u32>(2).unwrap();
    device.write(&[4, 5], &constant).unwrap();
    recorder.stream().copy(&constant, &out).unwrap();
    drop(constant);
    drop(recorder.stream().zeros::<u32>(2).unwrap());
    let graph = recorder.finish().unwrap();
    for _ in 0..2 {
        device.blocking(|stream| stream.replay(&graph)).unwrap();
        assert_eq!(device.download(&out).unwrap(), [4, 5]);
    }
}

#[test]
fn a_recorder_without_memory_for_its_temporaries_comes_back_whole() {
    let device = hal_runtime::host::open().unwrap();
    let (recorder, out) = (device.record_graph("tight").unwrap(), device.alloc::<u8>(MIB).unwrap());
    let ones = recorder.stream().upload(&vec![1u8; MIB]).unwrap();
    recorder.stream().copy(&ones, &out).unwrap();
    drop(ones);
    device.set_budget(MemoryKind::Device, Some(MIB));
    let refusal = recorder.finish().unwrap_err();
    assert_eq!(refusal.error.kind(), ErrorKind::OutOfMemory);

    device.set_budget(MemoryKind::Device, None);
    let (recorder, stream) = (refusal.value, device.stream().unwrap());
    recorder.stream().fill(&out.slice(1..).unwrap(), 2).unwrap();
    stream.replay(&recorder.finish().unwrap()).unwrap();
    assert_eq!(stream.download(&out).unwrap()[..2], [1, 2]);
}

#[test]
fn an_unchecked_kernel_is_recorded_only_on_a_promise_for_every_replay() {
    let device = hal_runtime::host::open().unwrap();
    let code = Kernels::new().with("set", |mut call| {
        call.output::<u32>()?.fill(7);
        Ok(())
    });
    let signature = Signature::new("set").write::<u32>("out").unchecked();
    let set = load(&device, &ModuleSource::new("sets", [signature]).code(code), "set");
    let (recorder, out) = (device.record_graph("set").unwrap(), device.alloc::<u32>(1).unwrap());
    // SAFETY: the kernel is safe Rust.
    let launch = || unsafe { recorder.stream().launch_unchecked(&set, Grid::items(1), &out) };
    refused(ErrorKind::Unsupported, &["allow_unchecked"], launch());
    // SAFETY: as above.
    unsafe { recorder.allow_unchecked() };
    launch().unwrap();
    let graph = recorder.finish().unwrap();
    device.blocking(|stream| stream.replay(&graph)).unwrap();
    assert_eq!((graph.len(), device.download(&out).unwrap()), (1, vec![7]));
}

/// Scales `x` into a temporary, and copies that to the start of `out`.
fn scaling(label: &str) -> Graph {
    let device = hal_runtime::host::open().unwrap();
    let (scale, recorder) =
        (load(&device, &two_kernels(), "scale"), device.record_graph(label).unwrap());
    let (x, out) =
        (device.alloc::<f32>(4).unwrap().with_label(label), device.alloc::<f32>(8).unwrap());
    let scaled = recorder.stream().alloc::<f32>(4).unwrap();
    recorder.stream().fill(&scaled, 0.0).unwrap();
    recorder.stream().launch(&scale, Grid::items(4), (&scaled, &x, 2.5f32)).unwrap();
    recorder.stream().copy(&scaled, &out.slice(..4).unwrap()).unwrap();
    drop(scaled);
    recorder.finish().unwrap()
}

#[test]
fn the_text_lists_each_command_with_its_operands() {
    let expected = r#"graph "a\nb" on host:0: 3 commands, 16 bytes of temporaries
0: fill
    dst: writes temporaries[0..16]
    pattern: bytes [00, 00, 00, 00]
1: launch of `scale` in "two.wgsl" over 4 x 1 x 1 items
    out: updates temporaries[0..16]
    x: reads buffer 0 "a\nb"[0..16]
    factor: 2.5
2: copy
    src: reads temporaries[0..16]
    dst: writes buffer 1[0..16]"#;
    assert_eq!(scaling("a\nb").to_string(), expected);
}

#[test]
fn the_text_keeps_values_and_buffers_in_the_order_of_the_parameters() {
    let device = hal_runtime::host::open().unwrap();
    let signature = Signature::new("mix").value::<u32>("a").write::<u32>("out").value::<u32>("b");
    let code = Kernels::new().with("mix", |_| Ok(()));
    let mix = load(&device, &ModuleSource::new("mixes", [signature]).code(code), "mix");
    let (recorder, out) = (device.record_graph("mix").unwrap(), device.alloc::<u32>(1).unwrap());
    recorder.stream().launch(&mix, Grid::items(1), (1u32, &out, 2u32)).unwrap();
    let text = recorder.finish().unwrap().to_string();
    let operands: Vec<_> = text.lines().skip(2).map(str::trim).collect();
    assert_eq!(operands, ["a: 1", "out: writes buffer 0[0..4]", "b: 2"]);
}

#[test]
fn dot_shows_the_flow_of_data_and_keeps_labels_as_text() {
    let expected = r#"digraph {
    label="\"];\\N&amp;lt;\\n"; node [shape=box];
    c0 [label="0: fill"];
    c1 [label="1: launch of `scale` in \"two.wgsl\" over 4 x 1 x 1 items"];
    c0 -> c1 [label="out"];
    b0 -> c1 [label="x"];
    c2 [label="2: copy"];
    c1 -> c2 [label="src"];
    c2 -> b1 [label="dst"];
    b0 [shape=oval, label="buffer 0 \"\\\"];\\\\N&amp;lt;\\n\""];
    b1 [shape=oval, label="buffer 1"];
}
"#;
    assert_eq!(scaling("\"];\\N&lt;\n").to_dot(), expected);
}
