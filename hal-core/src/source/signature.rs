//! A kernel's parameters, declared once for every format.

use std::any::{TypeId, type_name};
use std::collections::BTreeMap;

use bytemuck::Pod;

use crate::error::{Error, Result};

/// What work does with a range of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// Reads it.
    Read,
    /// Replaces it, so an earlier failure to write it no longer matters.
    Write,
    /// Reads and writes it, or writes only a part.
    ReadWrite,
}

impl Access {
    /// Whether the old contents matter.
    pub fn reads(self) -> bool {
        self != Self::Write
    }

    /// Whether the contents may change.
    pub fn writes(self) -> bool {
        self != Self::Read
    }
}

/// The type of a buffer's elements or of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Element {
    size: usize,
    align: usize,
    rust: Option<RustType>,
}

/// The name is a function, because `type_name` cannot be called in a constant.
#[derive(Clone, Copy, Debug)]
struct RustType(TypeId, fn() -> &'static str);

impl PartialEq for RustType {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for RustType {}

impl std::hash::Hash for RustType {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl Element {
    /// A Rust type. Only that type, or plain bytes, binds to it.
    pub const fn of<T: Pod>() -> Self {
        let rust = Some(RustType(TypeId::of::<T>(), type_name::<T>));
        Self { size: size_of::<T>(), align: align_of::<T>(), rust }
    }

    /// A type known at run time. Any Rust type of that size binds to it.
    pub fn opaque(size: usize, align: usize) -> Self {
        Self { size, align, rust: None }
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The alignment in bytes.
    pub fn align(&self) -> usize {
        self.align
    }

    /// Whether this is the Rust type `T`.
    #[inline]
    pub fn is<T: 'static>(&self) -> bool {
        self.rust.is_some_and(|rust| rust.0 == TypeId::of::<T>())
    }

    /// Whether a value of this type can stand where `declared` is expected.
    #[inline]
    pub fn fits(&self, declared: &Self) -> bool {
        match (&self.rust, &declared.rust) {
            (Some(given), Some(expected)) => given == expected,
            _ => self.size == declared.size,
        }
    }
}

impl std::fmt::Display for Element {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.rust {
            Some(RustType(_, name)) => f.write_str(name()),
            None => write!(f, "a type of {} bytes", self.size),
        }
    }
}

/// One parameter of a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Param {
    /// The name: an identifier, unique in its signature.
    pub name: String,
    /// The type of the value, or of the buffer's elements.
    pub element: Element,
    /// How it is passed.
    pub kind: ParamKind,
}

/// How a parameter is passed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ParamKind {
    /// As a range of memory.
    Buffer(BufferParam),
    /// By value.
    Value {
        /// Where it starts among the kernel's values, which are laid out as a C struct.
        offset: usize,
    },
}

/// The details of a parameter that is a range of memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct BufferParam {
    /// What the kernel does with it.
    pub access: Access,
    /// The caller may leave it out, and the kernel then sees no elements.
    pub optional: bool,
    /// It is the module's variable of the same name, so the caller passes nothing for it.
    pub variable: bool,
    /// The position of the input that this output may be.
    pub in_place_of: Option<usize>,
}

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
    mistake: Option<String>,
}

impl Signature {
    /// So many parameters are found by comparing their names, which spares most kernels an index.
    const SCANNED: usize = 32;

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
        let buffer = BufferParam { access, optional: false, variable: false, in_place_of: None };
        self.param(name, element, ParamKind::Buffer(buffer))
    }

    /// Adds the module's [variable](crate::ModuleSource::variable) of that name.
    pub fn variable<T: Pod>(self, name: &str, access: Access) -> Self {
        let buffer = BufferParam { access, optional: false, variable: true, in_place_of: None };
        self.param(name, Element::of::<T>(), ParamKind::Buffer(buffer))
    }

    /// Adds a by-value parameter.
    pub fn value<T: Pod>(self, name: &str) -> Self {
        self.value_of(name, Element::of::<T>())
    }

    /// Adds a by-value parameter whose type is known at run time.
    pub fn value_of(mut self, name: &str, element: Element) -> Self {
        let offset = self.value_bytes.checked_next_multiple_of(element.align).unwrap_or(usize::MAX);
        self.value_bytes = offset.saturating_add(element.size);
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
    /// [`launch_unchecked`](crate::StreamHandle::launch_unchecked) alone.
    pub fn unchecked(self) -> Self {
        Self { unchecked: true, ..self }
    }

    fn position(&self, name: &str) -> Option<usize> {
        let scanned = self.params.iter().take(Self::SCANNED).position(|param| param.name == name);
        scanned.or_else(|| self.positions.get(name).copied())
    }

    fn param(mut self, name: &str, element: Element, kind: ParamKind) -> Self {
        let is_repeated = self.position(name).is_some();
        if self.params.len() >= Self::SCANNED {
            self.positions.insert(name.to_owned(), self.params.len());
        }
        self.params.push(Param { name: name.to_owned(), element, kind });
        let Element { size, align, .. } = element;
        if is_repeated || !is_identifier(name) {
            self.mistaken(format!("parameter name {name:?} is repeated or not an identifier"))
        } else if size == 0 || !align.is_power_of_two() || size % align != 0 {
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

    /// Whether launching it is `unsafe`.
    pub fn is_unchecked(&self) -> bool {
        self.unchecked
    }

    pub(super) fn validate(&self) -> Result<()> {
        match &self.mistake {
            Some(mistake) => Err(Error::invalid(format!("kernel `{}`: {mistake}", self.name))),
            None => Ok(()),
        }
    }
}

/// Names end up in generated source, so they are held to what every format accepts.
pub(super) fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
