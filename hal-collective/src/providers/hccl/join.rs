//! Setting HCCL up. It would wait minutes for a rank that cannot come, so the ranks ask each other
//! first, and again afterwards.

use std::collections::BTreeMap;
use std::convert::identity;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use hal_core::{DeviceHandle, Error, ErrorKind, Result};

use super::chip::Chip;
use super::library::{Library, ROOT_INFO_BYTES, call};
use super::native::{Native, in_context};
use crate::Provider;
use crate::link::patience;
use crate::note::Note;
use crate::turns::{self, Turn};

/// Tells this process from the others, on any machine.
static PROCESS: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(std::process::id()));

pub(super) fn join(
    device: &DeviceHandle,
    carrier: &dyn Provider,
    timeout: Duration,
) -> Result<(Chip, Native)> {
    set_up(device, carrier, timeout)
        .inspect_err(|cause| _ = post_to_all(carrier, &Note::Farewell(cause)))
}

fn set_up(
    device: &DeviceHandle,
    carrier: &dyn Provider,
    timeout: Duration,
) -> Result<(Chip, Native)> {
    let (chip, library, rank) = (Chip::of(device)?, Library::get()?, carrier.rank());
    let mut native = Native::new(device, library, carrier.size())?;
    let mut root_info = vec![0; if rank == 0 { ROOT_INFO_BYTES } else { 0 }];
    if rank == 0 {
        // SAFETY: the vector has the size of an `HcclRootInfo`.
        in_context(device, || unsafe { call!(library.HcclGetRootInfo(root_info.as_mut_ptr())) })?;
    }
    let text = format!("{chip:?}\n{} of process {:x}", device.info().id(), *PROCESS);
    let offers = gather(carrier, (text, root_info), timeout)?;
    check_offers(&offers)?;
    let root_info = offers[0].1.as_slice().try_into().map_err(|_| Note::unexpected(0))?;

    let connect = || {
        // A late rank has read the offers of those that have given up since, and learns that here.
        gather(carrier, Default::default(), patience(timeout))?;
        native.connect(root_info, rank)?;
        gather(carrier, Default::default(), patience(timeout))
    };
    // It takes its place among the calls of the device's other communicators, which would otherwise
    // wait for it on one rank while it waits for them on another.
    let turn = Turn::take(&turns::SHARED.get(device.info().id()), timeout)?.0;
    let connected = turn.run(timeout, identity, connect);
    turn.end(|| ());
    connected.map(|_| (chip, native))
}

fn post_to_all(carrier: &dyn Provider, note: &Note<'_>) -> Result<()> {
    let mut peers = (0..carrier.size()).filter(|peer| *peer != carrier.rank());
    peers.try_for_each(|peer| carrier.send_note(peer, note.encode()))
}

/// Each text has a line for the chip, and one that names the device.
fn check_offers(offers: &[(String, Vec<u8>)]) -> Result<()> {
    let line = |rank: usize, line| offers[rank].0.lines().nth(line).unwrap_or_default();
    let mut ranks = BTreeMap::new();
    for rank in 0..offers.len() {
        let (first, own) = (line(0, 0), line(rank, 0));
        if own != first {
            let message = format!("rank 0 has an {first} chip, but rank {rank} has an {own}");
            return Err(Error::unsupported(message));
        }
        if let Some(other) = ranks.insert(line(rank, 1), rank) {
            return Err(Error::invalid(format!("ranks {other} and {rank} have the same NPU")));
        }
    }
    Ok(())
}

/// Every rank's text and bytes.
fn gather(
    carrier: &dyn Provider,
    own: (String, Vec<u8>),
    timeout: Duration,
) -> Result<Vec<(String, Vec<u8>)>> {
    let (start, rank) = (Instant::now(), carrier.rank());
    post_to_all(carrier, &Note::Ready { is_pair: false, call: &own.0, data: &own.1 })?;
    let offer_of = |peer| {
        if peer == rank {
            return Ok(own.clone());
        }
        let absent = || format!("rank {peer} did not join HCCL within {timeout:?}");
        let note = carrier.receive_note(peer, timeout.saturating_sub(start.elapsed()))?;
        match Note::decode(peer, &note.ok_or_else(|| Error::new(ErrorKind::Timeout, absent()))?)? {
            Note::Ready { call, data, .. } => Ok((call.to_owned(), data.to_owned())),
            _ => Err(Note::unexpected(peer)),
        }
    };
    (0..carrier.size()).map(offer_of).collect()
}
