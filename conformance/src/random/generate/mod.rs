//! Making a valid program from a seed.

mod asynchronous;
mod commands;
mod graphs;

use fastrand::Rng;
use hal_core::MemoryKind;

use super::names::Names;
use super::op::{Name, Op, Part, Reader};
use super::program::{Program, STREAMS, Step};

/// Few buffers make for many conflicts, and for blocks that are reused at once.
const MAX_VIEWS: usize = 7;
const MAX_THREADS: usize = 4;

/// How far a program's numbers go.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Scale {
    /// Buffers of a few thousand bytes, and a few rows or entries. Such programs are quick.
    #[default]
    Small,
    /// Sizes, offsets, pitches and counts that often lie around a power of two, up to 2²⁴.
    Large,
}

/// The program of that seed. Its length, streams and threads depend on the seed too.
pub(crate) fn generate(seed: u64, scale: Scale, has_kernels: bool) -> Program {
    let mut rng = Rng::with_seed(seed);
    let threads = if rng.bool() { 1 } else { rng.usize(2..=MAX_THREADS) };
    let (streams, length) = (rng.usize(1..=STREAMS), rng.usize(8..56));
    let mut generator =
        Generator { rng, scale, threads, streams, has_kernels, ..Generator::default() };
    while generator.steps.len() < length {
        generator.add_any();
    }
    // Whatever is still alive is compared at the end.
    while let Some(op) = generator.collect() {
        generator.add(op);
    }
    for view in std::mem::take(&mut generator.views) {
        generator.add(Op::Read { src: view.part(0, view.size), by: Reader::Stream });
    }
    Program(generator.steps)
}

/// A live name, and how far into its allocation it lies.
#[derive(Clone, Copy)]
struct View {
    name: Name,
    offset: usize,
    size: usize,
    kind: MemoryKind,
}

impl View {
    fn part(&self, start: usize, size: usize) -> Part {
        Part { of: self.name, start, size }
    }
}

#[derive(Default)]
struct Generator {
    rng: Rng,
    scale: Scale,
    threads: usize,
    streams: usize,
    has_kernels: bool,
    views: Vec<View>,
    events: Vec<Name>,
    downloads: Vec<Name>,
    graphs: Vec<Name>,
    names: Names,
    names_given: usize,
    steps: Vec<Step>,
}

impl Generator {
    fn one_in(&mut self, chances: u32) -> bool {
        self.rng.u32(..chances) == 0
    }

    /// True once in so many times in a large program, and never in a small one.
    fn goes_large(&mut self, chances: u32) -> bool {
        self.scale == Scale::Large && self.one_in(chances)
    }

    /// A power of two, or a number one byte, one word or one line away from it.
    fn around(&mut self, bits: u32) -> usize {
        let distance = [0, 0, 1, -1, 4, -4, 64, -64][self.rng.usize(..8)];
        (1usize << bits).saturating_add_signed(distance)
    }

    fn add(&mut self, op: Op) {
        let thread = self.rng.usize(..self.threads);
        let stream = (!self.one_in(16)).then(|| self.rng.usize(..self.streams));
        self.names.apply(&op);
        self.steps.push(Step { thread, stream, op });
    }

    fn next_name(&mut self) -> Name {
        self.names_given += 1;
        Name(self.names_given)
    }

    fn add_any(&mut self) {
        if self.views.len() < 2 {
            return self.add_buffer();
        }
        let op = match self.rng.u32(..100) {
            _ if self.goes_large(40) => self.repeat(),
            _ if self.goes_large(16) => self.copy_rows(),
            _ if self.one_in(6) => return self.add_graph_work(),
            _ if self.one_in(7) => self.asynchronous(),
            0..14 if self.views.len() >= MAX_VIEWS => Some(self.drop_view()),
            0..10 => return self.add_buffer(),
            10..14 => Some(self.new_view()),
            14..20 => Some(self.drop_view()),
            20..28 => Some(self.write()),
            28..34 => Some(self.read()),
            34..42 => Some(self.fill()),
            42..56 => self.pair(usize::MAX).map(|(src, dst)| Op::Copy { src, dst }),
            56..62 => self.copy_rows(),
            62..67 => Some(self.copy_batch()),
            67..85 if self.has_kernels => self.launch(),
            67..85 => None,
            85..89 => Some(self.record()),
            89..92 => self.rng.choice(&self.events).copied().map(Op::StreamWait),
            92 => self.rng.choice(&self.events).copied().map(Op::HostWait),
            93..96 => Some(Op::Callback { micros: self.rng.u64(..200) }),
            96 => Some(Op::Synchronize),
            97..99 => Some(Op::ReplaceStream),
            _ => Some(Op::Trim),
        };
        op.into_iter().for_each(|op| self.add(op));
    }

