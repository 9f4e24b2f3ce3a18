//! Raw files, short forms, and arguments that do not suit their variables.

use crate::{Folder, SAXPY};

#[test]
fn a_missing_unknown_or_repeated_argument_is_named() {
    let folder = Folder::with(SAXPY);
    folder.run("--arg y=1").fails(2, &["`params` (Params) is missing", "`x` (array<f32>) is"]);
    folder.run("--arg z=1").fails(2, &["`z`", "`params`, `spare`, `x`, `y`"]);
    folder.run("--arg x=1 --arg x=2").fails(2, &["`x` is given twice"]);
    folder.run("--arg x=absent.bin").fails(2, &["`x`", "absent.bin"]);
    folder.run("--arg params=1,1 --arg x=1 --out y=y.npy").fails(2, &["`y`", "y=zeros:COUNT"]);
}

#[test]
fn an_unused_binding_and_a_uniform_pass_through() {
    let folder = Folder::with(SAXPY);
    let options = "--arg params=1,2 --arg x=1 --arg y=1 --arg spare=0xff,2u";
    folder.run(&format!("{options} --out spare=spare --out params=params")).succeeds();
    assert_eq!(folder.read::<u32>("spare"), [255, 2]);
    assert_eq!(folder.read::<u32>("params"), [1, 2.0f32.to_bits()]);
}

#[test]
fn a_wrong_size_is_named_but_a_uniform_may_be_padded_with_zeros() {
    let folder = Folder::with(SAXPY);
    let run = |params: &[u32], x: &[u8]| {
        folder.write("params", params);
        folder.write("x", x);
        folder.run("--arg params=params --arg x=x --arg y=0")
    };
    run(&[1, 0], &[0; 4]).succeeds();
    run(&[1, 0, 0, 0], &[0; 4]).succeeds();
    run(&[1], &[0; 4]).fails(2, &["`params`", "has 4 bytes", "takes 8 bytes"]);
    run(&[1, 0, 5, 0], &[0; 4]).fails(2, &["`params`", "has 16 bytes"]);
    run(&[1, 0], &[0; 6]).fails(2, &["`x`", "has 6 bytes", "4 bytes for each element"]);
}

#[test]
fn a_large_uniform_binds() {
    let prelude = "@group(0) @binding(1) var<uniform> table: array<vec4u, 100>;";
    let folder = Folder::with_variable(prelude, "u32", "v = table[99].w;");
    folder.write("table", &(0..400).collect::<Vec<u32>>());
    folder.run("--arg table=table --out v=v").succeeds();
    assert_eq!(folder.read::<u32>("v"), [399]);
}

#[test]
fn short_forms_follow_the_layout() {
    let prelude = "struct List { length: u32, items: array<vec2i> }";
    let folder = Folder::with_variable(prelude, "List", "v.length = arrayLength(&v.items);");
    let run = |value| folder.run(&format!("--arg v={value} --out v=out"));
    run("0,-1,2,3,4").succeeds();
    assert_eq!(folder.read::<i32>("out"), [2, 0, -1, 2, 3, 4]);
    run("zeros:3").succeeds();
    assert_eq!(folder.read::<i32>("out"), [3, 0, 0, 0, 0, 0, 0, 0]);
    run("0,1").fails(2, &["`v`", "then 2 for each element", "got 2"]);
    run("-1,0,0").fails(2, &["`v`", "-1 is not a value of u32"]);
    run("0,0.5,0").fails(2, &["`v`", "0.5 is not a value of i32"]);
    run("zeros").fails(2, &["`v`", "zeros:COUNT"]);
    run("zeros:9999999999999999999").fails(2, &["`v`", "no memory"]);

    folder.write("zeros", &[0, 0, 8, 9]);
    run("zeros").succeeds();
    assert_eq!(folder.read::<i32>("out"), [1, 0, 8, 9]);
}
