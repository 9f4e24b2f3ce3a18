//! `hal check`.

use crate::{Folder, SAXPY};

const TWO_ENTRIES: &str = "@group(0) @binding(0) var<storage, read_write> v: array<u32>;
@compute @workgroup_size(4, 2) fn good() { v[0] = 1; }
@compute @workgroup_size(4) fn bad(@builtin(local_invocation_index) i: u32) {
    if i == 0 { workgroupBarrier(); }
}";

#[test]
fn the_signature_has_the_used_bindings_and_the_overrides() {
    let printed = Folder::with(SAXPY).hal("check shader.wgsl --constant WIDTH=8").succeeds();
    let expected = "\
saxpy: groups of 8 x 1 x 1
  uniform     params: Params  8 B              @group(0) @binding(0)
  read        x: array<f32>   4 B per element  @group(0) @binding(1)
  read_write  y: array<f32>   4 B per element  @group(1) @binding(0)
  override    WIDTH: u32      optional         @id(7)
";
    assert_eq!(printed, expected);
}

#[test]
fn generated_code_is_printed_on_request() {
    let folder = Folder::with(SAXPY);
    let [plain, ir, opencl] = ["", "--ir", "--opencl-c"]
        .map(|it| folder.hal(&format!("check shader.wgsl {it}")).succeeds());
    assert!(ir.strip_prefix(&plain).unwrap().contains("store"), "{ir}");
    assert!(opencl.strip_prefix(&plain).unwrap().contains("kernel "), "{opencl}");
}

#[test]
fn errors_have_their_place_and_leave_the_other_entry_points_alone() {
    let outcome = Folder::with("@compute @workgroup_size(1)\nfn main() { let x = y; }");
    outcome.hal("check shader.wgsl").fails(1, &["shader.wgsl:2:21", "^"]);

    let folder = Folder::with(TWO_ENTRIES);
    let outcome = folder.hal("check shader.wgsl");
    assert!(outcome.stdout.starts_with("good: groups of 4 x 2 x 1"), "{outcome:?}");
    outcome.fails(1, &["shader.wgsl:4:", "barrier"]);
    folder.hal("check shader.wgsl --entry good --device host").succeeds();
    folder.run("--entry good --arg v=0").succeeds();
    folder.run("--arg v=0").fails(2, &["`bad`, `good`", "--entry"]);
    folder.run("--entry best").fails(2, &["`best`", "`bad`, `good`"]);
}

#[test]
fn an_override_without_a_default_is_no_error_until_the_launch() {
    let folder = Folder::with_variable("override N: u32;", "u32", "v = N;");
    let outcome = folder.hal("check shader.wgsl");
    assert!(outcome.stderr.contains("--constant N=VALUE"), "{outcome:?}");
    assert!(outcome.succeeds().contains("required"));
    folder.run("--out v=v.bin").fails(1, &["`N` has no default"]);
}

#[test]
fn a_file_from_windows_is_the_same_shader() {
    let folder = Folder::with(SAXPY);
    let expected = folder.hal("check shader.wgsl").succeeds();
    let text = format!("\u{FEFF}{}", SAXPY.replace('\n', "\r\n"));
    folder.write("utf8.wgsl", text.as_bytes());
    folder.write("utf16.wgsl", &text.encode_utf16().collect::<Vec<_>>());
    assert_eq!(folder.hal("check utf8.wgsl").succeeds(), expected);
    assert_eq!(folder.hal("check utf16.wgsl").succeeds(), expected);
}

#[test]
fn a_missing_file_device_or_entry_point_is_named() {
    let folder = Folder::with("fn helper() {}");
    folder.hal("check shader.wgsl").fails(1, &["no `@compute` entry point"]);
    folder.hal("check absent.wgsl").fails(2, &["absent.wgsl"]);
    Folder::with(SAXPY).hal("check shader.wgsl --device abacus").fails(2, &["abacus"]);
}
