//! Whole numbers, as spreadsheets write them in each locale.

use anyhow::{Context, Result, bail, ensure};

/// The mark in a number such as `4.096`, which as bytes can only group digits.
pub(super) fn thousands_mark(cell: &str) -> Option<char> {
    let (before, last) = cell.rsplit_once(['.', ','])?;
    let mark = cell[before.len()..].chars().next()?;
    let is_group = last.len() == 3 && last.bytes().all(|byte| byte.is_ascii_digit());
    (is_group && (last != "000" || before.contains(mark))).then_some(mark)
}

/// The digits of `4.096E+03`. A spreadsheet that left some out has rounded the number.
fn unrounded_digits(text: &str) -> Option<String> {
    let (mantissa, exponent) = text.split_once(['e', 'E'])?;
    let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
    let (shifted, rest) = fraction.split_at_checked(exponent.parse().ok()?)?;
    rest.bytes().all(|byte| byte == b'0').then(|| format!("{whole}{shifted}"))
}

/// Accepts `4096`, `4096.0`, `4,096`, `4.096`, `4 096` and `4.096E+03`.
pub(super) fn whole_number(cell: &str, thousands: Option<char>) -> Result<usize> {
    ensure!(!cell.is_empty(), "the number of bytes is missing");
    let text = cell.trim_start_matches(['\'', '+']);
    let expanded = unrounded_digits(text);
    let text = expanded.as_deref().unwrap_or(text);
    let whole = match text.rsplit_once(['.', ',']) {
        Some((whole, "000"))
            if whole.len() <= 3 && thousands.is_none_or(|mark| !text.contains(mark)) =>
        {
            bail!("{cell:?} may mean {whole} or {whole}000; write it with digits only")
        }
        Some((whole, fraction)) if fraction.len() != 3 && fraction.bytes().all(|b| b == b'0') => {
            whole
        }
        _ => text,
    };
    let groups: Vec<_> =
        whole.split([',', '.', ' ', '\'', '_', '’', '\u{A0}', '\u{202F}']).collect();
    let is_grouped = (1..=3).contains(&groups[0].len())
        && !groups[0].starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3);
    let digits = groups.concat();
    ensure!(
        (groups.len() == 1 || is_grouped)
            && !digits.is_empty()
            && digits.bytes().all(|byte| byte.is_ascii_digit()),
        "{cell:?} is not a whole number of bytes; write it with digits only"
    );
    digits.parse().with_context(|| format!("{cell} bytes are more than this machine can address"))
}
