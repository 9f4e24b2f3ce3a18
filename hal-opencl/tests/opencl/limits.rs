//! Source that would end the process gives the right result or a typed error.

use anyhow::Result;
use hal_core::{DeviceHandle, ErrorKind, Signature};

use crate::support::{device, load_body, module, run};

/// Whether the device runs kernels with a driver whose bitcode the backend reads.
fn is_inspected(device: &DeviceHandle) -> bool {
    let driver = device.info().driver.clone().unwrap_or_default();
    cfg!(target_os = "linux") && (driver.contains("Portable") || driver.contains("Oclgrind"))
}

fn assert_refused(device: &DeviceHandle, ahead: &str, body: &str, kind: ErrorKind, cause: &str) {
    let error = load_body(device, ahead, body).unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(cause), "no {cause:?} in {error}");
}

/// A function that keeps `WORDS` private words across a barrier, and gives `seed + at`.
const KEEP: &str = "__attribute__((noinline)) uint keep(uint seed, uint at) {
    uint words[WORDS];
    for (uint i = 0; i <= at && i < WORDS; i++) words[i] = seed + i;
    barrier(CLK_GLOBAL_MEM_FENCE);
    return words[min(at / 2, WORDS - 1u)] + (at - at / 2);
}";

#[test]
fn private_arrays_work_in_the_largest_group_that_a_kernel_reports() -> Result<()> {
    let device = device!();
    let most = device.limits().max_group_items;
    let once =
        "uint i = get_local_id(0); if (HAL_LEN(x) >= get_local_size(0)) x[i] = keep(i, x[i]);";
    let thrice = once.replace("keep(i, x[i])", "keep(keep(keep(i, x[i]), 0), 0)");
    for (words, body, is_reduced) in
        [(1 << 10, once, false), (1 << 17, once, true), (1 << 17, &thrice, true)]
    {
        if is_reduced && !is_inspected(&device) {
            continue;
        }
        let kernel = load_body(&device, &format!("#define WORDS {words}\n{KEEP}"), body)?;
        let items = kernel.max_group_items();
        assert_eq!(run(&kernel, items, &vec![9; items as usize])?, Vec::from_iter(9..9 + items));
        if is_inspected(&device) {
            assert_eq!(items < most, is_reduced, "{words} words allow {items} items");
        }
        assert_eq!(run(&kernel, items + 1, &[0]).unwrap_err().kind(), ErrorKind::TooLarge);
    }
    Ok(())
}

#[test]
fn what_the_driver_builds_but_cannot_run_is_refused() -> Result<()> {
    use ErrorKind::{Compile, TooLarge};
    let device = device!();
    if !is_inspected(&device) {
        return Ok(());
    }
    let huge = format!("#define WORDS (1 << 28)\n{KEEP}");
    assert_refused(&device, &huge, "x[0] = keep(1, x[0]);", TooLarge, "private memory");
    let shared = "t[x[0]] = 1; barrier(CLK_LOCAL_MEM_FENCE); x[0] = t[x[1]];";
    // The first size is 0 in 32 bits.
    assert_refused(&device, "", &format!("local uint t[1 << 30]; {shared}"), TooLarge, "k.t");
    assert_refused(&device, "", &format!("local uint t[1 << 25]; {shared}"), TooLarge, "`local`");
    let fibonacci = "uint f(uint n) { return n < 2 ? n : f(n - 1) + f(n - 2); }";
    assert_refused(&device, fibonacci, "x[0] = f(x[0]);", Compile, "`f` calls itself");
    // Oclgrind has no need to inline, and aborts within the build at an undefined variable.
    if !device.info().name.starts_with("Oclgrind") {
        let aligned = "uint a[4] __attribute__((aligned(32768))); uint i = get_local_id(0);
            a[i % 4] = i; barrier(CLK_GLOBAL_MEM_FENCE); x[i] = a[(x[i] + i) % 4];";
        let kernel = load_body(&device, "", aligned)?;
        let items = kernel.max_group_items();
        assert_eq!(run(&kernel, items, &vec![0; items as usize])?, Vec::from_iter(0..items));
        let double = |n| format!("void f{}(global uint *x) {{ f{n}(x); f{n}(x); }}", n + 1);
        let calls = (0..22).map(double).collect::<String>();
        let calls = format!("void f0(global uint *x) {{ x[get_local_id(0)] += x[0]; }} {calls}");
        assert_refused(&device, &calls, "f22(x);", TooLarge, "inlining");
        let undefined = "extern constant uint table[4];";
        assert_refused(&device, undefined, "x[0] = table[x[0]];", Compile, "`table`");
    }

    let code = format!(
        "#define WORDS (1 << 20)\n{KEEP}
        kernel void k(global uint *x, HAL_LAUNCH) {{ HAL_BEGIN(k); x[0] = keep(1, x[0]); }}"
    );
    let fixed = Signature::new("k").read_write::<u32>("x").group_size(128);
    assert_eq!(device.load(&module(fixed, &code)).unwrap_err().kind(), TooLarge);
    Ok(())
}

