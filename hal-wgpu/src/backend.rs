//! Finds and opens adapters.

use std::sync::{Arc, LazyLock};

use hal_core::{Backend, Device, DeviceInfo, Error, ErrorKind, Result};
use wgpu::{Adapter, Backends, DeviceType, Instance, InstanceDescriptor, InstanceFlags};

use crate::context::ready;
use crate::device::WgpuDevice;
use crate::gate;
use crate::properties::{BACKEND, USEFUL_FEATURES, device_info};

/// Never dropped, because drivers take badly to being unloaded.
static INSTANCE: LazyLock<Option<Instance>> = LazyLock::new(|| {
    // wgpu's default flags load the validation layer in debug builds, and build a pipeline for
    // indirect calls, which we never make, in all. Its checks of our calls do not depend on them.
    let descriptor = InstanceDescriptor {
        backends: Backends::PRIMARY,
        flags: InstanceFlags::empty(),
        ..InstanceDescriptor::new_without_display_handle()
    };
    let is_supported = !Instance::enabled_backend_features().is_empty();
    let instance = is_supported.then(|| Instance::new(descriptor.with_env()));
    gate::EXIT.close_at_exit();
    instance
});

/// The backend of the devices that wgpu finds, discrete GPUs first.
///
/// ```
/// use hal_core::Backend;
///
/// match hal_wgpu::Wgpu.devices() {
///     Ok(devices) => devices.iter().for_each(|device| println!("{}", device.name)),
///     Err(reason) => println!("{reason}"),
/// }
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Wgpu;

impl Backend for Wgpu {
    fn name(&self) -> &str {
        BACKEND
    }

    fn aliases(&self) -> &[&str] {
        // An alias does not choose the native interface, so it is true only where there is one.
        if cfg!(any(windows, target_vendor = "apple")) {
            &["webgpu"]
        } else {
            &["webgpu", "vulkan"]
        }
    }

    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        let _call = gate::enter()?;
        let adapters = adapters()?.into_iter().enumerate();
        Ok(adapters.map(|(index, adapter)| device_info(index, &adapter.get_info())).collect())
    }

    fn open(&self, index: usize) -> Result<Arc<dyn Device>> {
        let _call = gate::enter()?;
        let adapters = adapters()?;
        let adapter = adapters.get(index).ok_or_else(|| {
            let message = format!("there is no wgpu:{index}; wgpu found {}", adapters.len());
            Error::new(ErrorKind::NotFound, message)
        })?;
        let request = adapter.request_device(&wgpu::DeviceDescriptor {
            label: Some("hal"),
            required_features: adapter.features() & USEFUL_FEATURES,
            required_limits: adapter.limits(),
            // The pool above us caches memory, so wgpu's allocator should hold little.
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        });
        let (device, queue) = (ready(request).ok_or_else(|| "no answer".to_owned()))
            .and_then(|opened| opened.map_err(|error| error.to_string()))
            .map_err(|why| unavailable(format!("wgpu:{index} did not open: {why}")))?;
        device.on_uncaptured_error(Arc::new(|error| tracing::error!(%error, "uncaptured")));
        Ok(Arc::new(WgpuDevice::new(index, device, queue)?))
    }
}

fn adapters() -> Result<Vec<Adapter>> {
    let found = INSTANCE.as_ref().and_then(|it| ready(it.enumerate_adapters(Backends::PRIMARY)));
    let mut adapters = found.unwrap_or_default();
    adapters.retain(|adapter| {
        adapter.get_downlevel_capabilities().flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS)
    });
    adapters.sort_by_cached_key(|adapter| match adapter.get_info().device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu | DeviceType::VirtualGpu | DeviceType::Other => 1,
        DeviceType::Cpu => 2,
    });
    if adapters.is_empty() {
        if let Ok(only) = std::env::var("WGPU_BACKEND") {
            return Err(unavailable(format!(
                "no adapter was found with WGPU_BACKEND={only:?}; unset it, or install that driver"
            )));
        }
        return Err(unavailable(
            "no Vulkan, Metal or Direct3D 12 adapter was found; install your GPU's driver, or \
             on Debian the packages libvulkan1 and mesa-vulkan-drivers",
        ));
    }
    Ok(adapters)
}

fn unavailable(reason: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unavailable, reason)
}
