//! What a derived signature takes.

use hal_runtime::ErrorKind::{InvalidArgument, Misaligned, TooLarge};
use hal_runtime::host::Kernels;
use hal_runtime::{
    Arg, CodePath, Grid, KernelHandle, Pod, SlowPath, StreamHandle, Value, Zeroable,
};

use super::mock::Mock;
use super::{load, refused, two_kernels};

/// Stands for a user's own type of that many 16-bit parts, such as `half::f16`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Own<const N: usize>([u16; N]);

// SAFETY: it is an array of integers.
unsafe impl<const N: usize> Zeroable for Own<N> {}
// SAFETY: as for `Zeroable`.
unsafe impl<const N: usize> Pod for Own<N> {}

fn open(text: &str) -> (KernelHandle, StreamHandle) {
    let (device, source) = (Mock::new().open(), hal_runtime::wgsl("test.wgsl", text).unwrap());
    (load(&device, &source, source.signatures()[0].name()), device.stream().unwrap())
}

/// A kernel whose one binding is `data`, in that space and of that type.
fn taking(space: &str, of: &str) -> (KernelHandle, StreamHandle) {
    open(&format!(
        "enable f16;
         struct Particle {{ at: vec3f, id: u32 }}
         struct List {{ count: u32, weight: f32, items: array<f16> }}
         @group(0) @binding(0) var<{space}> data: {of};
         @compute @workgroup_size(1) fn main() {{ _ = &data; }}"
    ))
}

fn binds<T: Pod>(of: &str) -> bool {
    let (kernel, stream) = taking("storage, read_write", of);
    match stream.launch(&kernel, Grid::items(1), stream.zeros::<T>(48).unwrap()) {
        Ok(()) => true,
        Err(error) => {
            refused(InvalidArgument, &["`data`", "expected a buffer"], Err::<(), _>(error));
            false
        }
    }
}

#[test]
fn buffers_bind_by_their_scalars_and_sizes() {
    assert!(binds::<f32>("array<f32>") && binds::<[f32; 3]>("array<f32>"));
    assert!(binds::<u8>("array<f32>") && binds::<[u8; 4]>("array<u32>"));
    assert!(!binds::<u32>("array<f32>") && !binds::<f64>("array<f32>"));
    assert!(!binds::<Own<1>>("array<f32>") && !binds::<usize>("array<u32>"));
    assert!(binds::<f32>("array<vec4f>") && binds::<[f32; 4]>("array<vec4f>"));
    assert!(binds::<Own<8>>("array<vec4f>") && !binds::<[i32; 4]>("array<vec4f>"));
    assert!(binds::<[f32; 4]>("array<vec3f>") && !binds::<[f32; 3]>("array<vec3f>"));
    assert!(binds::<u32>("array<atomic<u32>>") && !binds::<i32>("array<atomic<u32>>"));
    assert!(binds::<u16>("array<f16>") && binds::<Own<1>>("array<vec2h>"));
    assert!(!binds::<f32>("array<f16>"));
    assert!(binds::<Own<8>>("array<Particle>") && !binds::<Own<6>>("array<Particle>"));
    assert!(binds::<u32>("List") && binds::<Own<7>>("List") && !binds::<i32>("List"));
}

#[test]
fn views_must_be_aligned_whole_and_large_enough() {
    let (list, stream) = taking("storage", "List");
    let halves = stream.zeros::<u16>(16).unwrap();
    let launch =
        |kernel, range| stream.launch(kernel, Grid::items(1), halves.slice(range).unwrap());
    launch(&list, 2..9).unwrap();
    refused(Misaligned, &["`data`"], launch(&list, 1..9));
    let error = refused(InvalidArgument, &["`data`", "at least"], launch(&list, 0..3));
    assert_eq!((error.index(), error.requested()), (Some(0), Some(6)));
    refused(InvalidArgument, &["`data`", "at least"], launch(&list, 0..0));

    let (vectors, stream) = taking("storage", "array<vec4f>");
    let floats = stream.zeros::<f32>(9).unwrap();
    let launch = |range| stream.launch(&vectors, Grid::items(1), floats.slice(range).unwrap());
    launch(1..9).unwrap();
    launch(0..0).unwrap();
    refused(Misaligned, &["`data`", "16 bytes"], launch(0..6));
}

