//! At ten times the parts, guards or streams, a use looks at no more than twice the entries.

use std::ops::Range;
use std::sync::Arc;

use super::streams::{end, failing_stream, resolve, stream};
use crate::schedule::hazards::COMPACTION_INTERVAL;
use crate::schedule::{HazardTracker, Hazards, Timeline, Timepoints};
use crate::source::Access::{self, Read, ReadWrite, Write};
use crate::visits;

const ROW: usize = 18;

fn row(index: usize) -> Range<usize> {
    index * ROW..(index + 1) * ROW
}

/// A tracker that is used as a timeline uses it.
struct Rows {
    tracker: HazardTracker,
    steps: u64,
}

impl Rows {
    fn new(rows: usize) -> Self {
        Self { tracker: HazardTracker::new(rows * ROW, 4, Timepoints::default()), steps: 0 }
    }

    fn queue(&mut self, range: Range<usize>, access: Access, own: &Arc<Timeline>) -> Hazards {
        let mut hazards = Hazards::default();
        if !self.tracker.is_clear(access, own) {
            self.tracker.find_hazards(&range, access, Some(own), &mut hazards).unwrap();
        }
        self.steps += 1;
        self.tracker.note(&range, access, own, self.steps);
        hazards
    }

    fn guard(&mut self, range: Range<usize>, access: Access) {
        self.tracker.find_hazards(&range, access, None, &mut Hazards::default()).unwrap();
        self.tracker.add_guard(range.clone(), access);
        if access.writes() {
            self.tracker.note_host_write(&range);
        }
    }
}

#[track_caller]
fn assert_scales(small: usize, job: impl Fn(usize)) {
    let [small, large] =
        [small, 10 * small].map(|size| visits::during(|| job(size)) as f64 / size as f64);
    assert!(small > 0.0 && large <= 2.0 * small, "the work of each grew from {small} to {large}");
}

#[test]
fn a_wide_use_after_each_new_row() {
    let wide_ranges: [fn(usize, usize) -> Range<usize>; 3] =
        [|_, rows| 0..rows * ROW, |at, _| 0..row(at).end, |at, _| at / 2 * ROW..row(at).end];
    for (wide, access) in wide_ranges.into_iter().flat_map(|wide| [(wide, Read), (wide, ReadWrite)])
    {
        // Nothing ends, so no piece can be joined with another.
        assert_scales(500, |rows| {
            let (mut cache, writers, reader) = (Rows::new(rows), [stream(), stream()], stream());
            for at in 0..rows {
                cache.queue(row(at), Write, &writers[at % 2]);
                let written = cache.steps;
                let sources = cache.queue(wide(at, rows), access, &reader).sources;
                assert_eq!(sources.iter().map(|source| source.count).max(), Some(written));
            }
        });
    }
}

#[test]
fn a_whole_read_after_each_scattered_use() {
    assert_scales(1000, |rows| {
        let (mut cache, own) = (Rows::new(rows), failing_stream());
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..rows {
            cache.queue(row(rng.usize(..rows)), rng.choice([Read, Write]).unwrap(), &own);
            cache.queue(0..rows * ROW, Read, &own);
        }
    });
}

#[test]
fn whole_guards_after_many_parts() {
    for access in [Read, ReadWrite] {
        assert_scales(300, |rows| {
            let (mut cache, own) = (Rows::new(rows), stream());
            (0..rows).for_each(|at| _ = cache.queue(row(at), Write, &own));
            resolve(&own, cache.steps);
            for _ in 0..rows {
                cache.guard(0..rows * ROW, access);
                cache.tracker.remove_guard(0..rows * ROW, access);
            }
        });
    }
}

#[test]
fn uses_beside_many_guards() {
    for access in [Read, ReadWrite] {
        assert_scales(500, |rows| {
            let (mut cache, own) = (Rows::new(2 * rows), stream());
            (0..rows).for_each(|at| cache.guard(row(2 * at), access));
            (0..rows).for_each(|at| _ = cache.queue(row(2 * at + 1), Write, &own));
            for at in 0..rows {
                cache.tracker.check_guards(&row(2 * at), Write).unwrap_err();
                cache.tracker.remove_guard(row(2 * at), access);
                cache.tracker.check_guards(&row(2 * at), Write).unwrap();
            }
        });
    }
}

