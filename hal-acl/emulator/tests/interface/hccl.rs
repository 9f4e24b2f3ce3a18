//! HCCL. Types and reductions are written as its numbers: 2 is `i32`, 4 is `f32`, and 0 is the sum.

use std::thread;

use crate::harness::*;

/// A rank with its device's default context.
#[derive(Clone, Copy)]
struct Rank {
    device: usize,
    handle: usize,
    stream: usize,
}

impl Rank {
    fn enter(self) -> Self {
        check!(aclrtSetDevice(self.device));
        self
    }
}

fn root_info() -> Vec<u8> {
    let mut info = vec![0_u8; 4108];
    check!(HcclGetRootInfo(info.as_mut_ptr()));
    info
}

fn ranks<const N: usize>() -> [Rank; N] {
    let info = &root_info();
    let join = |device: usize| {
        check!(aclrtSetDevice(device));
        let handle = output!(HcclCommInitRootInfo(N, info.as_ptr(), device;));
        Rank { device, handle, stream: stream() }
    };
    thread::scope(|scope| {
        let threads: [_; N] = std::array::from_fn(|device| scope.spawn(move || join(device)));
        threads.map(|thread| thread.join().unwrap())
    })
}

#[test]
fn signatures_and_numbers_match_the_table() {
    let lines = include_str!("../../../tests/hccl.tsv").lines();
    let rows: Vec<Vec<_>> = lines.map(|line| line.split('\t').collect()).collect();
    let is_left_out = |name| ["HcclCommInitAll", "HcclGetCommAsyncError"].contains(&name);
    for row in rows.iter().filter(|row| row[0] == "fn" && !is_left_out(row[1])) {
        let source = include_str!("../../src/exports/hccl.rs");
        let (_, after) = source.split_once(&format!("] {}(", row[1])).expect(row[1]);
        let ours = after.split(')').next().unwrap().split(',');
        let theirs = row[2].split(['(', ')']).nth(1).unwrap().split(", ");
        let is_wide = |kind: &str| {
            kind.ends_with('*') || ["uint64_t", "HcclComm", "aclrtStream"].contains(&kind)
        };
        assert!(ours.map(|it| !it.trim().ends_with("32")).eq(theirs.map(is_wide)), "{}", row[1]);
    }
    let sources = [
        include_str!("../../src/api/hccl/mod.rs"),
        include_str!("../../src/api/hccl/message.rs"),
        include_str!("../../src/api/hccl/number.rs"),
    ];
    let lines = sources.iter().flat_map(|source| source.lines());
    let ours: Vec<_> = lines
        .filter_map(|it| it.trim_start_matches("pub(crate) ").strip_prefix("const "))
        .collect();
    assert!(ours.len() > 20);
    for line in ours {
        let name = format!("HCCL_{}", line.split(':').next().unwrap());
        let row = rows.iter().find(|row| row[1] == name).expect(line);
        assert!(line.ends_with(&format!(" = {};", row[2])), "{line}");
    }
}

scenario!(ranks_round_an_all_reduce_differently, [("DEVICES", "3")], || {
    let outputs = ranks::<3>().map(|rank| {
        let Rank { device: index, handle, stream } = rank.enter();
        assert_eq!(
            [output!(HcclGetRankId(handle;)), output!(HcclGetRankSize(handle;))],
            [index, 3]
        );
        let (input, output) = (upload(&[[1e8_f32, 1.0, -1e8][index], 2.0]), device(8));
        check!(HcclAllReduce(input, output, 2, 4, 0, handle, stream));
        (rank, output)
    });
    let sums = outputs.map(|(rank, output)| {
        check!(aclrtSynchronizeStream(rank.enter().stream));
        read::<f32>(output, 2)
    });
    assert_eq!(sums, [[0.0, 6.0], [0.0, 6.0], [1.0, 6.0]]);
});

