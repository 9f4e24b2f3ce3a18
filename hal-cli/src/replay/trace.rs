//! Reads a trace of allocations, as programs record it and as spreadsheets save it.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use csv::{ReaderBuilder, StringRecord, Trim};

use super::number::{thousands_mark, whole_number};

const SEPARATORS: [u8; 5] = *b",;\t| ";

/// One row. Allocations are numbered from 0, in the file's order.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Event {
    Alloc { bytes: usize, line: usize },
    Free { allocation: usize },
}

/// Where the three columns are.
#[derive(Clone, Copy)]
struct Columns {
    op: usize,
    id: usize,
    bytes: usize,
    /// The cells of the first row.
    width: usize,
    /// The column right after the bytes has a heading.
    has_next: bool,
}

impl Columns {
    fn of_header(row: &StringRecord) -> Option<Self> {
        let find = |name| row.iter().position(|cell| cell.eq_ignore_ascii_case(name));
        let (op, id, bytes) = (find("op")?, find("id")?, find("bytes")?);
        let has_next = row.get(bytes + 1).is_some_and(|heading| !heading.is_empty());
        Some(Self { op, id, bytes, width: row.len(), has_next })
    }

    /// A file without a header has the usual order.
    fn of_data(row: &StringRecord) -> Option<Self> {
        (row.len() >= 3 && is_op(&row[0])).then_some(Self {
            op: 0,
            id: 1,
            bytes: 2,
            width: 3,
            has_next: false,
        })
    }

    /// Refuses a number that the separator has cut in two.
    fn check_cells(self, row: &StringRecord, separator: char) -> Result<()> {
        let cell = |index| row.get(index).unwrap_or_default();
        let (bytes, next) = (cell(self.bytes), cell(self.bytes + 1));
        let is_cut = (1..=3).contains(&bytes.len())
            && next.len() == 3
            && next.bytes().all(|byte| byte.is_ascii_digit())
            && (!self.has_next || next.starts_with('0'))
            && matches!(separator, ',' | ' ');
        ensure!(
            !is_cut && row.iter().skip(self.width).all(str::is_empty),
            "the row has more cells than the header; quote a number that holds the separator"
        );
        Ok(())
    }

    /// A note may have several lines, but one that holds rows has swallowed them.
    fn check_quotes(self, row: &StringRecord, separator: char) -> Result<()> {
        let mut quoted_lines = row.iter().flat_map(|cell| cell.lines().skip(1));
        let is_row =
            |line: &str| line.split(separator).nth(self.op).is_some_and(|op| is_op(op.trim()));
        ensure!(
            !quoted_lines.any(is_row),
            "a quote is opened here and not closed before the next row"
        );
        Ok(())
    }
}

fn is_op(cell: &str) -> bool {
    ["alloc", "free"].iter().any(|op| cell.eq_ignore_ascii_case(op))
}

/// Checks the whole file, so that a bad row is found before any memory is taken.
pub(super) fn parse(text: &str) -> Result<Vec<Event>> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (skipped, separator, columns) = find_table(&text).context(
        "no header row with the columns `op`, `id` and `bytes` was found; \
         the file must be CSV, and not compressed",
    )?;
    let table = text.splitn(skipped + 1, '\n').last().unwrap_or_default();

    let rows: Vec<_> = reader(table, separator).into_records().collect::<Result<_, _>>()?;
    let numbers = rows.iter().filter_map(|row| row.get(columns.bytes));
    // Where a comma separates the cells, it is nobody's decimal mark.
    let thousands =
        numbers.filter_map(thousands_mark).next().or((separator == b',').then_some(','));
    let mut trace = Trace { thousands, ..Trace::default() };
    let (mut line, mut counted) = (skipped + 1, 0);
    for row in rows {
        // The reader's own position lies before the empty lines that it has skipped.
        let position = row.position().map_or(counted, |position| position.byte() as usize);
        let start = table.len() - table[position..].trim_start_matches('\n').len();
        line += table[counted..start].matches('\n').count();
        counted = start;
        trace.add(&row, columns, separator.into(), line).with_context(|| format!("line {line}"))?;
    }
    Ok(trace.events)
}

fn reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).trim(Trim::All).delimiter(separator);
    builder.from_reader(text.as_bytes())
}

/// The number of lines above the table, its separator and its columns.
fn find_table(text: &str) -> Option<(usize, u8, Columns)> {
    let lines = text.split('\n').enumerate();
    let mut likely = lines.filter(|(_, line)| {
        let line = line.to_ascii_lowercase();
        ["bytes", "alloc", "free"].iter().any(|word| line.contains(word))
    });
    likely.find_map(|(index, line)| {
        SEPARATORS.into_iter().find_map(|separator| {
            let row = reader(line, separator).into_records().next()?.ok()?;
            let headless = || Columns::of_data(&row).filter(|_| separator != b' ');
            Some((index, separator, Columns::of_header(&row).or_else(headless)?))
        })
    })
}

