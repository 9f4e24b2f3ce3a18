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
    Override,
    Structure,
    Other,
}

pub(super) struct Declaration {
    pub(super) kind: Kind,
    pub(super) tokens: Range<usize>,
    pub(super) bytes: Range<usize>,
    /// The bytes of its name.
    pub(super) name: Range<usize>,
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
                outline.by_name.insert(name.text.into(), outline.declarations.len());
            }
            let bytes = own[0].start..own[own.len() - 1].end();
            let name = name.map_or(0..0, |name| name.start..name.end());
            let declaration = Declaration { kind, tokens: range, bytes, name, mentions: vec![] };
            outline.declarations.push(declaration);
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

    pub(super) fn find(&self, name: &str) -> Option<&Declaration> {
        self.by_name.get(name).map(|&index| &self.declarations[index])
    }

    pub(super) fn has_variable(&self, name: &str) -> bool {
        self.find(name).is_some_and(|declaration| declaration.kind == Kind::Variable)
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

    /// The declarations of a valid module that the one called `name` needs, in the source's order.
    pub(super) fn needed_by(&self, name: &str) -> impl Iterator<Item = &Declaration> {
        let mut needed = self.dependency_order(self.by_name.get(name).copied());
        let is_directive = |declaration: &&Declaration| declaration.kind == Kind::Directive;
        needed.extend(0..self.declarations.iter().take_while(is_directive).count());
        needed.sort_unstable();
        needed.into_iter().map(|index| &self.declarations[index])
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

fn heading<'a>(tokens: &[Token<'a>]) -> (Kind, Option<Token<'a>>) {
    let mut words = tokens.iter().copied().peekable();
    if matches!(tokens[0].text, "enable" | "requires" | "diagnostic") {
        return (Kind::Directive, None);
    }
    let is_keyword = |word: &Token| {
        matches!(word.text, "alias" | "const" | "fn" | "override" | "struct" | "var")
    };
    let kind = match words.find(is_keyword).map(|word| word.text) {
        Some("var") => Kind::Variable,
        Some("override") => Kind::Override,
        Some("struct") => Kind::Structure,
        _ => Kind::Other,
    };
    if words.peek().is_some_and(|word| word.text == "<") {
        words.find(|word| word.text == ">");
    }
    (kind, words.next())
}
