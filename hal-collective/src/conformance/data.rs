//! What calls compute.

use std::fmt::Debug;

use hal_core::{Buffer, Result};

use super::rig::{Rig, pattern, pattern_sum, wrong};
use crate::Reduction::{Average, Max, Min, Product, Sum};
use crate::{DataType, Message, Number, Operation, Reduction, bf16, f16};

pub(super) fn reductions(rig: &mut Rig<'_>) -> Result<()> {
    macro_rules! check {
        ($least:literal: $($number:ty)*) => {
            $(reductions_of(rig, $least, |x| x as $number)?;)*
        };
    }
    check!(0.0: u8 u16 u32 u64);
    check!(-4.0: i8 i16 i32 i64 f32);
    reductions_of(rig, -4.0, |x| x)?;
    reductions_of(rig, -4.0, f16::from_f64)?;
    reductions_of(rig, -4.0, bf16::from_f64)
}

/// The values are small whole numbers, so every order of the ranks gives the exact result.
fn reductions_of<T: Number + Debug>(
    rig: &Rig<'_>,
    least: f64,
    convert: fn(f64) -> T,
) -> Result<()> {
    const BLOCK: usize = 5;
    let Rig { ranks, stream, rank, size, .. } = rig;
    for reduction in [Sum, Product, Min, Max, Average] {
        let value = |rank: usize, index: usize| match reduction {
            Product if (rank + index) % size < 3 => ((rank * 2 + index / 2) % 3 + 1) as f64,
            Product if least < 0.0 && (rank + index).is_multiple_of(2) => -1.0,
            Product => 1.0,
            _ => least + ((rank * 5 + index * (rank + 2)) % 9) as f64,
        };
        let result = |index| {
            let values = (0..*size).map(|rank| value(rank, index));
            convert(match reduction {
                Sum => values.sum(),
                Product => values.product(),
                Min => values.fold(f64::MAX, f64::min),
                Max => values.fold(f64::MIN, f64::max),
                Average => values.sum::<f64>() / *size as f64,
            })
        };
        // One more than divides among the ranks.
        let len = BLOCK * size + 1;
        let expected: Vec<_> = (0..len).map(result).collect();
        let input = stream.upload(&Vec::from_iter((0..len).map(|at| convert(value(*rank, at)))))?;
        let (all, own) = (stream.alloc(len)?, stream.alloc(BLOCK)?);
        ranks.all_reduce(stream, &input, &all, reduction)?;
        ranks.reduce_scatter(stream, &input.slice(..len - 1)?, &own, reduction)?;
        rig.expect(Operation::AllReduce(reduction), &all, &expected)?;
        rig.expect(Operation::ReduceScatter(reduction), &own, &expected[rank * BLOCK..][..BLOCK])?;
    }
    Ok(())
}

pub(super) fn extremes(rig: &mut Rig<'_>) -> Result<()> {
    /// The last rank has `last`, and all others have `rest`.
    fn check<T: Number + Debug>(
        rig: &Rig<'_>,
        how: Reduction,
        [rest, last, expected]: [T; 3],
    ) -> Result<()> {
        let x = rig.stream.upload(&[if rig.is_last() { last } else { rest }; 70])?;
        rig.ranks.all_reduce(&rig.stream, &x, &x, how)?;
        rig.expect(how, &x, &[if rig.size == 1 { last } else { expected }; 70])
    }
    let size = rig.size;
    check(rig, Sum, [200u8, 200, (200 * size) as u8])?;
    check(rig, Sum, [i16::MAX, i16::MAX, i16::MAX.wrapping_mul(size as i16)])?;
    check(rig, Product, [u32::MAX - 2, u32::MAX - 2, (u32::MAX - 2).wrapping_pow(size as u32)])?;
    check(rig, Max, [1, u32::MAX, u32::MAX])?;
    check(rig, Min, [1, u64::MAX, 1])?;
    check(rig, Average, [u64::MAX; 3])?;
    check(rig, Average, [i8::MIN; 3])?;
    check(rig, Average, [f16::MAX; 3])?;
    for how in [Min, Max] {
        // A vendor's library has its own rules.
        if !rig.ranks.is_offloaded(Operation::AllReduce(how), DataType::F32) {
            check(rig, how, [1.0, f32::NAN, f32::NAN])?;
            check(rig, how, [f32::NAN, 1.0, f32::NAN])?;
        }
    }
    Ok(())
}

/// With these floats, each order of the ranks rounds differently.
pub(super) fn same_bits(rig: &mut Rig<'_>) -> Result<()> {
    let Rig { ranks, stream, rank, size, .. } = &*rig;
    let float = |word: u32| (word >> 8) as f32 * 1e-3 / (1 + word % 200) as f32;
    // Fewer elements than ranks, a small round, and several large ones.
    for len in [size - 1, 100 * size - 1, rig.chunk_len() + 999] {
        let inputs = |rank| Vec::from_iter(pattern(rank, len).into_iter().map(float));
        let (x, all) = (stream.upload(&inputs(*rank))?, stream.alloc(len * size)?);
        ranks.all_reduce(stream, &x, &x, Sum)?;
        ranks.all_gather(stream, &x, &all)?;
        let mut own = stream.download(&x)?;
        rig.expect("the ranks' sums", &all, &own.repeat(*size))?;
        let bound = own.iter().fold(0.0, |most: f32, sum| most.max(*sum)) * 1e-6 * *size as f32;
        for rank in 0..*size {
            own.iter_mut().zip(inputs(rank)).for_each(|(rest, x)| *rest -= x);
        }
        if !own.iter().all(|rest| rest.abs() <= bound) {
            return Err(wrong("the ranks have the same sums, which are wrong"));
        }
    }
    Ok(())
}

