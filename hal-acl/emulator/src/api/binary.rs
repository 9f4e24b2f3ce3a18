//! Loading binaries, and finding their kernels and globals.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::objects::Objects;
use crate::abi::*;
use crate::config::is_310p;
use crate::failure::{Result, Violation};
use crate::kernel::{Kernel, Manifest};
use crate::machine::{Machine, lock, new_handle};
use crate::memory::{Pages, Region, Span};
use crate::pointers::{In, Options, Out, Text};

/// One load of a binary.
pub(super) struct Module {
    pub(super) handle: Handle,
    context: Handle,
    pub(super) device: usize,
    has_vector_magic: bool,
    pub(super) globals: BTreeMap<String, Span>,
    functions: BTreeMap<String, Handle>,
}

pub(super) struct Function {
    pub(super) module: Arc<Module>,
    pub(super) kernel: Kernel,
}

impl Function {
    /// The binary's own word counts. The magic of the load is only the default.
    pub(super) fn on_vector_core(&self) -> bool {
        !is_310p() && self.kernel.is_for_vector_core.unwrap_or(self.module.has_vector_magic)
    }
}

/// The bytes between `aclrtCreateBinary` and `aclrtDestroyBinary`.
pub(super) static IMAGES: Objects<Vec<u8>> = Objects::new("binary description");
pub(super) static MODULES: Objects<Arc<Module>> = Objects::new("binary");
pub(super) static FUNCTIONS: Objects<Arc<Function>> = Objects::new("function");

/// Whether the options choose the vector core.
fn read_options(options: &In<Options<4>>, from_data: bool) -> Result<bool> {
    let mut on_vector_core = false;
    for option in options.items()? {
        match option.tag {
            RT_BINARY_LOAD_OPT_LAZY_LOAD => {}
            // SAFETY: this tag selects `uint32_t magic`.
            RT_BINARY_LOAD_OPT_MAGIC if from_data => match unsafe { option.value::<u32>() } {
                RT_BINARY_MAGIC_ELF_VECTOR_CORE => on_vector_core = true,
                RT_BINARY_MAGIC_ELF_AICORE | RT_BINARY_MAGIC_ELF_CUBE_CORE => {}
                other => return Err(failure!(PARAM_INVALID, "{other:#x} is no magic")),
            },
            other => return Err(failure!(PARAM_INVALID, "option {other} is not accepted here")),
        }
    }
    Ok(on_vector_core)
}

fn place_globals(
    machine: &mut Machine,
    device: usize,
    manifest: &Manifest,
) -> Result<BTreeMap<String, Span>> {
    machine.charge(device, manifest.globals.values().map(|global| global.size).sum())?;
    let mut globals = BTreeMap::new();
    for (name, global) in &manifest.globals {
        let mut pages = Pages::new(global.size);
        pages.fill(0, global.size, 0);
        pages.write(0, &global.initial);
        let start = machine.space.place(Region::Global { device, pages })?;
        globals.insert(name.clone(), Span::new(start, global.size));
    }
    Ok(globals)
}

fn load(bytes: &[u8], has_vector_magic: bool, out: Out<Handle>) -> Result {
    let out = out.required()?;
    ensure!(!bytes.is_empty(), INVALID_PARAM, "the binary is empty");
    let manifest = Manifest::parse(bytes)?;
    let mut machine = lock();
    let (context, device) = (machine.current_context()?.0, machine.current_device()?);
    let globals = place_globals(&mut machine, device, &manifest)?;
    drop(machine);
    let functions = manifest.kernels.keys().map(|name| (name.clone(), new_handle())).collect();
    let handle = new_handle();
    let module = Arc::new(Module { handle, context, device, has_vector_magic, globals, functions });
    for (name, kernel) in manifest.kernels {
        let function = Function { module: Arc::clone(&module), kernel };
        FUNCTIONS.table().insert(module.functions[&name], Arc::new(function));
    }
    MODULES.table().insert(handle, module);
    out.set(handle)
}

pub(crate) fn load_data(bytes: &[u8], options: In<Options<4>>, out: Out<Handle>) -> Result {
    load(bytes, read_options(&options, true)?, out)
}

pub(crate) fn load_file(path: &str, options: In<Options<4>>, out: Out<Handle>) -> Result {
    let usable = Path::new(path).is_absolute() && Path::new(path).is_file();
    ensure!(usable, PARAM_INVALID, "{path:?} is not the absolute path of a file");
    let bytes = std::fs::read(path).map_err(|error| failure!(PARAM_INVALID, "{path}: {error}"))?;
    load(&bytes, read_options(&options, false)?, out)
}

pub(crate) fn create_image(bytes: &[u8]) -> Result<Handle> {
    Ok(IMAGES.add(bytes.to_vec()))
}

pub(crate) fn destroy_image(image: Handle) -> Result {
    IMAGES.remove(image).map(drop)
}

pub(crate) fn load_image(image: Handle, out: Out<Handle>) -> Result {
    load(&IMAGES.get(image)?, false, out)
}

pub(crate) fn unload(handle: Handle) -> Result {
    let module = MODULES.get(handle)?;
    let mut machine = lock();
    if machine.current_context()?.0 != module.context {
        let text = format!("binary {handle:#x} was unloaded outside the context that loaded it");
        return Err(Violation::WrongDevice.refuse(PARAM_INVALID, text));
    }
    MODULES.remove(handle)?;
    if machine.pending().any(|task| task.request.binary == Some(handle)) {
        violation!(ReleaseUnderPendingWork, "binary {handle:#x} was unloaded under its kernel");
    }
    let mut captured = machine.graphs.values().flat_map(|graph| &graph.tasks);
    if captured.any(|task| task.binary == Some(handle)) {
        violation!(GraphMisuse, "binary {handle:#x} was unloaded before a graph that names it");
    }
    for &span in module.globals.values() {
        machine.check_released("unloaded", span);
        machine.space.regions.remove(&span.start);
        machine.devices[module.device].bytes_used -= span.size;
    }
    drop(machine);
    module.functions.values().try_for_each(|function| FUNCTIONS.remove(*function).map(drop))
}

pub(crate) fn function(binary: Handle, name: Text, out: Out<Handle>) -> Result {
    let name = name.get()?;
    let found = MODULES.get(binary)?.functions.get(name).copied();
    out.set(found.ok_or_else(|| failure!(PARAM_INVALID, "the binary has no kernel {name:?}"))?)
}

pub(crate) fn global(
    binary: Handle,
    name: Text,
    address: Out<Address>,
    size: Out<usize>,
) -> Result {
    ensure!(!(address.is_null() && size.is_null()), INVALID_PARAM, "both outputs are NULL");
    let name = name.get()?;
    let span = MODULES.get(binary)?.globals.get(name).copied();
    let span =
        span.ok_or_else(|| failure!(SYMBOL_NOT_FOUND, "the binary has no global {name:?}"))?;
    address.set_optional(span.start);
    size.set_optional(span.size);
    Ok(())
}

pub(crate) fn parameters(function: Handle) -> Result<Vec<(usize, usize)>> {
    let declared = FUNCTIONS.get(function)?.kernel.parameters.clone();
    declared.ok_or_else(|| failure!(PARAM_INVALID, "the binary does not describe the parameters"))
}

pub(crate) fn parameter(
    function: Handle,
    index: usize,
    offset: Out<usize>,
    size: Out<usize>,
) -> Result {
    let found = parameters(function)?.get(index).copied();
    let found = found.ok_or_else(|| failure!(PARAM_INVALID, "there is no parameter {index}"))?;
    offset.set_optional(found.0);
    size.set_optional(found.1);
    Ok(())
}
