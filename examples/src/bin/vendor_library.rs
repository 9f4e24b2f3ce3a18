//! A vendor's library stands in for one kernel on one backend: CLBlast for a matrix product on
//! OpenCL. The launch is the same everywhere. Run it with a selector, or with none for `auto`.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use hal_runtime::opencl::enqueue_native;
use hal_runtime::{Access, Error, ErrorKind, Grid, LibraryCall, Result};
use libloading::Library;

const SHADER: &str = "
@group(0) @binding(0) var<storage, read_write> out: array<f32>;
@group(0) @binding(1) var<storage> a: array<f32>;
@group(0) @binding(2) var<storage> b: array<f32>;
@group(0) @binding(3) var<uniform> n: u32;

@compute @workgroup_size(16, 4)
fn matmul(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= n || id.y >= n { return; }
    var sum = 0.0;
    for (var k = 0u; k < n; k++) { sum += a[id.y * n + k] * b[k * n + id.x]; }
    out[id.y * n + id.x] = sum;
}";

type Handle = *mut c_void;

/// `CLBlastSgemm`. Each matrix is a `cl_mem`, an offset in elements, and a row length.
#[rustfmt::skip]
type Sgemm = unsafe extern "C" fn(
    c_int, c_int, c_int, usize, usize, usize,
    f32, Handle, usize, usize, Handle, usize, usize,
    f32, Handle, usize, usize,
    *mut Handle, *mut Handle,
) -> c_int;

fn main() -> anyhow::Result<()> {
    let mut source = hal_runtime::wgsl("matmul.wgsl", SHADER)?;
    match load_clblast() {
        Ok(sgemm) => source = source.library("opencl", "matmul", move |call| multiply(sgemm, call)),
        Err(error) => eprintln!("OpenCL runs the shader too, since CLBlast did not load: {error}"),
    }

    let device = hal_runtime::open(std::env::args().nth(1).as_deref().unwrap_or("auto"))?;
    let (matmul, stream) = (device.load(&source)?.kernel("matmul")?, device.stream()?);
    let (a, b) = stream.upload(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0])?.split_at(4)?;
    // CLBlast scales the old contents by 0, which would keep a NaN.
    let out = stream.zeros::<f32>(4)?;
    stream.launch(&matmul, Grid::items_2d(2, 2), (&out, &a, &b, 2u32))?;
    println!("{}: {:?}", matmul.code_path(), stream.download(&out)?);
    Ok(())
}

fn load_clblast() -> Result<Sgemm, libloading::Error> {
    // SAFETY: CLBlast's initialisers are harmless.
    let open = |name| unsafe { Library::new(name) };
    let library = open("libclblast.so.1".into())
        .or_else(|_| open(libloading::library_filename("clblast")))?;
    // SAFETY: this is the function's type, and the library is never unloaded.
    Ok(*unsafe { Box::leak(Box::new(library)).get(b"CLBlastSgemm") }?)
}

fn multiply(sgemm: Sgemm, call: &LibraryCall) -> Result<()> {
    const ROW_MAJOR: c_int = 101;
    const AS_IS: c_int = 111;
    let n = call.value::<u32>("n")? as usize;
    // A library checks no bounds for us, so a buffer that is too short must fail here.
    let matrix = |name| call.buffer::<f32>(name)?.slice(..n * n);
    let (out, a, b) = (matrix("out")?, matrix("a")?, matrix("b")?);
    let uses = [out.used_as(Access::ReadWrite), a.used_as(Access::Read), b.used_as(Access::Read)];
    // SAFETY: CLBlast queues on the given queue, and touches the three matrices as declared.
    unsafe {
        enqueue_native(call.stream(), &uses, |work| {
            let (out, a, b) = (work.buffer(0)?, work.buffer(1)?, work.buffer(2)?);
            let [out_at, a_at, b_at] = [out, a, b].map(|matrix| matrix.offset() / size_of::<f32>());
            #[rustfmt::skip]
            let status = sgemm(
                ROW_MAJOR, AS_IS, AS_IS, n, n, n,
                1.0, a.mem(), a_at, n, b.mem(), b_at, n,
                0.0, out.mem(), out_at, n,
                &mut work.queue(), null_mut(),
            );
            let failure = || Error::new(ErrorKind::Driver, format!("CLBlast answered {status}"));
            (status == 0).then_some(()).ok_or_else(failure)
        })
    }
}
