//! Modules, and the calling convention that `docs/native-kernels.md` describes.

use std::ops::RangeInclusive;
use std::sync::Arc;

use hal_core::backend::{Argument, Kernel, Launch, Module, ParamKind, Segment};
use hal_core::{Code, Error, ErrorKind, Format, MemoryKind, ModuleSource, Result, Signature};

use crate::call::{Cores, is_fault, is_unsupported};
use crate::owned::{Binary, Context, Function};

/// An object whose kernels run on the cube cores, on a product that has separate vector cores.
///
/// It follows the calling convention of [`Format::ASCEND_BINARY`], which is for vector kernels.
/// Under either format, a kernel whose binary names its type of core runs on that type.
pub const CUBE_BINARY: Format = Format::new("ascend-cube-binary");

const SLOT: usize = size_of::<u64>();
/// Three item counts, three group sizes, the first group, the group count and the shared bytes.
const GRID_SLOTS: usize = 9;

pub(crate) struct AclModule {
    binary: Arc<Binary>,
    constants: Arc<[u64]>,
    cores: u16,
}

pub(crate) struct AclKernel {
    pub(crate) function: Function,
    constants: Arc<[u64]>,
    cores: u16,
}

impl AclModule {
    /// Launches will use at most `core_count` blocks.
    pub(crate) fn load(
        context: &Arc<Context>,
        source: &ModuleSource,
        code: &Code,
        cores: Cores,
        core_count: u16,
    ) -> Result<Self> {
        let bytes = code.bytes().filter(|bytes| !bytes.is_empty());
        let bytes = bytes.ok_or_else(|| mismatch("the Ascend binary has no bytes".into()))?;
        // SAFETY: bytes in these formats come only from `ModuleSource::unchecked_code`.
        let binary = unsafe { Binary::load(context, bytes, cores) };
        let binary = binary.map_err(|error| refused(error, "ACL cannot load the binary"))?;
        let constants = source.constants().map(|(_, value)| value.to_bits()).collect();
        Ok(Self { binary, constants, cores: core_count })
    }

    /// The slots that a kernel may declare. It can leave out trailing constants.
    fn slot_counts(&self, signature: &Signature) -> RangeInclusive<usize> {
        let params = signature.params().iter().map(|param| match param.kind {
            ParamKind::Buffer(_) => 2,
            ParamKind::Value { .. } => param.element.size().div_ceil(SLOT),
        });
        let least = params.sum::<usize>() + GRID_SLOTS;
        least..=least + self.constants.len()
    }
}

// SAFETY: each load of a binary has its own globals.
unsafe impl Module for AclModule {
    fn kernel(&self, signature: &Signature) -> Result<Box<dyn Kernel>> {
        let name = signature.name();
        let function = self.binary.function(name);
        let function =
            function.map_err(|e| refused(e, &format!("the binary has no kernel `{name}`")))?;
        let expected = self.slot_counts(signature);
        match function.parameter_bytes().map(|bytes| bytes.div_ceil(SLOT)) {
            Some(slots) if !expected.contains(&slots) => Err(mismatch(format!(
                "kernel `{name}` takes {slots} slots of 8 bytes, but its signature and the grid \
                 make {}, and the module has {} constants",
                expected.start(),
                self.constants.len()
            ))),
            _ => {
                let constants = Arc::clone(&self.constants);
                Ok(Box::new(AclKernel { function, constants, cores: self.cores }))
            }
        }
    }

    fn variable(&self, name: &str) -> Result<Option<Segment>> {
        match self.binary.global(name) {
            // SAFETY: the binary owns the variable, which is asked for only once.
            Ok((start, size)) => Ok(Some(unsafe {
                Segment::new(MemoryKind::Device, size, Arc::clone(&self.binary))
                    .with_device_address(start.address())
            })),
            Err(error) if error.kind() == ErrorKind::NotFound || is_unsupported(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

impl Kernel for AclKernel {}

impl AclKernel {
    /// Replaces `slots` with the launch's arguments, and returns its number of blocks.
    pub(crate) fn pack(&self, launch: &Launch, slots: &mut Vec<u64>) -> Result<u16> {
        slots.clear();
        for (param, argument) in launch.arguments() {
            match argument {
                Argument::Buffer(None, _) => slots.extend([0, 0]),
                Argument::Buffer(Some(span), _) => {
                    let address = span.device_address().ok_or_else(|| {
                        Error::invalid(format!("`{}` is not memory that kernels reach", param.name))
                    })?;
                    slots.extend([address, (span.size() / param.element.size()) as u64]);
                }
                Argument::Value(bytes) => slots.extend(bytes.chunks(SLOT).map(|chunk| {
                    let mut slot = [0; SLOT];
                    slot[..chunk.len()].copy_from_slice(chunk);
                    u64::from_ne_bytes(slot)
                })),
            }
        }
        // The device's limits keep this product within 64 bits.
        let groups: u64 = launch.groups.iter().product();
        slots.extend(launch.items);
        slots.extend(launch.group_size.map(u64::from));
        slots.extend([launch.first_group, groups, launch.shared_bytes as u64]);
        slots.extend_from_slice(&self.constants);
        Ok(u16::try_from(groups).map_or(self.cores, |groups| groups.min(self.cores)))
    }
}

fn mismatch(message: String) -> Error {
    Error::new(ErrorKind::Compile, "the binary does not fit its module").with_log(message)
}

/// ACL's refusal of a binary or a name as a compile error, unless the device is to blame.
fn refused(error: Error, what: &str) -> Error {
    if is_fault(&error) || error.kind() == ErrorKind::OutOfMemory {
        return error;
    }
    let log = format!("{what}: {}", error.driver_text().unwrap_or(error.message()));
    error.with_kind(ErrorKind::Compile).context(what).with_log(log)
}
