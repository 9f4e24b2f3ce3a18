//! The host under another name, with some of its abilities taken away.

use std::sync::{Arc, Mutex};

use hal_runtime::backend::{Accounts, Kernel, Module, Properties};
use hal_runtime::host::Host;
use hal_runtime::{
    Allocator, Backend, Code, Device, DeviceHandle, Error, Feature, MemoryKind, ModuleSource,
    Result, Signature, Stream, StreamOptions,
};

type Hook = Arc<dyn Fn(&str) + Send + Sync>;

pub(super) struct Mock {
    pub(super) inner: Arc<dyn Device>,
    pub(super) properties: Properties,
    /// A kernel that it refuses for want of a feature. Without a name it refuses whole modules.
    pub(super) lacks: Option<(Option<&'static str>, Feature)>,
    /// The kernels of each build so far.
    pub(super) builds: Arc<Mutex<Vec<Vec<String>>>>,
    pub(super) accounts: Arc<Mutex<Accounts>>,
    /// Called with the name of each module, and of each kernel, before it is built.
    pub(super) on_load: Hook,
    pub(super) on_kernel: Hook,
}

impl Mock {
    pub(super) fn new() -> Self {
        let inner = Host.open(0).unwrap();
        let mut properties = inner.properties().clone();
        properties.info.backend = "mock".into();
        Self {
            inner,
            properties,
            lacks: None,
            builds: Arc::default(),
            accounts: Arc::default(),
            on_load: Arc::new(|_| {}),
            on_kernel: Arc::new(|_| {}),
        }
    }

    /// A device that runs no code at all, and has low limits for the code that it does not run.
    pub(super) fn bare() -> Self {
        let mut mock = Self::new();
        mock.properties.formats.clear();
        mock.properties.constraints.host_bindings = false;
        let limits = &mut mock.properties.limits;
        (limits.max_buffers, limits.max_binding, limits.max_group_items) = (1, 4, 1);
        mock
    }

    pub(super) fn open(self) -> DeviceHandle {
        DeviceHandle::new(Arc::new(self)).unwrap()
    }
}

fn missing(feature: Feature) -> Error {
    Error::unsupported(format!("the device lacks {feature}")).with_feature(feature)
}

// SAFETY: the host does all the work, and the changed properties only narrow what it is given.
unsafe impl Device for Mock {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn allocator(&self, kind: MemoryKind) -> Option<Arc<dyn Allocator>> {
        self.inner.allocator(kind)
    }

    fn create_stream(&self, options: &StreamOptions) -> Result<Box<dyn Stream>> {
        self.inner.create_stream(options)
    }

    fn load(&self, source: &ModuleSource, code: &Code) -> Result<Box<dyn Module>> {
        let names = source.signatures().iter().map(|signature| signature.name().to_owned());
        self.builds.lock().unwrap().push(names.collect());
        (self.on_load)(source.name());
        match self.lacks {
            Some((None, feature)) => Err(missing(feature)),
            lacks => {
                Ok(Box::new(Choosy(self.inner.load(source, code)?, lacks, self.on_kernel.clone())))
            }
        }
    }

    fn attach(&self, accounts: &Accounts) {
        *self.accounts.lock().unwrap() = accounts.clone();
    }

    fn wrapped(&self) -> Option<&dyn Device> {
        Some(&*self.inner)
    }
}

struct Choosy(Box<dyn Module>, Option<(Option<&'static str>, Feature)>, Hook);

// SAFETY: it has no variables of its own.
unsafe impl Module for Choosy {
    fn kernel(&self, signature: &Signature) -> Result<Box<dyn Kernel>> {
        (self.2)(signature.name());
        match self.1 {
            Some((Some(name), feature)) if name == signature.name() => Err(missing(feature)),
            _ => self.0.kernel(signature),
        }
    }
}
