//! Replayed launches that this backend cannot prepare as one dispatch, or that report back.

use hal_core::{ErrorKind, Grid, Result};

use crate::kernels::{OUT, kernel, writing_out};
use crate::native::adopt_with_binding_limit;
use crate::open;

#[test]
fn a_launch_moves_between_bound_padded_and_copied_views() -> Result<()> {
    // The adopted device has no immediate data, so each replay passes the block anew.
    for device in [open(), adopt_with_binding_limit(1 << 20)].into_iter().flatten() {
        let declarations = "var<storage, read_write> out: array<vec4u>;";
        let add = kernel(&device, writing_out(), [declarations, "", "out[id.x] += vec4(1);"])?;
        let streams = [device.stream()?, device.stream()?];
        let (all, mut expected) = (streams[0].zeros::<u32>(16)?, [0; 16]);
        let recorder = device.record_graph("add")?;
        recorder.stream().launch(&add, Grid::items(4), &all)?;
        let mut graph = recorder.finish()?;
        let slot = graph.buffer_slot(&all)?;
        for range in [0..8, 0..5, 1..9, 4..12] {
            graph.rebind().buffer(&slot, &all.slice(range.clone())?).apply()?;
            streams.iter().try_for_each(|stream| stream.replay(&graph))?;
            expected[range].iter_mut().for_each(|word| *word += 2);
        }
        // The dispatches are still in a batch.
        std::thread::spawn(move || drop((graph, add))).join().unwrap();
        assert_eq!(streams[0].download(&all)?, expected);
    }
    Ok(())
}

#[test]
fn every_replay_checks_its_loops() -> Result<()> {
    // Only this driver cuts loops short.
    let Some(device) = open().filter(crate::is_mesa_22) else { return Ok(()) };
    let body = "for (var i = 0u; i < out[1]; i++) { out[0] += 1; }";
    let (stream, count) = (device.stream()?, kernel(&device, writing_out(), [OUT, "", body])?);
    let (out, recorder) = (stream.upload(&[0u32, 5])?, device.record_graph("count")?);
    recorder.stream().fill(&out.slice(..1)?, 0)?;
    recorder.stream().launch(&count, Grid::items(1).group_size(1), &out)?;
    let graph = recorder.finish()?;
    stream.replay(&graph)?;
    assert_eq!(stream.download(&out)?, [5, 5]);
    stream.write(&[0, 100_000], &out)?;
    stream.replay(&graph)?;
    let error = stream.synchronize().unwrap_err();
    assert_eq!((error.kind(), error.index()), (ErrorKind::Execution, Some(1)), "{error}");
    Ok(())
}
