//! The two forms of WGSL, and what the dialect leaves to a launch.

/// The two forms of WGSL.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Standard,
    Dialect,
}

/// What a launch decides that compiled code fixes. Standard WGSL decides both itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variant {
    /// The items on each axis of a group.
    pub group_size: [u32; 3],
    /// The value of `SHARED_BYTES`, which is raised to 16 if it is less.
    pub shared_bytes: u32,
}
