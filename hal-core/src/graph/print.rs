//! A graph as text, and in Graphviz's DOT.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use rangemap::RangeMap;
use rustc_hash::FxHashMap;

use super::call::{Action, Operand};
use super::plan::Node;
use super::state::Graph;
use crate::resource::{AllocationId, View};
use crate::source::{Access, Element, Grid};

/// Gives the allocations short names, which are numbered in order of appearance.
struct BufferNames<'a> {
    graph: &'a Graph,
    numbers: FxHashMap<AllocationId, usize>,
}

impl<'a> BufferNames<'a> {
    fn new(graph: &'a Graph) -> Self {
        Self { graph, numbers: FxHashMap::default() }
    }

    fn number(&mut self, view: &View) -> usize {
        let next = self.numbers.len();
        *self.numbers.entry(view.allocation.id()).or_insert(next)
    }

    fn used(&mut self, view: &View, access: Access) -> String {
        let verb = match access {
            Access::Read => "reads",
            Access::Write => "writes",
            Access::ReadWrite => "updates",
        };
        format!("{verb} {}[{:?}]", self.allocation(view), view.start()..view.start() + view.size)
    }

    fn allocation(&mut self, view: &View) -> String {
        match (self.graph.temporaries.block_of(view), view.label()) {
            (Some(0), _) => "temporaries".into(),
            (Some(block), _) => format!("temporaries {block}"),
            (None, Some(label)) => format!("buffer {} {label:?}", self.number(view)),
            (None, None) => format!("buffer {}", self.number(view)),
        }
    }
}

/// The command's name with what else is no operand.
fn heading(graph: &Graph, index: usize) -> String {
    let Node { call, plain } = &graph.nodes[index];
    let details = match &call.action {
        Action::Launch(_, grid) => format!(" over {}", describe_grid(grid)),
        Action::IndirectLaunch(..) => " over an indirect grid".into(),
        Action::Copy2d(rows, _) => format!(" of {rows:?}"),
        Action::Prefetch(to) => format!(" to {to:?}"),
        _ => String::new(),
    };
    let note = if plain.is_none() { ", called again at each replay" } else { "" };
    format!("{index}: {}{details}{note}", graph.names.commands[index])
}

fn describe_grid(Grid { extent: [x, y, z], counts_groups, .. }: &Grid) -> String {
    format!("{x} x {y} x {z} {}", if *counts_groups { "groups" } else { "items" })
}

fn describe_value(bytes: &[u8], element: Option<&Element>) -> String {
    use bytemuck::pod_read_unaligned as read;
    /// A longer value would help no reader.
    const SHOWN: usize = 16;
    match element {
        Some(element) if element.is::<u32>() => read::<u32>(bytes).to_string(),
        Some(element) if element.is::<i32>() => read::<i32>(bytes).to_string(),
        Some(element) if element.is::<f32>() => format!("{:?}", read::<f32>(bytes)),
        _ if bytes.len() <= SHOWN => format!("bytes {bytes:02x?}"),
        _ => format!("{} bytes", bytes.len()),
    }
}

/// One line for each command, and beneath it one for each of its operands. Ranges count bytes.
impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (label, device, bytes) =
            (self.label(), self.device.info().id(), self.temporary_bytes());
        let commands = self.len();
        write!(
            f,
            "graph {label:?} on {device}: {commands} commands, {bytes} bytes of temporaries"
        )?;
        let mut names = BufferNames::new(self);
        for (index, Node { call, .. }) in self.nodes.iter().enumerate() {
            write!(f, "\n{}", heading(self, index))?;
            // The buffers among the operands come first, and then the module's variables.
            let mut uses = call.uses().map(|(name, view, access)| (name, names.used(view, access)));
            let mut lines = Vec::new();
            for ((name, _), operand) in call.action.params().zip(&call.operands) {
                lines.extend(match operand {
                    Operand::Buffer(..) => uses.next(),
                    Operand::Value(bytes, element) => Some((name, describe_value(bytes, *element))),
                    Operand::Absent => None,
                });
            }
            for (name, operand) in lines.into_iter().chain(uses) {
                write!(f, "\n    {name}: {operand}")?;
            }
        }
        Ok(())
    }
}

impl Graph {
    /// The flow of data, for Graphviz. A box is a command and an oval is a buffer that outlives a
    /// replay. An arrow leads to each reader from the last writer of what it reads.
    pub fn to_dot(&self) -> String {
        let mut lines = vec![format!("label={}; node [shape=box];", quoted(self.label()))];
        let mut names = BufferNames::new(self);
        let mut writers = FxHashMap::<AllocationId, RangeMap<usize, usize>>::default();
        let mut ovals = BTreeMap::new();
        for (index, Node { call, .. }) in self.nodes.iter().enumerate() {
            lines.push(format!("c{index} [label={}];", quoted(&heading(self, index))));
            let uses = || call.uses().filter(|(_, view, _)| view.size > 0);
            let mut oval = |view: &View| {
                let number = (!self.temporaries.contain(view)).then(|| names.number(view))?;
                ovals.entry(number).or_insert_with(|| names.allocation(view));
                Some(format!("b{number}"))
            };
            for (name, view, _) in uses().filter(|(.., access)| access.reads()) {
                let (range, written) =
                    (view.range(), writers.entry(view.allocation.id()).or_default());
                let commands = written.overlapping(&range).map(|(_, writer)| format!("c{writer}"));
                let outside = written.gaps(&range).next().and_then(|_| oval(view));
                for source in commands.chain(outside) {
                    lines.push(format!("{source} -> c{index} [label={}];", quoted(name)));
                }
            }
            for (name, view, _) in uses().filter(|(.., access)| access.writes()) {
                writers.entry(view.allocation.id()).or_default().insert(view.range(), index);
                lines.extend(
                    oval(view).map(|to| format!("c{index} -> {to} [label={}];", quoted(name))),
                );
            }
        }
        let ovals =
            ovals.iter().map(|(n, name)| format!("b{n} [shape=oval, label={}];", quoted(name)));
        lines.extend(ovals);
        format!("digraph {{\n    {}\n}}\n", lines.join("\n    "))
    }
}

/// Text as a DOT string. Graphviz reads both backslashes and HTML's entities in a label.
fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        let _ = match character {
            '"' | '\\' => write!(quoted, "\\{character}"),
            '&' => write!(quoted, "&amp;"),
            _ if character.is_control() => write!(quoted, "\\{}", character.escape_default()),
            _ => write!(quoted, "{character}"),
        };
    }
    quoted + "\""
}
