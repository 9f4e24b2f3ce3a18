//! The figures for a person to read.

use super::Device;
use crate::table::{self, Row, row};

const ON_HOST: &str = "the device does not compile WGSL, so arithmetic and bandwidth are the \
                       host's, with the copies to it and back";

/// The devices, a table with a column for each, and why a figure is missing or is the host's.
pub(super) fn render(devices: &[Device]) -> String {
    let names = table::render(devices.iter().map(|it| vec![it.id.clone(), it.name.clone()]));
    let parts =
        [names, table::by_device(devices, figures), table::render(devices.iter().flat_map(notes))];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

fn figures(devices: &[Device]) -> Vec<Row> {
    let time = |nanoseconds: f64| table::time(nanoseconds / 1e9);
    let rate = |bytes_per_second: f64| format!("{:.2} GB/s", bytes_per_second / 1e9);
    let flops = |per_second: f64| format!("{:.1} GFLOP/s", per_second / 1e9);
    let optional = |figure: Option<String>| figure.unwrap_or_else(|| "not timed".into());
    let mut rows = vec![
        row("MEDIAN", devices, |it| it.id.clone()),
        row("launch", devices, |it| optional(it.figures.launch_ns.map(time))),
        row("round trip", devices, |it| optional(it.figures.round_trip_ns.map(time))),
        row("allocate", devices, |it| time(it.figures.allocate_ns)),
        row("upload", devices, |it| rate(it.figures.upload_bytes_per_second)),
        row("download", devices, |it| rate(it.figures.download_bytes_per_second)),
        row("copy", devices, |it| rate(it.figures.copy_bytes_per_second)),
        row("arithmetic", devices, |it| {
            optional(it.figures.rates.f32_operations_per_second.map(flops))
        }),
        row("bandwidth", devices, |it| {
            optional(it.figures.rates.kernel_bytes_per_second.map(rate))
        }),
    ];
    let ran_on_host = |device: &Device| device.figures.rates.wgsl_ran_on_host;
    if devices.iter().any(ran_on_host) {
        let place = |it: &Device| if ran_on_host(it) { "the host" } else { "the device" }.into();
        rows.push(row("WGSL ran on", devices, place));
    }
    rows
}

fn notes(Device { id, figures, .. }: &Device) -> impl Iterator<Item = Row> {
    let on_host = figures.rates.wgsl_ran_on_host.then_some(ON_HOST);
    let reasons = [figures.no_kernel.as_deref(), figures.rates.no_wgsl.as_deref(), on_host];
    reasons.into_iter().flatten().map(move |reason| vec![id.clone(), reason.into()])
}

#[test]
fn five_fast_devices_share_one_table() {
    let device = |index| Device {
        id: format!("opencl:{index}"),
        name: "昇腾 Beschleuniger ".repeat(9),
        figures: super::measure::Figures {
            launch_ns: Some(1234.0),
            round_trip_ns: None,
            no_kernel: Some("a long reason ".repeat(20)),
            transfer_bytes: 64 << 20,
            upload_bytes_per_second: 5e10,
            download_bytes_per_second: 5e10,
            copy_bytes_per_second: 4e12,
            allocate_ns: 80.0,
            rates: super::rates::Rates {
                f32_operations_per_second: Some(9e13),
                kernel_bytes_per_second: Some(8e12),
                wgsl_ran_on_host: true,
                no_wgsl: None,
            },
        },
    };
    let text = render(&(0..5).map(device).collect::<Vec<_>>());
    assert!(table::widest_line(&text) <= 100 && text.matches("MEDIAN").count() == 1, "{text}");
    let last_row = text.lines().find(|line| line.starts_with("WGSL ran on")).unwrap();
    assert_eq!(last_row.matches("the host").count(), 5, "{text}");
    for figure in ["1.2µs", "not timed", "4000.00 GB/s", "90000.0 GFLOP/s"] {
        assert_eq!(text.matches(figure).count(), 5, "{text}");
    }
}
