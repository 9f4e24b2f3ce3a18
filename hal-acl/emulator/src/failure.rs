//! The two ways to go wrong: a failure, which ACL reports, and a violation, which it would not.

use std::io::Write;
use std::sync::{Mutex, MutexGuard};

use crate::locks::hold;

/// An ACL error code, with the text for `aclGetRecentErrMsg`.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) code: i32,
    pub(crate) message: String,
}

pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

macro_rules! failure {
    ($code:expr, $($text:tt)+) => {
        $crate::failure::Failure { code: $code, message: format!($($text)+) }
    };
}

macro_rules! ensure {
    ($condition:expr, $code:expr, $($text:tt)+) => {
        if !$condition {
            return Err(failure!($code, $($text)+));
        }
    };
}

macro_rules! violation {
    ($kind:ident, $($text:tt)+) => {
        $crate::failure::Violation::$kind.record(&format!($($text)+))
    };
}

/// The kinds of violation. A violation's text starts with the name of its kind.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Violation {
    ReleaseUnderPendingWork,
    BadFree,
    StaleHandle,
    OutOfRange,
    PageableAsyncCopy,
    UnalignedAsyncCopy,
    OverlappingCopy,
    WrongCopyKind,
    MappedAddress,
    RaceWithPendingWork,
    SharedCacheLine,
    NoPeerAccess,
    CallInCallback,
    CallbackMisuse,
    TooManyBlocks,
    WrongDevice,
    KernelArguments,
    CrossDeviceWait,
    EventMisuse,
    StreamMisuse,
    GraphMisuse,
    AllocatorMisuse,
    CollectiveMisuse,
    Panic,
}

static VIOLATIONS: Mutex<Vec<String>> = Mutex::new(Vec::new());

impl Violation {
    pub(crate) fn record(self, text: &str) {
        let text = format!("{self:?}: {text}");
        say(&format!("violation: {text}"));
        violations().push(text);
    }

    /// Records the violation, for a call that cannot go on after it.
    pub(crate) fn refuse(self, code: i32, message: String) -> Failure {
        self.record(&message);
        Failure { code, message }
    }
}

/// The violations that no test has taken, oldest first.
pub(crate) fn violations() -> MutexGuard<'static, Vec<String>> {
    hold(&VIOLATIONS)
}

pub(crate) fn say(text: &str) {
    // A closed stderr must not turn a report into a panic.
    let _ = writeln!(std::io::stderr(), "acl-emulator: {text}");
}
