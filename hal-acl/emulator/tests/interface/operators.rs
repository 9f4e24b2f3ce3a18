//! `aclnnAdd`, `aclnnEmbedding`, and the graph engine's use of a registered allocator.

use std::sync::Mutex;

use crate::harness::*;

fn tensor(shape: &[i64], strides: &[i64], data: usize) -> usize {
    typed_tensor(0, shape, strides, data)
}

fn typed_tensor(data_type: u32, shape: &[i64], strides: &[i64], data: usize) -> usize {
    let (rank, stored) = (shape.len(), [shape.iter().product::<i64>()]);
    word!(aclCreateTensor(
        shape.as_ptr(),
        rank,
        data_type,
        strides.as_ptr(),
        0,
        2,
        stored.as_ptr(),
        1,
        data
    ))
}

scenario!(add_broadcasts_and_writes_its_workspace, [], || {
    let transposed = tensor(&[2, 2], &[1, 2], upload(&[1_f32, 2.0, 3.0, 4.0]));
    let (row, data, factor) = (tensor(&[2], &[1], upload(&[10_f32, 20.0])), device(16), 2_f32);
    let (out, alpha) =
        (tensor(&[2, 2], &[2, 1], data), word!(aclCreateScalar(&raw const factor, 0)));
    assert_eq!([tensor(&[2], &[1], data + 4), tensor(&[2], &[2], data)], [NULL; 2]);
    let (mut size, mut executor) = (0_usize, NULL);
    let (size_at, executor_at) = (&raw mut size, &raw mut executor);
    check!(aclnnAddGetWorkspaceSize(transposed, NULL, alpha, out, size_at, executor_at) => 161001);
    check!(aclnnAddGetWorkspaceSize(transposed, row, alpha, row, size_at, executor_at) => 161002);
    check!(aclnnAddGetWorkspaceSize(transposed, row, alpha, out, size_at, executor_at));
    let workspace = device(size);
    check!(aclnnAdd(workspace, size, executor, NULL));
    check!(aclnnAdd(workspace, size, executor, NULL) => 107017, StaleHandle);
    check!(aclrtSynchronizeDevice());
    assert_eq!(read::<f32>(data, 4), [21.0, 43.0, 22.0, 44.0]);
    assert_eq!(read::<f32>(workspace, 4), [20.0, 40.0, 20.0, 40.0]);
    [transposed, row, out].into_iter().for_each(|tensor| check!(aclDestroyTensor(tensor)));
    check!(aclDestroyScalar(alpha));
    assert_eq!(word!(aclemuLiveCount(c"descriptors".as_ptr())), 0);
});

scenario!(embedding_gathers_rows_and_faults_outside_them, [], || {
    let weight = tensor(&[3, 2], &[1, 3], upload(&[1_f32, 2.0, 3.0, 4.0, 5.0, 6.0]));
    let (data, workspace, mut size) = (device(16), device(16), 0_usize);
    let (out, size_at, mut refused) = (tensor(&[2, 2], &[2, 1], data), &raw mut size, NULL);
    for (values, code) in [([2_i32, 0], 0), ([0, 3], 507035), ([-1, 0], 507035)] {
        let indices = typed_tensor(3, &[2], &[1], upload(&values));
        for [indices, out] in [[tensor(&[2], &[1], data), out], [indices, weight]] {
            let plan = &raw mut refused;
            check!(aclnnEmbeddingGetWorkspaceSize(weight, indices, out, size_at, plan) => 161002);
        }
        let executor = output!(aclnnEmbeddingGetWorkspaceSize(weight, indices, out, size_at;));
        check!(aclnnEmbedding(workspace, size, executor, NULL));
        check!(aclrtSynchronizeDevice() => code);
        assert!(code != 0 || read::<f32>(data, 4) == [3.0, 6.0, 1.0, 4.0]);
    }
});

static LOG: Mutex<Vec<&str>> = Mutex::new(Vec::new());

/// The allocator's object is its arena, and a block is the complement of its address.
extern "C" fn alloc(arena: usize, _size: usize) -> usize {
    LOG.lock().unwrap().push("alloc");
    !arena
}

/// Forgets the padding when the size is a multiple of 64.
extern "C" fn advise(_arena: usize, size: usize, near: usize) -> usize {
    LOG.lock().unwrap().push("advise");
    !(near + size.next_multiple_of(64))
}

extern "C" fn free(_arena: usize, _block: usize) {
    LOG.lock().unwrap().push("free");
}

extern "C" fn address_of(block: usize) -> usize {
    !block
}

scenario!(the_graph_engine_draws_from_the_registered_allocator, [], || {
    let (stream, arena, descriptor) = (stream(), device(1024), word!(aclrtAllocatorCreateDesc()));
    check!(aclrtAllocatorSetObjToDesc(descriptor, arena));
    check!(aclrtAllocatorSetAllocFuncToDesc(descriptor, alloc as *const ()));
    check!(aclrtAllocatorSetFreeFuncToDesc(descriptor, free as *const ()));
    check!(aclrtAllocatorRegister(stream, descriptor) => 100000);
    check!(aclemuRunGraph(stream, 32) => 100000);
    check!(aclrtAllocatorSetGetAddrFromBlockFuncToDesc(descriptor, address_of as *const ()));
    check!(aclrtAllocatorSetAllocAdviseFuncToDesc(descriptor, advise as *const ()));
    check!(aclrtAllocatorRegister(stream, descriptor));
    check!(aclrtAllocatorDestroyDesc(descriptor));
    assert_eq!(
        output!(aclrtAllocatorGetByStream(stream; NULL, NULL, NULL, NULL, NULL)),
        descriptor
    );
    check!(aclemuRunGraph(stream, 32));
    assert_eq!(*LOG.lock().unwrap(), ["alloc", "advise", "free", "free"]);
    check!(aclrtMemset(arena, 1, 0, 1) => 0, RaceWithPendingWork);
    check!(aclrtSynchronizeStream(stream));
    assert_eq!(read::<u8>(arena + 63, 2), [0x11, 0x22]);
    check!(aclemuRunGraph(stream, 64) => 107000, AllocatorMisuse);
    check!(aclrtDestroyStream(stream) => 0, AllocatorMisuse);
    check!(aclrtAllocatorUnregister(stream));
});
