//! Reads LLVM bitcode with the driver's own copy of LLVM, through its stable C interface.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::iter::successors;
use std::ptr::{NonNull, null_mut};

use libloading::Library;

type Ref = *mut c_void;
type Nullable = Option<NonNull<c_void>>;

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $answer:ty)?;)*) => {
        /// The functions, under the names that `llvm-c` gives them after `LLVM`.
        #[allow(non_snake_case)]
        pub(super) struct Llvm {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $answer)?,)*
            _library: Library,
        }

        impl Llvm {
            /// Finds the functions in a driver's library or its dependencies.
            pub(super) fn of(library: Library) -> Option<Self> {
                Some(Self {
                    // SAFETY: the table gives each function its type in LLVM's headers.
                    $($name: *unsafe {
                        library.get(concat!("LLVM", stringify!($name), "\0").as_bytes())
                    }.ok()?,)*
                    _library: library,
                })
            }
        }
    };
}

functions! {
    ContextCreate() -> Ref;
    ContextDispose(Ref);
    ContextSetDiagnosticHandler(Ref, extern "C" fn(Ref, Ref), Ref);
    CreateMemoryBufferWithMemoryRangeCopy(*const u8, usize, *const c_char) -> Ref;
    DisposeMemoryBuffer(Ref);
    ParseBitcodeInContext2(Ref, Ref, *mut Ref) -> c_int;
    GetModuleDataLayout(Ref) -> Ref;
    GetNamedFunction(Ref, *const c_char) -> Nullable;
    GetFirstGlobal(Ref) -> Nullable;
    GetNextGlobal(Ref) -> Nullable;
    GetFirstBasicBlock(Ref) -> Nullable;
    GetNextBasicBlock(Ref) -> Nullable;
    GetFirstInstruction(Ref) -> Nullable;
    GetNextInstruction(Ref) -> Nullable;
    GetFirstUse(Ref) -> Nullable;
    GetNumOperands(Ref) -> c_int;
    GetOperand(Ref, c_uint) -> Nullable;
    GetValueName2(Ref, *mut usize) -> *const u8;
    IsDeclaration(Ref) -> c_int;
    IsAAllocaInst(Ref) -> Nullable;
    IsACallInst(Ref) -> Nullable;
    IsAFunction(Ref) -> Nullable;
    GetCalledValue(Ref) -> Ref;
    GetAllocatedType(Ref) -> Ref;
    GetAlignment(Ref) -> c_uint;
    GlobalGetValueType(Ref) -> Ref;
    TypeOf(Ref) -> Ref;
    TypeIsSized(Ref) -> c_int;
    ABISizeOfType(Ref, Ref) -> u64;
}

/// A parsed module, in a context of its own that shares nothing with the driver's.
pub(super) struct Bitcode<'a> {
    llvm: &'a Llvm,
    context: Ref,
    module: Ref,
}

/// A function of a live module.
#[derive(Clone, Copy)]
pub(super) struct Function<'a>(Value<'a>);

/// A variable outside any function's frame: a `constant` or a `local` one.
#[derive(Clone, Copy)]
pub(super) struct Variable<'a>(Value<'a>);

#[derive(Clone, Copy)]
pub(super) struct Instruction<'a>(Value<'a>);

#[derive(Clone, Copy)]
struct Value<'a> {
    raw: Ref,
    code: &'a Bitcode<'a>,
}

/// Tells the values of one module apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ValueId(Ref);

impl<'a> Bitcode<'a> {
    pub(super) fn parse(llvm: &'a Llvm, bytes: &[u8]) -> Option<Self> {
        // Without a handler, LLVM ends the process at an error.
        extern "C" fn ignore(_: Ref, _: Ref) {}
        // SAFETY: each object is used between its creation and its disposal, and parsing does not
        // keep the buffer.
        unsafe {
            let mut this = Self { llvm, context: (llvm.ContextCreate)(), module: null_mut() };
            (llvm.ContextSetDiagnosticHandler)(this.context, ignore, null_mut());
            let (start, name) = (bytes.as_ptr(), c"program".as_ptr());
            let buffer = (llvm.CreateMemoryBufferWithMemoryRangeCopy)(start, bytes.len(), name);
            let failed = (llvm.ParseBitcodeInContext2)(this.context, buffer, &raw mut this.module);
            (llvm.DisposeMemoryBuffer)(buffer);
            (failed == 0).then_some(this)
        }
    }

