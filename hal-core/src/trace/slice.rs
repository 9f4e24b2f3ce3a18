//! What a step is called in a trace and in a profile.

use std::cell::Cell;
use std::fmt::{self, Display};
use std::sync::Arc;

use crate::native::{Command, Launch, Operation};
use crate::sync::thread_local;

thread_local!(static IS_INSERTED: Cell<bool> = const { Cell::new(false) });

/// Has the trace show the copies and fills that `queue` adds as the layer's own.
pub(crate) fn inserted<R>(queue: impl FnOnce() -> R) -> R {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_INSERTED.with(|flag| flag.set(self.0));
        }
    }
    let _restore = Restore(IS_INSERTED.with(|flag| flag.replace(true)));
    queue()
}

pub(crate) struct Slice {
    pub(super) name: String,
    pub(super) category: Category,
    pub(super) detail: String,
    /// Present for a kernel.
    pub(super) kernel: Option<KernelRun>,
}

pub(super) struct KernelRun {
    pub(super) module: Arc<str>,
    /// `None` for an indirect launch.
    pub(super) groups: Option<[u64; 3]>,
    pub(super) group_size: [u32; 3],
    /// Whether the step has the first of the groups, and the last. A split grid takes several steps.
    pub(super) has_first: bool,
    pub(super) has_last: bool,
}

impl Slice {
    pub(crate) fn new(name: impl Into<String>, category: Category, detail: String) -> Self {
        Self { name: name.into(), category, detail, kernel: None }
    }

    pub(crate) fn of_command(command: &Command, detail: String) -> Self {
        match command {
            Command::Launch(launch) => Self::of_launch(launch, detail),
            Command::IndirectLaunch(indirect) => {
                let slice = Self::of_launch(&indirect.launch, detail);
                Self {
                    kernel: slice.kernel.map(|kernel| KernelRun { groups: None, ..kernel }),
                    ..slice
                }
            }
            _ => Self::of_copy(command.name(), Category::Command, detail),
        }
    }

    pub(crate) fn of_launch(launch: &Launch, detail: String) -> Self {
        let &Launch { items, groups: [x, y, z], group_size, first_group, .. } = launch;
        let whole = items[0].div_ceil(group_size[0].into());
        let (has_first, has_last) = (first_group == 0, first_group + x == whole);
        let module = Arc::clone(&launch.compiled().module);
        let kernel =
            KernelRun { module, groups: Some([whole, y, z]), group_size, has_first, has_last };
        Self { kernel: Some(kernel), ..Self::new(launch.name(), Category::Command, detail) }
    }

    /// A step that has that category unless it is [`inserted`].
    pub(crate) fn of_copy(name: &str, category: Category, detail: String) -> Self {
        let is_inserted = IS_INSERTED.with(Cell::get);
        Self::new(name, if is_inserted { Category::InsertedCopy } else { category }, detail)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Category {
    Command,
    /// A copy or a fill that the layer added.
    InsertedCopy,
    /// A wait that the layer added.
    InsertedWait,
    /// A wait that the user asked for.
    Wait,
    Event,
    Host,
    Range,
}

impl Display for Category {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Command => "command",
            Self::InsertedCopy => "inserted copy",
            Self::InsertedWait => "inserted wait",
            Self::Wait => "wait",
            Self::Event => "event",
            Self::Host => "host",
            Self::Range => "range",
        })
    }
}
