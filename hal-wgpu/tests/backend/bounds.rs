//! Out of bounds, a load gives zero and a store does nothing. In checked mode the launch fails.

use hal_core::{ErrorKind, Grid, Result};

use crate::open;
use crate::standard::{load, source};

const DECLARATIONS: &str = "struct Pair { a: u32, b: vec2u } \
    @group(1) @binding(0) var<storage, read_write> pairs: array<Pair>; \
    @group(1) @binding(0) var<storage, read_write> counts: array<atomic<u32>>; \
    var<workgroup> w: array<u32, 2>; var<private> m: mat2x2f; const TABLE = array(5u, 6); \
    fn put(p: ptr<function, u32>) -> u32 { *p = 7; return *p; }";

#[test]
fn every_kind_of_index_is_guarded_and_reported() -> Result<()> {
    let Some(device) = open() else { return Ok(()) };
    // `n` is 8, and each leaves `out[0]` as 1. The other buffer is four words of 3.
    for (body, has_buffer, report) in [
        ("out[n] = 9; out[0] = out[1] - 7;", false, "8 is outside `out`, whose length is 2"),
        ("out[0] = out[-i32(n)] + 1;", false, "-8 is outside `out`"),
        ("let p = pairs[n]; out[0] = p.a + p.b.y + 1;", true, "8 is outside `pairs`"),
        ("pairs[0].b[n] = 9; out[0] = 1;", true, "`pairs`, whose length is 2"),
        ("out[0] = atomicAdd(&counts[n], 1) + 1;", true, "`counts`, whose length is 4"),
        ("out[0] = u32(atomicCompareExchangeWeak(&counts[n], 0, 9).exchanged);", true, "`counts`"),
        ("w[n] = 9; out[0] = w[1] + w[0] + 1;", false, "`w`"),
        ("m[n] = vec2(9); out[0] = u32(m[1].x + m[0].x) + 1;", false, "`m`"),
        ("out[0] = TABLE[n] + 1;", false, "`TABLE`"),
        ("let v = vec3(n); out[0] = v[n] + 1;", false, "`v`, whose length is 3"),
        ("var a = array(1u, 1); out[0] = put(&a[n]) + a[1];", false, "`a`"),
    ] {
        let source = source(DECLARATIONS, &format!("if id.x == 0 {{ let n = out[1]; {body} }}"))?;
        for is_checked in [false, true] {
            let (kernel, stream) =
                (load(&device, &source.clone().checked(is_checked))?, device.stream()?);
            let (all, other) = (stream.upload(&[4u32, 0, 8, 4])?, stream.upload(&[3u32; 4])?);
            let out = all.slice(1..3)?;
            match has_buffer {
                true => stream.launch(&kernel, Grid::groups(1), (&out, &other))?,
                false => stream.launch(&kernel, Grid::groups(1), &out)?,
            }
            if is_checked {
                let error = stream.synchronize().expect_err(body);
                assert_eq!(error.kind(), ErrorKind::OutOfBounds, "{error}");
                let names_it = |part| error.message().contains(part);
                assert!(names_it(report) && names_it("line 3 of test.wgsl"), "{body}: {error}");
            } else {
                assert_eq!(stream.download(&all)?, [4, 1, 8, 4], "{body}");
                assert_eq!(stream.download(&other)?, [3; 4], "{body}");
            }
        }
    }
    Ok(())
}

#[test]
fn a_pointer_that_is_not_used_is_no_fault() -> Result<()> {
    let Some(device) = open() else { return Ok(()) };
    let body = "let p = &out[id.x]; for (var i = id.x; i < arrayLength(&out); i++) { *p += 1; }";
    let (kernel, stream) = (load(&device, &source("", body)?.checked(true))?, device.stream()?);
    let out = stream.zeros::<u32>(2)?;
    stream.launch(&kernel, Grid::groups(1), &out)?;
    assert_eq!(stream.download(&out)?, [2, 1]);
    Ok(())
}
