//! What a backend works out once for a recorded command, and reuses at each replay.

use std::any::Any;
use std::fmt;
use std::sync::OnceLock;

use crate::error::Result;
use crate::sync::ProcessLocal;

/// A clone is empty, since it is made in order to be changed.
#[derive(Default)]
pub(crate) struct Prepared(OnceLock<ProcessLocal<Box<dyn Any + Send + Sync>>>);

impl Prepared {
    /// `None` if it holds a value of another type, which a device around this one has put there.
    #[inline]
    pub(super) fn get_or_make<T: Any + Send + Sync>(
        &self,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Option<&T>> {
        if self.0.get().is_none() {
            // Two streams may both make one, but neither waits for the other's driver.
            let _ = self.0.set(ProcessLocal::new(Box::new(make()?)));
        }
        Ok(self.0.get().and_then(|value| value.downcast_ref()))
    }
}

impl Clone for Prepared {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// Only a recorded launch has room for a prepared value, and its clones have none.
#[derive(Default)]
pub(crate) struct IfRecorded(pub(crate) Option<Box<Prepared>>);

impl Clone for IfRecorded {
    #[inline]
    fn clone(&self) -> Self {
        Self(None)
    }
}

impl fmt::Debug for IfRecorded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "recorded" } else { "not recorded" })
    }
}
