//! What generated code leaves to Rust: rare functions, subgroup operations and printing.

use std::io::Write;
use std::sync::Arc;

use hal_wgsl::ir::{Binary, Function, Notation, Piece, Scan, Subgroup, Type};

use super::MAX_LANES;
use super::frame::OPERAND_BYTES;

/// One place in the code that calls [`serve`].
pub(super) struct Request {
    pub(super) task: Task,
    /// The types of the operands, and that of the result. A `Bool` has all of its bits set or none.
    pub(super) operands: Vec<Type>,
    pub(super) result: Type,
}

pub(super) enum Task {
    Function(Function),
    Binary(Binary),
    Subgroup(Subgroup),
    Print(Arc<[Piece]>),
}

/// The lanes of one value, side by side.
type Operand = [u8; OPERAND_BYTES as usize];

/// Carries out a request for the lanes in `mask`.
///
/// # Safety
/// `area` has room for the result, and then holds the operands. Nothing else uses it meanwhile.
pub(super) unsafe extern "C" fn serve(request: &Request, area: *mut Operand, mask: u32) {
    // SAFETY: the caller's promise.
    let area = unsafe { std::slice::from_raw_parts_mut(area, 1 + request.operands.len()) };
    let (results, operands) = area.split_at_mut(1);
    let gang = Gang { types: &request.operands, operands, mask };
    let (ty, size) = (request.result, request.result.size() as usize);
    let mut put = |lane: usize, bits: u64| {
        results[0][lane * size..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
    };
    match request.task {
        Task::Function(function) => {
            gang.lanes()
                .for_each(|lane| put(lane, float_bits(ty, function.of(gang.float(0, lane)))));
        }
        Task::Binary(op) => {
            gang.lanes()
                .for_each(|lane| put(lane, apply(op, ty, gang.bits(0, lane), gang.bits(1, lane))));
        }
        Task::Subgroup(op) => gang.cooperate(op, put),
        Task::Print(ref pieces) => {
            let lines: String = gang.lanes().map(|lane| gang.line(pieces, lane)).collect();
            // There is nobody to tell if the standard error is closed.
            drop(std::io::stderr().write_all(lines.as_bytes()));
        }
    }
}

/// # Safety
/// The bytes are the caller's to write.
pub(super) unsafe extern "C" fn clear(start: *mut u8, size: usize) {
    // SAFETY: the caller's promise.
    unsafe { start.write_bytes(0, size) };
}

struct Gang<'a> {
    types: &'a [Type],
    operands: &'a [Operand],
    mask: u32,
}

impl Gang<'_> {
    fn lanes(&self) -> impl Iterator<Item = usize> {
        (0..MAX_LANES as usize).filter(|lane| self.mask >> lane & 1 == 1)
    }

    fn bits(&self, operand: usize, lane: usize) -> u64 {
        let bytes = &self.operands[operand];
        match self.types[operand].size() {
            4 => u32::from_le_bytes(bytes.as_chunks().0[lane]).into(),
            _ => u64::from_le_bytes(bytes.as_chunks().0[lane]),
        }
    }

    fn float(&self, operand: usize, lane: usize) -> f64 {
        float(self.types[operand], self.bits(operand, lane))
    }

    fn cooperate(&self, op: Subgroup, mut put: impl FnMut(usize, u64)) {
        let ty = if self.types[0] == Type::Bool { Type::I32 } else { self.types[0] };
        let mut values = self.lanes().map(|lane| self.bits(0, lane));
        match op {
            Subgroup::Ballot(0) => {
                put(0, self.lanes().map(|lane| (self.bits(0, lane) & 1) << lane).sum());
            }
            Subgroup::Ballot(_) => put(0, 0),
            Subgroup::First => put(0, values.next().unwrap_or(0)),
            Subgroup::Shuffle => self.lanes().for_each(|lane| {
                put(lane, self.bits(0, self.bits(1, lane) as usize % MAX_LANES as usize));
            }),
            Subgroup::Combine(op, Scan::Reduce) => {
                put(0, values.reduce(|a, b| apply(op, ty, a, b)).unwrap_or(0));
            }
            Subgroup::Combine(op, scan) => {
                // WGSL scans only sums and products.
                let one = if ty.is_float() { float_bits(ty, 1.0) } else { 1 };
                let mut before = if op == Binary::Mul { one } else { 0 };
                for (lane, value) in self.lanes().zip(values) {
                    let after = apply(op, ty, before, value);
                    put(lane, if scan == Scan::Inclusive { after } else { before });
                    before = after;
                }
            }
        }
    }

    fn line(&self, pieces: &[Piece], lane: usize) -> String {
        let (mut line, mut operands) = (String::new(), 0..self.types.len());
        for piece in pieces {
            match *piece {
                Piece::Text(ref text) => line += text,
                Piece::Number { notation, width, has_zeros } => {
                    let Some(operand) = operands.next() else { continue };
                    let text = number(notation, self.types[operand], self.bits(operand, lane));
                    let (sign, digits) =
                        text.split_at(usize::from(has_zeros && text.starts_with('-')));
                    let width = usize::from(width).saturating_sub(sign.len());
                    line += &match has_zeros {
                        true => format!("{sign}{digits:0>width$}"),
                        false => format!("{digits:>width$}"),
                    };
                }
            }
        }
        if line.ends_with('\n') { line } else { line + "\n" }
    }
}

fn number(notation: Notation, ty: Type, bits: u64) -> String {
    match notation {
        Notation::Signed if ty == Type::I32 => (bits as i32).to_string(),
        Notation::Signed => bits.cast_signed().to_string(),
        Notation::Unsigned => bits.to_string(),
        Notation::Octal => format!("{bits:o}"),
        Notation::Hex => format!("{bits:x}"),
        Notation::Fixed(decimals) => format!("{:.*}", decimals.into(), float(ty, bits)),
        Notation::Scientific(decimals) => format!("{:.*e}", decimals.into(), float(ty, bits)),
        Notation::Shortest if ty == Type::F32 => format!("{:?}", f32::from_bits(bits as u32)),
        Notation::Shortest => format!("{:?}", f64::from_bits(bits)),
    }
}

fn apply(op: Binary, ty: Type, a: u64, b: u64) -> u64 {
    if ty.is_float() {
        return float_bits(ty, op.of_floats(float(ty, a), float(ty, b)));
    }
    op.of_integers(ty, a, b).unwrap_or(0)
}

fn float(ty: Type, bits: u64) -> f64 {
    if ty == Type::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
}

fn float_bits(ty: Type, number: f64) -> u64 {
    if ty == Type::F32 { (number as f32).to_bits().into() } else { number.to_bits() }
}
