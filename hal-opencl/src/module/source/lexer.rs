//! Splits OpenCL C into preprocessing tokens, as finely as measuring it needs.

/// The text without a byte order mark, and with every line ending as a line feed.
pub(crate) fn normalize(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// Joins each line that ends in a backslash to the next.
pub(super) fn splice(text: &str) -> String {
    let lines = text.split_inclusive('\n');
    lines.map(|line| line.trim_end().strip_suffix('\\').unwrap_or(line)).collect()
}

pub(super) fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '$' || !c.is_ascii()
}

/// Reads spliced text line by line. Each operator character is a token, apart from `##`.
pub(super) struct Lexer<'a> {
    pub(super) rest: &'a str,
}

impl<'a> Lexer<'a> {
    /// Moves past the line's end, and says whether any text was left.
    pub(super) fn next_line(&mut self) -> bool {
        self.by_ref().for_each(drop);
        self.rest.strip_prefix('\n').map(|rest| self.rest = rest).is_some()
    }

    /// Moves to the next token or line end. A comment is a space, however many lines it has.
    pub(super) fn skip_space(&mut self) {
        loop {
            self.rest = self.rest.trim_start_matches([' ', '\t', '\x0b', '\x0c']);
            if let Some(comment) = self.rest.strip_prefix("/*") {
                self.rest = comment.split_once("*/").map_or("", |(_, rest)| rest);
            } else if self.rest.starts_with("//") {
                self.rest = &self.rest[self.rest.find('\n').unwrap_or(self.rest.len())..];
            } else {
                return;
            }
        }
    }

    /// The length of the literal that starts with `quote`. An unclosed one ends with its line.
    fn literal_length(&self, quote: char) -> usize {
        let mut is_escaped = false;
        for (at, c) in self.rest.char_indices().skip(1) {
            match c {
                '\n' => return at,
                _ if c == quote && !is_escaped => return at + 1,
                _ => is_escaped = c == '\\' && !is_escaped,
            }
        }
        self.rest.len()
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = &'a str;

    /// The next token of the current line.
    fn next(&mut self) -> Option<&'a str> {
        self.skip_space();
        let length = match self.rest.chars().next()? {
            '\n' => return None,
            quote @ ('"' | '\'') => self.literal_length(quote),
            '#' if self.rest.starts_with("##") => 2,
            first if is_word(first) => {
                let is_part = |c| is_word(c) || (c == '.' && first.is_ascii_digit());
                self.rest.find(|c| !is_part(c)).unwrap_or(self.rest.len())
            }
            _ => 1,
        };
        let token;
        (token, self.rest) = self.rest.split_at(length);
        Some(token)
    }
}
