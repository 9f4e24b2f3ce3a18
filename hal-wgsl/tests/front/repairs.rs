//! Standard WGSL that naga by itself refuses or misreads.

use hal_core::Result;
use hal_wgsl::front::{Layout, describe};

use crate::{entry, module, refusal, text};

#[test]
fn what_naga_refuses_loads() -> Result<()> {
    for (declarations, body) in [
        ("enable subgroups, f16; requires subgroup_id;", "out[0] = u32(f16(subgroupElect()));"),
        ("enable f16, subgroups; diagnostic(off, subgroup_uniformity);", "out[0] = u32(1h);"),
        ("", "var a = array(1u, 2); let i = 9; out[0] = a[i];"),
        ("", "debugPrintf(\"%f\", 1.5lf);"),
        ("", "let i = -1; out[i] = id[i];"),
        ("", "let zero = 0u; let far = 40u; out[0] = id.x / zero + (id.x << far);"),
        ("", "out[0] = (id.xy % vec2(id.x, 0)).y;"),
        ("override N = 2u;", "var a = array(1u, 2); let n = N; out[0] = a[n] / (n - 2);"),
        (
            "requires unrestricted_pointer_parameters; var<workgroup> w: array<u32, 4>; \
             fn put(p: ptr<workgroup, u32>, all: ptr<storage, array<u32>, read_write>) { \
                 all[*p] = arrayLength(all); }",
            "put(&w[id.x], &out);",
        ),
    ] {
        entry(&module(declarations, body)?)?;
        let with_excerpts = format!("{declarations} @compute @workgroup_size(1) fn other() {{}}");
        entry(&module(&with_excerpts, body)?)?;
    }
    Ok(())
}

#[test]
fn what_wgsl_forbids_is_still_refused() {
    let take = "var<workgroup> w: u32; fn take(p: ptr<storage, u32, read_write>) { *p = 1; }";
    for (declarations, body, cause) in [
        ("", "var a = array(1u, 2); let i = 9; out[0] = a[i] + a[2];", "index 2 is out"),
        ("", "const ZERO = 0u; out[0] = id.x / ZERO;", "zero"),
        ("requires subgroups;", "", "subgroups"),
        (take, "take(&w);", "test.wgsl:4:"),
        (take, "take();", "test.wgsl:4:"),
    ] {
        refusal(module(declarations, body), &[cause]);
    }
}

#[test]
fn pointers_cannot_multiply_functions_without_bound() {
    let pointers = |count| (0..count).map(|it| format!("p{it}: ptr<workgroup, u32>,"));
    let mut declarations = "var<workgroup> a: u32; var<workgroup> b: u32;".to_owned();
    for level in 0..40 {
        let own: String = pointers(level).collect();
        let passed: String = (0..level).map(|it| format!("p{it},")).collect();
        let next = level + 1;
        declarations +=
            &format!("fn f{level}({own}) {{ f{next}({passed} &a); f{next}({passed} &b); }}");
    }
    let last = format!("var n = 1; n = n{};", " + n".repeat(5000));
    declarations += &format!("fn f40({}) {{ {last} }}", String::from_iter(pointers(40)));
    refusal(module(&declarations, "f0();"), &["passing it pointers"]);
}

#[test]
fn a_structure_is_as_aligned_as_its_members_ask() -> Result<()> {
    let declarations = "const LINE = 8; alias Rows = array<B, 2>;
        struct A { @align(2 * (LINE)) x: u32 }
        struct B { a: u32, b: A, @size(20) c: u32 }
        struct C { first: u32, rows: Rows, last: u32 }
        @group(0) @binding(1) var<uniform> c: C;";
    let code = text(declarations, "out[0] = c.rows[1].b.x;");
    let entries = describe("test.wgsl", &code)?;
    let Layout::Struct { members, size } = &entries[0].bindings[1].layout else { panic!() };
    assert_eq!(
        (Vec::from_iter(members.iter().map(|it| it.offset)), *size),
        (vec![0, 16, 144], 160)
    );
    entry(&hal_wgsl::module("test.wgsl", &code)?).map(drop)
}
