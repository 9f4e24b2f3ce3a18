//! HCCL's functions and numbers, loaded at run time.

use std::env;
use std::ffi::{CStr, c_char, c_void};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use hal_acl::NativeStream;
use hal_core::{Error, ErrorKind, Result};

pub(super) const ROOT_INFO_BYTES: usize = 4108;
pub(super) const SEND: u32 = 0;
pub(super) const RECV: u32 = 1;
pub(super) const REDUCE_SUM: u32 = 0;
pub(super) const REDUCE_PROD: u32 = 1;
pub(super) const REDUCE_MAX: u32 = 2;
pub(super) const REDUCE_MIN: u32 = 3;
pub(super) const DATA_TYPE_INT8: u32 = 0;
pub(super) const DATA_TYPE_INT16: u32 = 1;
pub(super) const DATA_TYPE_INT32: u32 = 2;
pub(super) const DATA_TYPE_FP16: u32 = 3;
pub(super) const DATA_TYPE_FP32: u32 = 4;
pub(super) const DATA_TYPE_INT64: u32 = 5;
pub(super) const DATA_TYPE_UINT64: u32 = 6;
pub(super) const DATA_TYPE_UINT8: u32 = 7;
pub(super) const DATA_TYPE_FP64: u32 = 10;
pub(super) const DATA_TYPE_BFP16: u32 = 11;
pub(super) const E_MEMORY: i32 = 3;
pub(super) const E_NOT_SUPPORT: i32 = 5;
pub(super) const E_TIMEOUT: i32 = 9;
pub(super) const E_OOM: i32 = 24;

/// A communicator, or an address on the device.
pub(super) type Raw = *mut c_void;

/// An `HcclSendRecvItem`.
#[repr(C)]
pub(super) struct Item {
    pub(super) direction: u32,
    pub(super) buffer: Raw,
    pub(super) count: u64,
    pub(super) data_type: u32,
    pub(super) peer: u32,
}

type Reduce = unsafe extern "C" fn(Raw, Raw, u64, u32, u32, Raw, NativeStream) -> i32;

#[allow(non_snake_case)]
pub(super) struct Library {
    pub(super) HcclGetRootInfo: unsafe extern "C" fn(*mut u8) -> i32,
    pub(super) HcclCommInitRootInfo: unsafe extern "C" fn(u32, *const u8, u32, *mut Raw) -> i32,
    pub(super) HcclCommDestroy: unsafe extern "C" fn(Raw) -> i32,
    pub(super) HcclAllReduce: Reduce,
    pub(super) HcclReduceScatter: Reduce,
    pub(super) HcclAllGather: unsafe extern "C" fn(Raw, Raw, u64, u32, Raw, NativeStream) -> i32,
    pub(super) HcclBroadcast: unsafe extern "C" fn(Raw, u64, u32, u32, Raw, NativeStream) -> i32,
    pub(super) HcclAlltoAll:
        unsafe extern "C" fn(Raw, u64, u32, Raw, u64, u32, Raw, NativeStream) -> i32,
    pub(super) HcclBatchSendRecv: unsafe extern "C" fn(*mut Item, u32, Raw, NativeStream) -> i32,
    HcclGetErrorString: unsafe extern "C" fn(i32) -> *const c_char,
}

/// Calls one of the library's functions, and checks its result.
macro_rules! call {
    ($library:ident.$name:ident($($argument:expr),* $(,)?)) => {
        $library.check(stringify!($name), ($library.$name)($($argument),*))
    };
}
pub(super) use call;

