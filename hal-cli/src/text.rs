//! Text files as editors and shells save them.

/// UTF-16 with a byte order mark, or UTF-8.
pub(crate) fn decode(file: &[u8]) -> String {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    match file {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        // Only titles, notes and comments can hold letters of another code page.
        _ => String::from_utf8_lossy(file).trim_matches(['\u{FEFF}', '\u{1A}']).to_owned(),
    }
}