    fn add_buffer(&mut self) {
        let size = match self.rng.u32(..100) {
            choice @ 15.. if self.scale == Scale::Large => {
                let bits = match choice {
                    15..80 => self.rng.u32(17..=19),
                    80..98 => self.rng.u32(20..=22),
                    _ => 24,
                };
                // With room for an offset or a length of that many bits.
                self.around(bits) + self.rng.usize(..2) * 70_000
            }
            0 => 0,
            1..20 => self.rng.usize(1..64),
            20..45 => 64 << self.rng.u32(..6),
            45..98 => self.rng.usize(64..3000),
            // Past the sizes at which staging and fills change their ways.
            _ => self.rng.usize(30_000..140_000),
        };
        let kind = match self.rng.u32(..10) {
            0..7 => MemoryKind::Device,
            7..9 => MemoryKind::Pinned,
            _ => MemoryKind::Managed,
        };
        let name = self.next_name();
        let view = View { name, offset: 0, size, kind };
        self.views.push(view);
        self.add(Op::Alloc { name, size, kind });
        if !self.one_in(8) {
            let noise = self.rng.u16(..);
            self.add(Op::Write { dst: view.part(0, size), noise, by_host: false });
        }
    }

    fn view(&mut self) -> View {
        self.views[self.rng.usize(..self.views.len())]
    }

    /// A number up to `most` that is often at an end, or a multiple of a likely alignment.
    fn up_to(&mut self, most: usize) -> usize {
        if most >= 256 && self.goes_large(3) {
            // The larger of two tries, since the higher thresholds are the rarer ones.
            let bits = self.rng.u32(8..=most.ilog2()).max(self.rng.u32(8..=most.ilog2()));
            return self.around(bits).min(most);
        }
        let any = self.rng.usize(..=most);
        match self.rng.u32(..8) {
            0 => most,
            1 => any & !3,
            2 => any & !63,
            3 => any.min(any % 9),
            _ => any,
        }
    }

    /// `size` bytes somewhere in a view that has as many.
    fn place(&mut self, view: View, size: usize) -> Part {
        view.part(self.up_to(view.size - size), size)
    }

    fn part(&mut self, view: View) -> Part {
        let size = self.up_to(view.size);
        self.place(view, size)
    }

    fn new_view(&mut self) -> Op {
        let (name, parent) = (self.next_name(), self.view());
        let part = self.part(parent);
        self.views.push(View {
            name,
            offset: parent.offset + part.start,
            size: part.size,
            ..parent
        });
        Op::View { name, part }
    }

    fn drop_view(&mut self) -> Op {
        Op::Drop(self.views.swap_remove(self.rng.usize(..self.views.len())).name)
    }

    fn host_access(&mut self) -> (Part, bool) {
        let view = self.view();
        (self.part(view), view.kind != MemoryKind::Device && self.rng.bool())
    }

    fn write(&mut self) -> Op {
        let (dst, by_host) = self.host_access();
        Op::Write { dst, noise: self.rng.u16(..), by_host }
    }

    fn read(&mut self) -> Op {
        let (src, by_host) = self.host_access();
        let guard = if self.rng.bool() { Reader::Guard } else { Reader::Polling };
        Op::Read { src, by: if by_host { guard } else { Reader::Stream } }
    }

    fn record(&mut self) -> Op {
        let name = self.next_name();
        self.events.push(name);
        Op::Record { name, is_timed: self.one_in(4) }
    }
}
