//! The ownership of a DLPack tensor, in either of its two forms.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{NonNull, null_mut};

use hal_core::{Buffer, Error, Result};

use self::sealed::Form;
use crate::abi::{DLManagedTensor, DLManagedTensorVersioned, DLPackVersion, DLTensor, VERSION};
use crate::layout::Layout;
use crate::tensor::Tensor;

/// [`DLManagedTensorVersioned`] or the older [`DLManagedTensor`].
pub trait ManagedTensor: Form {}

impl ManagedTensor for DLManagedTensor {}
impl ManagedTensor for DLManagedTensorVersioned {}

type Deleter<T> = unsafe extern "C" fn(*mut T);

mod sealed {
    use super::{DLTensor, Deleter, Result, c_void};

    /// What differs between the two forms. Each `unsafe` method needs a live tensor.
    #[allow(unreachable_pub, clippy::missing_safety_doc, reason = "it seals a public trait")]
    pub trait Form: Sized + 'static {
        const HAS_FLAGS: bool;
        const OUR_DELETER: Deleter<Self>;

        /// A tensor with our deleter, and no context yet.
        fn new(tensor: DLTensor, flags: u64) -> Self;
        unsafe fn context(this: *mut Self) -> *mut *mut c_void;
        unsafe fn deleter(this: *mut Self) -> Option<Deleter<Self>>;
        unsafe fn contents(this: *mut Self) -> Result<(DLTensor, u64)>;
    }
}

impl Form for DLManagedTensor {
    const HAS_FLAGS: bool = false;
    const OUR_DELETER: Deleter<Self> = delete_export;

    fn new(dl_tensor: DLTensor, _: u64) -> Self {
        Self { dl_tensor, manager_ctx: null_mut(), deleter: Some(Self::OUR_DELETER) }
    }

    unsafe fn context(this: *mut Self) -> *mut *mut c_void {
        // SAFETY: the tensor is alive.
        unsafe { &raw mut (*this).manager_ctx }
    }

    unsafe fn deleter(this: *mut Self) -> Option<Deleter<Self>> {
        // SAFETY: the tensor is alive.
        unsafe { (*this).deleter }
    }

    unsafe fn contents(this: *mut Self) -> Result<(DLTensor, u64)> {
        // SAFETY: the tensor is alive.
        Ok((unsafe { (*this).dl_tensor }, 0))
    }
}

impl Form for DLManagedTensorVersioned {
    const HAS_FLAGS: bool = true;
    const OUR_DELETER: Deleter<Self> = delete_export;

    fn new(dl_tensor: DLTensor, flags: u64) -> Self {
        let deleter = Some(Self::OUR_DELETER);
        Self { version: VERSION, manager_ctx: null_mut(), deleter, flags, dl_tensor }
    }

    unsafe fn context(this: *mut Self) -> *mut *mut c_void {
        // SAFETY: the tensor is alive, and every version has this field here.
        unsafe { &raw mut (*this).manager_ctx }
    }

    unsafe fn deleter(this: *mut Self) -> Option<Deleter<Self>> {
        // SAFETY: as for the context.
        unsafe { (*this).deleter }
    }

    unsafe fn contents(this: *mut Self) -> Result<(DLTensor, u64)> {
        // SAFETY: as for the context.
        let DLPackVersion { major, minor } = unsafe { (*this).version };
        if major != VERSION.major {
            let message = format!("the tensor follows DLPack {major}.{minor}, and we know only 1");
            return Err(Error::unsupported(message));
        }
        // SAFETY: this version has the other fields too.
        Ok(unsafe { ((*this).dl_tensor, (*this).flags) })
    }
}

/// What the context of one of our exports points to.
struct Export<T> {
    tensor: T,
    /// The data and the offset that it was handed out with.
    place: (*mut c_void, u64),
    source: Tensor,
    _owner: Box<dyn Send>,
}

/// # Safety
/// `tensor` is null, or one of our exports that nothing uses afterwards.
unsafe extern "C" fn delete_export<T: Form>(tensor: *mut T) {
    if !tensor.is_null() {
        // SAFETY: `Managed::export` put its box there.
        let export = unsafe { Box::from_raw(T::context(tensor).read().cast::<Export<T>>()) };
        // This may call a user's allocator, whose panic must not unwind into C.
        std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(export))));
    }
}

