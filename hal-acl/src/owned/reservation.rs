//! Virtual memory, and the peers that may reach it.

use std::collections::BTreeMap;
use std::iter::successors;
use std::sync::Arc;

use hal_core::Result;
use parking_lot::Mutex;

use super::Context;
use crate::call::{Api, Raw};
use crate::fork;

/// The devices that one context has enabled. Each mapping is opened to each of them, whichever
/// of the two comes first.
pub(crate) struct Peers {
    context: Arc<Context>,
    /// All streams share it, so it is never locked during a call into ACL.
    state: Mutex<Sharing>,
}

#[derive(Default)]
struct Sharing {
    /// The devices that reach every mapping.
    enabled: Vec<i32>,
    /// The devices that are being enabled, once for each thread that is doing so.
    pending: Vec<i32>,
    /// By address.
    mappings: BTreeMap<u64, Arc<Mapping>>,
}

struct Mapping {
    start: Raw,
    size: usize,
    /// The physical memory, or `None` once it is unmapped.
    memory: Mutex<Option<Raw>>,
}

impl Peers {
    pub(crate) fn new(context: &Arc<Context>) -> Arc<Self> {
        Arc::new(Self { context: Arc::clone(context), state: Mutex::default() })
    }

    /// One side of peer access. It is never disabled, since other users of ACL share the setting.
    pub(crate) fn enable(&self, peer: i32) -> Result<()> {
        if self.state.lock().enabled.contains(&peer) {
            return Ok(());
        }
        self.context.run(|api| {
            api.enable_peer_access(peer)?;
            // From here on, a new mapping opens itself to the peer.
            self.state.lock().pending.push(peer);
            let from = |address| {
                self.state
                    .lock()
                    .mappings
                    .range(address..)
                    .next()
                    .map(|(_, found)| Arc::clone(found))
            };
            let mut mappings = successors(from(0), |last| from(last.start.address() + 1));
            let shared = mappings.try_for_each(|mapping| mapping.share(api, peer));
            let mut state = self.state.lock();
            if let Some(index) = state.pending.iter().position(|device| *device == peer) {
                state.pending.swap_remove(index);
            }
            if shared.is_ok() && !state.enabled.contains(&peer) {
                state.enabled.push(peer);
            }
            shared
        })
    }
}

/// A range of addresses, with whatever is mapped into it.
pub(crate) struct Reserved {
    peers: Arc<Peers>,
    start: u64,
    size: usize,
}

impl Reserved {
    pub(crate) fn new(peers: &Arc<Peers>, size: usize) -> Result<Self> {
        let start = peers.context.run(|api| api.reserve_addresses(size))?.address();
        Ok(Self { peers: Arc::clone(peers), start, size })
    }

    pub(crate) fn context(&self) -> &Arc<Context> {
        &self.peers.context
    }

    pub(crate) fn address(&self) -> u64 {
        self.start
    }

    /// Puts new memory behind a range.
    ///
    /// # Safety
    /// The range lies in the reservation and has no memory yet.
    pub(crate) unsafe fn map(&self, offset: usize, size: usize) -> Result<()> {
        let (Peers { context, state }, start) = (&*self.peers, Raw::at(self.start + offset as u64));
        context.run(|api| {
            let memory = api.malloc_physical(size, context.device())?;
            // SAFETY: the caller vouches for the range, and nobody else has the new handle.
            unsafe {
                api.map(start, size, memory).inspect_err(|_| drop(api.free_physical(memory)))
            }?;
            let mapping = Arc::new(Mapping { start, size, memory: Mutex::new(Some(memory)) });
            let peers = {
                let mut state = state.lock();
                state.mappings.insert(start.address(), Arc::clone(&mapping));
                [&state.enabled[..], &state.pending].concat()
            };
            let shared = peers.into_iter().try_for_each(|peer| mapping.share(api, peer));
            // SAFETY: nothing has used the new mapping.
            shared.inspect_err(|_| unsafe { self.unmap(offset, size) })
        })
    }

    /// Releases the mappings that begin in a range.
    ///
    /// # Safety
    /// The range lies in the reservation, and nothing uses those mappings any more.
    pub(crate) unsafe fn unmap(&self, offset: usize, size: usize) {
        if fork::is_child() {
            return;
        }
        let (Peers { context, state }, start) = (&*self.peers, self.start + offset as u64);
        let range = start..start + size as u64;
        let mappings: Vec<_> = state.lock().mappings.extract_if(range, |_, _| true).collect();
        for (_, mapping) in mappings {
            // SAFETY: the caller vouches that the mapping is idle.
            unsafe {
                context.release_range((mapping.start, mapping.size), |api| mapping.undo(api))
            };
        }
    }
}

impl Mapping {
    fn share(&self, api: &Api, peer: i32) -> Result<()> {
        let memory = self.memory.lock();
        memory.map_or(Ok(()), |_| api.share_mapping(self.start, self.size, peer))
    }

    /// # Safety
    /// Nothing uses the memory any more.
    unsafe fn undo(&self, api: &Api) -> Result<()> {
        let Some(memory) = self.memory.lock().take() else { return Ok(()) };
        // SAFETY: the caller vouches for the mapping, and the handle was taken out for good.
        unsafe { api.unmap(self.start).and(api.free_physical(memory)) }
    }
}

impl Drop for Reserved {
    fn drop(&mut self) {
        // SAFETY: the reservation is ours, and its segment outlived all work on it.
        unsafe {
            self.unmap(0, self.size);
            self.peers.context.release_memory(|api| api.release_addresses(Raw::at(self.start)));
        }
    }
}
