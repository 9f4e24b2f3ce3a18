//! What a profile tells apart.

use hal_runtime::Grid;

#[test]
fn a_profile_keeps_kernels_of_one_name_apart() {
    let device = hal_runtime::host::open().unwrap();
    let (stream, profiler) = (device.stream().unwrap(), device.start_profile().unwrap());
    for name in ["a.wgsl", "b.wgsl", "b.wgsl"] {
        let source = hal_runtime::wgsl(name, "@compute @workgroup_size(1) fn main() {}").unwrap();
        stream.launch(&super::load(&device, &source, "main"), Grid::groups(1), ()).unwrap();
    }
    let profile = profiler.finish().unwrap();
    let mut counts: Vec<_> =
        profile.kernels.iter().map(|it| (it.module.as_deref(), it.count)).collect();
    counts.sort_unstable();
    assert_eq!(counts, [(Some("a.wgsl"), 1), (Some("b.wgsl"), 2)]);
    assert!(profile.to_string().contains("main (a.wgsl)"), "{profile}");
}
