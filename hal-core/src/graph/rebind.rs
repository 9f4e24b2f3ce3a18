//! Changing a graph's buffers, values and grids between replays.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Weak};

use bytemuck::Pod;

use super::call::{Action, Call, Operand};
use super::lower::lower;
use super::plan::Node;
use super::state::{Graph, OperandPlace};
use crate::error::{Error, ErrorKind, Result};
use crate::kernel::AsArg;
use crate::memory::Buffer;
use crate::resource::View;
use crate::schedule::GraphNames;
use crate::source::{Element, Grid};

/// The places at which a [`Graph`] uses one buffer, for [`Rebinding::buffer`] to put another there.
pub struct BufferSlot<T = u8> {
    graph: Weak<GraphNames>,
    uses: Vec<SlotUse>,
    element: PhantomData<fn() -> T>,
}

struct SlotUse {
    command: usize,
    operand: usize,
    element: Option<&'static Element>,
    /// The offset and the size in bytes, unless it is a use of the whole.
    part: Option<(usize, usize)>,
}

/// Changes to a graph, which take effect together in [`Self::apply`]. Where two change the same
/// thing, the later counts.
#[must_use = "nothing changes until `apply` is called"]
pub struct Rebinding<'a> {
    graph: &'a mut Graph,
    /// The calls as they will be, by their index. The first mistake takes their place.
    changed: Result<BTreeMap<usize, Call>>,
    /// The operands, by command and position, whose part a new buffer lacks. That is no mistake yet,
    /// since a later change may give them another.
    misfits: BTreeMap<(usize, usize), Error>,
}

impl Graph {
    /// A slot for each present use of `buffer` or of a part of it. A use that reaches beyond
    /// `buffer` is left out. Fails with [`NotFound`](ErrorKind::NotFound) if there is none.
    pub fn buffer_slot<T: Pod>(&self, buffer: &Buffer<T>) -> Result<BufferSlot<T>> {
        let (whole, all) = (&buffer.view, self.operands.get_or_init(|| self.sorted_operands()));
        let (allocation, end) = (whole.allocation.id(), whole.range().end);
        let later = &all[all.partition_point(|place| place.start < (allocation, whole.offset))..];
        let within = later.iter().take_while(|place| place.start <= (allocation, end));
        let uses = within.filter_map(|&OperandPlace { command, operand, .. }| {
            let Operand::Buffer(view, element) = &self.nodes[command].call.operands[operand] else {
                return None;
            };
            let is_whole = view.is_same(whole);
            let part = (!is_whole).then_some((view.offset - whole.offset, view.size));
            let is_part = view.size > 0 && view.range().end <= end;
            (is_whole || is_part).then_some(SlotUse { command, operand, element: *element, part })
        });
        let uses: Vec<_> = uses.collect();
        if uses.is_empty() {
            let message = format!("graph {:?} uses neither {whole} nor a part of it", self.label());
            return Err(Error::new(ErrorKind::NotFound, message));
        }
        Ok(BufferSlot { graph: Arc::downgrade(&self.names), uses, element: PhantomData })
    }

    fn sorted_operands(&self) -> Vec<OperandPlace> {
        let places = self.nodes.iter().enumerate().flat_map(|(command, node)| {
            node.call.buffers().map(move |(operand, view)| OperandPlace {
                start: (view.allocation.id(), view.offset),
                command,
                operand,
            })
        });
        let mut places: Vec<_> = places.collect();
        places.sort_unstable();
        places
    }

    /// Starts a set of changes. They affect later replays only.
    ///
    /// ```
    /// # let device = hal_host::open()?;
    /// let stream = device.stream()?;
    /// let cache = stream.zeros::<u32>(4)?;
    /// let recorder = device.record_graph("mark")?;
    /// recorder.stream().fill(&cache.slice(..1)?, 7)?;
    /// let mut graph = recorder.finish()?;
    ///
    /// let used = graph.buffer_slot(&cache.slice(..1)?)?;
    /// graph.rebind().buffer(&used, &cache.slice(..3)?).arg(0, "pattern", 9u32).apply()?;
    /// stream.replay(&graph)?;
    /// assert_eq!(stream.download(&cache)?, [9, 9, 9, 0]);
    /// # Ok::<(), hal_core::Error>(())
    /// ```
    pub fn rebind(&mut self) -> Rebinding<'_> {
        Rebinding { graph: self, changed: Ok(BTreeMap::new()), misfits: BTreeMap::new() }
    }
}

