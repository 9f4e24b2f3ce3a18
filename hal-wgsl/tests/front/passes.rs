//! The passes, on the kernels in `tests/passes`. Each file ends with the IR that it should become.
//! `HAL_WRITE_IR=1` writes that instead of comparing it. A file that mentions a gang also goes through
//! the passes for a generator with lanes.

use std::fs;
use std::path::Path;

use hal_core::{Capabilities, Feature, Format, Support};
use hal_wgsl::front::{Shader, Variant};
use hal_wgsl::passes::{coalesced, with_shared_quotients, without_library_calls};

const MARK: &str = "\n/* IR\n";
const LANES: u32 = 16;

fn lowered(wgsl: &str) -> hal_core::Result<String> {
    let source = hal_wgsl::module("test.wgsl", wgsl)?;
    let shader = Shader::new(&source, source.code_in(Format::STANDARD_WGSL).unwrap())?;
    let mut capabilities = Capabilities::default();
    capabilities.set(Feature::I64, Support::Native);
    let entry = shader.entry(&source.signatures()[0], &capabilities)?;
    let group_size = entry.fixed_group_size().unwrap();
    let mut program = entry.lower(Variant { group_size, shared_bytes: 0 })?;
    if wgsl.contains("gang") {
        program = without_library_calls(&program, LANES)?;
        for improve in [with_shared_quotients, coalesced] {
            program = improve(&program, LANES).unwrap_or(program);
        }
    }
    Ok(program.to_string())
}

#[test]
fn each_kernel_becomes_the_ir_in_its_file() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/passes");
    let paths: Vec<_> = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).collect();
    assert!(!paths.is_empty());
    for path in paths {
        let text = fs::read_to_string(&path).unwrap();
        let wgsl = text.split(MARK).next().unwrap();
        let found = format!("{wgsl}{MARK}{}*/\n", lowered(wgsl).unwrap());
        if std::env::var_os("HAL_WRITE_IR").is_some() {
            fs::write(&path, &found).unwrap();
        } else {
            assert!(found == text, "{} has become\n{found}", path.display());
        }
    }
}
