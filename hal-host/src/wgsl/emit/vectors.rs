//! What Cranelift's vectors lack, from what they have.

use cranelift_codegen::ir::{self as cl, InstBuilder, types};
use hal_wgsl::ir::{Binary, Value};

use super::Emitter;
use super::reuse::Key;

const TWO_TO_52: f64 = (1u64 << 52) as f64;
/// Adding this to an `f64` rounds it, and leaves the integer in the low bits.
const ROUNDER: f64 = 1.5 * TWO_TO_52;

impl Emitter<'_> {
    /// Picks four 32-bit lanes. Those of `b` have the numbers 4 to 7.
    pub(super) fn pick(&mut self, a: cl::Value, b: cl::Value, lanes: [u8; 4]) -> cl::Value {
        let bytes = lanes.map(|lane| [0, 1, 2, 3].map(|byte| 4 * lane + byte));
        let order = self.b.func.dfg.immediates.push(bytes.as_flattened().into());
        let ty = self.type_of(a);
        let (a, b) = (self.cast(types::I8X16, a), self.cast(types::I8X16, b));
        let picked = self.b.ins().shuffle(a, b, order);
        self.cast(ty, picked)
    }

    pub(super) fn transpose(&mut self, [a, b, c, d]: [cl::Value; 4]) -> [cl::Value; 4] {
        let [xy, zw] = [[0, 4, 1, 5], [2, 6, 3, 7]]
            .map(|lanes| (self.pick(a, b, lanes), self.pick(c, d, lanes)));
        let (low, high) = ([0, 1, 4, 5], [2, 3, 6, 7]);
        [(xy, low), (xy, high), (zw, low), (zw, high)].map(|((a, b), lanes)| self.pick(a, b, lanes))
    }

    pub(super) fn count_ones(&mut self, words: cl::Value) -> cl::Value {
        let bytes = self.cast(types::I8X16, words);
        let counts = self.b.ins().popcnt(bytes);
        let counts = self.cast(types::I32X4, counts);
        let sums = self.times(counts, 0x0101_0101);
        self.shift(Binary::UShr, sums, 24)
    }

    pub(super) fn shift(&mut self, op: Binary, value: cl::Value, count: u32) -> cl::Value {
        let count = self.word(count);
        self.binary(op, value, count)
    }

    /// Shifts each lane by its own count, one bit of the count at a time.
    pub(super) fn shift_each(
        &mut self,
        op: Binary,
        value: cl::Value,
        counts: cl::Value,
    ) -> cl::Value {
        (0..5).fold(value, |value, bit| {
            let at_top = self.shift(Binary::Shl, counts, 31 - bit);
            let is_set = self.shift(Binary::SShr, at_top, 31);
            let shifted = self.shift(op, value, 1 << bit);
            self.select(is_set, shifted, value)
        })
    }

    /// The high halves of the lanes' unsigned products.
    pub(super) fn high_halves(&mut self, a: cl::Value, b: cl::Value) -> cl::Value {
        let low = [a, b].map(|words| self.b.ins().uwiden_low(words));
        let high = [a, b].map(|words| self.b.ins().uwiden_high(words));
        let [low, high] = [low, high].map(|[a, b]| {
            let products = self.b.ins().imul(a, b);
            self.cast(types::I32X4, products)
        });
        self.pick(low, high, [1, 3, 5, 7])
    }

    /// Divides as `f64`, whose rounding cannot carry a quotient of 32-bit integers to the next one.
    pub(super) fn divide(&mut self, op: Binary, a: cl::Value, b: cl::Value) -> cl::Value {
        let (is_signed, rounder) = (op == Binary::SDiv, self.doubles(ROUNDER));
        let high = [a, b].map(|all| self.pick(all, all, [2, 3, 2, 3]));
        let [low, high] = [[a, b], high].map(|pair| {
            let [a, b] = pair.map(|words| self.low_lanes_as_floats(words, is_signed));
            let quotient = self.b.ins().fdiv(a, b);
            let whole = self.b.ins().trunc(quotient);
            let shifted = self.b.ins().fadd(whole, rounder);
            self.cast(types::I32X4, shifted)
        });
        self.pick(low, high, [0, 2, 4, 6])
    }

    /// One over a uniform, unsigned divisor, in both lanes of a vector of `f64`.
    pub(super) fn reciprocal(&mut self, divisor: Value) -> cl::Value {
        if let Some(number) = self.program.constant(divisor) {
            return self.doubles(1.0 / number as f64);
        }
        self.reused(Key::Reciprocal(divisor), |this| {
            let word = this.scalar(divisor);
            let (long, one) = (this.widened(word), this.b.ins().f64const(1.0));
            let number = this.b.ins().fcvt_from_sint(types::F64, long);
            let reciprocal = this.b.ins().fdiv(one, number);
            this.b.ins().splat(types::F64X2, reciprocal)
        })
    }

    /// Divides unsigned lanes by multiplying. `(a + ½) / d - ½` is nearest to the quotient by a
    /// margin of `½ / d`, which is some hundred thousand times what rounding can add.
    pub(super) fn divide_with(&mut self, words: cl::Value, reciprocal: cl::Value) -> cl::Value {
        // Beneath this exponent a word's bits are the number 2⁵² + a.
        let exponents = self.vector(types::I32X4, [0x4330_0000; 4]);
        let [low, high] = [[0, 4, 1, 5], [2, 6, 3, 7]].map(|lanes| {
            let raised = self.pick(words, exponents, lanes);
            let (raised, excess) = (self.cast(types::F64X2, raised), self.doubles(TWO_TO_52 - 0.5));
            let (centred, minus_half) = (self.b.ins().fsub(raised, excess), self.doubles(-0.5));
            let (near, rounder) =
                (self.mul_add(centred, reciprocal, minus_half), self.doubles(ROUNDER));
            let shifted = self.b.ins().fadd(near, rounder);
            self.cast(types::I32X4, shifted)
        });
        self.pick(low, high, [0, 2, 4, 6])
    }

    fn doubles(&mut self, number: f64) -> cl::Value {
        let (low, high) = (number.to_bits() as u32, (number.to_bits() >> 32) as u32);
        self.vector(types::F64X2, [low, high, low, high])
    }

    fn low_lanes_as_floats(&mut self, words: cl::Value, is_signed: bool) -> cl::Value {
        if is_signed {
            let wide = self.b.ins().swiden_low(words);
            return self.b.ins().fcvt_from_sint(types::F64X2, wide);
        }
        let wide = self.b.ins().uwiden_low(words);
        self.b.ins().fcvt_from_uint(types::F64X2, wide)
    }
}
