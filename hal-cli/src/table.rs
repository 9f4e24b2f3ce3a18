//! Tables that fit 100 columns, and the figures in them.

use std::time::Duration;

use bytesize::ByteSize;
use comfy_table::presets::NOTHING;
use comfy_table::{ContentArrangement, Table};

use crate::text::printable;

/// It does not follow the terminal, so that output looks the same in a log or a bug report.
pub(crate) const WIDTH: u16 = 100;
const GAP: u16 = 2;

pub(crate) type Row = Vec<String>;

/// Aligned columns. A cell that is too wide continues on the next line.
pub(crate) fn render(rows: impl IntoIterator<Item = Row>) -> String {
    let mut table = unwrapped(rows);
    // The last column's gap is trimmed.
    table.set_content_arrangement(ContentArrangement::Dynamic).set_width(WIDTH + GAP);
    table.lines().map(|line| format!("{}\n", line.trim_end())).collect()
}

/// A table with a column for each device. Devices that do not fit go to further tables below.
pub(crate) fn by_device<D>(devices: &[D], rows: impl Fn(&[D]) -> Vec<Row>) -> String {
    let fits = |group: &[D]| {
        let widths = unwrapped(rows(group)).column_max_content_widths().into_iter();
        widths.map(|width| width.saturating_add(GAP)).fold(0, u16::saturating_add) <= WIDTH + GAP
    };
    let most = (2..=devices.len()).rfind(|count| devices.chunks(*count).all(fits)).unwrap_or(1);
    devices.chunks(most).map(|group| render(rows(group))).collect::<Vec<_>>().join("\n")
}

/// A title, and then a cell for each device.
pub(crate) fn row<D>(title: &str, devices: &[D], cell: impl Fn(&D) -> String) -> Row {
    [title.to_owned()].into_iter().chain(devices.iter().map(cell)).collect()
}

fn unwrapped(rows: impl IntoIterator<Item = Row>) -> Table {
    let mut table = Table::new();
    let cells = |row: Row| row.iter().map(|cell| printable(cell)).collect::<Row>();
    table.load_style(NOTHING).add_rows(rows.into_iter().map(cells));
    for column in table.column_iter_mut() {
        column.set_padding((0, GAP));
    }
    table
}

pub(crate) fn size(bytes: u64) -> String {
    ByteSize(bytes).display().iec().to_string()
}

pub(crate) fn time(seconds: f64) -> String {
    format!("{:.1?}", Duration::from_secs_f64(seconds))
}

#[cfg(test)]
pub(crate) fn widest_line(text: &str) -> usize {
    text.lines().map(unicode_width::UnicodeWidthStr::width).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_follow_the_width_on_screen() {
        let rows = [["名前", "a"], ["né", "b\u{1b}[2J"]].map(|row| row.map(String::from).to_vec());
        assert_eq!(render(rows), "名前  a\nné    b\u{FFFD}[2J\n");
        assert_eq!(render([]), "");
    }

    #[test]
    fn a_long_cell_wraps_and_loses_nothing() {
        for name in ["昇腾".repeat(90), "word ".repeat(50), "x".repeat(70_000)] {
            let text = render([vec!["id".into(), name.clone()]]);
            assert!(widest_line(&text) <= 100, "{text}");
            assert_eq!(text.replace([' ', '\n'], ""), format!("id{}", name.replace(' ', "")));
        }
    }

    #[test]
    fn devices_that_do_not_fit_go_to_another_table() {
        let ids: Vec<_> = (0..12).map(|index| format!("accelerator:{index}")).collect();
        let text = by_device(&ids, |ids| vec![row("DEVICE", ids, String::clone)]);
        assert!(widest_line(&text) <= 100, "{text}");
        assert_eq!(text.matches("DEVICE").count(), 2, "{text}");
        assert!(text.split_whitespace().filter(|word| *word != "DEVICE").eq(&ids), "{text}");
    }
}
