//! ACL's functions: their signatures, when they may be called, and what implements them.

use std::ffi::c_char;

use crate::abi::*;
use crate::api::aclnn::{self, Plan, add, embedding, product, tensor};
use crate::api::alloc::{self, Call};
use crate::api::allocator::{self, AddressOf, Advise, Alloc, Free};
use crate::api::batch::{self, Batch, Runs};
use crate::api::copy::When::{Now, On};
use crate::api::copy::{self, Side};
use crate::api::launch::{self, Target};
use crate::api::{binary, callback, capture, context, event, graph};
use crate::api::{registration, runtime, stream, virtual_memory};
use crate::config::CONFIG;
use crate::entry;
use crate::machine::EventKind;
use crate::memory::Span;
use crate::pointers::{In, InOut, Options, Out, Text};

exports! {
    // Initialisation, errors and versions
    [Early] aclInit(_config_path: Text) = runtime::init();
    [Early] aclFinalize() = runtime::finalize();
    [New, Early] aclFinalizeReference(left: Out<u64>) = runtime::finalize_reference(left);
    [Early, Harmless] aclGetRecentErrMsg() -> *const c_char = Ok(entry::take_message());
    [Early, Harmless] aclrtGetLastError(level: i32) = Ok(entry::last_code(level, true));
    [Early, Harmless] aclrtPeekAtLastError(level: i32) = Ok(entry::last_code(level, false));
    [Early, Harmless] aclrtGetVersion(major: Out<i32>, minor: Out<i32>, patch: Out<i32>)
        = runtime::version(major, minor, patch);
    [New, Early, Harmless] aclsysGetVersionStr(package: Text, out: Out<u8>)
        = runtime::version_text(package, out);
    [New, Early, Harmless] aclsysGetVersionNum(package: Text, out: Out<i32>)
        = runtime::version_number(package, out);

    // Devices and contexts
    [Early, Harmless] aclrtGetSocName() -> *const c_char = Ok(CONFIG.soc_name.as_ptr());
    [Harmless] aclrtGetRunMode(out: Out<i32>) = out.set(HOST);
    [Early, Harmless] aclrtGetDeviceCount(out: Out<u32>) = runtime::device_count(out);
    [New, Harmless] aclrtGetDeviceInfo(device: u32, attribute: i32, out: Out<i64>)
        = runtime::device_info(device, attribute, out);
    [Harmless] aclGetDeviceCapability(device: u32, capability: i32, out: Out<i64>)
        = runtime::device_capability(device, capability, out);
    [New, Harmless] aclrtGetLogicDevIdByUserDevId(device: i32, out: Out<i32>)
        = runtime::driver_number(device, out);
    [] aclrtSetDevice(device: i32) = context::set_device(device);
    [Harmless] aclrtGetDevice(out: Out<i32>) = context::get_device(out);
    [] aclrtResetDevice(device: i32) = context::reset_device(device);
    [] aclrtResetDeviceForce(device: i32) = context::force_reset_device(device);
    [] aclrtCreateContext(out: Out<Handle>, device: i32) = context::create(out, device);
    [] aclrtDestroyContext(handle: Handle) = context::destroy(handle);
    [Harmless] aclrtSetCurrentContext(handle: Handle) = context::set_current(handle);
    [Harmless] aclrtGetCurrentContext(out: Out<Handle>) = context::get_current(out);
    [Not310B, Harmless] aclrtDeviceCanAccessPeer(out: Out<i32>, device: i32, peer: i32)
        = context::can_access_peer(out, device, peer);
    [Not310B] aclrtDeviceEnablePeerAccess(peer: i32, flags: u32)
        = context::set_peer_access(peer, flags, true);
    [Not310B] aclrtDeviceDisablePeerAccess(peer: i32) = context::set_peer_access(peer, 0, false);

    // Streams
    [] aclrtCreateStream(out: Out<Handle>) = stream::create(out, 0, 0);
    [] aclrtCreateStreamWithConfig(out: Out<Handle>, priority: u32, flags: u32)
        = stream::create(out, priority, flags);
    [New, Harmless] aclrtDeviceGetStreamPriorityRange(least: Out<i32>, greatest: Out<i32>)
        = stream::priority_range(least, greatest);
    [] aclrtDestroyStream(handle: Handle) = stream::destroy(handle, false);
    [] aclrtDestroyStreamForce(handle: Handle) = stream::destroy(handle, true);
    [Harmless] aclrtStreamQuery(handle: Handle, out: Out<u32>) = stream::query(handle, out);
    [] aclrtSynchronizeStream(handle: Handle) = stream::synchronize(handle, -1);
    [] aclrtSynchronizeStreamWithTimeout(handle: Handle, milliseconds: i32)
        = stream::synchronize(handle, milliseconds);
    [] aclrtSynchronizeDevice() = stream::synchronize_context(-1);
    [] aclrtSynchronizeDeviceWithTimeout(milliseconds: i32)
        = stream::synchronize_context(milliseconds);
    [Not310P] aclrtStreamAbort(handle: Handle) = stream::abort(handle);
    [] aclrtSetStreamFailureMode(handle: Handle, mode: u64)
        = stream::set_failure_mode(handle, mode);

    // Events and timeouts
    [] aclrtCreateEvent(out: Out<Handle>)
        = event::create(out, EventKind::Plain, EVENT_SYNC | EVENT_TIME_LINE);
    [] aclrtCreateEventWithFlag(out: Out<Handle>, flags: u32)
        = event::create(out, EventKind::Flagged, flags);
    [] aclrtCreateEventExWithFlag(out: Out<Handle>, flags: u32)
        = event::create(out, EventKind::Ex, flags);
    [] aclrtDestroyEvent(handle: Handle) = event::destroy(handle);
    [] aclrtRecordEvent(handle: Handle, stream: Handle) = event::record(handle, stream);
    [] aclrtResetEvent(handle: Handle, stream: Handle) = event::reset(handle, stream);
    [Harmless] aclrtQueryEventStatus(handle: Handle, out: Out<u32>) = event::query(handle, out);
    [] aclrtSynchronizeEvent(handle: Handle) = event::synchronize(handle, -1);
    [] aclrtSynchronizeEventWithTimeout(handle: Handle, milliseconds: i32)
        = event::synchronize(handle, milliseconds);
    [Harmless] aclrtEventElapsedTime(out: Out<f32>, start: Handle, end: Handle)
        = event::elapsed(out, start, end);
    [] aclrtStreamWaitEvent(stream: Handle, handle: Handle) = event::stream_wait(stream, handle, 0);
    [New] aclrtStreamWaitEventWithTimeout(stream: Handle, handle: Handle, seconds: i32)
        = event::stream_wait(stream, handle, seconds);
    [Not310P] aclrtSetOpWaitTimeout(seconds: u32) = runtime::set_wait_timeout(seconds);
    [] aclrtSetOpExecuteTimeOut(seconds: u32) = runtime::set_kernel_timeout_seconds(seconds);
    [New] aclrtSetOpExecuteTimeOutV2(microseconds: u64, granted: Out<u64>)
        = runtime::set_kernel_timeout_v2(microseconds, granted);
    [New, Harmless] aclrtGetOpTimeOutInterval(out: Out<u64>) = out.set(CONFIG.tick);

    // Graphs
    [Not310B] aclmdlRICaptureBegin(stream: Handle, mode: u32) = capture::begin(stream, mode);
    [Not310B] aclmdlRICaptureEnd(stream: Handle, out: Out<Handle>) = capture::end(stream, out);
    [Not310B, Harmless] aclmdlRICaptureGetInfo(stream: Handle, status: Out<u32>, out: Out<Handle>)
        = capture::info(stream, status, out);
    [Not310B, Harmless] aclmdlRICaptureThreadExchangeMode(mode: InOut<u32>)
        = capture::exchange_mode(mode);
    [Not310B] aclmdlRIExecuteAsync(handle: Handle, stream: Handle) = graph::replay(handle, stream);
    [] aclmdlRIDestroy(handle: Handle) = graph::destroy(handle);

    // Host callbacks
    [New] aclrtLaunchHostFunc(stream: Handle, function: Option<Callback>, data: Address)
        = callback::launch_host_function(stream, function, data);
    [] aclrtLaunchCallback(function: Option<Callback>, data: Address, block: u32, stream: Handle)
        = callback::launch(function, data, block, stream);
    [] aclrtSubscribeReport(thread: u64, stream: Handle) = callback::subscribe(thread, stream);
    [] aclrtUnSubscribeReport(thread: u64, stream: Handle) = callback::unsubscribe(thread, stream);
    [] aclrtProcessReport(milliseconds: i32) = callback::process_report(milliseconds);

    // Allocation
    [Harmless] aclrtGetMemInfo(attribute: u32, free: Out<usize>, total: Out<usize>)
        = alloc::memory_info(attribute, free, total);
    [] aclrtMalloc(out: Out<Address>, size: usize, policy: u32)
        = alloc::malloc(out, size, policy, Call::Malloc);
    [] aclrtMallocAlign32(out: Out<Address>, size: usize, policy: u32)
        = alloc::malloc(out, size, policy, Call::Align32);
    [] aclrtMallocWithCfg(out: Out<Address>, size: usize, policy: u32, config: In<Options<2>>)
        = alloc::malloc(out, size, policy, Call::WithConfig(config));
    [] aclrtFree(address: Address) = alloc::free(address, false);
    [New] aclrtFreeWithDevSync(address: Address) = alloc::synchronize_and_free(address);
    [] aclrtMallocHost(out: Out<Address>, size: usize) = alloc::malloc_host(out, size, None);
    [] aclrtMallocHostWithCfg(out: Out<Address>, size: usize, config: In<Options<2>>)
        = alloc::malloc_host(out, size, Some(config));
    [] aclrtFreeHost(address: Address) = alloc::free(address, true);
    [Harmless] aclrtPointerGetAttributes(address: Address, out: Out<PointerAttributes>)
        = alloc::pointer_attributes(address, out);
    [Newest, Not310P] aclrtMemAllocManaged(out: Out<Address>, size: usize, flag: u32)
        = alloc::malloc_managed(out, size, flag);
    [Newest, Not310P] aclrtMemManagedPrefetchAsync(
        start: Address, size: usize, location: ManagedLocation, flags: u32, stream: Handle
    ) = alloc::prefetch(&[(Span::new(start, size), location)], flags.into(), stream);
    [Newest, Not310P] aclrtMemManagedPrefetchBatchAsync(
        addresses: In<Address>, sizes: In<usize>, entries: usize,
        values: In<ManagedLocation>, starts: In<usize>, count: usize, flags: u64, stream: Handle
    ) = batch::prefetch(
        addresses.slice(entries)?, sizes.slice(entries)?,
        Runs { values, starts, count }, flags, stream,
    );

    // Host registration
    [Not310P] aclrtHostRegister(start: Address, size: usize, kind: u32, out: Out<Address>)
        = registration::register_v1(Span::new(start, size), kind, out);
    [New, Not310P] aclrtHostRegisterV2(start: Address, size: usize, flags: u32)
        = registration::register(Span::new(start, size), flags).map(drop);
    [New, Not310P, Harmless] aclrtHostGetDevicePointer(host: Address, out: Out<Address>, flag: u32)
        = registration::device_pointer(host, out, flag);
    [Not310P] aclrtHostUnregister(host: Address) = registration::unregister(host);

    // Virtual memory
    [Harmless] aclrtMemGetAllocationGranularity(
        properties: In<PhysicalProperties>, option: u32, out: Out<usize>
    ) = virtual_memory::granularity(properties, option, out);
    [] aclrtReserveMemAddress(
        out: Out<Address>, size: usize, alignment: usize, hint: Address, flags: u64
    ) = virtual_memory::reserve(out, size, alignment, hint, flags);
    [] aclrtReleaseMemAddress(address: Address) = virtual_memory::release(address);
    [] aclrtMallocPhysical(
        out: Out<Handle>, size: usize, properties: In<PhysicalProperties>, flags: u64
    ) = virtual_memory::allocate(out, size, properties, flags);
    [] aclrtFreePhysical(handle: Handle) = virtual_memory::free(handle);
    [] aclrtMapMem(start: Address, size: usize, offset: usize, handle: Handle, flags: u64)
        = virtual_memory::map(Span::new(start, size), offset, handle, flags);
    [] aclrtUnmapMem(address: Address) = virtual_memory::unmap(address);
    [New] aclrtMemSetAccess(
        start: Address, size: usize, access: In<AccessDescription>, count: usize
    ) = virtual_memory::set_access(Span::new(start, size), access.slice(count)?);

    // Copies and fills
    [] aclrtMemcpy(to: Address, room: usize, from: Address, size: usize, kind: u32)
        = copy::linear(to, room, from, size, kind, Now);
    [] aclrtMemcpyAsync(
        to: Address, room: usize, from: Address, size: usize, kind: u32, stream: Handle
    ) = copy::linear(to, room, from, size, kind, On(stream));
    [] aclrtMemcpy2d(
        to: Address, to_pitch: usize, from: Address, from_pitch: usize,
        width: usize, height: usize, kind: u32
    ) = copy::pitched(
        Side::new(to, to_pitch), Side::new(from, from_pitch), width, height, kind, Now,
    );
    [] aclrtMemcpy2dAsync(
        to: Address, to_pitch: usize, from: Address, from_pitch: usize,
        width: usize, height: usize, kind: u32, stream: Handle
    ) = copy::pitched(
        Side::new(to, to_pitch), Side::new(from, from_pitch), width, height, kind, On(stream),
    );
    [New, Not310P] aclrtMemcpyBatch(
        targets: In<Address>, rooms: In<usize>, sources: In<Address>,
        sizes: In<usize>, entries: usize,
        values: In<BatchAttribute>, starts: In<usize>, count: usize, failed: Out<usize>
    ) = Batch { targets, rooms, sources, sizes, entries }
        .copy(Runs { values, starts, count }, Some(failed), Now);
    [New, Not310P] aclrtMemcpyBatchAsync(
        targets: In<Address>, rooms: In<usize>, sources: In<Address>,
        sizes: In<usize>, entries: usize,
        values: In<BatchAttribute>, starts: In<usize>, count: usize,
        failed: Out<usize>, stream: Handle
    ) = Batch { targets, rooms, sources, sizes, entries }
        .copy(Runs { values, starts, count }, Some(failed), On(stream));
    [Newest, Not310P] aclrtMemcpyBatchV2(
        targets: In<Address>, rooms: In<usize>, sources: In<Address>,
        sizes: In<usize>, entries: usize,
        values: In<BatchAttribute>, starts: In<usize>, count: usize
    ) = Batch { targets, rooms, sources, sizes, entries }
        .copy(Runs { values, starts, count }, None, Now);
    [Newest, Not310P] aclrtMemcpyBatchAsyncV2(
        targets: In<Address>, rooms: In<usize>, sources: In<Address>,
        sizes: In<usize>, entries: usize,
        values: In<BatchAttribute>, starts: In<usize>, count: usize, stream: Handle
    ) = Batch { targets, rooms, sources, sizes, entries }
        .copy(Runs { values, starts, count }, None, On(stream));
    [] aclrtMemset(start: Address, room: usize, value: i32, count: usize)
        = copy::fill_bytes(start, room, value, count, Now);
    [] aclrtMemsetAsync(start: Address, room: usize, value: i32, count: usize, stream: Handle)
        = copy::fill_bytes(start, room, value, count, On(stream));
    [Newest, Not310P] aclrtMemsetD32(start: Address, room: usize, value: u32, count: usize)
        = copy::fill_words(start, room, value, count, Now);
    [Newest, Not310P] aclrtMemsetD32Async(
        start: Address, room: usize, value: u32, count: usize, stream: Handle
    ) = copy::fill_words(start, room, value, count, On(stream));

    // Binaries
    [New] aclrtBinaryLoadFromData(
        data: In<u8>, size: usize, options: In<Options<4>>, out: Out<Handle>
    ) = binary::load_data(data.slice(size)?, options, out);
    [] aclrtBinaryLoadFromFile(path: Text, options: In<Options<4>>, out: Out<Handle>)
        = binary::load_file(path.get()?, options, out);
    [] aclrtCreateBinary(data: In<u8>, size: usize) -> Handle
        = binary::create_image(data.slice(size)?);
    [] aclrtDestroyBinary(image: Handle) = binary::destroy_image(image);
    [] aclrtBinaryLoad(image: Handle, out: Out<Handle>) = binary::load_image(image, out);
    [] aclrtBinaryUnLoad(handle: Handle) = binary::unload(handle);
    [] aclrtBinaryGetFunction(handle: Handle, name: Text, out: Out<Handle>)
        = binary::function(handle, name, out);
    [Newest] aclrtBinaryGetGlobal(handle: Handle, name: Text, address: Out<Address>, size: Out<usize>)
        = binary::global(handle, name, address, size);
    [Newest] aclrtFunctionGetParamCount(function: Handle, out: Out<usize>)
        = out.set(binary::parameters(function)?.len());
    [Newest] aclrtFunctionGetParamInfo(
        function: Handle, index: usize, offset: Out<usize>, size: Out<usize>
    ) = binary::parameter(function, index, offset, size);

    // Launches
    [] aclrtLaunchKernel(function: Handle, blocks: u32, start: Address, size: usize, stream: Handle)
        = launch::with_device_arguments(
            Target { function, blocks, stream }, Span::new(start, size),
        );
    [New] aclrtLaunchKernelWithHostArgs(
        function: Handle, blocks: u32, stream: Handle, config: In<Options<4>>,
        bytes: In<u8>, size: usize, _placeholders: Address, placeholders: usize
    ) = launch::with_host_arguments(
        Target { function, blocks, stream }, config, bytes, size, placeholders,
    );
    [Newest] aclrtLaunchKernelWithArgsArray(
        function: Handle, blocks: u32, stream: Handle, config: In<Options<4>>, values: In<In<u8>>
    ) = launch::with_array(Target { function, blocks, stream }, config, values);
    [] aclrtKernelArgsInit(function: Handle, out: Out<Handle>)
        = launch::begin_arguments(function, out);
    [] aclrtKernelArgsAppend(handle: Handle, value: In<u8>, size: usize, out: Out<Handle>)
        = launch::append_argument(handle, value.slice(size)?, out);
    [] aclrtKernelArgsFinalize(handle: Handle) = launch::finalize_arguments(handle);
    [] aclrtLaunchKernelWithConfig(
        function: Handle, blocks: u32, stream: Handle, config: In<Options<4>>,
        arguments: Handle, reserved: Address
    ) = launch::with_built_arguments(
        Target { function, blocks, stream }, config, arguments, reserved,
    );

    // The registered allocator
    [] aclrtAllocatorCreateDesc() -> Handle = allocator::create();
    [] aclrtAllocatorDestroyDesc(handle: Handle) = allocator::destroy(handle);
    [] aclrtAllocatorSetObjToDesc(handle: Handle, object: Address)
        = allocator::set(handle, (object != 0).then_some(object), |fields| &mut fields.object);
    [] aclrtAllocatorSetAllocFuncToDesc(handle: Handle, function: Option<Alloc>)
        = allocator::set(handle, function, |fields| &mut fields.alloc);
    [] aclrtAllocatorSetFreeFuncToDesc(handle: Handle, function: Option<Free>)
        = allocator::set(handle, function, |fields| &mut fields.free);
    [] aclrtAllocatorSetAllocAdviseFuncToDesc(handle: Handle, function: Option<Advise>)
        = allocator::set(handle, function, |fields| &mut fields.advise);
    [] aclrtAllocatorSetGetAddrFromBlockFuncToDesc(handle: Handle, function: Option<AddressOf>)
        = allocator::set(handle, function, |fields| &mut fields.address_of);
    [Not310B] aclrtAllocatorRegister(stream: Handle, handle: Handle)
        = allocator::register(stream, handle);
    [Not310B] aclrtAllocatorUnregister(stream: Handle) = allocator::unregister(stream);
    [New, Not310B] aclrtAllocatorGetByStream(
        stream: Handle, descriptor: Out<Handle>, object: Out<Address>, alloc: Out<Alloc>,
        free: Out<Free>, advise: Out<Option<Advise>>, address_of: Out<AddressOf>
    ) = allocator::get(stream, descriptor, object, alloc, free, advise, address_of);

    // Operators
    [] aclCreateTensor(
        view: In<i64>, rank: usize, data_type: u32, strides: In<i64>, offset: i64, format: u32,
        storage: In<i64>, storage_rank: usize, data: Address
    ) -> Handle = tensor::create_tensor(tensor::Description {
        view: view.slice(rank)?, storage: storage.slice(storage_rank)?,
        data_type, strides, offset, format, data,
    });
    [] aclDestroyTensor(handle: Handle) = tensor::destroy_tensor(handle);
    [] aclCreateScalar(value: In<f32>, data_type: u32) -> Handle
        = tensor::create_scalar(value, data_type);
    [] aclDestroyScalar(handle: Handle) = tensor::destroy_scalar(handle);
    [] aclDestroyAclOpExecutor(handle: Handle) = aclnn::destroy_executor(handle);
    [] aclnnAddGetWorkspaceSize(
        left: Handle, right: Handle, alpha: Handle, out: Handle,
        size: Out<u64>, executor: Out<Handle>
    ) = add::plan([left, right, alpha, out], Plan { size, executor });
    [] aclnnAdd(workspace: Address, size: usize, executor: Handle, stream: Handle)
        = aclnn::run("aclnnAdd", Span::new(workspace, size), executor, stream);
    [] aclnnEmbeddingGetWorkspaceSize(
        weight: Handle, indices: Handle, out: Handle, size: Out<u64>, executor: Out<Handle>
    ) = embedding::plan([weight, indices, out], Plan { size, executor });
    [] aclnnEmbedding(workspace: Address, size: usize, executor: Handle, stream: Handle)
        = aclnn::run("aclnnEmbedding", Span::new(workspace, size), executor, stream);
    [] aclnnMatmulGetWorkspaceSize(
        left: Handle, right: Handle, out: Handle, cube_math_type: i8,
        size: Out<u64>, executor: Out<Handle>
    ) = product::plan_matmul([left, right, out], cube_math_type, Plan { size, executor });
    [] aclnnMatmul(workspace: Address, size: usize, executor: Handle, stream: Handle)
        = aclnn::run("aclnnMatmul", Span::new(workspace, size), executor, stream);
    [] aclnnAddmmGetWorkspaceSize(
        bias: Handle, left: Handle, right: Handle, beta: Handle, alpha: Handle, out: Handle,
        cube_math_type: i8, size: Out<u64>, executor: Out<Handle>
    ) = product::plan_addmm(
        [bias, left, right, beta, alpha, out], cube_math_type, Plan { size, executor },
    );
    [] aclnnAddmm(workspace: Address, size: usize, executor: Handle, stream: Handle)
        = aclnn::run("aclnnAddmm", Span::new(workspace, size), executor, stream);
}