#[test]
fn uses_beside_many_nested_guards() {
    assert_scales(500, |rows| {
        let (mut cache, own) = (Rows::new(rows + 1), stream());
        (0..rows).for_each(|at| cache.guard(at * ROW..rows * ROW, Read));
        (0..rows).for_each(|_| _ = cache.queue(row(rows), Write, &own));
    });
}

#[test]
fn reads_by_many_streams() {
    for range in [0..4 * ROW, row(1)] {
        assert_scales(100, |readers| {
            let (mut table, writer) = (Rows::new(4), stream());
            let readers: Vec<_> = (0..readers).map(|_| stream()).collect();
            for reader in readers.iter().chain(&readers) {
                table.queue(range.clone(), Read, reader);
            }
            let order = table.queue(row(1), Write, &writer).order;
            assert_eq!(order.iter().count(), readers.len());
            assert!(order.iter().all(|read| read.count > readers.len() as u64));
        });
    }
}

#[test]
fn uses_after_many_streams_have_finished() {
    for (access, changes_owner) in [(Read, false), (Write, false), (Read, true), (Write, true)] {
        assert_scales(100, |rows| {
            let (mut table, own) = (Rows::new(rows), stream());
            let others: Vec<_> = (0..rows).map(|_| stream()).collect();
            for (at, other) in others.iter().enumerate() {
                table.tracker.note(&row(at), Write, other, 1);
            }
            others.iter().for_each(|other| table.tracker.note(&(0..rows * ROW), Read, other, 1));
            table.queue(0..rows * ROW, Read, &own);
            if changes_owner {
                table.tracker.restart();
            }
            others.iter().for_each(|other| resolve(other, 1));
            let range = if access.writes() { row(0) } else { 0..rows * ROW };
            (0..rows).for_each(|_| _ = table.queue(range.clone(), access, &own));
        });
    }
}

#[test]
fn uses_after_many_streams_that_nobody_has_asked() {
    for (read_rows, changes_owner) in [(1000, false), (1000, true), (512, false)] {
        assert_scales(100, |readers| {
            let (mut table, writers) = (Rows::new(1000), [stream(), stream()]);
            (0..1000).step_by(20).for_each(|at| _ = table.queue(row(at), Write, &writers[0]));
            (0..readers).for_each(|_| _ = table.queue(0..read_rows * ROW, Read, &stream()));
            if changes_owner {
                table.tracker.restart();
            }
            (0..readers).for_each(|at| _ = table.queue(row(at % 400), Write, &writers[at % 2]));
        });
    }
}

#[test]
fn streams_that_have_finished_reading_are_let_go() {
    let (mut table, mut readers) = (Rows::new(1), Vec::new());
    for index in 0..1000 {
        readers.push(stream());
        table.tracker.note(&row(0), Read, &readers[index], 1);
        if let Some(done) = index.checked_sub(20) {
            end(&readers[done], 1);
        }
        assert!(table.tracker.whole.reads.iter().count() <= 42);
    }
    let order = table.queue(row(0), Write, &stream()).order;
    assert_eq!(order.iter().count(), 20);
}

#[test]
fn finished_pieces_do_not_pile_up() {
    let rows = 4 * COMPACTION_INTERVAL;
    let (mut log, own) = (Rows::new(rows), stream());
    for at in 0..rows {
        log.queue(row(at), Write, &own);
        if at % 500 == 0 {
            resolve(&own, log.steps);
            assert!(log.tracker.pieces.len() < 3 * COMPACTION_INTERVAL / 2);
        }
    }
    resolve(&own, log.steps);
    (0..=COMPACTION_INTERVAL).for_each(|_| _ = log.queue(0..rows * ROW, Read, &own));
    assert!(log.tracker.is_clear(Read, &own));
}
