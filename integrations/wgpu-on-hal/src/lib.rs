//! Runs wgpu compute programs, and Burn, on any device of the hardware abstraction layer.
//!
//! ```
//! let device = wgpu_on_hal::hal_runtime::open("auto")?;
//! let wgpu_on_hal::Setup { device, queue, .. } = wgpu_on_hal::setup(&device)?;
//!
//! // From here on it is an ordinary wgpu program.
//! let buffer = device.create_buffer(&wgpu::BufferDescriptor {
//!     label: None,
//!     size: 4,
//!     usage: wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST,
//!     mapped_at_creation: false,
//! });
//! queue.write_buffer(&buffer, 0, &[1, 2, 3, 4]);
//! buffer.map_async(wgpu::MapMode::Read, .., |result| result.unwrap());
//! device.poll(wgpu::PollType::wait_indefinitely())?;
//! assert_eq!(*buffer.get_mapped_range(..)?, [1, 2, 3, 4]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # How it works
//!
//! wgpu's `custom` feature sends every call to a trait of ours, and bypasses wgpu's own validation.
//! So each module here first checks a call by wgpu's rules, and then translates it.
//!
//! | In wgpu | In the layer |
//! |---|---|
//! | A device and its queue | One stream |
//! | A buffer | Device memory, or pinned memory if it can be mapped |
//! | A compute pipeline | A kernel in standard WGSL |
//! | A command buffer | A list of checked commands, which `submit` queues on the stream |
//! | A submission | An event |
//! | A timestamp | A timed event |
//! | Device loss | A failure of the stream |

mod bind_group;
mod buffer;
#[cfg(feature = "burn")]
mod burn;
mod command;
mod context;
mod device;
mod error;
mod graphics;
mod instance;
mod layout;
mod object;
mod pipeline;
mod progress;
mod properties;
mod query;
mod queue;
mod shader;

pub use hal_runtime;
use hal_runtime::{DeviceHandle, Result};
pub use wgpu;

#[cfg(feature = "burn")]
pub use self::burn::{burn_device, burn_setup};

/// wgpu's four top-level objects, for one device of the layer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Setup {
    /// An instance whose only adapter is [`Self::adapter`].
    pub instance: wgpu::Instance,
    /// The adapter, from which further devices can be requested.
    pub adapter: wgpu::Adapter,
    /// A device with all the features and limits of the adapter.
    pub device: wgpu::Device,
    /// The device's queue.
    pub queue: wgpu::Queue,
}

/// Shows `device` as a wgpu device that does compute work only. Each call makes a new one, with a
/// stream of its own.
pub fn setup(device: &DeviceHandle) -> Result<Setup> {
    Setup::new(instance::Adapter::new(device)?)
}

impl Setup {
    fn new(adapter: instance::Adapter) -> Result<Self> {
        let context = adapter.open_in_full()?;
        Ok(Self {
            instance: wgpu::Instance::from_custom(instance::Instance(Some(adapter.clone()))),
            adapter: wgpu::Adapter::from_custom(adapter),
            device: wgpu::Device::from_custom(device::Device(context.clone())),
            queue: wgpu::Queue::from_custom(queue::Queue(context)),
        })
    }
}
