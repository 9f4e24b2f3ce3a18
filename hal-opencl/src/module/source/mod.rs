//! Measures OpenCL C before a driver sees it.
//!
//! A driver's compiler recurses on the syntax and has no limits, so deep source overflows its
//! stack and a few macros can take all memory. The survey follows includes, expands macros and
//! measures the result. It refuses what is past the limits, and says how much stack the rest needs.
//!
//! The driver still gets the author's text. The survey is only an estimate of what the driver will
//! make of it: conditions depend on the driver's own macros, so every branch counts, and a
//! header that has an include guard is read once.

mod depth;
mod headers;
mod lexer;
mod limits;
mod macros;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use hal_core::{Error, Result};

use depth::Depth;
pub(super) use headers::Headers;
use lexer::Lexer;
pub(super) use lexer::normalize;
pub(super) use limits::MAX_BYTES;
use limits::{MAX_DEPTH, MAX_NESTING};
use macros::{Macros, Token};

/// The stack that the survey itself needs at the greatest nesting.
pub(super) const SURVEY_STACK_BYTES: usize = 16 << 20;

pub(super) struct Survey {
    pub(super) headers: Headers,
    depth: usize,
    tokens: usize,
}

impl Survey {
    /// Measures normalized text, whose headers may lie in `folders`.
    pub(super) fn of(text: &str, folders: &[PathBuf]) -> Result<Self> {
        let mut reader = Reader { headers: Headers::in_folders(folders), ..Reader::default() };
        reader.read(text, None, 0)?;
        let depth = reader.depth.finish().max(reader.deepest_condition);
        if depth > MAX_DEPTH {
            let what = "the number of tokens in one statement";
            return Err(Error::too_large(what, depth as u64, MAX_DEPTH as u64));
        }
        Ok(Self { headers: reader.headers, depth, tokens: reader.macros.handled })
    }

    /// The stack that a compiler needs. Only the part that it touches takes memory.
    ///
    /// Clang 15 was measured to take up to 6.2 KiB for each level of a statement (`sizeof sizeof`),
    /// and 160 bytes for each token of declarations that build on each other (nested structs).
    pub(super) fn compiler_stack_bytes(&self) -> usize {
        (16 << 20) + self.depth * (8 << 10) + self.tokens * 256
    }
}

pub(super) fn check_length(bytes: usize) -> Result<()> {
    if bytes > MAX_BYTES {
        let what = "the number of bytes in the source and its headers";
        return Err(Error::too_large(what, bytes as u64, MAX_BYTES as u64));
    }
    Ok(())
}

#[derive(Default)]
struct Reader {
    macros: Macros,
    headers: Headers,
    /// The canonical paths of the headers that have been read.
    seen: HashSet<PathBuf>,
    /// The text of those that count at each inclusion, apart from those that are being read.
    unguarded: HashMap<PathBuf, Rc<str>>,
    /// The number of open `#if`s.
    conditions: usize,
    bytes: usize,
    depth: Depth,
    deepest_condition: usize,
}

impl Reader {
    /// Reads a file that lies in `folder`, within `nesting` others.
    fn read(&mut self, text: &str, folder: Option<&Path>, nesting: usize) -> Result<()> {
        self.bytes += text.len();
        check_length(self.bytes)?;
        if nesting > MAX_NESTING {
            let what = "the nesting of includes";
            return Err(Error::too_large(what, nesting as u64, MAX_NESTING as u64));
        }
        let text = lexer::splice(text);
        let mut lexer = Lexer { rest: &text };
        // The tokens since the last directive. A macro's call may span lines.
        let mut code = Vec::new();
        loop {
            lexer.skip_space();
            if let Some(rest) = lexer.rest.strip_prefix('#') {
                lexer.rest = rest;
                self.measure(&std::mem::take(&mut code))?;
                self.directive(&mut lexer, folder, nesting)?;
            } else {
                code.append(&mut self.rest_of_line(&mut lexer)?);
            }
            if !lexer.next_line() {
                return self.measure(&code);
            }
        }
    }

