//! The environment variables that a crate reads.
//!
//! The search starts at each use of `env::var` or `env::var_os`, and follows the argument back to a
//! string. The argument may be a literal, a constant, or a parameter of the function or named
//! closure around the call, perhaps behind a prefix as in `format!("PREFIX_{name}")`. For a
//! parameter, the search goes on at the calls of that function. Any other argument is an error, so
//! that no variable goes unlisted.

use anyhow::{Context, Result, ensure};
use proc_macro2::Delimiter::{Brace, Parenthesis};

use super::Token::{Group, Literal, Symbol, Word};
use super::{File, Token, leaves, until, words};

/// Variables through which the product talks to its own child processes.
const PRIVATE: &[&str] = &["HAL_CONFORMANCE_WORKER"];

pub(crate) fn variables(files: &[File]) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for file in files {
        let path = file.path.display();
        ensure!(
            !imports_reader(&file.tokens),
            "{path} must call `env::var` with its module's name"
        );
        let mut calls = Vec::new();
        find_calls(&file.tokens, &is_standard_reader, &mut Vec::new(), &mut calls);
        for call in calls {
            names.extend(resolve(&call, file, files).with_context(|| {
                format!(
                    "cannot tell which variable {path} reads; name it in a literal or a constant"
                )
            })?);
        }
    }
    names.retain(|name| !PRIVATE.contains(&name.as_str()));
    Ok(names)
}

/// A function, or a closure that `let` has named.
#[derive(Clone)]
struct Function<'a> {
    name: &'a str,
    first_parameter: &'a str,
    /// Other files can call it.
    is_visible: bool,
}

/// A place where a variable's name is passed on.
struct Call<'a> {
    argument: &'a [Token],
    /// The functions around the call, outermost first.
    scope: Vec<Function<'a>>,
}

/// Whether `tokens` end with the path of a function that reads a variable.
fn is_standard_reader(tokens: &[Token]) -> bool {
    matches!(tokens, [.., module, Symbol(':'), Symbol(':'), name]
        if module.is("env") && (name.is("var") || name.is("var_os")))
}

/// Whether a `use` lets the file call a reader by a name that the search would not recognise.
fn imports_reader(tokens: &[Token]) -> bool {
    (0..tokens.len()).any(|start| match &tokens[start..] {
        [keyword, rest @ ..] if keyword.is("use") => {
            let tree = leaves(until(';', rest));
            let has = |word| tree.iter().any(|token| token.is(word));
            has("env") && (has("var") || has("var_os"))
        }
        [Group(_, inner), ..] => imports_reader(inner),
        _ => false,
    })
}

/// Finds the uses of the function whose path `is_callee` recognises at the end of a slice.
fn find_calls<'a>(
    tokens: &'a [Token],
    is_callee: &dyn Fn(&[Token]) -> bool,
    scope: &mut Vec<Function<'a>>,
    calls: &mut Vec<Call<'a>>,
) {
    let (depth, mut statement) = (scope.len(), 0);
    for (index, token) in tokens.iter().enumerate() {
        let (before, after) = (&tokens[statement..index], &tokens[index + 1..]);
        scope.extend(definition(before, &tokens[index..]));
        match (token, after) {
            (_, [Group(Parenthesis, arguments), ..]) if is_callee(&tokens[..=index]) => {
                calls.push(Call { argument: until(',', arguments), scope: scope.clone() });
            }
            // In `NAMES.iter().map(env::var)`, the argument comes before the function.
            (Group(Parenthesis, path), _) if is_callee(path) && path.len() > 1 => {
                calls.push(Call { argument: before, scope: scope.clone() });
            }
            (Group(_, inner), _) => find_calls(inner, is_callee, scope, calls),
            _ => {}
        }
        if matches!(token, Symbol(';') | Group(Brace, _)) {
            scope.truncate(depth);
            statement = index + 1;
        }
    }
    scope.truncate(depth);
}

/// The function whose definition starts `tokens`.
fn definition<'a>(before: &[Token], tokens: &'a [Token]) -> Option<Function<'a>> {
    let (name, parameters) = match tokens {
        [keyword, Word(name), rest @ ..] if keyword.is("fn") => {
            let parameters = rest.iter().find_map(|token| match token {
                Group(Parenthesis, parameters) => Some(parameters.as_slice()),
                _ => None,
            });
            (name, parameters?)
        }
        [Word(name), Symbol('='), Symbol('|'), rest @ ..] => (name, until('|', rest)),
        _ => return None,
    };
    let is_visible = before.iter().any(|token| token.is("pub"));
    Some(Function { name, first_parameter: words(parameters).next()?, is_visible })
}

