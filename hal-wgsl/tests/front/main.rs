//! The front end, which needs no device.

mod checks;
mod errors;
mod overrides;
mod passes;
mod repairs;
mod signatures;

use hal_core::{Capabilities, Error, Feature, Format, ModuleSource, Result, Support};
use hal_wgsl::front::{Entry, Shader, Variant};

const OUT: &str = "@group(0) @binding(0) var<storage, read_write> out: array<u32>;";
const VARIANT: Variant = Variant { group_size: [64, 1, 1], shared_bytes: 0 };

/// The kernel `k`. Its declarations are on line 1, `out` on line 2, its name on line 3 and its body
/// on line 4.
fn text(declarations: &str, body: &str) -> String {
    format!(
        "{declarations}\n{OUT}\n\
         @compute @workgroup_size(8) fn k(@builtin(global_invocation_id) id: vec3u) {{\n{body}\n}}"
    )
}

fn module(declarations: &str, body: &str) -> Result<ModuleSource> {
    hal_wgsl::module("test.wgsl", &text(declarations, body))
}

/// The kernel `k`, for a device that has every feature but those `missing`.
fn entry_without(source: &ModuleSource, missing: &[Feature]) -> Result<Entry> {
    let mut capabilities = Capabilities::default();
    for feature in Feature::ALL {
        capabilities.set(*feature, Support::native_if(!missing.contains(feature)));
    }
    let code = source.code_in(Format::STANDARD_WGSL).or(source.code_in(Format::WGSL)).unwrap();
    let signature = source.signatures().iter().find(|signature| signature.name() == "k");
    Shader::new(source, code)?.entry(signature.unwrap(), &capabilities)
}

/// The kernel `k`, once it has been lowered.
fn entry(source: &ModuleSource) -> Result<Entry> {
    let entry = entry_without(source, &[])?;
    entry.lower(VARIANT).map(|_| entry)
}

#[track_caller]
fn refusal<T>(outcome: Result<T>, parts: &[&str]) -> Error {
    let Err(error) = outcome else { panic!("it was not refused with {parts:?}") };
    for part in parts {
        assert!(error.to_string().contains(part), "{part:?} is not in:\n{error}");
    }
    error
}
