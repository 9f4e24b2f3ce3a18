//! Bind group layouts and pipeline layouts, written by the program or derived from a shader.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use hal_runtime::{Error, Result};
use hal_wgsl::front::{BindingInfo, EntryInfo, Space};
use wgpu::custom::{BindGroupLayoutInterface, PipelineLayoutInterface};
use wgpu::{BindGroupLayoutEntry, BindingType, BufferBindingType, Features, Limits, ShaderStages};

use crate::context::Context;
use crate::error::require;
use crate::graphics::unsupported;
use crate::object::Object;

/// One binding of a group's layout.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Slot {
    pub(crate) binding: u32,
    pub(crate) ty: BufferBindingType,
    pub(crate) is_dynamic: bool,
    pub(crate) min_size: Option<u64>,
    pub(crate) visibility: ShaderStages,
}

impl Slot {
    fn new(entry: &BindGroupLayoutEntry) -> Result<Self> {
        let &BindGroupLayoutEntry { binding, visibility, ty, count } = entry;
        let BindingType::Buffer { ty, has_dynamic_offset, min_binding_size } = ty else {
            return Err(unsupported("textures, samplers or acceleration structures"));
        };
        if count.is_some() {
            return Err(Error::unsupported("the device lacks the feature BUFFER_BINDING_ARRAY"));
        }
        require!(ShaderStages::all().contains(visibility), "{visibility:?} names no stages");
        let min_size = min_binding_size.map(u64::from);
        Ok(Self { binding, ty, is_dynamic: has_dynamic_offset, min_size, visibility })
    }

    /// What a shader's variable asks for.
    pub(crate) fn of_variable(binding: u32, variable: &BindingInfo) -> Self {
        let ty = match variable.space {
            Space::Uniform => BufferBindingType::Uniform,
            _ => BufferBindingType::Storage { read_only: !variable.is_writable },
        };
        let min_size = u64::from(variable.fixed_size) + u64::from(variable.stride.unwrap_or(0));
        let visibility = ShaderStages::COMPUTE;
        Self { binding, ty, is_dynamic: false, min_size: Some(min_size), visibility }
    }

    pub(crate) fn is_uniform(&self) -> bool {
        self.ty == BufferBindingType::Uniform
    }

    pub(crate) fn is_writable(&self) -> bool {
        self.ty == BufferBindingType::Storage { read_only: false }
    }

    pub(crate) fn check_offset(&self, offset: u64, limits: &Limits) -> Result<()> {
        let alignment = match self.is_uniform() {
            true => limits.min_uniform_buffer_offset_alignment,
            false => limits.min_storage_buffer_offset_alignment,
        };
        require!(
            offset.is_multiple_of(alignment.into()),
            "the offset {offset} of binding {} is no multiple of the alignment {alignment}",
            self.binding
        );
        Ok(())
    }
}

/// A bind group fits a pipeline if their layouts are equal.
#[derive(Default, PartialEq, Eq)]
pub(crate) struct GroupLayout {
    /// In the order of their bindings.
    pub(crate) slots: Vec<Slot>,
    /// A derived layout has its pipeline's number here, so that it fits no other.
    derived_for: Option<u64>,
}

impl GroupLayout {
    pub(crate) fn new(context: &Context, entries: &[BindGroupLayoutEntry]) -> Result<Self> {
        let slots = entries.iter().map(Slot::new).collect::<Result<_>>()?;
        Self::of_slots(context.limits(), slots, None)
    }

    fn of_slots(limits: &Limits, mut slots: Vec<Slot>, derived_for: Option<u64>) -> Result<Self> {
        slots.sort_by_key(|slot| slot.binding);
        for pair in slots.windows(2) {
            require!(pair[0].binding != pair[1].binding, "binding {} is repeated", pair[0].binding);
        }
        if let Some(last) = slots.last() {
            let (count, most) = (last.binding as usize + 1, limits.max_bindings_per_bind_group);
            check_limit(count, "max_bindings_per_bind_group", most)?;
        }
        check_counts(limits, slots.iter())?;
        Ok(Self { slots, derived_for })
    }

    pub(crate) fn position(&self, binding: u32) -> Option<usize> {
        self.slots.binary_search_by_key(&binding, |slot| slot.binding).ok()
    }
}

