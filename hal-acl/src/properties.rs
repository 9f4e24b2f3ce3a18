//! What an open device says about itself.

use std::sync::Arc;

use hal_core::backend::Properties;
use hal_core::{DeviceInfo, DeviceKind, ErrorKind, FaultScope, Feature, Format, Result, Support};

use crate::call::{Api, MANAGED_PAGE};
use crate::memory::COPY_ALIGNMENT;
use crate::module::CUBE_BINARY;
use crate::owned::{Allocation, Context, Peers, Reserved};
use crate::product::{Product, can_capture, host_can_register, is_emulated};
use crate::sys::{ACL_DEVICE_INFO_AI_CORE_NUM, ACL_DEVICE_INFO_VECTOR_CORE_NUM};

pub(crate) const BACKEND: &str = "acl";

/// A step is seldom more than a wait, a task and an event. So a full stream stays well below
/// ACL's 2048 tasks, and several together below the 1023 events of a 310P.
const QUEUE_DEPTH: usize = 256;

/// A core writes its scalar stores back in whole lines of this size, over whatever others have
/// written to the line meanwhile.
const CACHE_LINE: usize = 64;

/// The facts about a device that only the backend needs.
#[derive(Clone, Copy)]
pub(crate) struct Hardware {
    pub(crate) product: Product,
    /// ACL's numbers for the lowest and the highest stream priority.
    pub(crate) priorities: Option<(i32, i32)>,
    /// The unit of virtual memory.
    pub(crate) granularity: Option<usize>,
    pub(crate) ai_cores: u16,
    pub(crate) vector_cores: u16,
}

impl Hardware {
    pub(crate) fn of(context: &Context, peers: &Arc<Peers>) -> Result<Self> {
        context.run(|api| {
            let cores = |which| {
                let count = u16::try_from(api.capability(context.device(), which).ok()?).ok()?;
                (count > 0).then_some(count)
            };
            // More blocks than cores only take turns.
            let ai_cores = cores(ACL_DEVICE_INFO_AI_CORE_NUM).unwrap_or(u16::MAX);
            let product = Product::of(&api.soc_name().unwrap_or_default());
            // CANN 8.5 gives a range for these products too, but its manual demands 0.
            let has_priorities = !(product.is_recent() && api.is_before_cann_9());
            Ok(Self {
                product,
                priorities: api.priority_range().ok().filter(|_| has_priorities),
                granularity: api
                    .granularity(context.device())
                    .ok()
                    .filter(|&unit| unit.is_power_of_two() && can_map(peers, unit)),
                ai_cores,
                vector_cores: cores(ACL_DEVICE_INFO_VECTOR_CORE_NUM).unwrap_or(ai_cores),
            })
        })
    }
}

pub(crate) fn identify(api: &Api, index: usize) -> DeviceInfo {
    let name = api.soc_name().unwrap_or_else(|| "Ascend NPU".into());
    let kind = if is_emulated(&name) { DeviceKind::Software } else { DeviceKind::Accelerator };
    let mut info = DeviceInfo::new(BACKEND, index, name, kind);
    info.memory = api.total_memory(index as u32);
    info.driver = api.version().ok();
    info
}

pub(crate) fn describe(context: &Arc<Context>, hardware: &Hardware) -> Result<Properties> {
    let (api, device, is_recent) = (context.api(), context.device(), hardware.product.is_recent());
    let (_, total_memory) = context.run(Api::memory_info)?;
    let mut properties = Properties::new(identify(api, device as usize));
    properties.formats = vec![Format::ASCEND_BINARY, CUBE_BINARY];

    let limits = &mut properties.limits;
    limits.max_allocation = total_memory;
    limits.max_binding = total_memory;
    limits.max_buffers = 32;
    limits.max_value_bytes = 1024;
    // Blocks loop over groups, so the only bound is that their number fits in a slot.
    limits.max_groups = [u32::MAX.into(), 65_535, 65_535];
    limits.max_group_size = [1024; 3];
    limits.max_group_items = 1024;
    limits.max_shared_bytes = 64 << 10;
    limits.queue_depth = QUEUE_DEPTH;

    let constraints = &mut properties.constraints;
    (constraints.granule, constraints.mapped_granule) = (CACHE_LINE, CACHE_LINE);
    constraints.copy_alignment = COPY_ALIGNMENT;
    constraints.pageable_copies = false;
    constraints.tail_padding = 32;
    // ACL's 32-bit fill excludes mapped memory, and may upload every byte from pinned memory.
    // CANN 8 takes 64 MiB from the heap for every fill, so there `hal-core` uploads the pattern.
    constraints.max_fill_pattern = if api.is_before_cann_9() { 0 } else { 1 };

    let registers = is_recent && api.has_registration() && host_can_register();
    let manages =
        hardware.product == Product::A2 && is_offered(Allocation::managed(context, MANAGED_PAGE));
    // While a stream is captured, ACL refuses to synchronise its context. An application that
    // shares the context would see its own calls fail.
    let captures = context.is_private() && api.has_capture() && can_capture(&properties.info.name);
    let mut others = (0..api.device_count()?.cast_signed()).filter(|other| *other != device);
    let capabilities = &mut properties.capabilities;
    capabilities.fault_scope = FaultScope::Device;
    capabilities.set(Feature::Constants, Support::Emulated);
    for (feature, is_native) in [
        (Feature::EventTiming, true),
        (Feature::StreamPriorities, hardware.priorities.is_some()),
        (Feature::TimedHostWait, true),
        (Feature::OperationTimeout, api.has_operation_timeout()),
        (Feature::HugePages, true),
        (Feature::GrowInPlace, hardware.granularity.is_some()),
        (Feature::PinnedMemory, true),
        (Feature::HostRegistration, registers),
        (Feature::ZeroCopyMapping, registers),
        (Feature::ManagedMemory, manages),
        (Feature::Prefetch, manages && api.has_prefetch() && api.keeps_number(device)),
        (Feature::PointerQuery, api.has_pointer_query()),
        (Feature::PitchedCopy, api.has_pitched_copy()),
        (Feature::BatchCopy, is_recent && api.has_batch_copy()),
        (Feature::PeerCopy, is_recent && others.any(|other| api.can_access_peer(device, other))),
        (Feature::DeviceVariables, api.has_globals()),
        (Feature::Graphs, captures),
        (Feature::LargeGrids, true),
        (Feature::F16, true),
        (Feature::Bf16, is_recent),
        (Feature::I64, true),
        // Older products saturate instead.
        (Feature::NonFiniteFloats, is_recent),
    ] {
        capabilities.set(feature, Support::native_if(is_native));
    }
    Ok(properties)
}

/// Judges a trial allocation. A kind of memory depends on the driver too, which refuses it with
/// various codes, and an allocator has no fallback once it is handed out.
fn is_offered<T>(trial: Result<T>) -> bool {
    trial.err().is_none_or(|error| error.kind() == ErrorKind::OutOfMemory)
}

fn can_map(peers: &Arc<Peers>, page: usize) -> bool {
    // SAFETY: the page is the whole of a new reservation.
    is_offered(Reserved::new(peers, page).and_then(|reserved| unsafe { reserved.map(0, page) }))
}
