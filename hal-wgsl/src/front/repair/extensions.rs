//! Lets through the extensions of WGSL that naga refuses by name, lacks a function of, or wants
//! a directive for.

use std::ops::Range;

use crate::front::outline::{Kind, Outline};
use crate::front::tokens::Token;

fn is_hidden(directive: &str, extension: &str) -> bool {
    matches!(
        (directive, extension),
        ("enable", "subgroups")
            | (
                "requires",
                "immediate_address_space" | "subgroup_id" | "unrestricted_pointer_parameters"
            )
    )
}

/// Declares the built-in functions that the source needs and naga lacks.
pub(super) fn missing_functions(tokens: &[Token], outline: &Outline) -> &'static str {
    const ELECT: &str = "subgroupElect";
    if outline.find(ELECT).is_some() || !tokens.iter().any(|token| token.text == ELECT) {
        return "";
    }
    "\nfn subgroupElect() -> bool { return subgroupExclusiveAdd(1u) == 0u; }"
}

/// The directives that naga wants for its own extensions, which earlier versions did not.
pub(super) fn missing_directives(tokens: &[Token]) -> String {
    let is_f64 = |it: &Token| it.text == "f64" || (it.is_number() && it.text.ends_with("lf"));
    let needs = [
        (tokens.iter().any(is_f64), "enable wgpu_f64;"),
        (tokens.iter().any(|it| it.text == "debugPrintf"), "enable wgpu_debug_printf;"),
    ];
    needs.into_iter().filter_map(|(is_needed, directive)| is_needed.then_some(directive)).collect()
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
