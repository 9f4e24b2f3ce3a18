//! What a random program is made of.

use std::collections::HashSet;
use std::fmt;

use hal_core::{Access, MemoryKind};

/// The streams that a program can name.
pub(crate) const STREAMS: usize = 4;

/// A buffer, a view or an event. Each name is defined once.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Name(pub(crate) usize);

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%{}", self.0)
    }
}

/// Bytes of a buffer or a view.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Part {
    pub(crate) of: Name,
    pub(crate) start: usize,
    pub(crate) size: usize,
}

impl fmt::Debug for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}[{}..{}]", self.of, self.start, self.start + self.size)
    }
}

/// One call of the public interface.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    Alloc {
        name: Name,
        size: usize,
        kind: MemoryKind,
    },
    View {
        name: Name,
        part: Part,
    },
    Drop(Name),
    /// Writes the noise of that seed, through the stream or else straight from the host.
    Write {
        dst: Part,
        noise: u16,
        by_host: bool,
    },
    /// Reads and compares, through the stream or else with a guard.
    Read {
        src: Part,
        by_host: bool,
    },
    Fill {
        dst: Part,
        pattern: Vec<u8>,
    },
    Copy {
        src: Part,
        dst: Part,
    },
    /// Each part reaches from its first row's start to its last row's end.
    CopyRows {
        src: Part,
        dst: Part,
        width: usize,
        height: usize,
        pitches: [usize; 2],
    },
    CopyBatch(Vec<(Part, Part)>),
    AddOne {
        data: Part,
        items: usize,
    },
    Churn {
        data: Part,
        rounds: u32,
    },
    Combine {
        out: Part,
        a: Part,
        b: Option<Part>,
        k: u32,
    },
    /// Queues a small command so many times, which ages its stream. With `records`, each is
    /// followed by an event.
    Repeat {
        op: Box<Op>,
        times: usize,
        records: bool,
    },
    Record {
        name: Name,
        is_timed: bool,
    },
    StreamWait(Name),
    HostWait(Name),
    /// Holds the stream for about so long, so that later work piles up behind it.
    Callback {
        micros: u64,
    },
    Synchronize,
    /// Drops the stream with its work in flight, and puts a new one in its place.
    ReplaceStream,
    Trim,
}

impl Op {
    /// The bytes that it touches.
    pub(crate) fn accesses(&self) -> Vec<(Part, Access)> {
        use Access::{Read, Write};
        match *self {
            Self::Read { src, .. } => vec![(src, Read)],
            Self::Write { dst, .. } | Self::Fill { dst, .. } => vec![(dst, Write)],
            Self::AddOne { data, .. } | Self::Churn { data, .. } => vec![(data, Write)],
            Self::Copy { src, dst } | Self::CopyRows { src, dst, .. } => {
                vec![(src, Read), (dst, Write)]
            }
            Self::CopyBatch(ref entries) => {
                entries.iter().flat_map(|&(src, dst)| [(src, Read), (dst, Write)]).collect()
            }
            Self::Combine { out, a, b, .. } => {
                [(out, Write), (a, Read)].into_iter().chain(b.map(|b| (b, Read))).collect()
            }
            Self::Repeat { ref op, .. } => op.accesses(),
            _ => Vec::new(),
        }
    }

    /// The names that must exist.
    pub(crate) fn needs(&self) -> Vec<Name> {
        match *self {
            Self::View { part, .. } => vec![part.of],
            Self::Drop(name) | Self::StreamWait(name) | Self::HostWait(name) => vec![name],
            _ => self.accesses().iter().map(|(part, _)| part.of).collect(),
        }
    }

    /// The name that it brings into being or ends.
    pub(crate) fn changes(&self) -> Option<Name> {
        match *self {
            Self::Alloc { name, .. }
            | Self::View { name, .. }
            | Self::Record { name, .. }
            | Self::Drop(name) => Some(name),
            _ => None,
        }
    }
}

/// An operation, and who makes it where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Step {
    pub(crate) thread: usize,
    /// `None` for the blocking form.
    pub(crate) stream: Option<usize>,
    pub(crate) op: Op,
}

/// Steps whose results must be those of running them one after the other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Program(pub(crate) Vec<Step>);

impl Program {
    /// The steps, without those that need a name which no step defines.
    pub(crate) fn new(mut steps: Vec<Step>) -> Self {
        let mut defined = HashSet::new();
        steps.retain(|step| {
            let is_valid = step.op.needs().iter().all(|name| defined.contains(name));
            defined.extend(step.op.changes().filter(|_| is_valid));
            is_valid
        });
        Self(steps)
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(index, Step { thread, stream, op })| {
            let stream = stream.map_or("blocking".into(), |stream| format!("stream {stream}"));
            writeln!(f, "{index:>3}  thread {thread}  {stream}  {op:?}")
        })
    }
}