/// The names that reach `call`, which lies in `file`.
fn resolve(call: &Call<'_>, file: &File, files: &[File]) -> Result<Vec<String>> {
    let argument = leaves(call.argument);
    let (prefix, sources) = match strings(call.argument).first() {
        None => ("", words(argument).collect()),
        Some(text) => match text.split_once('{') {
            None => return Ok(vec![text.to_string()]),
            Some((prefix, rest)) => {
                let inline = rest.strip_suffix('}').context("the name has a suffix")?;
                (prefix, words(argument).chain([inline]).collect::<Vec<_>>())
            }
        },
    };

    let mut names = Vec::new();
    if let Some(function) = call.scope.iter().rfind(|f| sources.contains(&f.first_parameter)) {
        for caller in files.iter().filter(|other| function.is_visible || other.path == file.path) {
            let mut calls = Vec::new();
            find_calls(
                &caller.tokens,
                &|path| names_function(path, function.name),
                &mut Vec::new(),
                &mut calls,
            );
            for call in calls {
                names.extend(resolve(&call, caller, files)?);
            }
        }
    } else {
        // A constant in the same file hides those of that name in other files.
        let mut nearest_first = [file].into_iter().chain(files);
        let value = nearest_first.find_map(|file| constant(&file.tokens, &sources));
        names.extend(strings(value.unwrap_or_default()).into_iter().map(String::from));
    }
    ensure!(!names.is_empty(), "no string reaches `{}`", sources.join(" "));
    Ok(names.iter().map(|name| format!("{prefix}{name}")).collect())
}

/// Whether `tokens` end with a mention of the free function `name`, perhaps as `name::<T>`.
fn names_function(tokens: &[Token], name: &str) -> bool {
    match tokens {
        [path @ .., Symbol(':'), Symbol(':'), Symbol('<'), _, Symbol('>')] => {
            names_function(path, name)
        }
        [.., previous, _] if previous.is("fn") || *previous == Symbol('.') => false,
        [.., last] => last.is(name),
        [] => false,
    }
}

/// The definition of a constant that has one of these `names`.
fn constant<'a>(tokens: &'a [Token], names: &[&str]) -> Option<&'a [Token]> {
    (0..tokens.len()).find_map(|start| match &tokens[start..] {
        [keyword, Word(name), rest @ ..] if keyword.is("const") && names.contains(&&**name) => {
            Some(until(';', rest))
        }
        [Group(_, inner), ..] => constant(inner, names),
        _ => None,
    })
}

fn strings(tokens: &[Token]) -> Vec<&str> {
    let literals = leaves(tokens).into_iter().filter_map(|token| match token {
        Literal(text) => text.strip_prefix('"')?.strip_suffix('"'),
        _ => None,
    });
    literals.collect()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn found(texts: &[&str]) -> Result<Vec<String>> {
        let parse =
            |(index, text): (usize, &&str)| File::parse(Path::new(&index.to_string()), text);
        variables(&texts.iter().enumerate().map(parse).collect::<Result<Vec<_>>>()?)
    }

    #[test]
    fn literals_and_constants_are_followed() {
        let first = r#"const NAME: &str = "HIDDEN"; pub const FAR: &str = "D";"#;
        let second = r#"const NAME: &str = "B";
            const HOMES: [&str; 2] = ["C1", "C2"];
            fn f() {
                assert!(std::env::var("A").is_ok(), "NOT_READ");
                env::var_os(NAME);
                let homes = HOMES.into_iter().filter_map(env::var_os);
                env::var(other::FAR);
            }
            #[cfg(test)]
            mod tests { fn t() { env::var("ONLY_IN_TESTS"); } }"#;
        assert_eq!(found(&[first, second]).unwrap(), ["A", "B", "C1", "C2", "D"]);
    }

    #[test]
    fn parameters_are_followed_to_their_callers() {
        let first = r#"pub(crate) fn variable<T>(name: &str) { env::var_os(format!("P_{name}")); }
            fn read() {
                variable::<u8>("A");
                let mut number = |key, default| { variable(key) };
                number("B", "NOT_READ");
                module.variable("NOT_READ");
            }"#;
        let second = r#"fn f() { config::variable("C"); number("NOT_READ"); }"#;
        assert_eq!(found(&[first, second]).unwrap(), ["P_A", "P_B", "P_C"]);
    }

    #[test]
    fn a_name_that_cannot_be_followed_is_an_error() {
        for text in [
            "fn f() { let name = compute(); env::var(name); }",
            r#"fn f(name: &str) { env::var(format!("{name}_HOME")); } fn g() { f("A"); }"#,
            "use std::env::var;",
            "use std::env::{self, var_os};",
        ] {
            assert!(found(&[text]).is_err(), "{text}");
        }
    }
}
