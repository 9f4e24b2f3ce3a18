//! Timing one device, and checking what it computed.

use anyhow::ensure;
use hal_runtime::{DeviceHandle, Grid, KernelHandle, StreamHandle};
use serde::Serialize;

use super::kernel;
use super::rates::{self, Rates};
use super::sample::{median, pattern};

/// The items of a launch, whose buffer then has 256 bytes.
const ITEMS: usize = 64;

/// The launches or allocations of one sample.
const BATCH: u32 = 500;

/// Medians.
#[derive(Serialize)]
pub(super) struct Figures {
    pub(super) launch_ns: Option<f64>,
    pub(super) round_trip_ns: Option<f64>,
    /// Why the two above are missing.
    pub(super) no_kernel: Option<String>,
    pub(super) transfer_bytes: usize,
    pub(super) upload_bytes_per_second: f64,
    pub(super) download_bytes_per_second: f64,
    pub(super) copy_bytes_per_second: f64,
    pub(super) allocate_ns: f64,
    #[serde(flatten)]
    pub(super) rates: Rates,
}

pub(super) fn device(device: &DeviceHandle) -> anyhow::Result<Figures> {
    let (stream, kernel) = (device.stream()?, kernel::add_one(device)?);
    let no_kernel = kernel.is_none().then(|| {
        let formats: Vec<_> = device.formats().iter().map(|format| format.name()).collect();
        let formats = formats.join(", ");
        format!(
            "launches are not timed, since hal has no kernel in the device's formats ({formats})"
        )
    });
    let room = device.memory().free.and_then(|free| usize::try_from(free / 4).ok());
    let transfer_bytes =
        device.limits().max_allocation.min(room.unwrap_or(usize::MAX)).min(64 << 20);
    let [upload, copy, download] = transfers(&stream, transfer_bytes)?;
    let rate = |nanoseconds: f64| transfer_bytes as f64 * 1e9 / nanoseconds;
    let allocate = median(|| (0..BATCH).try_for_each(|_| stream.alloc::<u8>(4096).map(drop)))?;
    Ok(Figures {
        launch_ns: kernel.as_ref().map(|kernel| launch(&stream, kernel)).transpose()?,
        round_trip_ns: kernel.as_ref().map(|kernel| round_trip(&stream, kernel)).transpose()?,
        no_kernel,
        transfer_bytes,
        upload_bytes_per_second: rate(upload),
        download_bytes_per_second: rate(download),
        copy_bytes_per_second: rate(copy),
        allocate_ns: allocate / f64::from(BATCH),
        rates: rates::measure(&stream, transfer_bytes)?,
    })
}

fn launch(stream: &StreamHandle, add_one: &KernelHandle) -> anyhow::Result<f64> {
    let (data, mut launches) = (stream.zeros::<u32>(ITEMS)?, 0);
    let batch = median(|| {
        launches += BATCH;
        (0..BATCH).try_for_each(|_| stream.launch(add_one, Grid::items(ITEMS), &data))?;
        stream.synchronize()
    })?;
    ensure!(stream.download(&data)? == [launches; ITEMS], "launches gave a wrong sum");
    Ok(batch / f64::from(BATCH))
}

fn round_trip(stream: &StreamHandle, add_one: &KernelHandle) -> anyhow::Result<f64> {
    let (data, mut words, mut trips) = (stream.alloc::<u32>(ITEMS)?, [0; ITEMS], 0);
    let trip = median(|| {
        trips += 1;
        stream.write(&words, &data)?;
        stream.launch(add_one, Grid::items(ITEMS), &data)?;
        stream.read(&data, &mut words)
    })?;
    ensure!(words == [trips; ITEMS], "round trips gave a wrong sum");
    Ok(trip)
}

/// The nanoseconds of an upload, a copy on the device and a download.
fn transfers(stream: &StreamHandle, size: usize) -> anyhow::Result<[f64; 3]> {
    let source = &pattern(size)[..];
    let (first, second, mut target) = (stream.alloc(size)?, stream.alloc(size)?, vec![0; size]);
    let times = [
        median(|| stream.write(source, &first).and_then(|()| stream.synchronize()))?,
        median(|| stream.copy(&first, &second).and_then(|()| stream.synchronize()))?,
        median(|| stream.read(&second, &mut target))?,
    ];
    ensure!(source == target, "transfers changed the data");
    Ok(times)
}
