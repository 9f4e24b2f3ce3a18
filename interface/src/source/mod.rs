//! What only the source text shows.

mod variables;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use proc_macro2::{Delimiter, TokenStream, TokenTree};

pub(crate) use self::variables::variables;

pub(crate) struct File {
    pub(crate) path: PathBuf,
    pub(crate) tokens: Vec<Token>,
}

/// A token of Rust source, in a form that slice patterns can match.
#[derive(PartialEq)]
pub(crate) enum Token {
    Word(String),
    Symbol(char),
    /// A literal as it is written, with its quotes.
    Literal(String),
    Group(Delimiter, Vec<Token>),
}

impl File {
    fn parse(path: &Path, text: &str) -> Result<Self> {
        let stream = text.parse().map_err(|error| anyhow!("{}: {error}", path.display()))?;
        Ok(Self { path: path.to_owned(), tokens: without_tests(stream) })
    }
}

impl Token {
    fn is(&self, word: &str) -> bool {
        matches!(self, Self::Word(own) if own == word)
    }
}

/// The Rust files under `folder`, without their tests.
pub(crate) fn read(folder: &Path) -> Result<Vec<File>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.ends_with("tests") || path.ends_with("tests.rs") {
            continue;
        } else if path.is_dir() {
            files.extend(read(&path)?);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(File::parse(&path, &fs::read_to_string(&path)?)?);
        }
    }
    Ok(files)
}

fn without_tests(stream: TokenStream) -> Vec<Token> {
    let mut trees = stream.into_iter();
    let mut tokens = Vec::new();
    while let Some(tree) = trees.next() {
        match tree {
            TokenTree::Group(group) if group.to_string().replace(' ', "") == "[cfg(test)]" => {
                trees.find(|tree| match tree {
                    TokenTree::Group(body) => body.delimiter() == Delimiter::Brace,
                    other => other.to_string() == ";",
                });
            }
            TokenTree::Group(group) => {
                tokens.push(Token::Group(group.delimiter(), without_tests(group.stream())));
            }
            TokenTree::Ident(word) => tokens.push(Token::Word(word.to_string())),
            TokenTree::Punct(symbol) => tokens.push(Token::Symbol(symbol.as_char())),
            TokenTree::Literal(literal) => tokens.push(Token::Literal(literal.to_string())),
        }
    }
    tokens
}

/// The tokens that are no groups, at any depth.
fn leaves(tokens: &[Token]) -> Vec<&Token> {
    let nested = tokens.iter().map(|token| match token {
        Token::Group(_, inner) => leaves(inner),
        leaf => vec![leaf],
    });
    nested.flatten().collect()
}

/// The tokens before the first `symbol`.
fn until(symbol: char, tokens: &[Token]) -> &[Token] {
    tokens.split(|token| *token == Token::Symbol(symbol)).next().unwrap_or_default()
}

/// The first word of the path in each `pub use` that has a `*`. A glob publishes whatever is later
/// added to its module.
pub(crate) fn glob_exports(tokens: &[Token]) -> Vec<&str> {
    let mut found = Vec::new();
    for start in 0..tokens.len() {
        match &tokens[start..] {
            [Token::Group(_, inner), ..] => found.extend(glob_exports(inner)),
            [first, second, rest @ ..] if first.is("pub") && second.is("use") => {
                let tree = leaves(until(';', rest));
                if tree.contains(&&Token::Symbol('*')) {
                    found.extend(words(tree).next());
                }
            }
            _ => {}
        }
    }
    found
}

fn words<'a>(tokens: impl IntoIterator<Item = &'a Token>) -> impl Iterator<Item = &'a str> {
    tokens.into_iter().filter_map(|token| match token {
        Token::Word(word) => Some(word.as_str()),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_globs_are_found() {
        let text = "pub use plain::*;
            pub mod inner { pub use nested::{Named, deep::*}; }
            pub use named::Item; const AREA: u8 = 2 * 2;
            pub(crate) use internal::*; use private::*; // pub use comment::*;";
        let file = File::parse(Path::new("lib.rs"), text).unwrap();
        assert_eq!(glob_exports(&file.tokens), ["plain", "nested"]);
    }
}
