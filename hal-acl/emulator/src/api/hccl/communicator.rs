//! Making and destroying communicators, and the checks that every operation has.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::group::Group;
use super::*;
use crate::abi::{Address, Handle};
use crate::api::objects::Objects;
use crate::config::{CONFIG, Profile, is_310p};
use crate::locks::hold;
use crate::machine::{CURRENT_CONTEXT, Machine, lock, new_handle};
use crate::memory::Span;
use crate::pointers::{In, Out};
use crate::task::{Request, Ticket, Use};
use crate::worker::submit;

/// The default of `HCCL_BUFFSIZE`.
const RESERVED_BYTES: usize = 200 << 20;

pub(crate) type RootInfo = [u8; ROOT_INFO_BYTES];

#[derive(Clone)]
pub(in crate::api) struct Communicator {
    pub(super) group: Arc<Group>,
    pub(super) rank: usize,
    pub(super) size: usize,
    context: Handle,
    device: usize,
}

pub(in crate::api) static COMMUNICATORS: Objects<Communicator> = Objects::new("communicator");
/// The groups whose ranks have not all joined yet.
static FORMING: Mutex<BTreeMap<RootInfo, Arc<Group>>> = Mutex::new(BTreeMap::new());
/// Each device's latest operation, of any communicator, as its stream and position.
static LATEST: Mutex<BTreeMap<usize, (Handle, u64)>> = Mutex::new(BTreeMap::new());

pub(crate) fn root_info(out: Out<RootInfo>) -> Result {
    ensure!(!out.is_null(), E_PTR, "the root info is NULL");
    ensure!(CONFIG.profile != Profile::Ascend310B, E_NOT_SUPPORT, "a 310B has no HCCL");
    lock().current_device()?;
    // Every byte counts, so a caller that passes on only a part is caught.
    let number = new_handle().to_le_bytes();
    let info = std::array::from_fn(|index| number[index % number.len()] ^ (index as u8 | 1));
    hold(&FORMING).insert(info, Arc::default());
    out.set(info)
}

pub(crate) fn init(size: u32, info: In<RootInfo>, rank: u32, out: Out<Handle>) -> Result {
    ensure!(!info.is_null() && !out.is_null(), E_PTR, "a pointer is NULL");
    ensure!(rank < size, E_PARA, "there is no rank {rank} among {size}");
    let (size, rank, info) = (size as usize, rank as usize, info.get()?);
    let mut machine = lock();
    let (device, context) = (machine.current_device()?, CURRENT_CONTEXT.get());
    if is_310p() && (size > 1 || machine.devices[device].bytes_used > 0) {
        return Err(misuse(
            "a 310P needs a process of its own, and no allocation before this".into(),
        ));
    }
    let group = hold(&FORMING).get(info).cloned();
    let group =
        group.ok_or_else(|| misuse("the root info is used up, or is not this process's".into()))?;
    {
        let mut state = group.state();
        let is_taken = state.devices.iter().any(|(&other, &its)| other == rank || its == device);
        if is_taken || (!state.devices.is_empty() && state.size != size) {
            return Err(misuse(format!("rank {rank} of {size} on device {device} fits no others")));
        }
        machine
            .charge(device, RESERVED_BYTES)
            .map_err(|cause| failure!(E_OOM, "{}", cause.message))?;
        state.size = size;
        state.devices.insert(rank, device);
    }
    machine.announce();
    let is_whole = |_: &mut Machine| group.state().devices.len() == size;
    if !machine.wait_until(Some(CONFIG.hccl_connect_timeout), is_whole) {
        machine.devices[device].bytes_used -= RESERVED_BYTES;
        group.state().devices.remove(&rank);
        return Err(failure!(E_TIMEOUT, "some of the {size} ranks did not come"));
    }
    hold(&FORMING).remove(info);
    drop(machine);
    out.set(COMMUNICATORS.add(Communicator { group, rank, size, context, device }))
}

