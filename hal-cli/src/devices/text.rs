//! The devices for a person to read.

use indicatif::HumanCount;
use serde_json::Value;

use super::{Device, Report};
use crate::table::{self, Row, row};

/// The keys of `memory` and `limits` whose values are bytes.
const SIZES: [&str; 7] = [
    "total",
    "free",
    "max_allocation",
    "max_binding",
    "alignment",
    "max_value_bytes",
    "max_shared_bytes",
];

/// A backend that has no limit reports the largest length that 64 bits can address.
const UNLIMITED: u64 = i64::MAX as u64;

/// Each device's name, the absent backends, and then a table with a column for each device.
pub(super) fn render(Report { devices, unavailable }: &Report) -> String {
    let mut text = table::render(devices.iter().map(|device| introduction(device, devices)));
    text.extend(unavailable.iter().map(|absent| format!("{absent}\n")));
    if !devices.is_empty() {
        text += &format!("\n{}", table::by_device(devices, properties));
    }
    text
}

fn introduction(device: &Device, all: &[Device]) -> Row {
    let Device { id, name, kind, driver, physical_device, formats, .. } = device;
    let first = all.iter().find(|it| it.physical_device == *physical_device);
    let same = first.filter(|it| it.id != *id).map(|it| format!(", same hardware as {}", it.id));
    let mut lines = vec![format!("{name} ({kind}{})", same.unwrap_or_default())];
    lines.extend(driver.iter().map(|driver| format!("driver: {driver}")));
    lines.push(format!("formats: {}", formats.join(", ")));
    vec![id.clone(), lines.join("\n")]
}

fn properties(devices: &[Device]) -> Vec<Row> {
    type Section = fn(&Device) -> &serde_json::Map<String, Value>;
    let sections: [(&str, Section); 3] = [
        ("MEMORY", |device| &device.memory),
        ("LIMITS", |device| &device.limits),
        ("CAPABILITIES", |device| &device.capabilities),
    ];
    let mut rows = Vec::new();
    for (title, section) in sections {
        if !rows.is_empty() {
            rows.push(vec![String::new()]);
        }
        rows.push(row(title, devices, |device| device.id.clone()));
        for (key, value) in section(&devices[0]) {
            if value.is_array() {
                rows.extend(["x", "y", "z"].iter().enumerate().map(|(index, axis)| {
                    row(&format!("{key} {axis}"), devices, |it| cell(key, &section(it)[key][index]))
                }));
            } else {
                rows.push(row(key, devices, |device| cell(key, &section(device)[key])));
            }
        }
    }
    rows.push(row("fault_scope", devices, |device| device.fault_scope.into()));
    rows
}

fn cell(key: &str, value: &Value) -> String {
    match value.as_u64() {
        Some(UNLIMITED..) => "unlimited".into(),
        Some(bytes) if SIZES.contains(&key) => table::size(bytes),
        Some(count) => HumanCount(count).to_string(),
        None => value.as_str().unwrap_or("unknown").into(),
    }
}

#[test]
fn any_number_of_devices_fits_the_width() {
    let host = hal_runtime::open("host").unwrap();
    let device = |index| {
        let mut device = super::describe(&host, index);
        (device.id, device.name) = (format!("opencl:{index}"), "昇腾 Beschleuniger ".repeat(9));
        device.limits["max_items"] = u32::MAX.into();
        device
    };
    for (count, tables) in [(1, 1), (5, 1), (16, 4)] {
        let text =
            render(&Report { devices: (0..count).map(device).collect(), unavailable: vec![] });
        assert!(table::widest_line(&text) <= 100, "{text}");
        assert_eq!(text.matches("LIMITS").count(), tables, "{text}");
        assert_eq!(text.matches(" 4,294,967,295").count(), count, "{text}");
    }
}
