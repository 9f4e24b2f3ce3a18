//! The host's inner loop, in the widest vectors that the processor turns out to have.

use pulp::{Arch, Simd, WithSimd};

/// Sets `out[i]` to the dot product of `x` and row `i` of `matrix`.
pub(super) fn dot_rows(out: &mut [f32], matrix: &[f32], x: &[f32]) {
    Arch::new().dispatch(DotRows { out, matrix, x });
}

struct DotRows<'a> {
    out: &'a mut [f32],
    matrix: &'a [f32],
    x: &'a [f32],
}

impl WithSimd for DotRows<'_> {
    type Output = ();

    // Only code that is inlined here is compiled with the detected features.
    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        for (out, row) in self.out.iter_mut().zip(self.matrix.chunks_exact(self.x.len())) {
            *out = dot(simd, row, self.x);
        }
    }
}

#[inline(always)]
fn dot<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    // Independent sums hide the latency of each multiply-add.
    const SUMS: usize = 4;
    let (a_blocks, b_blocks) =
        (S::as_simd_f32s(a).0.as_chunks::<SUMS>().0, S::as_simd_f32s(b).0.as_chunks::<SUMS>().0);
    let mut sums = [simd.splat_f32s(0.0); SUMS];
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        for i in 0..SUMS {
            sums[i] = simd.mul_add_e_f32s(a[i], b[i], sums[i]);
        }
    }
    let sum = simd.add_f32s(simd.add_f32s(sums[0], sums[1]), simd.add_f32s(sums[2], sums[3]));
    let done = size_of_val(a_blocks) / size_of::<f32>();
    simd.reduce_sum_f32s(sum) + a[done..].iter().zip(&b[done..]).map(|(a, b)| a * b).sum::<f32>()
}
