//! A module's kernels in one format.

use std::any::Any;
use std::collections::BTreeSet;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// A language or binary form of kernels. A backend outside this project can name its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Format(&'static str);

impl Format {
    /// Rust functions.
    pub const RUST: Self = Self("rust");
    /// OpenCL C source.
    pub const OPENCL_C: Self = Self("opencl-c");
    /// Source in this layer's dialect of WGSL, whose signatures are written by hand.
    pub const WGSL: Self = Self("wgsl");
    /// WGSL as written for wgpu or a browser. A device that lists it must also support
    /// [checked mode](crate::Signature::report_buffer), for both forms of WGSL.
    pub const STANDARD_WGSL: Self = Self("standard-wgsl");
    /// An object compiled for one Ascend product.
    pub const ASCEND_BINARY: Self = Self("ascend-binary");

    /// The format of that name.
    pub const fn new(name: &'static str) -> Self {
        Self(name)
    }

    /// The format's name.
    pub fn name(self) -> &'static str {
        self.0
    }

    pub(crate) fn is_wgsl(self) -> bool {
        self == Self::WGSL || self == Self::STANDARD_WGSL
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

/// Kernels in one [`Format`]: bytes, or an object that the format's backend understands.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Code {
    format: Format,
    payload: Payload,
    /// The kernels that it holds, if that is known.
    kernels: Option<Arc<BTreeSet<String>>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Payload {
    Bytes(Arc<[u8]>),
    Object(ByIdentity),
}

/// An object that equals only its own clones.
#[derive(Clone, Debug)]
pub(crate) struct ByIdentity(Arc<dyn Any + Send + Sync>);

impl ByIdentity {
    pub(crate) fn new(object: impl Any + Send + Sync) -> Self {
        Self(Arc::new(object))
    }

    pub(crate) fn get<T: Any>(&self) -> Option<&T> {
        self.0.downcast_ref()
    }
}

impl PartialEq for ByIdentity {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for ByIdentity {}

impl Hash for ByIdentity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).cast::<()>().hash(state);
    }
}

impl Code {
    pub(super) fn from_bytes(format: Format, bytes: &[u8]) -> Self {
        Self { format, payload: Payload::Bytes(bytes.into()), kernels: None }
    }

    /// Kernels held as a Rust value. This is safe, because the backend that accepts the value's
    /// type answers for what it does.
    pub fn from_object(format: Format, object: impl Any + Send + Sync) -> Self {
        Self { format, payload: Payload::Object(ByIdentity::new(object)), kernels: None }
    }

    /// Says which kernels it holds, so that a module's others can take their code from elsewhere.
    pub fn for_kernels<'a>(self, kernels: impl IntoIterator<Item = &'a str>) -> Self {
        Self { kernels: Some(Arc::new(kernels.into_iter().map(str::to_owned).collect())), ..self }
    }

    pub(crate) fn kernels(&self) -> Option<&BTreeSet<String>> {
        self.kernels.as_deref()
    }

    pub(crate) fn holds(&self, kernel: &str) -> bool {
        self.kernels().is_none_or(|kernels| kernels.contains(kernel))
    }

    /// Whether only its author's promise makes it sound.
    pub(super) fn is_unchecked(&self) -> bool {
        self.bytes().is_some() && !self.format.is_wgsl()
    }

    /// The format.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The code, if it is bytes or text.
    pub fn bytes(&self) -> Option<&[u8]> {
        match &self.payload {
            Payload::Bytes(bytes) => Some(bytes),
            Payload::Object(_) => None,
        }
    }

    /// The code, if it is UTF-8 text.
    pub fn text(&self) -> Option<&str> {
        str::from_utf8(self.bytes()?).ok()
    }

    /// The code, if it is an object of type `T`.
    pub fn object<T: Any>(&self) -> Option<&T> {
        match &self.payload {
            Payload::Bytes(_) => None,
            Payload::Object(object) => object.get(),
        }
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Code").field(&self.format.0).finish()
    }
}
