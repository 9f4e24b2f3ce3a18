//! Bounds how deeply a compiler recurses on a run of tokens.
//!
//! Each token of a statement can add one level to the syntax tree, as in `a + b + c`, `~~~a` or a
//! chain of `else if`. So a statement's depth is at most its tokens outside brackets, plus the
//! depth of its deepest bracket. Statements and an initialiser's elements lie side by side, so
//! only the deepest of them counts.

use super::lexer::is_word;

#[derive(Default)]
pub(super) struct Depth {
    current: Level,
    /// The brackets around the current one.
    outer: Vec<Level>,
    /// The first byte of the token before.
    previous: u8,
}

/// The inside of one bracket.
#[derive(Default)]
struct Level {
    /// The tokens of the current statement.
    tokens: u32,
    deepest_bracket: u32,
    deepest_statement: u32,
    is_initializer: bool,
}

impl Level {
    fn end_statement(&mut self) -> u32 {
        self.deepest_statement = self.deepest_statement.max(self.tokens + self.deepest_bracket);
        (self.tokens, self.deepest_bracket) = (0, 0);
        self.deepest_statement
    }
}

impl Depth {
    pub(super) fn push(&mut self, token: &str) {
        let first = token.bytes().next().unwrap_or_default();
        let starts_statement = match self.previous {
            b';' => token != "else",
            b'}' => !matches!(token, "else" | "while") && (first == b'{' || is_word(first.into())),
            b',' => self.current.is_initializer,
            _ => false,
        };
        if starts_statement {
            self.current.end_statement();
        }
        self.current.tokens += 1;
        match first {
            b'(' | b'[' | b'{' => {
                let is_value = self.previous == b'=' || self.current.is_initializer;
                let inner = Level { is_initializer: first == b'{' && is_value, ..Level::default() };
                self.outer.push(std::mem::replace(&mut self.current, inner));
            }
            b')' | b']' | b'}' => self.close(),
            _ => {}
        }
        self.previous = first;
    }

    fn close(&mut self) {
        if let Some(outer) = self.outer.pop() {
            let inner = std::mem::replace(&mut self.current, outer).end_statement();
            self.current.deepest_bracket = self.current.deepest_bracket.max(inner);
        }
    }

    pub(super) fn finish(mut self) -> usize {
        while !self.outer.is_empty() {
            self.close();
        }
        self.current.end_statement() as usize
    }
}
