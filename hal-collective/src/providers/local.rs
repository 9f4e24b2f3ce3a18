//! Ranks within one process.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use hal_core::Result;
use parking_lot::{Condvar, Mutex};

use super::check_rank;
use crate::Provider;

/// Connects ranks within one process, through the host's memory. It needs nothing installed.
pub struct LocalProvider {
    rank: usize,
    inboxes: Arc<[Inbox]>,
}

struct Inbox {
    by_sender: Mutex<Vec<VecDeque<Vec<u8>>>>,
    arrived: Condvar,
}

impl LocalProvider {
    /// The providers of `size` ranks, in order.
    pub fn group(size: usize) -> Vec<Self> {
        let inbox =
            |_| Inbox { by_sender: vec![VecDeque::new(); size].into(), arrived: Condvar::new() };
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

    fn post(&self, peer: usize, note: Vec<u8>) -> Result<()> {
        check_rank(peer, self.size())?;
        self.inboxes[peer].by_sender.lock()[self.rank].push_back(note);
        self.inboxes[peer].arrived.notify_all();
        Ok(())
    }

    fn next_note(&self, peer: usize, timeout: Duration) -> Result<Option<Vec<u8>>> {
        check_rank(peer, self.size())?;
        let Inbox { by_sender, arrived } = &self.inboxes[self.rank];
        let mut notes = by_sender.lock();
        arrived.wait_while_for(&mut notes, |notes| notes[peer].is_empty(), timeout);
        Ok(notes[peer].pop_front())
    }
}

impl fmt::Debug for LocalProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LocalProvider(rank {} of {})", self.rank, self.size())
    }
}
