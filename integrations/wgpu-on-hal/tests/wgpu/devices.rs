//! What an adapter says about itself is true.

use pollster::block_on;
use wgpu::*;

use crate::gpu::{DEVICES, Gpu, STORAGE, on_ours};

#[test]
fn the_instance_leads_to_the_device() {
    for device in DEVICES.iter() {
        let instance = wgpu_on_hal::setup(device).unwrap().instance;
        assert_eq!(block_on(instance.enumerate_adapters(Backends::all())).len(), 1);
        assert_eq!(block_on(instance.enumerate_adapters(Backends::VULKAN)).len(), 0);
        let adapter = block_on(instance.request_adapter(&Default::default())).unwrap();
        assert_eq!(adapter.get_info().name, device.info().name);

        let gpu = Gpu::request(adapter, Features::empty(), Limits::default());
        let limits = gpu.device.limits();
        assert!(limits.check_limits(&gpu.adapter.limits()));
        assert_eq!(
            (limits.max_texture_dimension_2d, limits.max_compute_workgroup_size_x),
            (0, 256)
        );
        let buffer = gpu.buffer(4, crate::gpu::READBACK);
        let mapped = gpu.map(buffer.slice(..), MapMode::Read);
        assert!(instance.poll_all(true));
        assert_eq!(mapped.try_recv(), Ok(true));
    }
}

#[test]
fn a_request_for_more_than_the_adapter_has_names_the_excess() {
    let adapter = Gpu::host().adapter;
    let refusal = |desc| block_on(adapter.request_device(&desc)).unwrap_err().to_string();
    let required_features = Features::TEXTURE_COMPRESSION_BC;
    let error = refusal(DeviceDescriptor { required_features, ..Default::default() });
    assert!(error.contains("TEXTURE_COMPRESSION_BC"), "{error}");
    let required_limits = Limits { max_immediate_size: 260, ..adapter.limits() };
    let error = refusal(DeviceDescriptor { required_limits, ..Default::default() });
    assert!(error.contains("max_immediate_size = 260"), "{error}");
}

#[test]
fn each_claimed_feature_works_and_any_other_is_refused() {
    // Each makes 6 of 3.
    let shaders = [
        (Features::SHADER_F16, "enable f16;", "u32", "x[0] = u32(f16(x[0]) * 2h);"),
        (Features::SHADER_F64, "", "u32", "x[0] = u32((f64(x[0]) + 1e10lf) * 2lf - 2e10lf);"),
        (Features::SHADER_INT64, "", "u32", "x[0] = u32((u64(x[0]) << 33) >> 32);"),
        (Features::SHADER_INT64_ATOMIC_ALL_OPS, "", "atomic<u64>", "atomicAdd(&x[0], 3lu);"),
        (
            Features::SHADER_FLOAT32_ATOMIC,
            "",
            "atomic<f32>",
            "atomicStore(&x[0], 0.0); atomicAdd(&x[1], 1.0);",
        ),
        (Features::SUBGROUP_BARRIER, "", "u32", "subgroupBarrier(); x[0] = 2 * subgroupAdd(x[0]);"),
    ];
    on_ours(|gpu| {
        for (feature, directive, element, body) in shaders {
            let text = format!(
                "{directive} @group(0) @binding(0) var<storage, read_write> x: array<{element}>;
                 @compute @workgroup_size(1) fn main() {{ {body} }}"
            );
            if !gpu.device.features().contains(feature) {
                gpu.refuses("not created with the features", || gpu.shader(&text));
                continue;
            }
            let x = gpu.upload(&[3u32, 0], STORAGE);
            gpu.dispatch(&gpu.pipeline(&text), &[x.as_entire_binding()], 1);
            let expected = if element == "atomic<f32>" { [0, 1f32.to_bits()] } else { [6, 0] };
            assert_eq!(gpu.download::<u32>(&x), expected, "{feature}");
        }
    });
}

#[test]
fn one_kernel_reaches_the_limits_on_buffers_immediates_groups_and_their_memory() {
    on_ours(|gpu| {
        let limits = gpu.device.limits();
        let (inputs, items) =
            (limits.max_storage_buffers_per_shader_stage - 1, limits.max_compute_workgroup_size_x);
        let (words, vectors) =
            (limits.max_compute_workgroup_storage_size / 4, limits.max_immediate_size / 16);
        let declared =
            (1..=inputs).map(|it| format!("@group(0) @binding({it}) var<storage> x{it}: u32;"));
        let (declared, sum): (String, String) =
            (declared.collect(), (1..=inputs).map(|it| format!(" + x{it}")).collect());
        let pipeline = gpu.pipeline(&format!(
            "@group(0) @binding(0) var<storage, read_write> out: u32; {declared}
             struct Values {{ {} }}
             var<immediate> values: Values;
             var<workgroup> all: array<u32, {words}>;
             @compute @workgroup_size({items}) fn main(@builtin(local_invocation_index) i: u32) {{
                 all[{words} - {items} + i] = i;
                 workgroupBarrier();
                 if i == 0 {{ out = all[{words} - 1] + values.v{vectors}.w {sum}; }}
             }}",
            String::from_iter((1..=vectors).map(|it| format!("v{it}: vec4u,")))
        ));
        let (out, one) = (gpu.buffer(4, STORAGE), gpu.upload(&[1u32], STORAGE));
        let mut resources = vec![one.as_entire_binding(); 1 + inputs as usize];
        resources[0] = out.as_entire_binding();
        gpu.pass(|pass| {
            gpu.bind(pass, &pipeline, &resources);
            pass.set_immediates(0, bytemuck::cast_slice(&vec![[5u32; 4]; vectors as usize]));
            pass.dispatch_workgroups(1, 1, 1);
        });
        assert_eq!(gpu.download::<u32>(&out), [items - 1 + 5 + inputs]);
    });
}

#[test]
fn a_dispatch_reaches_the_most_groups_on_each_axis() {
    on_ours(|gpu| {
        let pipeline = gpu.pipeline(
            "@group(0) @binding(0) var<storage, read_write> last: vec3u;
             @compute @workgroup_size(1)
             fn main(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) count: vec3u) {
                 if all(id + 1 == count) { last += id; }
             }",
        );
        let (most, last) =
            (gpu.device.limits().max_compute_workgroups_per_dimension, gpu.buffer(12, STORAGE));
        gpu.pass(|pass| {
            gpu.bind(pass, &pipeline, &[last.as_entire_binding()]);
            for [x, y, z] in [[most, 1, 1], [1, most, 1], [1, 1, most]] {
                pass.dispatch_workgroups(x, y, z);
            }
        });
        assert_eq!(gpu.download::<u32>(&last), [most - 1; 3]);
    });
}

#[test]
fn workgroup_memory_can_be_filled_with_halves() {
    on_ours(|gpu| {
        if !gpu.device.features().contains(Features::SHADER_F16) {
            return;
        }
        let count = gpu.device.limits().max_compute_workgroup_storage_size / 2;
        let pipeline = gpu.pipeline(&format!(
            "enable f16;
             @group(0) @binding(0) var<storage, read_write> x: u32;
             var<workgroup> all: array<f16, {count}>;
             @compute @workgroup_size(64) fn main(@builtin(local_invocation_index) i: u32) {{
                 all[x - i] = f16(i + 1);
                 workgroupBarrier();
                 if i == 1 {{ x = u32(all[x]); }}
             }}"
        ));
        let x = gpu.upload(&[count - 1], STORAGE);
        gpu.dispatch(&pipeline, &[x.as_entire_binding()], 1);
        assert_eq!(gpu.download::<u32>(&x), [1]);
    });
}
