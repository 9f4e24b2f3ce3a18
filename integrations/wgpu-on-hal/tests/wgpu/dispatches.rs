//! Pipelines, and the ways in which a dispatch gets its arguments and its size.

use wgpu::*;

use crate::gpu::{INCREMENT, READ_ONLY, STORAGE, WRITABLE, entry, everywhere, on_ours, part};

#[test]
fn a_derived_layout_has_the_used_bindings_of_each_group() {
    everywhere(|gpu| {
        let text = "
            struct Rows { scale: u32, items: array<vec2u> }
            @group(0) @binding(0) var<storage, read_write> out: array<u32>;
            @group(0) @binding(1) var<storage> unused: array<u32>;
            @group(2) @binding(0) var<uniform> offset: u32;
            @group(2) @binding(1) var<storage> rows: Rows;
            @compute @workgroup_size(1) fn other() { out[0] = unused[0]; }
            @compute @workgroup_size(2, 2) fn main(@builtin(local_invocation_index) i: u32) {
                out[i] = offset + rows.scale * rows.items[i / 2][i % 2] + 1000 * arrayLength(&rows.items);
            }";
        let pipeline = gpu.pipeline_with(text, None, Some("main"), &[]);
        let (out, offset) = (gpu.buffer(16, STORAGE), gpu.upload(&[100u32], BufferUsages::UNIFORM));
        // The last word is half of an element, which does not count.
        let rows = gpu.upload(&[2u32, 0, 1, 2, 3, 4, 5], STORAGE);
        let inputs = [offset.as_entire_binding(), rows.as_entire_binding()];
        gpu.pass(|pass| {
            pass.set_bind_group(2, &gpu.group(&pipeline.get_bind_group_layout(2), &inputs), &[]);
            gpu.bind(pass, &pipeline, &[out.as_entire_binding()]);
            pass.dispatch_workgroups(1, 1, 1);
        });
        assert_eq!(gpu.download::<u32>(&out), [2102, 2104, 2106, 2108]);
    });
}

#[test]
fn dynamic_offsets_follow_the_order_of_the_bindings() {
    everywhere(|gpu| {
        let text = "
            @group(1) @binding(0) var<storage, read_write> out: u32;
            @group(1) @binding(2) var<uniform> amount: u32;
            @compute @workgroup_size(1) fn main() { out += amount; }";
        let entries = [
            entry(2, BufferBindingType::Uniform, true, 4),
            entry(0, WRITABLE, true, 0),
            entry(1, READ_ONLY, false, 0),
        ];
        // Equal layouts stand for each other.
        let layout = gpu.layout(&[None, Some(&gpu.group_layout(&entries))], 0);
        let pipeline = gpu.pipeline_with(text, Some(&layout), None, &[]);
        let amounts = gpu.upload(&Vec::from_iter(0..256u32), STORAGE | BufferUsages::UNIFORM);
        let out = gpu.buffer(516, STORAGE);
        let resources = [part(&out, 0, 4), amounts.as_entire_binding(), part(&amounts, 256, 4)];
        let group = gpu.group(&gpu.group_layout(&entries), &resources);
        gpu.pass(|pass| {
            pass.set_pipeline(&pipeline);
            for offsets in [[0, 512], [512, 0], [512, 256]] {
                pass.set_bind_group(1, &group, &offsets);
                pass.dispatch_workgroups(1, 1, 1);
            }
        });
        let out = gpu.download::<u32>(&out);
        assert_eq!([out[0], out[64], out[128]], [192, 0, 64 + 128]);
    });
}

#[test]
fn overrides_are_converted_to_their_types() {
    everywhere(|gpu| {
        let text = "
            @group(0) @binding(0) var<storage, read_write> out: array<f32>;
            override width: u32;
            @id(7) override shift: i32 = 0;
            override scale = 1.0;
            override negates = false;
            override elsewhere = 1u;
            @compute @workgroup_size(elsewhere) fn other() {}
            @compute @workgroup_size(width) fn main(@builtin(local_invocation_index) i: u32) {
                out[i] = f32(i32(i) + shift) * select(scale, -scale, negates);
            }";
        let constants =
            [("width", 3.9), ("7", -2.5), ("scale", 0.1), ("negates", 0.5), ("elsewhere", 2.0)];
        let (pipeline, out) = (
            gpu.pipeline_with(text, None, Some("main"), &constants),
            gpu.upload(&[9f32; 4], STORAGE),
        );
        gpu.dispatch(&pipeline, &[out.as_entire_binding()], 1);
        assert_eq!(gpu.download::<f32>(&out), [0.2, 0.1, 0.0, 9.0]);
    });
}

