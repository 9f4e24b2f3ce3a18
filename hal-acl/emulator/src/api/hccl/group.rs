//! What the ranks of one communicator share. It changes only under the machine's lock, so that
//! [`Locked::wait_until`] can watch it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

use crate::abi::*;
use crate::config::CONFIG;
use crate::failure::{Result, Violation};
use crate::locks::hold;
use crate::machine::{Locked, Machine};
use crate::task::Ticket;

#[derive(Default)]
pub(super) struct Group(Mutex<State>);

#[derive(Default)]
pub(super) struct State {
    pub(super) size: usize,
    /// The device of each rank that has joined.
    pub(super) devices: BTreeMap<usize, usize>,
    /// Each rank's latest task, as its stream and position.
    pub(super) latest: BTreeMap<usize, (Handle, u64)>,
    /// What is on its way, by channel, sender and receiver.
    parcels: BTreeMap<(Channel, usize, usize), VecDeque<Parcel>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Channel {
    Collectives,
    Messages,
}

#[derive(Clone)]
pub(super) struct Parcel {
    /// What the receiver must describe alike.
    pub(super) call: String,
    pub(super) data: Arc<Vec<u8>>,
}

impl Group {
    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        hold(&self.0)
    }

    pub(super) fn send(&self, machine: &Locked, route: (Channel, usize, usize), parcel: Parcel) {
        self.state().parcels.entry(route).or_default().push_back(parcel);
        machine.announce();
    }

    pub(super) fn take(&self, route: (Channel, usize, usize)) -> Option<Parcel> {
        self.state().parcels.get_mut(&route)?.pop_front()
    }

    pub(super) fn is_delivered(&self, route: (Channel, usize, usize)) -> bool {
        self.state().parcels.get(&route).is_none_or(VecDeque::is_empty)
    }

    /// Holds a task until `done`, and meanwhile hurries the tasks of the other ranks.
    pub(super) fn wait(
        &self,
        machine: &mut Locked,
        ticket: &Ticket,
        mut done: impl FnMut(&mut Machine) -> bool,
    ) -> Result {
        let has_ended = machine.wait_until(Some(CONFIG.hccl_timeout), |machine| {
            for &(stream, position) in self.state().latest.values() {
                machine.demand(stream, position);
            }
            ticket.is_cancelled() || done(machine)
        });
        ensure!(!ticket.is_cancelled(), STREAM_ABORT, "the task was dropped");
        ensure!(has_ended, WAIT_TIMEOUT, "another rank did not come");
        Ok(())
    }
}

impl Parcel {
    /// Hardware would hang, or compute something else.
    pub(super) fn check(&self, sender: usize, receiver: usize, call: &str) -> Result {
        if self.call == call {
            return Ok(());
        }
        let text = format!("rank {sender} has {}, but rank {receiver} has {call}", self.call);
        Err(Violation::CollectiveMisuse.refuse(AICORE_EXCEPTION, text))
    }
}
