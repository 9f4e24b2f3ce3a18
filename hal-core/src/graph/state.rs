//! A finished graph.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::plan::{Node, Plan};
use super::temporaries::Temporaries;
use super::turnstile::Turnstile;
use crate::kernel::KernelHandle;
use crate::resource::{AllocationId, DeviceHandle};
use crate::schedule::GraphNames;

/// Launches, copies and fills that were checked once, for any stream of their device to
/// [replay](crate::StreamHandle::replay).
///
/// A graph keeps alive the buffers and kernels that it names, and can be dropped while replays are
/// running. Its commands are counted from 0, in the order of their calls. It prints as a list of
/// them, and [as DOT](Self::to_dot).
///
/// ```
/// # let device = hal_host::open()?;
/// let stream = device.stream()?;
/// let (x, y) = (stream.upload(&[1u32, 2])?, stream.zeros::<u32>(2)?);
///
/// let recorder = device.record_graph("swap")?;
/// let old_x = recorder.stream().duplicate(&x)?;
/// recorder.stream().copy(&y, &x)?;
/// recorder.stream().copy(&old_x, &y)?;
/// drop(old_x); // makes it a temporary
/// let graph = recorder.finish()?;
///
/// stream.replay(&graph)?;
/// assert_eq!(stream.download(&y)?, [1, 2]);
/// # Ok::<(), hal_core::Error>(())
/// ```
pub struct Graph {
    /// Made when a replay needs it, so that several rebindings in a row pay for only one.
    pub(super) plan: OnceLock<Plan>,
    pub(super) nodes: Vec<Node>,
    pub(super) temporaries: Temporaries,
    /// Every buffer operand, sorted by where its view starts. It is made for the first slot.
    pub(super) operands: OnceLock<Vec<OperandPlace>>,
    /// Its address also tells this graph's slots from another's.
    pub(super) names: Arc<GraphNames>,
    pub(super) turnstile: Turnstile,
    pub(super) device: DeviceHandle,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct OperandPlace {
    pub(super) start: (AllocationId, usize),
    pub(super) command: usize,
    pub(super) operand: usize,
}

impl Graph {
    pub(super) fn new(
        device: &DeviceHandle,
        label: &str,
        nodes: Vec<Node>,
        temporaries: Temporaries,
    ) -> Self {
        let commands = nodes.iter().map(|node| node.call.action.name()).collect();
        let names = Arc::new(GraphNames { label: label.to_owned(), commands });
        let plan = Plan::new(&nodes, &temporaries, &names).into();
        let (operands, turnstile) = Default::default();
        Self { plan, nodes, temporaries, operands, names, turnstile, device: device.clone() }
    }

    #[inline]
    pub(super) fn plan(&self) -> &Plan {
        self.plan.get_or_init(|| Plan::new(&self.nodes, &self.temporaries, &self.names))
    }

    /// The device whose streams can replay it.
    pub fn device(&self) -> &DeviceHandle {
        &self.device
    }

    /// The name in errors and traces.
    pub fn label(&self) -> &str {
        &self.names.label
    }

    /// The number of commands.
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Whether it has no commands.
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    /// The device memory that its temporaries take together.
    pub fn temporary_bytes(&self) -> usize {
        self.temporaries.blocks().map(|block| block.size).sum()
    }

    /// The indices of the commands that launch `kernel`, in order. The same kernel from another
    /// load of its source does not count.
    pub fn launches_of<'a>(&'a self, kernel: &'a KernelHandle) -> impl Iterator<Item = usize> + 'a {
        let kernels = self.nodes.iter().map(|node| node.call.action.kernel()).enumerate();
        kernels.filter_map(|(index, other)| other?.is_same(kernel).then_some(index))
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Graph({:?}, {} commands on {})",
            self.label(),
            self.len(),
            self.device.info().id()
        )
    }
}
