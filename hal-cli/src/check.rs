//! `hal check`.

use std::process::ExitCode;

use hal_runtime::{Capabilities, CodePath, DeviceHandle, ModuleSource, Support};
use hal_wgsl::front::{BindingInfo, EntryInfo, OverrideInfo, Space, Variant};

use crate::shader::{self, ShaderFile};
use crate::table::{self, Row, size};
use crate::{output, selectors};

#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  hal check saxpy.wgsl              # opens no driver
  hal check saxpy.wgsl wgpu         # also builds it on that device
  hal check saxpy.wgsl --constant WIDTH=256 --opencl-c")]
#[command(mut_arg("word", |word| word.help("Also build it on this device, such as `gpu`")))]
#[command(mut_arg("device", |device| device.default_value(None)))]
pub(crate) struct Options {
    #[command(flatten)]
    shader: shader::Options,
    #[command(flatten)]
    device: selectors::Device,
    /// Print the generated OpenCL C.
    #[arg(long)]
    opencl_c: bool,
    /// Print the compiler's IR.
    #[arg(long)]
    ir: bool,
}

pub(crate) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let file = ShaderFile::read(&options.shader)?;
    let device = options.device.selector().map(hal_runtime::open).transpose()?;
    let mut status = ExitCode::SUCCESS;
    let mut separator = "";
    for entry in &file.entries {
        let is_unset =
            |it: &&OverrideInfo| !it.has_default && !file.constants.contains_key(&it.name);
        let unset: Vec<_> = entry.overrides.iter().filter(is_unset).map(|it| &it.name).collect();
        for name in &unset {
            output::complain(format_args!(
                "note: `{}` is checked with `{name}` set to 1; use --constant {name}=VALUE",
                entry.name
            ));
        }
        let checked = file.source(entry).and_then(|source| {
            let source = unset.iter().fold(source, |source, name| source.constant(name, 1u32));
            check(entry, &source, device.as_ref(), options)
        });
        match checked {
            Ok(text) => {
                output::print(&format!("{separator}{text}"))?;
                separator = "\n";
            }
            Err(error) => {
                output::complain(format_args!("error: {error}"));
                status = ExitCode::FAILURE;
            }
        }
    }
    Ok(status)
}

/// What to print for the only kernel of `source`.
fn check(
    entry: &EntryInfo,
    source: &ModuleSource,
    device: Option<&DeviceHandle>,
    options: &Options,
) -> hal_runtime::Result<String> {
    let kernel = shader::parse(source)?.entry(&source.signatures()[0], &every_feature())?;
    let group_size = kernel.fixed_group_size().expect("standard WGSL fixes its group size");
    // Lowering is what finds a divergent barrier.
    let program = kernel.lower(Variant { group_size, shared_bytes: 0 })?;

    let [x, y, z] = group_size;
    let mut text = format!("{}: groups of {x} x {y} x {z}", entry.name);
    if let Some(device) = device {
        let id = device.info().id();
        text += &match device.load(source)?.kernel(&entry.name)?.code_path() {
            CodePath::Fallback => format!("; for {id} it runs on the host, with staged arguments"),
            _ => format!("; it builds on {id}"),
        };
    }
    let rows =
        entry.bindings.iter().map(binding_row).chain(entry.overrides.iter().map(override_row));
    text += &format!("\n{}", table::render(rows));
    if options.ir {
        text += &format!(
            "\n{}\n",
            hal_wgsl::front::compiling(kernel.source_size(), || Ok(program.to_string()))?
                .trim_end()
        );
    }
    if options.opencl_c {
        text += &format!("\n{}\n", hal_wgsl::opencl::print(&program)?.trim_end());
    }
    Ok(text)
}

fn every_feature() -> Capabilities {
    let mut all = Capabilities::default();
    Capabilities::default().iter().for_each(|(feature, _)| all.set(feature, Support::Native));
    all
}

fn binding_row(binding: &BindingInfo) -> Row {
    let kind = match (binding.space, binding.is_written) {
        (Space::Storage, true) => "read_write",
        (Space::Storage, false) => "read",
        (Space::Immediate, _) => "immediate",
        _ => "uniform",
    };
    let size = match (binding.fixed_size, binding.stride) {
        (fixed, None) => size(fixed.into()),
        (0, Some(stride)) => format!("{} per element", size(stride.into())),
        (fixed, Some(stride)) => {
            format!("{} + {} per element", size(fixed.into()), size(stride.into()))
        }
    };
    let place =
        binding.place.map(|(group, binding)| format!("@group({group}) @binding({binding})"));
    let name = format!("{}: {}", binding.name, binding.wgsl_type);
    vec![format!("  {kind}"), name, size, place.unwrap_or_default()]
}

fn override_row(declared: &OverrideInfo) -> Row {
    vec![
        "  override".to_owned(),
        format!("{}: {}", declared.name, declared.scalar.name()),
        if declared.has_default { "optional" } else { "required" }.to_owned(),
        declared.id.map(|id| format!("@id({id})")).unwrap_or_default(),
    ]
}
