//! Text from outside: files as editors and shells save them, and what drivers print.

use std::path::Path;

use anyhow::{Context, Result};
use encoding_rs::UTF_8;

pub(crate) fn read(path: &Path) -> Result<String> {
    let file = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(decode(&file))
}

/// UTF-8, or UTF-16 with a byte order mark. Letters of another code page are replaced, since only
/// titles, notes and comments can hold them.
fn decode(file: &[u8]) -> String {
    let (text, encoding, _) = UTF_8.decode(file);
    // Windows' `copy` appends an end-of-file byte, which in UTF-16 is half a character.
    let end_of_file = if encoding == UTF_8 { '\u{1A}' } else { char::REPLACEMENT_CHARACTER };
    text.trim_matches(['\u{FEFF}', end_of_file]).to_owned()
}

/// Replaces the characters that a terminal would obey, and that XML cannot hold even as references.
pub(crate) fn printable(text: &str) -> String {
    let is_unprintable = |c: char| match c {
        '\t' | '\n' | '\r' => false,
        '\u{FFFE}' | '\u{FFFF}' => true,
        _ => c.is_control(),
    };
    text.replace(is_unprintable, "\u{FFFD}")
}

#[test]
fn every_encoding_gives_the_same_text() {
    let text = "größe 名前 🙂\r\n";
    let marked = format!("\u{FEFF}{text}");
    let utf16 =
        |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect::<Vec<_>>();
    for file in [
        text.into(),
        marked.clone().into_bytes(),
        format!("\u{FEFF}{marked}").into_bytes(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ] {
        assert_eq!(decode(&file), text);
        assert_eq!(decode(&[&file[..], b"\x1A"].concat()), text);
    }
    assert_eq!(decode(b"# caf\xE9\nop"), "# caf\u{FFFD}\nop");
}
