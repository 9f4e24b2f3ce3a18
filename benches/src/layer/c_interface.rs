//! Launches through the C interface, on the backend that does nothing, where its share is largest.

use std::hint::black_box;
use std::mem::MaybeUninit;
use std::sync::Arc;

use anyhow::{Result, ensure};
use hal_c::buffer::hal_buffer_t;
use hal_c::launch::{hal_arg_kind_t, hal_arg_t, hal_grid_t, hal_grid_unit_t, hal_stream_launch};
use hal_c::module::hal_kernel_t;
use hal_c::status::hal_status_t;
use hal_c::stream::hal_stream_t;

use super::add_kernel;
use super::own_cost::check_launches;
use crate::measure::{Plan, Trial, time};
use crate::null;
use crate::work::launch::{ITEMS, batch};

type Launch = unsafe extern "C" fn(
    Option<&hal_stream_t>,
    Option<&hal_kernel_t>,
    Option<&hal_grid_t>,
    *const hal_arg_t,
    usize,
) -> hal_status_t;

/// The launches of [`own_cost::launches`](super::own_cost::launches), as a C program makes them.
pub fn launches(plan: Plan) -> Result<Trial> {
    let (device, queued) = (null::open()?, batch(plan));
    let (stream, batches) = (device.stream()?, plan.scale(50_000).div_ceil(queued));
    let buffer = || stream.alloc::<u32>(ITEMS).map(|it| hal_buffer_t::from_rust(it.bytes()));
    let buffers = [buffer()?, buffer()?, buffer()?];
    let kernel = hal_kernel_t::from_rust(add_kernel(&device)?);
    let c_stream = hal_stream_t::from_rust(stream.clone());
    // A call into a shared library goes through a pointer, and is never inlined.
    let function: Launch = black_box(hal_stream_launch);

    let launch = move || {
        let unit = MaybeUninit::new(hal_grid_unit_t::HAL_GRID_ITEMS);
        let grid = hal_grid_t {
            size: [ITEMS, 1, 1],
            unit,
            group_size: [0; 3],
            shared_bytes: 0,
            reserved: 0,
        };
        let args = buffers.each_ref().map(|buffer| hal_arg_t {
            kind: MaybeUninit::new(hal_arg_kind_t::HAL_ARG_BUFFER),
            pointer: Arc::as_ptr(buffer).cast(),
            size: 0,
        });
        // SAFETY: each argument is a live buffer.
        let status = unsafe {
            function(Some(&c_stream), Some(&kernel), Some(&grid), args.as_ptr(), args.len())
        };
        ensure!(status == hal_status_t::HAL_SUCCESS, "a launch gave {status:?}");
        Ok(())
    };
    Ok(Box::new(move || {
        let sample = time(batches * queued, || {
            (0..batches).try_for_each(|_| {
                (0..queued).try_for_each(|_| launch())?;
                anyhow::Ok(stream.synchronize()?)
            })
        })?;
        check_launches(&device, batches * queued).map(|()| sample)
    }))
}
