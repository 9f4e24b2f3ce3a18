//! What a program means: its steps one after the other, on plain vectors.

use std::collections::HashMap;
use std::iter::repeat;
use std::ops::Range;

use anyhow::{Result, bail};
use hal_core::bytemuck;

use super::names::{Names, Place};
use super::op::{Name, Op, Part};
use crate::support::seeded_noise;

/// Bytes of which some may be unspecified. The two vectors are kept apart so that large ranges
/// are copied and compared in bulk, which matters in a debug build.
#[derive(Default)]
pub(crate) struct Contents {
    bytes: Vec<u8>,
    /// 1 for each byte that is specified, and 0 for the others.
    is_known: Vec<u8>,
}

impl Contents {
    fn unknown(size: usize) -> Self {
        Self { bytes: vec![0; size], is_known: vec![0; size] }
    }

    fn known(bytes: Vec<u8>) -> Self {
        Self { is_known: vec![1; bytes.len()], bytes }
    }

    fn get(&self, range: Range<usize>) -> Self {
        Self { bytes: self.bytes[range.clone()].to_vec(), is_known: self.is_known[range].to_vec() }
    }

    /// Replaces the bytes from `at` on with that range of `source`.
    fn set(&mut self, at: usize, source: &Self, range: Range<usize>) {
        self.bytes[at..][..range.len()].copy_from_slice(&source.bytes[range.clone()]);
        self.is_known[at..][..range.len()].copy_from_slice(&source.is_known[range]);
    }

    fn words(&self) -> impl Iterator<Item = Option<u32>> {
        let pairs = self.bytes.as_chunks().0.iter().zip(self.is_known.as_chunks().0);
        pairs.map(|(word, is_known)| (*is_known == [1; 4]).then_some(u32::from_ne_bytes(*word)))
    }

    fn of_words(words: impl Iterator<Item = Option<u32>>) -> Self {
        let split =
            |word: Option<u32>| (word.unwrap_or(0).to_ne_bytes(), [word.is_some().into(); 4]);
        let (bytes, is_known): (Vec<_>, Vec<_>) = words.map(split).unzip();
        Self { bytes: bytes.into_flattened(), is_known: is_known.into_flattened() }
    }

    /// Fails at the first byte that differs from a specified one.
    pub(crate) fn compare(&self, found: &[u8]) -> Result<()> {
        const CHUNK: usize = 4096;
        if self.bytes.len() != found.len() {
            bail!("expected {} bytes, found {}", self.bytes.len(), found.len());
        }
        for start in (0..found.len()).step_by(CHUNK) {
            let mut chunk = start..found.len().min(start + CHUNK);
            if self.bytes[chunk.clone()] != found[chunk.clone()]
                && self.is_known[chunk.clone()] != [0; CHUNK]
                && let Some(at) =
                    chunk.find(|&at| self.is_known[at] == 1 && self.bytes[at] != found[at])
            {
                bail!("expected {:#04x} at byte {at}, found {:#04x}", self.bytes[at], found[at]);
            }
        }
        Ok(())
    }
}

#[derive(Default)]
pub(crate) struct Model {
    pub(crate) names: Names,
    allocations: HashMap<Name, Contents>,
    /// What each download that is still to be collected has read.
    downloads: HashMap<Name, Contents>,
}

impl Model {
    fn load(&self, part: Part) -> Contents {
        let Place { allocation, range } = self.names.locate(part);
        self.allocations[&allocation].get(range)
    }

    /// Writes that range of `source` to `dst`, from its byte `at` on.
    fn set(&mut self, dst: Part, at: usize, source: &Contents, range: Range<usize>) {
        let place = self.names.locate(dst);
        let set = |contents: &mut Contents| contents.set(place.range.start + at, source, range);
        self.allocations.entry(place.allocation).and_modify(set);
    }

    /// Writes as much of `contents` as fits in `dst`.
    fn store(&mut self, dst: Part, contents: &Contents) {
        self.set(dst, 0, contents, 0..dst.size.min(contents.bytes.len()));
    }

    fn copy(&mut self, src: Part, dst: Part) {
        self.store(dst, &self.load(src));
    }

