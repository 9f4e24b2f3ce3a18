//! Loaded modules and their kernels.

use std::fmt;
use std::sync::{Arc, OnceLock};

use bytemuck::Pod;
use rustc_hash::FxHashMap;

use super::args::Args;
use super::choice::Choices;
use super::choose::{Purpose, Search};
use super::load::{name_in, no_way};
use super::prepare::prepare;
use super::runner::Runner;
use crate::error::{Error, ErrorKind, Result};
use crate::memory::Buffer;
use crate::resource::DeviceHandle;
use crate::source::{Grid, ModuleSource, Signature, Way};

/// A module on one device. Its variables are its own, and its code is shared with other loads.
#[derive(Clone)]
pub struct ModuleHandle(Arc<LoadedModule>);

/// A kernel of a loaded module. Arguments come with each launch, so any threads can use it at once.
#[derive(Clone)]
pub struct KernelHandle {
    pub(super) runner: Arc<Runner>,
    module: ModuleHandle,
}

struct LoadedModule {
    /// Kept for variants of the kernels. It says whether they are checked.
    source: ModuleSource,
    variables: FxHashMap<String, Buffer<u8>>,
    /// For the kernels that have a way.
    choices: Choices,
    /// For kernels that the device refuses only when they are asked for.
    on_host: OnceLock<Choices>,
    device: DeviceHandle,
}

impl ModuleHandle {
    pub(super) fn new(
        device: &DeviceHandle,
        source: ModuleSource,
        choices: Choices,
        variables: FxHashMap<String, Buffer<u8>>,
    ) -> Self {
        let (on_host, device) = (OnceLock::new(), device.clone());
        Self(Arc::new(LoadedModule { source, variables, choices, on_host, device }))
    }

    pub(super) fn source(&self) -> &ModuleSource {
        &self.0.source
    }

    /// The device that it is loaded on.
    pub fn device(&self) -> &DeviceHandle {
        &self.0.device
    }

    /// The kernel of that name.
    ///
    /// A kernel in standard WGSL is built by the first such call, for all loads of its source on
    /// the device. So this is where it is refused for a missing feature or override, a limit, a
    /// divergent barrier or a signature that does not match. Threads can build different kernels
    /// at once.
    pub fn kernel(&self, name: &str) -> Result<KernelHandle> {
        let (source, device) = (self.source(), self.device());
        let mut names = source.signatures().iter().map(Signature::name);
        let runner = match self.0.choices.get(name) {
            Some(choice) => choice.runner().or_else(|refusal| self.runner_on_host(name, refusal)),
            None if names.any(|known| known == name) => {
                Err(no_way(device, source).context(format_args!("kernel `{name}`")))
            }
            None => {
                let names = source.signatures().iter().map(Signature::name);
                return Err(self.not_found("kernel", name, names));
            }
        };
        let runner = runner.map_err(|error| device.state().observe(name_in(source, error)))?;
        Ok(KernelHandle { runner, module: self.clone() })
    }

    /// The host's code for a kernel that the device has refused, if it may move there.
    fn runner_on_host(&self, name: &str, refusal: Error) -> Result<Arc<Runner>> {
        let search = Search::new(self.source(), Purpose::Load);
        if !search.moves_to_host(&refusal) {
            return Err(refusal);
        }
        let choices = match self.0.on_host.get() {
            Some(choices) => choices,
            None => {
                let choices = search.all_on_host(self.device())?;
                self.0.on_host.get_or_init(|| choices)
            }
        };
        choices.get(name).ok_or(refusal)?.runner()
    }

    /// A buffer over the variable of that name, for its size and for copies to and from any part.
    pub fn variable<T: Pod>(&self, name: &str) -> Result<Buffer<T>> {
        self.variable_bytes(name)?.cast()
    }

    pub(super) fn variable_bytes(&self, name: &str) -> Result<&Buffer<u8>> {
        let variables = &self.0.variables;
        let not_found = || self.not_found("variable", name, variables.keys().map(String::as_str));
        variables.get(name).ok_or_else(not_found)
    }

    #[cold]
    fn not_found<'a>(
        &self,
        what: &str,
        name: &str,
        mut known: impl ExactSizeIterator<Item = &'a str>,
    ) -> Error {
        /// A generated module may have thousands of names, which would help no reader.
        const LISTED: usize = 32;
        let mut listed: Vec<_> = known.by_ref().take(LISTED).collect();
        listed.sort_unstable();
        let mut message =
            format!("module {:?} has no {what} {name:?}, only {listed:?}", self.source().name());
        if known.len() > 0 {
            message += &format!(" and {} more", known.len());
        }
        Error::new(ErrorKind::NotFound, message)
    }
}

impl KernelHandle {
    /// The kernel's name and parameters.
    #[inline]
    pub fn signature(&self) -> &Signature {
        self.runner.signature()
    }

    /// The loaded module that it belongs to.
    #[inline]
    pub fn module(&self) -> &ModuleHandle {
        &self.module
    }

    /// Where its code comes from.
    pub fn way(&self) -> Way {
        self.runner.way
    }

    /// Whether launching it is `unsafe`: its signature is [marked](Signature::unchecked) so, and
    /// the code that was chosen is not WGSL, or is [trusted](ModuleSource::trusted).
    #[inline]
    pub fn is_unchecked(&self) -> bool {
        self.runner.is_unchecked
    }

    /// The only group size that it works with, if its signature or its code fixes one.
    pub fn fixed_group_size(&self) -> Option<[u32; 3]> {
        self.runner.group_size
    }

    /// The most items in a group of this kernel.
    pub fn max_group_items(&self) -> u32 {
        self.runner.limits.max_group_items
    }

    /// The most shared bytes that a launch of this kernel can ask for.
    pub fn max_shared_bytes(&self) -> usize {
        self.runner.limits.max_shared_bytes
    }

    /// The most items on each axis of this kernel's grid.
    pub fn max_items(&self) -> u64 {
        self.runner.limits.max_items
    }

    /// The most bytes in a view that is bound to this kernel.
    pub fn max_binding(&self) -> usize {
        self.runner.limits.max_binding
    }

    /// Checks a launch and builds any code that it needs, but queues nothing. The launch is then no
    /// [late compilation](crate::SlowPath::LateCompilation), and neither is this call.
    ///
    /// That holds for every launch of the same shape: the group size, the shared bytes, which pairs
    /// are [in place](Signature::in_place), and which [uniforms](Signature::uniform) are buffers.
    /// A driver may still compile by itself when the code first runs.
    pub fn prepare(&self, grid: Grid, args: impl Args) -> Result<()> {
        args.with_slice(|args| prepare(self, &grid, args))
    }
}

impl fmt::Debug for ModuleHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Module({:?} on {})", self.source().name(), self.device().info().id())
    }
}

impl fmt::Debug for KernelHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({} of {:?})", self.signature().name(), self.module)
    }
}
