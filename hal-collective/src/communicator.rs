//! What a program does with a communicator.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use hal_core::{Buffer, DeviceHandle, Error, Result, StreamHandle};
use parking_lot::Mutex;

use crate::call::Call;
use crate::link::Link;
use crate::meeting::Members;
use crate::plan::{Plan, Planner, by_peer};
use crate::queue::queue;
use crate::staging::Staging;
use crate::turns::{self, Turn, Turns};
use crate::{DataType, LocalProvider, Message, Number, Operation, Provider, Reduction};

/// One rank of a group, with its device. Clones are the same rank.
///
/// Each call is queued on a stream of that device, and is ordered like any command that reads its
/// input and writes its output. The buffers may be any kind of memory.
///
/// Ranks match their calls by counting them, so all must make them in the same order. A call counts
/// even if it is refused or its input has failed, and then fails the results of the other ranks.
#[derive(Clone)]
pub struct Communicator(Arc<Inner>);

struct Inner {
    device: DeviceHandle,
    link: Arc<Link>,
    turns: Arc<Turns>,
    settings: Mutex<Settings>,
    staging: Mutex<Staging>,
}

#[derive(Clone, Copy)]
struct Settings {
    timeout: Duration,
    chunk_size: usize,
}

/// # Making one
impl Communicator {
    /// Joins `device` to the ranks that `provider` reaches.
    pub fn new(device: &DeviceHandle, provider: impl Provider) -> Result<Self> {
        let turns = match provider.device_id() {
            None => Arc::default(),
            Some(id) if id == device.info().id() => turns::SHARED.get(id),
            Some(id) => {
                return Err(Error::invalid(format!("the provider is on {id}, not {device:?}")));
            }
        };
        let link = Arc::new(Link::new(Box::new(provider))?);
        let settings =
            Mutex::new(Settings { timeout: Duration::from_secs(600), chunk_size: 4 << 20 });
        let (device, staging) = (device.clone(), Mutex::default());
        Ok(Self(Arc::new(Inner { device, link, turns, settings, staging })))
    }

    /// A rank for each device, all in this process. A device may come more than once, but each rank
    /// needs streams of its own.
    pub fn local(devices: &[DeviceHandle]) -> Result<Vec<Self>> {
        let providers = LocalProvider::group(devices.len());
        devices
            .iter()
            .zip(providers)
            .map(|(device, provider)| Self::new(device, provider))
            .collect()
    }

    /// This rank's number, from 0.
    pub fn rank(&self) -> usize {
        self.0.link.rank
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.0.link.size
    }

    /// This rank's device.
    pub fn device(&self) -> &DeviceHandle {
        &self.0.device
    }

    /// Whether the provider runs that operation on the device. If not, its data goes through the
    /// host. Messages travel as [`DataType::U8`].
    pub fn is_offloaded(&self, operation: Operation, data_type: DataType) -> bool {
        self.0.link.provider.offloads(operation, data_type)
    }

    /// Sets how long each later call waits for the other ranks, once this one is ready for it. The
    /// default is 10 minutes.
    ///
    /// After that the call fails with [`Timeout`](hal_core::ErrorKind::Timeout) and lets go of its
    /// buffers. The communicator is then broken, and refuses all calls.
    pub fn set_timeout(&self, timeout: Duration) {
        self.0.settings.lock().timeout = timeout;
    }

    /// Sets how many bytes later calls move at a time, which bounds the communicator's own memory.
    /// All ranks must set the same. The default is 4 MiB.
    pub fn set_chunk_size(&self, bytes: usize) -> Result<()> {
        if !(1 << 10..=1 << 30).contains(&bytes) {
            return Err(Error::invalid(format!("a chunk has 1 KiB to 1 GiB, not {bytes} bytes")));
        }
        self.0.settings.lock().chunk_size = bytes;
        Ok(())
    }
}

/// # Collectives
///
/// A *block* is one rank's part of a buffer that has as many equal parts as there are ranks. An input
/// and an output may overlap only *in place*: they are the same view, or the smaller is this rank's
/// block of the larger.
impl Communicator {
    /// Gives every rank the reduction of all inputs, element by element. All get the same bits.
    pub fn all_reduce<T: Number>(
        &self,
        stream: &StreamHandle,
        input: &Buffer<T>,
        output: &Buffer<T>,
        reduction: Reduction,
    ) -> Result<()> {
        self.collective(stream, Operation::AllReduce(reduction), Some(input), Some(output))
    }

    /// Reduces the inputs, and gives rank `r` block `r` of the result.
    pub fn reduce_scatter<T: Number>(
        &self,
        stream: &StreamHandle,
        input: &Buffer<T>,
        output: &Buffer<T>,
        reduction: Reduction,
    ) -> Result<()> {
        self.collective(stream, Operation::ReduceScatter(reduction), Some(input), Some(output))
    }

