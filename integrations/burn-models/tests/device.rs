//! Which device `burn_device` gives.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use anyhow::Result;
use burn::tensor::{Device, Tensor};
use wgpu_on_hal::burn_device;
use wgpu_on_hal::hal_runtime::fault::{Injection, Injector};
use wgpu_on_hal::hal_runtime::host::Host;
use wgpu_on_hal::hal_runtime::{self, Backend, DeviceInfo};

fn compute(device: &Device) -> Vec<f32> {
    (Tensor::<1>::from_floats([1.0, 2.0], device) * 3.0).into_data().try_into_vec().unwrap()
}

#[test]
fn selectors_of_one_device_give_one_burn_device() -> Result<()> {
    assert!(burn_device("host")? == burn_device("cpu:0")?);
    Ok(())
}

#[test]
fn the_layer_profiles_burns_kernels() -> Result<()> {
    let device = wgpu_on_hal::burn_device("host")?;
    let profiler = wgpu_on_hal::hal_runtime::open("host")?.start_profile()?;
    compute(&device);
    device.sync()?; // makes Burn submit the work that it still holds
    let profile = profiler.finish()?;
    println!("{profile}");
    assert!(!profile.kernels.is_empty());
    Ok(())
}

struct FaultyHost(Injector);

impl Backend for FaultyHost {
    fn name(&self) -> &str {
        "faulty"
    }

    fn devices(&self) -> hal_runtime::Result<Vec<DeviceInfo>> {
        Ok(vec![DeviceInfo::new("faulty", 0, "faulty host", hal_runtime::DeviceKind::Software)])
    }

    fn open(&self, index: usize) -> hal_runtime::Result<Arc<dyn hal_runtime::Device>> {
        Host.open(index).map(|device| self.0.wrap(device))
    }
}

/// A failed command loses wgpu's device, but leaves the layer's usable.
#[test]
fn a_lost_device_is_replaced() -> Result<()> {
    let injector = Injector::new();
    hal_runtime::register_backend(FaultyHost(injector.clone()))?;
    let first = burn_device("faulty")?;
    assert_eq!(compute(&first), [3.0, 6.0]);

    injector.arm(Injection::FailedCommand.at(1));
    assert!(catch_unwind(AssertUnwindSafe(|| compute(&first))).is_err());
    let second = burn_device("faulty")?;
    assert!(second != first);
    assert_eq!(compute(&second), [3.0, 6.0]);
    Ok(())
}
