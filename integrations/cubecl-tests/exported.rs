//! The tests that CubeCL exports, with the types for which it runs them on its own wgpu runtime.
//!
//! `HAL_DEVICE` selects the device, and `stock` is CubeCL's own. `compare` runs them side by side.

#![allow(unexpected_cfgs)]

use std::sync::LazyLock;

use cubecl_core::__private::Runtime;
use cubecl_core::client::Client;
use cubecl_core::device::{Device, DeviceId};
use cubecl_core::ir::TargetProperties;
use cubecl_core::zspace::{Shape, Strides};
use cubecl_wgpu::{RuntimeOptions, WgpuDevice, WgpuRuntime, WgpuSetup, init_device};
use wgpu_on_hal::{Setup, hal_runtime};

type Stock = WgpuRuntime;

static DEVICE: LazyLock<WgpuDevice> = LazyLock::new(|| {
    if std::env::var("HAL_DEVICE").is_ok_and(|selector| selector == "stock") {
        return WgpuDevice::default();
    }
    let Setup { instance, adapter, device, queue, .. } =
        hal_runtime::open("auto").and_then(|device| wgpu_on_hal::setup(&device)).unwrap();
    let backend = adapter.get_info().backend;
    init_device(WgpuSetup { instance, adapter, device, queue, backend }, RuntimeOptions::default())
});

/// CubeCL's wgpu runtime, but with the selected device as its only one.
#[derive(Clone, Debug)]
struct TestRuntime;

impl Runtime for TestRuntime {
    type Server = <Stock as Runtime>::Server;
    type Device = WgpuDevice;

    fn client(_: &WgpuDevice) -> Client {
        Stock::client(&DEVICE)
    }

    fn enumerate_devices(_: u16) -> Vec<DeviceId> {
        vec![DEVICE.to_id()]
    }

    fn can_read_tensor(shape: &Shape, strides: &Strides) -> bool {
        Stock::can_read_tensor(shape, strides)
    }

    fn target_properties() -> TargetProperties {
        Stock::target_properties()
    }
}

/// The macros expect to be in a module.
mod tests {
    use half::f16;

    use super::TestRuntime;

    cubecl_core::testgen_all!(f32: [f16, f32], i32: [i32, i64], u32: [u32, u64]);
    cubecl_core::testgen_complex_validation!();
    cubecl_core::testgen_profiling!();
    cubecl_std::testgen!();
    cubecl_std::testgen_tensor_identity!([flex32, f32, u32]);
    cubecl_std::testgen_quantized_view!(f32);
}
