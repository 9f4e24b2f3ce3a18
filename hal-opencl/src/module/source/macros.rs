//! Expands macros within a budget, since a few lines of them can stand for any amount of code.
//!
//! The tokens that are still to be read lie on a stack. A macro's name is replaced there by its
//! body, above a marker at which the macro may be expanded again.

use std::collections::HashMap;
use std::rc::Rc;

use hal_core::{Error, Result};

use super::limits::{MAX_NESTING, MAX_STRING_BYTES, MAX_TOKENS};

/// A token's text, as an index into the table of spellings.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Symbol(u32);

#[derive(Clone, Copy)]
pub(super) struct Token {
    symbol: Symbol,
    /// It named a macro within that macro's own expansion, so it is never expanded.
    is_final: bool,
}

struct Spelling {
    text: Rc<str>,
    definition: Option<Rc<Macro>>,
    is_expanding: bool,
}

struct Macro {
    /// The number of parameters, if it is called like a function.
    parameters: Option<usize>,
    body: Vec<Part>,
    /// The tokens of the body, with those of the macros that it named when it was defined.
    weight: usize,
}

#[derive(Clone, Copy)]
enum Part {
    Token(Token),
    Parameter(usize),
    /// `#parameter`
    String(usize),
    /// `##`
    Paste,
}

enum Unread {
    Token(Token),
    EndOf(Symbol),
}

#[derive(Default)]
pub(super) struct Macros {
    symbols: HashMap<Rc<str>, Symbol>,
    spellings: Vec<Spelling>,
    /// The tokens that have been read, copied or made so far.
    pub(super) handled: usize,
}

impl Macros {
    pub(super) fn token(&mut self, text: &str) -> Result<Token> {
        self.charge(1)?;
        let symbol = self.symbols.get(text).copied().unwrap_or_else(|| {
            let (text, symbol) = (Rc::<str>::from(text), Symbol(self.spellings.len() as u32));
            self.symbols.insert(Rc::clone(&text), symbol);
            self.spellings.push(Spelling { text, definition: None, is_expanding: false });
            symbol
        });
        Ok(Token { symbol, is_final: false })
    }

    pub(super) fn text(&self, token: Token) -> &str {
        &self.spellings[token.symbol.0 as usize].text
    }

    fn spelling(&mut self, symbol: Symbol) -> &mut Spelling {
        &mut self.spellings[symbol.0 as usize]
    }

    fn charge(&mut self, tokens: usize) -> Result<()> {
        self.handled += tokens;
        if self.handled > MAX_TOKENS {
            let what = "the number of tokens in the source and its macro expansions";
            return Err(Error::too_large(what, self.handled as u64, MAX_TOKENS as u64));
        }
        Ok(())
    }

    /// Defines `name` as `rest`, which starts with a list of parameters if `is_function`.
    pub(super) fn define(&mut self, name: Token, is_function: bool, rest: &[Token]) {
        let mut rest = rest.iter().copied();
        let mut parameters = HashMap::new();
        if is_function {
            for token in rest.by_ref().skip(1).take_while(|&token| self.text(token) != ")") {
                let name = match self.text(token) {
                    "," => continue,
                    "." => "__VA_ARGS__",
                    name => name,
                };
                let index = parameters.len();
                parameters.entry(name).or_insert(index);
            }
        }
        let mut body = Vec::new();
        while let Some(token) = rest.next() {
            body.push(match self.text(token) {
                "##" => Part::Paste,
                "#" if is_function => {
                    let at = rest.next().and_then(|name| parameters.get(self.text(name)));
                    at.map_or(Part::Token(token), |&at| Part::String(at))
                }
                text => parameters.get(text).map_or(Part::Token(token), |&at| Part::Parameter(at)),
            });
        }
        let weight = body.iter().map(|part| self.weight(part)).fold(0, usize::saturating_add);
        let new = Macro { parameters: is_function.then_some(parameters.len()), body, weight };
        // Conditions are not evaluated, so of two alternatives the longer one is measured.
        let old = &mut self.spelling(name.symbol).definition;
        if old.as_ref().is_none_or(|old| old.weight <= new.weight) {
            *old = Some(Rc::new(new));
        }
    }

    fn weight(&self, part: &Part) -> usize {
        let Part::Token(token) = part else { return 1 };
        self.spellings[token.symbol.0 as usize].definition.as_ref().map_or(1, |it| it.weight.max(1))
    }

    pub(super) fn undefine(&mut self, name: Token) {
        self.spelling(name.symbol).definition = None;
    }

