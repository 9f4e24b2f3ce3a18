//! Handles, enumerations, callbacks and structures.

use std::ffi::c_void;

macro_rules! aliases {
    ($type:ty: $($name:ident)*) => { $(pub(crate) type $name = $type;)* };
}

aliases!(*mut c_void:
    aclrtContext aclrtStream aclrtEvent aclrtDrvMemHandle aclrtBinHandle aclrtFuncHandle
    aclrtArgsHandle aclrtParamHandle aclrtAllocatorDesc aclrtAllocator aclrtAllocatorBlock
    aclrtAllocatorAddr aclmdlRI);

// Integers and not Rust enums, since a newer library may answer with a value unknown here.
aliases!(i32:
    aclError aclDeviceInfo aclrtEventRecordedStatus aclrtMemcpyKind aclrtMemMallocPolicy
    aclrtMemAttr aclrtHostRegisterType aclrtMemLocationType aclrtMemManagedLocationType
    aclrtMemAllocationType aclrtMemHandleType aclrtMemGranularityOptions aclrtMemAccessFlags
    aclrtBinaryLoadOptionType aclrtDevAttr aclmdlRICaptureMode);

pub(crate) type aclrtAllocatorAllocFunc =
    unsafe extern "C" fn(aclrtAllocator, usize) -> aclrtAllocatorBlock;
pub(crate) type aclrtAllocatorFreeFunc = unsafe extern "C" fn(aclrtAllocator, aclrtAllocatorBlock);
pub(crate) type aclrtAllocatorAllocAdviseFunc =
    unsafe extern "C" fn(aclrtAllocator, usize, aclrtAllocatorAddr) -> aclrtAllocatorBlock;
pub(crate) type aclrtAllocatorGetAddrFromBlockFunc =
    unsafe extern "C" fn(aclrtAllocatorBlock) -> aclrtAllocatorAddr;

macro_rules! structures {
    (
        opaque { $($opaque:ident),* }
        $(struct $name:ident { $($field:ident: $type:ty),* })*
    ) => {
        $(
            /// Only ever passed as NULL.
            #[repr(C)]
            pub(crate) struct $opaque([u8; 0]);
        )*
        $(
            #[repr(C)]
            #[derive(Clone, Copy, Default)]
            pub(crate) struct $name { $(pub(crate) $field: $type),* }
        )*

        #[cfg(test)]
        super::abi::spell_as_named!($($opaque)* $($name)*);

        #[cfg(test)]
        pub(super) fn layouts() -> Vec<super::abi::Layout> {
            use super::abi::{Layout, Spelled};
            vec![$(Layout {
                name: stringify!($name),
                size: size_of::<$name>(),
                align: align_of::<$name>(),
                fields: vec![$(
                    (stringify!($field), std::mem::offset_of!($name, $field), <$type>::spelling())
                ),*],
            }),*]
        }
    };
}

structures! {
    opaque { aclrtMallocConfig, aclrtLaunchKernelCfg, aclrtPlaceHolderInfo }

    struct aclrtMemLocation { id: u32, r#type: aclrtMemLocationType }
    struct aclrtMemManagedLocation { r#type: aclrtMemManagedLocationType, id: i32 }
    struct aclrtPtrAttributes { location: aclrtMemLocation, pageSize: u32, rsv: [u32; 4] }
    struct aclrtMemcpyBatchAttr {
        dstLoc: aclrtMemLocation,
        srcLoc: aclrtMemLocation,
        rsv: [u8; 16]
    }
    struct aclrtPhysicalMemProp {
        handleType: aclrtMemHandleType,
        allocationType: aclrtMemAllocationType,
        memAttr: aclrtMemAttr,
        location: aclrtMemLocation,
        reserve: u64
    }
    struct aclrtMemAccessDesc {
        flags: aclrtMemAccessFlags,
        location: aclrtMemLocation,
        rsv: [u8; 12]
    }
    // A union in C. Its widest member covers the others, which are its first word.
    struct aclrtBinaryLoadOptionValue { rsv: [u32; 4] }
    struct aclrtBinaryLoadOption {
        r#type: aclrtBinaryLoadOptionType,
        value: aclrtBinaryLoadOptionValue
    }
    struct aclrtBinaryLoadOptions { options: *mut aclrtBinaryLoadOption, numOpt: usize }
}