#[test]
fn each_dispatch_has_the_immediates_of_its_time() {
    everywhere(|gpu| {
        let pipeline = gpu.pipeline(
            "struct Step { index: u32, pair: vec2u }
             var<immediate> step: Step;
             @group(0) @binding(0) var<storage, read_write> out: array<vec2u>;
             @compute @workgroup_size(1) fn main() { out[step.index] = step.pair; }",
        );
        let out = gpu.buffer(16, STORAGE);
        gpu.pass(|pass| {
            gpu.bind(pass, &pipeline, &[out.as_entire_binding()]);
            // The padding at offset 4 need not be set.
            pass.set_immediates(0, &1u32.to_le_bytes());
            pass.set_immediates(8, bytemuck::bytes_of(&[5u32, 6]));
            pass.dispatch_workgroups(1, 1, 1);
            pass.set_immediates(0, &0u32.to_le_bytes());
            pass.set_immediates(12, &7u32.to_le_bytes());
            pass.dispatch_workgroups(1, 1, 1);
        });
        assert_eq!(gpu.download::<u32>(&out), [5, 7, 5, 6]);
    });
}

#[test]
fn entry_points_can_share_immediates_of_which_they_read_a_part_or_nothing() {
    everywhere(|gpu| {
        let text = "
            struct Shared { first: u32, second: u32 }
            var<immediate> values: Shared;
            @group(0) @binding(0) var<storage, read_write> out: u32;
            @compute @workgroup_size(1) fn part() { out += values.first; }
            @compute @workgroup_size(1) fn nothing() { out += 10; }";
        let out = gpu.buffer(4, STORAGE);
        for name in ["part", "nothing"] {
            let pipeline = gpu.pipeline_with(text, None, Some(name), &[]);
            gpu.pass(|pass| {
                gpu.bind(pass, &pipeline, &[out.as_entire_binding()]);
                pass.set_immediates(0, &3u32.to_le_bytes());
                pass.dispatch_workgroups(1, 1, 1);
            });
        }
        assert_eq!(gpu.download::<u32>(&out), [13]);
    });
}

#[test]
fn an_indirect_dispatch_reads_what_earlier_work_wrote() {
    everywhere(|gpu| {
        let count = gpu.pipeline(
            "@group(0) @binding(0) var<storage, read_write> groups: atomic<u32>;
             @compute @workgroup_size(1) fn main() { atomicAdd(&groups, 1u); }",
        );
        let too_many = gpu.device.limits().max_compute_workgroups_per_dimension + 1;
        let counts = [[0, 1, 2], [3, 5, 0], [5, 1, 1], [1, too_many, 1]];
        let counts = gpu.upload::<[u32; 3]>(&counts, STORAGE | BufferUsages::INDIRECT);
        let (increment, groups) = (gpu.pipeline(INCREMENT), gpu.buffer(4, STORAGE));
        gpu.pass(|pass| {
            gpu.bind(pass, &increment, &[counts.as_entire_binding()]);
            pass.dispatch_workgroups(4, 1, 1);
            gpu.bind(pass, &count, &[groups.as_entire_binding()]);
            pass.dispatch_workgroups(7, 0, 1);
            (0..4).for_each(|row| pass.dispatch_workgroups_indirect(&counts, 12 * row));
        });
        assert_eq!(gpu.download::<u32>(&groups), [2 * 3 + 5]);
    });
}

const ADD: &str = "
    @group(0) @binding(0) var<storage, read_write> out: array<u32>;
    @group(0) @binding(1) var<storage, read_write> x: array<u32>;
    @compute @workgroup_size(2) fn main(@builtin(local_invocation_index) i: u32) { out[i] += x[i]; }";

#[test]
fn an_input_may_share_a_buffer_or_its_very_bytes_with_an_output() {
    everywhere(|gpu| {
        let (add, both) = (gpu.pipeline(ADD), gpu.upload(&Vec::from_iter(1..=66u32), STORAGE));
        gpu.dispatch(&add, &[part(&both, 0, 8), part(&both, 256, 8)], 1);
        gpu.dispatch(&add, &[part(&both, 0, 8), both.as_entire_binding()], 1);
        assert_eq!(gpu.download::<u32>(&both)[..3], [132, 136, 3]);
    });
}

/// WebGPU forbids this, and wgpu does not check it.
#[test]
fn outputs_must_not_overlap() {
    on_ours(|gpu| {
        let add = gpu.pipeline(&ADD.replace("out[i] += x[i];", "out[i] = 1; x[i] = 2;"));
        let both = gpu.buffer(8, STORAGE);
        let resources = [both.as_entire_binding(), both.as_entire_binding()];
        gpu.refuses("`out` and `x` overlap", || gpu.dispatch(&add, &resources, 1));
    });
}

#[test]
fn a_shader_stays_within_its_binding_unless_it_is_trusted() {
    everywhere(|gpu| {
        let buffer = gpu.buffer(16, STORAGE);
        gpu.dispatch(&gpu.pipeline(INCREMENT), &[part(&buffer, 0, 8)], 4);
        assert_eq!(gpu.download::<u32>(&buffer)[2..], [0, 0]);

        let desc =
            ShaderModuleDescriptor { label: None, source: ShaderSource::Wgsl(INCREMENT.into()) };
        // SAFETY: it has no loop, and its one dispatch has a word for each group.
        let module = unsafe {
            gpu.device.create_shader_module_trusted(desc, ShaderRuntimeChecks::unchecked())
        };
        let pipeline = gpu.device.create_compute_pipeline(&ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &module,
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        gpu.dispatch(&pipeline, &[buffer.as_entire_binding()], 4);
        assert_eq!(gpu.download::<u32>(&buffer)[2..], [1, 1]);
    });
}
