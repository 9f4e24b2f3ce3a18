//! Lists and opens adapters.

use std::sync::Arc;

use hal_core::{Backend, Device, DeviceInfo, Error, ErrorKind, Result};

use crate::context::ready;
use crate::device::WgpuDevice;
use crate::discovery::{adapters, unavailable};
use crate::gate;
use crate::properties::{BACKEND, USEFUL_FEATURES, device_info};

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
        let _call = gate::enter_to_open()?;
        let adapters = adapters()?.into_iter().enumerate();
        Ok(adapters.map(|(index, adapter)| device_info(index, &adapter.get_info())).collect())
    }

    fn open(&self, index: usize) -> Result<Arc<dyn Device>> {
        let _call = gate::enter_to_open()?;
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
