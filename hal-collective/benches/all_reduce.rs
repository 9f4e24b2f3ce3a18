//! An all-reduce beside raw MPI in the same run. `docs/collectives.md` has the command and the figures.
//!
//! The rivals take turns, all ranks start each turn together, and a turn lasts as long as its slowest
//! rank. Each figure is the median of the turns.

use std::time::Instant;

use hal_collective::mpi::collective::SystemOperation;
use hal_collective::mpi::topology::SimpleCommunicator;
use hal_collective::mpi::traits::{Communicator as _, CommunicatorCollectives};
use hal_collective::{Communicator, Mpi, MpiProvider, Provider, Reduction};
use hal_runtime::{Access, Buffer, DeviceHandle, MemoryKind, Result, StreamHandle};

const MIB: usize = 1 << 20;
const LEN: usize = 64 * MIB / size_of::<f32>();
const TURNS: usize = 11;

type Raw = fn(&Bench, &[f32], &mut [f32]) -> Result<()>;
type Rival<'a> = &'a mut dyn FnMut() -> Result<()>;

struct Bench {
    world: SimpleCommunicator,
}

fn main() -> Result<()> {
    let (mpi, bench) = (Mpi::init()?, Bench { world: SimpleCommunicator::world() });
    let host = hal_runtime::open("host")?;
    // First, because it reads the process's peak.
    bench.memory(&host)?;
    bench.large_on_host(&host)?;
    bench.small(&host)?;
    for backend in ["opencl", "wgpu"] {
        match hal_runtime::open(backend) {
            Ok(device) => bench.large_on_device(&device)?,
            Err(error) => bench.say(format!("{backend}: left out: {error}")),
        }
    }
    mpi.finalize(std::time::Duration::from_secs(60))
}

impl Bench {
    fn say(&self, line: String) {
        if self.world.rank() == 0 {
            println!("{line}");
        }
    }

    fn join(&self, device: &DeviceHandle) -> Result<(Communicator, StreamHandle)> {
        Ok((Communicator::new(device, MpiProvider::adopt(&self.world)?)?, device.stream()?))
    }

    fn raw(&self, input: &[f32], output: &mut [f32]) -> Result<()> {
        self.world.all_reduce_into(input, output, SystemOperation::sum());
        Ok(())
    }

