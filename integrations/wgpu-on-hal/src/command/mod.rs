//! Command buffers.
//!
//! An [`encoder`] and its [`pass`]es check each call and add it to a list. The first mistake makes
//! the list invalid, and is reported when the encoder is finished. Only what can change afterwards
//! is checked again at submission, which then queues the list on the stream.

mod dispatch;
mod encoder;
mod pass;

use std::ops::Range;
use std::sync::Arc;

use hal_runtime::Result;
use wgpu::custom::CommandBufferInterface;

use self::dispatch::Dispatch;
pub(crate) use self::encoder::Encoder;
use crate::bind_group::BufferRange;
use crate::buffer::Buffer;
use crate::context::Context;
use crate::error::require;
use crate::object::Object;
use crate::query::QuerySet;

enum Command {
    Copy { from: BufferRange, to: BufferRange },
    Clear(BufferRange),
    Dispatch(Dispatch),
    Timestamp(Arc<QuerySet>, usize),
    Resolve { set: Arc<QuerySet>, queries: Range<usize>, to: BufferRange },
}

#[derive(Default)]
pub(crate) struct Commands {
    list: Vec<Command>,
    /// All that the calls named, even where no command came to use it.
    buffers: Vec<Arc<Buffer>>,
    query_sets: Vec<Arc<QuerySet>>,
}

impl Commands {
    fn use_buffer(&mut self, buffer: &Arc<Buffer>, range: Range<u64>) -> BufferRange {
        self.buffers.push(Arc::clone(buffer));
        BufferRange { buffer: Arc::clone(buffer), range }
    }

    fn add_timestamp(&mut self, set: &Arc<QuerySet>, index: u32) -> Result<()> {
        self.list.push(Command::Timestamp(Arc::clone(set), set.range(index, 1)?.start));
        self.query_sets.push(Arc::clone(set));
        Ok(())
    }

    /// Checks that nothing it uses has been mapped or destroyed.
    pub(crate) fn require_available(&self) -> Result<()> {
        self.buffers.iter().try_for_each(|buffer| buffer.require_available())?;
        self.query_sets.iter().try_for_each(|set| set.require_not_destroyed())
    }

    /// Queues the commands. The caller has held the context's order since it checked them.
    pub(crate) fn run(&self, context: &Context) -> Result<()> {
        let (stream, submission) = (&context.stream, context.progress.submitted() + 1);
        self.buffers.iter().for_each(|buffer| buffer.note_use(submission));
        self.list.iter().try_for_each(|command| match command {
            Command::Copy { from, to } => {
                let from = from.buffer.view(stream, &from.range)?;
                to.buffer.overwrite(to.range.clone(), |to| stream.copy(&from, to))
            }
            Command::Clear(it) => it.buffer.overwrite(it.range.clone(), |it| stream.fill(it, 0)),
            Command::Dispatch(dispatch) => dispatch.run(context),
            Command::Timestamp(set, index) => set.write(context, *index),
            Command::Resolve { set, queries, to } => (to.buffer)
                .overwrite(to.range.clone(), |to| set.resolve(context, queries.clone(), to)),
        })
    }
}

impl CommandBufferInterface for Object<Commands> {}

/// How many debug groups are open. They have no effect, but must be balanced.
#[derive(Default)]
struct DebugGroups(usize);

impl DebugGroups {
    fn push(&mut self) -> Result<()> {
        self.0 += 1;
        Ok(())
    }

    fn pop(&mut self) -> Result<()> {
        require!(self.0 > 0, "no debug group is open");
        self.0 -= 1;
        Ok(())
    }

    fn require_closed(&self) -> Result<()> {
        require!(self.0 == 0, "a debug group is still open");
        Ok(())
    }
}
