//! Burn's device, from a selector.

use burn::tensor::Device;
use burn::tensor::wgpu::WgpuSetup;
use hal_runtime::{Error, ErrorKind, Result};

use crate::Setup;
use crate::instance::Adapter;

/// CubeCL measures the speed of memory with a loop that walks over the largest binding. Lavapipe
/// silently ends that loop early at its own limit of 128 MiB, which the layer reports as a failure.
const LAVAPIPE_BINDING: u64 = 64 << 20;

/// A device for Burn that computes on what the [selector](hal_runtime#selectors) opens.
///
/// Burn keeps each such device until the process ends, so call this once and clone the result.
///
/// ```no_run
/// let device = wgpu_on_hal::burn_device("auto")?;
/// let ones = burn::tensor::Tensor::<2>::ones([2, 3], &device);
/// println!("{}", ones.sum());
/// # Ok::<(), wgpu_on_hal::hal_runtime::Error>(())
/// ```
pub fn burn_device(selector: &str) -> Result<Device> {
    let device = hal_runtime::open(selector)?;
    let mut adapter = Adapter::new(&device)?;
    if device.info().backend == "wgpu" && device.info().name.starts_with("llvmpipe") {
        adapter.limit_storage_bindings(LAVAPIPE_BINDING);
    }
    let setup = Setup::new(adapter)?;
    Device::wgpu_options().setup(setup.into()).init().map_err(|cause| {
        Error::new(ErrorKind::Unavailable, format!("Burn refuses the device: {cause}"))
            .with_source(cause)
    })
}

/// For `Device::wgpu_options().setup(…)`, which also takes Burn's own options.
impl From<Setup> for WgpuSetup {
    fn from(Setup { instance, adapter, device, queue }: Setup) -> Self {
        Self { backend: adapter.get_info().backend, instance, adapter, device, queue }
    }
}
