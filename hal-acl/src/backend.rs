//! The backend's [`Backend`].

use std::path::PathBuf;
use std::sync::Arc;

use hal_core::{Backend, Device, DeviceInfo, Error, ErrorKind, Result};

use crate::call::Api;
use crate::device::AclDevice;
use crate::interop::NativeContext;
use crate::owned::Context;
use crate::properties::{BACKEND, identify};

/// Ascend NPUs, through CANN's ACL library. The library is loaded at first use, and stays.
///
/// ```
/// use hal_core::Backend;
///
/// match hal_acl::Acl::new().devices() {
///     Ok(devices) => println!("{} NPUs", devices.len()),
///     Err(reason) => println!("{reason}"),
/// }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Acl {
    library: Option<PathBuf>,
}

impl Acl {
    /// Uses the library that `HAL_ACL_LIBRARY` names, or else CANN's from its usual places.
    pub const fn new() -> Self {
        Self { library: None }
    }

    /// Uses the library at `path`, such as the emulator.
    ///
    /// # Safety
    /// If `path` is a shared library, it is sound to load, and what it exports under ACL's names
    /// behaves as ACL does.
    pub unsafe fn with_library(path: impl Into<PathBuf>) -> Self {
        Self { library: Some(path.into()) }
    }

    /// A device that works in the application's context, such as torch_npu's, and can therefore
    /// [adopt its streams](crate::adopt_stream).
    ///
    /// The context is never destroyed or reset. The device's first stream puts it in stop mode,
    /// as torch_npu does, and ACL cannot undo that.
    ///
    /// # Safety
    /// `context` is an `aclrtContext` of this library. It outlives the device and everything made
    /// from the device, including the work queued on it.
    pub unsafe fn adopt_context(&self, context: NativeContext) -> Result<Arc<dyn Device>> {
        if context.is_null() {
            return Err(Error::invalid("the context to adopt is NULL"));
        }
        // SAFETY: the caller vouches for the context.
        let context = unsafe { Context::borrow(self.api()?, crate::call::Raw(context)) }?;
        Ok(Arc::new(AclDevice::new(context)?))
    }

    fn api(&self) -> Result<&'static Api> {
        // SAFETY: whoever called `with_library` vouched for the path.
        self.library.as_ref().map_or_else(Api::find, |path| unsafe { Api::load(path) })
    }
}

fn device_count(api: &Api) -> Result<usize> {
    const ADVICE: &str = "check the Ascend driver and ASCEND_RT_VISIBLE_DEVICES";
    let answer = match api.device_count() {
        Ok(0) => Error::new(ErrorKind::Unavailable, "aclrtGetDeviceCount: no NPU is visible"),
        Ok(count) => return Ok(count as usize),
        Err(error) => error,
    };
    Err(api.unusable(answer).context(ADVICE))
}

impl Backend for Acl {
    fn name(&self) -> &str {
        BACKEND
    }

    fn aliases(&self) -> &[&str] {
        &["ascend", "npu", "cann"]
    }

    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        let api = self.api()?;
        Ok((0..device_count(api)?).map(|index| identify(api, index)).collect())
    }

    fn open(&self, index: usize) -> Result<Arc<dyn Device>> {
        let api = self.api()?;
        let count = device_count(api)?;
        let device = i32::try_from(index).ok().filter(|_| index < count).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("there is no NPU {index}: ACL sees {count}"))
        })?;
        Ok(Arc::new(AclDevice::new(Context::create(api, device)?)?))
    }
}
