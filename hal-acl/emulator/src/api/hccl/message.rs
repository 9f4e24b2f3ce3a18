//! Sends and receives. A send holds its stream until it has been received.

use std::sync::Arc;

use super::communicator::{Communicator, operand};
use super::group::{Channel, Parcel};
use super::number::element_size;
use super::*;
use crate::abi::{Address, Handle};
use crate::access::Engine;
use crate::config::is_310p;
use crate::machine::lock;
use crate::memory::Span;
use crate::task::{Ticket, Use};

pub(crate) const SEND: u32 = 0;
pub(crate) const RECV: u32 = 1;

/// An `HcclSendRecvItem`.
#[repr(C)]
pub(crate) struct Item {
    pub(crate) direction: u32,
    pub(crate) buffer: Address,
    pub(crate) count: u64,
    pub(crate) data_type: u32,
    pub(crate) peer: u32,
}

struct Message {
    span: Span,
    peer: usize,
    call: String,
}

pub(crate) fn batch(items: &[Item], communicator: Handle, stream: Handle) -> Result {
    ensure!(!is_310p(), E_NOT_SUPPORT, "a 310P has no sends or receives");
    let own = Communicator::get(communicator)?;
    ensure!(!items.is_empty(), E_PARA, "there are no items");
    let (mut sends, mut receives, mut uses) = (Vec::new(), Vec::new(), Vec::new());
    for &Item { direction, buffer, count, data_type, peer } in items {
        let (span, peer) =
            (operand(buffer, count, element_size(data_type)?)?, own.check_rank(peer)?);
        ensure!(direction <= RECV && peer != own.rank, E_PARA, "a bad direction, or its own rank");
        let (list, how) =
            if direction == SEND { (&mut sends, Use::Read) } else { (&mut receives, Use::Write) };
        list.push(Message {
            span,
            peer,
            call: format!("a message of {count} of type {data_type}"),
        });
        uses.push((span, how));
    }
    own.submit("send or receive", stream, uses, move |own, ticket| {
        run(own, ticket, &sends, &receives)
    })
}

fn run(own: &Communicator, ticket: &Ticket, sends: &[Message], receives: &[Message]) -> Result {
    let Communicator { group, rank, .. } = own;
    let to = |message: &Message| (Channel::Messages, *rank, message.peer);
    for message in sends {
        let mut data = vec![0; message.span.size];
        Engine::Dma(ticket).read(message.span.start, &mut data)?;
        group.send(
            &lock(),
            to(message),
            Parcel { call: message.call.clone(), data: Arc::new(data) },
        );
    }
    let mut parcels: Vec<Option<Parcel>> = receives.iter().map(|_| None).collect();
    group.wait(&mut lock(), ticket, |machine| {
        for (message, parcel) in receives.iter().zip(&mut parcels).filter(|(_, it)| it.is_none()) {
            *parcel = group
                .take((Channel::Messages, message.peer, *rank))
                .inspect(|_| machine.announce());
        }
        parcels.iter().all(Option::is_some) && sends.iter().all(|it| group.is_delivered(to(it)))
    })?;
    receives.iter().zip(parcels.into_iter().flatten()).try_for_each(|(message, parcel)| {
        parcel.check(message.peer, *rank, &message.call)?;
        Engine::Dma(ticket).write(message.span.start, &parcel.data)
    })
}
