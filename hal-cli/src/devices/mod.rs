//! `hal devices`.

mod text;

use std::process::ExitCode;

use hal_runtime::{DeviceHandle, DeviceInfo, Limits};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::unavailable::Unavailable;
use crate::{output, selectors};

#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  hal devices              # every device
  hal devices gpu          # the device that `gpu` opens
  hal devices acl          # an Ascend device, or the whole reason why there is none
  hal devices --json       # exact numbers")]
pub(crate) struct Options {
    #[command(flatten)]
    devices: selectors::Devices,
    /// Print JSON instead of a table.
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Report {
    devices: Vec<Device>,
    unavailable: Vec<Unavailable>,
}

#[derive(Serialize)]
struct Device {
    id: String,
    name: String,
    backend: String,
    kind: &'static str,
    driver: Option<String>,
    pci_address: Option<String>,
    uuid: Option<String>,
    /// The same number for the devices that are one piece of hardware.
    physical_device: usize,
    formats: Vec<&'static str>,
    fault_scope: &'static str,
    memory: Map<String, Value>,
    limits: Map<String, Value>,
    capabilities: Map<String, Value>,
}

pub(crate) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let named = options.devices.open()?;
    let listing = hal_runtime::devices();
    let hardware = listing.physical_devices();
    let describe = |device: &DeviceHandle| {
        // A selector can name a driver's second entry for a device, which the listing leaves out.
        let info = device.info();
        let is_same = |it: &&DeviceInfo| {
            it.backend == info.backend && it.index == info.duplicate_of.unwrap_or(info.index)
        };
        describe(device, hardware.iter().take_while(|same| !same.iter().any(is_same)).count())
    };
    let mut report = Report::default();
    if let Some(named) = named {
        report.devices.extend(named.iter().map(describe));
    } else {
        for info in &listing.devices {
            match hal_runtime::open(&info.id()) {
                Ok(device) => report.devices.push(describe(&device)),
                Err(error) => report.unavailable.push(Unavailable::device(info, &error)),
            }
        }
        for absent in &listing.unavailable {
            report.unavailable.push(Unavailable::backend(absent.backend.clone(), &absent.reason));
        }
    }
    if options.json {
        output::print_json(&report)?;
    } else {
        output::print(&text::render(&report))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn object<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Map<String, Value> {
    fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

fn describe(device: &DeviceHandle, physical_device: usize) -> Device {
    let (info, capabilities, memory) = (device.info(), device.capabilities(), device.memory());
    Device {
        id: info.id(),
        name: info.name.clone(),
        backend: info.backend.clone(),
        kind: info.kind.name(),
        driver: info.driver.clone(),
        pci_address: info.pci_address.clone(),
        uuid: info.uuid.map(|uuid| format!("{:032x}", u128::from_be_bytes(uuid))),
        physical_device,
        formats: device.formats().iter().map(|format| format.name()).collect(),
        fault_scope: capabilities.fault_scope.name(),
        memory: object([("total", json!(memory.total)), ("free", json!(memory.free))]),
        limits: limits(device.limits()),
        capabilities: object(
            capabilities.iter().map(|(feature, how)| (feature.name(), json!(how.name()))),
        ),
    }
}

fn limits(limits: &Limits) -> Map<String, Value> {
    macro_rules! fields {
        ($($field:ident)*) => { object([$((stringify!($field), json!(limits.$field))),*]) };
    }
    fields!(
        max_allocation max_binding alignment max_buffers max_value_bytes max_items max_groups
        max_group_size max_group_items max_shared_bytes subgroup_size queue_depth
    )
}
