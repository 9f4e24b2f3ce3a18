//! Checking a call's arguments, and turning them into meetings.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use hal_core::{Buffer, Error, ErrorKind, Result};

use crate::link::Link;
use crate::meeting::{Meeting, Shape};
use crate::providers::check_rank;
use crate::{DataType, Number, Operation};

/// An offloaded round has so many chunks, since its fixed cost is higher and its memory is not pinned.
const OFFLOADED_CHUNKS: usize = 16;

/// A send or a receive in a [batch](crate::Communicator::batch).
#[derive(Clone, Debug)]
pub struct Message {
    buffer: Buffer,
    data_type: DataType,
    peer: usize,
    is_send: bool,
}

impl Message {
    /// Sends the buffer to rank `to`.
    pub fn send<T: Number>(buffer: &Buffer<T>, to: usize) -> Self {
        Self { buffer: buffer.bytes(), data_type: T::TYPE, peer: to, is_send: true }
    }

    /// Fills the buffer with what rank `from` sends.
    pub fn receive<T: Number>(buffer: &Buffer<T>, from: usize) -> Self {
        Self { is_send: false, ..Self::send(buffer, from) }
    }

    fn elements(&self) -> Elements {
        Elements(self.buffer.size(), self.data_type)
    }
}

/// So many bytes, shown as a number of elements.
#[derive(PartialEq)]
struct Elements(usize, DataType);

impl fmt::Display for Elements {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.0 / self.1.size(), self.1)
    }
}

/// A meeting with its buffers, which queued steps do not keep.
pub(crate) struct Plan {
    pub(crate) meeting: Meeting,
    pub(crate) inputs: Vec<Buffer>,
    pub(crate) outputs: Vec<Buffer>,
    /// Whether the input overlaps the output, so that both must go through chunks.
    pub(crate) overlaps: bool,
}

pub(crate) fn is_out_of_reach(buffer: &Buffer) -> bool {
    !buffer.is_empty() && buffer.segment().is_some_and(|(segment, _)| segment.host_ptr().is_none())
}

/// The positions of a batch's messages by peer, in the order in which the peers are met.
///
/// Both ranks of a pair give it the same key, and no rank has a key twice. The waiting pair with the
/// least key can therefore always meet, and pairs with one key meet at the same time.
pub(crate) fn by_peer(link: &Link, messages: &[Message]) -> Vec<(usize, Vec<usize>)> {
    let mut pairs = BTreeMap::<usize, Vec<usize>>::new();
    for (index, message) in messages.iter().enumerate().filter(|(_, it)| it.peer < link.size) {
        pairs.entry(message.peer ^ link.rank).or_default().push(index);
    }
    pairs.into_iter().map(|(key, indices)| (key ^ link.rank, indices)).collect()
}

pub(crate) struct Planner<'a> {
    pub(crate) link: &'a Link,
    pub(crate) chunk_size: usize,
}

