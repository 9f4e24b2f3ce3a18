//! The checks that a backend needs if it translates the source by itself.

use hal_wgsl::front::compiling;
use hal_wgsl::front::for_naga::{needed_checks, resolve};
use naga::{Block, Expression, Statement};

use crate::{VARIANT, entry, module, text};

const DECLARATIONS: &str = "var<workgroup> tile: array<array<u32, 8>, 8>; \
    var<workgroup> flag: atomic<u32>; fn at(i: u32) -> u32 { return tile[0][i]; }";

/// The text of each access that needs a test, and the number of loops that need a bound.
fn needed(body: &str) -> (Vec<String>, usize) {
    let body = format!("let n = out[0]; let s = i32(n); let l = id.x % 8; {body}");
    let (entry, text) =
        (entry(&module(DECLARATIONS, &body).unwrap()).unwrap(), text(DECLARATIONS, &body));
    let found = compiling(text.len(), || {
        let kernel = resolve(&entry, VARIANT)?;
        let (checks, main) =
            (needed_checks(&entry, &kernel), &kernel.module.entry_points[0].function);
        let mut accesses = Vec::new();
        for function in kernel.module.functions.iter().map(|(_, it)| it).chain([main]) {
            let all =
                function.expressions.iter().filter(|it| matches!(it.1, Expression::Access { .. }));
            let spans = all.map(|(handle, _)| function.expressions.get_span(handle));
            accesses.extend(
                spans.filter(|&it| checks.for_index(it)).map(|it| text.as_str()[it].to_owned()),
            );
        }
        Ok((accesses, loops(&main.body).into_iter().filter(|&it| checks.for_loop(it)).count()))
    });
    found.unwrap()
}

fn loops(block: &Block) -> Vec<naga::Span> {
    let within = |(statement, &span): (&Statement, _)| match statement {
        Statement::Loop { body, .. } => [vec![span], loops(body)].concat(),
        Statement::Block(inner) => loops(inner),
        _ => Vec::new(),
    };
    block.span_iter().flat_map(within).collect()
}

#[test]
fn an_index_is_tested_unless_it_is_in_bounds_wherever_it_runs() {
    for (body, expected) in [
        ("tile[l][n & 7] = 1;", &[][..]),
        ("tile[l + 1][l] = 1;", &["tile[l + 1]"]),
        ("if n < arrayLength(&out) { out[n] = 1; }", &[]),
        ("if n <= arrayLength(&out) { out[n] = 1; }", &["out[n]"]),
        ("for (var k = 0; k < 8; k++) { tile[k][l] = 1; }", &[]),
        ("if s < 8 { tile[s][l] = 1; }", &["tile[s]"]),
        ("out[0] = at(l) + at(7 - l);", &[]),
        ("out[0] = at(l) + at(n);", &["tile[0][i]"]),
        // Our own IR drops both of these accesses.
        ("var k = 9; tile[k][l] = 1;", &["tile[k]"]),
        ("let unused = tile[n][l];", &["tile[n]"]),
        // A loop can be cut short.
        ("loop { if out[0] == 1 { return; } } tile[n][l] = 1;", &["tile[n]"]),
        ("var k = n; loop { if out[0] == 1 { k = 0; break; } } tile[k][l] = 1;", &["tile[k]"]),
        (
            "var k = 0u; loop { let old = k; if old > 7 { break; } k = n; continuing { tile[old][0] = 1; } }",
            &["tile[old]"],
        ),
        (
            "let r = atomicCompareExchangeWeak(&flag, 0u, 1u); \
             if !r.exchanged { if r.old_value <= 8 { tile[r.old_value - 1][l] = 1; } }",
            &["tile[r.old_value - 1]"],
        ),
        // A device may round differently from us, and differently each time.
        ("var x = 7.0; tile[u32(x / x * x)][l] = 1;", &["tile[u32(x / x * x)]"]),
        ("let x = f32(n); if u32(x * x) < 8 { tile[u32(x * x)][l] = 1; }", &["tile[u32(x * x)]"]),
        ("var x = 1.0; if x / x < 1 { tile[n][l] = 1; }", &["tile[n]"]),
    ] {
        assert_eq!(needed(body).0, expected, "{body}");
    }
}

#[test]
fn a_loop_is_bounded_unless_it_must_end() {
    for (head, may_not_end) in [
        ("var k = 0u; k < n; k++", false),
        ("var k = l; k < 1000; k += 256", false),
        ("var k = n; k > 0; k--", false),
        ("var k = n; k != 0; k >>= 1", false),
        ("var k = n; k > 0; k /= 10", false),
        ("var k = 1u; k < 256; k *= 2", false),
        ("var k = -s; k < s; k++", false),
        ("var k = s; k >= 0; k--", false),
        ("var k = -2; k <= 2; k++", false),
        ("var k = 0u; k <= n; k++", true),
        ("var k = l; k < n; k += 256", true),
        ("var k = 0u; k < 10; k += l", true),
        ("var k = n; k > 0; k -= 2", true),
        ("var k = n; k > 0; k >>= l", true),
        ("var k = n; k < 256; k *= 2", true),
        ("var k = 0; k <= s; k++", true),
        ("var k = s; k <= 2147483647; k++", true),
        ("var k = 0.0; k < 4; k += 1", true),
    ] {
        let found = needed(&format!("for ({head}) {{ out[0] += 1; }}")).1;
        assert_eq!(found, may_not_end.into(), "{head}");
    }
    assert_eq!(needed("for (var k = 0u; k < n; k++) { if l == 0 { k = 0; } }").1, 1);
    assert_eq!(needed("while out[0] > 0 { for (var k = 0; k < 4; k++) { out[0]--; } }").1, 1);
}
