//! Burn's device, from a selector.

use burn::tensor::Device;
use burn::tensor::wgpu::WgpuSetup;
use hal_runtime::{DeviceHandle, Error, ErrorKind, Result};
use parking_lot::Mutex;

use crate::Setup;
use crate::instance::Adapter;

/// CubeCL measures the speed of memory with a loop that walks over the largest binding. Lavapipe
/// silently ends that loop early at its own limit of 128 MiB, which the layer reports as a failure.
const LAVAPIPE_BINDING: u64 = 64 << 20;

/// A device for Burn that computes on what the [selector](hal_runtime#selectors) opens.
///
/// Selectors that open the same device give the same one here, so their tensors can be mixed.
/// Once that device is lost, the next call makes a new one.
///
/// ```no_run
/// let device = wgpu_on_hal::burn_device("auto")?;
/// let ones = burn::tensor::Tensor::<2>::ones([2, 3], &device);
/// println!("{}", ones.sum());
/// # Ok::<(), wgpu_on_hal::hal_runtime::Error>(())
/// ```
pub fn burn_device(selector: &str) -> Result<Device> {
    /// Burn keeps each of its devices until the process ends anyway.
    static OPENED: Mutex<Vec<(DeviceHandle, wgpu::Device, Device)>> = Mutex::new(Vec::new());

    let (ours, mut opened) = (hal_runtime::open(selector)?, OPENED.lock());
    opened.retain(|(_, shown, _)| !is_lost(shown));
    if let Some((.., device)) = opened.iter().find(|(known, ..)| *known == ours) {
        return Ok(device.clone());
    }
    let setup = burn_setup(&ours)?;
    let shown = setup.device.clone();
    let device = Device::wgpu_options().setup(setup).init().map_err(|cause| {
        Error::new(ErrorKind::Unavailable, format!("Burn refuses the device: {cause}"))
            .with_source(cause)
    })?;
    opened.push((ours, shown, device.clone()));
    Ok(device)
}

fn is_lost(device: &wgpu::Device) -> bool {
    device.as_custom::<crate::device::Device>().is_some_and(|it| it.0.require_not_lost().is_err())
}

/// What `Device::wgpu_options().setup(…)` takes, for a program that sets Burn's own options too.
pub fn burn_setup(device: &DeviceHandle) -> Result<WgpuSetup> {
    let mut adapter = Adapter::new(device)?;
    if device.info().backend == "wgpu" && device.info().name.starts_with("llvmpipe") {
        adapter.limit_storage_bindings(LAVAPIPE_BINDING);
    }
    let Setup { instance, adapter, device, queue } = Setup::new(adapter)?;
    Ok(WgpuSetup { backend: adapter.get_info().backend, instance, adapter, device, queue })
}
