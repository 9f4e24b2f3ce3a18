//! Graphs, host tasks and renewal.

use std::sync::Arc;

use hal_core::{Access, ErrorKind};
use shuttle::thread::spawn;

use super::device::POISON;
use super::{SIZE, contents, explore, filled, streams};

#[test]
fn replays_of_one_graph_from_two_threads_never_mix() {
    explore(|device| {
        let [a, b] = streams(&device);
        let (x, y) = (filled(&a, 1), filled(&b, 2));
        let recorder = device.record_graph("swap").unwrap();
        let (stream, old) = (recorder.stream(), recorder.stream().duplicate(&x).unwrap());
        // An overlapping copy is called again, so a replay takes several steps.
        stream.copy(&old.slice(1..).unwrap(), &old.slice(..SIZE - 1).unwrap()).unwrap();
        stream.copy(&y, &x).and_then(|()| stream.copy(&old, &y)).unwrap();
        drop(old);
        let graph = Arc::new(recorder.finish().unwrap());
        let shared = Arc::clone(&graph);
        let other = spawn(move || b.replay(&shared).unwrap());
        a.replay(&graph).unwrap();
        drop(graph);
        other.join().unwrap();
        assert_eq!([&x, &y].map(|buffer| contents(&device, buffer)), [Ok(1), Ok(2)]);
    });
}

#[test]
fn a_host_task_has_its_output_to_itself_beside_a_replay() {
    explore(|device| {
        let [a, b] = streams(&device);
        let (x, recorder) = (filled(&a, 1), device.record_graph("fill").unwrap());
        recorder.stream().fill(&x, 5).unwrap();
        let graph = recorder.finish().unwrap();
        let other = spawn(move || b.replay(&graph).unwrap());
        a.host_task(&[x.used_as(Access::ReadWrite)], |buffers| {
            for half in buffers.output::<u8>(0)?.chunks_mut(SIZE / 2) {
                half.iter_mut().for_each(|byte| *byte += 1);
                shuttle::thread::yield_now();
            }
            Ok(())
        })
        .unwrap();
        other.join().unwrap();
        assert!(matches!(contents(&device, &x), Ok(5 | 6)));
    });
}

#[test]
fn two_threads_renew_a_stream_once_and_its_failed_result_stays() {
    explore(|device| {
        let [stream] = streams(&device);
        let failed = filled(&stream, POISON);
        assert!(stream.synchronize().is_err());
        let threads = [1, 2].map(|byte| {
            let stream = stream.clone();
            spawn(move || {
                stream.renew().unwrap();
                filled(&stream, byte)
            })
        });
        let results = threads.map(|thread| contents(&device, &thread.join().unwrap()));
        assert_eq!(
            (results, contents(&device, &failed)),
            ([Ok(1), Ok(2)], Err(ErrorKind::Execution))
        );
    });
}
