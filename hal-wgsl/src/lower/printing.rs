//! `debugPrintf`, whose format naga has checked against its arguments.

use super::expression::Operand;
use super::{Lowering, Refusal, Result};
use crate::ir::{Notation, Piece, Statement, Values};

impl Lowering<'_> {
    pub(super) fn print(&mut self, format: &str, arguments: &[Operand]) -> Result<()> {
        let values = arguments.iter().map(|&it| self.scalar(it)).collect::<Result<Values>>()?;
        let too_wide = || Refusal::new("a format's widths and decimals are at most 255");
        let pieces = pieces(format).ok_or_else(too_wide)?;
        self.b.push(Statement::Print { pieces: pieces.into(), values });
        Ok(())
    }
}

fn pieces(mut format: &str) -> Option<Vec<Piece>> {
    let mut pieces = Vec::new();
    while let Some((text, rest)) = format.split_once('%') {
        pieces.push(Piece::Text(text.into()));
        let (size, rest) = rest.split_at(rest.find(|it: char| !it.is_ascii_digit() && it != '.')?);
        let (width, decimals) = size.split_once('.').unwrap_or((size, "6"));
        let number = |digits: &str| if digits.is_empty() { Some(0) } else { digits.parse().ok() };
        let (letter, rest) = rest.strip_prefix('l').unwrap_or(rest).split_at_checked(1)?;
        format = rest;
        let notation = match letter {
            "%" => {
                pieces.push(Piece::Text(letter.into()));
                continue;
            }
            "d" | "i" => Notation::Signed,
            "u" => Notation::Unsigned,
            "o" => Notation::Octal,
            "x" | "X" => Notation::Hex,
            "f" | "F" => Notation::Fixed(number(decimals)?),
            "e" | "E" => Notation::Scientific(number(decimals)?),
            "g" | "G" => Notation::Shortest,
            _ => return None,
        };
        let has_zeros = width.starts_with('0');
        pieces.push(Piece::Number { notation, width: number(width)?, has_zeros });
    }
    pieces.push(Piece::Text(format.into()));
    Some(pieces)
}
