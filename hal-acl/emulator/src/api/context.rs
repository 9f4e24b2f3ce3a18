//! Contexts, the current device and peer access.

use super::{graph, stream};
use crate::abi::*;
use crate::failure::Result;
use crate::machine::{CURRENT_CONTEXT, Context, Locked, Machine, lock, new_handle, stale};
use crate::pointers::Out;

fn open(machine: &mut Machine, device: usize, is_default: bool) -> Result<Handle> {
    machine.devices[device].lost.clone().map_or(Ok(()), Err)?;
    let handle = new_handle();
    let default_stream = stream::open(machine, handle, device, 0)?;
    let context = Context { device, default_stream, is_default, ..Context::default() };
    machine.contexts.insert(handle, context);
    Ok(handle)
}

/// Drains and destroys a context with its streams and graphs.
fn tear_down(machine: &mut Locked, handle: Handle) {
    if let Some(&Context { device, is_default: true, .. }) = machine.contexts.get(&handle) {
        machine.devices[device].default_context = None;
    }
    let mut streams = machine.streams_of(handle);
    streams.retain(|stream| !machine.streams[stream].is_inner);
    for stream in streams {
        stream::drain_and_close(machine, stream);
    }
    let graphs = machine.graphs.iter().filter(|(_, graph)| graph.context == handle);
    for own in graphs.map(|(key, _)| *key).collect::<Vec<_>>() {
        graph::remove(machine, own);
    }
    machine.contexts.remove(&handle);
    if CURRENT_CONTEXT.get() == handle {
        CURRENT_CONTEXT.set(0);
    }
}

pub(super) fn tear_down_all(chosen: impl Fn(&Context) -> bool) {
    let mut machine = lock();
    let contexts = machine.contexts.iter().filter(|(_, context)| chosen(context));
    for handle in contexts.map(|(handle, _)| *handle).collect::<Vec<_>>() {
        tear_down(&mut machine, handle);
    }
}

pub(crate) fn set_device(id: i32) -> Result {
    let mut machine = lock();
    let device = machine.device_index(id)?;
    let (handle, count) = match machine.devices[device].default_context {
        Some(retained) => retained,
        None => (open(&mut machine, device, true)?, 0),
    };
    machine.devices[device].default_context = Some((handle, count + 1));
    CURRENT_CONTEXT.set(handle);
    Ok(())
}

pub(crate) fn get_device(out: Out<i32>) -> Result {
    out.required()?.set(lock().current_context()?.1.device as i32)
}

pub(crate) fn reset_device(id: i32) -> Result {
    let mut machine = lock();
    let device = machine.device_index(id)?;
    match &mut machine.devices[device].default_context {
        None => return Err(failure!(CONTEXT_NULL, "device {device} was not set")),
        &mut Some((handle, 1)) => tear_down(&mut machine, handle),
        Some((_, count)) => *count -= 1,
    }
    Ok(())
}

pub(crate) fn force_reset_device(id: i32) -> Result {
    let device = lock().device_index(id)?;
    tear_down_all(|context| context.device == device);
    lock().devices[device].lost = None;
    Ok(())
}

pub(crate) fn create(out: Out<Handle>, id: i32) -> Result {
    let out = out.required()?;
    let mut machine = lock();
    let device = machine.device_index(id)?;
    CURRENT_CONTEXT.set(open(&mut machine, device, false)?);
    out.set(CURRENT_CONTEXT.get())
}

pub(crate) fn destroy(handle: Handle) -> Result {
    let mut machine = lock();
    let context = machine.contexts.get(&handle).ok_or_else(|| stale("context", handle))?;
    ensure!(!context.is_default, PARAM_INVALID, "a default context cannot be destroyed");
    machine.destroyed_contexts.insert(handle);
    tear_down(&mut machine, handle);
    Ok(())
}

pub(crate) fn set_current(handle: Handle) -> Result {
    lock().contexts.get(&handle).ok_or_else(|| stale("context", handle))?;
    CURRENT_CONTEXT.set(handle);
    Ok(())
}

pub(crate) fn get_current(out: Out<Handle>) -> Result {
    let (out, handle) = (out.required()?, CURRENT_CONTEXT.get());
    let machine = lock();
    // A thread goes on naming a context that another has destroyed, unless that was a default one.
    if !machine.destroyed_contexts.contains(&handle) {
        machine.current_context()?;
    }
    out.set(handle)
}

pub(crate) fn can_access_peer(out: Out<i32>, id: i32, peer: i32) -> Result {
    let machine = lock();
    let distinct = machine.device_index(id)? != machine.device_index(peer)?;
    ensure!(distinct, INVALID_PARAM, "device {id} is not its own peer");
    out.set(1)
}

pub(crate) fn set_peer_access(peer: i32, flags: u32, enabled: bool) -> Result {
    ensure!(flags == 0, FEATURE_NOT_SUPPORT, "the flags must be 0");
    let mut machine = lock();
    let (device, peer) = (machine.current_context()?.1.device, machine.device_index(peer)?);
    ensure!(device != peer, INVALID_PARAM, "device {device} is not its own peer");
    let peers = &mut machine.devices[device].peers;
    if enabled {
        peers.insert(peer);
    } else {
        peers.remove(&peer);
    }
    Ok(())
}
