//! The text that one kernel needs, which is a module of its own.
//!
//! Building each kernel from its excerpt keeps the cost of a module linear in its kernels. Places in
//! an excerpt are mapped back, so that errors give the user's own lines.

use std::ops::Range;
use std::sync::Arc;

use hal_core::Error;
use naga::compact::{KeepUnused, compact};
use naga::front::wgsl::parse_str;
use naga::{AddressSpace, GlobalVariable, Module, ShaderStage, TypeInner};

use super::flatten::flatten;
use super::problem::{Checked, Problem, mismatch, not_available};
use super::repair::remove_partial_pointers;
use super::source::Source;

pub(super) struct Excerpt {
    pub(super) source: Arc<Source>,
    pub(super) kernel: String,
    /// For each piece, its first byte in the excerpt and its bytes in the source.
    pieces: Vec<(usize, Range<usize>)>,
}

impl Excerpt {
    pub(super) fn new(source: &Arc<Source>, kernel: &str) -> Self {
        Self::of(source, kernel, source.outline.needed_by(kernel).map(|it| it.bytes.clone()))
    }

    /// All of the source, for a kernel that is built from the module's own IR.
    pub(super) fn whole(source: &Arc<Source>, kernel: &str) -> Self {
        Self::of(source, kernel, std::iter::once(0..source.text.len()))
    }

    fn of(source: &Arc<Source>, kernel: &str, pieces: impl Iterator<Item = Range<usize>>) -> Self {
        let pieces = pieces.scan(0, |next, bytes| {
            let start = std::mem::replace(next, *next + bytes.len() + 1);
            Some((start, bytes))
        });
        Self { source: Arc::clone(source), kernel: kernel.into(), pieces: pieces.collect() }
    }

    /// Its bytes, or the user's if those are fewer.
    pub(super) fn size(&self) -> usize {
        let size = self.pieces.last().map_or(0, |(start, bytes)| start + bytes.len());
        size.min(self.source.file.text.len())
    }

    pub(super) fn parse(&self) -> Checked<Module> {
        let texts = self.pieces.iter().map(|(_, bytes)| &self.source.text[bytes.clone()]);
        let text: String = texts.flat_map(|text| [text, "\n"]).collect();
        let mut module = parse_str(&text)?;
        self.source.repairs.apply(&mut module)?;
        isolate(module, &self.kernel)
    }

    /// Where these bytes of the excerpt are in the whole text, unless they are not the user's.
    pub(super) fn place(&self, bytes: Range<usize>) -> Option<Range<usize>> {
        let piece = self.pieces.partition_point(|(start, _)| *start <= bytes.start);
        let (start, within) = &self.pieces[piece.checked_sub(1)?];
        let first = within.start + (bytes.start - start);
        let bytes = first..within.end.min(first + bytes.len());
        self.source.file.place(bytes.clone()).map(|_| bytes)
    }

    /// The error for a problem in this kernel. One with no place is shown at the kernel's name.
    pub(super) fn show(&self, problem: Problem) -> Error {
        let Self { source, kernel, .. } = self;
        let problem = problem.placed(|bytes| self.place(bytes), source.place_of(kernel));
        source.file.show(problem).context(format_args!("kernel `{kernel}`"))
    }
}

/// Leaves in a valid module only what `kernel` uses, in a form that any thread can drop.
pub(super) fn isolate(mut module: Module, kernel: &str) -> Checked<Module> {
    module.entry_points.retain(|entry| entry.name == kernel && entry.stage == ShaderStage::Compute);
    if module.entry_points.is_empty() {
        return Err(mismatch(format!("there is no compute entry point `{kernel}`")).into());
    }
    // naga keeps every constant that has a name.
    module.constants.iter_mut().for_each(|(_, constant)| constant.name = None);
    compact(&mut module, KeepUnused::No);
    for (handle, global) in module.global_variables.iter() {
        check_available(&module, global)
            .map_err(|error| Problem::at(error, module.global_variables.get_span(handle)))?;
    }
    remove_partial_pointers(&mut module)?;
    flatten(&mut module)?;
    Ok(module)
}

/// Refuses a variable that is neither the kernel's own memory, nor one buffer, nor a value.
pub(super) fn check_available(module: &Module, global: &GlobalVariable) -> hal_core::Result<()> {
    use AddressSpace::{Immediate, Private, Storage, Uniform, WorkGroup};
    let is_plain = !matches!(module.types[global.ty].inner, TypeInner::BindingArray { .. });
    if is_plain
        && matches!(global.space, Private | WorkGroup | Uniform | Storage { .. } | Immediate)
    {
        return Ok(());
    }
    Err(not_available(format_args!(
        "`{}` is used, but textures, samplers, rays and arrays of bindings are not available to \
         kernels",
        global.name.as_deref().unwrap_or_default()
    )))
}