#[test]
fn values_may_lack_or_add_trailing_padding() {
    let (kernel, stream) = open(
        "@group(0) @binding(0) var<uniform> v: vec3f;
         @group(0) @binding(1) var<uniform> n: u32;
         @group(0) @binding(2) var<storage, read_write> out: array<f32>;
         @compute @workgroup_size(1) fn main() { out[0] = v.x + v.y + v.z + f32(n); }",
    );
    let out = stream.zeros::<f32>(1).unwrap();
    let sum = |v: Arg, n: Arg| {
        stream.launch(&kernel, Grid::items(1), [v, n, Arg::buffer(&out)])?;
        stream.download(&out).map(|out| out[0])
    };
    assert_eq!(sum(Arg::value(&[1f32, 2.0, 3.0]), Arg::value(&[4u32, 9, 9, 9])).unwrap(), 10.0);
    assert_eq!(sum(Arg::value(&[1f32, 1.0, 1.0, 9.0]), Arg::bytes(&[2, 0, 0, 0])).unwrap(), 5.0);
    let v = Arg::value(&[0f32; 3]);
    refused(
        InvalidArgument,
        &["`v`", "has 8 bytes"],
        sum(Arg::value(&[0f32; 2]), Arg::value(&0u32)),
    );
    refused(InvalidArgument, &["`n`", "has 20 bytes"], sum(v, Arg::value(&[0u32; 5])));
    refused(InvalidArgument, &["`n`", "u32, found a value of i32"], sum(v, Arg::value(&0)));
    refused(InvalidArgument, &["`n`", "nothing"], sum(v, Arg::absent()));
}

#[test]
fn a_uniform_takes_a_value_or_a_buffer_whatever_its_size() {
    let (kernel, stream) = open(
        "@group(0) @binding(0) var<uniform> a: u32;
         @group(0) @binding(1) var<uniform> table: array<vec4u, 20>;
         @group(0) @binding(2) var<uniform> b: u32;
         @group(0) @binding(3) var<storage, read_write> out: u32;
         @compute @workgroup_size(1) fn main() { out = a * 100 + b * 10 + table[19].w; }",
    );
    let device = stream.device();
    let (out, table) = (stream.zeros::<u32>(1).unwrap(), [[3u32; 4]; 20]);
    let buffers = [&[4u32][..], &[6; 80], &[5]].map(|words| stream.upload(words).unwrap());
    let values = [Arg::value(&1u32), Arg::value(&table), Arg::value(&2u32)];
    kernel.prepare(Grid::items(1), (&buffers[0], values[1], 2u32, &out)).unwrap();
    for mask in (0..8).chain(0..8) {
        let is_buffer = |index: usize| mask & (1 << index) != 0;
        let arg =
            |index| if is_buffer(index) { Arg::buffer(&buffers[index]) } else { values[index] };
        stream.launch(&kernel, Grid::items(1), (arg(0), arg(1), arg(2), &out)).unwrap();
        let parts = [(0, 100, 400), (1, 3, 6), (2, 20, 50)];
        let sum = parts.map(|(index, value, buffer)| if is_buffer(index) { buffer } else { value });
        assert_eq!(stream.download(&out).unwrap(), [sum.iter().sum::<u32>()], "{mask:03b}");
    }
    assert_eq!(device.slow_path_count(SlowPath::LateCompilation), 2);
    assert_eq!(
        (device.slow_path_count(SlowPath::StagedArgument), device.staged_bytes()),
        (8, 2560)
    );

    let launched = stream.launch(&kernel, Grid::items(1), (1u32, [0u32; 4], 2u32, &out));
    assert_eq!(refused(InvalidArgument, &["`main`", "`table`"], launched).index(), Some(1));
    let empty = out.slice(..0).unwrap();
    let launched = stream.launch(&kernel, Grid::items(1), (&empty, Value(table), 2u32, &out));
    refused(InvalidArgument, &["`a`", "at least 4"], launched);
    let prepared = kernel.prepare(Grid::items(1), (1u32, [0u32; 4], 2u32, &out));
    refused(InvalidArgument, &["`main`", "`table`"], prepared);
}

