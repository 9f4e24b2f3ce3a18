//! The operations of all ranks.

use std::sync::Arc;

use super::communicator::{Communicator, operand};
use super::group::{Channel, Parcel};
use super::number::{Combine, combiner, element_size};
use super::*;
use crate::abi::{Address, Handle};
use crate::access::Engine;
use crate::config::is_310p;
use crate::machine::lock;
use crate::memory::Span;
use crate::task::Use;

/// The parameters that the operations with data share.
pub(crate) struct Call {
    pub(crate) input: Address,
    pub(crate) output: Address,
    pub(crate) count: u64,
    pub(crate) data_type: u32,
    pub(crate) communicator: Handle,
    pub(crate) stream: Handle,
}

/// Each rank's input, in order.
type Inputs<'a> = &'a [Arc<Vec<u8>>];

/// The manual does not promise all ranks the same bits, so each starts with its own input.
pub(crate) fn all_reduce(call: Call, reduction: u32) -> Result {
    let (own, combine) = call.reduction(reduction)?;
    call.run("HcclAllReduce", reduction, &own, [1, 1], move |rank, inputs| {
        reduce(&combine, inputs[rank..].iter().chain(&inputs[..rank]).map(|input| &input[..]))
    })
}

pub(crate) fn reduce_scatter(call: Call, reduction: u32) -> Result {
    let (own, combine) = call.reduction(reduction)?;
    call.run("HcclReduceScatter", reduction, &own, [own.size, 1], move |rank, inputs| {
        reduce(&combine, blocks(rank, inputs).rev())
    })
}

pub(crate) fn all_gather(call: Call) -> Result {
    let own = Communicator::get(call.communicator)?;
    call.run("HcclAllGather", 0, &own, [1, own.size], |_, inputs| {
        inputs.iter().flat_map(|input| input.iter().copied()).collect()
    })
}

pub(crate) fn all_to_all(call: Call, received: (u64, u32)) -> Result {
    let own = Communicator::get(call.communicator)?;
    ensure!(received == (call.count, call.data_type), E_PARA, "the counts or the types differ");
    ensure!(call.input != call.output, E_PARA, "the buffers are the same");
    call.run("HcclAlltoAll", 0, &own, [own.size; 2], |rank, inputs| {
        blocks(rank, inputs).collect::<Vec<_>>().concat()
    })
}

pub(crate) fn broadcast(call: Call, root: u32) -> Result {
    ensure!(!is_310p(), E_NOT_SUPPORT, "a 310P has no broadcast");
    let own = Communicator::get(call.communicator)?;
    let is_root = own.check_rank(root)? == own.rank;
    let blocks = [is_root, !is_root].map(usize::from);
    call.run("HcclBroadcast", root, &own, blocks, move |_, inputs| inputs[root as usize].to_vec())
}

pub(crate) fn barrier(communicator: Handle, stream: Handle) -> Result {
    ensure!(!is_310p(), E_NOT_SUPPORT, "a 310P has no barrier");
    let (own, nothing) = (Communicator::get(communicator)?, Span::new(0, 0));
    meet(&own, "HcclBarrier", "HcclBarrier".into(), stream, [nothing; 2], |_, _| Vec::new())
}

/// Block `rank` of each input.
fn blocks(rank: usize, inputs: Inputs<'_>) -> impl DoubleEndedIterator<Item = &[u8]> {
    let size = inputs[0].len() / inputs.len();
    inputs.iter().map(move |input| &input[rank * size..][..size])
}

fn reduce<'a>(combine: &Combine, mut parts: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut results = parts.next().unwrap_or_default().to_vec();
    parts.for_each(|part| combine(&mut results, part));
    results
}

impl Call {
    fn reduction(&self, reduction: u32) -> Result<(Communicator, Combine)> {
        let (own, combine) =
            (Communicator::get(self.communicator)?, combiner(self.data_type, reduction)?);
        if !(self.input | self.output).is_multiple_of(element_size(self.data_type)?) {
            return Err(misuse("a buffer of a reduction is not aligned for its elements".into()));
        }
        Ok((own, combine))
    }

    /// `detail` is the reduction or the root. The input and the output have so many blocks.
    fn run(
        &self,
        name: &'static str,
        detail: u32,
        own: &Communicator,
        [input_blocks, output_blocks]: [usize; 2],
        compute: impl Fn(usize, Inputs<'_>) -> Vec<u8> + Send + Sync + 'static,
    ) -> Result {
        let Self { count, data_type, .. } = *self;
        let element = element_size(data_type)?;
        let input = operand(self.input, count, element * input_blocks)?;
        let output = operand(self.output, count, element * output_blocks)?;
        let call = format!("{name} ({detail}) of {count} of type {data_type}");
        meet(own, name, call, self.stream, [input, output], compute)
    }
}

/// Queues a task that gives every rank this one's input, and makes the output from all of them.
fn meet(
    own: &Communicator,
    name: &'static str,
    call: String,
    stream: Handle,
    [input, output]: [Span; 2],
    compute: impl Fn(usize, Inputs<'_>) -> Vec<u8> + Send + Sync + 'static,
) -> Result {
    own.submit(name, stream, vec![(input, Use::Read), (output, Use::Write)], move |own, ticket| {
        let (Communicator { group, rank, size, .. }, mut data) = (own, vec![0; input.size]);
        if input.size > 0 {
            Engine::Dma(ticket).read(input.start, &mut data)?;
        }
        let (parcel, mut machine) = (Parcel { call: call.clone(), data: Arc::new(data) }, lock());
        for peer in 0..*size {
            group.send(&machine, (Channel::Collectives, *rank, peer), parcel.clone());
        }
        let mut parcels = Vec::new();
        group.wait(&mut machine, ticket, |_| {
            while let Some(parcel) = group.take((Channel::Collectives, parcels.len(), *rank)) {
                parcels.push(parcel);
            }
            parcels.len() == *size
        })?;
        drop(machine);
        let checked = |(peer, parcel): (usize, Parcel)| {
            parcel.check(peer, *rank, &call).map(|()| parcel.data)
        };
        let inputs = parcels.into_iter().enumerate().map(checked).collect::<Result<Vec<_>>>()?;
        if output.size == 0 {
            return Ok(());
        }
        Engine::Dma(ticket).write(output.start, &compute(*rank, &inputs))
    })
}
