//! Setting HCCL up. It would wait minutes for a rank that cannot come, so the ranks ask each other
//! first, and again afterwards.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use hal_core::{DeviceHandle, Error, ErrorKind, Result};

use super::chip::Chip;
use super::library::{Library, ROOT_INFO_BYTES, call};
use super::native::{Native, in_context};
use crate::Provider;
use crate::note::Note;

/// Tells this process from the others, on any machine.
static PROCESS: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(std::process::id()));

pub(super) fn join(
    device: &DeviceHandle,
    carrier: &dyn Provider,
    timeout: Duration,
) -> Result<(Chip, Native)> {
    let prepared = prepare(device, carrier.rank() == 0);
    let offer = prepared.as_ref().map(|(chip, _, root_info)| {
        (format!("{chip:?}\n{} of process {:x}", device.info().id(), *PROCESS), root_info.clone())
    });
    let offers = gather(carrier, offer, timeout)?;
    let (chip, library, _) = prepared?;
    check_offers(&offers)?;
    let root_info = offers[0].1.as_slice().try_into().map_err(|_| Note::unexpected(0))?;

    let native = Native::new(device, library, root_info, carrier.rank(), carrier.size());
    gather(carrier, native.as_ref().map(|_| Default::default()), timeout)?;
    Ok((chip, native?))
}

/// The bytes are the root info, which only the first rank makes.
fn prepare(device: &DeviceHandle, is_first: bool) -> Result<(Chip, &'static Library, Vec<u8>)> {
    let (chip, library) = (Chip::of(device)?, Library::get()?);
    let mut root_info = vec![0; if is_first { ROOT_INFO_BYTES } else { 0 }];
    if is_first {
        // SAFETY: the vector has the size of an `HcclRootInfo`.
        in_context(device, || unsafe { call!(library.HcclGetRootInfo(root_info.as_mut_ptr())) })?;
    }
    Ok((chip, library, root_info))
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

/// Every rank's text and bytes, unless one of them has an error.
fn gather(
    carrier: &dyn Provider,
    own: Result<(String, Vec<u8>), &Error>,
    timeout: Duration,
) -> Result<Vec<(String, Vec<u8>)>> {
    let (start, rank) = (Instant::now(), carrier.rank());
    let note = match &own {
        Ok((call, data)) => Note::Ready { is_pair: false, call, data },
        Err(cause) => Note::Farewell(cause),
    };
    let mut peers = (0..carrier.size()).filter(|peer| *peer != rank);
    peers.try_for_each(|peer| carrier.post(peer, note.encode()))?;
    let own = own.map_err(Error::clone)?;
    let offer_of = |peer| {
        if peer == rank {
            return Ok(own.clone());
        }
        let absent = || format!("rank {peer} did not join HCCL within {timeout:?}");
        let note = carrier.next_note(peer, timeout.saturating_sub(start.elapsed()))?;
        match Note::decode(peer, &note.ok_or_else(|| Error::new(ErrorKind::Timeout, absent()))?)? {
            Note::Ready { call, data, .. } => Ok((call.to_owned(), data.to_owned())),
            _ => Err(Note::unexpected(peer)),
        }
    };
    (0..carrier.size()).map(offer_of).collect()
}