#[test]
fn a_buffer_for_a_value_of_tuned_code_runs_the_wgsl() {
    let tuned = Kernels::new().with("scale", |mut call| {
        let (out, _) = (call.output::<f32>()?, call.input::<f32>()?);
        out.fill(-call.value::<[f32; 4]>()?[0]);
        Ok(())
    });
    let source = two_kernels().code(tuned);
    for device in [Mock::new().open(), Mock::bare().open()] {
        let (scale, stream) = (load(&device, &source, "scale"), device.stream().unwrap());
        let [out, x] = [0.0f32, 2.0].map(|value| stream.upload(&[value]).unwrap());
        stream.launch(&scale, Grid::items(1), (&out, &x, 3.0f32)).unwrap();
        assert_eq!(stream.download(&out).unwrap(), [-3.0]);
        stream.launch(&scale, Grid::items(1), (&out, &x, &x)).unwrap();
        assert_eq!(stream.download(&out).unwrap(), [4.0]);

        let forced = load(&device, &source.clone().without(CodePath::Wgsl), "scale");
        let launched = stream.launch(&forced, Grid::items(1), (&out, &x, &x));
        refused(InvalidArgument, &["`factor` must be a value"], launched);
    }
}

#[test]
fn names_may_be_unicode_and_the_code_may_fix_the_group_and_lower_the_limits() {
    let text = "
        @id(7) override größe: u32 = 1;
        @group(0) @binding(0) var<storage, read_write> 合計: atomic<u32>;
        @compute @workgroup_size(größe) fn zählen() { atomicAdd(&合計, 1u); }";
    let device = Mock::new().open();
    let source = hal_runtime::wgsl("test.wgsl", text).unwrap().constant("7", 6u32);
    let (kernel, stream) = (load(&device, &source, "zählen"), device.stream().unwrap());
    let total = stream.zeros::<u32>(1).unwrap();
    assert_eq!(kernel.fixed_group_size(), Some([6, 1, 1]));
    stream.launch(&kernel, Grid::groups(2), &total).unwrap();
    assert_eq!(stream.download(&total).unwrap(), [12]);
    let launched = stream.launch(&kernel, Grid::groups(2).group_size(8), &total);
    refused(InvalidArgument, &["group size is [6, 1, 1]"], launched);

    assert!(kernel.max_items() <= 1 << 32 && kernel.max_items() < device.limits().max_items);
    let error = refused(TooLarge, &[], stream.launch(&kernel, Grid::groups(1 << 31), &total));
    assert_eq!(error.limit(), Some(kernel.max_items()));
}

#[test]
fn bf16_does_not_bind_to_f16() {
    use hal_runtime::Element;
    use hal_runtime::backend::Scalar;
    use half::{bf16, f16};

    let (halves, words) = (Element::made_of(8, [Scalar::F16]), Element::made_of(4, [Scalar::U32]));
    assert!(Element::of::<f16>().fits(&halves) && Element::of::<[f16; 4]>().fits(&halves));
    assert!(!Element::of::<bf16>().fits(&halves) && !Element::of::<[bf16; 4]>().fits(&halves));
    // Kernels take bf16 as packed pairs.
    assert!(Element::of::<[bf16; 2]>().fits(&words));
}
