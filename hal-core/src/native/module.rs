//! Code that a backend has built.

use std::any::Any;

use super::segment::Segment;
use crate::error::Result;
use crate::source::Signature;

/// A module built for one device. It is dropped after its kernels and their last launch.
///
/// # Safety
/// A variable's segment is device memory of this module alone.
pub unsafe trait Module: Any + Send + Sync {
    /// The kernel that `signature` names. Called once for each signature, when the module loads.
    ///
    /// Where the driver can tell that the kernel is missing or has other parameters, the answer
    /// is a [`Compile`](crate::ErrorKind::Compile) error.
    fn kernel(&self, signature: &Signature) -> Result<Box<dyn Kernel>>;

    /// The memory of a variable that lives in the code itself, in a segment that keeps the code
    /// loaded. With `None`, `hal-core` allocates the variable.
    ///
    /// Called at most once for each name, and only if the device has native
    /// [`DeviceVariables`](crate::Feature::DeviceVariables).
    fn variable(&self, name: &str) -> Result<Option<Segment>> {
        let _ = name;
        Ok(None)
    }

    /// Whether building the same source now would give the same code. It would not if the source
    /// includes a file that has changed since. Asked before a load reuses this build.
    fn is_current(&self) -> bool {
        true
    }
}

/// One kernel of a [`Module`]. Many threads launch it at once, each with its own arguments.
pub trait Kernel: Any + Send + Sync {
    /// The items of a group, where this kernel allows fewer than the device.
    fn max_group_items(&self) -> Option<u32> {
        None
    }

    /// The shared bytes left for a launch, where this kernel leaves fewer than the device has.
    fn max_shared_bytes(&self) -> Option<usize> {
        None
    }
}
