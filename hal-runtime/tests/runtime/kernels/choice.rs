//! Which code each kernel gets.

use hal_runtime::ErrorKind::{Compile, InvalidArgument, NotFound, Unsupported};
use hal_runtime::host::{Host, Kernels};
use hal_runtime::{CodePath, DeviceHandle, Feature, Format, Grid, ModuleSource, Signature};

use super::mock::Mock;
use super::{load, refused, two_kernels};
use crate::child;

/// Each piece of tuned code leaves a mark of its own, so that a result shows which one ran.
fn rust_scale() -> Kernels {
    Kernels::new().with("scale", |mut call| {
        call.output::<f32>()?.fill(-1.0);
        Ok(())
    })
}

fn with_library(source: ModuleSource, backend: &str) -> ModuleSource {
    source.library(backend, "scale", |call| call.stream().fill(&call.buffer("out")?, -2.0f32))
}

fn run_scale(device: &DeviceHandle, source: &ModuleSource) -> (CodePath, f32) {
    let (scale, stream) = (load(device, source, "scale"), device.stream().unwrap());
    let (out, x) = (stream.zeros::<f32>(1).unwrap(), stream.upload(&[2.0f32]).unwrap());
    stream.launch(&scale, Grid::items(1), (&out, &x, 3.0f32)).unwrap();
    (scale.code_path(), stream.download(&out).unwrap()[0])
}

const DIALECT: &str = "
    var<storage, read_write> x: array<u32>;
    @compute @workgroup_size(GROUP_SIZE) fn a() { x[0] = 1u; }
    @compute @workgroup_size(GROUP_SIZE) fn b() { x[0] = 2u; }";

fn dialect() -> ModuleSource {
    let signatures = ["a", "b"].map(|name| Signature::new(name).read_write::<u32>("x"));
    ModuleSource::new("dialect", signatures).wgsl(DIALECT)
}

#[test]
fn each_kernel_takes_its_best_path_and_can_be_forced_to_another() {
    let mock = Mock::new();
    let (builds, device) = (mock.builds.clone(), mock.open());
    let source = with_library(two_kernels().code(rust_scale()), "MOCK");
    assert_eq!(
        device.code_paths(&source, "scale"),
        [CodePath::Library, CodePath::Native, CodePath::Wgsl, CodePath::Fallback]
    );
    assert_eq!(device.code_paths(&source, "count"), [CodePath::Wgsl, CodePath::Fallback]);
    assert_eq!(device.code_paths(&source, "absent"), []);
    assert!(builds.lock().unwrap().is_empty());

    assert_eq!(run_scale(&device, &source), (CodePath::Library, -2.0));
    assert_eq!(
        run_scale(&device, &source.clone().without(CodePath::Library)),
        (CodePath::Native, -1.0)
    );
    assert_eq!(*builds.lock().unwrap(), [["count"], ["scale"]]);
    assert_eq!(run_scale(&device, &source.clone().only(CodePath::Wgsl)), (CodePath::Wgsl, 6.0));
    assert_eq!(
        run_scale(&device, &source.clone().only(CodePath::Fallback)),
        (CodePath::Fallback, -1.0)
    );
    let portable = source.only(CodePath::Fallback).without(CodePath::Native);
    assert_eq!(run_scale(&device, &portable), (CodePath::Fallback, 6.0));
    assert_eq!(run_scale(&device, &with_library(two_kernels(), "other")), (CodePath::Wgsl, 6.0));
}

#[test]
fn a_kernel_without_a_path_is_refused_when_it_is_asked_for() {
    let source = two_kernels().code(rust_scale()).only(CodePath::Native);
    let module = Mock::new().open().load(&source).unwrap();
    assert_eq!(module.kernel("scale").unwrap().code_path(), CodePath::Native);
    refused(Unsupported, &["two.wgsl", "`count`", "native"], module.kernel("count"));
    refused(NotFound, &["count", "scale"], module.kernel("other"));

    let bare = Mock::bare().open();
    refused(
        Unsupported,
        &["fallback", "refuses"],
        bare.load(&two_kernels().without(CodePath::Fallback)),
    );
}

#[test]
fn a_module_that_asks_for_nothing_new_keeps_its_code_and_errors() {
    let (device, bare) = (Mock::new().open(), Mock::bare().open());
    refused(Unsupported, &["no code in the device's formats", "fallback"], bare.load(&dialect()));
    assert_eq!(load(&bare, &dialect().fallback(Host), "a").code_path(), CodePath::Fallback);

    let partial = dialect().code(Kernels::new().with("a", |_| Ok(())));
    refused(Compile, &["no function `b`"], device.load(&partial));
    let module = device.load(&partial.fallback(Host)).unwrap();
    assert_eq!(
        ["a", "b"].map(|name| module.kernel(name).unwrap().code_path()),
        [CodePath::Native, CodePath::Wgsl]
    );

    let mut prefers_wgsl = Mock::new();
    prefers_wgsl.properties.formats = vec![Format::WGSL, Format::RUST];
    let both = dialect().code(Kernels::new().with("a", |_| Ok(())).with("b", |_| Ok(())));
    assert_eq!(load(&prefers_wgsl.open(), &both, "a").code_path(), CodePath::Wgsl);

    let unicode = ModuleSource::new("m", [Signature::new("a").read::<u32>("é")]).wgsl(DIALECT);
    refused(InvalidArgument, &["not an identifier"], device.load(&unicode));
}

