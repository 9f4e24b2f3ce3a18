//! Splits WGSL into tokens, for the checks that must come before naga's parser.
//!
//! This is not a full lexer. It agrees with naga on what is a comment, a name and a bracket, and
//! leaves every other judgement to naga.

/// A name, a number, `<<` or one other character.
#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub(super) text: &'a str,
    /// Its first byte in the source.
    pub(super) start: usize,
}

impl Token<'_> {
    pub(super) fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub(super) fn is_name(&self) -> bool {
        self.text.starts_with(is_name_part) && !self.is_number()
    }

    pub(super) fn is_number(&self) -> bool {
        starts_with_number(self.text)
    }
}

pub(super) fn tokens(source: &str) -> Vec<Token<'_>> {
    let (mut tokens, mut start) = (Vec::new(), 0);
    while let Some(first) = source[start..].chars().next() {
        let rest = &source[start..];
        let until = |ends: fn(char) -> bool| rest.find(ends).unwrap_or(rest.len());
        let (length, is_token) = match first {
            _ if is_blank(first) => (until(|next| !is_blank(next)), false),
            '/' if rest.starts_with("//") => (until(is_line_break), false),
            '/' if rest.starts_with("/*") => (comment_length(rest), false),
            '<' if rest.starts_with("<<") => (2, true),
            '"' => (string_length(rest).unwrap_or(rest.len()), true),
            _ if starts_with_number(rest) => (number_length(rest), true),
            _ if is_name_part(first) => (until(|next| !is_name_part(next)), true),
            _ => (first.len_utf8(), true),
        };
        if is_token {
            tokens.push(Token { text: &rest[..length], start });
        }
        start += length;
    }
    tokens
}

fn is_line_break(character: char) -> bool {
    matches!(character, '\n'..='\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn is_blank(character: char) -> bool {
    is_line_break(character) || matches!(character, ' ' | '\t' | '\u{200e}' | '\u{200f}')
}

fn is_name_part(character: char) -> bool {
    character.is_ascii_alphanumeric()
        || character == '_'
        || !(character.is_ascii() || is_blank(character))
}

fn starts_with_number(text: &str) -> bool {
    matches!(text.as_bytes(), [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..])
}

/// The sign of an exponent counts as an operator, which makes no difference to the checks.
fn number_length(text: &str) -> usize {
    text.find(|next: char| !next.is_ascii_alphanumeric() && next != '.').unwrap_or(text.len())
}

/// Block comments nest.
fn comment_length(text: &str) -> usize {
    let (mut depth, mut rest) = (0usize, text.as_bytes());
    loop {
        (depth, rest) = match rest {
            [b'/', b'*', rest @ ..] => (depth + 1, rest),
            [b'*', b'/', rest @ ..] => (depth - 1, rest),
            [_, rest @ ..] => (depth, rest),
            [] => (0, rest),
        };
        if depth == 0 {
            return text.len() - rest.len();
        }
    }
}

fn string_length(text: &str) -> Option<usize> {
    let mut is_escaped = false;
    let closes = |byte: u8| {
        let was_escaped = is_escaped;
        is_escaped = !was_escaped && byte == b'\\';
        !was_escaped && byte == b'"'
    };
    text.bytes().skip(1).position(closes).map(|inside| inside + 2)
}
