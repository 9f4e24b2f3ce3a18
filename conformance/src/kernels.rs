//! The module that the cases launch, as `docs/suite-kernels.md` specifies it.

use hal_core::{Access, CodePath, DeviceHandle, Format, ModuleSource, Result, Signature, bytemuck};
use hal_host::{Call, Host, Kernels};

use crate::options::Options;

/// The value of `FACTOR` unless a case sets another.
pub(crate) const FACTOR: u32 = 3;

/// The suite's module, made to run on `path`, unless there is no such code for the device. It declares
/// only the kernels that are `wanted`.
pub(crate) fn source_for(
    device: &DeviceHandle,
    options: &Options,
    path: CodePath,
    wanted: impl Fn(&str) -> bool,
) -> Option<ModuleSource> {
    let source =
        ModuleSource::new("suite", signatures().into_iter().filter(|it| wanted(it.name())))
            .constant("FACTOR", FACTOR)
            .variable("counter", &[0u32; 4]);
    let wgsl = include_str!("../kernels/suite.wgsl");
    let supplied = options.kernels.iter().cloned();
    let source = match path {
        CodePath::Native => with_own_code(source, device, options)?,
        CodePath::Wgsl => supplied
            .filter(|code| is_wgsl(code.format()))
            .fold(source.wgsl(wgsl), ModuleSource::code),
        _ => source.wgsl(wgsl),
    };
    let source = forcing(source, path);
    let can_run = |kernel: &Signature| !device.code_paths(&source, kernel.name()).is_empty();
    (path != CodePath::Fallback || source.signatures().iter().all(can_run)).then_some(source)
}

fn with_own_code(
    source: ModuleSource,
    device: &DeviceHandle,
    options: &Options,
) -> Option<ModuleSource> {
    // SAFETY: every kernel in that file checks each index against its buffer's length.
    let source =
        unsafe { source.code(rust_kernels()).opencl_c(include_str!("../kernels/suite.cl")) };
    let supplied = options.kernels.iter().filter(|code| !is_wgsl(code.format()));
    let source = supplied.cloned().fold(source, ModuleSource::code);
    if device.formats().iter().any(|format| source.code_in(*format).is_some()) {
        return Some(source);
    }
    let format = *device.formats().iter().find(|format| !is_wgsl(**format))?;
    let bundled =
        is_emulator(device).then_some(&include_bytes!("../kernels/suite.acl-emulator")[..]);
    // SAFETY: the caller of `Options::binary` vouched for theirs, and the emulator checks every
    // access of its built-in kernels.
    Some(unsafe { source.unchecked_code(format, options.binary.as_deref().or(bundled)?) })
}

/// Makes a module, which has code for one code path only, run on that code path.
pub(crate) fn forcing(source: ModuleSource, path: CodePath) -> ModuleSource {
    if path == CodePath::Fallback { source.fallback(Host).only(path) } else { source }
}

pub(crate) fn is_wgsl(format: Format) -> bool {
    matches!(format, Format::WGSL | Format::STANDARD_WGSL)
}

/// Whether the device's first format is the ACL emulator's list of built-in kernels.
pub(crate) fn is_emulator(device: &DeviceHandle) -> bool {
    device.formats().first() == Some(&Format::ASCEND_BINARY)
        && device.info().name.to_lowercase().contains("emulator")
}

fn signatures() -> [Signature; 14] {
    let updating = |name| Signature::new(name).read_write::<u32>("data");
    let producing = |name| Signature::new(name).write::<u32>("out");
    let binary = |name| producing(name).read::<u32>("a").read::<u32>("b").optional();
    [
        updating("add_one"),
        Signature::new("saxpy").read::<f32>("x").read_write::<f32>("y").value::<f32>("a"),
        binary("combine").value::<u32>("k").in_place("out", "a"),
        binary("lengths"),
        (producing("echo_values").value::<u32>("a").value::<f32>("b").value::<i32>("c"))
            .value::<[u32; 61]>("table"),
        producing("coordinates"),
        producing("group_ids"),
        producing("group_sum").read::<u32>("data").shared_memory(),
        updating("churn").value::<u32>("rounds"),
        producing("tally").variable::<u32>("counter", Access::ReadWrite),
        updating("scale"),
        Signature::new("probe_floats").write::<f32>("out").read::<f32>("x"),
        updating("touch_last"),
        Signature::new("turn_triples").read_write::<[u32; 3]>("data"),
    ]
}

/// What `churn` makes of one element.
pub(crate) fn churned(value: u32, rounds: u32) -> u32 {
    (0..rounds).fold(value, |state, _| state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223))
}