/// Owns a DLPack tensor, and calls its deleter when dropped.
#[derive(Debug)]
pub struct Managed<T: ManagedTensor = DLManagedTensorVersioned>(NonNull<T>);

// SAFETY: whoever made it vouched that any thread may read it and call its deleter.
unsafe impl<T: ManagedTensor> Send for Managed<T> {}
// SAFETY: a shared reference only reads fields that never change.
unsafe impl<T: ManagedTensor> Sync for Managed<T> {}

impl<T: ManagedTensor> Managed<T> {
    /// Takes over another framework's tensor.
    ///
    /// # Safety
    /// The struct, its shape and its strides stay as they are until the deleter is called, which
    /// nobody else does and any thread may. If the tensor is well formed, it lies in one allocation
    /// of initialised memory that lasts as long, and its producer's work on it has ended.
    ///
    /// Once it is imported, others use the bytes from its lowest element to its highest only while
    /// no conflicting work or host guard of this layer does. That does not restrict further imports
    /// of them, which are ordered.
    pub unsafe fn from_raw(tensor: NonNull<T>) -> Self {
        Self(tensor)
    }

    /// Hands the tensor over to a consumer, who must call its deleter once.
    #[must_use = "the tensor leaks unless its deleter is called"]
    pub fn into_raw(self) -> NonNull<T> {
        ManuallyDrop::new(self).0
    }

    /// The description, whose pointers are valid while this lives. It fails under another major
    /// version of DLPack.
    pub fn dl_tensor(&self) -> Result<DLTensor> {
        self.contents().map(|(tensor, _)| tensor)
    }

    /// The flags, which are 0 in the older form. It fails under another major version of DLPack.
    pub fn flags(&self) -> Result<u64> {
        self.contents().map(|(_, flags)| flags)
    }

    pub(crate) fn contents(&self) -> Result<(DLTensor, u64)> {
        // SAFETY: the tensor lives as long as this does.
        unsafe { T::contents(self.0.as_ptr()) }
    }

    /// A tensor that describes `source`. Its deleter drops that and `owner`.
    pub(crate) fn export(
        tensor: DLTensor,
        flags: u64,
        source: Tensor,
        owner: impl Send + 'static,
    ) -> Self {
        let (place, _owner) = ((tensor.data, tensor.byte_offset), Box::new(owner));
        let export = Export { tensor: T::new(tensor, flags), place, source, _owner };
        let export = Box::into_raw(Box::new(export));
        // SAFETY: the box is alive, and nobody else has it yet.
        unsafe {
            let tensor = &raw mut (*export).tensor;
            T::context(tensor).write(export.cast());
            Self(NonNull::new_unchecked(tensor))
        }
    }

    /// The buffer of our own export, if `tensor` and `layout` still cover exactly that. It may miss
    /// an export, if the compiler has made two copies of the deleter.
    pub(crate) fn exported_buffer(&self, tensor: &DLTensor, layout: &Layout) -> Option<&Buffer> {
        self.deleter().filter(|deleter| std::ptr::fn_addr_eq(*deleter, T::OUR_DELETER))?;
        // SAFETY: a tensor with our deleter has our context, which lives as long as it does.
        let (place, source) = unsafe {
            let export = T::context(self.0.as_ptr()).read().cast::<Export<T>>();
            ((*export).place, &(*export).source)
        };
        let is_unchanged = place == (tensor.data, tensor.byte_offset)
            && (layout.lead, layout.size) == (source.layout.lead, source.layout.size);
        is_unchanged.then_some(&source.buffer)
    }

    fn deleter(&self) -> Option<Deleter<T>> {
        // SAFETY: the tensor lives as long as this does.
        unsafe { T::deleter(self.0.as_ptr()) }
    }
}

impl<T: ManagedTensor> Drop for Managed<T> {
    fn drop(&mut self) {
        if let Some(deleter) = self.deleter() {
            // SAFETY: this is the tensor's only owner, and does not use it again.
            unsafe { deleter(self.0.as_ptr()) };
        }
    }
}
