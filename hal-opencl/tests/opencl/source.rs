//! Source as editors save it, and the files that it includes.

use std::fs::write;

use anyhow::Result;
use hal_core::{Backend, ErrorKind, Format, Signature};
use hal_opencl::OpenCl;

use crate::support::{device, load_body, module, run, scratch};

#[test]
fn a_byte_order_mark_and_line_endings_change_nothing() -> Result<()> {
    let device = device!();
    let header = format!("{}/two.h", scratch("line-endings")?);
    write(&header, "\u{feff}#define TWO \\\r\n    2\r\n")?;
    let clean = format!(
        "#include \"{header}\"\n#define ADD(a, b) \\\n    (a + \\\n    b)\n// a remark\n\
        kernel void k(global uint *x, HAL_LAUNCH) {{\n    HAL_BEGIN(\n    k);\n\
        if (HAL_LEN(x)) x[0] = ADD(TWO, __LINE__ * 10);\n}}"
    );
    let load = |code: &str| device.load(&module(Signature::new("k").read_write::<u32>("x"), code));
    let (windows, old_mac) = (clean.replace('\n', "\r\n"), clean.replace('\n', "\r"));
    for code in [&clean, &format!("\u{feff}{windows}"), &old_mac] {
        assert_eq!(run(&load(code)?.kernel("k")?, 1, &[0])?, [92], "{code:?}");
    }
    let error = load(&windows.replace("remark", "\0")).unwrap_err();
    assert!(error.to_string().contains("line 5 has a NUL"), "{error}");
    Ok(())
}

#[test]
fn an_edited_header_reaches_the_next_load() -> Result<()> {
    let device = device!();
    let folder = scratch("headers")?;
    write(format!("{folder}/outer.h"), "#pragma once\n#include \"inner.h\"\n#include \"outer.h\"")?;
    let direct = format!("#include \"{folder}/outer.h\"");
    let computed = format!("#define NAME \"{folder}/outer.h\"\n#include NAME");
    for ahead in [direct, computed] {
        let mut kernels = Vec::new();
        for value in [1, 2, 1] {
            write(format!("{folder}/inner.h"), format!("#define VALUE {value}"))?;
            kernels.push((load_body(&device, &ahead, "if (HAL_LEN(x)) x[0] = VALUE;")?, value));
        }
        for (kernel, value) in kernels {
            assert_eq!(run(&kernel, 1, &[0])?, [value]);
        }
    }

    // A build stays in use for as long as its headers are the same.
    let source = module(Signature::new("k"), &format!("#include \"{folder}/outer.h\""));
    let built = OpenCl.open(0)?.load(&source, source.code_in(Format::OPENCL_C).unwrap())?;
    assert!(built.is_current());
    std::fs::remove_file(format!("{folder}/inner.h"))?;
    assert!(!built.is_current());
    Ok(())
}

#[test]
fn a_header_is_held_to_the_limits_of_source() -> Result<()> {
    let device = device!();
    let header = format!("{}/deep.h", scratch("deep-header")?);
    write(&header, format!("constant int deep = {}0;", "~".repeat(1 << 17)))?;
    let error = load_body(&device, &format!("#include \"{header}\""), "").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TooLarge, "{error}");
    if cfg!(unix) {
        let error = load_body(&device, "#include \"/dev/zero\"", "").unwrap_err();
        assert!(error.to_string().contains("not a regular file"), "{error}");
    }
    Ok(())
}
