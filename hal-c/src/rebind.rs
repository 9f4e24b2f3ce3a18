//! Changing a graph's buffers, values and grids between replays.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::TryLockError;

use hal_runtime::{BufferSlot, Error, ErrorKind, Rebinding, Result};

use crate::boundary::{self, array, call, create, decode, text};
use crate::buffer::hal_buffer_t;
use crate::graph::hal_graph_t;
use crate::launch::{hal_arg_t, hal_grid_t};
use crate::status::hal_status_t;

/// The places at which a graph uses one buffer, for a change to put another there.
pub struct hal_slot_t(BufferSlot);

/// What a change to a graph replaces.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum hal_change_kind_t {
    /// The buffer in all the places of `slot`, with `buffer`. A use of the whole buffer gets the
    /// new one's size, and a use of a part keeps its offset and its size.
    HAL_CHANGE_BUFFER = 0,
    /// The argument `name` of `command`, with `arg`. A launch has its kernel's parameters. A copy
    /// and a write have "src" and "dst", and a fill has "dst" and "pattern".
    HAL_CHANGE_ARG = 1,
    /// The grid of the launch `command`, with `grid`.
    HAL_CHANGE_GRID = 2,
}

meanings!(hal_change_kind_t: HAL_CHANGE_BUFFER, HAL_CHANGE_ARG, HAL_CHANGE_GRID);

/// One change to a graph. Its kind says which other fields are read. `hal_change_buffer`,
/// `hal_change_arg` and `hal_change_grid` make one.
#[repr(C)]
#[derive(Debug)]
pub struct hal_change_t {
    /// What it replaces.
    pub kind: MaybeUninit<hal_change_kind_t>,
    /// The places of a buffer.
    pub slot: *const hal_slot_t,
    /// The new buffer for them.
    pub buffer: *const hal_buffer_t,
    /// The index of a command.
    pub command: usize,
    /// The name of one of its parameters.
    pub name: *const c_char,
    /// The new argument for that parameter.
    pub arg: hal_arg_t,
    /// Its new grid.
    pub grid: hal_grid_t,
}

impl hal_change_t {
    /// # Safety
    /// The kind holds a number, and the fields that it names are null or valid.
    unsafe fn add_to<'a>(&self, changes: Rebinding<'a>) -> Result<Rebinding<'a>> {
        // SAFETY: the caller's promise.
        unsafe {
            Ok(match decode(self.kind)? {
                hal_change_kind_t::HAL_CHANGE_BUFFER => {
                    let (slot, buffer) = (self.slot.as_ref(), self.buffer.as_ref());
                    changes.buffer(&need!(slot).0, &need!(buffer).0)
                }
                hal_change_kind_t::HAL_CHANGE_ARG => {
                    changes.arg(self.command, text(self.name, "name")?, self.arg.convert()?)
                }
                hal_change_kind_t::HAL_CHANGE_GRID => {
                    changes.grid(self.command, self.grid.convert()?)
                }
            })
        }
    }
}

/// Makes a slot for each present use of `buffer` or of a part of it. If there is none, the call
/// gives `HAL_ERROR_NOT_FOUND`.
#[unsafe(no_mangle)]
pub extern "C" fn hal_graph_get_slot(
    graph: Option<&hal_graph_t>,
    buffer: Option<&hal_buffer_t>,
    slot: Option<&mut *mut hal_slot_t>,
) -> hal_status_t {
    create(slot, || need!(graph).read().buffer_slot(&need!(buffer).0).map(hal_slot_t))
}

/// Adds a reference to a slot.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_slot_retain(slot: *const hal_slot_t) {
    // SAFETY: it is null or a live handle.
    unsafe { boundary::retain(slot) }
}

/// Gives up a reference to a slot.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_slot_release(slot: *mut hal_slot_t) {
    // SAFETY: it is null or a reference that the caller gives up.
    unsafe { boundary::release(slot) }
}

/// Makes `count` changes, all or none, which affect later replays only. Each changed command is
/// checked as its call was, and a temporary keeps the size that it was recorded with. While another
/// thread is in a call on the graph, this one gives `HAL_ERROR_BUSY`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_graph_rebind(
    graph: Option<&hal_graph_t>,
    changes: *const hal_change_t,
    count: usize,
) -> hal_status_t {
    call(|| {
        // A replay may be waiting for room in its stream, and so for a callback that rebinds.
        let mut graph = match need!(graph).0.try_write() {
            Ok(graph) => graph,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => {
                return Err(Error::new(ErrorKind::Busy, "another call is using the graph"));
            }
        };
        let mut rebinding = graph.rebind();
        // SAFETY: the array has `count` valid entries.
        unsafe {
            for (index, change) in array(changes, count, "changes")?.iter().enumerate() {
                rebinding = change
                    .add_to(rebinding)
                    .map_err(|error| error.context(format_args!("change {index}")))?;
            }
        }
        rebinding.apply()
    })
}
