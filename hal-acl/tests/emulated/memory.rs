//! Each kind of memory, and the graph engine's use of a stream's allocator.

use std::ptr::NonNull;
use std::sync::{Arc, Mutex};

use hal_acl::Acl;
use hal_core::{
    AllocOptions, Allocator, Backend, Bandwidth, Block, DeviceHandle, ErrorKind, Feature, Grid,
    MemoryKind, PagePolicy, Request, Side, StreamHandle,
};

use crate::harness::*;

#[test]
fn any_alignment_and_page_policy_can_be_had() {
    on(ALL, || {
        let device = open(0)?;
        let stream = device.stream()?;
        for kind in [MemoryKind::Device, MemoryKind::Pinned, MemoryKind::Managed] {
            for align in [64, 128, 4096, 4 << 20] {
                let block = device
                    .driver_allocator(kind)?
                    .allocate(&Request::new(192).with_align(align))?;
                assert!(block.address().is_multiple_of(align as u64) && block.size() >= 192);
            }
        }
        let plain = AllocOptions::new;
        let wishes = [PagePolicy::HugeOnly, PagePolicy::NormalOnly]
            .map(|pages| plain().pages(pages).align(512));
        for options in wishes.into_iter().chain([plain().bandwidth(Bandwidth::High)]) {
            let buffer = device.alloc_with::<u32>(1000, &options)?;
            stream.write(&numbers(1000), &buffer)?;
            assert_eq!(stream.download(&buffer)?, numbers(1000));
        }
        assert_eq!(calls(c"aclrtMallocWithCfg"), 1);
        Ok(())
    });
}

#[test]
fn running_out_of_memory_leaves_the_device_usable() {
    on_with(ALL, &[("ACL_EMULATOR_MEMORY", "64MiB")], || {
        let device = open(0)?;
        assert_eq!(device.memory().total, Some(64 << 20));
        let held = device.alloc::<u8>(40 << 20)?;
        assert_eq!(device.alloc::<u8>(40 << 20).unwrap_err().kind(), ErrorKind::OutOfMemory);
        assert_eq!(device.alloc::<u8>(65 << 20).unwrap_err().kind(), ErrorKind::TooLarge);
        drop(held);
        Ok(device.alloc::<u8>(48 << 20).map(drop)?)
    });
}

#[test]
fn the_pool_grows_in_place_or_else_by_segments() {
    on(ALL, || {
        for reservations in [1, 0] {
            if reservations == 0 {
                fail_call(c"aclrtMemGetAllocationGranularity", 1, 207_000);
            }
            let device = open(0)?;
            assert_eq!(device.capabilities().has(Feature::GrowInPlace), reservations > 0);
            let buffers = [device.alloc::<u8>(30 << 20)?, device.alloc::<u8>(50 << 20)?];
            assert_eq!(
                (live(c"reservations"), live(c"device") == 0),
                (reservations, reservations > 0)
            );
            drop(buffers);
            device.trim();
            assert_eq!(live(c"physical") + live(c"device"), 0);
        }
        Ok(())
    });
}

#[test]
fn reserved_addresses_get_and_lose_memory_piece_by_piece() {
    on(ALL, || {
        let native = Acl::new().open(0)?;
        let device = DeviceHandle::new(Arc::clone(&native))?;
        let hal_core::backend::Reservation { segment, space, .. } =
            native.reserve(MemoryKind::Device, 1 << 30)?;
        let page = space.granularity();
        // SAFETY: the ranges are distinct, and only the two that stay committed are used.
        let whole = unsafe {
            (0..3).try_for_each(|index| space.commit(index * page, page))?;
            space.decommit(2 * page, page);
            fail_call(c"aclrtMapMem", 1, 207_001);
            assert_eq!(space.commit(2 * page, page).unwrap_err().kind(), ErrorKind::OutOfMemory);
            device.wrap_segment(segment)?
        };
        drop(space);
        assert_eq!(live(c"physical"), 2);
        let across = whole.slice(page - 128..page + 128)?.cast::<u32>()?;
        device.write(&numbers(64), &across)?;
        assert_eq!(device.download(&across)?, numbers(64));
        Ok(())
    });
}

