//! The arguments of a generated kernel: its pointers, and then 32-bit words.
//!
//! A kernel gets only the words that it reads. They travel four to an argument, because PoCL copies
//! each argument to the heap at every launch, and is slow to do so past 16 bytes.

use rustc_hash::FxHashMap;

use crate::ir::{Memory, Space};

const VECTOR_WORDS: usize = 4;
/// With more words than this, one structure is cheaper than vectors.
const MAX_WORDS_IN_VECTORS: usize = 32;

/// How to call a generated kernel, and what it needs of a device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Interface {
    /// The kernel's name in the text.
    pub name: String,
    /// Its first arguments.
    pub pointers: Vec<Pointer>,
    /// The contents of the other arguments.
    pub words: Vec<Word>,
    /// How many of the words each of those takes.
    pub words_per_argument: usize,
    /// The bytes of each of a group's `local` arrays.
    pub local_arrays: Vec<u64>,
    /// The size of an invocation's `private` arrays. For PoCL, the values that it keeps across
    /// barriers count too.
    pub private_bytes: u64,
    /// The size of its `constant` tables.
    pub constant_bytes: u64,
}

/// An argument that takes a buffer object, or null for an empty view.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Pointer {
    /// The view's position among the signature's buffers.
    pub slot: usize,
    /// The size of what it points to. The view must start at a multiple of that.
    pub unit: u32,
}

/// A number that a launch passes. Each `slot` is a position among the signature's buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Word {
    /// Zero.
    Zero,
    /// The groups of a split grid that come before this part.
    FirstGroup,
    /// The groups on the first axis of the whole grid.
    GroupCount,
    /// The items on an axis of the whole grid.
    ItemCount { axis: usize },
    /// How far into its buffer object the view of this pointer starts, in the pointer's units.
    Start { pointer: usize },
    /// How many whole elements of `stride` bytes a view has after its first `skip` bytes.
    Length { slot: usize, skip: u32, stride: u32 },
    /// 1 if a view has at least `size` bytes, and otherwise 0.
    Fits { slot: usize, size: u32 },
    /// Four bytes of the launch's values, with zeros for those past their end.
    Value { offset: u32 },
}

impl Word {
    pub(super) fn length(memory: &Memory) -> Self {
        match (&memory.space, memory.tail) {
            (&Space::Buffer { slot, .. }, Some(tail)) => {
                Self::Length { slot, skip: memory.size, stride: tail.stride }
            }
            _ => Self::Zero,
        }
    }

    pub(super) fn fits(memory: &Memory) -> Self {
        match memory.space {
            Space::Buffer { slot, .. } => Self::Fits { slot, size: memory.size },
            _ => Self::Zero,
        }
    }
}

/// The words of one kernel, as the printer asks for them.
#[derive(Default)]
pub(super) struct Words {
    list: Vec<Word>,
    /// The position of each word that has a variable.
    variables: FxHashMap<Word, usize>,
    /// Some are reached through a pointer, so they must lie in one structure.
    has_array: bool,
}

impl Words {
    /// The variable that holds a word.
    pub(super) fn variable(&mut self, word: Word) -> String {
        let position = *self.variables.entry(word).or_insert_with(|| {
            self.list.push(word);
            self.list.len() - 1
        });
        format!("w{position}")
    }

    /// A pointer to a copy of `size` bytes of the launch's values, aligned for any scalar.
    pub(super) fn array(&mut self, offset: u32, size: u32) -> String {
        self.has_array = true;
        self.list.resize(self.list.len().next_multiple_of(2), Word::Zero);
        let start = self.list.len();
        self.list.extend((0..size).step_by(4).map(|at| Word::Value { offset: offset + at }));
        format!("(words.at + {start})")
    }

    fn is_structure(&self) -> bool {
        self.has_array || self.list.len() > MAX_WORDS_IN_VECTORS
    }

    /// The kernel's parameters for the words, and the lines that give them their variables.
    pub(super) fn finish(&mut self, kernel: &str) -> (Vec<String>, String) {
        self.list.resize(self.list.len().next_multiple_of(VECTOR_WORDS), Word::Zero);
        let mut positions: Vec<usize> = self.variables.values().copied().collect();
        positions.sort_unstable();
        let variable = |at: usize| match self.is_structure() {
            true => format!("    uint w{at} = words.at[{at}];\n"),
            false => format!("    uint w{at} = a{}.s{};\n", at / VECTOR_WORDS, at % VECTOR_WORDS),
        };
        let parameters = match self.is_structure() {
            true => vec![format!("const {kernel}_words words")],
            false => (0..self.list.len() / VECTOR_WORDS).map(|at| format!("uint4 a{at}")).collect(),
        };
        (parameters, positions.into_iter().map(variable).collect())
    }

    /// What must be declared ahead of those parameters.
    pub(super) fn types(&self, kernel: &str) -> String {
        if !self.is_structure() {
            return String::new();
        }
        let count = self.list.len();
        format!(
            "typedef struct {{ uint at[{count}] __attribute__((aligned(8))); }} {kernel}_words;\n"
        )
    }

    pub(super) fn per_argument(&self) -> usize {
        if self.is_structure() { self.list.len() } else { VECTOR_WORDS }
    }

    pub(super) fn into_list(self) -> Vec<Word> {
        self.list
    }
}
