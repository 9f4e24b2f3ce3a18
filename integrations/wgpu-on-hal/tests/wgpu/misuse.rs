//! Each mistake is a validation error, after which the device still works.

use wgpu::*;

use crate::gpu::{
    Gpu, INCREMENT, READ_ONLY, READBACK, STORAGE, WRITABLE, entry, everywhere, on_ours, part,
};

#[test]
fn of_buffers() {
    everywhere(|gpu| {
        let most = gpu.device.limits().max_buffer_size;
        gpu.refuses("max_buffer_size", || gpu.buffer(most + 1, STORAGE));
        gpu.refuses("is no usage", || gpu.buffer(4, BufferUsages::empty()));
        gpu.refuses("only be combined", || gpu.buffer(4, READBACK | BufferUsages::STORAGE));
        let odd = BufferDescriptor {
            label: Some("odd"),
            size: 6,
            usage: STORAGE,
            mapped_at_creation: true,
        };
        gpu.refuses("label \"odd\"", || {
            assert!(gpu.device.create_buffer(&odd).get_mapped_range(..4).is_err())
        });

        let (x, queue) = (gpu.buffer(16, STORAGE), &gpu.queue);
        gpu.refuses("multiples of 4", || queue.write_buffer(&x, 2, &[0; 4]));
        gpu.refuses("multiples of 4", || queue.write_buffer(&x, 0, &[0; 3]));
        gpu.refuses("overrun", || queue.write_buffer(&x, 16, &[0; 4]));
        gpu.refuses("past the end", || queue.write_buffer(&x, u64::MAX - 3, &[0; 4]));
        gpu.refuses("overrun", || {
            assert!(queue.write_buffer_with(&x, 0, 20.try_into().unwrap()).is_none())
        });
        gpu.refuses("COPY_DST", || {
            queue.write_buffer(&gpu.buffer(4, BufferUsages::STORAGE), 0, &[0; 4])
        });
        gpu.refuses("is not mapped", || x.unmap());

        let fails_to_map = |slice, mode| assert_eq!(gpu.map(slice, mode).try_recv(), Ok(false));
        let [a, b, mapped] = [(); 3].map(|()| gpu.buffer(16, READBACK));
        gpu.refuses("MAP_WRITE", || fails_to_map(a.slice(..), MapMode::Write));
        gpu.refuses("no multiple of 8", || fails_to_map(b.slice(4..), MapMode::Read));
        gpu.map(mapped.slice(..), MapMode::Read);
        gpu.refuses("is mapped", || queue.write_buffer(&mapped, 0, &[0; 4]));
        gpu.refuses("is mapped", || {
            gpu.run(|it| it.copy_buffer_to_buffer(&x, 0, &mapped, 0, None))
        });
    });
}

#[test]
fn of_encoders() {
    everywhere(|gpu| {
        let [x, y] = [(); 2].map(|()| gpu.upload(&[1u32; 4], STORAGE));
        let refuses = |reason, record: &dyn Fn(&mut CommandEncoder)| {
            gpu.refuses(reason, || gpu.record(record));
        };
        refuses("also the destination", &|it| it.copy_buffer_to_buffer(&x, 0, &x, 8, 4));
        refuses("overrun", &|it| it.copy_buffer_to_buffer(&x, 0, &y, 4, None));
        refuses("multiples of 4", &|it| it.copy_buffer_to_buffer(&x, 1, &y, 0, 4));
        refuses("COPY_SRC", &|it| it.copy_buffer_to_buffer(&gpu.buffer(4, READBACK), 0, &y, 0, 4));
        refuses("overrun", &|it| it.clear_buffer(&x, 4, Some(u64::MAX - 3)));
        refuses("no debug group", &|it| it.pop_debug_group());
        refuses("still open", &|it| it.push_debug_group("open"));
        refuses("still open", &|it| {
            it.begin_compute_pass(&Default::default()).push_debug_group("")
        });
        refuses("has not ended", &|it| {
            let _pass = it.begin_compute_pass(&Default::default()).forget_lifetime();
            it.clear_buffer(&x, 0, None);
        });

        let (set, times) = (gpu.timestamps(2), gpu.buffer(264, BufferUsages::QUERY_RESOLVE));
        gpu.refuses("queries, not", || gpu.timestamps(QUERY_SET_MAX_QUERIES + 1));
        refuses("overruns 2 queries", &|it| it.write_timestamp(&set, 2));
        refuses("overruns 2 queries", &|it| it.resolve_query_set(&set, 1..3, &times, 0));
        refuses("no multiple of 256", &|it| it.resolve_query_set(&set, 0..1, &times, 8));
        refuses("overrun", &|it| it.resolve_query_set(&set, 0..2, &times, 256));
        refuses("QUERY_RESOLVE", &|it| it.resolve_query_set(&set, 0..1, &x, 0));

        // One bad command buffer stops the whole submission.
        let both = [&x, &y].map(|buffer| gpu.record(|it| it.clear_buffer(buffer, 0, None)));
        y.destroy();
        gpu.record(|it| it.clear_buffer(&y, 0, None));
        gpu.refuses("is destroyed", || gpu.queue.submit(both));
        assert_eq!(gpu.download::<u32>(&x), [1; 4]);
    });
}

