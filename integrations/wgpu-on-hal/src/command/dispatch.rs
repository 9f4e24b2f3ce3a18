//! From the state of a pass to a launch.

use std::sync::Arc;

use hal_runtime::{Arg, Error, Grid, KernelHandle, Result};

use crate::bind_group::{BindGroup, BufferRange};
use crate::context::Context;
use crate::error::require;
use crate::pipeline::{Param, Pipeline};

/// wgpu skips an indirect dispatch whose counts are too large, where the layer would fail the stream.
const COUNT_CHECK: &str = "
    @group(0) @binding(0) var<storage, read_write> checked: array<u32, 3>;
    @group(0) @binding(1) var<storage> asked: array<u32, 3>;
    @group(0) @binding(2) var<uniform> most: u32;

    @compute @workgroup_size(3)
    fn check_counts(@builtin(local_invocation_index) axis: u32) {
        checked[axis] = select(0u, asked[axis], asked[axis] <= most);
    }";

/// What a pass has set.
#[derive(Default)]
pub(super) struct Bindings {
    pipeline: Option<Arc<Pipeline>>,
    groups: Vec<Option<Arc<BindGroup>>>,
    immediates: Vec<u8>,
    has_set_immediates: bool,
}

pub(super) enum Groups {
    Direct([u32; 3]),
    Indirect(BufferRange),
}

pub(super) struct Dispatch {
    pipeline: Arc<Pipeline>,
    arguments: Vec<Argument>,
    immediates: Vec<u8>,
    groups: Groups,
}

struct Argument {
    bytes: BufferRange,
    /// It is an input that overlaps an output. The layer refuses that, so the kernel gets a copy.
    is_copied: bool,
}

impl Bindings {
    pub(super) fn set_pipeline(&mut self, pipeline: &Arc<Pipeline>) {
        let previous = self.pipeline.replace(Arc::clone(pipeline));
        // As in wgpu, another layout starts with zeros.
        if !previous.is_some_and(|it| Arc::ptr_eq(&it.layout, &pipeline.layout)) {
            self.immediates = vec![0; pipeline.layout.immediate_size as usize];
        }
    }

    pub(super) fn set_group(&mut self, index: usize, group: Option<Arc<BindGroup>>) {
        self.groups.resize(self.groups.len().max(index + 1), None);
        self.groups[index] = group;
    }

    pub(super) fn set_immediates(&mut self, offset: u32, data: &[u8]) -> Result<()> {
        self.pipeline()?;
        let (range, size) = (offset as usize..offset as usize + data.len(), self.immediates.len());
        require!((range.start | range.end).is_multiple_of(4), "{range:?} is not whole words");
        require!(range.end <= size, "{range:?} overruns the {size} immediate bytes of the layout");
        self.has_set_immediates = true;
        self.immediates[range].copy_from_slice(data);
        Ok(())
    }

    pub(super) fn dispatch(&self, groups: Groups) -> Result<Dispatch> {
        let pipeline = self.pipeline()?;
        self.check_usage(pipeline, &groups)?;
        let has_immediates = self.has_set_immediates || pipeline.immediate_size == 0;
        require!(has_immediates, "the immediate data has not been set");

        let mut arguments =
            pipeline.params.iter().map(|it| self.argument(it)).collect::<Result<Vec<_>>>()?;
        let variables = || pipeline.params.iter().map(|param| &param.variable).enumerate();
        for (output, written) in variables().filter(|(_, it)| it.is_written) {
            for (index, other) in variables().filter(|&(index, _)| index != output) {
                if arguments[index].bytes.overlaps(&arguments[output].bytes) {
                    let (first, second) = (&written.name, &other.name);
                    require!(!other.is_written, "`{first}` and `{second}` overlap and are written");
                    arguments[index].is_copied = true;
                }
            }
        }
        // A layout may leave out members that the kernel does not read.
        let mut immediates = self.immediates.clone();
        immediates.resize(pipeline.immediate_size, 0);
        Ok(Dispatch { pipeline: Arc::clone(pipeline), arguments, immediates, groups })
    }

