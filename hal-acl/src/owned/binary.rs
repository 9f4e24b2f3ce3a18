//! A loaded binary and its functions.

use std::ffi::CString;
use std::sync::Arc;

use hal_core::{Error, Result};

use super::Context;
use crate::call::{Cores, Raw};

pub(crate) struct Binary {
    context: Arc<Context>,
    raw: Raw,
}

pub(crate) struct Function {
    binary: Arc<Binary>,
    raw: Raw,
}

impl Binary {
    /// # Safety
    /// As for [`Api::load_binary`](crate::call::Api::load_binary).
    pub(crate) unsafe fn load(
        context: &Arc<Context>,
        bytes: &[u8],
        cores: Cores,
    ) -> Result<Arc<Self>> {
        // SAFETY: the caller vouches for the bytes.
        let raw = context.run(|api| unsafe { api.load_binary(bytes, cores) })?;
        Ok(Arc::new(Self { context: Arc::clone(context), raw }))
    }

    pub(crate) fn context(&self) -> &Arc<Context> {
        &self.context
    }

    pub(crate) fn function(self: &Arc<Self>, name: &str) -> Result<Function> {
        let name = terminated(name)?;
        // SAFETY: the binary lives as long as `self`.
        let raw = self.context.run(|api| unsafe { api.function(self.raw, &name) })?;
        Ok(Function { binary: Arc::clone(self), raw })
    }

    /// The address and size of a variable.
    pub(crate) fn global(&self, name: &str) -> Result<(Raw, usize)> {
        let name = terminated(name)?;
        // SAFETY: the binary lives as long as `self`.
        self.context.run(|api| unsafe { api.global(self.raw, &name) })
    }
}

impl Function {
    /// Valid as long as `self`.
    pub(crate) fn raw(&self) -> Raw {
        self.raw
    }

    pub(crate) fn binary(&self) -> &Arc<Binary> {
        &self.binary
    }

    pub(crate) fn parameter_bytes(&self) -> Option<usize> {
        // SAFETY: `self` keeps the binary loaded.
        self.binary.context.run(|api| Ok(unsafe { api.parameter_bytes(self.raw) })).ok()?
    }
}

impl Drop for Binary {
    fn drop(&mut self) {
        // SAFETY: functions and variables hold a reference, and outlive the work that uses them.
        self.context.release_memory(|api| unsafe { api.unload_binary(self.raw) });
    }
}

fn terminated(name: &str) -> Result<CString> {
    CString::new(name).map_err(|_| Error::invalid(format!("the name {name:?} contains a NUL")))
}
