//! Beside other users of ACL: an application such as torch_npu, and vendor operators.

use std::ffi::c_char;
use std::ptr::{null, null_mut};

use hal_acl::Acl;
use hal_core::{Access, DeviceHandle, ErrorKind, Grid, MemoryKind, Segment};

use crate::harness::*;

#[path = "../../examples/aclnn_add.rs"]
#[expect(unreachable_pub, reason = "the example is a crate of its own too")]
mod aclnn_add;

fn current_context() -> Handle {
    let mut context = null_mut();
    assert_eq!(acl!(aclrtGetCurrentContext(&mut context => *mut Handle)), 0);
    context
}

/// Initialises ACL first, and has a stream and a word of memory in device 1's default context.
struct Application {
    context: Handle,
    stream: Handle,
    memory: Handle,
}

impl Application {
    fn start() -> Self {
        let (mut stream, mut memory) = (null_mut(), null_mut());
        assert_eq!(acl!(aclInit(null() => *const c_char)), 0);
        assert_eq!(acl!(aclrtSetDevice(1 => i32)), 0);
        assert_eq!(acl!(aclrtCreateStream(&mut stream => *mut Handle)), 0);
        assert_eq!(acl!(aclrtMalloc(&mut memory => *mut Handle, 4 => usize, 0 => i32)), 0);
        Self { context: current_context(), stream, memory }
    }

    fn fill(&self, byte: i32) -> i32 {
        let Self { memory, stream, .. } = *self;
        acl!(aclrtMemsetAsync(
            memory => Handle, 4 => usize, byte => i32, 4 => usize, stream => Handle
        ))
    }

    /// Checks that its context is current and everything of its own is still there.
    fn finish(self) {
        assert_eq!((current_context(), self.fill(0)), (self.context, 0));
        assert_eq!(acl!(aclrtSynchronizeStream(self.stream => Handle)), 0);
        assert_eq!(acl!(aclrtFree(self.memory => Handle)), 0);
        assert_eq!(acl!(aclrtDestroyStream(self.stream => Handle)), 0);
        let global = [
            c"aclFinalize",
            c"aclFinalizeReference",
            c"aclrtResetDevice",
            c"aclrtResetDeviceForce",
        ];
        assert_eq!(global.map(calls), [0; 4]);
    }
}

#[test]
fn the_applications_context_survives_our_calls_drops_and_faults() {
    on(ALL, || {
        let application = Application::start();
        for index in [0, 1] {
            let device = open(index)?;
            assert_eq!(current_context(), application.context);
            assert_ne!(hal_acl::context(&device)?, application.context);
            let stream = device.stream()?;
            let data = stream.upload(&[1u32])?;
            assert_eq!(
                (stream.download(&data)?, current_context()),
                (vec![1], application.context)
            );
            stream.launch(&builtin(&device, "fault", Access::Write)?, Grid::items(1), &data)?;
            stream.synchronize().unwrap_err();
        }
        // Only a context that is still in continue mode accepts this.
        assert_eq!(acl!(aclrtSetStreamFailureMode(application.stream => Handle, 0 => u64)), 0);
        application.finish();
        Ok(())
    });
}

#[test]
fn an_adopted_stream_is_shared_in_order_and_left_alive() {
    on(ALL, || {
        let application = Application::start();
        // SAFETY: the application's context, stream and memory outlive this block.
        unsafe {
            let refused = hal_acl::adopt_stream(&open(1)?, application.stream).unwrap_err();
            assert_eq!(
                (refused.kind(), refused.driver_code()),
                (ErrorKind::InvalidArgument, Some(107_003))
            );
            assert!(Acl::new().adopt_context(null_mut()).is_err());

            let device = DeviceHandle::new(Acl::new().adopt_context(application.context)?)?;
            assert_eq!((device.info().index, hal_acl::context(&device)?), (1, application.context));
            let stream = hal_acl::adopt_stream(&device, application.stream)?;
            stream.set_allocator(Some(device.allocator(MemoryKind::Device)?))?;
            let theirs = Segment::new(MemoryKind::Device, 4, ())
                .with_device_address(application.memory.addr() as u64);
            let theirs = device.wrap_segment(theirs)?.cast::<u32>()?;
            assert_eq!(
                stream.foreign(&[theirs.used_as(Access::Write)], |_| Ok(application.fill(1)))?,
                0
            );
            stream.launch(&add_one(&device)?, Grid::items(1), &theirs)?;
            assert_eq!(device.download(&theirs)?, [0x0101_0102]);
            device.synchronize()?;
        }
        assert_eq!(live(c"allocators"), 0);
        application.finish();
        Ok(())
    });
}

#[test]
fn a_failed_adopted_stream_is_not_renewed_but_can_be_adopted_again() {
    on(ALL, || {
        let application = Application::start();
        // SAFETY: the application's context and stream outlive this block.
        unsafe {
            let device = DeviceHandle::new(Acl::new().adopt_context(application.context)?)?;
            let failed = hal_acl::adopt_stream(&device, application.stream)?;
            failed.set_allocator(Some(device.allocator(MemoryKind::Device)?))?;
            fail_on_the_host(&failed)?;
            assert_eq!(failed.renew().unwrap_err().kind(), ErrorKind::Unsupported);
            assert_eq!((live(c"streams"), live(c"allocators")), (1, 1));
            drop(failed);
            wait_until(|| live(c"allocators") == 0);
            let stream = hal_acl::adopt_stream(&device, application.stream)?;
            assert_eq!(stream.download(&stream.upload(&[5u8])?)?, [5]);
        }
        application.finish();
        Ok(())
    });
}

#[test]
fn adopting_a_stream_again_and_again_reuses_one_allocator_object() {
    on(&["a2"], || {
        let application = Application::start();
        // SAFETY: the application's context outlives the device.
        let device = DeviceHandle::new(unsafe { Acl::new().adopt_context(application.context) }?)?;
        let mut objects = std::collections::HashSet::new();
        for _ in 0..10 {
            // SAFETY: the application's stream outlives this one.
            let stream = unsafe { hal_acl::adopt_stream(&device, application.stream) }?;
            stream.set_allocator(Some(device.allocator(MemoryKind::Device)?))?;
            let mut parts: [Handle; 6] = [null_mut(); 6];
            let [descriptor, object, allocate, free, advise, address] = &mut parts;
            let code = acl!(aclrtAllocatorGetByStream(
                application.stream => Handle, descriptor => *mut Handle, object => *mut Handle,
                allocate => *mut Handle, free => *mut Handle, advise => *mut Handle,
                address => *mut Handle
            ));
            assert_eq!(code, 0);
            objects.insert(*object);
            drop(stream);
            wait_until(|| live(c"allocators") == 0);
        }
        assert_eq!(objects.len(), 1);
        drop(device);
        application.finish();
        Ok(())
    });
}

#[test]
fn aclnn_add_runs_with_a_workspace_from_the_pool() {
    for printed in on_with(ALL, &[], aclnn_add::main) {
        assert!(printed.contains("workspace from the pool: 16384 bytes"), "{printed}");
    }
}
