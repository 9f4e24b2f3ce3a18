//! The toy backend under the conformance suite, with the suite's kernels in the toy's format.
//! It shows that the list of backends is open, where candle's is closed.

#[path = "../src/bin/toy_backend/toy/mod.rs"]
mod toy;

use std::process::ExitCode;

use hal_conformance::{Options, Suite};

use toy::{Item, Program, Toy};

fn main() -> anyhow::Result<ExitCode> {
    let options = Options::from_env()?.kernels(KERNELS);
    Ok(Suite::new(Toy).options(options).test_main())
}

const KERNELS: Program = Program(&[
    ("add_one", |item| update(item, 0, |x| x.wrapping_add(1))),
    ("saxpy", |item| {
        let [a, x] = [item.values[0], input(item, 0)?].map(f32::from_bits);
        update(item, 1, |y| (f32::from_bits(y) + a * x).to_bits())
    }),
    ("combine", |item| {
        let product = input(item, 1)?.wrapping_mul(item.values[0]);
        store(item, item.index[0], &[product.wrapping_add(input(item, 2).unwrap_or(0))])
    }),
    ("lengths", |item| {
        let lengths = [0, 1, 2].map(|buffer| item.buffers[buffer].len() as u32);
        store(first(item)?, 0, &lengths)
    }),
    ("echo_values", |item| store(item, item.index[0], &[*item.values.get(item.index[0])?])),
    ("coordinates", |item| {
        let ([x, y, z], [nx, ny, _]) = (item.index, item.items);
        store(item, (z * ny + y) * nx + x, &[(x + (y << 10) + (z << 20)) as u32])
    }),
    ("group_ids", |item| {
        let (i, side) = (item.index[0], item.group_size[0]);
        store(item, i, &[(1024 * (i / side) + i % side) as u32])
    }),
    ("group_sum", |item| {
        // Items run one at a time, so each group's first does the work of all.
        let (i, side) = (item.index[0], item.group_size[0]);
        let group = i.is_multiple_of(side).then_some(i / side)?;
        let terms = item.buffers[1].iter().take(item.items[0]).skip(i).take(side);
        store(item, group, &[terms.fold(0, |sum, x| x.wrapping_add(sum))])
    }),
    ("churn", |item| {
        let round = |x: u32, _| x.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        let rounds = 0..item.values[0];
        update(item, 0, |x| rounds.fold(x, round))
    }),
    ("tally", |item| {
        let count = first(item)?.buffers[1][0].wrapping_add(1);
        store(item, 0, &[count]).map(|()| item.buffers[1][0] = count)
    }),
    ("scale", |item| {
        let factor = item.constants["FACTOR"];
        update(item, 0, |x| x.wrapping_mul(factor))
    }),
    ("probe_floats", |item| {
        let (i, all) = (item.index[0], &item.buffers[1]);
        let [x, next] = [*all.get(i)?, all[(i + 1) % all.len()]].map(f32::from_bits);
        store(item, 2 * i, &[x.is_nan().into(), x + next].map(f32::to_bits))
    }),
    ("touch_last", |item| first(item)?.buffers[0].last_mut().map(|x| *x = x.wrapping_add(1))),
    ("turn_triples", |item| {
        let triple = item.buffers[0].as_chunks_mut::<3>().0.get_mut(item.index[0]);
        triple.map(|triple| triple.rotate_left(1))
    }),
]);

fn first(item: &mut Item) -> Option<&mut Item> {
    (item.index == [0; 3]).then_some(item)
}

fn input(item: &Item, buffer: usize) -> Option<u32> {
    item.buffers[buffer].get(item.index[0]).copied()
}

fn update(item: &mut Item, buffer: usize, change: impl FnOnce(u32) -> u32) -> Option<()> {
    item.buffers[buffer].get_mut(item.index[0]).map(|x| *x = change(*x))
}

/// Writes to the first buffer.
fn store(item: &mut Item, at: usize, words: &[u32]) -> Option<()> {
    item.buffers[0].get_mut(at..at + words.len()).map(|out| out.copy_from_slice(words))
}