    /// The tokens with all macros expanded. They lie within `nesting` calls of other macros.
    pub(super) fn expand(&mut self, tokens: &[Token], nesting: usize) -> Result<Vec<Token>> {
        if nesting > MAX_NESTING {
            let what = "the nesting of macro calls";
            return Err(Error::too_large(what, nesting as u64, MAX_NESTING as u64));
        }
        let mut unread: Vec<_> = tokens.iter().rev().copied().map(Unread::Token).collect();
        let mut output = Vec::new();
        while let Some(mut token) = self.read(&mut unread) {
            let Spelling { definition, is_expanding, .. } = self.spelling(token.symbol);
            token.is_final |= *is_expanding;
            let Some(definition) = definition.clone().filter(|_| !token.is_final) else {
                output.push(token);
                continue;
            };
            let arguments = match definition.parameters {
                Some(count) => self.read_arguments(&mut unread, count)?,
                None => Some(Vec::new()),
            };
            let Some(arguments) = arguments else {
                output.push(token);
                continue;
            };
            let body = self.substitute(&definition.body, &arguments, nesting)?;
            self.spelling(token.symbol).is_expanding = true;
            unread.push(Unread::EndOf(token.symbol));
            unread.extend(body.into_iter().rev().map(Unread::Token));
        }
        Ok(output)
    }

    fn read(&mut self, unread: &mut Vec<Unread>) -> Option<Token> {
        loop {
            match unread.pop()? {
                Unread::Token(token) => return Some(token),
                Unread::EndOf(symbol) => self.spelling(symbol).is_expanding = false,
            }
        }
    }

    /// Reads a call's arguments, if a call follows. The last of `count` takes any surplus ones.
    fn read_arguments(
        &mut self,
        unread: &mut Vec<Unread>,
        count: usize,
    ) -> Result<Option<Vec<Vec<Token>>>> {
        let Some(next) = self.read(unread) else { return Ok(None) };
        if self.text(next) != "(" {
            unread.push(Unread::Token(next));
            return Ok(None);
        }
        let (mut arguments, mut current, mut open) = (Vec::new(), Vec::new(), 0);
        while let Some(token) = self.read(unread) {
            self.charge(1)?;
            match self.text(token) {
                ")" if open == 0 => break,
                "," if open == 0 && arguments.len() + 1 < count => {
                    arguments.push(std::mem::take(&mut current));
                    continue;
                }
                "(" => open += 1,
                ")" => open -= 1,
                _ => {}
            }
            current.push(token);
        }
        arguments.push(current);
        Ok(Some(arguments))
    }

    /// The string that `#` makes of an argument. Its escapes double each time that this is repeated.
    fn stringify(&mut self, argument: &[Token]) -> Result<Token> {
        let mut text = String::from('"');
        for &token in argument {
            text += &self.text(token).replace('\\', "\\\\").replace('"', "\\\"");
            if text.len() > MAX_STRING_BYTES {
                let what = "the number of bytes in a string that a macro makes";
                return Err(Error::too_large(what, text.len() as u64, MAX_STRING_BYTES as u64));
            }
        }
        self.charge(argument.len() + text.len() / 8)?;
        self.token(&(text + "\""))
    }

    fn substitute(
        &mut self,
        body: &[Part],
        arguments: &[Vec<Token>],
        nesting: usize,
    ) -> Result<Vec<Token>> {
        self.charge(body.len())?;
        let is_paste = |at: usize| matches!(body.get(at), Some(Part::Paste));
        let mut expanded: Vec<Option<Vec<Token>>> = vec![None; arguments.len()];
        let mut output = Vec::new();
        // Whether the output's last token is the left side of a `##` that follows.
        let mut has_left = false;
        for (at, part) in body.iter().enumerate() {
            let follows_paste = is_paste(at.wrapping_sub(1));
            let string;
            let mut tokens = match part {
                Part::Paste => continue,
                &Part::String(index) => {
                    string = self.stringify(arguments.get(index).map_or(&[], Vec::as_slice))?;
                    std::slice::from_ref(&string)
                }
                Part::Token(token) => std::slice::from_ref(token),
                &Part::Parameter(index) if index >= arguments.len() => &[],
                &Part::Parameter(index) if follows_paste || is_paste(at + 1) => &arguments[index],
                &Part::Parameter(index) => match &mut expanded[index] {
                    Some(tokens) => tokens,
                    empty => empty.insert(self.expand(&arguments[index], nesting + 1)?),
                },
            };
            // The copy of a long literal costs as much as many short tokens.
            let bytes: usize = tokens.iter().map(|&token| self.text(token).len()).sum();
            self.charge(tokens.len().saturating_sub(1) + bytes / 64)?;
            let joins = follows_paste && has_left;
            has_left = joins || !tokens.is_empty();
            if let (true, Some(left), [right, rest @ ..]) = (joins, output.last_mut(), tokens)
                // In `, ## __VA_ARGS__` nothing is joined.
                && self.text(*left) != ","
            {
                let text = [self.text(*left), self.text(*right)].concat();
                // A token can double in length at each step, so its length is charged too.
                self.charge(text.len() / 8)?;
                (*left, tokens) = (self.token(&text)?, rest);
            }
            output.extend_from_slice(tokens);
        }
        Ok(output)
    }
}
