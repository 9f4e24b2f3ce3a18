//! Shares tensors with other frameworks through DLPack, with no copy.
//!
//! A [`Tensor`] is a buffer with a type, a shape and strides. [`Tensor::export`] makes a DLPack
//! tensor of it, in the versioned or the older form, and [`Tensor::import`] goes the other way.
//! Host memory is always shared. The features `opencl` and `acl` add those backends' device memory.
//! `docs/dlpack.md` has the rules for ordering and lifetime.
//!
//! ```
//! use hal_dlpack::abi::DLManagedTensorVersioned;
//! use hal_dlpack::{CopyPolicy, DataType, Managed, Tensor};
//!
//! let device = hal_runtime::open("host")?;
//! let numbers = device.stream()?.upload(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
//! let matrix = Tensor::new(&numbers, DataType::F32, &[2, 3])?;
//! let pointer = matrix.export::<DLManagedTensorVersioned>(CopyPolicy::Never)?.into_raw();
//!
//! // SAFETY: the pointer is a DLPack tensor whose deleter nobody else calls.
//! let managed = unsafe { Managed::from_raw(pointer) };
//! let imported = Tensor::import(&device, managed, CopyPolicy::Never)?;
//! assert_eq!((imported.shape(), imported.strides()), (&[2, 3][..], &[3, 1][..]));
//! assert!(imported.buffer().is_same_view(&numbers));
//! # Ok::<(), hal_runtime::Error>(())
//! ```

pub mod abi;
mod data_type;
mod export;
mod import;
mod layout;
mod managed;
mod memory;
mod registry;
mod tensor;

pub use data_type::DataType;
pub use managed::{Managed, ManagedTensor};
pub use tensor::{CopyPolicy, Tensor};

/// The manual's examples run as tests.
#[cfg(doctest)]
#[doc = include_str!("../../docs/dlpack.md")]
struct Manual;
