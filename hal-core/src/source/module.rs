//! The same kernels in one or more formats, with their constants and variables.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytemuck::Pod;

use super::code::{Code, Format};
use super::code_path::Choices;
use super::constant::Constant;
use super::name::is_identifier;
use super::signature::Signature;

/// Named device memory that belongs to one load of a module.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Variable {
    /// The name.
    pub name: String,
    /// Its contents after loading, which also give its size.
    pub initial: Arc<[u8]>,
}

/// Named kernels in one or more formats. A device chooses the code for each, in the
/// order of the [`CodePath`](crate::CodePath)s.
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
    pub(crate) choices: Choices,
    pub(super) options: Options,
    /// It is a part of a module that has further code.
    is_one_of_several: bool,
    pub(super) mistake: Option<String>,
}

/// What an author has told the compilers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Options {
    /// The promise is about the WGSL that the module had when it was made.
    pub(super) is_trusted: bool,
    pub(super) by_format: Vec<(Format, String)>,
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
            choices: Choices::default(),
            options: Options::default(),
            is_one_of_several: false,
            mistake: None,
        }
    }

    /// Adds kernels held as a Rust value, such as the host backend's.
    pub fn code(mut self, code: impl Into<Code>) -> Self {
        let code = code.into();
        // Bytes can only have come from another module, whose author vouched for other signatures.
        if code.is_unchecked() {
            self = self.mistaken("another module's unchecked code needs `unchecked_code`".into());
        }
        self.put(code);
        self
    }

    /// Adds standard WGSL, as written for wgpu or a browser. `hal_runtime::wgsl` does this and
    /// derives the signatures too.
    pub fn standard_wgsl(self, source: &str) -> Self {
        self.code(Code::from_bytes(Format::STANDARD_WGSL, source.as_bytes()))
    }

    /// Adds source in this layer's dialect of WGSL, whose accesses are bounds-checked when it runs.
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

    /// Adds OpenCL C source that holds only the named kernels.
    ///
    /// # Safety
    /// As for [`Self::unchecked_code`].
    pub unsafe fn opencl_c_for(self, kernels: &[&str], source: &str) -> Self {
        // SAFETY: the caller makes the same promise.
        unsafe { self.unchecked_code_for(kernels, Format::OPENCL_C, source.as_bytes()) }
    }

    /// As [`Self::unchecked_code`], for code that holds only the named kernels. It takes the place
    /// of earlier code in that format for those kernels alone.
    ///
    /// # Safety
    /// As for [`Self::unchecked_code`].
    pub unsafe fn unchecked_code_for(
        mut self,
        kernels: &[&str],
        format: Format,
        bytes: &[u8],
    ) -> Self {
        self.push(Code::from_bytes(format, bytes).for_kernels(kernels.iter().copied()));
        self
    }

    /// Changes one kernel's signature, to say what WGSL cannot. It must come before any unchecked
    /// code or library for that kernel, and before [`Self::trusted`], since their authors vouched
    /// for the signature as it was.
    ///
    /// ```
    /// # use hal_core::{ModuleSource, Signature};
    /// # let add = Signature::new("add").read_write::<f32>("out").read::<f32>("x").read::<f32>("bias");
    /// # let derived = ModuleSource::new("sums", [add]);
    /// let source = derived
    ///     .refine("add", |add| add.write_only("out").in_place("out", "x").optional_named("bias"));
    /// ```
    pub fn refine(mut self, kernel: &str, change: impl FnOnce(Signature) -> Signature) -> Self {
        let Some(index) = self.signatures.iter().position(|known| known.name() == kernel) else {
            return self.mistaken(format!("it has no kernel {kernel:?} to refine"));
        };
        let is_vouched_for = self.choices.libraries.contains_key(kernel)
            || self.code.iter().any(|code| code.is_unchecked() && code.holds(kernel));
        if is_vouched_for {
            let mistake = format!("kernel `{kernel}` must be refined before it gets tuned code");
            return self.mistaken(mistake);
        }
        if self.options.is_trusted {
            return self
                .mistaken(format!("kernel `{kernel}` must be refined before it is trusted"));
        }
        let refined = change(self.signatures[index].clone());
        if refined.name() != kernel {
            return self.mistaken(format!("refining kernel `{kernel}` must keep its name"));
        }
        Arc::make_mut(&mut self.signatures)[index] = refined;
        self
    }

    fn mistaken(mut self, mistake: String) -> Self {
        self.mistake.get_or_insert(mistake);
        self
    }

    fn put(&mut self, code: Code) {
        self.code.retain(|other| other.format() != code.format());
        self.push(code);
    }

    fn push(&mut self, code: Code) {
        self.options.is_trusted &= !code.format().is_wgsl();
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

    /// Whether the module has more than one piece of code, counting libraries. A constant that one
    /// piece does not know may then be meant for another.
    pub fn has_other_code(&self) -> bool {
        self.is_one_of_several || self.code.len() + self.choices.libraries.len() > 1
    }

    /// Whether its WGSL is [to be built with no checks](Self::trusted).
    pub fn is_trusted(&self) -> bool {
        self.options.is_trusted && self.choices.checked != Some(true)
    }

    /// The constants, ordered by name.
    pub fn constants(&self) -> impl Iterator<Item = (&str, Constant)> {
        self.constants.iter().map(|(name, value)| (name.as_str(), *value))
    }

    /// The variables.
    pub fn variables(&self) -> &[Variable] {
        &self.variables
    }

    /// All the code, in the order in which it was added.
    pub(crate) fn all_code(&self) -> &[Code] {
        &self.code
    }

    /// Whether each kernel gets its own choice of code. Without standard WGSL or a call that asks
    /// for it, a module's kernels all come from one format, and one that is missing is an error.
    pub(crate) fn chooses_by_kernel(&self) -> bool {
        self.code_in(Format::STANDARD_WGSL).is_some()
            || self.choices.are_made()
            || self.code.iter().any(|code| code.bytes().is_some() && code.kernels().is_some())
    }

    /// The module as a backend gets it, to build `code` for these kernels.
    pub(crate) fn part(&self, signatures: Arc<[Signature]>, code: &Code) -> Self {
        let is_by_kernel = self.chooses_by_kernel();
        let mut part = Self {
            name: self.name.clone(),
            signatures,
            code: if is_by_kernel { vec![code.clone()] } else { self.code.clone() },
            constants: self.constants.clone(),
            variables: self.variables.clone(),
            choices: Choices::default(),
            options: self.options_of(code),
            is_one_of_several: is_by_kernel && self.has_other_code(),
            mistake: None,
        };
        if code.is_unchecked() {
            // Only WGSL can spell the others.
            part.constants.retain(|name, _| is_identifier(name));
        }
        part
    }

    /// The module with only what a build of `code` depends on.
    pub(crate) fn narrowed_to(&self, code: &Code) -> Self {
        Self { code: vec![code.clone()], ..self.clone() }
    }

    /// Only the options that a build of `code` depends on.
    fn options_of(&self, code: &Code) -> Options {
        let own = self.options.by_format.iter().filter(|(format, _)| *format == code.format());
        Options {
            is_trusted: self.is_trusted() && code.format().is_wgsl(),
            by_format: own.cloned().collect(),
        }
    }
}
