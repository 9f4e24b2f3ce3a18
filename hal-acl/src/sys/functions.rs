//! The functions that the backend calls, resolved at run time.

use std::ffi::{c_char, c_void};

use libloading::Library;

use super::types::*;

/// A symbol can also resolve to NULL, which is no error to the loader.
///
/// # Safety
/// `F` is the type of the function with that name.
unsafe fn find<F: Copy>(library: &Library, name: &str) -> Option<F> {
    // SAFETY: the caller vouches for the type, and `Option` makes NULL a valid value of it.
    unsafe { *library.get::<Option<F>>(name.as_bytes()).ok()? }
}

macro_rules! functions {
    (
        required { $(fn $name:ident($($param:ident: $type:ty),*) -> $result:ty;)* }
        optional {
            $(fn $extra:ident($($extra_param:ident: $extra_type:ty),*) -> $extra_result:ty;)*
        }
    ) => {
        /// The entry points of one ACL library.
        pub(crate) struct Functions {
            $(pub(crate) $name: unsafe extern "C" fn($($param: $type),*) -> $result,)*
            $(pub(crate) $extra:
                Option<unsafe extern "C" fn($($extra_param: $extra_type),*) -> $extra_result>,)*
        }

        impl Functions {
            /// Looks every function up, or names a required one that is missing.
            ///
            /// # Safety
            /// `library` has ACL's interface, and stays loaded while the result is in use.
            pub(crate) unsafe fn resolve(library: &Library) -> Result<Self, &'static str> {
                // SAFETY: the caller promises that each name has the declared type.
                unsafe {
                    Ok(Self {
                        $($name: find(library, stringify!($name)).ok_or(stringify!($name))?,)*
                        $($extra: find(library, stringify!($extra)),)*
                    })
                }
            }
        }

        #[cfg(test)]
        pub(super) fn declared() -> Vec<super::abi::Function> {
            use super::abi::Function;
            vec![
                $(Function::of(stringify!($name), true, stringify!($($param),*), |f| {
                    Some(f.$name)
                }),)*
                $(Function::of(stringify!($extra), false, stringify!($($extra_param),*), |f| {
                    f.$extra
                }),)*
            ]
        }
    };
}

