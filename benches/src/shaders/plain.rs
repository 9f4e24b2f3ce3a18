//! Each shader's work as plain Rust loops: the reference, and the baseline on one thread.
//!
//! They use the order that suits a CPU, so that the compiler can vectorise them, but no intrinsics
//! and no blocking. Sizes come from the uniform, as the shaders' do.

use bytemuck::{cast_slice, cast_slice_mut};
use half::f16;
use half::slice::HalfFloatSliceExt;

fn floats(words: &[u32]) -> &[f32] {
    cast_slice(words)
}

fn floats_mut(words: &mut [u32]) -> &mut [f32] {
    cast_slice_mut(words)
}

fn add_scaled(sum: &mut [f32], factor: f32, x: &[f32]) {
    sum.iter_mut().zip(x).for_each(|(sum, x)| *sum += factor * x);
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn softmax_in_place(row: &mut [f32]) {
    let top = row.iter().copied().fold(f32::MIN, f32::max);
    let mut sum = 0.0;
    for value in &mut *row {
        *value = (*value - top).exp();
        sum += *value;
    }
    let scale = 1.0 / sum;
    row.iter_mut().for_each(|value| *value *= scale);
}

pub fn saxpy(inputs: &[Vec<u32>], uniform: &[u32], y: &mut [u32]) {
    add_scaled(floats_mut(y), f32::from_bits(uniform[1]), floats(&inputs[0]));
}

pub fn gelu(inputs: &[Vec<u32>], _: &[u32], y: &mut [u32]) {
    for (y, &v) in floats_mut(y).iter_mut().zip(floats(&inputs[0])) {
        *y = 0.5 * v * (1.0 + (0.797_884_6 * (v + 0.044715 * v * v * v)).tanh());
    }
}

pub fn softmax(inputs: &[Vec<u32>], uniform: &[u32], y: &mut [u32]) {
    let cols = uniform[0] as usize;
    for (y, x) in floats_mut(y).chunks_mut(cols).zip(floats(&inputs[0]).chunks(cols)) {
        y.copy_from_slice(x);
        softmax_in_place(y);
    }
}

pub fn matmul(inputs: &[Vec<u32>], uniform: &[u32], c: &mut [u32]) {
    let (a, b, n) = (floats(&inputs[0]), floats(&inputs[1]), uniform[0] as usize);
    for (c, a) in floats_mut(c).chunks_mut(n).zip(a.chunks(n)) {
        c.fill(0.0);
        a.iter().zip(b.chunks(n)).for_each(|(&a, b)| add_scaled(c, a, b));
    }
}

pub fn matvec_q4(inputs: &[Vec<u32>], uniform: &[u32], y: &mut [u32]) {
    let (words, x) = (uniform[0] as usize, floats(&inputs[2]));
    let rows = inputs[0].chunks(words).zip(floats(&inputs[1]).chunks(words / 4));
    for (y, (q, scales)) in floats_mut(y).iter_mut().zip(rows) {
        let mut sums = [0.0f32; 8];
        for (at, (bits, x)) in q.iter().zip(x.as_chunks::<8>().0).enumerate() {
            let scale = scales[at / 4];
            for (nibble, (sum, x)) in sums.iter_mut().zip(x).enumerate() {
                *sum += scale * (((bits >> (4 * nibble)) & 15) as f32 - 8.0) * x;
            }
        }
        *y = sums.iter().sum();
    }
}

pub fn histogram(inputs: &[Vec<u32>], _: &[u32], bins: &mut [u32]) {
    inputs[0].iter().for_each(|word| bins[(word & 255) as usize] += 1);
}

pub fn mandelbrot(_: &[Vec<u32>], uniform: &[u32], steps: &mut [u32]) {
    let (pitch, limit) = (3.0 / uniform[0] as f32, uniform[1]);
    for (row, steps) in steps.chunks_mut(uniform[0] as usize).enumerate() {
        for (col, steps) in steps.iter_mut().enumerate() {
            let (cx, cy) = (col as f32 * pitch - 2.0, row as f32 * pitch - 1.5);
            let (mut x, mut y, mut count) = (0.0f32, 0.0f32, 0);
            while count < limit && x * x + y * y <= 4.0 {
                (x, y) = (x * x - y * y + cx, 2.0 * x * y + cy);
                count += 1;
            }
            *steps = count;
        }
    }
}

pub fn scan(inputs: &[Vec<u32>], _: &[u32], sums: &mut [u32]) {
    for (sums, x) in sums.chunks_mut(1024).zip(inputs[0].chunks(1024)) {
        let mut total = 0;
        for (sum, x) in sums.iter_mut().zip(x) {
            total += x;
            *sum = total;
        }
    }
}

pub fn sort(_: &[Vec<u32>], _: &[u32], keys: &mut [u32]) {
    keys.chunks_mut(512).for_each(<[u32]>::sort_unstable);
}

pub fn convolution(inputs: &[Vec<u32>], uniform: &[u32], filtered: &mut [u32]) {
    let (image, width, height) = (floats(&inputs[0]), uniform[0] as usize, uniform[1] as usize);
    let mut padded = vec![0.0; width + 4];
    for (y, filtered) in floats_mut(filtered).chunks_mut(width).enumerate() {
        filtered.fill(0.0);
        for (dy, taps) in floats(&inputs[1]).chunks(5).enumerate() {
            let row = &image[(y + dy).saturating_sub(2).min(height - 1) * width..][..width];
            padded[..2].fill(row[0]);
            padded[2..width + 2].copy_from_slice(row);
            padded[width + 2..].fill(row[width - 1]);
            taps.iter().enumerate().for_each(|(dx, &tap)| add_scaled(filtered, tap, &padded[dx..]));
        }
    }
}

pub fn attention(inputs: &[Vec<u32>], uniform: &[u32], mixed: &mut [u32]) {
    const WIDTH: usize = 64;
    let (tokens, scale) = (uniform[0] as usize, f32::from_bits(uniform[1]));
    let [q, k, v] = [0, 1, 2].map(|input| floats(&inputs[input]));
    let mut weights = Vec::with_capacity(tokens);
    for (row, (mixed, q)) in floats_mut(mixed).chunks_mut(WIDTH).zip(q.chunks(WIDTH)).enumerate() {
        let seen = (row - row % tokens) * WIDTH..(row + 1) * WIDTH;
        weights.clear();
        weights.extend(k[seen.clone()].chunks(WIDTH).map(|k| scale * dot(q, k)));
        softmax_in_place(&mut weights);
        mixed.fill(0.0);
        for (&weight, v) in weights.iter().zip(v[seen].chunks(WIDTH)) {
            add_scaled(mixed, weight, v);
        }
    }
}

pub fn embedding(inputs: &[Vec<u32>], uniform: &[u32], y: &mut [u32]) {
    let (table, width) = (floats(&inputs[1]), uniform[1] as usize);
    let rows = inputs[0].iter().zip(floats(&inputs[2]).chunks(width).cycle());
    for (y, (&token, position)) in floats_mut(y).chunks_mut(width).zip(rows) {
        let terms = table[token as usize * width..].iter().zip(position);
        y.iter_mut().zip(terms).for_each(|(y, (a, b))| *y = a + b);
    }
}

pub fn transpose(inputs: &[Vec<u32>], uniform: &[u32], y: &mut [u32]) {
    for (col, y) in y.chunks_mut(uniform[0] as usize).enumerate() {
        y.iter_mut().zip(inputs[0].chunks(uniform[1] as usize)).for_each(|(y, x)| *y = x[col]);
    }
}

pub fn nbody(inputs: &[Vec<u32>], uniform: &[u32], pulls: &mut [u32]) {
    let (bodies, softening) = (cast_slice::<_, [f32; 4]>(&inputs[0]), f32::from_bits(uniform[1]));
    for (pull, own) in cast_slice_mut::<_, [f32; 4]>(pulls).iter_mut().zip(bodies) {
        let mut sum = [0.0; 4];
        // A body is at no distance from itself, so it adds nothing.
        for other in bodies {
            let d = [0, 1, 2].map(|axis| other[axis] - own[axis]);
            let near = 1.0 / (dot(&d, &d) + softening).sqrt();
            add_scaled(&mut sum, other[3] * near * near * near, &d);
        }
        *pull = sum;
    }
}

pub fn rmsnorm_f16(inputs: &[Vec<u32>], uniform: &[u32], y: &mut [u32]) {
    let (cols, epsilon) = (uniform[0] as usize, f32::from_bits(uniform[1]));
    let (x, y) = (cast_slice::<_, f16>(&inputs[0]), cast_slice_mut::<_, f16>(y));
    let (gains, mut row) = (cast_slice::<_, f16>(&inputs[1]).to_f32_vec(), vec![0.0; cols]);
    for (y, x) in y.chunks_mut(cols).zip(x.chunks(cols)) {
        x.convert_to_f32_slice(&mut row);
        let scale = 1.0 / (dot(&row, &row) / cols as f32 + epsilon).sqrt();
        row.iter_mut().zip(&gains).for_each(|(value, gain)| *value *= scale * gain);
        y.convert_from_f32_slice(&row);
    }
}

pub fn layernorm(inputs: &[Vec<u32>], uniform: &[u32], y: &mut [u32]) {
    let (cols, epsilon) = (uniform[0] as usize, f32::from_bits(uniform[1]));
    for (y, x) in floats_mut(y).chunks_mut(cols).zip(floats(&inputs[0]).chunks(cols)) {
        let mean = x.iter().sum::<f32>() / cols as f32;
        let squares: f32 = x.iter().map(|x| (x - mean) * (x - mean)).sum();
        let scale = 1.0 / (squares / cols as f32 + epsilon).sqrt();
        y.iter_mut().zip(x).for_each(|(y, x)| *y = (x - mean) * scale);
    }
}

pub fn max_pool(inputs: &[Vec<u32>], uniform: &[u32], y: &mut [u32]) {
    let side = uniform[0] as usize;
    let window = |place: usize| (2 * place).saturating_sub(1)..2 * place + 2;
    let channels = floats(&inputs[0]).chunks(side * side);
    for (y, x) in floats_mut(y).chunks_mut(side * side / 4).zip(channels) {
        for (row, y) in y.chunks_mut(side / 2).enumerate() {
            for (col, y) in y.iter_mut().enumerate() {
                let covered = window(row).flat_map(|row| &x[row * side..][window(col)]);
                *y = covered.copied().fold(f32::MIN, f32::max);
            }
        }
    }
}

pub fn sparse_matvec(inputs: &[Vec<u32>], _: &[u32], y: &mut [u32]) {
    let (columns, values, x) = (&inputs[1], floats(&inputs[2]), floats(&inputs[3]));
    for (y, ends) in floats_mut(y).iter_mut().zip(inputs[0].windows(2)) {
        let row = ends[0] as usize..ends[1] as usize;
        let entries = values[row.clone()].iter().zip(&columns[row]);
        *y = entries.map(|(value, &column)| value * x[column as usize]).sum();
    }
}
