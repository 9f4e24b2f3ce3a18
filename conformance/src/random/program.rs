//! What a random program is made of.

use std::fmt;

use super::names::Names;
use super::op::Op;

/// The streams that a program can name.
pub(crate) const STREAMS: usize = 4;

/// An operation, and who makes it where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Step {
    pub(crate) thread: usize,
    /// `None` for the blocking form.
    pub(crate) stream: Option<usize>,
    pub(crate) op: Op,
}

/// Steps whose results must be those of running them one after the other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Program(pub(crate) Vec<Step>);

impl Program {
    /// The steps, without those that are not valid after the ones before them.
    pub(crate) fn new(mut steps: Vec<Step>) -> Self {
        let mut names = Names::default();
        steps.retain(|step| {
            let is_valid = names.admit(&step.op);
            if is_valid {
                names.apply(&step.op);
            }
            is_valid
        });
        Self(steps)
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(index, Step { thread, stream, op })| {
            let stream = stream.map_or("blocking".into(), |stream| format!("stream {stream}"));
            writeln!(f, "{index:>3}  thread {thread}  {stream}  {op:?}")
        })
    }
}
