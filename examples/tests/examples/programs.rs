//! What the short examples print.

use std::process::Command;

use crate::common::{open_or_skip, stdout_of, with_emulator};

fn on_each_backend(program: &str, check: impl Fn(&str, &str)) {
    for backend in ["host", "opencl", "wgpu"] {
        if let Some(devices) = open_or_skip(&[backend]) {
            check(&devices[0].info().id(), &stdout_of(Command::new(program).arg(backend)));
        }
    }
    if cfg!(feature = "acl") {
        check("acl:0", &stdout_of(with_emulator(Command::new(program).arg("acl"))));
    }
}

#[test]
fn saxpy() {
    on_each_backend(env!("CARGO_BIN_EXE_saxpy"), |device, output| {
        assert_eq!(output, format!("{device}: [12.0, 24.0, 36.0, 48.0]\n"));
    });
}

#[test]
fn overlap() {
    let expected: String = (1..=8).map(|n| format!("mean square {}\n", n * n)).collect();
    on_each_backend(env!("CARGO_BIN_EXE_overlap"), |_, output| assert_eq!(output, expected));
}

#[test]
fn custom_allocator() {
    let expected =
        "results: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]\n11 buffers from 2 driver allocations\n";
    on_each_backend(env!("CARGO_BIN_EXE_custom_allocator"), |_, output| {
        assert_eq!(output, expected)
    });
}

#[cfg(feature = "opencl")]
#[test]
fn vendor_library() {
    // SAFETY: CLBlast's initialisers are harmless.
    let clblast = unsafe { libloading::Library::new("libclblast.so.1") };
    let clblast = clblast.inspect_err(|error| hal_conformance::skip_without("clblast", error));
    on_each_backend(env!("CARGO_BIN_EXE_vendor_library"), |device, output| {
        let path = match device.split(':').next() {
            Some("opencl") if clblast.is_ok() => hal_runtime::CodePath::Library,
            Some("acl") => hal_runtime::CodePath::Fallback,
            _ => hal_runtime::CodePath::Wgsl,
        };
        assert_eq!(output, format!("{path}: [19.0, 22.0, 43.0, 50.0]\n"));
    });
}

#[test]
fn choose_backend() {
    let program = env!("CARGO_BIN_EXE_choose_backend");
    on_each_backend(program, |device, output| {
        assert!(output.contains(&format!("found {device}: ")), "{output}");
        assert!(output.contains(&format!("chose {device}, ")), "{output}");
    });

    // Left to itself, it takes the host unless a real accelerator suits it.
    let output = stdout_of(&mut Command::new(program));
    let chosen = output.lines().last().unwrap().split([' ', ',']).nth(1).unwrap();
    assert_ne!(hal_runtime::open(chosen).unwrap().info().kind, hal_runtime::DeviceKind::Software);
}