functions! {
    required {
        fn aclInit(configPath: *const c_char) -> aclError;
        fn aclGetRecentErrMsg() -> *const c_char;
        fn aclrtGetSocName() -> *const c_char;
        fn aclrtGetDeviceCount(count: *mut u32) -> aclError;
        fn aclrtGetDevice(deviceId: *mut i32) -> aclError;
        fn aclrtGetMemInfo(attr: aclrtMemAttr, free: *mut usize, total: *mut usize) -> aclError;
        fn aclrtCreateContext(context: *mut aclrtContext, deviceId: i32) -> aclError;
        fn aclrtDestroyContext(context: aclrtContext) -> aclError;
        fn aclrtSetCurrentContext(context: aclrtContext) -> aclError;
        fn aclrtGetCurrentContext(context: *mut aclrtContext) -> aclError;
        fn aclrtCreateStreamWithConfig(
            stream: *mut aclrtStream, priority: u32, flag: u32
        ) -> aclError;
        fn aclrtSynchronizeStream(stream: aclrtStream) -> aclError;
        fn aclrtSynchronizeStreamWithTimeout(stream: aclrtStream, timeout: i32) -> aclError;
        fn aclrtStreamWaitEvent(stream: aclrtStream, event: aclrtEvent) -> aclError;
        fn aclrtDestroyStream(stream: aclrtStream) -> aclError;
        fn aclrtSetStreamFailureMode(stream: aclrtStream, mode: u64) -> aclError;
        fn aclrtCreateEventExWithFlag(event: *mut aclrtEvent, flag: u32) -> aclError;
        fn aclrtRecordEvent(event: aclrtEvent, stream: aclrtStream) -> aclError;
        fn aclrtQueryEventStatus(
            event: aclrtEvent, status: *mut aclrtEventRecordedStatus
        ) -> aclError;
        fn aclrtSynchronizeEvent(event: aclrtEvent) -> aclError;
        fn aclrtSynchronizeEventWithTimeout(event: aclrtEvent, timeout: i32) -> aclError;
        fn aclrtEventElapsedTime(
            ms: *mut f32, startEvent: aclrtEvent, endEvent: aclrtEvent
        ) -> aclError;
        fn aclrtDestroyEvent(event: aclrtEvent) -> aclError;
        fn aclrtMalloc(
            devPtr: *mut *mut c_void, size: usize, policy: aclrtMemMallocPolicy
        ) -> aclError;
        fn aclrtFree(devPtr: *mut c_void) -> aclError;
        fn aclrtMallocHost(hostPtr: *mut *mut c_void, size: usize) -> aclError;
        fn aclrtFreeHost(hostPtr: *mut c_void) -> aclError;
        fn aclrtMemcpy(
            dst: *mut c_void, destMax: usize, src: *const c_void, count: usize,
            kind: aclrtMemcpyKind
        ) -> aclError;
        fn aclrtMemcpyAsync(
            dst: *mut c_void, destMax: usize, src: *const c_void, count: usize,
            kind: aclrtMemcpyKind, stream: aclrtStream
        ) -> aclError;
        fn aclrtMemsetAsync(
            devPtr: *mut c_void, maxCount: usize, value: i32, count: usize, stream: aclrtStream
        ) -> aclError;
        fn aclrtBinaryUnLoad(binHandle: aclrtBinHandle) -> aclError;
        fn aclrtBinaryGetFunction(
            binHandle: aclrtBinHandle, kernelName: *const c_char, funcHandle: *mut aclrtFuncHandle
        ) -> aclError;
    }
    optional {
        fn aclrtGetVersion(
            majorVersion: *mut i32, minorVersion: *mut i32, patchVersion: *mut i32
        ) -> aclError;
        fn aclsysGetVersionStr(pkgName: *mut c_char, versionStr: *mut c_char) -> aclError;
        fn aclGetDeviceCapability(
            deviceId: u32, deviceInfo: aclDeviceInfo, value: *mut i64
        ) -> aclError;
        fn aclrtGetDeviceInfo(deviceId: u32, attr: aclrtDevAttr, value: *mut i64) -> aclError;
        fn aclrtGetLogicDevIdByUserDevId(userDevid: i32, logicDevId: *mut i32) -> aclError;
        fn aclrtDeviceGetStreamPriorityRange(
            leastPriority: *mut i32, greatestPriority: *mut i32
        ) -> aclError;
        fn aclrtStreamAbort(stream: aclrtStream) -> aclError;
        fn aclrtSetOpExecuteTimeOut(timeout: u32) -> aclError;
        fn aclrtSetOpExecuteTimeOutV2(timeout: u64, actualTimeout: *mut u64) -> aclError;
        fn aclrtMallocAlign32(
            devPtr: *mut *mut c_void, size: usize, policy: aclrtMemMallocPolicy
        ) -> aclError;
        fn aclrtMallocWithCfg(
            devPtr: *mut *mut c_void, size: usize, policy: aclrtMemMallocPolicy,
            cfg: *mut aclrtMallocConfig
        ) -> aclError;
        fn aclrtHostRegister(
            ptr: *mut c_void, size: u64, r#type: aclrtHostRegisterType, devPtr: *mut *mut c_void
        ) -> aclError;
        fn aclrtHostRegisterV2(ptr: *mut c_void, size: u64, flag: u32) -> aclError;
        fn aclrtHostGetDevicePointer(
            pHost: *mut c_void, pDevice: *mut *mut c_void, flag: u32
        ) -> aclError;
        fn aclrtHostUnregister(ptr: *mut c_void) -> aclError;
        fn aclrtMemAllocManaged(ptr: *mut *mut c_void, size: u64, flag: u32) -> aclError;
        fn aclrtMemManagedPrefetchAsync(
            ptr: *const c_void, size: usize, location: aclrtMemManagedLocation, flags: u32,
            stream: aclrtStream
        ) -> aclError;
        fn aclrtMemManagedPrefetchBatchAsync(
            ptrs: *mut *const c_void, sizes: *mut usize, count: usize,
            prefetchLocs: *mut aclrtMemManagedLocation, prefetchLocIdxs: *mut usize,
            numPrefetchLocs: usize, flags: u64, stream: aclrtStream
        ) -> aclError;
        fn aclrtPointerGetAttributes(
            ptr: *const c_void, attributes: *mut aclrtPtrAttributes
        ) -> aclError;
        fn aclrtMemcpy2dAsync(
            dst: *mut c_void, dpitch: usize, src: *const c_void, spitch: usize, width: usize,
            height: usize, kind: aclrtMemcpyKind, stream: aclrtStream
        ) -> aclError;
        fn aclrtMemcpyBatchAsync(
            dsts: *mut *mut c_void, destMaxs: *mut usize, srcs: *mut *mut c_void, sizes: *mut usize,
            numBatches: usize, attrs: *mut aclrtMemcpyBatchAttr, attrsIndexes: *mut usize,
            numAttrs: usize, failIndex: *mut usize, stream: aclrtStream
        ) -> aclError;
        fn aclrtMemcpyBatchAsyncV2(
            dsts: *mut *mut c_void, destMaxs: *mut usize, srcs: *mut *mut c_void, sizes: *mut usize,
            numBatches: usize, attrs: *mut aclrtMemcpyBatchAttr, attrsIndexes: *mut usize,
            numAttrs: usize, stream: aclrtStream
        ) -> aclError;
        fn aclrtDeviceCanAccessPeer(
            canAccessPeer: *mut i32, deviceId: i32, peerDeviceId: i32
        ) -> aclError;
        fn aclrtDeviceEnablePeerAccess(peerDeviceId: i32, flags: u32) -> aclError;
        fn aclrtMemGetAllocationGranularity(
            prop: *mut aclrtPhysicalMemProp, option: aclrtMemGranularityOptions,
            granularity: *mut usize
        ) -> aclError;
        fn aclrtReserveMemAddress(
            virPtr: *mut *mut c_void, size: usize, alignment: usize, expectPtr: *mut c_void,
            flags: u64
        ) -> aclError;
        fn aclrtReleaseMemAddress(virPtr: *mut c_void) -> aclError;
        fn aclrtMallocPhysical(
            handle: *mut aclrtDrvMemHandle, size: usize, prop: *const aclrtPhysicalMemProp,
            flags: u64
        ) -> aclError;
        fn aclrtFreePhysical(handle: aclrtDrvMemHandle) -> aclError;
        fn aclrtMapMem(
            virPtr: *mut c_void, size: usize, offset: usize, handle: aclrtDrvMemHandle, flags: u64
        ) -> aclError;
        fn aclrtUnmapMem(virPtr: *mut c_void) -> aclError;
        fn aclrtMemSetAccess(
            virPtr: *mut c_void, size: usize, desc: *mut aclrtMemAccessDesc, count: usize
        ) -> aclError;
        fn aclrtBinaryLoadFromData(
            data: *const c_void, length: usize, options: *const aclrtBinaryLoadOptions,
            binHandle: *mut aclrtBinHandle
        ) -> aclError;
        fn aclrtBinaryLoadFromFile(
            binPath: *const c_char, options: *mut aclrtBinaryLoadOptions,
            binHandle: *mut aclrtBinHandle
        ) -> aclError;
        fn aclrtBinaryGetGlobal(
            binHandle: aclrtBinHandle, name: *const c_char, dptr: *mut *mut c_void,
            size: *mut usize
        ) -> aclError;
        fn aclrtFunctionGetParamCount(func: *const c_void, paramCount: *mut usize) -> aclError;
        fn aclrtFunctionGetParamInfo(
            func: *const c_void, paramIndex: usize, paramOffset: *mut usize, paramSize: *mut usize
        ) -> aclError;
        fn aclrtLaunchKernelWithHostArgs(
            funcHandle: aclrtFuncHandle, numBlocks: u32, stream: aclrtStream,
            cfg: *mut aclrtLaunchKernelCfg, hostArgs: *mut c_void, argsSize: usize,
            placeHolderArray: *mut aclrtPlaceHolderInfo, placeHolderNum: usize
        ) -> aclError;
        fn aclrtKernelArgsInit(
            funcHandle: aclrtFuncHandle, argsHandle: *mut aclrtArgsHandle
        ) -> aclError;
        fn aclrtKernelArgsAppend(
            argsHandle: aclrtArgsHandle, param: *mut c_void, paramSize: usize,
            paramHandle: *mut aclrtParamHandle
        ) -> aclError;
        fn aclrtKernelArgsFinalize(argsHandle: aclrtArgsHandle) -> aclError;
        fn aclrtLaunchKernelWithConfig(
            funcHandle: aclrtFuncHandle, numBlocks: u32, stream: aclrtStream,
            cfg: *mut aclrtLaunchKernelCfg, argsHandle: aclrtArgsHandle, reserve: *mut c_void
        ) -> aclError;
        fn aclmdlRICaptureBegin(stream: aclrtStream, mode: aclmdlRICaptureMode) -> aclError;
        fn aclmdlRICaptureEnd(stream: aclrtStream, modelRI: *mut aclmdlRI) -> aclError;
        fn aclmdlRIExecuteAsync(modelRI: aclmdlRI, stream: aclrtStream) -> aclError;
        fn aclmdlRIDestroy(modelRI: aclmdlRI) -> aclError;
        fn aclrtAllocatorCreateDesc() -> aclrtAllocatorDesc;
        fn aclrtAllocatorDestroyDesc(allocatorDesc: aclrtAllocatorDesc) -> aclError;
        fn aclrtAllocatorSetObjToDesc(
            allocatorDesc: aclrtAllocatorDesc, allocator: aclrtAllocator
        ) -> aclError;
        fn aclrtAllocatorSetAllocFuncToDesc(
            allocatorDesc: aclrtAllocatorDesc, func: aclrtAllocatorAllocFunc
        ) -> aclError;
        fn aclrtAllocatorSetFreeFuncToDesc(
            allocatorDesc: aclrtAllocatorDesc, func: aclrtAllocatorFreeFunc
        ) -> aclError;
        fn aclrtAllocatorSetAllocAdviseFuncToDesc(
            allocatorDesc: aclrtAllocatorDesc, func: aclrtAllocatorAllocAdviseFunc
        ) -> aclError;
        fn aclrtAllocatorSetGetAddrFromBlockFuncToDesc(
            allocatorDesc: aclrtAllocatorDesc, func: aclrtAllocatorGetAddrFromBlockFunc
        ) -> aclError;
        fn aclrtAllocatorRegister(
            stream: aclrtStream, allocatorDesc: aclrtAllocatorDesc
        ) -> aclError;
        fn aclrtAllocatorUnregister(stream: aclrtStream) -> aclError;
    }
}