    /// The seconds for one call of each rival. A turn has so many calls.
    fn race<const N: usize>(&self, calls: usize, mut rivals: [Rival<'_>; N]) -> Result<[f64; N]> {
        let mut times = [(); N].map(|()| Vec::new());
        for _ in 0..=TURNS {
            for (rival, times) in rivals.iter_mut().zip(&mut times) {
                self.world.barrier();
                let (start, mut slowest) = (Instant::now(), 0.0);
                (0..calls).try_for_each(|_| rival())?;
                let own = start.elapsed().as_secs_f64() / calls as f64;
                self.world.all_reduce_into(&own, &mut slowest, SystemOperation::max());
                times.push(slowest);
            }
        }
        // The first turn warms up.
        Ok(times.map(|mut times| *times[1..].select_nth_unstable_by(TURNS / 2, f64::total_cmp).1))
    }

    fn ones(stream: &StreamHandle, len: usize) -> Result<Buffer<f32>> {
        let ones = stream.alloc(len)?;
        stream.fill(&ones, 1.0).and_then(|()| stream.synchronize()).map(|()| ones)
    }

    fn check(&self, sums: &[f32]) {
        assert!(sums.iter().all(|sum| *sum == self.world.size() as f32), "the sums are wrong");
    }

    /// One call may spend most of its time on fresh scratch memory, which calls on chunks do not.
    fn raw_in_chunks(&self, input: &[f32], output: &mut [f32]) -> Result<()> {
        let mut chunks = input.chunks(LEN / 16).zip(output.chunks_mut(LEN / 16));
        chunks.try_for_each(|(input, output)| self.raw(input, output))
    }

    /// Races our all-reduce against `rival`, which is given each way to call MPI in turn.
    fn large(
        &self,
        (rank, stream): &(Communicator, StreamHandle),
        [x, sums]: [&Buffer<f32>; 2],
        rival: &dyn Fn(Raw) -> Result<()>,
    ) -> Result<()> {
        let mut ours =
            || rank.all_reduce(stream, x, sums, Reduction::Sum).and(stream.synchronize());
        let times = self
            .race(1, [&mut || rival(Self::raw), &mut || rival(Self::raw_in_chunks), &mut ours])?;
        stream.fill(sums, 0.0).and_then(|()| ours())?;
        self.check(&stream.download(sums)?);
        let (name, [whole, chunks, ours]) =
            (&rank.device().info().backend, times.map(|it| it * 1e3));
        self.say(format!("64 MiB, {name}: {ours:.1} ms"));
        for (how, raw) in [("one call", whole), ("calls of 4 MiB", chunks)] {
            self.say(format!("  raw, {how}: {raw:.1} ms, so {:.2} times its rate", raw / ours));
        }
        Ok(())
    }

    fn large_on_host(&self, host: &DeviceHandle) -> Result<()> {
        let (ours, x, sums) = (self.join(host)?, host.alloc_pinned(LEN)?, host.alloc_pinned(LEN)?);
        ours.1.fill(&x, 1.0)?;
        self.large(&ours, [&x, &sums], &|raw| raw(self, &x.read()?, &mut sums.write()?))
    }

    /// The rival downloads to pinned memory, calls MPI and uploads, in turn.
    fn large_on_device(&self, device: &DeviceHandle) -> Result<()> {
        let ours @ (_, stream) = &self.join(device)?;
        let (x, sums) = (Self::ones(stream, LEN)?, stream.alloc(LEN)?);
        let (there, back) = (device.alloc_pinned(LEN)?, device.alloc_pinned(LEN)?);
        self.large(ours, [&x, &sums], &|raw| {
            stream.copy(&x, &there)?;
            raw(self, &there.read()?, &mut back.write()?)?;
            stream.copy(&back, &sums).and(stream.synchronize())
        })?;
        let chunks = device.memory_stats(MemoryKind::Pinned).live - there.size() - back.size();
        self.say(format!("  pinned memory beside the buffers: {} MiB", chunks / MIB));
        Ok(())
    }

    /// The other rivals are the parts of ours.
    fn small(&self, host: &DeviceHandle) -> Result<()> {
        const QUEUED: usize = 100;
        let ((rank, stream), provider) = (self.join(host)?, MpiProvider::adopt(&self.world)?);
        let alone = Communicator::local(std::slice::from_ref(host))?.remove(0);
        let (x, sum) = (Self::ones(&stream, 1)?, stream.alloc::<f32>(1)?);
        let queue = |rank: &Communicator| rank.all_reduce(&stream, &x, &sum, Reduction::Sum);
        let uses = [x.used_as(Access::Read), sum.used_as(Access::Write)];
        let empty_task = || stream.host_task(&uses, |_| Ok(()));
        let peers = || (0..provider.size()).filter(|peer| *peer != provider.rank());
        let mut notes = || {
            peers().try_for_each(|peer| provider.send_note(peer, vec![0; 80]))?;
            peers().try_for_each(|peer| {
                provider.receive_note(peer, std::time::Duration::MAX).map(drop)
            })
        };
        let times = self.race(
            1000,
            [
                &mut || self.raw(&[1.0], &mut [0.0]),
                &mut notes,
                &mut || empty_task().and(stream.synchronize()),
                &mut || queue(&alone).and(stream.synchronize()),
                &mut || queue(&rank).and(stream.synchronize()),
            ],
        )?;
        let mut many = || (0..QUEUED).try_for_each(|_| queue(&rank)).and(stream.synchronize());
        let mut tasks = || (0..QUEUED).try_for_each(|_| empty_task()).and(stream.synchronize());
        let queued = self.race(10, [&mut tasks, &mut many])?;
        self.check(&stream.download(&sum)?);
        let [raw, notes, task, alone, ours] = times.map(|it| it * 1e6);
        let [tasks, many] = queued.map(|it| it * 1e6 / QUEUED as f64);
        self.say(format!("4 bytes, host: {ours:.1} us with a wait for each, raw {raw:.1} us"));
        self.say(format!("  an empty host task and the wait for it: {task:.1} us"));
        self.say(format!("  the whole call with one rank: {alone:.1} us"));
        self.say(format!("  an exchange of notes through MPI: {notes:.1} us"));
        self.say(format!(
            "  each of {QUEUED} with one wait: {many:.1} us, an empty task {tasks:.1} us"
        ));
        Ok(())
    }

    /// How far a call raises the process's peak, on Linux.
    fn memory(&self, host: &DeviceHandle) -> Result<()> {
        let peak = || {
            let status = std::fs::read_to_string("/proc/self/status").ok()?;
            let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
            Some(line.trim_end_matches("kB").trim().parse::<f64>().ok()? / 1024.0)
        };
        let (rank, stream) = self.join(host)?;
        let x = Self::ones(&stream, 8 * LEN)?;
        let Some(before) = peak() else { return Ok(()) };
        for len in [LEN / 4, LEN, 8 * LEN] {
            let part = x.slice(..len)?;
            rank.all_reduce(&stream, &part, &part, Reduction::Sum).and(stream.synchronize())?;
            let (size, added) = (part.size() / MIB, peak().unwrap_or(f64::NAN) - before);
            self.say(format!("memory beside {size} MiB, host: {added:.1} MiB"));
        }
        drop(x);
        host.trim();
        Ok(())
    }
}
