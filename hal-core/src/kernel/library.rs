//! Closures that stand in for a kernel by calling a vendor's library.

use std::any::type_name;
use std::fmt;
use std::sync::Arc;

use bytemuck::Pod;

use super::binding::{Binding, outputs};
use crate::error::{Error, ErrorKind, Result};
use crate::interop::{self, ForeignWork};
use crate::memory::{Buffer, BufferUse, allocate};
use crate::native::{Kernel, Launch};
use crate::ops::{Encoder, QueuedRange};
use crate::resource::{DeviceHandle, StreamHandle, View};
use crate::source::{ByIdentity, Constant, Element, ModuleSource, Param, ParamKind};
use crate::sync::catch_panic;
use crate::trace::Slice;

type Closure = Arc<dyn Fn(&LibraryCall<'_>) -> Result<()> + Send + Sync>;

impl ModuleSource {
    /// Lets `call` stand in for a kernel on the backend of that name, such as `acl`.
    ///
    /// It runs within each launch, once the arguments have been checked, and queues its work on
    /// [the launch's stream](LibraryCall::stream). Its error or panic is the launch's error. If it
    /// had queued anything by then, the launch's outputs become failed results.
    ///
    /// ```
    /// use hal_core::{Grid, ModuleSource, Signature, CodePath};
    ///
    /// let set = Signature::new("set").write::<f32>("out").value::<f32>("to");
    /// let source = ModuleSource::new("fills", [set]).library("host", "set", |call| {
    ///     call.stream().fill(&call.buffer::<f32>("out")?, call.value("to")?)
    /// });
    /// # let device = hal_host::open()?;
    /// let (set, stream) = (device.load(&source)?.kernel("set")?, device.stream()?);
    /// let out = stream.alloc::<f32>(2)?;
    /// stream.launch(&set, Grid::items(2), (&out, 7.0f32))?;
    /// assert_eq!((set.code_path(), stream.download(&out)?), (CodePath::Library, vec![7.0; 2]));
    /// # Ok::<(), hal_core::Error>(())
    /// ```
    pub fn library(
        mut self,
        backend: &str,
        kernel: &str,
        call: impl Fn(&LibraryCall<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let by_backend = self.choices.libraries.entry(kernel.to_owned()).or_default();
        by_backend.insert(backend.to_ascii_lowercase(), ByIdentity::new(Arc::new(call) as Closure));
        self
    }
}

/// A closure in the place of a backend's kernel. No backend ever gets its launches.
pub(super) struct Library {
    closure: Closure,
    constants: Vec<(String, Constant)>,
}

impl Kernel for Library {}

impl Library {
    /// What `source` has for that kernel on the device's backend.
    pub(super) fn find(device: &DeviceHandle, source: &ModuleSource, kernel: &str) -> Option<Self> {
        let by_backend = source.choices.libraries.get(kernel)?;
        let closure = by_backend.get(&device.info().backend.to_ascii_lowercase())?.get()?;
        let constants = source.constants().map(|(name, value)| (name.to_owned(), value));
        Some(Self { closure: Arc::clone(closure), constants: constants.collect() })
    }

    pub(super) fn call(
        &self,
        encoder: &impl Encoder,
        launch: &Launch,
        bindings: &[Binding],
    ) -> Result<()> {
        let stream = encoder.stream()?;
        // Whatever the closure queues counts as the kernel's time.
        let _range = QueuedRange::start(stream, || Slice::of_launch(launch, "a library".into()));
        let before = encoder.tail();
        let call = LibraryCall { stream, launch, bindings, constants: &self.constants };
        catch_panic("its library", || (self.closure)(&call)).flatten().map_err(|error| {
            if encoder.tail() == before { error } else { encoder.poison(outputs(bindings), error) }
        })
    }
}

/// One launch of a kernel for which a [library](ModuleSource::library) stands in.
pub struct LibraryCall<'a> {
    stream: &'a StreamHandle,
    launch: &'a Launch,
    bindings: &'a [Binding<'a>],
    constants: &'a [(String, Constant)],
}

