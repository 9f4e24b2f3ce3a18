//! Arithmetic that the generator writes out itself.

use half::f16;

use super::map;

/// Every pair of some awkward words.
fn word_pairs() -> (Vec<u32>, Vec<u32>) {
    let mut random = fastrand::Rng::with_seed(1);
    let edges = [0, 1, 2, 3, 7, 31, 32, 33, 1000, 0x7fff_ffff, 1 << 31, u32::MAX - 1, u32::MAX];
    let words: Vec<_> = edges.into_iter().chain((0..20).map(|_| random.u32(..))).collect();
    words.iter().flat_map(|&x| words.iter().map(move |&y| (x, y))).unzip()
}

#[test]
fn integer_operations_follow_wgsl() {
    type Case = (&'static str, fn(u32, u32) -> u32);
    let cases: [Case; 18] = [
        ("x / y", |x, y| x.checked_div(y).unwrap_or(x)),
        ("x % y", |x, y| x.checked_rem(y).unwrap_or(0)),
        ("x / 7 + y % 1000", |x, y| x / 7 + y % 1000),
        ("u32(i32(x) / i32(y))", |x, y| (x as i32).checked_div(y as i32).map_or(x, |it| it as u32)),
        ("u32(i32(x) % i32(y))", |x, y| (x as i32).checked_rem(y as i32).unwrap_or(0) as u32),
        ("u32(i32(x) / -3 + i32(y) % 8)", |x, y| (x as i32 / -3 + y as i32 % 8) as u32),
        ("x << y", u32::wrapping_shl),
        ("x >> y", u32::wrapping_shr),
        ("u32(i32(x) >> y)", |x, y| (x as i32).wrapping_shr(y) as u32),
        ("countOneBits(x) + 64 * countLeadingZeros(y)", |x, y| {
            x.count_ones() + 64 * y.leading_zeros()
        }),
        ("reverseBits(x) ^ countTrailingZeros(y)", |x, y| x.reverse_bits() ^ y.trailing_zeros()),
        ("u32((u64(x) * u64(y)) >> 32)", |x, y| ((u64::from(x) * u64::from(y)) >> 32) as u32),
        ("u32((u64(x) * 0xfffffffdlu) >> 32)", |x, _| ((u64::from(x) * 0xffff_fffd) >> 32) as u32),
        ("u32((u64(x) * 0x100000003lu) >> 32)", |x, _| {
            (u64::from(x).wrapping_mul(0x1_0000_0003) >> 32) as u32
        }),
        ("u32((u64(x) * u64(y)) >> 31)", |x, y| ((u64::from(x) * u64::from(y)) >> 31) as u32),
        ("x * u32(x < y) + select(1u, 0u, x < y) * y", u32::min),
        ("u32(f32(x) * 2.0)", |x, _| (x as f32 * 2.0).min(4_294_967_040.0) as u32),
        ("u32(i32(f32(x) - 3e9))", |x, _| (x as f32 - 3e9) as i32 as u32),
    ];
    let (x, y) = word_pairs();
    for (expression, expected) in cases {
        for ((found, &x), &y) in map("u32", expression, &x, &y).into_iter().zip(&x).zip(&y) {
            assert_eq!(found, expected(x, y), "{expression} of {x} and {y}");
        }
    }
}

#[test]
fn the_written_out_functions_are_within_a_few_ulps() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut x: Vec<f32> = (0..4000).map(|_| f32::from_bits(random.u32(..))).collect();
    for range in [0.01, 2.0, 110.0, 160.0] {
        x.extend((0..4000).map(|_| range * (2.0 * random.f32() - 1.0)));
    }
    x.extend([0.0, 1.0, -1.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN, f32::MAX, 1e-40]);
    // Each with the error that is allowed however small the result is.
    type Case = (&'static str, fn(f64) -> f64, f64);
    let cases: [Case; 8] = [
        ("exp(x)", f64::exp, 3e-45),
        ("exp2(x)", f64::exp2, 3e-45),
        ("log(x)", f64::ln, 0.0),
        ("log2(x)", f64::log2, 0.0),
        ("tanh(x)", f64::tanh, 3e-45),
        ("sin(x)", f64::sin, 1e-9),
        ("cos(x)", f64::cos, 1e-9),
        ("atan(x)", f64::atan, 3e-45),
    ];
    for (expression, exact, least) in cases {
        for (found, &x) in map("f32", expression, &x, &x).into_iter().zip(&x) {
            let exact = exact(x.into());
            let is_close = (f64::from(found) - exact).abs() <= least + 3e-7 * exact.abs();
            let is_same = found == exact as f32 || (found.is_nan() && exact.is_nan());
            assert!(is_close || is_same, "{expression} of {x:e} is {exact:e}, not {found:e}");
        }
    }
}

#[test]
fn every_f16_converts_and_rounds_as_ieee_754_says() {
    let all: Vec<u16> = (0..=u16::MAX).collect();
    let others: Vec<u16> = all.iter().map(|bits| bits.wrapping_mul(40_503)).collect();
    type Case = (&'static str, fn(f16, f16) -> f16);
    let cases: [Case; 3] = [
        ("x * y", |x, y| x * y),
        ("(x + y) - y", |x, y| (x + y) - y),
        ("f16(f32(x) * 1.0004883)", |x, _| f16::from_f32(x.to_f32() * 1.000_488_3)),
    ];
    for (expression, expected) in cases {
        for ((found, &x), &y) in
            map("f16", expression, &all, &others).into_iter().zip(&all).zip(&others)
        {
            let [found, x, y] = [found, x, y].map(f16::from_bits);
            let expected = expected(x, y);
            let is_same = found == expected || (found.is_nan() && expected.is_nan());
            assert!(is_same, "{expression} of {x} and {y} is {expected}, not {found}");
        }
    }
}