    /// Puts the input of rank `r` in block `r` of every rank's output.
    pub fn all_gather<T: Number>(
        &self,
        stream: &StreamHandle,
        input: &Buffer<T>,
        output: &Buffer<T>,
    ) -> Result<()> {
        self.collective(stream, Operation::AllGather, Some(input), Some(output))
    }

    /// Copies the buffer of rank `root` to those of all others.
    pub fn broadcast<T: Number>(
        &self,
        stream: &StreamHandle,
        buffer: &Buffer<T>,
        root: usize,
    ) -> Result<()> {
        let (operation, is_root) = (Operation::Broadcast { root }, root == self.rank());
        self.collective(stream, operation, is_root.then_some(buffer), (!is_root).then_some(buffer))
    }

    /// Sends block `r` of the input to rank `r`, and puts what that sends in block `r` of the output.
    pub fn all_to_all<T: Number>(
        &self,
        stream: &StreamHandle,
        input: &Buffer<T>,
        output: &Buffer<T>,
    ) -> Result<()> {
        self.collective(stream, Operation::AllToAll, Some(input), Some(output))
    }

    /// Holds the stream until the work before every rank's barrier has ended.
    pub fn barrier(&self, stream: &StreamHandle) -> Result<()> {
        self.collective::<u8>(stream, Operation::Barrier, None, None)
    }

    fn collective<T: Number>(
        &self,
        stream: &StreamHandle,
        operation: Operation,
        input: Option<&Buffer<T>>,
        output: Option<&Buffer<T>>,
    ) -> Result<()> {
        let (input, output) = (input.map(Buffer::bytes), output.map(Buffer::bytes));
        self.submit(stream, vec![Members::All], &|planner| {
            let plan = planner.collective(operation, T::TYPE, input.clone(), output.clone());
            Ok(vec![plan.map_err(|error| error.context(operation))?])
        })
    }
}

/// # Messages
///
/// The calls of two ranks that involve each other pair up one to one. What one call sends, the other
/// must receive, in the same order and with the same lengths and types.
impl Communicator {
    /// Sends a buffer to rank `to`. The stream waits until that rank receives it.
    pub fn send<T: Number>(
        &self,
        stream: &StreamHandle,
        buffer: &Buffer<T>,
        to: usize,
    ) -> Result<()> {
        self.batch(stream, &[Message::send(buffer, to)])
    }

    /// Fills a buffer with what rank `from` sends.
    pub fn receive<T: Number>(
        &self,
        stream: &StreamHandle,
        buffer: &Buffer<T>,
        from: usize,
    ) -> Result<()> {
        self.batch(stream, &[Message::receive(buffer, from)])
    }

    /// Makes any number of sends and receives as one call. Ranks that each put their messages in one
    /// batch cannot deadlock, however they order sends, receives and peers.
    ///
    /// A rank may send to itself. A buffer that receives may overlap no other. If a message is bad,
    /// the error has its [index](Error::index).
    pub fn batch(&self, stream: &StreamHandle, messages: &[Message]) -> Result<()> {
        let pairs = by_peer(&self.0.link, messages);
        let meetings = pairs.iter().map(|(peer, _)| Members::Pair(*peer)).collect();
        self.submit(stream, meetings, &|planner| planner.batch(messages, &pairs))
    }
}

impl Communicator {
    /// Counts a call, and then queues the `meetings` that `plan` describes.
    fn submit(
        &self,
        stream: &StreamHandle,
        meetings: Vec<Members>,
        plan: &dyn Fn(&Planner<'_>) -> Result<Vec<Plan>>,
    ) -> Result<()> {
        let Inner { link, turns, settings, staging, .. } = &*self.0;
        let Settings { timeout, chunk_size } = *settings.lock();
        // A call that is not counted leaves this rank out of step.
        let (turn, _queueing) =
            Turn::take(turns, timeout).map_err(|error| link.fail_quietly(error))?;
        let call = Arc::new(Call::new(Arc::clone(link), turn, timeout, meetings));
        let plans = self.check(stream).and_then(|()| plan(&Planner { link, chunk_size }));
        let queued = plans.and_then(|plans| queue(stream, &mut staging.lock(), &call, plans));
        queued.inspect_err(|refusal| call.note_failure(refusal))
    }

    fn check(&self, stream: &StreamHandle) -> Result<()> {
        if stream.is_recording() {
            return Err(Error::unsupported("a graph cannot record a collective"));
        }
        if stream.device() != self.device() {
            let (given, own) = (stream.device(), self.device());
            return Err(Error::invalid(format!(
                "the stream is on {given:?}, and the rank on {own:?}"
            )));
        }
        self.0.link.check()
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (rank, size, name) = (self.rank(), self.size(), self.0.link.provider.name());
        write!(f, "Communicator({name}, rank {rank} of {size}, on {})", self.device().info().id())
    }
}
