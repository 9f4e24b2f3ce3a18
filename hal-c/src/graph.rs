//! Recording a stream's calls once, and replaying them.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard};

use hal_runtime::{Error, Graph, GraphRecorder, Refused, Result};

use crate::boundary::{self, answer, array_mut, call, create, decode, describe, text};
use crate::device::hal_device_t;
use crate::module::hal_kernel_t;
use crate::status::hal_status_t;
use crate::stream::hal_stream_t;

/// Records the calls on its stream as a graph.
///
/// Launches, copies, fills, writes, prefetches and ranges are checked as on any stream, and kept.
/// Any other work, and any wait, gives `HAL_ERROR_UNSUPPORTED` and leaves the recording as it was.
///
/// A device buffer that is allocated on the stream and released before the recording is finished
/// becomes a temporary. Temporaries share their memory, and keep no contents between replays.
pub struct hal_recorder_t(Mutex<Option<GraphRecorder>>);

impl hal_recorder_t {
    /// It holds `None` once it is finished.
    fn lock(&self) -> MutexGuard<'_, Option<GraphRecorder>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with<T>(&self, read: impl FnOnce(&GraphRecorder) -> T) -> Result<T> {
        self.lock().as_ref().map(read).ok_or_else(finished)
    }
}

fn finished() -> Error {
    Error::invalid("the recording is finished")
}

/// Recorded commands, which any stream of their device can replay. It keeps their buffers and
/// kernels alive.
pub struct hal_graph_t(pub(crate) RwLock<Graph>);

impl hal_graph_t {
    pub(crate) fn read(&self) -> RwLockReadGuard<'_, Graph> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What a graph is.
#[repr(C)]
#[derive(Debug)]
#[non_exhaustive]
pub struct hal_graph_info_t {
    /// Set this to the size of the struct.
    pub struct_size: usize,
    /// The number of commands.
    pub command_count: usize,
    /// The bytes that its temporaries take together.
    pub temporary_bytes: usize,
}

/// A way to print a graph.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum hal_graph_format_t {
    /// A list of the commands and their buffers.
    HAL_GRAPH_TEXT = 0,
    /// The flow of data, for Graphviz.
    HAL_GRAPH_DOT = 1,
}

meanings!(hal_graph_format_t: HAL_GRAPH_TEXT, HAL_GRAPH_DOT);

/// Starts recording a graph. `label` names it in errors and traces.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_recorder_create(
    device: Option<&hal_device_t>,
    label: *const c_char,
    recorder: Option<&mut *mut hal_recorder_t>,
) -> hal_status_t {
    create(recorder, || {
        // SAFETY: `label` is null or a string.
        let recorder = need!(device).0.record_graph(unsafe { text(label, "label") }?)?;
        Ok(hal_recorder_t(Mutex::new(Some(recorder))))
    })
}

/// Adds a reference to a recorder.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_recorder_retain(recorder: *const hal_recorder_t) {
    // SAFETY: it is null or a live handle.
    unsafe { boundary::retain(recorder) }
}

/// Gives up a reference to a recorder. With the last one, an unfinished recording is discarded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_recorder_release(recorder: *mut hal_recorder_t) {
    // SAFETY: it is null or a reference that the caller gives up.
    unsafe { boundary::release(recorder) }
}

/// A new handle to the stream whose calls are recorded.
#[unsafe(no_mangle)]
pub extern "C" fn hal_recorder_get_stream(
    recorder: Option<&hal_recorder_t>,
    stream: Option<&mut *mut hal_stream_t>,
) -> hal_status_t {
    create(stream, || need!(recorder).with(|recorder| hal_stream_t(recorder.stream().clone())))
}

/// The number of commands so far, which is the index that the next one gets.
#[unsafe(no_mangle)]
pub extern "C" fn hal_recorder_get_command_count(
    recorder: Option<&hal_recorder_t>,
    count: Option<&mut usize>,
) -> hal_status_t {
    answer(count, || need!(recorder).with(GraphRecorder::len))
}

