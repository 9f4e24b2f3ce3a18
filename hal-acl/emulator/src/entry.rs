//! What surrounds every ACL call: counting, injected faults, preconditions and the last error.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard};

use crate::abi::*;
use crate::config::{CONFIG, Profile, Release, is_310p, release};
use crate::failure::{Failure, Result, Violation};
use crate::locks::hold;
use crate::stall;
use crate::worker::IN_CALLBACK;

/// The reference count of `aclInit`.
pub(crate) static INITIALISATIONS: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rule {
    /// Works before `aclInit`.
    Early,
    /// Neither allocates, frees, submits nor synchronises, so callbacks may call it.
    Harmless,
    Not310P,
    Not310B,
    /// Newer than CANN 8.1.
    New,
    /// Newer than CANN 8.5.
    Newest,
}

/// What a test has arranged for one call.
#[derive(Clone, Copy)]
pub(crate) enum Injection {
    Fail(i32),
    Stall,
}

#[derive(Default)]
pub(crate) struct Calls {
    pub(crate) count: u64,
    /// By the count at which each applies.
    pub(crate) faults: BTreeMap<u64, Injection>,
}

pub(crate) fn calls() -> MutexGuard<'static, BTreeMap<&'static str, Calls>> {
    static CALLS: Mutex<BTreeMap<&str, Calls>> = Mutex::new(BTreeMap::new());
    hold(&CALLS)
}

#[derive(Default)]
struct LastError {
    code: i32,
    text: String,
    /// Keeps the result of `aclGetRecentErrMsg` alive until the next call.
    lent: CString,
}

thread_local! {
    static LAST_ERROR: RefCell<LastError> = RefCell::default();
}

/// Yields the default on a thread that is ending, whose destructors may still call ACL.
fn with_last_error<T: Default>(action: impl FnOnce(&mut LastError) -> T) -> T {
    LAST_ERROR.try_with(|last| action(&mut last.borrow_mut())).unwrap_or_default()
}

pub(crate) fn take_message() -> *const c_char {
    with_last_error(|last| {
        last.lent = CString::new(std::mem::take(&mut last.text)).unwrap_or_default();
        if last.lent.is_empty() { std::ptr::null() } else { last.lent.as_ptr() }
    })
}

pub(crate) fn last_code(level: i32, clear: bool) -> i32 {
    if level != RT_THREAD_LEVEL {
        return INVALID_PARAM;
    }
    with_last_error(|last| if clear { std::mem::take(&mut last.code) } else { last.code })
}

/// How a result becomes a C return value.
pub(crate) trait Reply {
    type Raw;
    fn raw(result: std::result::Result<Self, i32>) -> Self::Raw
    where
        Self: Sized;
}

impl Reply for () {
    type Raw = i32;
    fn raw(result: std::result::Result<(), i32>) -> i32 {
        result.err().unwrap_or(0)
    }
}

macro_rules! reply_with_value {
    ($($value:ty: $on_failure:expr;)*) => {$(
        impl Reply for $value {
            type Raw = Self;
            fn raw(result: std::result::Result<Self, i32>) -> Self {
                result.unwrap_or_else($on_failure)
            }
        }
    )*};
}

reply_with_value! {
    i32: |code| code;
    Handle: |_| 0;
    *const c_char: |_| std::ptr::null();
}

fn admit(name: &'static str, rules: &[Rule]) -> Result {
    let injected = {
        let mut calls = calls();
        let calls = calls.entry(name).or_default();
        calls.count += 1;
        calls.faults.remove(&calls.count)
    };
    match injected {
        Some(Injection::Fail(code)) => return Err(failure!(code, "a fault was injected")),
        Some(Injection::Stall) => stall::wait(),
        None => {}
    }
    let absent = (rules.contains(&Rule::New) && release() < Release::V8_5)
        || (rules.contains(&Rule::Newest) && release() < Release::V9_1)
        || (rules.contains(&Rule::Not310P) && is_310p())
        || (rules.contains(&Rule::Not310B) && CONFIG.profile == Profile::Ascend310B);
    ensure!(!absent, FEATURE_NOT_SUPPORT, "this product does not support it");
    let ready = INITIALISATIONS.load(SeqCst) > 0 || rules.contains(&Rule::Early);
    ensure!(ready, UNINITIALIZE, "ACL is not initialised");
    if IN_CALLBACK.get() && !rules.contains(&Rule::Harmless) {
        let text = format!("a host callback called {name}");
        return Err(Violation::CallInCallback.refuse(FEATURE_NOT_SUPPORT, text));
    }
    Ok(())
}

pub(crate) fn enter<T: Reply>(
    name: &'static str,
    rules: &[Rule],
    body: impl FnOnce() -> Result<T>,
) -> T::Raw {
    let result = catch_unwind(AssertUnwindSafe(|| admit(name, rules).and_then(|()| body())))
        .unwrap_or_else(|_| {
            Err(Violation::Panic.refuse(INTERNAL_ERROR, format!("{name} panicked")))
        });
    T::raw(result.map_err(|failure| remember(name, &failure)))
}

fn remember(name: &str, Failure { code, message }: &Failure) -> i32 {
    with_last_error(|last| {
        // The text accumulates until it is fetched, within a bound for callers that never do.
        if last.text.len() > 4096 {
            last.text.clear();
        }
        last.code = *code;
        last.text += &format!("{name} failed with {code}: {message}\n").replace('\0', "\\0");
    });
    *code
}
