//! A kernel's parameters, declared once for every format.

use std::collections::BTreeMap;

use bytemuck::Pod;

use super::element::Element;
use super::name::{is_identifier, is_wgsl_identifier};
use super::param::{Access, BufferParam, Param, ParamKind};
use crate::error::{Error, Result};

/// A kernel's name and parameters.
///
/// A mistake in the declaration is reported when the module is loaded.
///
/// ```
/// use hal_core::Signature;
///
/// let add = Signature::new("add")
///     .write::<f32>("out")
///     .read::<f32>("x")
///     .read::<f32>("bias")
///     .optional()
///     .value::<f32>("scale")
///     .in_place("out", "x");
/// assert_eq!(add.params().len(), 4);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    name: String,
    params: Vec<Param>,
    /// The positions of the parameters after the first [`Self::SCANNED`], by name.
    positions: BTreeMap<String, usize>,
    value_bytes: usize,
    group_size: Option<[u32; 3]>,
    shared_memory: bool,
    unchecked: bool,
    has_report: bool,
    mistake: Option<String>,
}

impl Signature {
    /// So many parameters are found by comparing their names, which spares most kernels an index.
    const SCANNED: usize = 32;
    /// The by-value bytes that every device takes.
    const PORTABLE_VALUE_BYTES: usize = 256;

