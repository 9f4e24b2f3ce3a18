//! Splitting every layer across the ranks of a communicator.
//!
//! A rank has some of the heads and some of the MLP's inner width. It computes those from the whole
//! input with no help. The matrix that follows then gives it one term of the whole output, and an
//! all-reduce adds the terms. The rows of the vocabulary are split too, since they are the largest
//! matrix.

use std::ops::Range;

use anyhow::{Result, ensure};
use hal_collective::{Communicator, Reduction};
use hal_runtime::StreamHandle;

use super::config::Config;
use super::ops::Tensor;

/// What one rank has of the model.
#[derive(Clone)]
pub(super) struct Share {
    /// `None` if it is the whole model.
    ranks: Option<Communicator>,
    pub(super) heads: usize,
    /// The columns of its heads in a query, a key or a value.
    pub(super) columns: Range<usize>,
    pub(super) inner: Range<usize>,
    pub(super) tokens: Range<usize>,
    /// The room for each rank's logits. The last ranks may have fewer tokens.
    pub(super) most_tokens: usize,
}

impl Share {
    pub(super) fn new(config: &Config, ranks: Option<&Communicator>) -> Result<Self> {
        let Config { vocabulary, width, inner_width, heads, .. } = *config;
        let (rank, size) = ranks.map_or((0, 1), |ranks| (ranks.rank(), ranks.size()));
        ensure!(size <= heads, "cannot split {heads} heads over {size} ranks");
        ensure!(size <= inner_width, "cannot split an MLP of {inner_width} over {size} ranks");
        let part = |whole: usize| rank * whole / size..(rank + 1) * whole / size;
        let (own, head_width, most_tokens) =
            (part(heads), width / heads, vocabulary.div_ceil(size));
        let first_token = |rank: usize| (rank * most_tokens).min(vocabulary);
        Ok(Self {
            ranks: ranks.cloned(),
            heads: own.len(),
            columns: own.start * head_width..own.end * head_width,
            inner: part(inner_width),
            tokens: first_token(rank)..first_token(rank + 1),
            most_tokens,
        })
    }

    pub(super) fn is_whole(&self) -> bool {
        self.ranks.is_none()
    }

    /// The first rank adds what a sum over the ranks must have only once, such as a bias.
    pub(super) fn is_first(&self) -> bool {
        self.columns.start == 0
    }

    /// Replaces each rank's term by the sum of them all.
    pub(super) fn sum(&self, stream: &StreamHandle, term: Tensor) -> Result<Tensor> {
        if let Some(ranks) = &self.ranks {
            ranks.all_reduce(stream, &term, &term, Reduction::Sum)?;
        }
        Ok(term)
    }

    /// The ranks' parts, one after another.
    pub(super) fn gather(&self, stream: &StreamHandle, part: Tensor) -> Result<Tensor> {
        let Some(ranks) = &self.ranks else { return Ok(part) };
        let whole = stream.alloc(part.len() * ranks.size())?;
        ranks.all_gather(stream, &part, &whole)?;
        Ok(whole)
    }
}