    fn pipeline(&self) -> Result<&Arc<Pipeline>> {
        self.pipeline.as_ref().ok_or_else(|| Error::invalid("no pipeline is set"))
    }

    fn group(&self, index: usize) -> Result<&BindGroup> {
        let group = self.groups.get(index).and_then(Option::as_deref);
        group.ok_or_else(|| Error::invalid(format!("bind group {index} is not set")))
    }

    /// Checks that the groups fit the pipeline, and that no buffer is both writable and read-only.
    fn check_usage(&self, pipeline: &Pipeline, groups: &Groups) -> Result<()> {
        let mut uses = Vec::new();
        if let Groups::Indirect(counts) = groups {
            uses.push((&counts.buffer, false));
        }
        let layouts = pipeline.layout.groups.iter().enumerate();
        for (index, layout) in layouts.filter(|(_, layout)| !layout.slots.is_empty()) {
            let group = self.group(index)?;
            require!(group.layout == *layout, "bind group {index} was made for another layout");
            let slots = group.ranges.iter().zip(&layout.slots);
            uses.extend(slots.map(|(range, slot)| (&range.buffer, slot.is_writable())));
        }
        for (buffer, _) in uses.iter().filter(|(_, is_writable)| !is_writable) {
            let conflicts = uses.iter().any(|(it, writable)| *writable && Arc::ptr_eq(it, buffer));
            require!(!conflicts, "{buffer} is used both as writable storage and as read-only");
        }
        Ok(())
    }

    fn argument(&self, Param { group, slot, variable }: &Param) -> Result<Argument> {
        let mut bytes = self.group(*group)?.ranges[*slot].clone();
        let (fixed, stride) = (u64::from(variable.fixed_size), variable.stride.map(u64::from));
        let (name, size, least) = (&variable.name, bytes.size(), fixed + stride.unwrap_or(0));
        require!(size >= least, "`{name}` is given {size} bytes, and needs at least {least}");
        // The shader cannot see more than this, and the layer takes only whole elements.
        let tail = stride.map_or(0, |stride| (size - fixed) / stride * stride);
        bytes.range.end = bytes.range.start + fixed + tail;
        Ok(Argument { bytes, is_copied: false })
    }
}

impl Dispatch {
    pub(super) fn run(&self, context: &Context) -> Result<()> {
        let (stream, kernel) = (&context.stream, &self.pipeline.kernel);
        let views = self.arguments.iter().map(|Argument { bytes, is_copied }| {
            let view = bytes.buffer.view(stream, &bytes.range)?;
            if *is_copied { stream.duplicate(&view) } else { Ok(view) }
        });
        let views = views.collect::<Result<Vec<_>>>()?;
        let immediates = (!self.immediates.is_empty()).then(|| Arg::bytes(&self.immediates));
        let args: Vec<_> = views.iter().map(Arg::buffer).chain(immediates).collect();
        match &self.groups {
            Groups::Direct(counts) => {
                let [x, y, z] = counts.map(|count| count as usize);
                stream.launch(kernel, Grid::groups_3d(x, y, z), &args)
            }
            Groups::Indirect(counts) => {
                let asked = counts.buffer.view(stream, &counts.range)?;
                let checked = stream.alloc::<u32>(3)?;
                let most = context.limits().max_compute_workgroups_per_dimension;
                stream.launch(count_check(context)?, Grid::groups(1), (&checked, &asked, most))?;
                stream.launch_indirect(kernel, &checked, &args)
            }
        }
    }
}

fn count_check(context: &Context) -> Result<&KernelHandle> {
    if let Some(kernel) = context.count_check.get() {
        return Ok(kernel);
    }
    let source = hal_runtime::wgsl("check_counts.wgsl", COUNT_CHECK)?;
    let kernel = context.device.load(&source)?.kernel("check_counts")?;
    Ok(context.count_check.get_or_init(|| kernel))
}
