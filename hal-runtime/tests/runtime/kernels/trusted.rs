//! WGSL with no checks, and what keeps the promise from spreading.

use hal_runtime::ErrorKind::{InvalidArgument, OutOfBounds};
use hal_runtime::{Format, Grid, ModuleSource, Signature};
use hal_wgsl::front::{Shader, Variant};
use hal_wgsl::ir::for_each_statement;

use super::mock::Mock;
use super::{TWO_KERNELS, load, refused, two_kernels};
use crate::child;

fn trusted(source: ModuleSource) -> ModuleSource {
    // SAFETY: outside checked mode, the tests launch `scale` only with an `x` as long as `out`.
    unsafe { source.trusted() }
}

/// The indices that are still tested in `scale`, when `source` is built with the text of `owner`.
fn tested_indices(source: &ModuleSource, owner: &ModuleSource) -> usize {
    let shader = Shader::new(source, owner.code_in(Format::STANDARD_WGSL).unwrap()).unwrap();
    let entry = shader.entry(&source.signatures()[0], Mock::new().open().capabilities()).unwrap();
    let program = entry.lower(Variant { group_size: [4, 1, 1], shared_bytes: 0 }).unwrap();
    let mut count = 0;
    for_each_statement(&program.body, &mut |statement| {
        let indices = statement.access().into_iter().flat_map(|access| &access.indices);
        count += indices.filter(|index| !index.is_proved).count();
    });
    count
}

#[test]
fn only_the_text_that_was_trusted_loses_its_checks() {
    let (plain, source) = (two_kernels(), trusted(two_kernels()));
    let other = two_kernels().standard_wgsl(&format!("{TWO_KERNELS} "));
    assert!(tested_indices(&plain, &plain) > 0);
    assert_eq!(tested_indices(&source, &source), 0);
    assert!(tested_indices(&source, &other) > 0);
    assert!(tested_indices(&source.clone().checked(true), &source) > 0);

    let code = other.code_in(Format::STANDARD_WGSL).unwrap();
    assert!(!source.clone().standard_wgsl(TWO_KERNELS).is_trusted());
    assert!(!source.clone().wgsl("").is_trusted());
    assert!(!source.clone().code(code.clone()).is_trusted());
    let refined = source.refine("scale", |scale| scale);
    refused(InvalidArgument, &["before it is trusted"], Mock::new().open().load(&refined));
}

#[test]
fn trusted_code_has_a_build_of_its_own() {
    let mock = Mock::new();
    let (builds, device) = (mock.builds.clone(), mock.open());
    for (is_trusted, is_checked, count) in
        [(true, false, 1), (false, false, 2), (true, false, 2), (false, true, 3), (true, true, 3)]
    {
        let source = if is_trusted { trusted(two_kernels()) } else { two_kernels() };
        device.load(&source.checked(is_checked)).unwrap();
        assert_eq!(builds.lock().unwrap().len(), count);
    }
}

#[test]
fn a_signature_can_leave_the_promise_to_each_launch() {
    let device = Mock::new().open();
    let source = trusted(two_kernels().refine("scale", Signature::unchecked));
    assert!(load(&device, &source, "scale").is_unchecked());
    assert!(!load(&device, &source, "count").is_unchecked());
    assert!(!load(&device, &source.checked(true), "scale").is_unchecked());
}

#[test]
fn it_runs_on_every_backend_and_checked_mode_overrides_it() {
    if !child::is_child() {
        let run = |backend| child::expect_exit(&mut child::command(backend), 0);
        return child::backends().into_iter().for_each(run);
    }
    let (device, source) = (hal_runtime::open("auto").unwrap(), trusted(two_kernels()));
    let stream = device.stream().unwrap();
    let (out, x) = (stream.zeros::<f32>(3).unwrap(), stream.upload(&[1f32, 2.0, 3.0]).unwrap());
    stream.launch(&load(&device, &source, "scale"), Grid::items(3), (&out, &x, 2f32)).unwrap();
    assert_eq!(stream.download(&out).unwrap(), [2.0, 4.0, 6.0]);

    let checked = load(&device, &source.checked(true), "scale");
    stream.launch(&checked, Grid::items(3), (&out, x.slice(..2).unwrap(), 2f32)).unwrap();
    refused(OutOfBounds, &["`x`"], stream.download(&out));
}