#[test]
fn registered_memory_is_copied_by_its_host_address_and_bound_by_its_mapped_one() {
    #[repr(align(4096))]
    struct Page([u32; 1024]);
    on(ALL, || {
        let mut page = Box::new(Page([4; 1024]));
        let start = NonNull::from(&mut page.0).cast::<u8>();
        let native = Acl::new().open(0)?;
        let device = DeviceHandle::new(Arc::clone(&native))?;
        // SAFETY: the page outlives every segment, and is touched only through them.
        let register = |offset, size, map| unsafe { native.register(start.add(offset), size, map) };
        assert_eq!(register(16, 64, false).unwrap_err().kind(), ErrorKind::Unsupported);
        if !device.capabilities().has(Feature::ZeroCopyMapping) {
            assert_eq!(register(0, 4096, true).unwrap_err().kind(), ErrorKind::Unsupported);
            return Ok(());
        }
        let (stream, kernel) = (device.stream()?, add_one(&device)?);
        for (offset, expected) in [(0, 5), (1024, 5), (1028, 6)] {
            // SAFETY: the segment is this device's.
            let buffer =
                unsafe { device.wrap_segment(register(offset, 1000, true)?) }?.cast::<u32>()?;
            assert_eq!(register(2048, 64, true).unwrap_err().kind(), ErrorKind::Unsupported);
            assert_ne!(hal_acl::address(&buffer)?.addr() as u64, buffer.address());
            let (buffer, copy) = (buffer.slice(..100)?, stream.alloc::<u32>(100)?);
            let copies = calls(c"aclrtMemcpyAsync") + calls(c"aclrtMemcpy");
            stream.launch(&kernel, Grid::items(100), &buffer)?;
            stream.synchronize()?;
            assert_eq!(calls(c"aclrtMemcpyAsync") + calls(c"aclrtMemcpy"), copies);
            stream.copy(&buffer, &copy)?;
            assert_eq!(stream.download(&copy)?[..99], [expected; 99]);
            device.synchronize()?;
        }
        assert_eq!((live(c"registrations"), &page.0[255..258]), (0, &[4, 5, 6][..]));
        Ok(())
    });
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn a_registration_starts_on_a_page_of_the_hosts_size() {
    const SHIM: &str = "#include <unistd.h>
        extern long __sysconf(int);
        long sysconf(int name) { return name == _SC_PAGESIZE ? 65536 : __sysconf(name); }";
    let folder = tempfile::tempdir().unwrap();
    let (c, library) = (folder.path().join("pages.c"), folder.path().join("pages.so"));
    std::fs::write(&c, SHIM).unwrap();
    let mut compiler = std::process::Command::new("cc");
    assert!(
        compiler.args(["-shared", "-fPIC", "-o"]).args([&library, &c]).status().unwrap().success()
    );
    on_with(&["a2"], &[("LD_PRELOAD", library.to_str().unwrap())], || {
        let mut memory = vec![0u8; 2 << 16];
        let offset = memory.as_ptr().align_offset(1 << 16) + 4096;
        let device = Acl::new().open(0)?;
        if device.properties().capabilities.is_native(Feature::HostRegistration) {
            // SAFETY: the memory outlives the segment, which is dropped at once.
            unsafe { device.register(NonNull::from(&mut memory[offset..]).cast(), 64, true) }?;
        }
        Ok(())
    });
}

#[test]
fn managed_memory_is_prefetched_in_whole_pages() {
    on(ALL, || {
        let device = open(0)?;
        let stream = device.stream()?;
        let managed = device.alloc_managed::<u32>(1 << 20)?;
        let (first, second) = (managed.slice(3..19)?, managed.slice((1 << 19) - 8..(1 << 19) + 8)?);
        first.copy_from_slice(&numbers(16))?;
        stream.prefetch_batch(&[(&first, Side::Device), (&second, Side::Host)])?;
        stream.copy(&first, &second)?;
        stream.launch(&add_one(&device)?, Grid::items(16), &second)?;
        fail_call(c"aclrtMemManagedPrefetchBatchAsync", 1, 207_000);
        stream.prefetch(&second, Side::Host)?;
        stream.fill(&first, 0x0102_0304)?;
        assert_eq!(
            (&*first.read()?, &*second.read()?),
            (&[0x0102_0304; 16][..], &numbers(17)[1..])
        );
        let prefetches =
            [c"aclrtMemManagedPrefetchBatchAsync", c"aclrtMemManagedPrefetchAsync"].map(calls);
        assert_eq!(prefetches, if profile() == "a2" { [2, 1] } else { [0, 0] });
        Ok(())
    });
}

#[test]
fn acl_tells_what_a_pointer_is() {
    on(ALL, || {
        let (near, far) = (Acl::new().open(0)?, Acl::new().open(1)?);
        let take =
            |kind| near.allocator(kind).map(|allocator| allocator.allocate(&Request::new(256)));
        for kind in [MemoryKind::Device, MemoryKind::Pinned, MemoryKind::Managed] {
            let Some(block) = take(kind).transpose()? else { continue };
            assert_eq!(near.pointer_kind(block.address() + 100), Some(kind));
            assert!(kind != MemoryKind::Device || far.pointer_kind(block.address()).is_none());
        }
        assert_eq!(near.pointer_kind(numbers(4).as_ptr().addr() as u64), None);
        assert_eq!(near.pointer_kind(0), None);
        Ok(())
    });
}

/// Notes the hint of each request, and panics at a request of a mebibyte or more.
struct Noting {
    inner: Arc<dyn Allocator>,
    hints: Mutex<Vec<Option<u64>>>,
}

impl Allocator for Noting {
    fn allocate(&self, request: &Request) -> hal_core::Result<Block> {
        assert!(request.size < 1 << 20, "this panic is expected");
        self.hints.lock().unwrap().push(None);
        self.inner.allocate(request)
    }

    fn allocate_near(&self, request: &Request, near: u64) -> hal_core::Result<Block> {
        self.hints.lock().unwrap().push(Some(near));
        self.inner.allocate(request)
    }

    fn free(&self, block: Block) {
        self.inner.free(block);
    }
}

fn run_graph(stream: &StreamHandle, size: usize) -> hal_core::Result<i32> {
    let run = |native| Ok(acl!(aclemuRunGraph(native => Handle, size => usize)));
    // SAFETY: the engine queues on this stream, and touches only what it is lent.
    unsafe { stream.foreign(&[], |work| hal_acl::with_stream(work, run)) }
}

#[test]
fn the_graph_engine_draws_from_the_streams_allocator() {
    on(ALL, || {
        let device = open(0)?;
        for inner in
            [device.allocator(MemoryKind::Device)?, device.driver_allocator(MemoryKind::Device)?]
        {
            let (stream, other) = (device.stream()?, device.stream()?);
            let noting = Arc::new(Noting { inner, hints: Mutex::default() });
            stream.set_allocator(Some(noting.clone()))?;
            assert_eq!(run_graph(&stream, 1000)?, 0);
            assert!(matches!(noting.hints.lock().unwrap()[..], [None, Some(_)]));
            // The engine has freed its blocks under pending work, which checks them.
            assert_eq!(other.download(&other.zeros::<u8>(1000)?)?, [0; 1000]);
            device.trim();
            assert_eq!(run_graph(&stream, 1 << 20)?, 207_001);
            stream.synchronize()?;
            assert_eq!(device.memory_stats(MemoryKind::Device).live, 0);

            stream.set_allocator(None)?;
            assert_eq!((run_graph(&stream, 1000)?, Arc::strong_count(&noting)), (100_000, 1));
            // Left registered, for the stream's drop to undo.
            stream.set_allocator(Some(noting))?;
        }
        Ok(())
    });
}

#[test]
fn a_renewed_stream_lends_from_the_same_allocator() {
    on(ALL, || {
        let device = open(0)?;
        let (stream, inner) = (device.stream()?, device.allocator(MemoryKind::Device)?);
        let noting = Arc::new(Noting { inner, hints: Mutex::default() });
        stream.set_allocator(Some(noting.clone()))?;
        for round in 1..=3 {
            assert_eq!(run_graph(&stream, 1000)?, 0);
            assert_eq!(noting.hints.lock().unwrap().len(), 2 * round);
            fail_on_the_host(&stream)?;
            stream.renew()?;
        }
        // Each of ACL's earlier streams has gone, and its registration with it.
        wait_until(|| (live(c"streams"), live(c"allocators")) == (1, 1));
        Ok(())
    });
}

/// The tail padding must not push the staging chunk among the pool's large sizes.
#[test]
fn small_writes_pin_only_a_small_segment() {
    on(ALL, || {
        let device = open(0)?;
        let stream = device.stream()?;
        // More than one chunk's worth, so that a chunk's shortened end is met too.
        let buffers =
            (0..5).map(|_| stream.upload(&numbers(4096))).collect::<Result<Vec<_>, _>>()?;
        assert_eq!(device.memory_stats(MemoryKind::Pinned).reserved, 2 << 20);
        for buffer in &buffers {
            assert_eq!(stream.download(buffer)?, numbers(4096));
        }
        Ok(())
    });
}
