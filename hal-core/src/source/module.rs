//! The same kernels in one or more formats, with their constants and variables.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use bytemuck::Pod;

use super::code::{Code, Format};
use super::signature::{Signature, is_identifier};
use crate::error::{Error, Result};

/// A value that is fixed when a module is built.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Constant {
    /// A truth value.
    Bool(bool),
    /// An unsigned integer.
    U32(u32),
    /// A signed integer.
    I32(i32),
    /// A finite float.
    F32(f32),
}

impl Constant {
    /// The value's bits, with `true` as 1.
    pub fn to_bits(self) -> u64 {
        u64::from(match self {
            Self::Bool(value) => value.into(),
            Self::U32(value) => value,
            Self::I32(value) => value.cast_unsigned(),
            Self::F32(value) => value.to_bits(),
        })
    }

    fn identity(&self) -> (std::mem::Discriminant<Self>, u64) {
        (std::mem::discriminant(self), self.to_bits())
    }
}

impl PartialEq for Constant {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Constant {}

impl Hash for Constant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

macro_rules! constant_from {
    ($($type:ty => $variant:ident),*) => {$(
        impl From<$type> for Constant {
            fn from(value: $type) -> Self {
                Self::$variant(value)
            }
        }

        impl TryFrom<Constant> for $type {
            type Error = Error;

            fn try_from(constant: Constant) -> Result<Self> {
                match constant {
                    Constant::$variant(value) => Ok(value),
                    other => Err(Error::invalid(format!("{other:?} is no {}", stringify!($type)))),
                }
            }
        }
    )*};
}
constant_from!(bool => Bool, u32 => U32, i32 => I32, f32 => F32);

/// Named device memory that belongs to one load of a module.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Variable {
    /// The name.
    pub name: String,
    /// Its contents after loading, which also give its size.
    pub initial: Arc<[u8]>,
}

/// Named kernels in one or more formats. A device loads the format that it runs.
///
/// ```
/// use hal_core::{Format, ModuleSource, Signature};
///
/// let source = ModuleSource::new("scaling", [Signature::new("scale").read_write::<f32>("x")])
///     .constant("FACTOR", 2.0f32)
///     .wgsl("/* the kernel */");
/// assert!(source.code_in(Format::WGSL).is_some());
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ModuleSource {
    name: String,
    signatures: Arc<[Signature]>,
    code: Vec<Code>,
    constants: BTreeMap<String, Constant>,
    variables: Vec<Variable>,
    has_borrowed_code: bool,
}

impl ModuleSource {
    /// A module with these kernels and no code yet. The name appears in errors.
    pub fn new(name: impl Into<String>, kernels: impl IntoIterator<Item = Signature>) -> Self {
        Self {
            name: name.into(),
            signatures: kernels.into_iter().collect(),
            code: Vec::new(),
            constants: BTreeMap::new(),
            variables: Vec::new(),
            has_borrowed_code: false,
        }
    }

    /// Adds kernels held as a Rust value, such as the host backend's.
    pub fn code(mut self, code: impl Into<Code>) -> Self {
        let code = code.into();
        // Bytes can only have come from another module, whose author vouched for other signatures.
        self.has_borrowed_code |= code.bytes().is_some() && code.format() != Format::WGSL;
        self.put(code);
        self
    }

    /// Adds WGSL source, whose accesses are bounds-checked when it runs.
    pub fn wgsl(self, source: &str) -> Self {
        self.code(Code::from_bytes(Format::WGSL, source.as_bytes()))
    }

    /// Adds OpenCL C source.
    ///
    /// # Safety
    /// As for [`Self::unchecked_code`].
    pub unsafe fn opencl_c(self, source: &str) -> Self {
        // SAFETY: the caller makes the same promise.
        unsafe { self.unchecked_code(Format::OPENCL_C, source.as_bytes()) }
    }

    /// Adds source or a binary that nothing bounds-checks.
    ///
    /// # Safety
    /// Each kernel follows the format's calling convention for its signature. It touches only its
    /// arguments, in bounds and with the declared access, for every grid, argument and constant,
    /// unless its signature is [`unchecked`](Signature::unchecked). That holds whatever its
    /// variables contain, since safe code can declare any of them and write to it.
    pub unsafe fn unchecked_code(mut self, format: Format, bytes: &[u8]) -> Self {
        self.put(Code::from_bytes(format, bytes));
        self
    }

    fn put(&mut self, code: Code) {
        self.code.retain(|other| other.format() != code.format());
        self.code.push(code);
    }

    /// Sets a compile-time constant. Each set of values is built once per device.
    pub fn constant(mut self, name: &str, value: impl Into<Constant>) -> Self {
        self.constants.insert(name.to_owned(), value.into());
        self
    }

    /// Declares a device variable with its first contents. Each load has its own.
    pub fn variable<T: Pod>(mut self, name: &str, initial: &[T]) -> Self {
        let initial = bytemuck::try_cast_slice::<T, u8>(initial).unwrap_or_default().into();
        self.variables.push(Variable { name: name.to_owned(), initial });
        self
    }

    /// The module's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The kernels.
    pub fn signatures(&self) -> &[Signature] {
        &self.signatures
    }

    /// The code in that format, if the module has it.
    pub fn code_in(&self, format: Format) -> Option<&Code> {
        self.code.iter().find(|code| code.format() == format)
    }

    /// The constants, ordered by name.
    pub fn constants(&self) -> impl Iterator<Item = (&str, Constant)> {
        self.constants.iter().map(|(name, value)| (name.as_str(), *value))
    }

    /// The variables.
    pub fn variables(&self) -> &[Variable] {
        &self.variables
    }

    /// The module with only what a build in `format` depends on.
    pub(crate) fn narrowed_to(&self, format: Format) -> Self {
        Self { code: self.code_in(format).cloned().into_iter().collect(), ..self.clone() }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        if self.has_borrowed_code {
            return Err(Error::invalid("another module's unchecked code needs `unchecked_code`"));
        }
        check_names("kernel", self.signatures.iter().map(Signature::name))?;
        check_names("variable", self.variables.iter().map(|variable| variable.name.as_str()))?;
        check_names("constant", self.constants().map(|(name, _)| name))?;
        for (name, value) in self.constants() {
            if matches!(value, Constant::F32(float) if !float.is_finite()) {
                return Err(Error::invalid(format!("constant `{name}` is not finite")));
            }
        }
        let sizes: HashMap<_, _> = self
            .variables
            .iter()
            .map(|variable| (&variable.name, variable.initial.len()))
            .collect();
        for signature in self.signatures() {
            signature.validate()?;
            for (_, param, _) in signature.buffers().filter(|(.., buffer)| buffer.variable) {
                if sizes.get(&param.name).is_none_or(|size| size % param.element.size() != 0) {
                    return Err(Error::invalid(format!(
                        "kernel `{}` needs a variable `{}` made of {}",
                        signature.name(),
                        param.name,
                        param.element
                    )));
                }
            }
        }
        Ok(())
    }
}

fn check_names<'a>(what: &str, mut names: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut seen = HashSet::new();
    match names.find(|name| !is_identifier(name) || !seen.insert(*name)) {
        Some(name) => Err(Error::invalid(format!("{what} {name:?} is repeated or no identifier"))),
        None => Ok(()),
    }
}
