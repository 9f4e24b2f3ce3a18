//! A module's top-level declarations, and which of them mention which.
//!
//! The outline is made from tokens alone, so it exists before naga has seen the source. It lets
//! each kernel be built from the text that it needs, at a cost that does not depend on the rest of
//! the module. A local name that equals a global one counts as a mention, which is harmless.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::tokens::Token;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Directive,
    Variable,
    Structure,
    Other,
}

pub(super) struct Declaration {
    pub(super) kind: Kind,
    pub(super) tokens: Range<usize>,
    bytes: Range<usize>,
    mentions: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Outline {
    pub(super) declarations: Vec<Declaration>,
    by_name: HashMap<Box<str>, usize>,
}

impl Outline {
    pub(super) fn new(tokens: &[Token]) -> Self {
        let mut outline = Self::default();
        for range in top_level_ranges(tokens) {
            let own = &tokens[range.clone()];
            let (kind, name) = heading(own);
            if let Some(name) = name {
                outline.by_name.insert(name.into(), outline.declarations.len());
            }
            let bytes = own[0].start..own[own.len() - 1].end();
            outline.declarations.push(Declaration { kind, tokens: range, bytes, mentions: vec![] });
        }
        for declaration in &mut outline.declarations {
            let own = &tokens[declaration.tokens.clone()];
            let is_member = |index: usize| {
                let is_declared = own.get(index + 1).is_some_and(|next| next.text == ":");
                matches!(own[index - 1].text, "." | "@")
                    || (is_declared && declaration.kind == Kind::Structure)
            };
            let names = (1..own.len()).filter(|&index| own[index].is_name() && !is_member(index));
            let mentions = names.filter_map(|index| outline.by_name.get(own[index].text));
            declaration.mentions = mentions.copied().collect();
        }
        outline
    }

    pub(super) fn has_variable(&self, name: &str) -> bool {
        self.by_name.get(name).is_some_and(|&index| self.declarations[index].kind == Kind::Variable)
    }

    /// The declarations that `roots` need, each after those that it mentions.
    pub(super) fn dependency_order(&self, roots: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let (mut order, mut seen, mut path) = (Vec::new(), HashSet::new(), Vec::new());
        let visit = |index: usize| (index, self.declarations[index].mentions.iter());
        for root in roots {
            path.extend(seen.insert(root).then(|| visit(root)));
            while let Some((index, mentions)) = path.last_mut() {
                match mentions.find(|&&next| seen.insert(next)) {
                    Some(&next) => path.push(visit(next)),
                    None => {
                        order.push(*index);
                        path.pop();
                    }
                }
            }
        }
        order
    }

    /// The part of the valid module `source` that the declaration `name` needs.
    pub(super) fn excerpt(&self, source: &str, name: &str) -> String {
        let mut needed = self.dependency_order(self.by_name.get(name).copied());
        let is_directive = |declaration: &&Declaration| declaration.kind == Kind::Directive;
        needed.extend(0..self.declarations.iter().take_while(is_directive).count());
        needed.sort_unstable();
        let texts = needed.into_iter().map(|index| &source[self.declarations[index].bytes.clone()]);
        texts.flat_map(|text| [text, "\n"]).collect()
    }
}

/// A declaration ends with a semicolon or a closing brace that lies within no braces.
fn top_level_ranges(tokens: &[Token]) -> Vec<Range<usize>> {
    let (mut ranges, mut start, mut depth) = (Vec::new(), 0, 0usize);
    for (index, token) in tokens.iter().enumerate() {
        match token.text {
            "{" => depth += 1,
            "}" => depth = depth.saturating_sub(1),
            _ => {}
        }
        if (depth == 0 && matches!(token.text, ";" | "}")) || index + 1 == tokens.len() {
            // A semicolon on its own declares nothing.
            ranges.extend((index > start).then_some(start..index + 1));
            start = index + 1;
        }
    }
    ranges
}

fn heading<'a>(tokens: &[Token<'a>]) -> (Kind, Option<&'a str>) {
    let mut words = tokens.iter().map(|token| token.text).peekable();
    if matches!(words.peek(), Some(&("enable" | "requires" | "diagnostic"))) {
        return (Kind::Directive, None);
    }
    let is_keyword =
        |word: &&str| matches!(*word, "alias" | "const" | "fn" | "override" | "struct" | "var");
    let kind = match words.find(is_keyword) {
        Some("var") => Kind::Variable,
        Some("struct") => Kind::Structure,
        _ => Kind::Other,
    };
    if words.peek() == Some(&"<") {
        words.find(|word| *word == ">");
    }
    (kind, words.next())
}