#[test]
fn of_layouts_and_bind_groups() {
    everywhere(|gpu| {
        let (gpu, first) = (&gpu.plain(), entry(0, WRITABLE, false, 8));
        gpu.refuses("is repeated", || gpu.group_layout(&[first, first]));
        gpu.refuses("max_bindings", || gpu.group_layout(&[entry(1000, WRITABLE, false, 0)]));
        let many =
            |count, dynamic| Vec::from_iter((0..count).map(|it| entry(it, WRITABLE, dynamic, 0)));
        gpu.refuses("max_dynamic_storage", || gpu.group_layout(&many(5, true)));
        let five = gpu.group_layout(&many(5, false));
        gpu.refuses("max_storage_buffers", || gpu.layout(&[Some(&five), Some(&five)], 0));
        gpu.refuses("max_bind_groups", || gpu.layout(&[None; 5], 0));
        gpu.refuses("IMMEDIATES", || gpu.layout(&[], 4));

        let (layout, x) = (gpu.group_layout(&[first]), gpu.buffer(512, STORAGE));
        let refuses =
            |reason, all: &[BindingResource]| gpu.refuses(reason, || gpu.group(&layout, all));
        refuses("its layout has 1", &[]);
        refuses("alignment 256", &[part(&x, 128, 8)]);
        refuses("at least 8", &[part(&x, 0, 4)]);
        refuses("no multiple of 4", &[part(&x, 0, 10)]);
        refuses("overrun", &[part(&x, 256, 260)]);
        refuses("STORAGE", &[gpu.buffer(8, BufferUsages::UNIFORM).as_entire_binding()]);
        let uniforms = gpu.group_layout(&[entry(0, BufferBindingType::Uniform, false, 0)]);
        let large = gpu.buffer(65 << 10, BufferUsages::UNIFORM);
        gpu.refuses("limit is 65536", || gpu.group(&uniforms, &[large.as_entire_binding()]));

        let mut invalid = None;
        gpu.refuses("is no usage", || invalid = Some(gpu.buffer(8, BufferUsages::empty())));
        refuses("is invalid", &[invalid.unwrap().as_entire_binding()]);
        refuses("another device", &[gpu.plain().buffer(8, STORAGE).as_entire_binding()]);
    });
}

#[test]
fn of_shaders_and_pipelines() {
    everywhere(|gpu| {
        let gpu = &gpu.plain();
        let body = |body| INCREMENT.replace("x[id.x] += 1;", body);
        gpu.refuses("nowhere", || gpu.shader(&body("x[0] = nowhere;")));
        gpu.refuses("SHADER_INT64", || gpu.shader(&body("x[0] = u32(u64(x[1]) >> 1);")));
        gpu.refuses("no entry point", || gpu.pipeline_with(INCREMENT, None, Some("other"), &[]));
        let two = format!("{INCREMENT} @compute @workgroup_size(1) fn other() {{}}");
        gpu.refuses("the module has 2", || gpu.pipeline(&two));
        gpu.refuses("size_x", || gpu.pipeline(&INCREMENT.replace("size(1)", "size(257)")));
        gpu.refuses("max_bind_groups", || gpu.pipeline(&INCREMENT.replace("group(0)", "group(4)")));

        let open = format!("override amount: u32; {}", body("x[0] = amount;"));
        gpu.refuses("no default", || gpu.pipeline(&open));
        for (key, value, reason) in [
            ("amount", -1.0, "cannot be"),
            ("amount", f64::NAN, "cannot be"),
            ("other", 1.0, "names no"),
        ] {
            gpu.refuses(reason, || gpu.pipeline_with(&open, None, None, &[(key, value)]));
        }

        let hidden =
            BindGroupLayoutEntry { visibility: ShaderStages::NONE, ..entry(0, WRITABLE, false, 0) };
        for (entry, reason) in [
            (entry(1, WRITABLE, false, 0), "no such binding"),
            (entry(0, READ_ONLY, false, 0), "the layout has Storage"),
            (entry(0, WRITABLE, false, 2), "min_binding_size is 2"),
            (hidden, "not visible"),
        ] {
            let layout = gpu.layout(&[Some(&gpu.group_layout(&[entry]))], 0);
            gpu.refuses(reason, || gpu.pipeline_with(INCREMENT, Some(&layout), None, &[]));
        }
        gpu.refuses("max_bind_groups", || gpu.pipeline(INCREMENT).get_bind_group_layout(4));
        let numbered = format!("@id(3) {open}");
        gpu.refuses("by its `@id`", || {
            gpu.pipeline_with(&numbered, None, None, &[("amount", 1.0)])
        });
        let derived = gpu.pipeline(INCREMENT);
        gpu.refuses("its own pipeline", || {
            gpu.layout(&[Some(&derived.get_bind_group_layout(0))], 0)
        });
        gpu.refuses("TIMESTAMP_QUERY", || gpu.timestamps(1));
    });
}

