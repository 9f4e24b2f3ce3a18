//! A first program: `y += a * x` on any device. Run it with a selector, or with none for `auto`.

use hal_runtime::Grid;

const SHADER: &str = "
@group(0) @binding(0) var<storage> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> a: f32;

@compute @workgroup_size(64)
fn saxpy(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&y) {
        y[id.x] += a * x[id.x];
    }
}";

fn main() -> anyhow::Result<()> {
    // The kernel's arguments are the shader's bindings, in their order.
    let source = hal_runtime::wgsl("saxpy.wgsl", SHADER)?;
    let device = hal_runtime::open(std::env::args().nth(1).as_deref().unwrap_or("auto"))?;
    let saxpy = device.load(&source)?.kernel("saxpy")?;
    let (copies, compute) = (device.stream()?, device.stream()?);

    let x = copies.upload(&[1.0f32, 2.0, 3.0, 4.0])?;
    let y = copies.upload(&[10.0f32, 20.0, 30.0, 40.0])?;
    // The launch waits for the other stream's uploads by itself.
    compute.launch(&saxpy, Grid::items(y.len()), (&x, &y, 2.0f32))?;
    // This returns at once, and the memory outlives the launch.
    drop(x);

    println!("{}: {:?}", device.info().id(), compute.download(&y)?);
    Ok(())
}
