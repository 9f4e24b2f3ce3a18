//! Finds the adapters, or says why there are none.

use hal_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use wgpu::{Adapter, Backends, DeviceType, Instance, InstanceDescriptor, InstanceFlags};

use crate::context::ready;
use crate::gate;

/// The first instance that found an adapter. It is never dropped, because drivers take badly to
/// being unloaded. One that found none is not kept, since the reason may pass.
static INSTANCE: Mutex<Option<Instance>> = Mutex::new(None);

/// The adapters that can compute, discrete GPUs first. The caller is inside the gate.
pub(crate) fn adapters() -> Result<Vec<Adapter>> {
    if Instance::enabled_backend_features().is_empty() {
        return Err(unavailable("wgpu has no native interface on this platform"));
    }
    let mut kept = INSTANCE.lock();
    let instance = kept.clone().unwrap_or_else(|| Instance::new(descriptor()));
    let found = ready(instance.enumerate_adapters(Backends::PRIMARY)).unwrap_or_default();
    if found.is_empty() {
        return Err(unavailable(why_none_was_found()));
    }
    if kept.replace(instance).is_none() {
        gate::EXIT.close_at_exit();
    }
    drop(kept);
    let (mut adapters, others): (Vec<_>, Vec<_>) = found.into_iter().partition(|adapter| {
        adapter.get_downlevel_capabilities().flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS)
    });
    if adapters.is_empty() {
        let names: Vec<_> = others.iter().map(|adapter| adapter.get_info().name).collect();
        return Err(unavailable(format!("none of the adapters {names:?} has compute shaders")));
    }
    adapters.sort_by_cached_key(|adapter| match adapter.get_info().device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu | DeviceType::VirtualGpu | DeviceType::Other => 1,
        DeviceType::Cpu => 2,
    });
    Ok(adapters)
}

fn descriptor() -> InstanceDescriptor {
    // wgpu's default flags load the validation layer in debug builds. They also check the counts of
    // indirect calls, which we do ourselves. Its checks of our calls do not depend on them.
    let descriptor = InstanceDescriptor {
        backends: Backends::PRIMARY,
        flags: InstanceFlags::empty(),
        ..InstanceDescriptor::new_without_display_handle()
    };
    descriptor.with_env()
}

fn why_none_was_found() -> String {
    let (chosen, built) = (descriptor().backends, Instance::enabled_backend_features());
    let usable = built & Backends::PRIMARY;
    if let Ok(only) = std::env::var("WGPU_BACKEND")
        && !chosen.intersects(usable)
    {
        let names: Vec<_> = usable.iter_names().map(|(name, _)| name.to_lowercase()).collect();
        return format!(
            "WGPU_BACKEND={only:?} names no interface that this backend runs on; unset it, or \
             choose {}",
            names.join(" or ")
        );
    }
    let vulkan = chosen.contains(Backends::VULKAN).then(vulkan::findings).flatten();
    let findings = vulkan.map_or_else(String::new, |findings| format!(": {findings}"));
    match std::env::var("WGPU_BACKEND") {
        Ok(only) if findings.is_empty() => {
            format!("no adapter was found with WGPU_BACKEND={only:?}; unset it")
        }
        Ok(only) => format!("no adapter was found with WGPU_BACKEND={only:?}{findings}"),
        Err(_) => format!("no Vulkan, Metal or Direct3D 12 adapter was found{findings}"),
    }
}

pub(crate) fn unavailable(reason: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unavailable, reason)
}

/// Elsewhere the system's own interface comes first, and needs no driver to be installed.
#[cfg(not(target_os = "linux"))]
mod vulkan {
    pub(super) fn findings() -> Option<String> {
        None
    }
}

/// wgpu only logs why Vulkan failed, so this asks again.
#[cfg(target_os = "linux")]
mod vulkan {
    use std::env;
    use std::error::Error;
    use std::path::PathBuf;

    use wgpu::hal::{self, Instance as _};

    pub(super) fn findings() -> Option<String> {
        let answer = answer();
        let setting = |variable| Some((variable, env::var_os(variable)?));
        let chosen = setting("VK_DRIVER_FILES").or_else(|| setting("VK_ICD_FILENAMES"));
        let (origin, places) = match &chosen {
            Some((variable, list)) => {
                (format!("{variable}={list:?}"), env::split_paths(list).collect())
            }
            None => ("the system".to_owned(), usual_folders()),
        };
        let drivers: Vec<_> = places.into_iter().flat_map(manifests).collect();
        Some(match (drivers.is_empty(), chosen) {
            (false, _) => format!("{origin} has the Vulkan drivers {drivers:?}, but {answer}"),
            (true, Some(_)) => format!("{origin} names no driver that exists, and {answer}"),
            (true, None) if std::fs::read_dir("/").is_err() => {
                format!("the folders of Vulkan's drivers cannot be read now, and {answer}")
            }
            (true, None) => format!(
                "no Vulkan driver is registered, and {answer}; install your GPU's driver, or on \
                 Debian the packages libvulkan1 and mesa-vulkan-drivers"
            ),
        })
    }

    fn answer() -> String {
        let descriptor = hal::InstanceDescriptor {
            name: "hal",
            flags: wgpu::InstanceFlags::empty(),
            memory_budget_thresholds: Default::default(),
            backend_options: Default::default(),
            telemetry: None,
            display: None,
        };
        // SAFETY: this loads the system's Vulkan loader, as wgpu itself has just done.
        let instance = match unsafe { hal::vulkan::Instance::init(&descriptor) } {
            Ok(instance) => instance,
            Err(error) => {
                let causes = std::iter::successors(Some(&error as &dyn Error), |&it| it.source());
                let causes: Vec<_> = causes.map(ToString::to_string).collect();
                return format!("the loader (libvulkan1) did not start: {}", causes.join(": "));
            }
        };
        // SAFETY: the instance is alive, and the call only reads.
        match unsafe { instance.shared_instance().raw_instance().enumerate_physical_devices() } {
            Ok(devices) if devices.is_empty() => "Vulkan lists no device".to_owned(),
            Ok(devices) => format!("wgpu can use none of Vulkan's {} devices", devices.len()),
            Err(code) => format!("vkEnumeratePhysicalDevices answered {code:?}"),
        }
    }

    /// Where the loader looks for drivers.
    fn usual_folders() -> Vec<PathBuf> {
        let home = PathBuf::from(env::var_os("HOME").unwrap_or_default());
        let or_usual = |variable, usual: PathBuf| env::var_os(variable).unwrap_or(usual.into());
        let lists = [
            or_usual("XDG_CONFIG_HOME", home.join(".config")),
            or_usual("XDG_CONFIG_DIRS", "/etc/xdg".into()),
            or_usual("XDG_DATA_HOME", home.join(".local/share")),
            or_usual("XDG_DATA_DIRS", "/usr/local/share:/usr/share".into()),
        ];
        let roots = lists.iter().flat_map(env::split_paths).chain(["/etc".into()]);
        roots.map(|root| root.join("vulkan/icd.d")).collect()
    }

    fn manifests(place: PathBuf) -> Vec<PathBuf> {
        let mut files: Vec<_> = match std::fs::read_dir(&place) {
            Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
            Err(_) => vec![place],
        };
        files.retain(|file| file.is_file());
        files.sort();
        files
    }
}
