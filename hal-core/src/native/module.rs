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
    /// For [standard WGSL](crate::Format::STANDARD_WGSL) the call comes when a program first asks
    /// for the kernel, so this is the place to compile it. Several threads may then ask for
    /// different kernels at once, and one that failed may be asked for again.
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

    /// The group size that the code fixes, such as through an override. It then counts as the
    /// signature's fixed size.
    fn fixed_group_size(&self) -> Option<[u32; 3]> {
        None
    }

    /// The items on each axis of a grid, where this kernel allows fewer than the device.
    fn max_items(&self) -> Option<u64> {
        None
    }

    /// The bytes of one view, where this kernel allows fewer than the device.
    fn max_binding(&self) -> Option<usize> {
        None
    }

    /// What the view at that position among the buffers must look like, if whole, aligned elements
    /// are not enough.
    fn view_shape(&self, buffer: usize) -> Option<ViewShape> {
        let _ = buffer;
        None
    }

    /// The access that a number in the [report buffer](Signature::report_buffer) stands for.
    fn access_site(&self, site: u32) -> Option<AccessSite> {
        let _ = site;
        None
    }

    /// Builds now whatever a launch of that shape would have to build. That is not reported as a
    /// [late compilation](crate::SlowPath::LateCompilation).
    fn prepare(&self, shape: &LaunchShape) -> Result<()> {
        let _ = shape;
        Ok(())
    }
}

/// The parts of a launch that a [`Kernel`]'s code may depend on. They are within its limits.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct LaunchShape {
    /// The items on each axis of a group.
    pub group_size: [u32; 3],
    /// The size of a group's shared memory.
    pub shared_bytes: usize,
    /// The positions among the buffers of the outputs that are the very same view as their
    /// [input](Signature::in_place).
    pub in_place: Vec<usize>,
}

/// The views that a [`Kernel`] can bind in place. For any other, `hal-core` gives it a copy that
/// is padded with zeros, in a span that includes the padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ViewShape {
    /// The view starts at a multiple of this many bytes.
    pub align: usize,
    /// Its size is a multiple of this many bytes.
    pub multiple: usize,
}

impl ViewShape {
    /// `align` is rounded up to a power of two, and can be at most 64. `multiple` can be any size.
    pub fn new(align: usize, multiple: usize) -> Self {
        Self { align: align.min(64).next_power_of_two(), multiple: multiple.max(1) }
    }
}

/// The place in a kernel's source at which it indexes a variable.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct AccessSite {
    /// The variable's name.
    pub variable: String,
    /// The source's name.
    pub file: String,
    /// The line, counted from 1.
    pub line: u32,
}

impl AccessSite {
    /// The three facts.
    pub fn new(variable: &str, file: &str, line: u32) -> Self {
        Self { variable: variable.to_owned(), file: file.to_owned(), line }
    }
}
