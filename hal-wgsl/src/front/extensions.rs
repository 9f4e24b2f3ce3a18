//! Lets through the extensions of WGSL that naga refuses by name, although they work here.

use std::ops::Range;

use super::outline::{Kind, Outline};
use super::tokens::Token;

fn is_hidden(directive: &str, extension: &str) -> bool {
    matches!(
        (directive, extension),
        ("enable", "subgroups") | ("requires", "immediate_address_space" | "subgroup_id")
    )
}

/// The bytes to blank so that naga does not see those names.
pub(super) fn hidden_directives(tokens: &[Token], outline: &Outline) -> Vec<Range<usize>> {
    let mut blanks = Vec::new();
    for directive in outline.declarations.iter().take_while(|it| it.kind == Kind::Directive) {
        let own = &tokens[directive.tokens.clone()];
        let [keyword, list @ .., Token { text: ";", .. }] = own else { continue };
        let is_unwanted = |item: &&[Token]| match item {
            [name] | [name, Token { text: ",", .. }] => is_hidden(keyword.text, name.text),
            _ => false,
        };
        let unwanted: Vec<_> = list.chunks(2).filter(is_unwanted).flatten().copied().collect();
        let is_all = !list.is_empty() && unwanted.len() == list.len();
        let unwanted = if is_all { own } else { &unwanted };
        blanks.extend(unwanted.iter().map(|token| token.start..token.end()));
    }
    blanks
}
