//! Errors give the user's own file, line and column.

use hal_core::{ErrorKind, Feature, ModuleSource, Result, Signature};

use crate::{OUT, entry, entry_without, module, refusal, text};

#[test]
fn each_stage_underlines_the_place() {
    // With a second kernel, `k` is built from an excerpt that lacks these lines' first part.
    let other = "const UNUSED = 1; @compute @workgroup_size(1) fn other() {}";
    for declarations in [
        "",
        other,
        "const WIDE = 1lf;",
        &format!("alias Wide = f64; {other}"),
        &format!("\u{feff}/* é */ {other}\r"),
    ] {
        for (body, place, cause) in [
            ("out[0] = nothing;", ":4:10", "nothing"),
            ("/* é */ out[0] = 1 +;", ":4:21", "expected"),
            ("out[0] = id.x + f32(id.x);", ":4:", "can't work with"),
            ("if id.x == 0 { workgroupBarrier(); }", ":4:", "barrier"),
            ("var p: array<u32, 999999>; out[0] = p[id.x];", ":3:32", "an item's arrays"),
        ] {
            let outcome = module(declarations, body).and_then(|source| entry(&source));
            let error = refusal(outcome, &[&format!("test.wgsl{place}"), cause, "^"]);
            assert_eq!(error.kind(), ErrorKind::Compile);
        }
    }
}

#[test]
fn a_line_that_is_too_long_to_show_is_still_named() {
    let error =
        refusal(module("", &format!("out[0] = 1{};", "+id.x".repeat(33_000))), &["wgsl:4:"]);
    assert!(error.to_string().len() < 200, "{error:.300}");
}

#[test]
fn the_dialects_own_declarations_are_never_shown() {
    let load =
        |code: &str| entry(&ModuleSource::new("test.wgsl", [Signature::new("k")]).wgsl(code));
    for (code, place) in
        [("\nconst GROUP_SIZE = 1;", ":2:7"), ("\n\nfn k() {", ":3:"), ("fn", ":1:")]
    {
        let error = refusal(load(code), &[place]);
        assert!(!error.to_string().contains("hal_group"), "{error}");
    }
}

#[test]
fn a_missing_feature_is_named_with_its_place() -> Result<()> {
    let atomics =
        |scalar| format!("@group(0) @binding(1) var<storage, read_write> a: atomic<{scalar}>;");
    for (feature, declarations, body, line) in [
        (Feature::I64, "", "out[0] = u32(i64(id.x) << 33u);", 4),
        (Feature::F64, "enable wgpu_f64;", "out[0] = u32(f64(id.x));", 4),
        (Feature::F64, "", "out[0] = u32(f64(id.x));", 4),
        (Feature::Subgroups, "enable subgroups;", "out[0] = subgroupAdd(id.x);", 4),
        (Feature::Subgroups, "", "out[0] = u32(subgroupElect());", 3),
        (Feature::FloatAtomics, &atomics("f32"), "atomicAdd(&a, 1.0);", 1),
        (Feature::I64Atomics, &atomics("u64"), "atomicMax(&a, u64(id.x));", 1),
    ] {
        let source = module(declarations, body)?;
        entry(&source)?;
        let parts = [&*format!("`{feature}`"), &format!("test.wgsl:{line}:")];
        let error = refusal(entry_without(&source, &[feature]), &parts);
        assert_eq!((error.kind(), error.feature()), (ErrorKind::Unsupported, Some(feature)));
    }
    let unused = "enable f16; const BIG = 1li; fn wide() -> i64 { return BIG; }";
    let source = module(unused, "out[0] = u32(f16(id.x));")?;
    entry_without(&source, &[Feature::F16, Feature::I64]).map(drop)
}

#[test]
fn a_site_gives_the_variable_and_the_line() -> Result<()> {
    let code = text("", "let all = &out;\nall[id.x] = 1;");
    let entry = entry(&hal_wgsl::module("test.wgsl", &code)?)?;
    let site = entry.access_site(code.find("all[").unwrap() as u32).unwrap();
    assert_eq!((&*site.variable, &*site.file, site.line), ("out", "test.wgsl", 5));
    assert!(entry.access_site(u32::MAX).is_none());
    Ok(())
}

#[test]
fn bindings_must_be_given_and_distinct() {
    refusal(module("var<storage> x: u32;", "out[0] = x;"), &["test.wgsl:1:"]);
    refusal(module(&OUT.replace("out", "x"), "out[0] = x[0];"), &["conflict", "test.wgsl:"]);
}
