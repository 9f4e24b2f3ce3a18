//! A warm launch makes no heap allocation in `hal-core`.
//!
//! This is a test program of its own because it replaces the global allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Arc;

use hal_core::backend::{Command, Fault, Module, Properties, Scalar, Ticket};
use hal_core::{
    Access, Allocator, Backend, Buffer, Code, Device, DeviceHandle, Element, Event, Grid,
    KernelHandle, MemoryKind, ModuleSource, Result, Signature, Stream, StreamHandle, StreamOptions,
    Timing,
};
use hal_host::{Host, Kernels};

thread_local! {
    /// This thread's allocations, or `None` while they are not counted.
    static COUNT: Cell<Option<usize>> = const { Cell::new(None) };
}

struct Counting;

#[global_allocator]
static HEAP: Counting = Counting;

// SAFETY: the system's allocator does the work. The other methods default to these two.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        COUNT.set(COUNT.get().map(|count| count + 1));
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

fn allocations(work: impl FnOnce()) -> Option<usize> {
    COUNT.set(Some(0));
    work();
    COUNT.take()
}

fn uncounted<R>(work: impl FnOnce() -> R) -> R {
    let count = COUNT.take();
    let result = work();
    COUNT.set(count);
    result
}

/// The host backend, with its queue and its events left out of the count.
struct Exempt<T>(T);

// SAFETY: it passes every call on.
unsafe impl Device for Exempt<Arc<dyn Device>> {
    fn properties(&self) -> &Properties {
        self.0.properties()
    }

    fn allocator(&self, kind: MemoryKind) -> Option<Arc<dyn Allocator>> {
        self.0.allocator(kind)
    }

    fn create_stream(&self, options: &StreamOptions) -> Result<Box<dyn Stream>> {
        Ok(Box::new(Exempt(self.0.create_stream(options)?)))
    }

    fn load(&self, source: &ModuleSource, code: &Code) -> Result<Box<dyn Module>> {
        self.0.load(source, code)
    }
}

// SAFETY: it passes every call on.
unsafe impl Stream for Exempt<Box<dyn Stream>> {
    unsafe fn submit(&mut self, ticket: Ticket, command: &Command) -> Result<()> {
        // Backends keep a clone, and what that costs is up to `hal-core`.
        let command = command.clone();
        // SAFETY: the caller's promise.
        uncounted(|| unsafe { self.0.submit(ticket, &command) })
    }

    fn record(&mut self, timing: Timing) -> Result<Arc<dyn Event>> {
        uncounted(|| self.0.record(timing))
    }

    fn wait_event(&mut self, event: &Arc<dyn Event>) -> Result<()> {
        uncounted(|| self.0.wait_event(event))
    }

    fn finish(&mut self) -> Result<(), Fault> {
        uncounted(|| self.0.finish())
    }
}

const ITEMS: usize = 64;

type Table = [u32; ITEMS];

struct Rig {
    stream: StreamHandle,
    /// `sum += a + b`
    add: KernelHandle,
    /// `sum += table`, which is 256 bytes by value.
    add_table: KernelHandle,
}

impl Rig {
    fn new() -> Self {
        let signatures = [
            Signature::new("add").read::<u32>("a").read::<u32>("b").read_write::<u32>("sum"),
            Signature::new("add_table").read_write::<u32>("sum").value::<Table>("table"),
        ];
        let kernels = Kernels::new()
            .with("add", |mut call| {
                let (a, b) = (call.input::<u32>()?, call.input::<u32>()?);
                let sums = call.output::<u32>()?.iter_mut();
                sums.zip(a).zip(b).for_each(|((sum, a), b)| *sum += a + b);
                Ok(())
            })
            .with("add_table", |mut call| {
                let sums = call.output::<u32>()?.iter_mut();
                sums.zip(call.value::<Table>()?).for_each(|(sum, term)| *sum += term);
                Ok(())
            });
        let device = DeviceHandle::new(Arc::new(Exempt(Host.open(0).unwrap()))).unwrap();
        let module = device.load(&ModuleSource::new("sums", signatures).code(kernels)).unwrap();
        let [add, add_table] = ["add", "add_table"].map(|name| module.kernel(name).unwrap());
        Self { stream: device.stream().unwrap(), add, add_table }
    }

