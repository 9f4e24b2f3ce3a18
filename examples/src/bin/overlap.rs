//! Overlapping copies with compute: while one batch is squared, the next goes up and the one before
//! comes down. There are no events here, because each command waits for the buffers that it uses.
//!
//! Run it with a selector, or with none for `auto`.

use std::collections::VecDeque;

use hal_runtime::{Buffer, Grid, Result, StreamOptions};

const BATCHES: u32 = 8;
const BATCH_LEN: usize = 1 << 18;
/// One batch for each stream.
const IN_FLIGHT: usize = 3;

const SHADER: &str = "
@group(0) @binding(0) var<storage, read_write> data: array<u32>;

@compute @workgroup_size(64)
fn square(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&data) { data[id.x] *= data[id.x]; }
}";

fn main() -> anyhow::Result<()> {
    let device = hal_runtime::open(std::env::args().nth(1).as_deref().unwrap_or("auto"))?;
    let square = device.load(&hal_runtime::wgsl("square.wgsl", SHADER)?)?.kernel("square")?;
    let stream = |label| device.stream_with(&StreamOptions::new().label(label));
    let (up, compute, down) = (stream("up")?, stream("compute")?, stream("down")?);

    let mut in_flight = VecDeque::new();
    for batch in 1..=BATCHES {
        // Copies to and from pinned memory never make this thread wait.
        let pinned = device.alloc_pinned::<u32>(BATCH_LEN)?;
        pinned.write()?.fill(batch);
        let data = up.alloc(BATCH_LEN)?;
        up.copy(&pinned, &data)?;
        compute.launch(&square, Grid::items(BATCH_LEN), &data)?;
        down.copy(&data, &pinned)?;
        in_flight.push_back(pinned);

        if in_flight.len() == IN_FLIGHT {
            in_flight.pop_front().iter().try_for_each(report)?;
        }
    }
    Ok(in_flight.iter().try_for_each(report)?)
}

fn report(batch: &Buffer<u32>) -> Result<()> {
    // Reading waits for this batch's download, and for nothing later.
    let sum: u32 = batch.read()?.iter().sum();
    println!("mean square {}", f64::from(sum) / BATCH_LEN as f64);
    Ok(())
}
