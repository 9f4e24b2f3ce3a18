//! The same work without the layer.

pub mod memcpy;
pub mod opencl;
pub mod plain;
pub mod wgpu;

cfg_if::cfg_if! {
    if #[cfg(feature = "cubecl")] {
        pub mod cubecl;
    } else {
        #[path = "no_cubecl.rs"]
        pub mod cubecl;
    }
}
