//! Indirect launches where they meet this backend's own ways: its rewritten built-ins, its
//! submissions, stand-ins and padding, and lavapipe's limits.

use hal_core::{
    DeviceHandle, ErrorKind, Feature, Grid, IndirectGrid, KernelHandle, Result, Signature, Support,
};

use crate::kernels::{OUT, kernel, writing_out};
use crate::native::adopt_with_binding_limit;
use crate::open;

/// Counts its groups in `out[0]`.
fn counter(device: &DeviceHandle) -> Result<KernelHandle> {
    let declarations = "var<storage, read_write> out: array<atomic<u32>>;";
    let parameters = "@builtin(local_invocation_index) local: u32";
    kernel(
        device,
        writing_out(),
        [declarations, parameters, "if local == 0 { atomicAdd(&out[0], 1); }"],
    )
}

#[test]
fn a_kernel_sees_the_size_of_its_grid_however_it_gets_its_values() -> Result<()> {
    // The adopted device has no immediate data.
    for device in [open(), adopt_with_binding_limit(1 << 20)].into_iter().flatten() {
        assert_eq!(device.capabilities().get(Feature::IndirectLaunch), Support::Native);
        let declarations = format!(
            "{OUT} var<workgroup> shared_items: vec3u;
            fn put(at: u32, v: vec3u) {{ out[at] = v.x; out[at + 1] = v.y; out[at + 2] = v.z; }}
            fn put_items() {{ put(0, item_count()); }}"
        );
        let stream = device.stream()?;
        let counts = stream.upload(&[9u32, 3, 2, 5])?.slice(1..)?;
        for (parameters, body, has_groups) in [
            ("", "put_items();", false),
            ("@builtin(num_workgroups) groups: vec3u", "put_items(); put(3, groups);", true),
            ("", "put(0, item_count() + shared_items);", false),
        ] {
            let body = format!("if all(id == vec3u()) {{ {body} }}");
            let sizes = kernel(&device, writing_out(), [&declarations, parameters, &body])?;
            let groups = |counts| if has_groups { counts } else { [0; 3] };
            let out = stream.zeros::<u32>(6)?;
            stream.launch_indirect(
                &sizes,
                IndirectGrid::new(&counts).group_size_3d([4, 2, 1]),
                &out,
            )?;
            assert_eq!(stream.download(&out)?, [[12, 4, 5], groups([3, 2, 5])].concat(), "{body}");
            stream.launch(&sizes, Grid::items_3d(5, 3, 2).group_size_3d([4, 2, 1]), &out)?;
            assert_eq!(stream.download(&out)?, [[5, 3, 2], groups([2, 2, 2])].concat(), "{body}");
        }
    }
    Ok(())
}

#[test]
fn a_standard_shader_finds_its_groups_in_a_structure() -> Result<()> {
    let Some(device) = open() else { return Ok(()) };
    let text = "
        @group(0) @binding(0) var<storage, read_write> out: vec3u;
        struct Place {
            @builtin(global_invocation_id) id: vec3u,
            @builtin(num_workgroups) groups: vec3u,
        }
        @compute @workgroup_size(2, 3)
        fn k(place: Place) { if all(place.id == vec3u()) { out = place.groups; } }";
    let groups = device.load(&hal_wgsl::module("groups.wgsl", text)?)?.kernel("k")?;
    let stream = device.stream()?;
    let out = stream.zeros::<u32>(3)?;
    stream.launch_indirect(&groups, &stream.upload(&[3u32, 2, 5])?, &out)?;
    assert_eq!(stream.download(&out)?, [3, 2, 5]);
    Ok(())
}

#[test]
fn each_of_more_launches_than_a_submission_holds_has_its_own_counts() -> Result<()> {
    const LAUNCHES: usize = 700;
    for device in [open(), adopt_with_binding_limit(1 << 20)].into_iter().flatten() {
        let (stream, counter) = (device.stream()?, counter(&device)?);
        let groups = Vec::from_iter((0..LAUNCHES as u32).map(|launch| launch % 7));
        let counts = stream.upload(&Vec::from_iter(groups.iter().flat_map(|&x| [x, 1, 1])))?;
        let out = stream.zeros::<u32>(LAUNCHES)?;
        // The launches then reach the backend in a rush, with no flush between them.
        let (open_gate, gate) = std::sync::mpsc::channel::<()>();
        stream.callback(move |outcome| outcome.inspect(|()| assert!(gate.recv().is_err())))?;
        for at in 0..LAUNCHES {
            stream.launch_indirect(
                &counter,
                &counts.slice(3 * at..3 * at + 3)?,
                &out.slice(at..=at)?,
            )?;
        }
        drop(open_gate);
        assert_eq!(stream.download(&out)?, groups);
    }
    Ok(())
}