#[test]
fn of_passes() {
    everywhere(|gpu| {
        let text = "
            var<immediate> amount: vec2u;
            @group(0) @binding(0) var<storage, read_write> x: vec2u;
            @compute @workgroup_size(1) fn main() { x += amount; }";
        let layout =
            gpu.group_layout(&[entry(0, WRITABLE, true, 0), entry(1, READ_ONLY, false, 0)]);
        let pipeline = gpu.pipeline_with(text, Some(&gpu.layout(&[Some(&layout)], 8)), None, &[]);
        let [x, y] = [(); 2].map(|()| gpu.buffer(264, STORAGE | BufferUsages::INDIRECT));
        let group = |size, second| gpu.group(&layout, &[part(&x, 0, size), part(second, 256, 4)]);
        // Each mistake follows a valid state, and precedes a dispatch.
        let run = |mistake: &dyn Fn(&mut ComputePass)| {
            gpu.pass(|pass| {
                pass.set_pipeline(&pipeline);
                pass.set_bind_group(0, &group(8, &y), &[0]);
                pass.set_immediates(0, &[1; 8]);
                mistake(pass);
                pass.dispatch_workgroups(1, 1, 1);
            });
        };
        let refuses =
            |reason, mistake: &dyn Fn(&mut ComputePass)| gpu.refuses(reason, || run(mistake));
        refuses("is not set", &|it| it.set_bind_group(0, None, &[]));
        refuses("max_bind_groups", &|it| it.set_bind_group(u32::MAX, &group(8, &y), &[0]));
        refuses("1 dynamic offsets", &|it| it.set_bind_group(0, &group(8, &y), &[]));
        refuses("alignment", &|it| it.set_bind_group(0, &group(8, &y), &[4]));
        refuses("overruns", &|it| it.set_bind_group(0, &group(12, &y), &[256]));
        refuses("needs at least 8", &|it| it.set_bind_group(0, &group(4, &y), &[0]));
        refuses("both as writable", &|it| it.set_bind_group(0, &group(8, &x), &[0]));
        refuses("both as writable", &|it| it.dispatch_workgroups_indirect(&x, 16));
        refuses("overrun", &|it| it.dispatch_workgroups_indirect(&y, 256));
        refuses("INDIRECT", &|it| it.dispatch_workgroups_indirect(&gpu.buffer(12, STORAGE), 0));
        refuses("per_dimension", &|it| it.dispatch_workgroups(1, 1, u32::MAX));
        refuses("overruns the 8", &|it| it.set_immediates(4, &[0; 8]));
        refuses("not whole words", &|it| it.set_immediates(2, &[0; 4]));
        gpu.refuses("no pipeline", || gpu.pass(|it| it.dispatch_workgroups(1, 1, 1)));
        gpu.refuses("has not been set", || {
            gpu.pass(|pass| {
                pass.set_pipeline(&pipeline);
                pass.set_bind_group(0, &group(8, &y), &[0]);
                pass.dispatch_workgroups(1, 1, 1);
            });
        });
        // A derived layout fits only its own pipeline.
        let [one, other] = [(); 2].map(|()| gpu.pipeline(INCREMENT));
        refuses("another layout", &|it| {
            gpu.bind(it, &one, &[x.as_entire_binding()]);
            it.set_pipeline(&other);
        });
        run(&|_| {});
        assert_eq!(gpu.download::<u8>(&x)[..8], [1; 8]);
    });
}

#[test]
fn graphics_are_unsupported() {
    on_ours(|gpu: &Gpu| {
        let size = Extent3d::default();
        let desc = TextureDescriptor {
            label: None,
            size,
            mip_level_count: 1,
            sample_count: 1,
            dimension: TextureDimension::D2,
            format: TextureFormat::R8Unorm,
            usage: TextureUsages::COPY_DST,
            view_formats: &[],
        };
        let (textures, mut texture) = ("does not support textures", None);
        gpu.refuses(textures, || texture = Some(gpu.device.create_texture(&desc)));
        let texture = texture.unwrap();
        texture.create_view(&Default::default());
        let copy = texture.as_image_copy();
        gpu.refuses(textures, || gpu.queue.write_texture(copy, &[0], Default::default(), size));
        gpu.refuses(textures, || gpu.record(|it| it.copy_texture_to_texture(copy, copy, size)));
        let ty = BindingType::Sampler(SamplerBindingType::Filtering);
        let sampler = BindGroupLayoutEntry { ty, ..entry(0, WRITABLE, false, 0) };
        gpu.refuses(textures, || gpu.group_layout(&[sampler]));
        gpu.refuses("does not support samplers", || gpu.device.create_sampler(&Default::default()));
        gpu.refuses("does not support rendering", || {
            gpu.record(|it| it.begin_render_pass(&Default::default()).draw(0..3, 0..1))
        });
        let sampling = "
            @group(0) @binding(0) var picture: texture_2d<f32>;
            @compute @workgroup_size(1) fn main() { _ = textureDimensions(picture); }";
        gpu.refuses("unsupported", || gpu.pipeline(sampling));
    });
}
