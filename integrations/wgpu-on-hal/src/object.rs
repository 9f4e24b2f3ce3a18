//! wgpu's objects, which exist even if their creation failed.

use std::fmt;
use std::sync::Arc;

use hal_runtime::{Error, Result};

use crate::context::Context;

/// What stands behind a wgpu handle. A failed creation leaves an invalid object, and each use of
/// that is a further validation error.
pub(crate) struct Object<T> {
    pub(crate) context: Arc<Context>,
    pub(crate) label: String,
    /// The call that made it, such as `Device::create_buffer`.
    origin: &'static str,
    value: Option<Arc<T>>,
    on_drop: fn(&T),
}

impl<T> Object<T> {
    /// Reports the error of `create`, if it has one.
    pub(crate) fn new<V: Into<Arc<T>>>(
        context: &Arc<Context>,
        origin: &'static str,
        label: Option<&str>,
        create: impl FnOnce() -> Result<V>,
    ) -> Self {
        let label = label.unwrap_or_default();
        let value = context.require_not_lost().and_then(|()| create());
        let value = context.report(origin, label, value).map(Into::into);
        Self {
            context: Arc::clone(context),
            label: label.to_owned(),
            origin,
            value,
            on_drop: |_| {},
        }
    }

    /// `action` runs when the program drops its last handle, even if commands still hold the value.
    pub(crate) fn on_drop(mut self, action: fn(&T)) -> Self {
        self.on_drop = action;
        self
    }

    pub(crate) fn valid(&self) -> Result<&Arc<T>> {
        self.value.as_ref().ok_or_else(|| Error::invalid(format!("{self:?} is invalid")))
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        self.value.as_deref().into_iter().for_each(self.on_drop);
    }
}

impl Context {
    /// The value of an argument, which `as_custom` gives as `None` if another backend made it.
    pub(crate) fn get<'a, T>(&self, object: Option<&'a Object<T>>) -> Result<&'a Arc<T>> {
        match object {
            Some(object) if std::ptr::eq(&*object.context, self) => object.valid(),
            Some(object) => Err(Error::invalid(format!("{object:?} belongs to another device"))),
            None => Err(Error::invalid("an argument belongs to another device")),
        }
    }
}

impl<T> fmt::Debug for Object<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the result of `{}` with the label {:?}", self.origin, self.label)
    }
}
