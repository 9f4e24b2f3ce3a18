//! What lavapipe, Mesa's software driver, gets wrong or never finishes, without reporting it.
//!
//! Each of these becomes a typed error. The queue also allows for its blocking submissions.

use hal_core::backend::{Fault, Ticket};
use hal_core::{Error, ErrorKind, Result};
use hal_wgsl::front::for_naga::{Footprint, Limit};

/// It keeps the conditions of 80 nested branches, and runs deeper branches whatever their condition
/// is. The margin is for the branches that its own compiler adds.
const NESTING: Limit = Limit {
    what: "on lavapipe, the nesting of branches, loops and early exits, with every call inlined,",
    most: 72,
};

/// Its compiler takes time in proportion to the square of an array's size: over a minute for the
/// 8 KiB that WGSL requires of every implementation, and hours for a few times that.
const PRIVATE_SQUARES: Limit = Limit {
    what: "on lavapipe, which takes one array of 8 KiB, the sum of the squared sizes in words of an \
           item's arrays",
    most: 5 << 20,
};

/// It is also quadratic in a kernel's loops and memory accesses, and takes about a minute for this
/// many. Source that spells out more is accepted, but not a few lines that multiply into them.
const MULTIPLIED: Limit = Limit {
    what: "on lavapipe, the number of barriers, loops and memory accesses, with every call \
           inlined, beyond one for each expression of the source,",
    most: 4096,
};

/// It counts the groups of a dispatch in a signed 32-bit integer.
pub(crate) const MAX_GROUPS: u64 = i32::MAX as u64;

/// A wrapper can change the device's name or the driver's, and keeps the faults.
pub(crate) fn is_behind(adapter: &wgpu::AdapterInfo) -> bool {
    adapter.backend == wgpu::Backend::Vulkan
        && (adapter.name.contains("llvmpipe") || adapter.driver == "llvmpipe")
}

pub(crate) fn check_kernel(footprint: &Footprint) -> Result<()> {
    PRIVATE_SQUARES.check(footprint.private_squares)?;
    MULTIPLIED.check(footprint.slow_operations.saturating_sub(footprint.written))?;
    NESTING.check(footprint.nesting)
}

#[inline]
pub(crate) fn check_grid(groups: [u64; 3]) -> Result<()> {
    match groups.into_iter().fold(1, u64::saturating_mul) {
        ..=MAX_GROUPS => Ok(()),
        all => Err(Error::too_large("on lavapipe, the number of groups", all, MAX_GROUPS)),
    }
}

/// The failure of a launch whose loop check found the turns spent.
pub(crate) fn loop_was_cut(launch: Ticket, kernel: &str) -> Fault {
    let message = format!(
        "kernel `{kernel}` has loops that are too long for lavapipe, which ends them after 65535 \
         turns in all; give each item less work"
    );
    Fault::at(launch, Error::new(ErrorKind::Execution, message))
}
