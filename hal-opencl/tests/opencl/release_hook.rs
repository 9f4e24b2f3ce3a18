//! The end of a wrapped buffer's life.

use std::sync::mpsc;

use anyhow::Result;
use hal_opencl::{NativeDevice, adopt_device};

use crate::support::device;

#[test]
fn a_wrapped_buffers_hook_runs_after_its_last_work() -> Result<()> {
    let owner = device!();
    let (native, theirs) = (NativeDevice::of(&owner)?, owner.blocking(|it| it.zeros::<u8>(256))?);
    let ((object, _), (released, is_released)) = (native.buffer_object(&theirs)?, mpsc::channel());
    // SAFETY: the handles are alive, and the buffer is idle and not used again before its release.
    let external = unsafe {
        let device = adopt_device(native.context(), native.device())?;
        NativeDevice::of(&device)?.external_buffer(object.mem())?
    };
    let wrapped = external.on_release(move || released.send(()).unwrap()).into_buffer()?;

    let (stream, (gate, closed)) = (wrapped.device().stream()?, mpsc::channel::<()>());
    stream.callback(move |_| closed.recv().or(Ok(())))?;
    stream.fill(&wrapped, 7)?;
    drop(wrapped);
    assert!(is_released.try_recv().is_err());
    drop(gate);
    is_released.recv()?;
    assert_eq!(owner.download(&theirs)?, [7; 256]);
    Ok(())
}