impl LibraryCall<'_> {
    /// The stream on which to queue the work, and to allocate any workspace.
    pub fn stream(&self) -> &StreamHandle {
        self.stream
    }

    /// The buffer or variable of that name, in memory that the device's kernels reach. An input is
    /// read-only, and an absent buffer is empty.
    pub fn buffer<T: Pod>(&self, name: &str) -> Result<Buffer<T>> {
        let (position, param) = self.param(name)?;
        let asked = Element::of::<T>();
        let fits = asked.is::<u8>() || asked.fits(&param.element);
        if !fits || !matches!(param.kind, ParamKind::Buffer(_)) {
            return Err(Error::invalid(format!("`{name}` is not a buffer of {asked}")));
        }
        match self.bindings.iter().find(|binding| binding.param == position) {
            Some(&Binding { view, buffer, .. }) => {
                let view = View { is_read_only: !buffer.access.writes(), ..view.clone() };
                Buffer::<u8>::from_view(view).cast()
            }
            None => allocate::plain_on_stream(self.stream, 0),
        }
    }

    /// The value of that name.
    pub fn value<T: Pod>(&self, name: &str) -> Result<T> {
        let (_, Param { element, kind, .. }) = self.param(name)?;
        let value = match kind {
            ParamKind::Value { offset } => {
                element.decode(&self.launch.values()[*offset..][..element.size()])
            }
            ParamKind::Buffer(_) => None,
        };
        value.ok_or_else(|| {
            Error::invalid(format!("`{name}` is not a value of {}", type_name::<T>()))
        })
    }

    /// The module's constant of that name, as `u32`, `i32`, `f32` or `bool`.
    pub fn constant<T: TryFrom<Constant>>(&self, name: &str) -> Result<T> {
        let found = self.constants.iter().find(|(known, _)| known == name);
        found.and_then(|(_, value)| T::try_from(*value).ok()).ok_or_else(|| {
            let message = format!("the module has no constant `{name}` of {}", type_name::<T>());
            Error::new(ErrorKind::NotFound, message)
        })
    }

    /// The items on each axis of the grid.
    pub fn items(&self) -> [usize; 3] {
        self.launch.items.map(|items| items as usize)
    }

    /// The groups on each axis of the grid, which is never split.
    pub fn groups(&self) -> [usize; 3] {
        self.launch.groups.map(|groups| groups as usize)
    }

    /// The items on each axis of a group.
    pub fn group_size(&self) -> [usize; 3] {
        self.launch.group_size.map(|items| items as usize)
    }

    /// [`StreamHandle::foreign`] with every argument declared as the signature says. `others` are
    /// further uses, such as a workspace, and keep their indices in [`ForeignWork::span`].
    ///
    /// # Safety
    /// As for [`StreamHandle::foreign`].
    pub unsafe fn foreign<R>(
        &self,
        others: &[BufferUse<'_>],
        work: impl FnOnce(&mut ForeignWork<'_>) -> Result<R>,
    ) -> Result<R> {
        let arguments = (self.bindings.iter())
            .map(|binding| BufferUse { view: binding.view, access: binding.buffer.access });
        let uses: Vec<_> = others.iter().copied().chain(arguments).collect();
        // SAFETY: the caller's promise.
        unsafe { interop::foreign(self.stream, &uses, work) }
    }

    fn param(&self, name: &str) -> Result<(usize, &Param)> {
        let signature = self.launch.signature();
        let missing = || Error::new(ErrorKind::NotFound, format!("it has no parameter {name:?}"));
        let position = signature.position(name).ok_or_else(missing)?;
        Ok((position, &signature.params()[position]))
    }
}

impl fmt::Debug for LibraryCall<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LibraryCall({} on {:?})", self.launch.signature().name(), self.stream)
    }
}
