//! Signatures come from the text, and those written by hand are checked against it.

use hal_core::backend::{ParamKind, ViewShape};
use hal_core::{Access, Feature, ModuleSource, Result, Signature};
use hal_wgsl::front::{Layout, Scalar, Space, describe};

use crate::{entry, module, refusal, text};

const PARTICLES: &str = "
    struct Particle { place: vec3f, id: u32 }
    struct Cloud { count: atomic<u32>, particles: array<Particle> }
    @group(1) @binding(0) var<storage, read_write> cloud: Cloud;
    @group(0) @binding(7) var<uniform> turn: mat3x3f;
    @group(0) @binding(2) var<storage, read_write> masses: array<f32, 100>;
    @group(0) @binding(3) var<storage> kept: array<vec3f>;
    @group(0) @binding(2) var<storage> other: array<u32>;
    @group(2) @binding(0) var picture: texture_2d<f32>;
    var<immediate> step: f32;
    @id(4) override WIDTH: u32;
    override GAIN = 2.0;

    fn count() { atomicAdd(&cloud.count, 1u); }
    @compute @workgroup_size(WIDTH) fn k() {
        _ = &kept;
        cloud.particles[0].place = turn * vec3(masses[3] * step);
    }
    @compute @workgroup_size(4, 2) fn tally() { if other[0] > 0 { count(); } }
    @compute @workgroup_size(1) fn sample() { masses[0] = textureLoad(picture, vec2(0), 0).x; }
    @fragment fn shade() -> @location(0) vec4f { return GAIN * textureLoad(picture, vec2(0), 0); }";

#[test]
fn a_signature_has_the_used_bindings_in_their_order() -> Result<()> {
    let source = hal_wgsl::module("particles.wgsl", PARTICLES)?;
    let [k, tally] = source.signatures() else { panic!("{:?}", source.signatures()) };
    let summary = |signature: &Signature| {
        let params = signature.params().iter().map(|param| match &param.kind {
            ParamKind::Buffer(it) => format!("{} {:?} {}", param.name, it.access, it.min_size),
            ParamKind::Value { .. } => format!("{} value {}", param.name, param.element.size()),
        });
        params.collect::<Vec<_>>().join(", ")
    };
    assert_eq!(
        summary(k),
        "masses Read 400, kept Read 0, turn value 48, cloud ReadWrite 16, step value 4"
    );
    assert_eq!(summary(tally), "other Read 0, cloud ReadWrite 16");
    assert_eq!((k.fixed_group_size(), tally.fixed_group_size()), (None, Some([4, 2, 1])));
    assert_eq!(entry(&source.constant("WIDTH", 32u32))?.fixed_group_size(), Some([32, 1, 1]));
    Ok(())
}

#[test]
fn a_description_has_what_wgpu_validates() -> Result<()> {
    let entries = describe("particles.wgsl", PARTICLES)?;
    let access = entries[0].bindings.iter().map(|it| (it.is_writable, it.is_written));
    let (read, written) = ((false, false), (true, true));
    assert_eq!(Vec::from_iter(access), [(true, false), read, read, written, read]);
    let signature = entries[0].signature_with_uniform_buffers();
    let buffers = signature.buffers().map(|(_, param, buffer)| (&*param.name, buffer.min_size));
    assert_eq!(
        Vec::from_iter(buffers),
        [("masses", 400), ("kept", 0), ("turn", 48), ("cloud", 16)]
    );
    assert_eq!(signature.value_bytes(), 4);

    assert_eq!(entries[0].module_features(), []);
    let wider = format!("{PARTICLES} @compute @workgroup_size(1) fn wide() {{ var x: u64; }}");
    assert_eq!(describe("wider.wgsl", &wider)?[0].module_features(), [Feature::I64]);
    Ok(())
}

#[test]
fn a_description_has_the_layouts_and_the_overrides() -> Result<()> {
    let entries = describe("particles.wgsl", PARTICLES)?;
    let [k, _, sample] = entries.as_slice() else { panic!("{entries:?}") };
    let overrides = k.overrides.iter().map(|it| (&*it.name, it.id, it.scalar, it.has_default));
    assert_eq!(Vec::from_iter(overrides), [("WIDTH", Some(4), Scalar::U32, false)]);
    assert_eq!(Vec::from_iter(k.unused_bindings().map(|it| &it.name)), ["other"]);
    let [.., turn, cloud, step] = k.bindings.as_slice() else { panic!("{k:?}") };
    assert_eq!((&*turn.wgsl_type, turn.space), ("mat3x3<f32>", Space::Uniform));
    assert!(matches!(turn.layout, Layout::Array { count: Some(3), stride: 16, .. }));
    assert_eq!((cloud.place, cloud.fixed_size, cloud.stride), (Some((1, 0)), 16, Some(16)));
    assert_eq!((step.place, step.space), (None, Space::Immediate));
    refusal(sample.refusal.clone().map_or(Ok(()), Err), &["`picture` is used", "wgsl:9:"]);
    Ok(())
}

#[test]
fn a_module_without_a_usable_kernel_says_why() {
    refusal(hal_wgsl::module("empty.wgsl", ""), &["empty.wgsl", "no compute entry point"]);
    let texture = "@group(0) @binding(1) var picture: texture_2d<u32>;";
    refusal(module(texture, "out[0] = textureDimensions(picture).x;"), &["textures", "wgsl:1:"]);
}

#[test]
fn the_dialects_names_are_free_in_standard_wgsl() -> Result<()> {
    let declarations = "const GROUP_SIZE = 3u; override SHARED_BYTES = 4u; var<private> hal_items: u32; \
                        fn item_count() -> u32 { return GROUP_SIZE; }";
    let entry = entry(&module(declarations, "hal_items = SHARED_BYTES; out[0] = item_count();")?)?;
    assert!(!entry.has_sized_shared_memory());
    Ok(())
}

#[test]
fn a_signature_written_by_hand_must_suit_the_text() -> Result<()> {
    let code = text("@group(0) @binding(1) var<uniform> n: vec3u;", "out[0] = n.z;");
    let load = |signature| entry(&ModuleSource::new("test.wgsl", [signature]).standard_wgsl(&code));
    let n = || Signature::new("k").value::<[u32; 3]>("n");
    for (signature, cause) in [
        (n(), "`out` is used, but is not in the signature"),
        (n().read::<u32>("out"), "only reads it"),
        (n().write::<f32>("out"), "has f32 for `out`"),
        (n().value::<u32>("out"), "passes a value"),
        (n().write::<u32>("out").group_size(9), "is [8, 1, 1]"),
        (Signature::new("k").value::<u32>("n").write::<u32>("out"), "takes 12 bytes"),
    ] {
        refusal(load(signature), &[cause, "test.wgsl:", "^"]);
    }
    let words = load(n().value::<f32>("unused").write::<u32>("out"))?;
    assert_eq!(words.view_shape(0), None);
    let bytes = load(n().buffer("out", hal_core::Element::of::<u8>(), Access::Write))?;
    assert_eq!(bytes.view_shape(0), Some(ViewShape::new(4, 4)));
    Ok(())
}
