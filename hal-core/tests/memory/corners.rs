//! Where two mechanisms meet: loans and holds, failure and staging, user code and locks.

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use hal_core::backend::{Kernel, Module, Properties};
use hal_core::*;
use hal_host::{HostStream, Kernels};

use crate::rig::{Gate, MIB, open_with};

/// Long enough for any machine. Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

fn kernel(
    device: &DeviceHandle,
    signature: Signature,
    run: fn(hal_host::Call<'_>) -> Result<()>,
) -> Result<KernelHandle> {
    let name = signature.name().to_owned();
    let source = ModuleSource::new("corners", [signature]).code(Kernels::new().with(&name, run));
    device.load(&source)?.kernel(&name)
}

/// Leaves a failed result in `buffer`.
fn spoil(buffer: &Buffer) -> Result<()> {
    let stream = buffer.device().stream()?;
    let gate = Gate::in_callback(&stream);
    stream.callback(|_| Err(Error::new(ErrorKind::Execution, "spoilt")))?;
    stream.fill(buffer, 0)?;
    drop(gate);
    assert_eq!(buffer.read().unwrap_err().message(), "spoilt");
    Ok(())
}

#[test]
fn a_loan_is_not_memory_that_held_work_will_still_read() -> Result<()> {
    let stream = hal_host::open()?.stream()?;
    let (x, y, lender) = (stream.upload(&[1u8; 64])?, stream.alloc(64)?, stream.lender()?);
    let work = |work: &mut ForeignWork| {
        // This waits behind the foreign work, as a copy from another thread would.
        stream.copy(&x, &y)?;
        drop(x);
        let loan = lender.lend(64, None)?;
        let address = loan.address() as usize;
        work.stream::<HostStream>()?.enqueue(move || {
            // SAFETY: the loan has 64 bytes, and was alive when this was queued.
            unsafe { std::ptr::with_exposed_provenance_mut::<u8>(address).write_bytes(9, 64) };
            Ok(())
        });
        Ok(())
    };
    // SAFETY: the work touches only its loan.
    unsafe { stream.foreign(&[], work)? };
    assert_eq!(stream.download(&y)?, [1; 64]);
    Ok(())
}

#[test]
fn foreign_work_gets_its_own_returned_loan_again() -> Result<()> {
    let stream = hal_host::open()?.stream()?;
    let lender = stream.lender()?;
    let address = || lender.lend(64, None).map(|loan| loan.address());
    // SAFETY: the work queues nothing.
    let addresses = unsafe { stream.foreign(&[], |_| Ok([address()?, address()?, address()?]))? };
    assert_eq!(addresses, [addresses[0]; 3]);
    Ok(())
}

#[test]
fn a_staged_output_is_overwritten_without_inheriting_its_failure() -> Result<()> {
    let (device, _) = open_with(true, 64 * MIB, |it| it.constraints.host_bindings = false);
    let ones = kernel(&device, Signature::new("ones").write::<u8>("out"), |mut call| {
        call.output::<u8>().map(|out| out.fill(1))
    })?;
    let keep = kernel(&device, Signature::new("keep").read_write::<u8>("out"), |_| Ok(()))?;
    let out = External::from_vec(&device, vec![0u8; 64]).into_buffer()?;
    spoil(&out)?;
    let updated = device.blocking(|stream| stream.launch(&keep, Grid::items(64), &out));
    assert_eq!(updated.unwrap_err().message(), "spoilt");
    device.blocking(|stream| stream.launch(&ones, Grid::items(64), &out))?;
    assert_eq!(*out.read()?, [1; 64]);
    Ok(())
}

#[test]
fn a_copy_between_devices_that_a_failed_stream_refuses_changes_nothing() -> Result<()> {
    let (near, far) = (hal_host::open()?, hal_host::open()?);
    // SAFETY: the host backend answers with an error for memory that it cannot reach.
    let remote = unsafe { far.wrap_segment(Segment::new(MemoryKind::Device, 4, ()))? };
    let (stream, dst) = (near.stream()?, near.alloc_pinned::<u8>(4)?);
    dst.copy_from_slice(&[7; 4])?;
    stream.callback(|_| Err(Error::invalid("earlier")))?;
    assert!(stream.synchronize().is_err());
    assert_eq!(
        stream.copy(&remote, &dst).unwrap_err().message(),
        "the stream failed earlier: earlier"
    );
    assert_eq!(*dst.read()?, [7; 4]);
    Ok(())
}

#[test]
fn another_devices_loss_that_reaches_foreign_work_does_not_lose_this_one() -> Result<()> {
    let device = hal_host::open()?;
    let (stream, x) = (device.stream()?, device.alloc::<u8>(1)?);
    let watched = x.clone();
    stream.callback(move |_| {
        // This is refused once the foreign work, which writes it, waits behind this callback.
        while watched.device().download(&watched).is_ok() {}
        Err(Error::new(ErrorKind::DeviceLost, "some other device"))
    })?;
    // SAFETY: the work queues nothing.
    let outcome = unsafe { stream.foreign(&[x.used_as(Access::Write)], |_| Ok(())) };
    assert_eq!(outcome.unwrap_err().message(), "some other device");
    assert!(!device.is_lost());
    Ok(())
}

#[test]
fn a_timed_wait_does_not_outlast_its_timeout_for_a_release_hook() -> Result<()> {
    let device = hal_host::open()?;
    let stream = device.stream()?;
    let ((begin, has_begun), (finish, may_finish)) = (mpsc::channel(), mpsc::channel());
    let hook = move || {
        begin.send(()).unwrap();
        let _ = may_finish.recv_timeout(PATIENCE);
    };
    let x = External::from_vec(&device, vec![0u8; 4]).on_release(hook).into_buffer()?;
    let gate = Gate::in_callback(&stream);
    stream.fill(&x, 1)?;
    drop((x, gate));
    has_begun.recv().unwrap();
    stream.synchronize_timeout(Duration::from_millis(1))?;
    device.synchronize_timeout(Duration::from_millis(1))?;
    assert!(finish.send(()).is_ok(), "the waits lasted until the hook gave up");
    Ok(())
}

/// Keeps its device's memory as low as it can.
struct Thrifty(Arc<dyn Allocator>, WeakDevice);

impl Allocator for Thrifty {
    fn allocate(&self, request: &Request) -> Result<Block> {
        self.0.allocate(request)
    }

    fn free(&self, block: Block) {
        self.0.free(block);
        self.1.upgrade().inspect(DeviceHandle::trim);
    }
}

#[test]
fn an_allocator_may_call_the_device_when_a_staging_chunk_comes_back() -> Result<()> {
    let device = hal_host::open()?;
    let thrifty = Thrifty(device.allocator(MemoryKind::Pinned)?, device.downgrade());
    device.set_allocator(MemoryKind::Pinned, Some(Arc::new(thrifty)))?;
    let (stream, (sender, outcome)) = (device.stream()?, mpsc::channel());
    std::thread::spawn(move || {
        let uploads = (0..10).map(|byte| stream.upload(&vec![byte; 60 << 10]));
        sender.send(uploads.collect::<Result<Vec<Buffer>>>())
    });
    let uploads = outcome.recv_timeout(PATIENCE).expect("the uploads are deadlocked")?;
    assert_eq!(device.download(&uploads[9])?, vec![9; 60 << 10]);
    Ok(())
}

/// Writes its name down when it is dropped.
struct Named(&'static str, Arc<Mutex<Vec<&'static str>>>);

impl Drop for Named {
    fn drop(&mut self) {
        self.1.lock().unwrap().push(self.0);
    }
}

impl Kernel for Named {}

// SAFETY: it has no variables.
unsafe impl Module for Named {
    fn kernel(&self, _: &Signature) -> Result<Box<dyn Kernel>> {
        Ok(Box::new(Self("kernel", Arc::clone(&self.1))))
    }
}

struct NamedModules(Arc<dyn Device>, Arc<Mutex<Vec<&'static str>>>);

// SAFETY: all else is the host's, whose streams refuse another backend's kernels.
unsafe impl Device for NamedModules {
    fn properties(&self) -> &Properties {
        self.0.properties()
    }

    fn allocator(&self, kind: MemoryKind) -> Option<Arc<dyn Allocator>> {
        self.0.allocator(kind)
    }

    fn create_stream(&self, options: &StreamOptions) -> Result<Box<dyn Stream>> {
        self.0.create_stream(options)
    }

    fn load(&self, _: &ModuleSource, _: &Code) -> Result<Box<dyn Module>> {
        Ok(Box::new(Named("module", Arc::clone(&self.1))))
    }
}

#[test]
fn a_module_outlives_its_kernel_when_the_kernel_is_the_last_handle() -> Result<()> {
    let dropped = Arc::default();
    let native = NamedModules(hal_host::Host.open(0)?, Arc::clone(&dropped));
    let last = kernel(&DeviceHandle::new(Arc::new(native))?, Signature::new("idle"), |_| Ok(()))?;
    drop(last);
    assert_eq!(*dropped.lock().unwrap(), ["kernel", "module"]);
    Ok(())
}

#[test]
fn nested_foreign_work_that_waits_for_the_outer_stream_gets_an_error() -> Result<()> {
    let device = hal_host::open()?;
    let (outer, inner) = (device.stream()?, device.stream()?);
    let wait = || outer.synchronize_timeout(PATIENCE).map_err(|error| error.kind());
    // SAFETY: neither queues anything.
    let outcome = unsafe { outer.foreign(&[], |_| inner.foreign(&[], |_| Ok(wait())))? };
    assert_eq!(outcome, Err(ErrorKind::WouldDeadlock));
    Ok(())
}

#[test]
fn peaks_start_again_from_the_present_figures() -> Result<()> {
    let device = crate::rig::open(false);
    let _kept = device.alloc::<u8>(100)?;
    drop(device.alloc::<u8>(8 * MIB)?);
    device.trim();
    device.reset_peaks(MemoryKind::Device);
    drop(device.alloc::<u8>(50)?);
    let stats = device.memory_stats(MemoryKind::Device);
    assert_eq!((stats.peak_live, stats.peak_reserved), (150, stats.reserved));
    Ok(())
}

#[test]
fn an_allocator_can_learn_when_a_freed_block_is_ready() -> Result<()> {
    struct Keeper(Arc<dyn Allocator>, Mutex<Vec<Block>>);
    impl Allocator for Keeper {
        fn allocate(&self, request: &Request) -> Result<Block> {
            self.0.allocate(request)
        }

        fn free(&self, block: Block) {
            self.1.lock().unwrap().push(block);
        }
    }
    let stream = crate::rig::open(false).stream()?;
    let keeper =
        Arc::new(Keeper(stream.device().driver_allocator(MemoryKind::Device)?, Mutex::default()));
    stream.set_allocator(Some(Arc::clone(&keeper) as _))?;
    let gate = Gate::in_callback(&stream);
    drop(stream.zeros::<u8>(64)?);
    let block = keeper.1.lock().unwrap().remove(0);
    assert!(block.poll_ready_for(Some(stream.id())) && !block.poll_ready_for(None));
    drop(gate);
    let start = std::time::Instant::now();
    while !block.poll_ready_for(None) {
        assert!(start.elapsed() < PATIENCE, "polling alone never saw the work end");
        std::thread::yield_now();
    }
    Ok(())
}

#[test]
fn a_renewed_stream_follows_a_librarys_work_on_memory_that_is_still_lent() -> Result<()> {
    let stream = hal_host::open()?.stream()?;
    let _loan = stream.lender()?.lend(64, None)?;
    let gate = Gate::in_kernel(&stream);
    // SAFETY: the work queues nothing.
    let failed = unsafe { stream.foreign(&[], |_| Err::<(), _>(Error::invalid("no plan"))) };
    assert!(failed.is_err());
    stream.renew()?;
    let next = stream.record()?;
    assert!(!next.is_done()?);
    drop(gate);
    next.wait()
}

#[test]
fn a_callback_cannot_wait_for_one_whose_every_way_out_is_behind_either() -> Result<()> {
    let device = hal_host::open()?;
    let (streams, (answered, answers)) = ([device.stream()?, device.stream()?], mpsc::channel());
    let starters = streams.each_ref().map(|stream| {
        let ((starter, events), answered) = (mpsc::channel::<Vec<EventHandle>>(), answered.clone());
        let wait = move |before| {
            let _ = answered.send(EventHandle::wait_any(&events.recv().unwrap()));
            before
        };
        stream.callback(wait).map(|()| starter)
    });
    let behind_both = vec![streams[0].record()?, streams[1].record()?];
    for starter in starters {
        starter?.send(behind_both.clone()).unwrap();
    }
    let first = answers.recv_timeout(PATIENCE).unwrap();
    assert_eq!(first.unwrap_err().kind(), ErrorKind::WouldDeadlock);
    device.synchronize()
}
