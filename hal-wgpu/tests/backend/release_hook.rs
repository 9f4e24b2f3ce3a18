//! The end of a wrapped buffer's life.

use std::sync::mpsc;

use hal_core::Result;
use hal_wgpu::native::{self, wgpu};
use wgpu::BufferUsages;

use crate::open;

#[test]
fn a_wrapped_buffers_hook_runs_after_its_last_work() -> Result<()> {
    let Some(device) = open() else { return Ok(()) };
    let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
    let descriptor =
        wgpu::BufferDescriptor { label: None, size: 8, usage, mapped_at_creation: false };
    let (own, (hand_back, handed_back)) =
        (native::device(&device)?.create_buffer(&descriptor), mpsc::channel());
    // SAFETY: the buffer is this device's, and is wrapped again only after its release.
    let external = unsafe { native::external(&device, &own) }?;
    let wrapped = external.on_release(move || hand_back.send(own).unwrap()).into_buffer()?;

    let (stream, (gate, closed)) = (device.stream()?, mpsc::channel::<()>());
    stream.callback(move |_| closed.recv().or(Ok(())))?;
    stream.fill(&wrapped, 7)?;
    drop(wrapped);
    assert!(handed_back.try_recv().is_err());
    drop(gate);
    // SAFETY: as above.
    let again = unsafe { native::wrap(&device, &handed_back.recv().unwrap()) }?;
    assert_eq!(device.download(&again)?, [7; 8]);
    Ok(())
}
