//! Bugs in finding a module's kernels and variables.

use std::sync::Arc;

use hal_core::backend::{Kernel, Module};
use hal_core::{Block, Error, MemoryKind, ModuleSource, Result, Segment, Signature};

use crate::bugs::Bug;
use crate::memory::alias;

pub(crate) struct BrokenModule {
    pub(crate) bug: Bug,
    pub(crate) host: Box<dyn Module>,
    pub(crate) source: ModuleSource,
    pub(crate) variables: Option<Arc<Block>>,
}

struct NoKernel;

impl Kernel for NoKernel {}

// SAFETY: as for the device.
unsafe impl Module for BrokenModule {
    fn kernel(&self, signature: &Signature) -> Result<Box<dyn Kernel>> {
        let all = self.source.signatures();
        let signature = match all.iter().position(|known| known.name() == signature.name()) {
            Some(number) if self.bug == Bug::KernelNumberHas8Bits => &all[number % 256],
            _ => signature,
        };
        self.host.kernel(signature).or_else(|error| match self.bug {
            Bug::MissingKernelLoads => Ok(Box::new(NoKernel) as _),
            Bug::CompileLogIsLost => Err(Error::new(error.kind(), "the build failed")),
            _ => Err(error),
        })
    }

    fn variable(&self, name: &str) -> Result<Option<Segment>> {
        let declared = self.source.variables().iter().find(|variable| variable.name == name);
        let place = self.variables.as_ref().zip(declared);
        place
            .map(|(block, found)| alias(block, MemoryKind::Device, found.initial.len()))
            .transpose()
    }
}