scenario!(bad_calls_are_refused, [], || {
    let [Rank { handle, stream, .. }, other] = ranks();
    let (x, y) = (device(64), device(64));
    // Unsigned, f64, a product of bf16 and of i16, and an average.
    for (data_type, reduction, code) in [(9, 0, 5), (10, 0, 5), (11, 1, 5), (1, 1, 5), (4, 4, 1)] {
        check!(HcclAllReduce(x, y, 4, data_type, reduction, handle, stream) => code);
    }
    check!(HcclAllReduce(NULL, y, 4, 4, 0, handle, stream) => 2);
    check!(HcclAllReduce(x, x, 4, 4, 0, handle, stream) => 1, CollectiveMisuse);
    check!(HcclAllReduce(x + 2, y, 4, 4, 0, handle, stream) => 1, CollectiveMisuse);
    check!(HcclAllReduce(pinned(64), y, 4, 4, 0, handle, stream) => 1, CollectiveMisuse);
    check!(HcclAllGather(x, y, 16, 4, handle, stream) => 1, OutOfRange);
    check!(HcclAlltoAll(x, 4, 4, x, 4, 4, handle, stream) => 1);
    check!(HcclAlltoAll(x, 4, 4, y, 2, 5, handle, stream) => 1);
    check!(HcclBroadcast(x, 4, 4, 2, handle, stream) => 1);
    check!(HcclSend(x, 4, 4, 0, handle, stream) => 1);
    check!(HcclBarrier(other.handle, stream) => 1, CollectiveMisuse);
    check!(HcclBarrier(handle, other.stream) => 15);

    check!(HcclBarrier(handle, stream));
    check!(HcclBarrier(handle, crate::harness::stream()) => 0, CollectiveMisuse);
    check!(HcclCommDestroy(handle) => 0, ReleaseUnderPendingWork);
    check!(HcclBarrier(handle, stream) => 15, StaleHandle);
    assert_eq!(live(c"communicators"), 1);
});

scenario!(ranks_that_disagree_are_a_violation, [], || {
    let ranks = ranks::<2>();
    for rank in ranks {
        let Rank { device: index, handle, stream } = rank.enter();
        check!(HcclAllReduce(device(64), device(64), 4 + index, 2, 0, handle, stream));
    }
    for rank in ranks {
        word!(aclrtSetDevice(rank.device));
        assert_eq!(word!(aclrtSynchronizeStream(rank.stream)) as i32, 507015);
    }
    expect_violations(&["CollectiveMisuse"; 2]);
});

scenario!(a_send_waits_for_its_receive, [("HCCL_EXEC_TIMEOUT", "1")], || {
    let [first, second] = ranks();
    check!(HcclSend(upload(&[7, 8]), 2, 2, 1, first.handle, first.stream));
    check!(aclrtSynchronizeStreamWithTimeout(first.stream, 5) => 507046);
    second.enter();
    let room = device(8);
    check!(HcclRecv(room, 2, 2, 0, second.handle, second.stream));
    check!(aclrtSynchronizeStream(second.stream));
    assert_eq!(read::<i32>(room, 2), [7, 8]);

    check!(HcclSend(room, 2, 2, 0, second.handle, second.stream));
    check!(aclrtSynchronizeStream(second.stream) => 107019);
});

scenario!(setting_up_needs_every_rank_and_every_byte, [("HCCL_CONNECT_TIMEOUT", "1")], || {
    let (mut info, mut handle) = (root_info(), 0_usize);
    check!(HcclCommInitRootInfo(2, info.as_ptr(), 2, &raw mut handle) => 1);
    check!(HcclCommInitRootInfo(2, info.as_ptr(), 0, &raw mut handle) => 9);
    info[4107] ^= 1;
    check!(HcclCommInitRootInfo(1, info.as_ptr(), 0, &raw mut handle) => 1, CollectiveMisuse);
});

scenario!(a_310p_lacks_most_and_must_start_first, [("PROFILE", "310p")], || {
    let [Rank { handle, stream, .. }] = ranks();
    let (x, y, mut second) = (device(64), device(64), 0_usize);
    check!(HcclBroadcast(x, 4, 4, 0, handle, stream) => 5);
    check!(HcclBarrier(handle, stream) => 5);
    check!(HcclAllReduce(x, y, 4, 5, 0, handle, stream) => 5);
    check!(HcclAllReduce(x, y, 4, 1, 2, handle, stream) => 5);
    check!(HcclAllReduce(x, y, 4, 1, 0, handle, stream));
    let info = root_info();
    check!(HcclCommInitRootInfo(1, info.as_ptr(), 0, &raw mut second) => 1, CollectiveMisuse);
});