pub(crate) fn destroy(handle: Handle) -> Result {
    let Communicator { group, rank, device, .. } = Communicator::get(handle)?;
    COMMUNICATORS.remove(handle)?;
    let mut machine = lock();
    machine.devices[device].bytes_used -= RESERVED_BYTES;
    if group.state().latest.get(&rank).is_some_and(|task| is_pending(&machine, *task)) {
        violation!(ReleaseUnderPendingWork, "a communicator was destroyed under its operation");
    }
    Ok(())
}

pub(crate) fn rank(handle: Handle, out: Out<u32>) -> Result {
    ensure!(!out.is_null(), E_PTR, "the result is NULL");
    out.set(Communicator::get(handle)?.rank as u32)
}

pub(crate) fn size(handle: Handle, out: Out<u32>) -> Result {
    ensure!(!out.is_null(), E_PTR, "the result is NULL");
    out.set(Communicator::get(handle)?.size as u32)
}

fn is_pending(machine: &Machine, (stream, position): (Handle, u64)) -> bool {
    let oldest = machine.streams.get(&stream).and_then(|stream| stream.queue.front());
    oldest.is_some_and(|task| task.position <= position)
}

/// So many elements of that size at an address.
pub(super) fn operand(start: Address, count: u64, element: usize) -> Result<Span> {
    ensure!(start != 0, E_PTR, "a buffer is NULL");
    Ok(Span::new(start, (count as usize).saturating_mul(element)))
}

impl Communicator {
    pub(super) fn get(handle: Handle) -> Result<Self> {
        ensure!(handle != 0, E_PTR, "the communicator is NULL");
        COMMUNICATORS.get(handle)
    }

    pub(super) fn check_rank(&self, rank: u32) -> Result<usize> {
        ensure!((rank as usize) < self.size, E_PARA, "there is no rank {rank} among {}", self.size);
        Ok(rank as usize)
    }

    /// Queues an operation, which `job` runs.
    pub(super) fn submit(
        &self,
        label: &'static str,
        stream: Handle,
        mut uses: Vec<(Span, Use)>,
        job: impl Fn(&Self, &Ticket) -> Result + Send + Sync + 'static,
    ) -> Result {
        ensure!(stream != 0, E_PTR, "the stream is NULL");
        let mut machine = lock();
        if machine.current_context()?.0 != self.context {
            return Err(misuse(format!(
                "{label} is called in another context than its communicator's"
            )));
        }
        let stream = machine.own_stream(stream)?;
        ensure!(
            machine.graph_of(stream).is_none(),
            E_NOT_SUPPORT,
            "capturing HCCL is not emulated"
        );
        uses.retain(|(span, _)| span.size > 0);
        for (index, &(span, how)) in uses.iter().enumerate() {
            let place = machine
                .space
                .classify(span)
                .map_err(|why| Violation::OutOfRange.refuse(E_PARA, why))?;
            if place.device() != Some(self.device) {
                return Err(misuse(format!("{span} are not memory of device {}", self.device)));
            }
            let conflicts = |&(other, its): &(Span, Use)| {
                other.overlaps(span) && [how, its].contains(&Use::Write)
            };
            if uses[..index].iter().any(conflicts) {
                return Err(misuse(format!("{label} is not promised to work in place")));
            }
        }
        let earlier = hold(&LATEST).get(&self.device).copied();
        if earlier.is_some_and(|task| task.0 != stream && is_pending(&machine, task)) {
            violation!(CollectiveMisuse, "{label} may overlap an operation on another stream");
        }
        let own = self.clone();
        let request = Request::run(label, uses, move |ticket| job(&own, ticket));
        let task = (stream, submit(&mut machine, stream, request)?);
        hold(&LATEST).insert(self.device, task);
        self.group.state().latest.insert(self.rank, task);
        machine.announce();
        Ok(())
    }
}