    pub(super) fn function(&self, name: &CStr) -> Option<Function<'_>> {
        // SAFETY: the module is alive, and the name ends in NUL.
        let found = unsafe { (self.llvm.GetNamedFunction)(self.module, name.as_ptr()) };
        found.map(|raw| Function(self.value(raw)))
    }

    pub(super) fn variables(&self) -> impl Iterator<Item = Variable<'_>> {
        // SAFETY: these functions walk a module's variables.
        let all = unsafe { walk(self.module, self.llvm.GetFirstGlobal, self.llvm.GetNextGlobal) };
        all.map(|raw| Variable(self.value(raw)))
    }

    fn value(&self, raw: NonNull<c_void>) -> Value<'_> {
        Value { raw: raw.as_ptr(), code: self }
    }

    /// # Safety
    /// `of_type` is a type of this module.
    unsafe fn size(&self, of_type: Ref) -> u64 {
        let llvm = self.llvm;
        // SAFETY: the caller vouches for the type, and only a sized one is measured.
        unsafe {
            match (llvm.TypeIsSized)(of_type) {
                0 => 0,
                _ => (llvm.ABISizeOfType)((llvm.GetModuleDataLayout)(self.module), of_type),
            }
        }
    }
}

impl Drop for Bitcode<'_> {
    fn drop(&mut self) {
        // SAFETY: no value outlives `self`. The context owns the module.
        unsafe { (self.llvm.ContextDispose)(self.context) };
    }
}

type Step = unsafe extern "C" fn(Ref) -> Nullable;

/// # Safety
/// `first` and `next` walk one list of `parent`, which outlives the result.
unsafe fn walk(parent: Ref, first: Step, next: Step) -> impl Iterator<Item = NonNull<c_void>> {
    // SAFETY: the caller vouches for all three.
    unsafe { successors(first(parent), move |item| next(item.as_ptr())) }
}

impl Value<'_> {
    fn name(self) -> String {
        let mut length = 0;
        // SAFETY: the value is alive, and a name that is not empty has `length` bytes.
        unsafe {
            let start = (self.code.llvm.GetValueName2)(self.raw, &raw mut length);
            let bytes = if length == 0 { &[] } else { std::slice::from_raw_parts(start, length) };
            String::from_utf8_lossy(bytes).into_owned()
        }
    }
}

impl<'a> Function<'a> {
    pub(super) fn id(self) -> ValueId {
        ValueId(self.0.raw)
    }

    pub(super) fn name(self) -> String {
        self.0.name()
    }

    /// All instructions in the order of their layout. A built-in function has none.
    pub(super) fn instructions(self) -> impl Iterator<Item = Instruction<'a>> {
        let Value { raw, code: code @ Bitcode { llvm, .. } } = self.0;
        // SAFETY: these functions walk a function's blocks and a block's instructions.
        unsafe {
            walk(raw, llvm.GetFirstBasicBlock, llvm.GetNextBasicBlock)
                .flat_map(|at| walk(at.as_ptr(), llvm.GetFirstInstruction, llvm.GetNextInstruction))
                .map(|raw| Instruction(code.value(raw)))
        }
    }
}

impl Variable<'_> {
    pub(super) fn name(self) -> String {
        self.0.name()
    }

    pub(super) fn bytes(self) -> u64 {
        let Value { raw, code } = self.0;
        // SAFETY: the value is a global one of this module.
        unsafe { code.size((code.llvm.GlobalGetValueType)(raw)) }
    }

    pub(super) fn is_used_but_undefined(self) -> bool {
        let Value { raw, code: Bitcode { llvm, .. } } = self.0;
        // SAFETY: the value is a global one.
        unsafe { (llvm.IsDeclaration)(raw) != 0 && (llvm.GetFirstUse)(raw).is_some() }
    }
}

impl<'a> Instruction<'a> {
    pub(super) fn id(self) -> ValueId {
        ValueId(self.0.raw)
    }

    /// The bytes that it reserves on the stack with its padding, if it is an `alloca`.
    pub(super) fn allocated_bytes(self) -> Option<u64> {
        let Value { raw, code: code @ Bitcode { llvm, .. } } = self.0;
        // SAFETY: only an `alloca` is asked for its type and its alignment.
        unsafe {
            (llvm.IsAAllocaInst)(raw)?;
            let alignment = (llvm.GetAlignment)(raw).max(1);
            Some(code.size((llvm.GetAllocatedType)(raw)).next_multiple_of(alignment.into()))
        }
    }

    pub(super) fn result_bytes(self) -> u64 {
        let Value { raw, code } = self.0;
        // SAFETY: the value is this module's.
        unsafe { code.size((code.llvm.TypeOf)(raw)) }
    }

    pub(super) fn callee(self) -> Option<Function<'a>> {
        let Value { raw, code: code @ Bitcode { llvm, .. } } = self.0;
        // SAFETY: only a call is asked what it calls.
        let callee = unsafe {
            (llvm.IsACallInst)(raw).and_then(|_| (llvm.IsAFunction)((llvm.GetCalledValue)(raw)))
        };
        callee.map(|raw| Function(code.value(raw)))
    }

    pub(super) fn operands(self) -> impl Iterator<Item = ValueId> {
        let Value { raw, code: Bitcode { llvm, .. } } = self.0;
        // SAFETY: an instruction has operands, and each index is below their number.
        let operands = unsafe {
            (0..(llvm.GetNumOperands)(raw)).filter_map(move |at| (llvm.GetOperand)(raw, at as u32))
        };
        operands.map(|operand| ValueId(operand.as_ptr()))
    }
}
