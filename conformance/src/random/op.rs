//! The calls that a random program can make.

use std::fmt;

use hal_core::{Access, MemoryKind};

/// A buffer, a view, an event, a download or a graph. Each name is defined once.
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

/// How the host gets at bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reader {
    Stream,
    Guard,
    /// Calls `try_read` until it gives a guard.
    Polling,
}

/// What a rebinding changes. `nth` counts the graph's launches of that kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    /// Moves every use that lies within `from`.
    Buffer { from: Part, to: Part },
    /// The `k` of a [`Op::Combine`].
    Factor { nth: usize, k: u32 },
    /// The grid of an [`Op::AddOne`].
    Items { nth: usize, items: usize },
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
    /// Reads and compares.
    Read {
        src: Part,
        by: Reader,
    },
    /// Starts a download.
    Download {
        name: Name,
        src: Part,
    },
    /// Takes a download's result and compares it, as a future or else by its blocking wait.
    Collect {
        name: Name,
        as_future: bool,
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
    /// Writes `groups` to the three words of `counts`, and has that many groups of `size` items
    /// churn `data` once.
    Indirect {
        counts: Part,
        groups: u32,
        size: u32,
        data: Part,
    },
    /// Sets each word of `dst` to three times that of `src`, and with `adds` adds the old one.
    HostTask {
        src: Part,
        dst: Part,
        adds: bool,
    },
    /// Records the calls. What they allocate, they also drop.
    Graph {
        name: Name,
        calls: Vec<Op>,
    },
    Replay(Name),
    Rebind {
        graph: Name,
        change: Change,
    },
    /// Queues a command or a replay within a named range.
    InRange(Box<Op>),
    /// Starts a profile, or finishes the one that is running.
    Profile,
    /// Queues a small command or a replay so many times, which ages its stream. With `records`, each is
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
    WaitAny(Vec<Name>),
    /// Holds the stream for about so long, so that later work piles up behind it.
    Callback {
        micros: u64,
    },
    Flush,
    Synchronize,
    /// Renews the stream, which does something only after a fault.
    Renew,
    /// Drops the stream with its work in flight, and puts a new one in its place.
    ReplaceStream,
    Trim,
}

impl Op {
    /// The bytes that it names, and how it uses them. Those of a replay depend on the rebindings
    /// before it, so they are [found elsewhere](super::names::Names::accesses).
    pub(crate) fn parts_mut(&mut self) -> Vec<(&mut Part, Access)> {
        use Access::{Read, Write};
        match self {
            Self::Read { src, .. } | Self::Download { src, .. } => vec![(src, Read)],
            Self::Write { dst, .. } | Self::Fill { dst, .. } => vec![(dst, Write)],
            Self::AddOne { data, .. } | Self::Churn { data, .. } => vec![(data, Write)],
            Self::Indirect { counts, data, .. } => vec![(counts, Write), (data, Write)],
            Self::Copy { src, dst }
            | Self::CopyRows { src, dst, .. }
            | Self::HostTask { src, dst, .. } => vec![(src, Read), (dst, Write)],
            Self::CopyBatch(entries) => {
                entries.iter_mut().flat_map(|(src, dst)| [(src, Read), (dst, Write)]).collect()
            }
            Self::Combine { out, a, b, .. } => {
                [(out, Write), (a, Read)].into_iter().chain(b.as_mut().map(|b| (b, Read))).collect()
            }
            Self::Repeat { op, .. } | Self::InRange(op) => op.parts_mut(),
            _ => Vec::new(),
        }
    }

    pub(crate) fn parts(&self) -> Vec<(Part, Access)> {
        self.clone().parts_mut().into_iter().map(|(part, access)| (*part, access)).collect()
    }

    /// The names that must exist.
    pub(crate) fn needs(&self) -> Vec<Name> {
        match *self {
            Self::View { part, .. } => vec![part.of],
            Self::Rebind { graph, change: Change::Buffer { from, to } } => {
                vec![graph, from.of, to.of]
            }
            Self::Drop(name)
            | Self::StreamWait(name)
            | Self::HostWait(name)
            | Self::Collect { name, .. }
            | Self::Replay(name)
            | Self::Rebind { graph: name, .. } => vec![name],
            Self::WaitAny(ref events) => events.clone(),
            Self::Repeat { ref op, .. } | Self::InRange(ref op) => op.needs(),
            Self::Graph { ref calls, .. } => {
                let temporaries = temporaries(calls);
                let all = calls.iter().flat_map(Self::needs);
                all.filter(|name| !temporaries.contains(name)).collect()
            }
            _ => self.parts().iter().map(|(part, _)| part.of).collect(),
        }
    }

    /// The name that it brings into being, alters or ends.
    pub(crate) fn changes(&self) -> Option<Name> {
        match *self {
            Self::Alloc { name, .. }
            | Self::View { name, .. }
            | Self::Record { name, .. }
            | Self::Download { name, .. }
            | Self::Collect { name, .. }
            | Self::Graph { name, .. }
            | Self::Rebind { graph: name, .. }
            | Self::Drop(name) => Some(name),
            _ => None,
        }
    }

    pub(crate) fn is_launch(&self) -> bool {
        match self {
            Self::AddOne { .. } | Self::Churn { .. } | Self::Combine { .. } => true,
            Self::Indirect { .. } => true,
            Self::Repeat { op, .. } | Self::InRange(op) => op.is_launch(),
            _ => false,
        }
    }
}

/// The buffers that a graph's calls allocate.
pub(crate) fn temporaries(calls: &[Op]) -> Vec<Name> {
    calls.iter().filter(|call| matches!(call, Op::Alloc { .. })).filter_map(Op::changes).collect()
}