pub(crate) struct PipelineLayout {
    /// A group that the pipeline lacks has no slots.
    pub(crate) groups: Vec<Arc<GroupLayout>>,
    pub(crate) immediate_size: u32,
}

impl PipelineLayout {
    pub(crate) fn explicit(
        context: &Context,
        desc: &wgpu::PipelineLayoutDescriptor<'_>,
    ) -> Result<Self> {
        let groups = desc.bind_group_layouts.iter().map(|layout| match layout {
            Some(layout) => context.get::<GroupLayout>(layout.as_custom()).cloned(),
            None => Ok(Arc::default()),
        });
        let groups = groups.collect::<Result<Vec<_>>>()?;
        let is_derived = groups.iter().any(|group| group.derived_for.is_some());
        require!(!is_derived, "a derived bind group layout fits only its own pipeline");
        Self::new(context, groups, desc.immediate_size)
    }

    /// As in wgpu, it has the bindings that the entry point uses, and the immediates of its module.
    pub(crate) fn derived(context: &Context, entry: &EntryInfo) -> Result<Self> {
        static PIPELINES: AtomicU64 = AtomicU64::new(0);
        let pipeline = Some(PIPELINES.fetch_add(1, Ordering::Relaxed));
        let (mut slots, mut immediate_size) = (BTreeMap::<_, Vec<_>>::new(), 0);
        let unused = entry.unused_bindings().filter(|it| it.space == Space::Immediate);
        for variable in entry.bindings.iter().chain(unused) {
            match variable.place {
                Some((group, binding)) => {
                    slots.entry(group).or_default().push(Slot::of_variable(binding, variable));
                }
                None => {
                    immediate_size = immediate_size.max(variable.fixed_size.next_multiple_of(4))
                }
            }
        }
        let (limits, mut groups) = (context.limits(), Vec::new());
        for (group, slots) in slots {
            check_limit(group as usize + 1, "max_bind_groups", limits.max_bind_groups)?;
            groups.resize_with(group as usize, Arc::default);
            groups.push(Arc::new(GroupLayout::of_slots(limits, slots, pipeline)?));
        }
        Self::new(context, groups, immediate_size)
    }

    fn new(context: &Context, groups: Vec<Arc<GroupLayout>>, immediate_size: u32) -> Result<Self> {
        let limits = context.limits();
        check_limit(groups.len(), "max_bind_groups", limits.max_bind_groups)?;
        check_counts(limits, groups.iter().flat_map(|group| &group.slots))?;
        if immediate_size > 0 {
            context.require_features(Features::IMMEDIATES)?;
        }
        check_limit(immediate_size as usize, "max_immediate_size", limits.max_immediate_size)?;
        require!(immediate_size.is_multiple_of(4), "the immediate size is no multiple of 4");
        Ok(Self { groups, immediate_size })
    }
}

pub(crate) fn check_limit(needed: usize, name: &str, limit: u32) -> Result<()> {
    require!(needed <= limit as usize, "it needs {name} to be {needed}, and that is {limit}");
    Ok(())
}

fn check_counts<'a>(limits: &Limits, slots: impl Iterator<Item = &'a Slot> + Clone) -> Result<()> {
    macro_rules! check {
        ($limit:ident, $counts:expr) => {{
            let counts: fn(&Slot) -> bool = $counts;
            let count = slots.clone().filter(|slot| counts(slot)).count();
            check_limit(count, stringify!($limit), limits.$limit)
        }};
    }
    fn is_visible(slot: &Slot) -> bool {
        slot.visibility.contains(ShaderStages::COMPUTE)
    }
    check!(max_storage_buffers_per_shader_stage, |it| is_visible(it) && !it.is_uniform())?;
    check!(max_uniform_buffers_per_shader_stage, |it| is_visible(it) && it.is_uniform())?;
    check!(max_buffers_and_acceleration_structures_per_shader_stage, is_visible)?;
    check!(max_dynamic_storage_buffers_per_pipeline_layout, |it| it.is_dynamic
        && !it.is_uniform())?;
    check!(max_dynamic_uniform_buffers_per_pipeline_layout, |it| it.is_dynamic && it.is_uniform())
}

impl BindGroupLayoutInterface for Object<GroupLayout> {}
impl PipelineLayoutInterface for Object<PipelineLayout> {}
