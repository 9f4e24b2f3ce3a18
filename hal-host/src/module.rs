//! Rust functions as a module.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use hal_core::backend::{Kernel, Launch, Module};
use hal_core::{Code, Constant, Error, ErrorKind, Format, ModuleSource, Result, Signature};

use crate::call::Call;

type Function = Arc<dyn Fn(Call<'_>) -> Result<()> + Send + Sync>;

/// Named Rust functions, for [`ModuleSource::code`].
///
/// Each is called once for a whole launch, on its stream's thread, and can spread its work over
/// all cores with [`in_parallel`](crate::in_parallel). Its error or panic fails that stream and
/// nothing else. It must not wait for work that is queued behind it.
#[derive(Clone, Default)]
pub struct Kernels(BTreeMap<String, Function>);

impl Kernels {
    /// No kernels yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the kernel of that name.
    pub fn with(
        mut self,
        name: &str,
        kernel: impl Fn(Call<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.0.insert(name.to_owned(), Arc::new(kernel));
        self
    }
}

impl From<Kernels> for Code {
    fn from(kernels: Kernels) -> Self {
        Self::from_object(Format::RUST, kernels.clone())
            .for_kernels(kernels.0.keys().map(|name| &**name))
    }
}

impl fmt::Debug for Kernels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

pub(crate) struct HostModule {
    kernels: Kernels,
    constants: Arc<[(String, Constant)]>,
}

fn compile_error(log: String) -> Error {
    Error::new(ErrorKind::Compile, "the Rust kernels do not match the module").with_log(log)
}

impl HostModule {
    pub(crate) fn new(source: &ModuleSource, code: &Code) -> Result<Self> {
        let kernels = code.object::<Kernels>().cloned();
        Ok(Self {
            kernels: kernels.ok_or_else(|| compile_error("the code is not `Kernels`".into()))?,
            constants: source.constants().map(|(name, value)| (name.to_owned(), value)).collect(),
        })
    }
}

// SAFETY: it has no variables of its own.
unsafe impl Module for HostModule {
    fn kernel(&self, signature: &Signature) -> Result<Box<dyn Kernel>> {
        let (name, kernels) = (signature.name(), &self.kernels);
        let missing = || compile_error(format!("no function `{name}` among {kernels:?}"));
        let function = Arc::clone(kernels.0.get(name).ok_or_else(missing)?);
        Ok(Box::new(HostKernel { function, constants: Arc::clone(&self.constants) }))
    }
}

pub(crate) struct HostKernel {
    function: Function,
    constants: Arc<[(String, Constant)]>,
}

impl Kernel for HostKernel {}

impl HostKernel {
    /// # Safety
    /// As for [`Call::new`].
    pub(crate) unsafe fn run(&self, launch: &Launch) -> Result<()> {
        // SAFETY: the caller's promise, and the function cannot keep the call beyond its return.
        (self.function)(unsafe { Call::new(launch, &self.constants) })
    }
}
