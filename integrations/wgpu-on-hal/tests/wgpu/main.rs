//! wgpu programs on every backend. Most also run on wgpu itself, so they expect what wgpu does.

mod buffers;
mod devices;
mod dispatches;
mod failures;
mod gpu;
mod misuse;
mod queries;