#[derive(Default)]
struct Trace {
    events: Vec<Event>,
    allocations: usize,
    /// The mark that is known to group digits in this file.
    thousands: Option<char>,
    /// By id: the allocation's number and its bytes.
    live: HashMap<String, (usize, usize)>,
}

impl Trace {
    fn add(
        &mut self,
        row: &StringRecord,
        columns: Columns,
        separator: char,
        line: usize,
    ) -> Result<()> {
        columns.check_quotes(row, separator)?;
        let is_comment = row.get(0).is_some_and(|cell| cell.starts_with('#'));
        if is_comment || row.iter().all(str::is_empty) || Columns::of_header(row).is_some() {
            return Ok(());
        }
        columns.check_cells(row, separator)?;
        let cell = |index| row.get(index).unwrap_or_default();
        let (op, id, bytes) = (cell(columns.op), cell(columns.id), cell(columns.bytes));
        let key = whole_number(id, self.thousands)
            .map_or_else(|_| id.to_owned(), |number| number.to_string());
        match op.to_ascii_lowercase().as_str() {
            "alloc" | "free" if id.is_empty() => bail!("the id is missing"),
            "alloc" => {
                let bytes = whole_number(bytes, self.thousands)?;
                let earlier = self.live.insert(key, (self.allocations, bytes));
                ensure!(earlier.is_none(), "id {id:?} is allocated twice without a free");
                self.allocations += 1;
                self.events.push(Event::Alloc { bytes, line });
            }
            "free" => {
                let Some((allocation, size)) = self.live.remove(&key) else {
                    bail!("id {id:?} is freed, but is not allocated");
                };
                ensure!(
                    bytes.is_empty() || whole_number(bytes, self.thousands)? == size,
                    "id {id:?} is freed with {bytes} bytes, but was allocated with {size}"
                );
                self.events.push(Event::Free { allocation });
            }
            _ => bail!("the op is {op:?}; write `alloc` or `free`"),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(file: &str) -> Vec<Option<usize>> {
        let size = |event| match event {
            Event::Alloc { bytes, .. } => Some(bytes),
            Event::Free { .. } => None,
        };
        parse(file).unwrap().into_iter().map(size).collect()
    }

    #[test]
    fn saved_forms_mean_the_same() {
        let plain = "op,id,bytes\nalloc,1,4096\nfree,1,4096\n";
        for file in [
            plain,
            "OP;Id;Bytes\r\nALLOC;1;4.096\r\n;;\r\nFree;1;4096,0\r\n",
            "My \"trace\rsep=|\r\rbytes|op|id|note\r4 096|alloc|1|x\r|free|1",
            "op\tid\tbytes\t\n alloc \t1\t\"4,096\"\t\n# a note\nfree\t1.0\t4096\t\n",
            "alloc,1,4.096E+03\nfree,1,4096",
            "op,id,bytes,note\nalloc,1,4096,\"two\nlines\"\nfree,1,4096,123",
        ] {
            assert_eq!(sizes(file), [Some(4096), None], "{file:?}");
        }
    }

    #[test]
    fn other_rows_tell_what_a_mark_means() {
        assert_eq!(sizes("alloc;1;70.000\nalloc;2;4.096"), [Some(70_000), Some(4096)]);
        assert_eq!(sizes("alloc,1,\"70,000\""), [Some(70_000)]);
    }

    #[test]
    fn a_bad_row_gets_its_line_and_its_cause() {
        for (row, cause) in [
            ("grow,2,8", "write `alloc` or `free`"),
            ("alloc,1,8", "allocated twice"),
            ("free,2,8", "not allocated"),
            ("free,1,9", "allocated with 8"),
            ("alloc,,8", "id is missing"),
            ("alloc,2", "bytes is missing"),
            ("alloc,2,-8", "not a whole number"),
            ("alloc,2,1.5", "not a whole number"),
            ("alloc,2,1.54E+08", "not a whole number"),
            ("alloc,2,512.000", "may mean"),
            ("alloc,2,4,096", "more cells"),
            ("alloc,2,99999999999999999999999", "can address"),
        ] {
            let file = format!("title\r\n\r\nop,id,bytes\r\nalloc,1,8\r\n\r\n\r\n{row}\r\n");
            let message = format!("{:#}", parse(&file).unwrap_err());
            assert!(message.starts_with("line 7: ") && message.contains(cause), "{message}");
        }
        for (file, cause) in [
            ("op,id,bytes,\nalloc,1,65,536", "line 2: the row has more cells"),
            ("op,id,bytes,note\nalloc,1,4,096", "line 2: the row has more cells"),
            ("op,id,bytes,note\nalloc,1,8,\"weights\nalloc,2,8,", "line 2: a quote"),
        ] {
            let message = format!("{:#}", parse(file).unwrap_err());
            assert!(message.starts_with(cause), "{message}");
        }
        assert!(parse("").unwrap_err().to_string().contains("no header"));
    }
}
