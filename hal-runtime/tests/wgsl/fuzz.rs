//! Feeds mutants to the front end, the lowering, the OpenCL C printer and the host's generator.

use fastrand::Rng;
use hal_runtime::backend::ParamKind;
use hal_runtime::{
    Arg, DeviceHandle, Error, ErrorKind, Format, Grid, KernelHandle, ModuleSource, Result,
    Signature,
};
use hal_wgsl::front::{Shader, Variant};

use crate::campaign::{is_set, seeds};
use crate::check::{Mode, options};
use crate::generate::generate;
use crate::mutate::mutate;
use crate::print::print;

const SAMPLES: [&str; 2] =
    [include_str!("samples/math.wgsl"), include_str!("samples/subgroups.wgsl")];
const DIALECT: &str = include_str!("samples/dialect.wgsl");

pub(crate) fn run(count: u64) {
    let host = hal_runtime::open("host").unwrap();
    let options = options(&host, Mode::Racing);
    for text in SAMPLES.into_iter().chain([DIALECT]) {
        build(&host, text, text == DIALECT, false).unwrap();
    }
    let (mut failed, mut built, seeds) = (Vec::new(), 0, seeds(count));
    for seed in seeds.clone() {
        let mut rng = Rng::with_seed(seed);
        let mut text = match rng.usize(..10) {
            0 => DIALECT.into(),
            pick @ 1..5 => SAMPLES[pick % SAMPLES.len()].into(),
            _ => print(&generate(&mut rng, &options)),
        };
        let is_dialect = text == DIALECT;
        for _ in 0..[1, 1, 1, 2, 4][rng.usize(..5)] {
            text = mutate(&mut rng, &text);
        }
        if is_set("HAL_WGSL_PRINT") {
            println!("// seed {seed}\n{text}");
        }
        match build(&host, &text, is_dialect, rng.u32(..8) == 0) {
            Ok(()) => built += 1,
            Err(error) if is_refusal(&error) => {}
            Err(error) => {
                println!("mutant {seed}:\n{text}\n// {error}\n");
                failed.push(seed);
            }
        }
    }
    println!("mutants {seeds:?}: {built} were built, {} failed", failed.len());
    assert!(failed.is_empty(), "these mutants failed, and are printed above: {failed:?}");
    assert!(built >= (seeds.end - seeds.start) / 20, "too few mutants reach the generators");
}

/// Whether the error blames the source, and not the compiler.
fn is_refusal(error: &Error) -> bool {
    use ErrorKind::{Compile, InvalidArgument, NotFound, OutOfBounds, TooLarge, Unsupported};
    matches!(
        error.kind(),
        Compile | InvalidArgument | NotFound | OutOfBounds | TooLarge | Unsupported
    ) && !["panicked", "cannot build it"].iter().any(|words| error.to_string().contains(words))
}

fn build(host: &DeviceHandle, text: &str, is_dialect: bool, is_checked: bool) -> Result<()> {
    let (source, format) = if is_dialect {
        let signature = Signature::new("main").read::<f32>("x").read_write::<f32>("y");
        let signature = signature.value::<f32>("a").shared_memory();
        (ModuleSource::new("mutant.wgsl", [signature]).wgsl(text), Format::WGSL)
    } else {
        (hal_runtime::wgsl("mutant.wgsl", text)?, Format::STANDARD_WGSL)
    };
    let shader = Shader::new(&source, source.code_in(format).unwrap())?;
    let module = host.load(&source.clone().checked(is_checked))?;
    for signature in source.signatures() {
        let entry = shader.entry(signature, host.capabilities())?;
        let group_size = entry.fixed_group_size().unwrap_or([64, 1, 1]);
        let program = entry.lower(Variant { group_size, shared_bytes: 256 })?;
        match hal_wgsl::opencl::print(&program) {
            Err(error) if error.kind() != ErrorKind::Unsupported => return Err(error),
            _ => {}
        }
        let kernel = module.kernel(signature.name())?;
        if !["loop", "for", "while"].iter().any(|keyword| text.contains(keyword)) {
            launch(host, &kernel)?;
        }
    }
    Ok(())
}

/// Runs two groups on arbitrary bytes, and fails if an input or a byte beside a view changes.
fn launch(host: &DeviceHandle, kernel: &KernelHandle) -> Result<()> {
    const GUARD: usize = 256;
    let (stream, params) = (host.stream()?, kernel.signature().params());
    let mut buffers = Vec::new();
    for param in params {
        let size = match &param.kind {
            ParamKind::Buffer(buffer) => buffer.min_size + 21 * param.element.size(),
            _ => param.element.size(),
        };
        if size > 1 << 20 {
            return Ok(());
        }
        let bytes: Vec<u8> = (0..size + 2 * GUARD).map(|at| [1, 0, 0, 0, 0xc3][at % 5]).collect();
        let whole = stream.upload(&bytes)?;
        buffers.push((whole.slice(GUARD..GUARD + size)?, whole, bytes));
    }
    let args = params.iter().zip(&buffers).map(|(param, (view, _, bytes))| match param.kind {
        ParamKind::Buffer(_) => Arg::buffer(view),
        _ => Arg::bytes(&bytes[..view.len()]),
    });
    let shared_bytes = if kernel.signature().has_shared_memory() { 256 } else { 0 };
    stream.launch(kernel, Grid::groups(2).shared_bytes(shared_bytes), args.collect::<Vec<_>>())?;
    for (param, (view, whole, before)) in params.iter().zip(&buffers) {
        let mut after = stream.download(whole)?;
        if matches!(&param.kind, ParamKind::Buffer(buffer) if buffer.access.writes()) {
            after[GUARD..][..view.len()].copy_from_slice(&before[GUARD..][..view.len()]);
        }
        if after != *before {
            return Err(Error::new(
                ErrorKind::Execution,
                format!("a stray write at {}", param.name),
            ));
        }
    }
    Ok(())
}
