//! Ranks within one process.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use hal_core::{Error, ErrorKind, Result};
use parking_lot::{Condvar, Mutex};

use super::check_rank;
use crate::Provider;

/// Connects ranks within one process, through the host's memory. It needs nothing installed.
pub struct LocalProvider {
    rank: usize,
    inboxes: Arc<[Inbox]>,
}

struct Inbox {
    by_sender: Mutex<Vec<Channel>>,
    arrived: Condvar,
}

#[derive(Clone, Default)]
struct Channel {
    notes: VecDeque<Vec<u8>>,
    /// The sender is gone, so nobody need wait for it.
    is_closed: bool,
}

impl LocalProvider {
    /// The providers of `size` ranks, in order.
    pub fn group(size: usize) -> Vec<Self> {
        let inbox =
            |_| Inbox { by_sender: vec![Channel::default(); size].into(), arrived: Condvar::new() };
        let inboxes: Arc<[Inbox]> = (0..size).map(inbox).collect();
        (0..size).map(|rank| Self { rank, inboxes: Arc::clone(&inboxes) }).collect()
    }
}

impl Provider for LocalProvider {
    fn name(&self) -> &str {
        "local"
    }

    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.inboxes.len()
    }

    fn send_note(&self, peer: usize, note: Vec<u8>) -> Result<()> {
        check_rank(peer, self.size())?;
        self.inboxes[peer].by_sender.lock()[self.rank].notes.push_back(note);
        self.inboxes[peer].arrived.notify_all();
        Ok(())
    }

    fn receive_note(&self, peer: usize, timeout: Duration) -> Result<Option<Vec<u8>>> {
        check_rank(peer, self.size())?;
        let Inbox { by_sender, arrived } = &self.inboxes[self.rank];
        let mut channels = by_sender.lock();
        let is_silent = |all: &mut Vec<Channel>| all[peer].notes.is_empty() && !all[peer].is_closed;
        arrived.wait_while_for(&mut channels, is_silent, timeout);
        match channels[peer].notes.pop_front() {
            None if channels[peer].is_closed => {
                let message = format!("rank {peer} has dropped its communicator");
                Err(Error::new(ErrorKind::Execution, message))
            }
            note => Ok(note),
        }
    }
}

impl Drop for LocalProvider {
    fn drop(&mut self) {
        for Inbox { by_sender, arrived } in &*self.inboxes {
            by_sender.lock()[self.rank].is_closed = true;
            arrived.notify_all();
        }
    }
}

impl fmt::Debug for LocalProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LocalProvider(rank {} of {})", self.rank, self.size())
    }
}
