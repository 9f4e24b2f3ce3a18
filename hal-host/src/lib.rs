//! The host backend: each stream is a thread, and kernels are safe Rust functions over slices, or
//! WGSL that the default cargo feature `wgsl` compiles to vector code.
//!
//! ```
//! use hal_core::{Grid, ModuleSource, Signature};
//! use hal_host::Kernels;
//! use hal_host::rayon::prelude::*;
//!
//! let signature = Signature::new("saxpy").read::<f32>("x").read_write::<f32>("y").value::<f32>("a");
//! let kernels = Kernels::new().with("saxpy", |mut call| {
//!     let (x, y, a) = (call.input::<f32>()?, call.output::<f32>()?, call.value::<f32>()?);
//!     hal_host::in_parallel(|| y.par_iter_mut().zip(x).for_each(|(y, x)| *y += a * x));
//!     Ok(())
//! });
//!
//! let device = hal_host::open()?;
//! let saxpy = device.load(&ModuleSource::new("blas", [signature]).code(kernels))?.kernel("saxpy")?;
//! let stream = device.stream()?;
//! let (x, y) = (stream.upload(&[1.0f32, 2.0])?, stream.zeros::<f32>(2)?);
//! stream.launch(&saxpy, Grid::items(2), (&x, &y, 3.0f32))?;
//! assert_eq!(stream.download(&y)?, [3.0, 6.0]);
//! # Ok::<(), hal_core::Error>(())
//! ```

mod call;
mod device;
mod event;
mod execute;
mod interop;
mod lock;
mod memory;
mod module;
mod parallel;
mod stream;
#[cfg(feature = "wgsl")]
mod wgsl;

pub use call::Call;
pub use device::{Host, open};
pub use module::Kernels;
pub use parallel::{for_each_job, in_parallel};
pub use rayon;
pub use stream::HostStream;
