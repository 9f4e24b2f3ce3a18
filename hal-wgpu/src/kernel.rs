//! A kernel and its pipelines.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use hal_core::backend::{AccessSite, Kernel, LaunchShape};
use hal_core::{Error, ErrorKind, Result, Signature, SlowPath};
use hal_wgsl::analysis::NeededChecks;
use hal_wgsl::front::for_naga::{Resolved, footprint, needed_checks, resolve, unbuildable};
use hal_wgsl::front::{Entry, compiling};
use parking_lot::Mutex;

use crate::context::Context;
use crate::lavapipe;
use crate::memory::Identity;
use crate::pacing::KernelCost;
use crate::pipeline::Pipeline;
use crate::wgsl::{KernelInterface, Passing, Variant, confine, shared_memory_of};

/// The pipelines that a kernel keeps. The oldest makes way for a new one.
const MAX_PIPELINES: usize = 64;
/// WGSL has no empty array, and counts shared memory in units of this size.
const MIN_SHARED: u32 = 16;

/// A kernel, with a pipeline for each [`Variant`] that it was launched as.
pub(crate) struct WgpuKernel {
    pub(crate) identity: Identity,
    entry: Entry,
    pub(crate) interface: KernelInterface,
    pub(crate) passing: Passing,
    pub(crate) cost: Arc<KernelCost>,
    /// It is standard WGSL, so no launch may wait for a compiler.
    is_standard: bool,
    has_sized_shared_memory: bool,
    max_shared: u32,
    pipelines: Mutex<VecDeque<(Variant, Arc<Pipeline>)>>,
    pub(crate) context: Arc<Context>,
}

impl Kernel for WgpuKernel {
    fn max_shared_bytes(&self) -> Option<usize> {
        Some(self.max_shared as usize)
    }

    fn fixed_group_size(&self) -> Option<[u32; 3]> {
        self.entry.fixed_group_size()
    }

    fn access_site(&self, site: u32) -> Option<AccessSite> {
        self.entry.access_site(site)
    }

    fn prepare(&self, shape: &LaunchShape) -> Result<()> {
        let slots = self.interface.slots.iter().enumerate();
        let paired = slots.filter(|(_, slot)| slot.in_place_of.is_some());
        let in_place = paired.filter(|(_, slot)| shape.in_place.contains(&slot.buffer));
        let variant = Variant {
            group_size: shape.group_size,
            shared_bytes: self.shared_bytes_for(shape.shared_bytes as u32),
            in_place: in_place.map(|(index, _)| 1 << index).sum(),
        };
        self.known(&variant).map_or_else(|| self.add(&variant), Ok).map(drop)
    }
}

/// The variant that is built when the kernel loads.
pub(crate) fn usual_variant(entry: &Entry, signature: &Signature) -> hal_wgsl::front::Variant {
    let group_size = entry.fixed_group_size().or(signature.fixed_group_size());
    hal_wgsl::front::Variant {
        group_size: group_size.unwrap_or([64, 1, 1]),
        shared_bytes: MIN_SHARED,
    }
}

impl WgpuKernel {
    /// It must run within [`compiling`].
    pub(crate) fn new(
        context: &Arc<Context>,
        entry: Entry,
        signature: &Signature,
        is_standard: bool,
    ) -> Result<Self> {
        let (footprint, usual) = (footprint(&entry), usual_variant(&entry, signature));
        if context.is_lavapipe {
            lavapipe::check_kernel(&footprint).map_err(|error| entry.locate(error))?;
        }
        if is_standard {
            check_group_size(usual.group_size, &context.limits).map_err(|it| entry.locate(it))?;
        }
        let resolved = resolve(&entry, usual)?;
        let interface =
            KernelInterface::new(&entry, &resolved, signature).map_err(|it| entry.locate(it))?;
        let passing = Passing {
            is_immediate: interface.block.is_plain
                && context.features.contains(wgpu::Features::IMMEDIATES)
                && interface.block.size <= context.limits.max_immediate_size as usize,
            checks_loops: context.is_lavapipe && footprint.has_loop,
        };
        // Building now reports the driver's objections at load time, and spares launches the wait.
        let (checks, mut pipelines) = (needed_checks(&entry, &resolved), VecDeque::new());
        for in_place in likely_in_place_masks(&interface) {
            let variant =
                Variant { group_size: usual.group_size, shared_bytes: MIN_SHARED, in_place };
            let pipeline = build(context, (&resolved, &checks), &interface, &variant, passing);
            let pipeline = pipeline.map_err(|error| match error.kind() {
                // The dialect has always given `Compile` here.
                ErrorKind::TooLarge if !is_standard => entry.locate(unbuildable(error.message())),
                ErrorKind::Compile | ErrorKind::TooLarge => entry.locate(error),
                _ => error.context(format_args!("kernel `{}`", signature.name())),
            })?;
            pipelines.push_front((variant, pipeline));
        }
        let used = shared_memory_of(&resolved.module);
        let limit = u64::from(context.limits.max_compute_workgroup_storage_size);
        Ok(Self {
            identity: Identity::new(),
            has_sized_shared_memory: entry.has_sized_shared_memory(),
            entry,
            interface,
            passing,
            cost: Arc::new(KernelCost::of(&footprint)),
            is_standard,
            max_shared: (limit + u64::from(MIN_SHARED)).saturating_sub(used).min(limit) as u32,
            pipelines: Mutex::new(pipelines),
            context: Arc::clone(context),
        })
    }