    /// `word * factor + addend` for the first `count` words.
    fn transform(&mut self, data: Part, count: usize, (factor, addend): (u32, u32)) {
        let old = self.load(data);
        let new =
            old.words().take(count).map(|w| Some(w?.wrapping_mul(factor).wrapping_add(addend)));
        self.store(data, &Contents::of_words(new));
    }

    fn churn(&mut self, data: Part, count: usize, rounds: u32) {
        let all_rounds = (0..rounds).fold((1u32, 0u32), |(factor, addend), _| {
            let addend = addend.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            (factor.wrapping_mul(1_664_525), addend)
        });
        self.transform(data, count, all_rounds);
    }

    fn combine(&mut self, out: Part, a: Part, b: Option<Part>, k: u32) {
        let (a, b) = (self.load(a), b.map(|b| self.load(b)).unwrap_or_default());
        let pairs = a.words().zip(b.words().chain(repeat(Some(0))));
        let sums = pairs.map(|(a, b)| Some(a?.wrapping_mul(k).wrapping_add(b?)));
        self.store(out, &Contents::of_words(sums));
    }

    /// Carries out `op`, and gives what it reads back to the host.
    pub(crate) fn apply(&mut self, op: &Op) -> Contents {
        self.names.apply(op);
        match *op {
            Op::Alloc { name, size, .. } => {
                self.allocations.insert(name, Contents::unknown(size));
            }
            Op::Read { src, .. } => return self.load(src),
            Op::Download { name, src } => {
                self.downloads.insert(name, self.load(src));
            }
            Op::Collect { name, .. } => return self.downloads.remove(&name).unwrap_or_default(),
            Op::Write { dst, noise, .. } => {
                self.store(dst, &Contents::known(seeded_noise(noise.into(), dst.size)));
            }
            Op::Fill { dst, ref pattern } => {
                self.store(dst, &Contents::known(pattern.repeat(dst.size.div_ceil(pattern.len()))));
            }
            Op::Copy { src, dst } => self.copy(src, dst),
            Op::CopyRows { src, dst, width, height, pitches: [src_pitch, dst_pitch] } => {
                let old = self.load(src);
                for row in 0..height {
                    self.set(dst, row * dst_pitch, &old, row * src_pitch..row * src_pitch + width);
                }
            }
            Op::CopyBatch(ref entries) => {
                entries.iter().for_each(|&(src, dst)| self.copy(src, dst))
            }
            Op::AddOne { data, items } => self.transform(data, items, (1, 1)),
            Op::Churn { data, rounds } => self.churn(data, usize::MAX, rounds),
            Op::Combine { out, a, b, k } => self.combine(out, a, b, k),
            Op::Indirect { counts, groups, size, data } => {
                self.store(counts, &Contents::known(bytemuck::bytes_of(&[groups, 1, 1]).to_vec()));
                self.churn(data, (groups * size) as usize, 1);
            }
            Op::HostTask { src, dst, adds } => self.combine(dst, src, adds.then_some(dst), 3),
            Op::Replay(graph) => {
                let calls = self.names.calls(graph).to_vec();
                calls.iter().for_each(|call| drop(self.apply(call)));
            }
            Op::InRange(ref op) => return self.apply(op),
            Op::Repeat { ref op, times, .. } => (0..times).for_each(|_| drop(self.apply(op))),
            Op::View { .. }
            | Op::Drop(_)
            | Op::Graph { .. }
            | Op::Rebind { .. }
            | Op::Profile
            | Op::Record { .. }
            | Op::StreamWait(_)
            | Op::HostWait(_)
            | Op::WaitAny(_)
            | Op::Callback { .. }
            | Op::Flush
            | Op::Synchronize
            | Op::Renew
            | Op::ReplaceStream
            | Op::Trim => {}
        }
        Contents::default()
    }

    /// Notes that `op` ended in an error, and so may have done any part of its work.
    pub(crate) fn abandon(&mut self, op: &Op) {
        let accesses = self.names.accesses(op).into_iter();
        for (part, _) in accesses.filter(|(_, access)| access.writes()) {
            self.store(part, &Contents::unknown(part.size));
        }
    }
}
