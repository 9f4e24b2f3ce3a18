//! Refuses source that naga could not parse within a bounded stack and bounded memory.
//!
//! naga recurses once for each operator of an expression and each branch of an `else if` chain. It
//! also copies a constant array at each use, so a few lines that nest constants can stand for
//! billions of values. This module walks the tokens and works out upper bounds for those figures.
//! It accepts any tokens in any order, and leaves it to naga to say what is wrong with them.

use std::collections::HashMap;

use hal_core::{Error, Result};

use super::extent::{Extent, Length, built_in_type, checked};
use super::limits::{
    BRACKETS, CALL_NESTING, COPIED_PARTS, DECLARATIONS, ELSE_BRANCHES, MEMBERS, OPERATORS,
    VALUE_PARTS,
};
use super::outline::Outline;
use super::tokens::Token;

/// A limit that the source exceeds.
pub(super) struct Excess {
    pub(super) error: Error,
    /// The byte at which it does so.
    pub(super) offset: usize,
}

pub(super) fn measure(tokens: &[Token], outline: &Outline) -> Result<(), Excess> {
    let count = outline.declarations.len();
    DECLARATIONS.check(count as u64).map_err(|error| Excess { error, offset: 0 })?;
    let mut meter = Meter::default();
    for index in outline.dependency_order(0..count) {
        meter.rest = &tokens[outline.declarations[index].tokens.clone()];
        meter.locals = HashMap::new();
        meter.declaration().map_err(|error| Excess { error, offset: meter.offset })?;
    }
    Ok(())
}

/// Whether `<` and `>` are brackets or operators.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Within {
    Type,
    Value,
}

#[derive(Default)]
struct Meter<'a> {
    rest: &'a [Token<'a>],
    offset: usize,
    globals: HashMap<&'a str, Extent>,
    /// Scopes are ignored: a name stands for the largest thing that it has named in the function.
    locals: HashMap<&'a str, Extent>,
    /// For each function, the length of the longest chain of calls that starts with it.
    call_chains: HashMap<&'a str, u64>,
    /// The function being read, and the longest chain that it calls.
    function: Option<(&'a str, u64)>,
    open_brackets: u64,
    copied: u64,
}

