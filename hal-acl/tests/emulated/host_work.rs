//! What `hal-core` does on the host between ACL's tasks, and renewing a stream that it failed.

use hal_core::{Access, ErrorKind, Feature, Grid, IndirectGrid};

use crate::harness::*;

#[test]
fn an_indirect_launch_reads_counts_that_a_kernel_wrote() {
    on_with(ALL, &[ON_DEMAND], || {
        let device = open(0)?;
        assert!(!device.capabilities().is_native(Feature::IndirectLaunch));
        let (stream, kernel) = (device.stream()?, add_one(&device)?);
        // The counts start off the 64 bytes that ACL's queued copies need.
        let (counts, data) = (stream.upload(&[9u32, 1, 0, 0])?.slice(1..)?, stream.zeros(12)?);
        stream.launch(&kernel, Grid::items(3), &counts)?;
        stream.launch_indirect(&kernel, IndirectGrid::new(&counts).group_size(4), &data)?;
        assert_eq!(stream.download::<u32>(&data)?, [[1; 4], [1; 4], [0; 4]].concat());

        stream.write(&[1, 65_536, 1], &counts)?;
        stream.launch_indirect(&kernel, &counts, &data)?;
        assert_eq!(stream.synchronize().unwrap_err().kind(), ErrorKind::TooLarge);
        stream.renew()?;
        assert_eq!(stream.download(&stream.upload(&[5u8])?)?, [5]);
        Ok(())
    });
}

#[test]
fn a_host_task_gets_device_memory_in_stream_order() {
    on_with(ALL, &[ON_DEMAND], || {
        let device = open(0)?;
        let (stream, kernel) = (device.stream()?, add_one(&device)?);
        let data = stream.upload(&numbers(20))?;
        let (input, output) = (data.slice(1..3)?, data.slice(17..19)?);
        stream.launch(&kernel, Grid::items(20), &data)?;
        stream.host_task(
            &[input.used_as(Access::Read), output.used_as(Access::Write)],
            |buffers| {
                let sum = buffers.input::<u32>(0)?.iter().sum();
                buffers.output::<u32>(1)?.fill(sum);
                Ok(())
            },
        )?;
        stream.launch(&kernel, Grid::items(20), &data)?;
        assert_eq!(stream.download(&data)?[16..], [18, 6, 6, 21]);
        Ok(())
    });
}

#[test]
fn a_renewed_stream_captures_its_graphs_again() {
    on(ALL, || {
        let Captured { graph, data, stream } = Captured::new(&open(0)?)?;
        fail_on_the_host(&stream)?;
        stream.renew()?;
        (0..2).try_for_each(|_| stream.replay(&graph))?;
        assert_eq!((stream.download(&data)?, calls(c"aclmdlRIExecuteAsync")), (vec![12], 2));
        wait_until(|| live(c"graphs") == 1);
        Ok(())
    });
}

#[test]
fn a_stream_is_not_renewed_after_a_fault_of_the_npu() {
    on(ALL, || {
        let device = open(0)?;
        let (stream, fault) = (device.stream()?, builtin(&device, "fault", Access::Write)?);
        stream.launch(&fault, Grid::items(1), stream.alloc::<u32>(1)?)?;
        stream.synchronize().unwrap_err();
        assert!(stream.renew().is_err() && stream.synchronize().is_err());
        Ok(())
    });
}
