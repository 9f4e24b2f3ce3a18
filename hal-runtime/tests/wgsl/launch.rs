//! Runs a program on a device, with each view between guard bytes, and compares what it left.

use hal_runtime::{Arg, Buffer, CodePath, DeviceHandle, Grid, ModuleHandle, Result};

use crate::ast::{Global, Kind, Program};
use crate::types::Number;

const GUARD: usize = 256;

pub(crate) fn load(device: &DeviceHandle, text: &str, is_checked: bool) -> Result<ModuleHandle> {
    device.load(&hal_runtime::wgsl("random.wgsl", text)?.checked(is_checked).only(CodePath::Wgsl))
}

/// One binding's allocation: guard bytes, the view, and guard bytes.
pub(crate) struct Guarded<'a> {
    /// Its position among the program's globals.
    pub(crate) index: usize,
    pub(crate) global: &'a Global,
    start: usize,
    bytes: Vec<u8>,
}

impl<'a> Guarded<'a> {
    fn new(index: usize, global: &'a Global, contents: &[Number]) -> Self {
        // Half of the views are aligned only as well as their scalars need.
        let mut widest = 1;
        global.var.ty.lay_out(0, 1, &mut |scalar, _| widest = scalar.size().max(widest));
        let size = global.var.ty.lay_out(0, global.tail, &mut |_, _| ());
        let start = GUARD + widest * (global.var.id % 8).saturating_sub(3);
        let mut bytes: Vec<u8> = (0..start + size + GUARD).map(|at| 0xa1 + at as u8 % 13).collect();
        let mut contents = contents.iter();
        global.var.ty.lay_out(start, global.tail, &mut |scalar, at| {
            scalar.encode(*contents.next().unwrap(), &mut bytes[at..]);
        });
        Self { index, global, start, bytes }
    }

    fn view(&self) -> std::ops::Range<usize> {
        self.start..self.bytes.len() - GUARD
    }

    /// Describes the first byte that is wrong. Without contents, any scalar may have any value.
    pub(crate) fn difference(&self, contents: Option<&[Number]>) -> Option<String> {
        let global = self.global;
        let mut expected =
            Self::new(self.index, global, contents.unwrap_or(&global.contents)).bytes;
        let mut wrong_scalar = None;
        global.var.ty.lay_out(self.start, global.tail, &mut |scalar, at| {
            let [found, wanted] = [&self.bytes, &expected].map(|bytes| {
                let word = bytes[at..][..scalar.size()].iter().rev();
                word.fold(0, |word, &byte| word << 8 | u64::from(byte))
            });
            // WGSL lets a backend ignore the sign of a zero.
            let is_zero = scalar.is_float() && wanted == 0 && found == 1 << (scalar.bits() - 1);
            if contents.is_some() && found != wanted && !is_zero {
                let at = at - self.start;
                wrong_scalar.get_or_insert(format!(
                    "the {scalar} at byte {at} is {found:#x}, and should be {wanted:#x}"
                ));
            }
            expected[at..][..scalar.size()].copy_from_slice(&self.bytes[at..][..scalar.size()]);
        });
        let stray = self.bytes.iter().zip(&expected).position(|(found, wanted)| found != wanted);
        let stray = stray.map(|at| {
            let what = if self.view().contains(&at) { "padding" } else { "guard" };
            format!("the {what} at byte {} has changed", at as isize - self.start as isize)
        });
        stray.or(wrong_scalar).map(|what| format!("in {}, {what}", global.var.name))
    }
}

/// Launches the program whose names have this suffix, and returns its bindings as they are afterwards.
pub(crate) fn launch<'a>(
    module: &ModuleHandle,
    suffix: &str,
    program: &'a Program,
) -> Result<Vec<Guarded<'a>>> {
    let (stream, kernel) = (module.device().stream()?, module.kernel(&format!("main{suffix}"))?);
    let mut bindings = Vec::new();
    let mut buffers: Vec<Option<(Buffer<u8>, Buffer<u8>)>> = Vec::new();
    for param in kernel.signature().params() {
        let index = program
            .globals
            .iter()
            .position(|global| global.var.name.clone() + suffix == param.name);
        let index = index.expect("the parameter is one of the program's bindings");
        let global = &program.globals[index];
        let binding = Guarded::new(index, global, &global.contents);
        // A uniform that comes in a buffer costs a second build, so few do.
        buffers.push(if global.var.kind == Kind::Uniform && !global.var.id.is_multiple_of(4) {
            None
        } else {
            let whole = stream.upload(&binding.bytes)?;
            Some((whole.slice(binding.view())?, whole))
        });
        bindings.push(binding);
    }
    let args: Vec<Arg> = (bindings.iter().zip(&buffers))
        .map(|(binding, buffer)| match buffer {
            Some((view, _)) => Arg::buffer(view),
            None => Arg::bytes(&binding.bytes[binding.view()]),
        })
        .collect();
    let [x, y, z] = program.groups;
    stream.launch(&kernel, Grid::groups_3d(x, y, z), &args)?;
    stream.synchronize()?;
    drop(args);
    for (binding, buffer) in bindings.iter_mut().zip(buffers) {
        if let Some((_, whole)) = buffer {
            binding.bytes = stream.download(&whole)?;
        }
    }
    Ok(bindings)
}