impl<'a> Meter<'a> {
    fn peek(&self) -> &'a str {
        self.rest.first().map_or("", |token| token.text)
    }

    fn advance(&mut self) -> &'a str {
        let Some(token) = self.rest.split_off_first() else { return "" };
        self.offset = token.start;
        token.text
    }

    fn accept(&mut self, text: &str) -> bool {
        self.peek() == text && !self.advance().is_empty()
    }

    fn lookup(&self, name: &str) -> Option<Extent> {
        self.locals.get(name).or_else(|| self.globals.get(name)).copied()
    }

    fn declaration(&mut self) -> Result<()> {
        // For each open block, the `else` branches that enclose the statement being read.
        let mut blocks: Vec<u64> = Vec::new();
        while !self.rest.is_empty() {
            match self.peek() {
                "struct" => self.structure()?,
                "fn" => {
                    self.advance();
                    self.globals.insert(self.peek(), Extent::SCALAR);
                    self.function = Some((self.peek(), 0));
                }
                "alias" | "const" | "let" | "override" | "var" => {
                    self.binding(blocks.is_empty())?
                }
                "{" | "}" | "if" | "else" | "for" => self.control(&mut blocks)?,
                _ => _ = self.expression_or_skip(Within::Value)?,
            }
        }
        if let Some((name, called)) = self.function.take() {
            CALL_NESTING.check(called + 1)?;
            self.call_chains.insert(name, called + 1);
        }
        Ok(())
    }

    fn control(&mut self, blocks: &mut Vec<u64>) -> Result<()> {
        match (self.advance(), blocks.as_mut_slice()) {
            ("{", open) => {
                let enclosing = open.last().copied().unwrap_or(0);
                blocks.push(enclosing);
            }
            ("}", _) => _ = blocks.pop(),
            ("if", [.., enclosing, branches]) => *branches = *enclosing,
            ("if", [branches]) => *branches = 0,
            ("else", [.., branches]) => {
                *branches += 1;
                self.accept("if");
                ELSE_BRANCHES.check(*branches)?;
            }
            // Its parentheses hold statements.
            ("for", _) => _ = self.accept("("),
            _ => {}
        }
        Ok(())
    }

    fn structure(&mut self) -> Result<()> {
        self.advance();
        let (name, mut members) = (self.advance(), Vec::new());
        while !self.rest.is_empty() {
            if self.accept(":") {
                members.push(self.operand(Within::Type)?);
                MEMBERS.check(members.len() as u64)?;
            } else if self.advance() == "(" {
                self.list(")", Within::Value)?;
            }
        }
        self.globals.insert(name, checked(Extent::composed(&members))?);
        Ok(())
    }

    fn binding(&mut self, is_global: bool) -> Result<()> {
        let keyword = self.advance();
        if self.accept("<") {
            self.list(">", Within::Type)?;
        }
        let name = self.advance();
        if self.accept(":") {
            self.operand(Within::Type)?;
        }
        let within = if keyword == "alias" { Within::Type } else { Within::Value };
        let mut extent = if self.accept("=") { self.expression(within)? } else { Extent::SCALAR };
        if !matches!(keyword, "alias" | "const") {
            // naga does not copy what it knows only at run time.
            let length = if keyword == "let" { extent.length } else { Length::Known };
            extent = Extent { nesting: extent.nesting, length, ..Extent::SCALAR };
        }
        let extent = Extent { depth: 0, ..self.lookup(name).map_or(extent, |it| it.max(extent)) };
        (if is_global { &mut self.globals } else { &mut self.locals }).insert(name, extent);
        Ok(())
    }

    /// Reads an expression, or else passes over one token.
    fn expression_or_skip(&mut self, within: Within) -> Result<Option<Extent>> {
        let before = self.rest.len();
        let extent = self.expression(within)?;
        if self.rest.len() < before {
            return Ok(Some(extent));
        }
        self.advance();
        Ok(None)
    }

    /// Reads the expressions up to a closing bracket, or up to the end of the statement.
    fn list(&mut self, closing: &str, within: Within) -> Result<Vec<Extent>> {
        self.open_brackets += 1;
        BRACKETS.check(self.open_brackets)?;
        let (mut items, mut commas) = (Vec::new(), 0);
        while !self.accept(closing) && !matches!(self.peek(), "" | ";" | "{" | "}") {
            commas += u64::from(self.peek() == ",");
            MEMBERS.check(commas)?;
            items.extend(self.expression_or_skip(within)?);
        }
        self.open_brackets -= 1;
        Ok(items)
    }

    fn expression(&mut self, within: Within) -> Result<Extent> {
        let mut extent = self.operand(within)?;
        let (mut sum, mut term, mut left) = (0.0, extent.number, extent);
        while let Some(operator) = self.operator(within) {
            let right = self.operand(within)?;
            if operator != "=" {
                left.max(right).check_operand()?;
            }
            left = right;
            let Extent { number, depth, .. } = right;
            (sum, term) = match operator {
                "+" => (sum + term, number),
                "-" => (sum + term, -number),
                "*" => (sum, term * number),
                "/" => (sum, (term / number).trunc()),
                "%" => (sum, term % number),
                "<<" => (sum, term * number.exp2()),
                ">>" => (sum, (term / number.exp2()).trunc()),
                "|" | "^" => (sum, term + number),
                "&" => (sum, term.min(number)),
                _ => (sum, f64::NAN),
            };
            let depth = extent.depth.max(depth) + 1;
            OPERATORS.check(depth)?;
            extent = Extent { depth, number: sum + term, ..Extent::SCALAR };
        }
        Ok(extent)
    }

    /// Reads a binary operator, or an assignment.
    fn operator(&mut self, within: Within) -> Option<&'a str> {
        let operator = match self.peek() {
            ">" if within == Within::Type => return None,
            "+" | "-" | "*" | "/" | "%" | "&" | "|" | "^" | "<" | "<<" | ">" | "=" | "!" => {
                self.advance()
            }
            _ => return None,
        };
        let is_doubled = matches!(operator, "&" | "|" | ">") && self.accept(operator);
        Some(match (operator, self.accept("=")) {
            (">", _) if is_doubled => ">>",
            ("=", true) => "==",
            _ => operator,
        })
    }

    fn operand(&mut self, within: Within) -> Result<Extent> {
        let (mut prefixes, mut suffixes) = (0, 0);
        while matches!(self.peek(), "-" | "!" | "~" | "*" | "&") {
            self.advance();
            prefixes += 1;
        }
        let mut extent = self.primary(within)?;
        let mut depth = extent.depth;
        loop {
            if self.accept("[") {
                depth = depth.max(Extent::largest(&self.list("]", Within::Value)?).depth + 1);
            } else if self.accept(".") {
                self.advance();
            } else {
                break;
            }
            extent = extent.member();
            suffixes += 1;
        }
        if prefixes > 0 {
            extent = Extent { number: f64::NAN, ..extent.check_operand()? };
        }
        extent.depth = depth + prefixes + suffixes;
        OPERATORS.check(extent.depth).map(|()| extent)
    }

    fn primary(&mut self, within: Within) -> Result<Extent> {
        match self.rest.first() {
            Some(token) if token.is_name() => self.name(within),
            Some(token) if token.is_number() => {
                Ok(Extent { number: number(self.advance()), ..Extent::SCALAR })
            }
            Some(token) if token.text == "(" => {
                self.advance();
                Ok(Extent::largest(&self.list(")", Within::Value)?))
            }
            _ => Ok(Extent::SCALAR),
        }
    }

    /// Whether arguments or a template list follow, and not a comparison.
    fn looks_like_type(&self) -> bool {
        let third = self.rest.get(2).map(|token| token.text);
        self.peek() == "(" || (self.peek() == "<" && matches!(third, Some("," | "<" | ">")))
    }

    /// Reads a name with its template list and its arguments.
    fn name(&mut self, within: Within) -> Result<Extent> {
        let name = self.advance();
        let declared = self.lookup(name);
        // A local that hid the type may have gone out of scope.
        let is_hidden =
            self.globals.contains_key(name) || (declared.is_some() && !self.looks_like_type());
        let built_in = built_in_type(name).filter(|_| !is_hidden);
        let mut extent = built_in.or(declared).unwrap_or(Extent::SCALAR);
        let mut depth = 0;
        if (within == Within::Type || built_in.is_some()) && self.accept("<") {
            let parameters = self.list(">", Within::Type)?;
            depth = Extent::largest(&parameters).depth + 1;
            if let ("array", [element, length @ ..]) = (name, parameters.as_slice()) {
                extent = Extent::composed(&[*element]);
                let length = length.first().map_or(1.0, |length| length.number);
                extent.expanded = element.expanded.saturating_mul(length.max(1.0) as u64);
                if length.is_nan() {
                    extent.length = Length::UnknownInType;
                }
            }
        }
        if declared.is_some() && extent.nesting > 0 {
            self.copied += extent.parts;
            COPIED_PARTS.check(self.copied)?;
        }
        if self.accept("(") {
            if let (Some((_, called)), Some(&chain)) =
                (&mut self.function, self.call_chains.get(name))
            {
                *called = chain.max(*called);
            }
            let arguments = self.list(")", Within::Value)?;
            let largest = Extent::largest(&arguments);
            depth = depth.max(largest.depth + 1);
            if extent.nesting == 0 {
                let is_own = declared.is_some();
                if !is_own {
                    largest.check_operand()?;
                }
                if is_own || matches!(name, "u32" | "i32" | "min" | "max" | "select") {
                    // It is right for a conversion, and an upper bound for the others.
                    extent.number = largest.number;
                }
            } else {
                if !arguments.is_empty() {
                    extent = Extent::composed(&arguments);
                } else if extent.length == Length::UnknownInType {
                    extent.length = Length::UnknownInValue;
                }
                VALUE_PARTS.check(extent.expanded)?;
            }
        }
        checked(Extent { depth, ..extent })
    }
}

fn number(literal: &str) -> f64 {
    let digits = literal.trim_end_matches(['i', 'u', 'l']);
    let value = match digits.strip_prefix("0x").or_else(|| digits.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok().map(|value| value as f64),
        None => digits.trim_end_matches(['f', 'h']).parse().ok(),
    };
    value.unwrap_or(f64::NAN)
}
