//! A module's constants set its overrides.

use hal_core::{Constant, ModuleSource, Result};

use crate::{entry, refusal};

/// A kernel whose group size is `size`, with one override on line 1.
fn sized_by(declaration: &str, size: &str) -> Result<ModuleSource> {
    let code = format!("enable f16; {declaration}\n@compute @workgroup_size({size}) fn k() {{}}");
    hal_wgsl::module("test.wgsl", &code)
}

fn width(source: &ModuleSource) -> Result<u32> {
    Ok(entry(source)?.fixed_group_size().unwrap()[0])
}

#[test]
fn a_constant_converts_if_it_is_exact() -> Result<()> {
    use Constant::{Bool, F32, I32, U32};
    for (ty, constant, expected) in [
        ("u32", I32(7), Some(8)),
        ("i32", U32(7), Some(8)),
        ("u32", F32(7.0), Some(8)),
        ("f32", I32(7), Some(8)),
        ("f16", F32(7.0001), Some(8)),
        ("bool", U32(1), Some(2)),
        ("u32", Bool(true), Some(2)),
        ("u32", I32(-1), None),
        ("i32", U32(1 << 31), None),
        ("u32", F32(7.5), None),
        ("f32", U32((1 << 24) + 1), None),
        ("f16", F32(1e5), None),
        ("bool", U32(2), None),
    ] {
        let source = sized_by(&format!("override N: {ty};"), "u32(N) + 1")?.constant("N", constant);
        match expected {
            Some(expected) => assert_eq!(width(&source)?, expected, "{ty} {constant:?}"),
            None => _ = refusal(width(&source), &[&format!("`N` is {ty}"), "test.wgsl:1:"]),
        }
    }
    Ok(())
}

#[test]
fn an_override_is_set_by_its_name_or_its_id() -> Result<()> {
    let source = sized_by("@id(12) override N = 2u; override M = N * 2;", "M")?;
    assert_eq!(width(&source)?, 4);
    assert_eq!(width(&source.clone().constant("N", 3u32))?, 6);
    assert_eq!(width(&source.clone().constant("12", 5u32))?, 10);
    refusal(width(&source.constant("12", 5u32).constant("N", 3u32)), &["both"]);
    Ok(())
}

#[test]
fn missing_stray_and_useless_values_are_named() -> Result<()> {
    let source = sized_by("override N: u32; override OTHER: f32;", "N")?;
    refusal(width(&source), &["`N` has no default", "test.wgsl:1:"]);
    refusal(width(&source.clone().constant("N", 0u32)), &["positive", "test.wgsl:2:"]);
    let source = source.constant("N", 3u32).constant("OTHER", 1.0f32);
    assert_eq!(width(&source)?, 3);
    let stray = source.constant("M", 1u32);
    refusal(width(&stray), &["`M` names no override"]);
    assert_eq!(width(&stray.library("other", "k", |_| Ok(())))?, 3);
    Ok(())
}

#[test]
fn an_array_takes_its_length_from_overrides() -> Result<()> {
    let shared =
        "override N: i32; var<workgroup> a: array<u32, N * 2>; var<workgroup> b: array<u32, 8>;";
    let source = crate::module(shared, "a[id.x] = b[1]; out[0] = a[7];")?;
    entry(&source.clone().constant("N", 4))?;
    for length in [0, -1, 1 << 29] {
        refusal(entry(&source.clone().constant("N", length)), &["test.wgsl:"]);
    }
    Ok(())
}