/// Allocates the temporaries, and makes the graph. The recorder and its stream then refuse all
/// calls, and still have to be released. After an error the recording is as it was.
#[unsafe(no_mangle)]
pub extern "C" fn hal_recorder_finish(
    recorder: Option<&hal_recorder_t>,
    graph: Option<&mut *mut hal_graph_t>,
) -> hal_status_t {
    create(graph, || {
        let recorder = need!(recorder);
        // Finishing may call the program's allocator, so the lock is not held meanwhile.
        let taken = recorder.lock().take().ok_or_else(finished)?;
        taken.finish().map(|graph| hal_graph_t(RwLock::new(graph))).map_err(
            |Refused { error, value, .. }| {
                *recorder.lock() = Some(value);
                error
            },
        )
    })
}

/// Whether the stream is a recorder's.
#[unsafe(no_mangle)]
pub extern "C" fn hal_stream_is_recording(
    stream: Option<&hal_stream_t>,
    is_recording: Option<&mut bool>,
) -> hal_status_t {
    answer(is_recording, || Ok(need!(stream).0.is_recording()))
}

/// Adds a reference to a graph.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_graph_retain(graph: *const hal_graph_t) {
    // SAFETY: it is null or a live handle.
    unsafe { boundary::retain(graph) }
}

/// Gives up a reference to a graph. It is safe while replays of it are still queued.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_graph_release(graph: *mut hal_graph_t) {
    // SAFETY: it is null or a reference that the caller gives up.
    unsafe { boundary::release(graph) }
}

/// Queues a graph's commands, with the result of making their calls on this stream now. Replays of
/// one graph never mix, whichever threads and streams they come from.
#[unsafe(no_mangle)]
pub extern "C" fn hal_stream_replay(
    stream: Option<&hal_stream_t>,
    graph: Option<&hal_graph_t>,
) -> hal_status_t {
    call(|| need!(stream).0.replay(&need!(graph).read()))
}

/// Describes the graph.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_graph_get_info(
    graph: Option<&hal_graph_t>,
    info: *mut hal_graph_info_t,
) -> hal_status_t {
    let body = || {
        let graph = need!(graph).read();
        Ok(hal_graph_info_t {
            struct_size: 0,
            command_count: graph.len(),
            temporary_bytes: graph.temporary_bytes(),
        })
    };
    // SAFETY: `info` is null or starts with its size.
    unsafe { describe(info, body) }
}

/// Stores the indices of the first `capacity` commands that launch `kernel`, and the number of all
/// that do. With a capacity of 0, `commands` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_graph_find_launches(
    graph: Option<&hal_graph_t>,
    kernel: Option<&hal_kernel_t>,
    commands: *mut usize,
    capacity: usize,
    count: Option<&mut usize>,
) -> hal_status_t {
    answer(count, || {
        let launches: Vec<_> = need!(graph).read().launches_of(&need!(kernel).0).collect();
        let len = capacity.min(launches.len());
        // SAFETY: the array is null or has room for `capacity` entries.
        unsafe { array_mut(commands, len, "commands") }?.copy_from_slice(&launches[..len]);
        Ok(launches.len())
    })
}

/// Prints the graph as `snprintf` does. It stores at most `capacity` bytes with a zero at their
/// end, and the length of the whole text without that zero.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_graph_print(
    graph: Option<&hal_graph_t>,
    format: MaybeUninit<hal_graph_format_t>,
    text: *mut c_char,
    capacity: usize,
    length: Option<&mut usize>,
) -> hal_status_t {
    answer(length, || {
        // SAFETY: C passes a number.
        let whole = match unsafe { decode(format) }? {
            hal_graph_format_t::HAL_GRAPH_TEXT => need!(graph).read().to_string(),
            hal_graph_format_t::HAL_GRAPH_DOT => need!(graph).read().to_dot(),
        };
        // SAFETY: `text` is null or has room for `capacity` bytes.
        let room = unsafe { array_mut(text.cast::<u8>(), capacity.min(whole.len() + 1), "text") }?;
        if let Some((end, start)) = room.split_last_mut() {
            start.copy_from_slice(&whole.as_bytes()[..start.len()]);
            *end = 0;
        }
        Ok(whole.len())
    })
}
