//! Copies of rows that lie a fixed distance apart.

use super::copy::copy_checked;
use super::encoder::Encoder;
use super::parts::write_parts;
use super::route::{copy_uses, native_part};
use crate::error::{Error, ErrorKind, Result};
use crate::native::PitchedCopy;
use crate::properties::Feature;
use crate::resource::View;
use crate::schedule::Use;
use crate::source::Access;
use crate::trace::inserted;

/// The shape of a 2-D copy, in elements. Each side starts at its buffer's first element.
///
/// ```
/// // A 3-wide, 2-high corner of a matrix with rows of 10, into a dense buffer.
/// let corner = hal_core::Rows::new(3, 2).src_pitch(10);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rows {
    width: usize,
    height: usize,
    src_pitch: usize,
    dst_pitch: usize,
}

impl Rows {
    /// `height` rows of `width` elements, with no gaps on either side.
    pub fn new(width: usize, height: usize) -> Self {
        Self { width, height, src_pitch: width, dst_pitch: width }
    }

    /// Sets the elements from one source row's start to the next.
    pub fn src_pitch(self, src_pitch: usize) -> Self {
        Self { src_pitch, ..self }
    }

    /// Sets the elements from one destination row's start to the next.
    pub fn dst_pitch(self, dst_pitch: usize) -> Self {
        Self { dst_pitch, ..self }
    }

    fn in_bytes(self, element: usize) -> Self {
        let [width, src_pitch, dst_pitch] =
            [self.width, self.src_pitch, self.dst_pitch].map(|len| len.saturating_mul(element));
        Self { width, src_pitch, dst_pitch, ..self }
    }

    /// The part of `view` from the first row's start to the last row's end.
    fn hull(&self, view: &View, pitch: usize) -> Result<View> {
        if self.width > pitch {
            let message = format!("rows of {} bytes exceed their pitch of {pitch}", self.width);
            return Err(Error::invalid(message));
        }
        let size = match self.height.checked_sub(1).filter(|_| self.width > 0) {
            Some(gaps) => gaps.saturating_mul(pitch).saturating_add(self.width),
            None => 0,
        };
        if size > view.size {
            let error = Error::new(
                ErrorKind::OutOfBounds,
                format!("the rows reach {size} bytes into {view}"),
            );
            return Err(error.with_requested(size as u64).with_limit(view.size as u64));
        }
        Ok(view.part(0, size))
    }
}

/// `rows` counts elements of `element_size` bytes.
pub(crate) fn copy_2d(
    encoder: &impl Encoder,
    src: &View,
    dst: &View,
    rows: Rows,
    element_size: usize,
) -> Result<()> {
    let rows = rows.in_bytes(element_size);
    let (src, dst) = (rows.hull(src, rows.src_pitch)?, rows.hull(dst, rows.dst_pitch)?);
    encoder.check_use(&src, Access::Read)?;
    encoder.check_use(&dst, Access::Write)?;
    copy_rows(encoder, &src, &dst, rows)
}

/// The views are the hulls of `rows`, which is in bytes.
fn copy_rows(encoder: &impl Encoder, src: &View, dst: &View, rows: Rows) -> Result<()> {
    let Rows { width, height, src_pitch, dst_pitch } = rows;
    let (device, dense) = (encoder.device(), width * height);
    if src.size == dense && dst.size == dense {
        return copy_checked(encoder, src, dst);
    }
    if src.overlaps(dst) {
        let packed = encoder.scratch(dense)?;
        inserted(|| copy_rows(encoder, src, &packed, rows.dst_pitch(width)))?;
        return copy_rows(encoder, &packed, dst, rows.src_pitch(width));
    }
    let rows_are_aligned = (src_pitch | dst_pitch) % device.constraints().copy_alignment == 0;
    match native_part(device, Feature::PitchedCopy, src, dst).filter(|_| rows_are_aligned) {
        Some(hull) => {
            let [read, write] = copy_uses(device, src, dst, hull.direction);
            let access = if dst.size == dense { Access::Write } else { Access::ReadWrite };
            let command = PitchedCopy { hull, src_pitch, dst_pitch, width, height };
            // SAFETY: the uses cover both hulls, and the backend claims such copies.
            unsafe { encoder.command(&[read, Use { access, ..write }], &command.into()) }
        }
        None => {
            let rows = (0..height).map(|row| dst.part(row * dst_pitch, width));
            write_parts(encoder, rows, |row, dst| {
                copy_checked(encoder, &src.part(row * src_pitch, width), dst)
            })
        }
    }
}