    fn rest_of_line(&mut self, lexer: &mut Lexer) -> Result<Vec<Token>> {
        lexer.map(|text| self.macros.token(text)).collect()
    }

    fn measure(&mut self, code: &[Token]) -> Result<()> {
        for token in self.macros.expand(code, 0)? {
            self.depth.push(self.macros.text(token));
        }
        Ok(())
    }

    fn directive(
        &mut self,
        lexer: &mut Lexer,
        folder: Option<&Path>,
        nesting: usize,
    ) -> Result<()> {
        let directive = lexer.next();
        match directive {
            Some("if" | "ifdef" | "ifndef") => self.conditions += 1,
            Some("endif") => self.conditions = self.conditions.saturating_sub(1),
            _ => {}
        }
        match directive {
            Some("define") => {
                let Some(name) = lexer.next() else { return Ok(()) };
                let (name, is_function) = (self.macros.token(name)?, lexer.rest.starts_with('('));
                let rest = self.rest_of_line(lexer)?;
                self.macros.define(name, is_function, &rest);
            }
            // The driver may skip a branch, and then the macro stays.
            Some("undef") if self.conditions == 0 => {
                let names = self.rest_of_line(lexer)?;
                names.into_iter().for_each(|name| self.macros.undefine(name));
            }
            Some("if" | "elif") => {
                let (condition, mut depth) = (self.rest_of_line(lexer)?, Depth::default());
                for token in self.macros.expand(&condition, 0)? {
                    let text = self.macros.text(token);
                    self.headers.is_incomplete |= text.starts_with("__has_include");
                    depth.push(text);
                }
                self.deepest_condition = self.deepest_condition.max(depth.finish());
            }
            Some("include" | "import") => self.include(lexer, folder, nesting)?,
            Some("include_next" | "embed") => self.headers.is_incomplete = true,
            _ => {}
        }
        Ok(())
    }

    fn include(&mut self, lexer: &mut Lexer, folder: Option<&Path>, nesting: usize) -> Result<()> {
        lexer.skip_space();
        let line = lexer.rest.lines().next().unwrap_or_default();
        let between = |open, close| Some(line.strip_prefix(open)?.split_once(close)?.0);
        let found = match (between('"', '"'), between('<', '>')) {
            (Some(name), _) => self.headers.include(folder, name)?,
            (_, Some(name)) => self.headers.include(None, name)?,
            _ => {
                // A macro gives the name, and a condition may have chosen another definition.
                self.headers.is_incomplete = true;
                let tokens = self.rest_of_line(lexer)?;
                let tokens = self.macros.expand(&tokens, 0)?;
                let name: String = tokens.iter().map(|&token| self.macros.text(token)).collect();
                self.headers.include(folder, name.trim_matches(['"', '<', '>']))?
            }
        };
        let Some((path, bytes)) = found else { return Ok(()) };
        // Headers that include each other through `..` have ever longer paths.
        let canonical = path.canonicalize().unwrap_or_else(|_| path.clone());
        let text = match bytes.filter(|_| self.seen.insert(canonical.clone())) {
            Some(bytes) => {
                check_length(self.bytes + bytes.len())?;
                Some(normalize(&String::from_utf8_lossy(&bytes)).into())
            }
            None => self.unguarded.remove(&canonical),
        };
        let Some(text) = text else { return Ok(()) };
        self.read(&text, path.parent(), nesting + 1)?;
        if !has_guard(&text) {
            self.unguarded.insert(canonical, text);
        }
        Ok(())
    }
}

/// Whether a header starts with a condition or with `#pragma once`.
fn has_guard(text: &str) -> bool {
    let mut lexer = Lexer { rest: text };
    loop {
        let words: Vec<_> = lexer.by_ref().take(3).collect();
        if !words.is_empty() || !lexer.next_line() {
            return matches!(words[..], ["#", "if" | "ifndef", ..] | ["#", "pragma", "once"]);
        }
    }
}
