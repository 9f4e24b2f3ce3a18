//! Random programs, checked against a model that keeps the history of every single byte.

use std::array::from_fn;
use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;

use super::streams::{counts, end, failing_stream, resolve, stream};
use crate::schedule::{HazardTracker, Hazards, Timeline, Timepoints};
use crate::source::Access;

const STREAMS: usize = 4;

/// A step of each stream, or 0 for none.
type Steps = [u64; STREAMS];

fn latest(sets: impl IntoIterator<Item = Steps>) -> Steps {
    sets.into_iter().fold([0; STREAMS], |a, b| from_fn(|stream| a[stream].max(b[stream])))
}

#[derive(Clone, Copy, Default)]
struct Byte {
    write: Steps,
    /// The reads since that write.
    reads: Steps,
    /// All reads, even those that a write has followed since. A wait for those is redundant but
    /// delays nothing, so a write may be given one.
    all_reads: Steps,
}

struct Program {
    rng: Rng,
    tracker: HazardTracker,
    streams: [Arc<Timeline>; STREAMS],
    queued: Steps,
    /// For each stream, the steps that it has been told to wait for.
    followed: [Steps; STREAMS],
    granule: usize,
    /// The usual length of a range. Short ones make many pieces.
    usual_len: usize,
    bytes: Vec<Byte>,
    inherited: Steps,
    /// The inherited steps that a use may follow, as with [`Byte::all_reads`].
    all_inherited: Steps,
    guards: Vec<(Range<usize>, Access)>,
}