fn rust_kernels() -> Kernels {
    Kernels::new()
        .with("add_one", |mut call| {
            items_of::<u32>(&mut call)?.iter_mut().for_each(|x| *x = x.wrapping_add(1));
            Ok(())
        })
        .with("saxpy", |mut call| {
            let (x, y, a) =
                (call.input::<f32>()?, items_of::<f32>(&mut call)?, call.value::<f32>()?);
            y.iter_mut().zip(x).for_each(|(y, x)| *y += a * x);
            Ok(())
        })
        .with("combine", combine)
        .with("lengths", |mut call| {
            let (out, a, b) = (call.output::<u32>()?, call.input::<u32>()?, call.input::<u32>()?);
            let lengths = [out.len(), a.len(), b.len()].map(|len| len as u32);
            out.first_chunk_mut().into_iter().for_each(|first| *first = lengths);
            Ok(())
        })
        .with("echo_values", |mut call| {
            let out = items_of::<u32>(&mut call)?;
            let head = [call.value()?, call.value::<f32>()?.to_bits(), call.value::<i32>()? as u32];
            let words = head.into_iter().chain(call.value::<[u32; 61]>()?);
            out.iter_mut().zip(words).for_each(|(out, word)| *out = word);
            Ok(())
        })
        .with("coordinates", |mut call| {
            let [nx, ny, nz] = call.items();
            for (i, out) in call.output::<u32>()?.iter_mut().take(nx * ny * nz).enumerate() {
                *out = (i % nx + ((i / nx % ny) << 10) + ((i / nx / ny) << 20)) as u32;
            }
            Ok(())
        })
        .with("group_ids", |mut call| {
            let [size, ..] = call.group_size();
            for (i, out) in items_of::<u32>(&mut call)?.iter_mut().enumerate() {
                *out = (1024 * (i / size) + i % size) as u32;
            }
            Ok(())
        })
        .with("group_sum", group_sum)
        .with("churn", |mut call| {
            let (data, rounds) = (items_of::<u32>(&mut call)?, call.value()?);
            data.iter_mut().for_each(|x| *x = churned(*x, rounds));
            Ok(())
        })
        .with("tally", |mut call| {
            if let ([out, ..], [counter, ..]) = (call.output::<u32>()?, call.output::<u32>()?) {
                *counter = counter.wrapping_add(1);
                *out = *counter;
            }
            Ok(())
        })
        .with("scale", |mut call| {
            let factor = call.constant("FACTOR")?;
            items_of::<u32>(&mut call)?.iter_mut().for_each(|x| *x = x.wrapping_mul(factor));
            Ok(())
        })
        .with("probe_floats", |mut call| {
            let (out, x) = (call.output::<f32>()?, call.input::<f32>()?);
            for (i, pair) in out.chunks_exact_mut(2).take(call.items()[0].min(x.len())).enumerate()
            {
                pair.copy_from_slice(&[x[i].is_nan().into(), x[i] + x[(i + 1) % x.len()]]);
            }
            Ok(())
        })
        .with("touch_last", |mut call| {
            call.output::<u32>()?.last_mut().into_iter().for_each(|x| *x = x.wrapping_add(1));
            Ok(())
        })
        .with("turn_triples", |mut call| {
            items_of::<[u32; 3]>(&mut call)?.iter_mut().for_each(|triple| triple.rotate_left(1));
            Ok(())
        })
}

/// The elements of the next output that have an item.
fn items_of<'a, T: bytemuck::Pod>(call: &mut Call<'a>) -> Result<&'a mut [T]> {
    let elements = call.output::<T>()?;
    let count = elements.len().min(call.items()[0]);
    Ok(&mut elements[..count])
}

fn combine(mut call: Call<'_>) -> Result<()> {
    let (out, a) = (items_of::<u32>(&mut call)?, call.input_unless_in_place::<u32>()?);
    let (b, k) = (call.input::<u32>()?, call.value()?);
    for (i, out) in out.iter_mut().take(a.map_or(usize::MAX, <[u32]>::len)).enumerate() {
        *out = a.map_or(*out, |a| a[i]).wrapping_mul(k).wrapping_add(*b.get(i).unwrap_or(&0));
    }
    Ok(())
}

fn group_sum(mut call: Call<'_>) -> Result<()> {
    let (out, data) = (call.output::<u32>()?, call.input::<u32>()?);
    let (size, data) = (call.group_size()[0], &data[..data.len().min(call.items()[0])]);
    // As on a device, a group adds up only the terms that fit in its shared memory.
    let room = size.min(call.shared_bytes() / 4);
    for (group, out) in out.iter_mut().take(call.groups()[0]).enumerate() {
        *out = data.iter().skip(group * size).take(room).fold(0, |sum, x| x.wrapping_add(sum));
    }
    Ok(())
}
