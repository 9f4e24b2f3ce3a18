//! Grids, arguments and launches.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use hal_runtime::{Arg, Error, Grid, IndirectGrid, Result};

use crate::boundary::{array, call, check_reserved, convert_all, decode};
use crate::buffer::hal_buffer_t;
use crate::module::hal_kernel_t;
use crate::status::hal_status_t;
use crate::stream::hal_stream_t;

/// What the size of a grid counts.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum hal_grid_unit_t {
    /// Items. The last group may reach past them, so a kernel compares its index with a length.
    HAL_GRID_ITEMS = 0,
    /// Whole groups.
    HAL_GRID_GROUPS = 1,
}

meanings!(hal_grid_unit_t: HAL_GRID_ITEMS, HAL_GRID_GROUPS);

/// The shape of a launch. `hal_grid_items` and `hal_grid_groups` make one.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct hal_grid_t {
    /// The extent on each axis. An unused axis has 1. A grid whose first extent is 0 runs nothing,
    /// and only such a grid may have another 0.
    pub size: [usize; 3],
    /// What the extents count.
    pub unit: MaybeUninit<hal_grid_unit_t>,
    /// The items on each axis of a group, or zeros for the kernel's own size or the default.
    pub group_size: [u32; 3],
    /// The memory that a group's items share, for a kernel that takes it. Otherwise it is 0.
    pub shared_bytes: usize,
    /// For later versions. It is 0.
    pub reserved: u64,
}

impl hal_grid_t {
    /// # Safety
    /// The unit holds a number.
    #[inline(always)]
    pub(crate) unsafe fn convert(&self) -> Result<Grid> {
        check_reserved(self.reserved)?;
        let [x, y, z] = self.size;
        // `{.size = {n}}` looks right, and would silently run nothing.
        if x != 0 && (y == 0 || z == 0) {
            return Err(Error::invalid("an extent of the grid is 0; an unused axis has 1"));
        }
        // SAFETY: the caller's promise.
        let mut grid = match unsafe { decode(self.unit) }? {
            hal_grid_unit_t::HAL_GRID_ITEMS => Grid::items_3d(x, y, z),
            hal_grid_unit_t::HAL_GRID_GROUPS => Grid::groups_3d(x, y, z),
        };
        if self.group_size != [0; 3] {
            grid = grid.group_size_3d(self.group_size);
        }
        Ok(if self.shared_bytes == 0 { grid } else { grid.shared_bytes(self.shared_bytes) })
    }
}

/// What an argument is.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum hal_arg_kind_t {
    /// A buffer, which binds to a parameter of any type.
    HAL_ARG_BUFFER = 0,
    /// A value, which is copied during the call.
    HAL_ARG_VALUE = 1,
    /// Nothing, for an optional buffer.
    HAL_ARG_ABSENT = 2,
}

meanings!(hal_arg_kind_t: HAL_ARG_BUFFER, HAL_ARG_VALUE, HAL_ARG_ABSENT);

/// One argument of a launch. `hal_arg_buffer`, `hal_arg_value` and `hal_arg_absent` make one.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct hal_arg_t {
    /// What it is.
    pub kind: MaybeUninit<hal_arg_kind_t>,
    /// The `hal_buffer_t`, or the value's bytes.
    pub pointer: *const c_void,
    /// The size of the value.
    pub size: usize,
}

impl hal_arg_t {
    /// The usual cases of [`Self::convert`], with no result to move about. Says whether it stored.
    ///
    /// # Safety
    /// As for [`Self::convert`].
    #[inline(always)]
    unsafe fn store<'a>(&'a self, slot: &mut MaybeUninit<Arg<'a>>) -> bool {
        const BUFFER: u32 = hal_arg_kind_t::HAL_ARG_BUFFER as u32;
        const VALUE: u32 = hal_arg_kind_t::HAL_ARG_VALUE as u32;
        const ABSENT: u32 = hal_arg_kind_t::HAL_ARG_ABSENT as u32;
        let Self { kind, pointer, size } = self;
        // SAFETY: the caller's promise, and the guards.
        unsafe {
            match kind.as_ptr().cast::<u32>().read() {
                BUFFER if !pointer.is_null() => {
                    slot.write(Arg::buffer(&(*pointer.cast::<hal_buffer_t>()).0))
                }
                VALUE if !pointer.is_null() && isize::try_from(*size).is_ok() => {
                    slot.write(Arg::bytes(std::slice::from_raw_parts(pointer.cast(), *size)))
                }
                ABSENT => slot.write(Arg::absent()),
                _ => return false,
            };
        }
        true
    }

    /// # Safety
    /// The kind holds a number, and the pointer is null or what the kind says.
    pub(crate) unsafe fn convert(&self) -> Result<Arg<'_>> {
        // SAFETY: the caller's promise.
        unsafe {
            Ok(match decode(self.kind)? {
                hal_arg_kind_t::HAL_ARG_BUFFER => {
                    let buffer = self.pointer.cast::<hal_buffer_t>().as_ref();
                    Arg::buffer(&need!(buffer).0)
                }
                hal_arg_kind_t::HAL_ARG_VALUE => {
                    Arg::bytes(array(self.pointer.cast(), self.size, "the value")?)
                }
                hal_arg_kind_t::HAL_ARG_ABSENT => Arg::absent(),
            })
        }
    }
}

