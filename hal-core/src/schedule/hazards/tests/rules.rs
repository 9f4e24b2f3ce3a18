//! One small case for each rule.

use std::ops::Range;

use super::streams::{counts, end, failing_stream, resolve, stream};
use crate::error::ErrorKind;
use crate::schedule::{HazardTracker, Hazards, Timepoints};
use crate::source::Access::{self, Read, ReadWrite, Write};

fn tracker(size: usize, granule: usize) -> HazardTracker {
    HazardTracker::new(size, granule, Timepoints::default())
}

fn find(tracker: &HazardTracker, range: Range<usize>, access: Access) -> Hazards {
    let mut hazards = Hazards::default();
    tracker.find_hazards(&range, access, None, &mut hazards).unwrap();
    hazards
}

#[test]
fn a_read_follows_the_write_and_a_write_follows_the_reads_too() {
    let (mut tracker, streams) = (tracker(64, 1), [stream(), stream()]);
    tracker.note(&(0..64), Write, &streams[0], 1);
    tracker.note(&(0..64), Read, &streams[1], 2);
    let sets = |access| {
        let Hazards { order, sources, overwritten } = find(&tracker, 0..64, access);
        [order, sources, overwritten].map(|points| counts(&points, &streams))
    };
    assert_eq!(sets(Read), [[1, 0], [1, 0], [0, 0]]);
    assert_eq!(sets(Write), [[1, 2], [0, 0], [1, 0]]);
    assert_eq!(sets(ReadWrite), [[1, 2], [1, 0], [1, 0]]);
}

#[test]
fn a_stream_has_no_hazards_of_its_own() {
    let (mut tracker, own) = (tracker(64, 1), stream());
    tracker.note(&(0..64), Write, &own, 1);
    tracker.note(&(0..64), Read, &own, 2);
    assert!(tracker.is_clear(ReadWrite, &own) && !tracker.is_clear(Read, &stream()));
    let mut hazards = Hazards::default();
    tracker.find_hazards(&(0..64), ReadWrite, Some(&own), &mut hazards).unwrap();
    assert!(hazards.order.is_empty() && hazards.sources.is_empty());
}

#[test]
fn order_is_kept_by_granule_and_failure_by_byte() {
    let (mut tracker, streams) = (tracker(64, 16), [stream()]);
    tracker.note(&(18..20), Write, &streams[0], 1);
    let sets = |range| {
        let Hazards { order, sources, .. } = find(&tracker, range, Read);
        (counts(&order, &streams), counts(&sources, &streams))
    };
    assert_eq!([sets(0..16), sets(32..64)], [([0], [0]); 2]);
    assert_eq!([sets(0..18), sets(31..64)], [([1], [0]); 2]);
    assert_eq!([sets(0..19), sets(19..64)], [([1], [1]); 2]);
}

#[test]
fn a_failed_write_is_a_source_until_its_bytes_are_replaced() {
    let (mut tracker, streams) = (tracker(64, 1), [failing_stream()]);
    tracker.note(&(0..64), Write, &streams[0], 1);
    resolve(&streams[0], 1);
    tracker.note_host_write(&(0..63));
    tracker.compact();
    assert!(find(&tracker, 0..63, Read).sources.is_empty());
    let hazards = find(&tracker, 0..64, Read);
    assert_eq!((counts(&hazards.order, &streams), counts(&hazards.sources, &streams)), ([0], [1]));
}

#[test]
fn a_guard_refuses_the_uses_that_conflict_with_it() {
    let mut tracker = tracker(64, 16);
    tracker.add_guard(0..8, Read);
    tracker.add_guard(0..8, Read);
    tracker.add_guard(16..24, Write);
    assert!(!tracker.is_clear(Read, &stream()));
    tracker.check_guards(&(0..16), Read).unwrap();
    tracker.check_guards(&(8..16), Write).unwrap();
    let error = tracker.check_guards(&(0..17), Read).unwrap_err();
    assert_eq!(
        (error.kind(), error.message()),
        (ErrorKind::Busy, "a host guard holds bytes 16..24")
    );
    for _ in 0..2 {
        tracker.check_guards(&(7..8), Write).unwrap_err();
        tracker.remove_guard(0..8, Read);
    }
    tracker.remove_guard(16..24, Write);
    assert!(tracker.is_clear(Write, &stream()));
}

#[test]
fn a_new_owner_inherits_order_but_no_failure() {
    let (mut tracker, streams) = (tracker(64, 1), [failing_stream(), stream(), stream()]);
    tracker.note(&(0..8), Write, &streams[0], 1);
    tracker.note(&(8..16), Read, &streams[1], 2);
    tracker.note(&(16..24), Write, &streams[2], 3);
    end(&streams[2], 3);
    assert_eq!(counts(tracker.restart(), &streams), [1, 2, 0]);
    let hazards = find(&tracker, 60..64, Read);
    assert_eq!(counts(&hazards.order, &streams), [1, 2, 0]);
    assert!(hazards.sources.is_empty());

    // A write of everything has waited for the inherited work, and so stands for it.
    tracker.note(&(0..64), Write, &streams[2], 4);
    assert_eq!(counts(&find(&tracker, 60..64, Read).order, &streams), [0, 0, 4]);
}

#[test]
fn compaction_joins_the_pieces_whose_work_is_over() {
    let (mut tracker, writer) = (tracker(1000, 1), stream());
    for at in 0..1000 {
        tracker.note(&(at..at + 1), Write, &writer, at as u64 + 1);
    }
    resolve(&writer, 999);
    tracker.compact();
    assert!(!tracker.is_clear(Read, &stream()));
    resolve(&writer, 1000);
    tracker.compact();
    assert!(tracker.is_clear(Write, &stream()));
}