#[test]
fn only_missing_f16_moves_a_kernel_to_the_host() {
    let lacking = |lacks| Mock { lacks: Some(lacks), ..Mock::new() }.open();
    let device = lacking((Some("scale"), Feature::F16));
    assert_eq!(run_scale(&device, &two_kernels()), (CodePath::Fallback, 6.0));
    assert_eq!(load(&device, &two_kernels(), "count").code_path(), CodePath::Wgsl);
    let module = device.load(&two_kernels().without(CodePath::Fallback)).unwrap();
    refused(Unsupported, &["f16"], module.kernel("scale"));
    assert_eq!(
        run_scale(&lacking((None, Feature::F16)), &two_kernels()),
        (CodePath::Fallback, 6.0)
    );

    let error = refused(Unsupported, &["f64"], lacking((None, Feature::F64)).load(&two_kernels()));
    assert_eq!(error.feature(), Some(Feature::F64));
}

#[test]
fn whether_a_launch_is_unchecked_follows_the_code() {
    let device = Mock::new().open();
    let source = two_kernels().refine("scale", Signature::unchecked).code(rust_scale());
    let (tuned, stream) = (load(&device, &source, "scale"), device.stream().unwrap());
    let (out, x) = (stream.zeros::<f32>(1).unwrap(), stream.zeros::<f32>(1).unwrap());
    let launched = stream.launch(&tuned, Grid::items(1), (&out, &x, 1.0f32));
    refused(InvalidArgument, &["launch_unchecked"], launched);
    assert!(load(&Mock::bare().open(), &source, "scale").is_unchecked());
    assert_eq!(run_scale(&device, &source.without(CodePath::Native)), (CodePath::Wgsl, 6.0));
}

#[test]
fn mistakes_in_tuning_are_reported_at_the_load() {
    let device = Mock::new().open();
    let check = |words: &[&str], source| refused(InvalidArgument, words, device.load(&source));
    check(&["sclae"], two_kernels().code(Kernels::new().with("sclae", |_| Ok(()))));
    check(&["sclae"], two_kernels().library("other", "sclae", |_| Ok(())));
    check(&["sclae"], two_kernels().refine("sclae", |scale| scale));
    check(&["keep its name"], two_kernels().refine("scale", |_| Signature::new("other")));
    check(&["`x`", "output"], two_kernels().refine("scale", |scale| scale.write_only("x")));
    check(&["`factor`"], two_kernels().refine("scale", |scale| scale.optional_named("factor")));

    // SAFETY: the device does not run this format.
    let with_opencl = |name| unsafe { two_kernels().opencl_c_for(&[name], "") };
    check(&["sclae"], with_opencl("sclae"));
    // The promise was made for the signature as it stood.
    check(&["refined before"], with_opencl("scale").refine("scale", |scale| scale));
    check(&["refined before"], with_library(two_kernels(), "mock").refine("scale", |scale| scale));
    device.load(&with_opencl("scale").refine("count", |count| count)).unwrap();
}

#[test]
fn one_source_runs_on_every_backend_with_tuned_code_where_it_has_some() {
    const OPENCL_C: &str = "
        kernel void scale(global float *out, global const float *x, float factor, HAL_LAUNCH) {
            HAL_BEGIN(scale);
            if (HAL_INDEX(0) < HAL_LEN(out)) out[HAL_INDEX(0)] = -factor;
        }";
    if !child::is_child() {
        let run = |backend| child::expect_exit(&mut child::command(backend), 0);
        return child::backends().into_iter().for_each(run);
    }
    let device = hal_runtime::open("auto").unwrap();
    // SAFETY: the kernel checks its index against the length.
    let source = unsafe { two_kernels().code(rust_scale()).opencl_c_for(&["scale"], OPENCL_C) };
    let (tuned, portable) = match device.info().backend.as_str() {
        "host" => ((CodePath::Native, -1.0), CodePath::Wgsl),
        "opencl" => ((CodePath::Native, -3.0), CodePath::Wgsl),
        "wgpu" => ((CodePath::Wgsl, 6.0), CodePath::Wgsl),
        _ => ((CodePath::Fallback, -1.0), CodePath::Fallback),
    };
    assert_eq!(run_scale(&device, &source), tuned);
    assert_eq!(
        run_scale(&device, &two_kernels().only(CodePath::Fallback)),
        (CodePath::Fallback, 6.0)
    );

    let (count, stream) = (load(&device, &source, "count"), device.stream().unwrap());
    let total = stream.zeros::<u32>(1).unwrap();
    stream.launch(&count, Grid::items(5), &total).unwrap();
    assert_eq!((count.code_path(), stream.download(&total).unwrap()), (portable, vec![5]));
}
