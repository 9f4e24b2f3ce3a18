//! Closures in the place of kernels.

use hal_runtime::ErrorKind::{Execution, InvalidArgument, NotFound, ReadOnly};
use hal_runtime::host::HostStream;
use hal_runtime::{Access, Buffer, Error, Grid, MemoryKind, SlowPath};

use super::mock::Mock;
use super::{hold, load, refused, two_kernels};

#[test]
fn its_foreign_work_is_ordered_like_the_kernel_and_gets_the_launch() {
    let source = two_kernels().refine("scale", |scale| scale.optional_named("x"));
    let source = source.constant("OFFSET", 0.5f32).library("mock", "scale", |call| {
        let (out, x) = (call.buffer::<f32>("out")?, call.buffer::<f32>("x")?);
        assert_eq!(
            (call.items(), call.groups(), call.group_size()),
            ([5, 1, 1], [2, 1, 1], [4, 1, 1])
        );
        assert_eq!(out.kind(), MemoryKind::Device);
        let (factor, offset) = (call.value::<f32>("factor")?, call.constant::<f32>("OFFSET")?);
        let workspace = call.stream().upload(&[offset])?;
        let [out, x, offset] = [&out, &x, &workspace].map(|buffer| {
            Some(buffer.address() as usize as *mut f32).filter(|_| !buffer.is_empty()).map(Pointer)
        });
        let task = move || {
            // SAFETY: each is a declared buffer of at least one element, and it is this task's turn.
            let read = |from: Option<Pointer>| from.map_or(1.0, |from| unsafe { from.0.read() });
            // SAFETY: as for the reads.
            unsafe { out.unwrap().0.write(read(x) * factor + read(offset)) };
            Ok(())
        };
        // SAFETY: the task runs on the stream, and touches only the arguments and the workspace.
        unsafe {
            call.foreign(&[workspace.used_as(Access::Read)], |work| {
                work.stream::<HostStream>().map(|stream| stream.enqueue(task))
            })
        }
    });
    let device = Mock::bare().open();
    let (scale, stream) = (load(&device, &source, "scale"), device.stream().unwrap());
    let (other, out) = (device.stream().unwrap(), stream.zeros::<f32>(2).unwrap());
    let x = other.upload(&[2.0f32, 0.0]).unwrap();
    stream.launch(&scale, Grid::items(5), (&out, &x, 3.0f32)).unwrap();
    assert_eq!(other.download(&out).unwrap(), [6.5, 0.0]);

    let elsewhere = Mock::new().open().alloc_pinned::<f32>(1).unwrap();
    stream.launch(&scale, Grid::items(5), (&elsewhere, None::<&Buffer<f32>>, 4.0f32)).unwrap();
    assert_eq!(*elsewhere.read().unwrap(), [4.5]);
    assert_eq!(device.slow_path_count(SlowPath::StagedArgument), 1);
    assert_eq!(device.slow_path_count(SlowPath::Fallback), 0);
}

#[derive(Clone, Copy)]
struct Pointer(*mut f32);

// SAFETY: it is only used in the order of the stream.
unsafe impl Send for Pointer {}

#[test]
fn its_mistakes_and_panics_are_errors_and_spoil_only_what_it_began() {
    let source = two_kernels().library("mock", "scale", |call| {
        let out = call.buffer::<f32>("out")?;
        match call.value::<f32>("factor")? as u32 {
            0 => call.buffer::<u32>("x").map(drop),
            1 => call.value::<f32>("x").map(drop),
            2 => call.buffer::<f32>("y").map(drop),
            3 => call.stream().fill(&call.buffer("x")?, 0f32),
            4 => panic!("no licence"),
            _ => call.stream().fill(&out.slice(..1)?, 0.0).and(Err(Error::invalid("halfway"))),
        }
    });
    let device = Mock::new().open();
    let (scale, stream) = (load(&device, &source, "scale"), device.stream().unwrap());
    let [out, x] = [(); 2].map(|()| stream.upload(&[1.0f32; 2]).unwrap());
    let launch = |case: f32| stream.launch(&scale, Grid::items(1), (&out, &x, case));
    refused(InvalidArgument, &["`scale`", "`x` is not a buffer of u32"], launch(0.0));
    refused(InvalidArgument, &["`x` is not a value"], launch(1.0));
    refused(NotFound, &["\"y\""], launch(2.0));
    refused(ReadOnly, &[], launch(3.0));
    refused(Execution, &["no licence"], launch(4.0));
    assert_eq!(stream.download(&out).unwrap(), [1.0; 2]);

    let gate = hold(&stream);
    refused(InvalidArgument, &["halfway"], launch(5.0));
    drop(gate);
    stream.synchronize().unwrap();
    refused(InvalidArgument, &["halfway"], device.download(&out.slice(1..).unwrap()));
}
