//! How `hal run` launches, and what it reports.

use serde_json::Value;

use crate::{Folder, SAXPY};

#[test]
fn every_backend_gives_the_first_launchs_result_and_says_how() {
    let folder = Folder::with(SAXPY);
    folder.write("x.bin", &[1.0f32, 2.0, 3.0]);
    for device in ["host", "opencl", "wgpu", "acl"] {
        if hal_runtime::registry().open(device).is_err()
            && !(cfg!(feature = "acl") && device == "acl")
        {
            hal_conformance::skip_without(device, format_args!("it does not open"));
            continue;
        }
        let outcome = folder.hal(&format!(
            "run shader.wgsl --device {device} --groups 2 --repeat 3 --json \
             --arg params=3,0.5 --arg x=x.bin --arg y=10,20,30,40 --out y={device}.bin"
        ));
        assert_eq!(outcome.stderr.contains("staged arguments"), device == "acl", "{outcome:?}");
        let report: Value = serde_json::from_str(&outcome.succeeds()).unwrap();
        assert_eq!(folder.read::<f32>(&format!("{device}.bin")), [10.5, 21.0, 31.5, 40.0]);
        assert_eq!(report["code_path"], if device == "acl" { "fallback" } else { "wgsl" });
        for figure in ["compile_ms", "first_ms", "median_ms"] {
            assert!(report[figure].as_f64().unwrap() > 0.0, "{report}");
        }
    }
}

#[test]
fn groups_have_up_to_three_axes() {
    let folder = Folder::with(
        "@group(0) @binding(0) var<storage, read_write> v: vec3u;
         @compute @workgroup_size(1)
         fn main(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) all_groups: vec3u) {
             if all(id == vec3u()) { v = all_groups; }
         }",
    );
    let run =
        |groups| folder.hal(&format!("run shader.wgsl --device host --out v=v --groups {groups}"));
    for (groups, expected) in [("5", [5, 1, 1]), ("2,3", [2, 3, 1]), ("2,3,4", [2, 3, 4])] {
        run(groups).succeeds();
        assert_eq!(folder.read::<u32>("v"), expected);
    }
    run("1,1,1,1").fails(2, &["--groups"]);
}

#[test]
fn constants_are_read_as_their_overrides_types() {
    let folder = Folder::with_variable(
        "enable f16; override A: i32; @id(3) override B: f32; override C = false;
         override D: f16 = 0; override UNUSED = 1;",
        "vec4f",
        "v = vec4f(f32(A), B, f32(C), f32(D));",
    );
    let run = |options| folder.run(&format!("--out v=v --constant A=-2 {options}"));
    run("--constant 3=7 --constant C=true --constant D=0.25 --constant UNUSED=2").succeeds();
    assert_eq!(folder.read::<f32>("v"), [-2.0, 7.0, 1.0, 0.25]);
    run("--constant B=1 --constant 3=2").fails(2, &["`3`", "twice"]);
    run("--constant B=1e39").fails(2, &["`B`", "too large for f32"]);
    run("--constant C=2").fails(2, &["`C`", "bool"]);
    run("--constant E=1").fails(2, &["`E`", "`A`, `B`"]);
}

#[test]
fn checked_mode_names_the_access_and_leaves_the_output_alone() {
    let folder = Folder::with_variable("", "array<u32>", "v[v[0]] = 1;");
    folder.write("v", &[9u32, 0]);
    folder.run("--arg v=v --out v=v --checked").fails(1, &["`main`", "`v`", "9", "line 3"]);
    assert_eq!(folder.read::<u32>("v"), [9, 0]);
    folder.run("--arg v=v --out v=new --checked").fails(1, &[]);
    assert!(!folder.0.path().join("new").exists());
}

#[test]
fn each_repeat_starts_from_the_arguments() {
    let folder = Folder::with_variable("", "array<u32>", "v[0] += 1; v[v[0]] = 7;");
    folder.run("--arg v=zeros:2 --out v=v --checked --repeat 4").succeeds();
    assert_eq!(folder.read::<u32>("v"), [1, 7]);
}

#[test]
fn outputs_that_cannot_be_kept_are_refused() {
    let folder = Folder::with(SAXPY);
    let run = |outs| folder.run(&format!("--arg params=1,1 --arg x=1 --arg y=1 {outs}"));
    run("--out y=absent/y.npy").fails(2, &["`y`", "absent/y.npy"]);
    run("--out x=same --out y=./same").fails(2, &["`y`", "another output"]);
}
