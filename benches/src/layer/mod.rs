//! Our side of each row, written as a user of the layer would write it.

pub mod ascend;
pub mod c_interface;
pub mod heap;
pub mod own_cost;
pub mod recording;
mod sides;
pub mod step;
pub mod wgsl;

use anyhow::Result;
use hal_core::{Backend, Code, DeviceHandle, Grid, KernelHandle, ModuleSource, Signature};

use crate::measure::Absent;
use crate::null;
use crate::work::launch::ITEMS;
pub use sides::{Buffers, Launcher, Pattern};

/// The backend's first device, with a pool of its own.
pub fn open(backend: &dyn Backend) -> Result<DeviceHandle> {
    backend
        .devices()
        .map_err(|reason| Absent(format!("no {} device: {reason}", backend.name())))?;
    Ok(DeviceHandle::new(backend.open(0)?)?)
}

fn grid() -> Grid {
    Grid::items(ITEMS)
}

fn add_kernel(device: &DeviceHandle) -> Result<KernelHandle> {
    let signature = Signature::new("add").read::<u32>("a").read::<u32>("b").write::<u32>("sum");
    let on_host = hal_host::Kernels::new().with("add", |mut call| {
        let (a, b, sum) = (call.input::<u32>()?, call.input::<u32>()?, call.output::<u32>()?);
        sum.iter_mut().zip(a).zip(b).for_each(|((sum, a), b)| *sum = a.wrapping_add(*b));
        Ok(())
    });
    let source = ModuleSource::new("bench", [signature])
        .code(on_host)
        .code(Code::from_object(null::FORMAT, ()))
        .wgsl(include_str!("../kernels/layer.wgsl"));
    // SAFETY: the kernel checks its index against all three lengths.
    let source = unsafe { source.opencl_c(include_str!("../kernels/layer.cl")) };
    Ok(device.load(&source)?.kernel("add")?)
}