impl Planner<'_> {
    pub(crate) fn collective(
        &self,
        operation: Operation,
        data_type: DataType,
        mut input: Option<Buffer>,
        output: Option<Buffer>,
    ) -> Result<Plan> {
        let Link { rank, size: ranks, .. } = *self.link;
        let (input_blocks, output_blocks) = match operation {
            Operation::ReduceScatter(_) => (ranks, 1),
            Operation::AllGather => (1, ranks),
            Operation::AllToAll => (ranks, ranks),
            Operation::Broadcast { root } => check_rank(root, ranks).map(|()| (1, 1))?,
            _ => (1, 1),
        };
        let size = input.as_ref().or(output.as_ref()).map_or(0, Buffer::size);
        let block_size = size / data_type.size() / input_blocks * data_type.size();
        if block_size * input_blocks != size {
            let given = Elements(size, data_type);
            return Err(Error::invalid(format!("{given} do not divide among {ranks} ranks")));
        }
        output.iter().try_for_each(check_writable)?;
        let mut overlaps = false;
        if let (Some(from), Some(to)) = (&input, &output) {
            let needed = block_size.saturating_mul(output_blocks);
            if to.size() != needed {
                let [given, needed] = [to.size(), needed].map(|size| Elements(size, data_type));
                let message = format!("the output has {given}, and needs {needed}");
                return Err(Error::new(ErrorKind::OutOfBounds, message));
            }
            overlaps = from.overlaps(to);
            let (whole, part) = if from.size() < to.size() { (to, from) } else { (from, to) };
            let start = if whole.size() == part.size() { 0 } else { rank * block_size };
            if overlaps && !whole.slice(start..start + part.size())?.is_same_view(part) {
                return Err(Error::invalid("the input and the output overlap, but not in place"));
            }
        }

        let is_offloaded = size > 0 && self.link.provider.offloads(operation, data_type);
        if matches!(operation, Operation::AllReduce(_)) && overlaps && !is_offloaded {
            overlaps = input.take_if(|input| !is_out_of_reach(input)).is_none();
        }
        let mut description = self.first_line();
        let _ = match operation {
            Operation::Barrier => write!(description, "{operation}"),
            _ => write!(description, "{operation} of {}", Elements(size, data_type)),
        };
        let shapes = |buffer: &Option<Buffer>, blocks| {
            Vec::from_iter(buffer.is_some().then_some(Shape { blocks, block_size }))
        };
        let meeting = Meeting {
            operation,
            data_type,
            description,
            is_offloaded,
            piece_size: self.piece_size(is_offloaded, input_blocks.max(output_blocks)),
            inputs: shapes(&input, input_blocks),
            outputs: shapes(&output, output_blocks),
        };
        let (inputs, outputs) = (Vec::from_iter(input), Vec::from_iter(output));
        Ok(Plan { meeting, inputs, outputs, overlaps })
    }

    /// `pairs` comes from [`by_peer`].
    pub(crate) fn batch(
        &self,
        messages: &[Message],
        pairs: &[(usize, Vec<usize>)],
    ) -> Result<Vec<Plan>> {
        for (index, Message { buffer, peer, is_send, .. }) in messages.iter().enumerate() {
            let writable = if *is_send { Ok(()) } else { check_writable(buffer) };
            check_rank(*peer, self.link.size)
                .and(writable)
                .map_err(|error| error.with_index(index))?;
        }
        check_disjoint(messages)?;
        let plan = |(peer, indices): &(usize, Vec<usize>)| {
            let (sends, receives): (Vec<_>, Vec<_>) =
                indices.iter().map(|&index| &messages[index]).partition(|message| message.is_send);
            self.pair(*peer, &sends, &receives)
        };
        pairs.iter().map(plan).collect()
    }

    fn pair(&self, peer: usize, sends: &[&Message], receives: &[&Message]) -> Result<Plan> {
        let rank = self.link.rank;
        let [sent, received] = [sends, receives].map(|list| list.iter().map(|it| it.elements()));
        if peer == rank && sent.ne(received) {
            return Err(Error::invalid("a rank's sends to itself must match its receives"));
        }
        // Both ranks write the same text, if each receives what the other sends.
        let mut directions = [(rank, peer, sends), (peer, rank, receives)];
        directions.sort_by_key(|direction| direction.0);
        let mut description = self.first_line();
        for (from, to, messages) in directions {
            for elements in messages.iter().map(|message| message.elements()) {
                let _ = writeln!(description, "a message of {elements} from rank {from} to {to}");
            }
        }
        let [inputs, outputs] = [sends, receives]
            .map(|list| list.iter().map(|message| message.buffer.clone()).collect::<Vec<_>>());
        let (operation, data_type) = (Operation::SendReceive { peer }, DataType::U8);
        let has_data = inputs.iter().chain(&outputs).any(|buffer| !buffer.is_empty());
        let is_offloaded =
            has_data && peer != rank && self.link.provider.offloads(operation, data_type);
        let shape = |buffer: &Buffer| Shape { blocks: 1, block_size: buffer.size() };
        let meeting = Meeting {
            operation,
            data_type,
            description,
            is_offloaded,
            piece_size: self.piece_size(is_offloaded, 1),
            inputs: inputs.iter().map(shape).collect(),
            outputs: outputs.iter().map(shape).collect(),
        };
        Ok(Plan { meeting, inputs, outputs, overlaps: false })
    }

    fn first_line(&self) -> String {
        format!("{} with chunks of {} bytes\n", self.link.provider.name(), self.chunk_size)
    }

    /// It holds whole elements of any type.
    fn piece_size(&self, is_offloaded: bool, blocks: usize) -> usize {
        let chunks = if is_offloaded { OFFLOADED_CHUNKS } else { 1 };
        (self.chunk_size.saturating_mul(chunks) / blocks / size_of::<u64>()).max(1)
            * size_of::<u64>()
    }
}

fn check_writable(output: &Buffer) -> Result<()> {
    if output.is_read_only() {
        return Err(Error::new(ErrorKind::ReadOnly, format!("{output:?} cannot be written")));
    }
    Ok(())
}

/// Fails if a buffer that receives overlaps another.
fn check_disjoint(messages: &[Message]) -> Result<()> {
    let buffer = |index: usize| &messages[index].buffer;
    // The host's addresses are one space, and each device has another.
    let space = |index| {
        let info = buffer(index).device().info();
        is_out_of_reach(buffer(index)).then_some((&info.backend, info.index))
    };
    let end = |index| (space(index), buffer(index).address() + buffer(index).size() as u64);
    let mut order: Vec<_> = (0..messages.len()).filter(|&at| !buffer(at).is_empty()).collect();
    order.sort_by_key(|&index| (space(index), buffer(index).address()));
    // Of the messages so far, the send and the receive that reach furthest.
    let mut furthest = [None; 2];
    for index in order {
        let is_send = messages[index].is_send;
        let mut rivals = furthest[..if is_send { 1 } else { 2 }].iter().flatten().copied();
        if let Some(other) = rivals.find(|&other| buffer(other).overlaps(buffer(index))) {
            let (first, last) = (index.min(other), index.max(other));
            let text = format!("message {last} overlaps message {first}, and one is a receive");
            return Err(Error::invalid(text).with_index(last));
        }
        let known = &mut furthest[usize::from(is_send)];
        *known = known.filter(|&other| end(other) > end(index)).or(Some(index));
    }
    Ok(())
}