impl Library {
    /// A failure is not remembered, so the next call looks again.
    pub(super) fn get() -> Result<&'static Self> {
        static LOADED: OnceLock<Library> = OnceLock::new();
        if let Some(library) = LOADED.get() {
            return Ok(library);
        }
        let mut failures = Vec::new();
        for path in places() {
            // SAFETY: these places are CANN's, or the user vouches for them as with `LD_PRELOAD`.
            match unsafe { Self::load(&path) } {
                Ok(library) => return Ok(LOADED.get_or_init(|| library)),
                Err(error) => failures.push(error.to_string()),
            }
        }
        let advice = "install CANN and source its set_env.sh, or set HAL_HCCL_LIBRARY";
        let message = format!("HCCL did not load; {advice}: {}", failures.join("; "));
        Err(Error::new(ErrorKind::Unavailable, message))
    }

    /// # Safety
    /// What the library exports under HCCL's names is HCCL.
    unsafe fn load(path: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: the caller's promise, and the fields have the types of CANN's headers. The
        // library is never unloaded, since it starts threads.
        unsafe {
            let library = ManuallyDrop::new(libloading::Library::new(path)?);
            macro_rules! resolve {
                ($($name:ident)*) => {
                    Self { $($name: *library.get(stringify!($name).as_bytes())?),* }
                };
            }
            Ok(resolve! {
                HcclGetRootInfo HcclCommInitRootInfo HcclCommDestroy HcclAllReduce HcclReduceScatter
                HcclAllGather HcclBroadcast HcclAlltoAll HcclBatchSendRecv HcclGetErrorString
            })
        }
    }

    pub(super) fn check(&self, function: &str, code: i32) -> Result<()> {
        let kind = match code {
            0 => return Ok(()),
            E_MEMORY | E_OOM => ErrorKind::OutOfMemory,
            E_NOT_SUPPORT => ErrorKind::Unsupported,
            E_TIMEOUT => ErrorKind::Timeout,
            _ => ErrorKind::Driver,
        };
        // SAFETY: the result is NULL or a constant string.
        let text = unsafe { (self.HcclGetErrorString)(code).as_ref().map(|it| CStr::from_ptr(it)) };
        let error = Error::new(kind, format!("{function} failed"));
        Err(error.with_driver(code.into(), text.unwrap_or_default().to_string_lossy()))
    }
}

fn places() -> Vec<PathBuf> {
    const FILE_NAME: &str = "libhccl.so";
    let given = |value: Option<_>| value.map(PathBuf::from).filter(|it| it != Path::new(""));
    if let Some(path) = given(env::var_os("HAL_HCCL_LIBRARY")) {
        return vec![path];
    }
    // The emulator has HCCL in ACL's own file, and CANN has it beside that.
    let acl = given(env::var_os("HAL_ACL_LIBRARY"));
    let beside_acl = acl.as_ref().map(|acl| acl.with_file_name(FILE_NAME));
    let homes = [env::var_os("ASCEND_HOME_PATH"), env::var_os("ASCEND_TOOLKIT_HOME")].map(given);
    let usual = ["/usr/local/Ascend/cann", "/usr/local/Ascend/ascend-toolkit/latest"];
    let in_home = |home: PathBuf| home.join("lib64").join(FILE_NAME);
    let named = acl.into_iter().chain(beside_acl).chain(homes.into_iter().flatten().map(in_home));
    named.chain([FILE_NAME.into()]).chain(usual.map(PathBuf::from).map(in_home)).collect()
}

#[test]
fn numbers_and_layout_match_the_table() {
    let value = |name: &str| -> usize {
        let rows = include_str!("../../../../hal-acl/tests/hccl.tsv").lines();
        let mut rows = rows.map(|line| line.split('\t').collect::<Vec<_>>());
        rows.find(|row| row[1] == name).expect(name)[2].parse().unwrap()
    };
    let lines = include_str!("library.rs").lines();
    let constants: Vec<_> = lines.filter_map(|it| it.strip_prefix("pub(super) const ")).collect();
    assert!(constants.len() > 20);
    for line in constants {
        let name = line.split(':').next().unwrap();
        assert!(line.ends_with(&format!(" = {};", value(&format!("HCCL_{name}")))), "{line}");
    }
    use std::mem::offset_of;
    let ours = [offset_of!(Item, buffer), offset_of!(Item, count), offset_of!(Item, data_type)];
    assert_eq!(
        ours,
        ["buf", "count", "dataType"].map(|it| value(&format!("HcclSendRecvItem.{it}")))
    );
    assert_eq!(offset_of!(Item, peer), value("HcclSendRecvItem.remoteRank"));
    assert_eq!(size_of::<Item>(), value("HcclSendRecvItem"));
}
