//! Which code a kernel gets. Each code path writes another mark, so the result shows which one ran.

use anyhow::Result;
use hal_core::{Backend, CodePath, ErrorKind, Format, Grid, ModuleHandle, ModuleSource, SlowPath};
use hal_host::Host;

use crate::case::cases;
use crate::generated::{Dialect, with_own_marks};
use crate::support::{Arena, Context, expect_eq, expect_error, skip};

cases! { "choice";
    best_path_for_each_kernel: CodePaths;
    forced_paths: ForcedPaths;
    refused_paths: ForcedPaths;
    host_only_if_asked_and_never_hidden: ForcedPaths, CodePaths;
}

/// The first has every code path, the second has no library, and the third has only WGSL.
const KERNELS: [&str; 3] = ["mark0", "mark1", "mark2"];
const WGSL_MARK: u32 = 7;
const LIBRARY_MARK: u32 = 9;

fn shader() -> Result<ModuleSource> {
    let entry =
        |name| format!("@compute @workgroup_size(1) fn {name}() {{ out[0] = {WGSL_MARK}; }}");
    let entries = KERNELS.map(entry).join("\n");
    let text =
        format!("@group(0) @binding(0) var<storage, read_write> out: array<u32>;\n{entries}");
    let source = hal_wgsl::module("marks.wgsl", &text)?;
    Ok(KERNELS.iter().fold(source, |source, name| source.refine(name, |it| it.write_only("out"))))
}

/// The module with all its code, and the code paths that each kernel should have, best first.
fn marks(cx: &Context) -> Result<(ModuleSource, [Vec<CodePath>; 3])> {
    let backend = &cx.device.info().backend;
    let mut source = shader()?.fallback(Host).library(backend, KERNELS[0], |call| {
        call.stream().fill(&call.buffer::<u32>("out")?, LIBRARY_MARK)
    });
    let own = Dialect::of(&cx.device, &cx.options, CodePath::Native);
    if let Some(dialect) = own {
        source = with_own_marks(source, dialect, 2);
    }
    let compiles = cx.device.formats().contains(&Format::STANDARD_WGSL);
    let mut portable = cx.code_paths();
    portable.retain(|&path| path == CodePath::Fallback || (path == CodePath::Wgsl && compiles));
    if portable.is_empty() {
        return skip("neither the device nor the host compiles WGSL");
    }
    let tuned: Vec<_> = own.map(|_| CodePath::Native).into_iter().chain(portable.clone()).collect();
    Ok((source, [[&[CodePath::Library], &tuned[..]].concat(), tuned, portable]))
}

/// Checks that a kernel says that it runs on `path` and does so, or else that it has none.
fn expect_path(module: &ModuleHandle, number: usize, path: Option<CodePath>) -> Result<()> {
    let (name, device) = (KERNELS[number], module.device());
    let Some(path) = path else {
        return expect_error(name, ErrorKind::Unsupported, module.kernel(name)).map(drop);
    };
    let (kernel, mut out) = (module.kernel(name)?, Arena::new(device, 4)?);
    expect_eq(format_args!("the code path of `{name}`"), path, kernel.code_path())?;
    let fallbacks = device.slow_path_count(SlowPath::Fallback);
    device.stream()?.launch(&kernel, Grid::groups(1), out.all::<u32>()?)?;
    let counted = device.slow_path_count(SlowPath::Fallback) - fallbacks;
    expect_eq("the fallbacks that were counted", u64::from(path == CodePath::Fallback), counted)?;
    let mark = match path {
        CodePath::Library => LIBRARY_MARK,
        CodePath::Native => number as u32,
        // The fallback host too prefers what the module has for it.
        CodePath::Fallback if number == 0 && device.info().backend == Host.name() => LIBRARY_MARK,
        CodePath::Fallback if number < 2 && device.formats().contains(&Format::RUST) => {
            number as u32
        }
        _ => WGSL_MARK,
    };
    out.expect(0, &[mark]);
    out.check(format_args!("the mark of `{name}` on the {path} code path"))
}

fn best_path_for_each_kernel(cx: &Context) -> Result<()> {
    let (source, paths) = marks(cx)?;
    let module = cx.device.load(&source)?;
    for (number, (name, paths)) in KERNELS.into_iter().zip(paths).enumerate() {
        expect_eq(
            format_args!("the code paths of `{name}`"),
            &paths,
            &cx.device.code_paths(&source, name),
        )?;
        expect_path(&module, number, Some(paths[0]))?;
    }
    Ok(())
}

fn forced_paths(cx: &Context) -> Result<()> {
    let (source, paths) = marks(cx)?;
    for path in [CodePath::Library, CodePath::Native, CodePath::Wgsl, CodePath::Fallback] {
        let module = cx.device.load(&source.clone().only(path));
        if !paths[0].contains(&path) {
            expect_error(
                format_args!("forcing the {path} code path"),
                ErrorKind::Unsupported,
                module,
            )?;
            continue;
        }
        let module = module?;
        for (number, paths) in paths.iter().enumerate() {
            expect_path(&module, number, paths.contains(&path).then_some(path))?;
        }
    }
    Ok(())
}

fn refused_paths(cx: &Context) -> Result<()> {
    let (source, paths) = marks(cx)?;
    let module = cx.device.load(&source.clone().without(CodePath::Fallback))?;
    for (number, paths) in paths.iter().enumerate() {
        expect_path(&module, number, Some(paths[0]).filter(|&best| best != CodePath::Fallback))?;
    }
    let portable = cx.device.load(&source.without(CodePath::Library).without(CodePath::Native))?;
    match paths[2][0] {
        CodePath::Wgsl => {
            (0..3).try_for_each(|number| expect_path(&portable, number, Some(CodePath::Wgsl)))
        }
        path => expect_path(&portable, 2, Some(path)),
    }
}

fn host_only_if_asked_and_never_hidden(cx: &Context) -> Result<()> {
    if !cx.code_paths().contains(&CodePath::Fallback) {
        return skip("the host compiles no WGSL here");
    }
    let (device, source) = (cx.fresh()?, shader()?.only(CodePath::Fallback));
    expect_error("a module with no fallback", ErrorKind::Unsupported, device.load(&source))?;
    let module = device.load(&source.fallback(Host))?;
    expect_path(&module, 2, Some(CodePath::Fallback))?;

    let (kernel, out) = (module.kernel(KERNELS[2])?, Arena::new(&device, 4)?);
    device.set_strict(true);
    let launch = device.stream()?.launch(&kernel, Grid::groups(1), out.all::<u32>()?);
    device.set_strict(false);
    expect_eq("whether strict mode refuses the host", true, launch.is_err())?;
    out.check("a refused launch")
}