#[test]
fn counts_that_the_driver_cannot_take_run_neither_their_launch_nor_the_next() -> Result<()> {
    let Some(device) = open() else { return Ok(()) };
    let (counter, most) = (counter(&device)?, device.limits().max_groups[0] as u32);
    let mut cases = vec![([most.saturating_add(1), 1, 1], "on x"), ([u32::MAX; 3], "on x")];
    if device.info().name.starts_with("llvmpipe") {
        // The second product is 1 << 32, which wraps to 0.
        cases.extend([[2048, 1024, 1024], [2048, 2048, 1024]].map(|it| (it, "on lavapipe")));
    }
    for (counts, cause) in cases {
        let stream = device.stream()?;
        let (counts, out) = (stream.upload(&counts)?, stream.zeros::<u32>(1)?);
        // The layer would refuse to read the failed launch's output, so wgpu is asked.
        let peek = crate::native::Peek::new(&stream, &out)?;
        let valid = stream.upload(&[1u32; 3])?;
        stream.launch_indirect(&counter, &counts, &out)?;
        // The refused launch might have been meant to write these counts.
        let next = stream.launch_indirect(&counter, &valid, &out);
        let error = next.and_then(|()| stream.synchronize()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TooLarge, "{error}");
        assert!(error.message().contains(cause), "{error}");
        assert_eq!(peek.word(&device)?, 0, "{error}");
    }
    // An empty grid is within every limit on the product, and other streams' refusals do not count.
    let stream = device.stream()?;
    let out = stream.zeros::<u32>(1)?;
    for counts in [[most, most, 0], [0, most, most], [2, 1, 3]] {
        stream.launch_indirect(&counter, &stream.upload(&counts)?, &out)?;
    }
    assert_eq!(stream.download(&out)?, [6]);
    Ok(())
}

#[test]
fn the_first_failure_of_a_submission_is_reported() -> Result<()> {
    // Only this driver cuts loops short.
    let Some(device) = open().filter(crate::is_mesa_22) else { return Ok(()) };
    let body = "for (var i = 0; i < 100000; i++) { out[0] += out[1]; }";
    let (long, counter) = (kernel(&device, writing_out(), [OUT, "", body])?, counter(&device)?);
    for (first, second, kind) in [
        ([1, 1, 1], [u32::MAX, 1, 1], ErrorKind::Execution),
        ([u32::MAX, 1, 1], [1, 1, 1], ErrorKind::TooLarge),
    ] {
        let stream = device.stream()?;
        let (out, first, second) =
            (stream.upload(&[0u32, 1])?, stream.upload(&first)?, stream.upload(&second)?);
        stream.launch_indirect(&counter, &stream.upload(&[1u32; 3])?, &out)?;
        stream.launch_indirect(&long, &first, &out)?;
        // The stream may know of its failure by now.
        let second = stream.launch_indirect(&long, &second, &out);
        assert_eq!(second.and_then(|()| stream.synchronize()).unwrap_err().kind(), kind);
    }
    Ok(())
}

#[test]
fn views_that_are_copied_or_padded_work_with_any_count() -> Result<()> {
    let Some(device) = open() else { return Ok(()) };
    let stream = device.stream()?;
    let signature = Signature::new("k").read_write::<u32>("out");
    let declarations = "var<storage, read_write> out: array<vec4u>;";
    let add = kernel(&device, signature, [declarations, "", "out[id.x] += vec4(10);"])?;
    // A view from word 1 starts within an element. One from word 0 has the counts in its padding.
    for (start, groups) in [(1, 2), (1, 0), (0, 2), (0, 0)] {
        let mut words = [1u32; 9];
        words[start + 5] = groups;
        let all = stream.upload(&words)?;
        let (out, counts) = (all.slice(start..start + 5)?, all.slice(start + 5..start + 8)?);
        stream.launch_indirect(&add, IndirectGrid::new(&counts).group_size(1), &out)?;
        words[start..start + 5].fill(if groups == 0 { 1 } else { 11 });
        assert_eq!(stream.download(&all)?, words, "{groups} groups from word {start}");
    }
    Ok(())
}