/// Calls `launch` with the arguments. Up to 16 need no allocation.
///
/// # Safety
/// `args` is null or has `count` valid entries.
#[inline(always)]
unsafe fn with_args(
    args: *const hal_arg_t,
    count: usize,
    launch: impl FnOnce(&[Arg]) -> Result<()>,
) -> Result<()> {
    let (mut few, many) = ([const { MaybeUninit::uninit() }; 16], &mut Vec::new());
    // SAFETY: the caller's promise. The first `count` of `few` are used only once they are filled.
    unsafe {
        let args = array(args, count, "args")?;
        let fits =
            count <= few.len() && args.iter().zip(&mut few).all(|(arg, slot)| arg.store(slot));
        launch(if fits { few[..count].assume_init_ref() } else { convert_many(args, many)? })
    }
}

/// # Safety
/// The entries are valid.
#[cold]
unsafe fn convert_many<'a, 'v>(
    args: &'a [hal_arg_t],
    into: &'v mut Vec<Arg<'a>>,
) -> Result<&'v [Arg<'a>]> {
    // SAFETY: the caller's promise.
    *into = convert_all(args, |arg| unsafe { arg.convert() })?;
    Ok(into)
}

/// Queues a kernel, with one argument for each of its parameters that is not a variable.
///
/// A buffer that it writes may overlap no other argument, apart from its in-place input. Host
/// memory that the device's kernels cannot reach is copied there and back around the launch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_stream_launch(
    stream: Option<&hal_stream_t>,
    kernel: Option<&hal_kernel_t>,
    grid: Option<&hal_grid_t>,
    args: *const hal_arg_t,
    arg_count: usize,
) -> hal_status_t {
    // SAFETY: the grid and the arguments are null or valid.
    call(|| unsafe {
        let (stream, kernel, grid) = (&need!(stream).0, &need!(kernel).0, need!(grid).convert()?);
        with_args(args, arg_count, |args| stream.launch(kernel, grid, args))
    })
}

/// Queues a kernel whose numbers of groups are three `uint32_t` at `offset` in `counts`, which are
/// read when its turn comes. A count of 0 runs nothing, and one past the limits fails the stream.
/// `group` is NULL, or a grid of one group that gives the group's size and shared bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_stream_launch_indirect(
    stream: Option<&hal_stream_t>,
    kernel: Option<&hal_kernel_t>,
    counts: Option<&hal_buffer_t>,
    offset: usize,
    group: Option<&hal_grid_t>,
    args: *const hal_arg_t,
    arg_count: usize,
) -> hal_status_t {
    call(|| {
        let (stream, kernel) = (&need!(stream).0, &need!(kernel).0);
        let counts = need!(counts).part(offset, size_of::<[u32; 3]>())?.cast()?;
        let mut grid = IndirectGrid::new(&counts);
        if let Some(&hal_grid_t { size, group_size, shared_bytes, reserved, .. }) = group {
            check_reserved(reserved)?;
            if size != [1; 3] {
                return Err(Error::invalid(format!("the grid of one group has the size {size:?}")));
            }
            grid = if group_size == [0; 3] { grid } else { grid.group_size_3d(group_size) };
            grid = if shared_bytes == 0 { grid } else { grid.shared_bytes(shared_bytes) };
        }
        // SAFETY: the arguments are null or valid.
        unsafe { with_args(args, arg_count, |args| stream.launch_indirect(kernel, grid, args)) }
    })
}

/// Checks a launch, and builds whatever a launch of that shape still needs. It queues nothing.
/// A driver may still put off a part of its own compiling until the first launch, as PoCL does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hal_kernel_prepare(
    kernel: Option<&hal_kernel_t>,
    grid: Option<&hal_grid_t>,
    args: *const hal_arg_t,
    arg_count: usize,
) -> hal_status_t {
    // SAFETY: the grid and the arguments are null or valid.
    call(|| unsafe {
        let (kernel, grid) = (&need!(kernel).0, need!(grid).convert()?);
        with_args(args, arg_count, |args| kernel.prepare(grid, args))
    })
}