#[test]
fn deep_and_long_source_runs_from_a_small_stack() -> Result<()> {
    let device = device!();
    let work = move || -> Result<()> {
        let sum = vec!["a"; 4001].join(" + ");
        let lines = "b += a; /* as long as a real line */\n".repeat(8000);
        let calls = format!("{}a{}", "SAME(".repeat(500), ")".repeat(500));
        let body = format!(
            "if (HAL_LEN(x) < 4) return; uint a = x[0], b = 0;\n{lines}
            x[0] = {sum}; x[1] = {}a; x[2] = b; x[3] = {calls};",
            // The compiler takes more than 20 MiB of stack for this.
            "(uint)".repeat(4000),
        );
        let kernel = load_body(&device, "#define SAME(a) a", &body)?;
        assert_eq!(run(&kernel, 1, &[3, 0, 0, 0])?, [12_003, 3, 24_000, 3]);
        // A driver's cache can spare the build above, but never one that fails.
        let broken = format!("x[0] = {}unknown;", "(uint)".repeat(4000));
        assert_refused(&device, "", &broken, ErrorKind::Compile, "unknown");
        Ok(())
    };
    std::thread::Builder::new().stack_size(128 << 10).spawn(work)?.join().unwrap()
}

#[test]
fn source_past_a_limit_is_refused_before_the_driver_sees_it() -> Result<()> {
    let device = device!();
    let refused = |ahead: &str, body: &str, cause| {
        assert_refused(&device, ahead, body, ErrorKind::TooLarge, cause);
    };
    // Each line doubles the text of the one before.
    let doubling = |first: &str, lines: usize| -> String {
        let line = |n| format!("#define A{} A{n} A{n}\n", n + 1);
        format!("#define A0 {first}\n{}", (0..lines).map(line).collect::<String>())
    };
    refused("", &format!("x[0] = {}0;", "~".repeat(1 << 17)), "one statement");
    refused(&doubling(&"~".repeat(1 << 10), 7), "x[0] = A7 0;", "one statement");
    refused(&format!("#if {}0\n#endif", "!".repeat(1 << 17)), "", "one statement");
    refused(&doubling(&";".repeat(1 << 12), 60), "A60", "macro expansions");
    let twice = format!("{}a{}", "TWICE(".repeat(60), ")".repeat(60));
    refused("#define JOIN(a) a##a\n#define TWICE(a) JOIN(a)", &twice, "macro expansions");
    let strings = format!("{}\"a\"{}", "QUOTE(".repeat(22), ")".repeat(22));
    refused("#define TEXT(a) #a\n#define QUOTE(a) TEXT(a)", &strings, "string that a macro makes");
    refused(&doubling(&format!("\"{}\"", "a".repeat(60_000)), 16), "A16", "macro expansions");
    let calls = format!("{}{}", "SAME(".repeat(1100), ")".repeat(1100));
    refused("#define SAME(a) a", &calls, "nesting of macro calls");
    refused(&" ".repeat(16 << 20), "", "bytes in the source");
    assert_eq!(run(&load_body(&device, "", "if (HAL_LEN(x)) x[0]++;")?, 1, &[1])?, [2]);
    Ok(())
}