    /// A kernel with no parameters yet.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            params: Vec::new(),
            positions: BTreeMap::new(),
            value_bytes: 0,
            group_size: None,
            shared_memory: false,
            unchecked: false,
            has_report: false,
            mistake: None,
        }
    }

    /// Adds a buffer that the kernel only reads.
    pub fn read<T: Pod>(self, name: &str) -> Self {
        self.buffer(name, Element::of::<T>(), Access::Read)
    }

    /// Adds a buffer that the kernel overwrites.
    pub fn write<T: Pod>(self, name: &str) -> Self {
        self.buffer(name, Element::of::<T>(), Access::Write)
    }

    /// Adds a buffer that the kernel updates.
    pub fn read_write<T: Pod>(self, name: &str) -> Self {
        self.buffer(name, Element::of::<T>(), Access::ReadWrite)
    }

    /// Adds a buffer whose type and access are known at run time.
    pub fn buffer(self, name: &str, element: Element, access: Access) -> Self {
        self.param(name, element, ParamKind::Buffer(BufferParam::new(access)))
    }

    /// Adds a buffer that starts with one `layout` and may be longer, as a WGSL struct with a
    /// run-time array at its end does. A smaller view is refused.
    pub fn block(self, name: &str, layout: Element, access: Access) -> Self {
        let buffer = BufferParam { min_size: layout.size(), ..BufferParam::new(access) };
        self.param(name, layout.unit(), ParamKind::Buffer(buffer))
    }

    /// Adds an input for which callers pass either a value or a buffer. The kernel gets it by
    /// value while all its values fit in 256 bytes, and otherwise as a [`block`](Self::block).
    pub fn uniform(self, name: &str, layout: Element) -> Self {
        let end = self.next_offset(&layout).saturating_add(layout.size());
        let mut signature = if end <= Self::PORTABLE_VALUE_BYTES {
            self.value_of(name, layout)
        } else {
            self.block(name, layout, Access::Read)
        };
        if let Some(param) = signature.params.last_mut() {
            param.uniform = Some(layout);
        }
        signature
    }

    /// Adds the module's [variable](crate::ModuleSource::variable) of that name.
    pub fn variable<T: Pod>(self, name: &str, access: Access) -> Self {
        let buffer = BufferParam { variable: true, ..BufferParam::new(access) };
        self.param(name, Element::of::<T>(), ParamKind::Buffer(buffer))
    }

    /// Adds a by-value parameter.
    pub fn value<T: Pod>(self, name: &str) -> Self {
        self.value_of(name, Element::of::<T>())
    }

    /// Adds a by-value parameter whose type is known at run time.
    pub fn value_of(mut self, name: &str, element: Element) -> Self {
        let offset = self.next_offset(&element);
        self.value_bytes = offset.saturating_add(element.size());
        self.param(name, element, ParamKind::Value { offset })
    }

    /// Lets callers leave out the buffer that was added last.
    pub fn optional(mut self) -> Self {
        match self.params.last_mut().map(|param| &mut param.kind) {
            Some(ParamKind::Buffer(buffer)) if !buffer.variable => buffer.optional = true,
            _ => return self.mistaken("`optional` must follow a buffer".into()),
        }
        self
    }

    /// Lets callers leave out the buffer of that name.
    pub fn optional_named(mut self, name: &str) -> Self {
        match self.buffer_mut(name) {
            Some(buffer) if !buffer.variable => buffer.optional = true,
            _ => return self.mistaken(format!("`{name}` must be a buffer to be optional")),
        }
        self
    }

    /// Says that the old contents of an output do not matter, which WGSL cannot say itself.
    pub fn write_only(mut self, name: &str) -> Self {
        match self.buffer_mut(name) {
            Some(buffer) if buffer.access.writes() => buffer.access = Access::Write,
            _ => return self.mistaken(format!("`{name}` must be an output to be write-only")),
        }
        self
    }

    /// Lets callers pass the very same view as `output` and as `input`. The kernel must then
    /// read each element before any item writes it. An output has at most one such input.
    pub fn in_place(mut self, output: &str, input: &str) -> Self {
        let find = |name: &str, writes: bool| {
            self.position(name).filter(|&position| match &self.params[position].kind {
                ParamKind::Buffer(buffer) => buffer.access.writes() == writes && !buffer.variable,
                ParamKind::Value { .. } => false,
            })
        };
        let (Some(written), Some(read)) = (find(output, true), find(input, false)) else {
            return self.mistaken(format!("`{output}` must be an output and `{input}` an input"));
        };
        if let ParamKind::Buffer(buffer) = &mut self.params[written].kind
            && buffer.in_place_of.replace(read).is_some_and(|earlier| earlier != read)
        {
            return self.mistaken(format!("`{output}` can be in place with only one input"));
        }
        self
    }

    /// Fixes the group size, for a kernel that is only correct with this one.
    pub fn group_size(self, items: u32) -> Self {
        self.group_size_3d([items, 1, 1])
    }

    /// As [`Self::group_size`], with the items on each axis.
    pub fn group_size_3d(self, items: [u32; 3]) -> Self {
        Self { group_size: Some(items), ..self }
    }

    /// Gives the kernel shared memory whose size [each launch sets](crate::Grid::shared_bytes).
    pub fn shared_memory(self) -> Self {
        Self { shared_memory: true, ..self }
    }

    /// Marks a kernel that stays in bounds only for some grids and arguments. It is launched by
    /// [`launch_unchecked`](crate::StreamHandle::launch_unchecked) alone, except where the code
    /// that runs is its WGSL.
    pub fn unchecked(self) -> Self {
        Self { unchecked: true, ..self }
    }

    /// The signature with the buffer in which checked code reports an access out of bounds.
    pub(crate) fn with_report(&self) -> Self {
        // WGSL reserves names that start with two underscores.
        Self { has_report: true, ..self.clone().read_write::<u32>("__report") }
    }

    /// The signature with a buffer for each uniform at one of these positions.
    pub(crate) fn with_uniform_buffers(&self, positions: &[usize]) -> Self {
        let empty = Self { params: Vec::new(), positions: BTreeMap::new(), ..self.clone() };
        let mut variant = Self { value_bytes: 0, ..empty };
        for (position, Param { name, element, kind, uniform }) in self.params.iter().enumerate() {
            variant = match kind {
                ParamKind::Buffer(_) => variant.param(name, *element, kind.clone()),
                _ if positions.contains(&position) => variant.block(name, *element, Access::Read),
                ParamKind::Value { .. } => variant.value_of(name, *element),
            };
            variant.params[position].uniform = *uniform;
        }
        variant
    }

    fn next_offset(&self, element: &Element) -> usize {
        self.value_bytes.checked_next_multiple_of(element.align()).unwrap_or(usize::MAX)
    }

    fn buffer_mut(&mut self, name: &str) -> Option<&mut BufferParam> {
        let position = self.position(name)?;
        match &mut self.params[position].kind {
            ParamKind::Buffer(buffer) => Some(buffer),
            ParamKind::Value { .. } => None,
        }
    }

    pub(crate) fn position(&self, name: &str) -> Option<usize> {
        let scanned = self.params.iter().take(Self::SCANNED).position(|param| param.name == name);
        scanned.or_else(|| self.positions.get(name).copied())
    }

    fn param(mut self, name: &str, element: Element, kind: ParamKind) -> Self {
        let is_repeated = self.position(name).is_some();
        if self.params.len() >= Self::SCANNED {
            self.positions.insert(name.to_owned(), self.params.len());
        }
        self.params.push(Param { name: name.to_owned(), element, kind, uniform: None });
        let (size, align) = (element.size(), element.align());
        if is_repeated || !is_wgsl_identifier(name) {
            self.mistaken(bad_name(name))
        } else if !element.is_valid() {
            self.mistaken(format!("`{name}` has size {size} and alignment {align}"))
        } else {
            self
        }
    }

    fn mistaken(mut self, mistake: String) -> Self {
        self.mistake.get_or_insert(mistake);
        self
    }

    /// The kernel's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The parameters in order.
    pub fn params(&self) -> &[Param] {
        &self.params
    }

    /// The buffers and variables, each with its position among all parameters.
    pub fn buffers(&self) -> impl Iterator<Item = (usize, &Param, &BufferParam)> {
        self.params.iter().enumerate().filter_map(|(index, param)| match &param.kind {
            ParamKind::Buffer(buffer) => Some((index, param, buffer)),
            ParamKind::Value { .. } => None,
        })
    }

    /// The bytes that the by-value parameters take together.
    pub fn value_bytes(&self) -> usize {
        self.value_bytes
    }

    /// The only group size that the kernel works with, if it has one.
    pub fn fixed_group_size(&self) -> Option<[u32; 3]> {
        self.group_size
    }

    /// Whether the kernel takes shared memory sized by the launch.
    pub fn has_shared_memory(&self) -> bool {
        self.shared_memory
    }

    /// Whether it is marked [`unchecked`](Self::unchecked). For a loaded kernel, ask
    /// [`KernelHandle::is_unchecked`](crate::KernelHandle::is_unchecked).
    pub fn is_unchecked(&self) -> bool {
        self.unchecked
    }

    /// In [checked mode](crate::ModuleSource::checked), the position among the buffers of the
    /// four `u32` words in which the kernel reports. Only a backend sees such a signature.
    ///
    /// The words are zero before the launch. The first access out of bounds changes word 0 from 0
    /// to its [site](crate::backend::Kernel::access_site) plus 1 atomically. It then stores the
    /// index, the length, and 1 if the index is signed.
    pub fn report_buffer(&self) -> Option<usize> {
        self.has_report.then(|| self.buffers().count() - 1)
    }

    pub(super) fn validate(&self, allows_unicode: bool) -> Result<()> {
        let mut names = self.params.iter().map(|param| &param.name);
        let unicode = names.find(|name| !allows_unicode && !is_identifier(name));
        match self.mistake.clone().or_else(|| unicode.map(|name| bad_name(name))) {
            Some(mistake) => Err(Error::invalid(format!("kernel `{}`: {mistake}", self.name))),
            None => Ok(()),
        }
    }
}

fn bad_name(name: &str) -> String {
    format!("parameter name {name:?} is repeated or not an identifier")
}