    fn filled(&self, value: u32) -> Buffer<u32> {
        self.stream.upload(&[value; ITEMS]).unwrap()
    }

    /// Each launch adds 3 to `sum`. Both runs go well past the queue's depth.
    fn assert_free_when_warm(&self, sum: &Buffer<u32>, launch: impl Fn(Grid) -> Result<()>) {
        let launches = 3 * self.stream.device().limits().queue_depth;
        let run = || {
            (0..launches).try_for_each(|_| launch(Grid::items(ITEMS))).unwrap();
            self.stream.synchronize().unwrap();
        };
        run();
        assert_eq!(allocations(run), Some(0));
        assert_eq!(self.stream.download(sum).unwrap(), [6 * launches as u32; ITEMS]);
    }
}

#[test]
fn the_count_sees_allocations_outside_the_backend() {
    let allocate = || drop(std::hint::black_box(Box::new(1)));
    assert_eq!(allocations(allocate), Some(1));
    assert_eq!(allocations(|| uncounted(allocate)), Some(0));
}

#[test]
fn three_buffers() {
    let rig = Rig::new();
    let [a, b, sum] = [1, 2, 0].map(|value| rig.filled(value));
    rig.assert_free_when_warm(&sum, |grid| rig.stream.launch(&rig.add, grid, (&a, &b, &sum)));
}

#[test]
fn values_of_256_bytes() {
    let rig = Rig::new();
    let (sum, table): (_, Table) = (rig.filled(0), [3; ITEMS]);
    rig.assert_free_when_warm(&sum, |grid| rig.stream.launch(&rig.add_table, grid, (&sum, table)));
}

#[test]
fn views_of_one_buffer_made_for_each_launch() {
    let rig = Rig::new();
    let whole = rig.stream.upload(&[[1u32; ITEMS], [2; ITEMS], [0; ITEMS]].concat()).unwrap();
    let part = |index: usize| whole.slice(index * ITEMS..(index + 1) * ITEMS).unwrap();
    rig.assert_free_when_warm(&part(2), |grid| {
        rig.stream.launch(&rig.add, grid, (part(0), part(1), part(2)))
    });
}

#[test]
fn a_derived_signature_with_a_uniform() {
    let rig = Rig::new();
    let signature = Signature::new("add")
        .buffer("sum", Element::made_of(16, [Scalar::U32]), Access::ReadWrite)
        .uniform("term", Element::made_of(4, [Scalar::U32]));
    let kernels = Kernels::new().with("add", |mut call| {
        let (sums, term) = (call.output::<u32>()?, call.value::<u32>()?);
        sums.iter_mut().for_each(|sum| *sum += term);
        Ok(())
    });
    let module = rig.stream.device().load(&ModuleSource::new("sums", [signature]).code(kernels));
    let (add, sum) = (module.unwrap().kernel("add").unwrap(), rig.filled(0));
    rig.assert_free_when_warm(&sum, |grid| rig.stream.launch(&add, grid, (&sum, [3u32, 0])));
}

#[test]
fn a_graph_of_many_buffers_and_temporaries() {
    let rig = Rig::new();
    let (sum, recorder) = (rig.filled(0), rig.stream.device().record_graph("sums").unwrap());
    for (a, b) in (0..20).map(|index| if index == 0 { (1, 2) } else { (0, 0) }) {
        let (stream, b) = (recorder.stream(), rig.filled(b));
        let a = stream.duplicate(&rig.filled(a)).unwrap();
        stream.launch(&rig.add, Grid::items(ITEMS), (&a, &b, &sum)).unwrap();
    }
    let graph = recorder.finish().unwrap();
    rig.assert_free_when_warm(&sum, |_| rig.stream.replay(&graph));
}
