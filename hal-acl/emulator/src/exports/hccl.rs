//! HCCL's functions. They are `Early`, so that a missing `aclInit` gets one of HCCL's own codes.

use std::ffi::c_char;

use crate::abi::{Address, Handle};
use crate::api::hccl::collective::{self, Call};
use crate::api::hccl::communicator::{self, RootInfo};
use crate::api::hccl::message::{self, Item, RECV, SEND};
use crate::api::hccl::{answer, error_string};
use crate::pointers::{In, Out};

exports! {
    [Early] HcclGetRootInfo(out: Out<RootInfo>) = answer(communicator::root_info(out));
    [Early] HcclCommInitRootInfo(size: u32, info: In<RootInfo>, rank: u32, out: Out<Handle>)
        = answer(communicator::init(size, info, rank, out));
    [Early] HcclCommDestroy(handle: Handle) = answer(communicator::destroy(handle));
    [Early] HcclGetRankSize(handle: Handle, out: Out<u32>) = answer(communicator::size(handle, out));
    [Early] HcclGetRankId(handle: Handle, out: Out<u32>) = answer(communicator::rank(handle, out));
    [Early] HcclGetErrorString(code: i32) -> *const c_char = error_string(code);

    [Early] HcclAllReduce(
        input: Address, output: Address, count: u64, data_type: u32, reduction: u32,
        communicator: Handle, stream: Handle
    ) = answer(collective::all_reduce(
        Call { input, output, count, data_type, communicator, stream }, reduction,
    ));
    [Early] HcclReduceScatter(
        input: Address, output: Address, count: u64, data_type: u32, reduction: u32,
        communicator: Handle, stream: Handle
    ) = answer(collective::reduce_scatter(
        Call { input, output, count, data_type, communicator, stream }, reduction,
    ));
    [Early] HcclAllGather(
        input: Address, output: Address, count: u64, data_type: u32,
        communicator: Handle, stream: Handle
    ) = answer(collective::all_gather(Call { input, output, count, data_type, communicator, stream }));
    [Early] HcclAlltoAll(
        input: Address, count: u64, data_type: u32, output: Address, received: u64, as_type: u32,
        communicator: Handle, stream: Handle
    ) = answer(collective::all_to_all(
        Call { input, output, count, data_type, communicator, stream }, (received, as_type),
    ));
    [Early] HcclBroadcast(
        input: Address, count: u64, data_type: u32, root: u32, communicator: Handle, stream: Handle
    ) = answer(collective::broadcast(
        Call { input, output: input, count, data_type, communicator, stream }, root,
    ));
    [Early] HcclBarrier(handle: Handle, stream: Handle) = answer(collective::barrier(handle, stream));

    [Early] HcclSend(
        buffer: Address, count: u64, data_type: u32, peer: u32, handle: Handle, stream: Handle
    ) = answer(message::batch(&[Item { direction: SEND, buffer, count, data_type, peer }], handle, stream));
    [Early] HcclRecv(
        buffer: Address, count: u64, data_type: u32, peer: u32, handle: Handle, stream: Handle
    ) = answer(message::batch(&[Item { direction: RECV, buffer, count, data_type, peer }], handle, stream));
    [Early] HcclBatchSendRecv(items: In<Item>, count: u32, handle: Handle, stream: Handle)
        = answer(items.slice(count as usize).and_then(|items| message::batch(items, handle, stream)));
}