/// Neighbouring ranks have different kinds of memory.
pub(super) fn lengths_and_memory(rig: &mut Rig<'_>) -> Result<()> {
    let long = 2 * rig.chunk_len() / rig.size + 3;
    for (turn, len) in [0, 1, 896, 897, long, long, long].into_iter().enumerate() {
        every_collective(rig, len, [rig.rank + turn, rig.rank + 2 * turn])?;
    }
    // Offloaded rounds are larger, so they need this to be more than one.
    rig.ranks.set_chunk_size(1 << 10)?;
    every_collective(rig, 4096 / rig.size + 5, [0, 0])
}

/// `len` is that of a block, and `kinds` has the memory of the input and of the output.
fn every_collective(rig: &Rig<'_>, len: usize, kinds: [usize; 2]) -> Result<()> {
    const MARGIN: u32 = 0xEEEE_EEEE;
    let Rig { ranks, stream, rank, size, .. } = rig;
    let (whole, own) = (len * size, rank * len..(rank + 1) * len);
    let input = rig.place(kinds[0], &[&[MARGIN][..], &pattern(*rank, whole)].concat())?;
    let input = input.slice(1..)?.read_only();
    let check = |what: &str, expected: &[u32], call: &dyn Fn(&Buffer<u32>) -> Result<()>| {
        let room = rig.place(kinds[1], &vec![MARGIN; expected.len() + 2])?;
        call(&room.slice(1..=expected.len())?)?;
        let what = format!("{what} of blocks of {len}, with a margin");
        rig.expect(what, &room, &[&[MARGIN], expected, &[MARGIN]].concat())
    };

    let sums = pattern_sum(*size, whole);
    check("all_reduce", &sums, &|out| ranks.all_reduce(stream, &input, out, Sum))?;
    check("reduce_scatter", &sums[own.clone()], &|out| {
        ranks.reduce_scatter(stream, &input, out, Sum)
    })?;
    let firsts: Vec<_> = (0..*size).flat_map(|rank| pattern(rank, len)).collect();
    check("all_gather", &firsts, &|out| ranks.all_gather(stream, &input.slice(..len)?, out))?;
    let blocks = (0..*size).flat_map(|rank| pattern(rank, own.end).split_off(own.start));
    check("all_to_all", &blocks.collect::<Vec<_>>(), &|out| ranks.all_to_all(stream, &input, out))?;
    let root = len % size;
    check("broadcast", &pattern(root, whole), &|out| {
        if *rank != root {
            return ranks.broadcast(stream, out, root);
        }
        ranks.broadcast(stream, &input, root).and_then(|()| stream.copy(&input, out))
    })?;
    ranks.barrier(stream)?;
    rig.expect("the input", &input, &pattern(*rank, whole))
}

pub(super) fn in_place(rig: &mut Rig<'_>) -> Result<()> {
    let Rig { ranks, stream, rank, size, .. } = &*rig;
    let long = 2 * rig.chunk_len() / size + 3;
    for (kind, len) in [(0, 3), (1, 3), (0, long), (1, long)] {
        let (whole, own) = (len * size, rank * len..(rank + 1) * len);
        let (fresh, sums) =
            (|| rig.place(kind + rank, &pattern(*rank, whole)), pattern_sum(*size, whole));

        let x = fresh()?;
        ranks.all_reduce(stream, &x, &x, Sum)?;
        rig.expect("all_reduce", &x, &sums)?;

        let x = fresh()?;
        let block = x.slice(own.clone())?;
        ranks.reduce_scatter(stream, &x, &block, Sum)?;
        rig.expect("reduce_scatter", &block, &sums[own.clone()])?;
        ranks.all_gather(stream, &block, &x)?;
        rig.expect("all_gather", &x, &sums)?;

        let x = fresh()?;
        ranks.all_to_all(stream, &x, &x)?;
        let blocks = (0..*size).flat_map(|rank| pattern(rank, own.end).split_off(own.start));
        rig.expect("all_to_all", &x, &blocks.collect::<Vec<_>>())?;
    }
    Ok(())
}

pub(super) fn messages(rig: &mut Rig<'_>) -> Result<()> {
    let Rig { ranks, stream, rank, size, .. } = &*rig;
    // Everybody sends first, to every rank and itself, and each in another order.
    let peers = (0..*size).map(|step| (rank + size - step) % size);
    let long = |from: usize, to| if to == (from + 1) % size { 2 * rig.chunk_len() + 1 } else { 2 };
    let contents = |from: usize, to: usize| {
        [long(from, to), 0, from + 1].map(|len| pattern(from * size + to, len))
    };
    let (mut batch, mut received) = (Vec::new(), Vec::new());
    for peer in peers.clone() {
        for data in contents(*rank, peer) {
            batch.push(Message::send(&rig.place(peer, &data)?, peer));
        }
    }
    for peer in peers {
        for data in contents(peer, *rank) {
            let room = rig.place(peer + received.len(), &vec![0; data.len()])?;
            batch.push(Message::receive(&room, peer));
            received.push((room, data));
        }
    }
    ranks.batch(stream, &batch)?;
    received.iter().try_for_each(|(room, data)| rig.expect("a batch", room, data))?;

    let expected = pattern(0, 1500);
    let relayed = if *rank == 0 { stream.upload(&expected)? } else { stream.zeros(1500)? };
    if *rank > 0 {
        ranks.receive(stream, &relayed, rank - 1)?;
    }
    if !rig.is_last() {
        ranks.send(stream, &relayed, rank + 1)?;
    }
    rig.expect("a relay through all ranks", &relayed, &expected)
}
