//! Decoding by replaying a graph for each token.
//!
//! The step is recorded through the same code that launches it directly, as if the sequence were
//! full. Before each replay the caches are rebound to the part that is filled. The device chooses
//! each token and looks up its embedding, so the host reads one token while the next is computed.

use anyhow::{Result, ensure};
use hal_runtime::{Buffer, BufferSlot, Download, Graph, GraphRecorder};

use super::model::Gpt2;
use super::ops::{Ops, Tensor};

impl Gpt2 {
    /// Continues `prompt` by the `count` likeliest tokens, and shows each to `on_token`. A graph
    /// cannot record a collective, so a [share](super::LoadOptions::shared_among) launches its
    /// kernels directly.
    pub fn generate(
        &self,
        prompt: &[u32],
        count: usize,
        mut on_token: impl FnMut(u32),
    ) -> Result<Vec<u32>> {
        if !self.ops.share.is_whole() {
            return self.generate_directly(prompt, count, on_token);
        }
        self.config.check_request(prompt, count)?;
        let mut generated = Vec::new();
        if count == 0 {
            return Ok(generated);
        }
        let mut receive = |download: Download<u32>| {
            let choice = download.wait()?;
            let (token, damaged) = (choice[0], choice[1]);
            ensure!(
                damaged == u32::MAX,
                "token {damaged} has no finite logit: the weights are damaged"
            );
            on_token(token);
            generated.push(token);
            Ok(())
        };

        let (stream, capacity) = (&self.ops.stream, prompt.len() + count);
        let (mut sequence, choice) = (self.sequence(capacity)?, stream.alloc(2)?);
        self.ops.choose_into(&choice, &sequence.queue(prompt)?)?;
        let mut arriving = stream.download_async(&choice)?;
        let mut stages = self.record_step(&sequence.caches, capacity, &choice)?;
        for position in prompt.len()..capacity - 1 {
            stages.iter_mut().try_for_each(|stage| stage.replay(self, position))?;
            receive(std::mem::replace(&mut arriving, stream.download_async(&choice)?))?;
        }
        receive(arriving)?;
        Ok(generated)
    }

    /// Records the step from the token in `choice` to the next. One device needs one stage.
    fn record_step(
        &self,
        caches: &[Tensor],
        capacity: usize,
        choice: &Buffer<u32>,
    ) -> Result<Vec<Stage<'_>>> {
        let (mut stages, mut open) = (Vec::new(), OpenStage::new(&self.ops)?);
        let (ops, position) = (&open.recording, self.position(capacity - 1)?);
        let mut x = ops.stream.alloc(self.config.width)?;
        ops.add_into(&x, &ops.look_up(&self.token_embedding, &choice.slice(..1)?)?, &position)?;
        open.position = Some(position);
        for (layer, cache) in self.layers.iter().zip(caches) {
            stages.extend(open.move_to(self, &layer.ops)?);
            x = layer.forward(&open.recording, x, cache)?;
            open.caches.push(cache.clone());
        }
        stages.extend(open.move_to(self, &self.ops)?);
        open.recording.choose_into(choice, &self.predict(&open.recording, &x)?)?;
        // What is dropped before the end of its recording becomes a temporary.
        drop(x);
        stages.push(open.finish(self)?);
        Ok(stages)
    }
}

/// The part of a step that runs on one device without a break.
struct Stage<'a> {
    ops: &'a Ops,
    graph: Graph,
    /// The position's embedding, which the first stage has.
    position: Option<BufferSlot<f32>>,
    caches: Vec<CacheSlots>,
    /// The launches whose grid grows with the sequence.
    scores: Vec<usize>,
}

struct CacheSlots {
    cache: Tensor,
    /// What attention reads.
    filled: BufferSlot<f32>,
    /// Where the new key and value go.
    last: BufferSlot<f32>,
}

impl Stage<'_> {
    fn replay(&mut self, model: &Gpt2, position: usize) -> Result<()> {
        let (row, mut changes) = (2 * model.config.width, self.graph.rebind());
        if let Some(slot) = &self.position {
            changes = changes.buffer(slot, &model.position(position)?);
        }
        for CacheSlots { cache, filled, last } in &self.caches {
            let cache = cache.slice(..(position + 1) * row)?;
            changes = changes.buffer(filled, &cache).buffer(last, &cache.slice(position * row..)?);
        }
        for &score in &self.scores {
            changes = changes.grid(score, self.ops.score_grid(position + 1, 1));
        }
        changes.apply()?;
        Ok(self.ops.stream.replay(&self.graph)?)
    }
}

/// A stage that is being recorded.
struct OpenStage<'a> {
    ops: &'a Ops,
    recorder: GraphRecorder,
    /// The operators on the recorder's stream.
    recording: Ops,
    position: Option<Tensor>,
    caches: Vec<Tensor>,
}

impl<'a> OpenStage<'a> {
    fn new(ops: &'a Ops) -> Result<Self> {
        let recorder = ops.stream.device().record_graph("decode")?;
        let recording = ops.on(recorder.stream());
        Ok(Self { ops, recorder, recording, position: None, caches: Vec::new() })
    }

    /// If `ops` are another device's, starts a stage there and gives the one that has ended.
    fn move_to(&mut self, model: &Gpt2, ops: &'a Ops) -> Result<Option<Stage<'a>>> {
        if ops.stream.device() == self.ops.stream.device() {
            return Ok(None);
        }
        std::mem::replace(self, Self::new(ops)?).finish(model).map(Some)
    }

    fn finish(self, model: &Gpt2) -> Result<Stage<'a>> {
        let (ops, graph) = (self.ops, self.recorder.finish()?);
        let slots = |cache: Tensor| {
            let last = graph.buffer_slot(&cache.slice(cache.len() - 2 * model.config.width..)?)?;
            Ok(CacheSlots { filled: graph.buffer_slot(&cache)?, last, cache })
        };
        Ok(Stage {
            position: self.position.map(|row| graph.buffer_slot(&row)).transpose()?,
            caches: self.caches.into_iter().map(slots).collect::<Result<_>>()?,
            scores: graph.launches_of(&ops.score).collect(),
            ops,
            graph,
        })
    }
}
