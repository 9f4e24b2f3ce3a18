//! Where a device's errors go: to an error scope, to the program's handler, or to its loss.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::{self, ThreadId};

use hal_runtime::{Error, ErrorKind};
use parking_lot::Mutex;
use wgpu::custom::BoxDeviceLostCallback;
use wgpu::{DeviceLostReason, ErrorFilter, UncapturedErrorHandler};

/// Returns a validation error with this message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(hal_runtime::Error::invalid(format!($($message)+)));
        }
    };
}
pub(crate) use require;

/// The program's callbacks always run with this unlocked, so that they may call the device.
#[derive(Default)]
pub(crate) struct ErrorSink(Mutex<State>);

#[derive(Default)]
struct State {
    /// As in wgpu, each thread has a stack of its own.
    scopes: HashMap<ThreadId, Vec<Scope>>,
    handler: Option<Arc<dyn UncapturedErrorHandler>>,
    loss: Option<(DeviceLostReason, String)>,
    on_loss: Option<BoxDeviceLostCallback>,
}

struct Scope {
    filter: ErrorFilter,
    first_error: Option<wgpu::Error>,
}

impl ErrorSink {
    pub(crate) fn push_scope(&self, filter: ErrorFilter) -> u32 {
        let mut state = self.0.lock();
        let scopes = state.scopes.entry(thread::current().id()).or_default();
        scopes.push(Scope { filter, first_error: None });
        scopes.len() as u32 - 1
    }

    /// Popping out of order also ends the scopes within this one, whose own pops then find nothing.
    pub(crate) fn pop_scope(&self, index: u32) -> Option<wgpu::Error> {
        let (mut state, thread) = (self.0.lock(), thread::current().id());
        let scopes = state.scopes.get_mut(&thread)?;
        let ended = scopes.split_off(scopes.len().min(index as usize));
        if scopes.is_empty() {
            state.scopes.remove(&thread);
        }
        ended.into_iter().find_map(|scope| scope.first_error)
    }

    pub(crate) fn set_handler(&self, handler: Arc<dyn UncapturedErrorHandler>) {
        let _previous = self.0.lock().handler.replace(handler);
    }

    /// As WebGPU specifies, a lost device reports nothing more.
    pub(crate) fn deliver(&self, error: Error) {
        let (filter, error) = classify(error);
        let mut state = self.0.lock();
        if state.loss.is_some() {
            return;
        }
        let scopes = state.scopes.get_mut(&thread::current().id()).into_iter().flatten();
        if let Some(scope) = scopes.rev().find(|scope| scope.filter == filter) {
            scope.first_error.get_or_insert(error);
            return;
        }
        let handler = state.handler.clone();
        drop(state);
        match handler {
            Some(handler) => handler(error),
            None if thread::panicking() => {}
            // This is wgpu's documented default. A program that set no handler relies on it to
            // stop, and would otherwise go on with results that were never computed.
            None => panic!("wgpu error: {error}"),
        }
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.0.lock().loss.is_some()
    }

    /// Only the first loss counts.
    pub(crate) fn note_loss(&self, reason: DeviceLostReason, message: String) {
        self.0.lock().loss.get_or_insert((reason, message));
    }

    pub(crate) fn set_loss_callback(&self, callback: BoxDeviceLostCallback) {
        let _previous = self.0.lock().on_loss.replace(callback);
        self.announce_loss();
    }

    /// Calls the program's callback, if the device is lost and it has not been called.
    pub(crate) fn announce_loss(&self) {
        let mut state = self.0.lock();
        if let Some((reason, message)) = state.loss.clone()
            && let Some(callback) = state.on_loss.take()
        {
            drop(state);
            callback(reason, message);
        }
    }
}

fn classify(error: Error) -> (ErrorFilter, wgpu::Error) {
    let (kind, description, source) = (error.kind(), error.to_string(), Box::new(error));
    match kind {
        ErrorKind::OutOfMemory => (ErrorFilter::OutOfMemory, wgpu::Error::OutOfMemory { source }),
        ErrorKind::InvalidArgument
        | ErrorKind::Misaligned
        | ErrorKind::NotFound
        | ErrorKind::TooLarge
        | ErrorKind::Unsupported
        | ErrorKind::Compile => {
            (ErrorFilter::Validation, wgpu::Error::Validation { source, description })
        }
        _ => (ErrorFilter::Internal, wgpu::Error::Internal { source, description }),
    }
}