impl Rebinding<'_> {
    /// Puts `buffer` in a slot's places. A use of the whole buffer gets the new one's length, and a
    /// use of a part keeps its offset and its length.
    pub fn buffer<T: Pod>(mut self, slot: &BufferSlot<T>, buffer: &Buffer<T>) -> Self {
        if !std::ptr::eq(slot.graph.as_ptr(), &*self.graph.names) {
            self.changed = self.changed.and(Err(Error::invalid("the slot is another graph's")));
        }
        for &SlotUse { command, operand, element, part } in &slot.uses {
            let (offset, size) = part.unwrap_or((0, buffer.size()));
            // A type vouches for whole elements, and a slot of bytes can be given any number.
            let element = element.filter(|element| size.is_multiple_of(element.size()));
            match buffer.bytes().slice(offset..offset + size) {
                Ok(part) => self.set(command, operand, Operand::Buffer(part.view, element)),
                Err(misfit) => drop(self.misfits.insert((command, operand), misfit)),
            }
        }
        self
    }

    /// Gives one command another value or buffer for the parameter of that name. A launch has its
    /// kernel's parameters. A copy and a write have `src` and `dst`, and a fill `dst` and `pattern`.
    pub fn arg(mut self, command: usize, name: &str, arg: impl AsArg) -> Self {
        let position = self.change(command, |call| {
            let position = call.action.params().position(|(known, _)| known == name);
            position.ok_or_else(|| {
                let known: Vec<_> = call.action.params().map(|(known, _)| known).collect();
                let message = format!("it has no parameter {name:?}, only {known:?}");
                Error::new(ErrorKind::NotFound, message)
            })
        });
        if let Some(position) = position {
            self.set(command, position, Operand::of(arg.as_arg()));
        }
        self
    }

    /// Gives a launch another grid.
    pub fn grid(mut self, command: usize, grid: Grid) -> Self {
        self.change(command, |call| {
            let Action::Launch(_, old) = &mut call.action else {
                return Err(Error::invalid("only a direct launch has a grid"));
            };
            *old = grid;
            Ok(())
        });
        self
    }

    fn set(&mut self, command: usize, position: usize, operand: Operand) {
        self.misfits.remove(&(command, position));
        self.change(command, |call| {
            call.operands[position] = operand;
            Ok(())
        });
    }

    /// `None` after a mistake, in this change or an earlier one.
    fn change<R>(
        &mut self,
        index: usize,
        change: impl FnOnce(&mut Call) -> Result<R>,
    ) -> Option<R> {
        let (graph, changed) = (&*self.graph, self.changed.as_mut().ok()?);
        let outcome = match graph.nodes.get(index) {
            Some(node) => change(changed.entry(index).or_insert_with(|| node.call.clone()))
                .map_err(|error| graph.names.name_in(index, error)),
            None => {
                let message = format!("graph {:?} has no command {index}", graph.label());
                let error = Error::new(ErrorKind::OutOfBounds, message);
                Err(error.with_requested(index as u64).with_limit(graph.len() as u64))
            }
        };
        outcome.map_err(|mistake| self.changed = Err(mistake)).ok()
    }

    /// Checks each changed command as its call was checked, and then makes all the changes. After
    /// an error the graph is as it was, and the error's [index](Error::index) is the command's.
    ///
    /// A temporary keeps the size that it was recorded with, so record with the largest sizes.
    pub fn apply(self) -> Result<()> {
        let Self { graph, changed, mut misfits } = self;
        let changed = graph.device.state().check().and(changed)?;
        if let Some(((index, _), misfit)) = misfits.pop_first() {
            return Err(graph.names.name_in(index, misfit.context("its part of the new buffer")));
        }
        let lowered = changed.into_iter().map(|(index, call)| {
            let plain = lower(&graph.device, &call).map_err(|it| graph.names.name_in(index, it))?;
            Ok((index, Node { plain, call }))
        });
        for (index, new) in lowered.collect::<Result<Vec<_>>>()? {
            let old = &graph.nodes[index];
            if !has_same_buffers(&old.call, &new.call) {
                graph.operands.take();
                graph.plan.take();
            }
            if graph.plan.get_mut().is_some_and(|plan| !plan.patch(index, old, &new)) {
                graph.plan.take();
            }
            graph.nodes[index] = new;
        }
        Ok(())
    }
}

fn has_same_buffers(old: &Call, new: &Call) -> bool {
    let place =
        |(operand, view): (usize, &View)| (operand, &raw const *view.allocation, view.range());
    old.buffers().map(place).eq(new.buffers().map(place))
}

impl<T> fmt::Debug for BufferSlot<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "BufferSlot({} uses)", self.uses.len())
    }
}

impl fmt::Debug for Rebinding<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Rebinding({:?})", self.graph)
    }
}
