//! Giving a failed stream a new native stream.
//!
//! A timeline's first failure fails all its later steps, and buffers and events refer to those. So
//! the stream gets a new timeline, and the old one stays as it is for whoever still asks it.
//!
//! The new timeline does not wait for the old one, which may be stuck behind the very launch or event
//! whose time limit failed it. The hazard trackers order the two wherever they share memory.

use std::mem::take;
use std::sync::Arc;

use super::lender::set_lender;
use crate::error::{Error, Result};
use crate::resource::{StreamHandle, StreamKind};
use crate::schedule::Timeline;

pub(crate) fn renew(stream: &StreamHandle) -> Result<()> {
    let (device, failed) = (stream.device(), stream.timeline().into_owned());
    // Takes in a failure that only the driver knows of yet.
    let _ = failed.tail().poll();
    device.state().check()?;
    failed.take_in_known_failure();
    if failed.check().is_ok() {
        return Ok(());
    }
    if matches!(stream.0.kind, StreamKind::Adopted) {
        return Err(Error::unsupported("an adopted stream is the application's to replace"));
    }
    let new = device.new_timeline(stream.options())?;
    if let Err(error) = set_up(stream, &new, &failed) {
        new.close();
        return Err(error);
    }

    let mut peers = stream.0.peers.lock();
    // Another thread may have renewed the stream meanwhile.
    if !Arc::ptr_eq(&stream.timeline(), &failed) {
        drop(peers);
        new.close();
        return Ok(());
    }
    stream.0.timeline.replace(Arc::clone(&new));
    // The helpers may have failed with the stream.
    let old_peers = take(&mut *peers);
    drop(peers);
    drop(old_peers);
    stream.0.reuse_cache.renew(new.id);
    failed.close();
    Ok(())
}

fn set_up(stream: &StreamHandle, new: &Arc<Timeline>, failed: &Arc<Timeline>) -> Result<()> {
    // No tracker knows of a library's work on memory that is still lent to it.
    if stream.0.timeline.has_borrowers() {
        new.order_behind(&failed.tail().issued_part())?;
    }
    let own = stream.0.reuse_cache.own_source();
    own.map_or(Ok(()), |own| set_lender(stream, new, Some(&own)))
}
