//! Memory between guard bytes, beside a model of what it should hold.

use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, bail};
use hal_core::{AllocOptions, Buffer, DeviceHandle, MemoryKind, Pod, StreamHandle, bytemuck};

/// The guard bytes on each side.
const GUARD: usize = 256;

/// The kinds of memory that a device allocates.
pub(crate) const KINDS: [MemoryKind; 3] =
    [MemoryKind::Device, MemoryKind::Pinned, MemoryKind::Managed];

/// Checks that a new stream can allocate, upload and copy.
pub(crate) fn expect_usable(device: &DeviceHandle) -> Result<()> {
    let (stream, data, mut out) = (device.stream()?, noise::<u8>(1000), Arena::new(device, 1000)?);
    stream.copy(&stream.upload(&data)?, &out.all()?)?;
    out.expect(0, &data);
    out.check("an upload and a copy")
}

/// Elements that differ from call to call, so that stale memory never looks right.
pub(crate) fn noise<T: Pod>(len: usize) -> Vec<T> {
    static SEED: AtomicU64 = AtomicU64::new(0);
    seeded_noise(SEED.fetch_add(1, Ordering::Relaxed), len)
}

/// Elements that depend on the seed alone.
pub(crate) fn seeded_noise<T: Pod>(seed: u64, len: usize) -> Vec<T> {
    // A prime, so that data which is off by a power of two still differs.
    const PERIOD: usize = 65_537;
    let mut elements = bytemuck::zeroed_vec(len);
    let bytes = bytemuck::cast_slice_mut::<T, u8>(&mut elements);
    let (first, rest) = bytes.split_at_mut(PERIOD.min(bytes.len()));
    fastrand::Rng::with_seed(seed).fill(first);
    rest.chunks_mut(PERIOD).for_each(|chunk| chunk.copy_from_slice(&first[..chunk.len()]));
    elements
}

/// A case works on [views](Self::view), says what it [expects](Self::expect) to change, and
/// [checks](Self::check) every byte. Offsets are in bytes, from the end of the first guard.
pub(crate) struct Arena {
    whole: Buffer<u8>,
    model: Vec<u8>,
}

impl Arena {
    /// `size` bytes of device memory, full of noise.
    pub(crate) fn new(device: &DeviceHandle, size: usize) -> Result<Self> {
        Self::of_kind(device, MemoryKind::Device, size)
    }

    pub(crate) fn of_kind(device: &DeviceHandle, kind: MemoryKind, size: usize) -> Result<Self> {
        Self::over(device.alloc_with(Self::outer_size(size), &AllocOptions::new().kind(kind))?)
    }

    /// Device memory that holds `data`.
    pub(crate) fn holding<T: Pod>(device: &DeviceHandle, data: &[T]) -> Result<Self> {
        let mut arena = Self::new(device, size_of_val(data))?;
        device.write(data, &arena.all()?)?;
        arena.expect(0, data);
        Ok(arena)
    }

    /// The size of a buffer for an arena of `size` bytes.
    pub(crate) fn outer_size(size: usize) -> usize {
        size + 2 * GUARD
    }

    /// Fills a buffer with noise. Its two ends become the guards.
    pub(crate) fn over(whole: Buffer<u8>) -> Result<Self> {
        let model = noise(whole.len());
        match whole.kind() {
            MemoryKind::Device => whole.device().write(&model, &whole)?,
            _ => whole.copy_from_slice(&model)?,
        }
        Ok(Self { whole, model })
    }

    pub(crate) fn size(&self) -> usize {
        self.model.len() - 2 * GUARD
    }

    /// `len` elements that start `offset` bytes in.
    pub(crate) fn view<T: Pod>(&self, offset: usize, len: usize) -> Result<Buffer<T>> {
        let start = GUARD + offset;
        Ok(self.whole.slice(start..start + len * size_of::<T>())?.cast()?)
    }

    /// Everything between the guards.
    pub(crate) fn all<T: Pod>(&self) -> Result<Buffer<T>> {
        self.view(0, self.size() / size_of::<T>())
    }

    /// What [`Self::view`] should hold.
    pub(crate) fn model<T: Pod>(&self, offset: usize, len: usize) -> Vec<T> {
        bytemuck::pod_collect_to_vec(self.bytes(offset, len * size_of::<T>()))
    }

    /// As [`Self::model`] for bytes, without a copy.
    pub(crate) fn bytes(&self, offset: usize, len: usize) -> &[u8] {
        &self.model[GUARD + offset..][..len]
    }

    pub(crate) fn expect<T: Pod>(&mut self, offset: usize, data: &[T]) {
        self.model[GUARD + offset..][..size_of_val(data)]
            .copy_from_slice(bytemuck::cast_slice(data));
    }

    /// Expects each of `len` words to be changed by `change`, which also gets the word's index.
    pub(crate) fn expect_words(
        &mut self,
        offset: usize,
        len: usize,
        change: impl Fn(usize, u32) -> u32,
    ) {
        let words = self.model::<u32>(offset, len).into_iter().enumerate();
        self.expect(offset, &words.map(|(index, word)| change(index, word)).collect::<Vec<_>>());
    }

    /// Expects `len` words to grow by `amount`.
    pub(crate) fn expect_added(&mut self, offset: usize, len: usize, amount: usize) {
        self.expect_words(offset, len, |_, word| word.wrapping_add(amount as u32));
    }

    /// Expects a copy of `size` bytes within the arena.
    pub(crate) fn expect_copy(&mut self, from: usize, to: usize, size: usize) {
        self.model.copy_within(GUARD + from..GUARD + from + size, GUARD + to);
    }

    /// Queues a write of fresh noise to everything between the guards.
    pub(crate) fn refresh(&mut self, stream: &StreamHandle) -> Result<()> {
        let data = noise::<u8>(self.size());
        self.expect(0, &data);
        Ok(stream.write(&data, &self.all()?)?)
    }

    /// Waits for the work that writes the arena, and compares all of it with the model.
    pub(crate) fn check(&self, what: impl Display) -> Result<()> {
        let found = match self.whole.kind() {
            MemoryKind::Device => self.whole.device().download(&self.whole)?,
            _ => self.whole.read()?.to_vec(),
        };
        if found == self.model {
            return Ok(());
        }
        let at = found.iter().zip(&self.model).take_while(|(a, b)| a == b).count();
        let place = match at.checked_sub(GUARD) {
            None => format!("the guard, {} bytes before the start", GUARD - at),
            Some(at) if at >= self.size() => {
                format!("the guard, {} bytes past the end", at - self.size())
            }
            Some(at) => format!("byte {at} of {}", self.size()),
        };
        let shown = at..found.len().min(at + 8);
        let (expected, found) = (&self.model[shown.clone()], &found[shown]);
        bail!("{what}: at {place}, expected {expected:02x?}, found {found:02x?}")
    }
}
