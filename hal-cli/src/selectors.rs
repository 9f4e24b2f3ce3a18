//! How a command line names devices: as plain words, or after `--device`.

use anyhow::Result;
use clap::ValueHint;
use hal_runtime::DeviceHandle;

/// For a subcommand that works on any number of devices.
#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Devices {
    /// Devices such as `host`, `gpu` or `opencl:1` [default: every device].
    #[arg(value_name = "DEVICE", value_hint = ValueHint::Other)]
    words: Vec<String>,
    /// Another way to name a device.
    #[arg(long, value_hint = ValueHint::Other)]
    device: Vec<String>,
}

impl Devices {
    pub(crate) fn selectors(&self) -> impl Iterator<Item = &String> {
        self.words.iter().chain(&self.device)
    }

    /// Opens each named device once. `None` if no device is named, which means all of them.
    pub(crate) fn open(&self) -> Result<Option<Vec<DeviceHandle>>> {
        let mut devices = Vec::new();
        for selector in self.selectors() {
            let device = hal_runtime::open(selector)?;
            if !devices.contains(&device) {
                devices.push(device);
            }
        }
        Ok((!devices.is_empty()).then_some(devices))
    }
}

/// For a subcommand that works on one device.
#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Device {
    /// A device such as `host`, `gpu` or `opencl:1`.
    #[arg(value_name = "DEVICE", value_hint = ValueHint::Other, conflicts_with = "device")]
    word: Option<String>,
    /// Another way to name the device.
    #[arg(long, default_value = "auto", value_hint = ValueHint::Other)]
    device: Option<String>,
}

impl Device {
    /// `None` only where a subcommand has removed the default.
    pub(crate) fn selector(&self) -> Option<&str> {
        self.word.as_deref().or(self.device.as_deref())
    }

    pub(crate) fn open(&self) -> Result<DeviceHandle> {
        Ok(hal_runtime::open(self.selector().unwrap_or("auto"))?)
    }
}
