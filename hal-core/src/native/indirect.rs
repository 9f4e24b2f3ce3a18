//! A launch whose size is in memory.

use super::command::Operation;
use super::launch::Launch;
use super::span::Span;
use crate::error::{Error, Result};
use crate::source::Access;

/// A launch whose group counts are read when its turn comes.
///
/// With a count past its limit, nothing runs and the command fails with the error of
/// [`Self::resolve`]. Nothing may run after an earlier command of the stream has failed either,
/// since the counts may then be anything.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct IndirectLaunch {
    /// The launch, as it would be with one group.
    pub launch: Launch,
    /// Three aligned `u32`s that the device's kernels can reach and this one does not write.
    pub counts: Span,
    /// The most groups on each axis, for this kernel and group size.
    pub max_groups: [u32; 3],
}

impl IndirectLaunch {
    /// The launch for those counts, or `None` if one of them is 0. Fails with
    /// [`TooLarge`](crate::ErrorKind::TooLarge) if one is past its limit.
    pub fn resolve(&self, counts: [u32; 3]) -> Result<Option<Launch>> {
        let mut launch = self.launch.clone();
        for (axis, name) in ["x", "y", "z"].into_iter().enumerate() {
            let (count, limit) = (counts[axis].into(), self.max_groups[axis].into());
            if count > limit {
                let kernel = self.name();
                let what =
                    format_args!("kernel `{kernel}`: the indirect count of groups on {name}");
                return Err(Error::too_large(what, count, limit));
            }
            launch.groups[axis] = count;
            launch.items[axis] = count * u64::from(launch.group_size[axis]);
        }
        Ok((!counts.contains(&0)).then_some(launch))
    }
}

impl Operation for IndirectLaunch {
    fn name(&self) -> &str {
        self.launch.name()
    }

    fn for_each_access(&self, visit: &mut dyn FnMut(Span, Access)) {
        visit(self.counts, Access::Read);
        self.launch.for_each_access(visit);
    }
}
