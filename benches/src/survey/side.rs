//! The ways in which a shader is run.

use std::fmt;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use clap::ValueEnum;
use hal_core::{Backend, DeviceHandle, DeviceInfo, DeviceKind};
use hal_host::Host;
use hal_opencl::OpenCl;
use hal_wgpu::Wgpu;

use crate::baseline::{opencl, plain, wgpu};
use crate::layer::wgsl;
use crate::measure::{Absent, Trial};
use crate::shaders::{Data, Shader};
use crate::work::shader::{Checks, Timed, trial};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Side {
    /// Plain Rust loops on one thread.
    Rust,
    /// WGSL on the host, on one thread.
    #[value(name = "host-1")]
    Host1,
    /// WGSL on the host, on two threads.
    #[value(name = "host-2")]
    Host2,
    /// WGSL on the host, on all cores.
    Host,
    /// WGSL on raw wgpu and lavapipe.
    Lavapipe,
    /// WGSL through the layer, on wgpu and lavapipe.
    Wgpu,
    /// As `lavapipe`, with wgpu's checks off.
    LavapipeUnchecked,
    /// As `wgpu`, loaded as trusted code.
    WgpuTrusted,
    /// Hand-written OpenCL C on PoCL.
    Pocl,
    /// WGSL through the layer, on PoCL.
    PoclWgsl,
    /// Hand-written OpenCL C on Intel's CPU runtime.
    Intel,
    /// WGSL through the layer, on Intel's CPU runtime.
    IntelWgsl,
    /// The time to compile for `host`.
    HostBuild,
    /// The time to compile for `lavapipe`.
    LavapipeBuild,
    /// The time to compile for `wgpu`.
    WgpuBuild,
    /// The time to compile for `pocl`.
    PoclBuild,
    /// The time to compile for `pocl-wgsl`.
    PoclWgslBuild,
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

impl Side {
    fn timed(self) -> Timed {
        use Side::*;
        match self {
            HostBuild | LavapipeBuild | WgpuBuild | PoclBuild | PoclWgslBuild => Timed::Build,
            _ => Timed::Launch,
        }
    }

    fn checks(self) -> Checks {
        match self {
            Self::LavapipeUnchecked | Self::WgpuTrusted => Checks::Off,
            _ => Checks::On,
        }
    }

    /// Sets the variables that drivers read when the side's process starts.
    pub(super) fn configure(self, process: &mut Command, intel_vendors: &Path) {
        process.env_remove("LP_NUM_THREADS").env_remove("RAYON_NUM_THREADS");
        if self.timed() == Timed::Build {
            process.env("MESA_SHADER_CACHE_DISABLE", "true").env("POCL_KERNEL_CACHE", "0");
        }
        match self {
            Self::Host1 => process.env("RAYON_NUM_THREADS", "1"),
            Self::Host2 => process.env("RAYON_NUM_THREADS", "2"),
            Self::Intel | Self::IntelWgsl if intel_vendors.exists() => {
                process.env("OCL_ICD_VENDORS", intel_vendors)
            }
            _ => process,
        };
    }

    /// The side's trial, in a process that [`Self::configure`] has set up.
    pub(super) fn trial(self, shader: &'static Shader) -> Result<Trial> {
        let (timed, groups) = (self.timed(), shader.groups);
        let ours = |backend: &dyn Backend, index| {
            let (device, data) = (DeviceHandle::new(backend.open(index)?)?, Data::new(shader));
            let runner = wgsl::Bound::new(&device, shader, &data, self.checks())?;
            Ok(trial(timed, groups, data, runner))
        };
        let raw_opencl = |info: DeviceInfo| {
            let data = Data::new(shader);
            let runner = opencl::shader::Bound::new(&info, shader, &data)?;
            Ok(trial(timed, groups, data, runner))
        };
        let raw_wgpu = |info: DeviceInfo| {
            let data = Data::new(shader);
            let runner = wgpu::shader::Bound::new(&info, shader, &data, self.checks())?;
            Ok(trial(timed, groups, data, runner))
        };
        match self {
            Self::Rust => {
                let data = Data::new(shader);
                let runner = plain::Bound::new(shader, &data);
                Ok(trial(timed, groups, data, runner))
            }
            Self::Host2 if super::cores() < 2 => {
                Err(Absent("there is only one core".into()).into())
            }
            Self::Host1 | Self::Host2 | Self::Host | Self::HostBuild => ours(&Host, 0),
            Self::Lavapipe | Self::LavapipeUnchecked | Self::LavapipeBuild => raw_wgpu(lavapipe()?),
            Self::Wgpu | Self::WgpuTrusted | Self::WgpuBuild => ours(&Wgpu, lavapipe()?.index),
            Self::Pocl | Self::PoclBuild => raw_opencl(pocl()?),
            Self::PoclWgsl | Self::PoclWgslBuild => ours(&OpenCl, pocl()?.index),
            Self::Intel => raw_opencl(intel()?),
            Self::IntelWgsl => ours(&OpenCl, intel()?.index),
        }
    }

    /// The driver of a side that is a peer, for the page.
    pub(super) fn driver(self) -> Option<String> {
        match self {
            Self::Lavapipe => lavapipe().ok()?.driver,
            Self::Pocl => pocl().ok()?.driver,
            Self::Intel => intel().ok()?.driver,
            _ => None,
        }
    }
}

fn lavapipe() -> Result<DeviceInfo> {
    find(&Wgpu, "llvmpipe", "lavapipe")
}

fn pocl() -> Result<DeviceInfo> {
    find(&OpenCl, "Portable Computing Language", "PoCL")
}

fn intel() -> Result<DeviceInfo> {
    find(&OpenCl, "Intel(R) OpenCL", "Intel's CPU runtime")
}

/// The backend's device that runs on the CPU, with these words in its driver's name.
fn find(backend: &dyn Backend, words: &str, title: &str) -> Result<DeviceInfo> {
    let is_wanted = |info: &DeviceInfo| {
        info.kind == DeviceKind::Software
            && info.driver.as_ref().is_some_and(|driver| driver.contains(words))
    };
    let found = backend.devices().unwrap_or_default().into_iter().find(is_wanted);
    Ok(found.ok_or_else(|| Absent(format!("{title} was not found")))?)
}