    /// Whether a launch may have just these outputs in place. If not, it must copy their inputs.
    #[inline]
    pub(crate) fn allows_in_place(&self, mask: u32) -> bool {
        !self.is_standard
            || mask.count_ones() < 2
            || mask == in_place_bits(&self.interface).sum()
            || self.pipelines.lock().iter().any(|(prepared, _)| prepared.in_place == mask)
    }

    /// The `SHARED_BYTES` for a launch. Rounding up spares a pipeline for every size. Large sizes
    /// grow by less than a quarter, because shared memory limits how many groups run at once.
    #[inline]
    pub(crate) fn shared_bytes_for(&self, asked: u32) -> u32 {
        let asked = if self.has_sized_shared_memory { asked } else { 0 };
        let power = asked.next_power_of_two();
        let step = power.min(1024).max(power / 8);
        asked.next_multiple_of(step).min(self.max_shared).max(asked).max(MIN_SHARED)
    }

    pub(crate) fn pipeline(&self, variant: &Variant) -> Result<Arc<Pipeline>> {
        if let Some(pipeline) = self.known(variant) {
            return Ok(pipeline);
        }
        let (name, size) = (&self.interface.name, variant.group_size);
        let what = format_args!("kernel `{name}` for groups of {size:?}");
        self.context.accounts().report_slow_path(SlowPath::LateCompilation, what)?;
        self.add(variant)
    }

    fn known(&self, variant: &Variant) -> Option<Arc<Pipeline>> {
        let pipelines = self.pipelines.lock();
        pipelines.iter().find(|(known, _)| known == variant).map(|(_, it)| Arc::clone(it))
    }

    /// Two streams may build the same variant, but none waits for another's compiler.
    fn add(&self, variant: &Variant) -> Result<Arc<Pipeline>> {
        let Self { context, entry, interface, .. } = self;
        let Variant { group_size, shared_bytes, .. } = *variant;
        tracing::debug!(kernel = &*interface.name, ?variant, "building a pipeline for a launch");
        let pipeline = compiling(entry.source_size(), || {
            let resolved = resolve(entry, hal_wgsl::front::Variant { group_size, shared_bytes })?;
            let checks = needed_checks(entry, &resolved);
            build(context, (&resolved, &checks), interface, variant, self.passing)
        })?;
        let mut pipelines = self.pipelines.lock();
        pipelines.push_front((*variant, Arc::clone(&pipeline)));
        let evicted = (pipelines.len() > MAX_PIPELINES).then(|| pipelines.pop_back());
        // A pipeline's drop calls the driver, which must not happen under the lock.
        drop((pipelines, evicted));
        Ok(pipeline)
    }
}

/// wgpu would refuse it too, but with no figures that a program can read.
fn check_group_size([x, y, z]: [u32; 3], limits: &wgpu::Limits) -> Result<()> {
    let items = u64::from(x).saturating_mul(y.into()).saturating_mul(z.into());
    let figures = [
        ("the number of items in a group", items, limits.max_compute_invocations_per_workgroup),
        ("a group's size on x", x.into(), limits.max_compute_workgroup_size_x),
        ("a group's size on y", y.into(), limits.max_compute_workgroup_size_y),
        ("a group's size on z", z.into(), limits.max_compute_workgroup_size_z),
    ];
    match figures.into_iter().find(|&(_, found, limit)| found > limit.into()) {
        Some((what, found, limit)) => Err(Error::too_large(what, found, limit.into())),
        None => Ok(()),
    }
}

fn in_place_bits(interface: &KernelInterface) -> impl Iterator<Item = u32> {
    let slots = interface.slots.iter().enumerate();
    slots.filter(|(_, slot)| slot.in_place_of.is_some()).map(|(index, _)| 1 << index)
}

/// No output in place, each one alone, and all of them.
fn likely_in_place_masks(interface: &KernelInterface) -> BTreeSet<u32> {
    in_place_bits(interface).chain([0, in_place_bits(interface).sum()]).collect()
}

fn build(
    context: &Context,
    (kernel, checks): (&Resolved, &NeededChecks),
    interface: &KernelInterface,
    variant: &Variant,
    passing: Passing,
) -> Result<Arc<Pipeline>> {
    let used = shared_memory_of(&kernel.module);
    let limit = context.limits.max_compute_workgroup_storage_size.into();
    if used > limit {
        return Err(Error::too_large("the shared memory of a group", used, limit));
    }
    let module = confine(kernel, checks, interface, variant, passing)?;
    Pipeline::new(context, module, interface, passing).map(Arc::new)
}