impl Program {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let size = if rng.bool() { rng.usize(1..40) } else { rng.usize(40..400) };
        let granule = 1 << rng.u32(0..5);
        Self {
            tracker: HazardTracker::new(size, granule, Timepoints::default()),
            streams: [failing_stream(), stream(), stream(), stream()],
            queued: [0; STREAMS],
            followed: [[0; STREAMS]; STREAMS],
            granule,
            usual_len: 1 << rng.u32(0..5),
            bytes: vec![Byte::default(); size],
            inherited: [0; STREAMS],
            all_inherited: [0; STREAMS],
            guards: Vec::new(),
            rng,
        }
    }

    /// Wide writes are rare, since they wipe out the pieces that the program has made.
    fn random_use(&mut self) -> (Range<usize>, Access) {
        let access = self.rng.choice([Access::Read, Access::Write, Access::ReadWrite]).unwrap();
        let (size, start) = (self.bytes.len(), self.rng.usize(..self.bytes.len()));
        let range = match self.rng.u32(..if access.writes() { 150 } else { 6 }) {
            0 => 0..size,
            1 => 0..start + 1,
            2 => start..self.rng.usize(start..size) + 1,
            _ => start..size.min(start + self.rng.usize(1..=self.usual_len)),
        };
        (range, access)
    }

    fn only(&self, steps: Steps, keep: impl Fn(&Arc<Timeline>, u64) -> bool) -> Steps {
        from_fn(|index| if keep(&self.streams[index], steps[index]) { steps[index] } else { 0 })
    }

    /// Checks that `found` has the unfinished steps of `least`, and nothing later than `most`.
    fn check_order(&self, found: &Timepoints, least: Steps, most: Steps) {
        let least = self.only(least, |stream, count| !stream.at(count).has_ended());
        let found = counts(found, &self.streams);
        let is_between = (0..STREAMS).all(|at| least[at] <= found[at] && found[at] <= most[at]);
        assert!(is_between, "{found:?} is not between {least:?} and {most:?}");
    }

    /// Checks the hazards of a use, and returns them unless a guard refuses it.
    fn find(&self, range: &Range<usize>, access: Access, stream: Option<usize>) -> Option<Hazards> {
        let own = stream.map(|index| &*self.streams[index]);
        let mut hazards = Hazards::default();
        let found = self.tracker.find_hazards(range, access, own, &mut hazards);
        let is_clear = own.is_some_and(|own| self.tracker.is_clear(access, own));
        let is_guarded = self.guards.iter().any(|(held, by)| {
            (by.writes() || access.writes()) && held.start < range.end && range.start < held.end
        });
        assert_eq!(found.is_err(), is_guarded);
        assert!(!(is_clear && is_guarded));
        found.ok()?;

        let foreign = |steps: Steps| from_fn(|at| if Some(at) == stream { 0 } else { steps[at] });
        let wide_end = range.end.next_multiple_of(self.granule).min(self.bytes.len());
        let granules = &self.bytes[range.start / self.granule * self.granule..wide_end];
        let conflicts = |reads: fn(&Byte) -> Steps, inherited| {
            let writes = granules.iter().map(|byte| byte.write);
            let reads = granules.iter().filter(|_| access.writes()).map(reads);
            foreign(latest(writes.chain(reads).chain([inherited])))
        };
        let least = conflicts(|byte| byte.reads, self.inherited);
        let followed = stream.map_or([0; STREAMS], |index| self.followed[index]);
        let least = from_fn(|at| if least[at] > followed[at] { least[at] } else { 0 });
        let most = conflicts(|byte| byte.all_reads, self.all_inherited);
        self.check_order(&hazards.order, least, most);
        assert!(hazards.order.iter().all(|point| !point.has_ended()));

        let writes = foreign(latest(self.bytes[range.clone()].iter().map(|byte| byte.write)));
        let writes = self.only(writes, |stream, count| !stream.at(count).has_succeeded());
        let writes_if = |applies| if applies { writes } else { [0; STREAMS] };
        assert_eq!(counts(&hazards.sources, &self.streams), writes_if(access.reads()));
        assert_eq!(counts(&hazards.overwritten, &self.streams), writes_if(access.writes()));
        assert!(!is_clear || (hazards.order.is_empty() && writes == [0; STREAMS]));
        Some(hazards)
    }

    fn write(&mut self, range: Range<usize>, write: Steps) {
        if range.len() == self.bytes.len() {
            (self.inherited, self.all_inherited) = Default::default();
        }
        for byte in &mut self.bytes[range] {
            (byte.write, byte.reads) = (write, [0; STREAMS]);
        }
    }

    fn queue_step(&mut self) {
        let ((range, access), index) = (self.random_use(), self.rng.usize(..STREAMS));
        let Some(hazards) = self.find(&range, access, Some(index)) else { return };
        self.followed[index] =
            latest([self.followed[index], counts(&hazards.order, &self.streams)]);
        self.queued[index] += 1;
        let count = self.queued[index];
        self.tracker.note(&range, access, &self.streams[index], count);
        if access.writes() {
            return self.write(range, from_fn(|stream| if stream == index { count } else { 0 }));
        }
        for byte in &mut self.bytes[range] {
            (byte.reads[index], byte.all_reads[index]) = (count, count);
        }
    }

    fn take_guard(&mut self) {
        let (range, access) = self.random_use();
        let Some(hazards) = self.find(&range, access, None) else { return };
        self.tracker.add_guard(range.clone(), access);
        self.guards.push((range.clone(), access));
        if access.writes() {
            hazards.order.iter().for_each(|point| end(&point.timeline, point.count));
            self.tracker.note_host_write(&range);
            self.write(range, [0; STREAMS]);
        }
    }

    fn drop_guard(&mut self) {
        if let Some(index) = self.rng.choice(0..self.guards.len()) {
            let (range, access) = self.guards.swap_remove(index);
            self.tracker.remove_guard(range, access);
        }
    }

    fn make_progress(&mut self) {
        let index = self.rng.usize(..STREAMS);
        let progress = if self.rng.bool() { end } else { resolve };
        progress(&self.streams[index], self.rng.u64(..=self.queued[index]));
    }

    /// Passes the memory on, either with its tracker or as a block that gets a new one.
    fn change_owner(&mut self) {
        while !self.guards.is_empty() {
            self.drop_guard();
        }
        let least = self.bytes.iter().flat_map(|byte| [byte.write, byte.reads]);
        self.inherited = latest(least.chain([self.inherited]));
        let most = self.bytes.iter().flat_map(|byte| [byte.write, byte.all_reads]);
        self.all_inherited = latest(most.chain([self.all_inherited]));
        self.bytes.fill(Byte::default());
        let mut pending = Timepoints::default();
        if self.rng.bool() {
            pending = self.tracker.restart().clone();
        } else {
            self.tracker.drain_into(&mut pending);
            self.tracker = HazardTracker::new(self.bytes.len(), self.granule, pending.clone());
        }
        self.check_order(&pending, self.inherited, self.all_inherited);
    }
}

#[test]
fn random_programs_agree_with_the_model() {
    for seed in 0..100 {
        println!("seed {seed}");
        let mut program = Program::new(seed);
        // Some programs let guards pile up.
        let guards_kept = if seed % 4 == 0 { 24 } else { 1 };
        for _ in 0..500 {
            match program.rng.u32(..300) {
                0 => program.change_owner(),
                1..6 => program.tracker.compact(),
                6..20 => program.make_progress(),
                20..60 if program.guards.len() < guards_kept => program.take_guard(),
                20..70 => program.drop_guard(),
                _ => program.queue_step(),
            }
        }
    }
}
