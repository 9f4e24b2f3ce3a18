//! Operations that take several commands, and so can be refused when some are already queued.

use super::encoder::Encoder;
use crate::error::Result;
use crate::resource::View;

/// Has `queue` write each of `parts` in turn, and gives it the part's position too. If one is
/// refused, those before it become failed results.
pub(super) fn write_parts(
    encoder: &impl Encoder,
    parts: impl Iterator<Item = View> + Clone,
    mut queue: impl FnMut(usize, &View) -> Result<()>,
) -> Result<()> {
    parts.clone().enumerate().try_for_each(|(index, part)| {
        queue(index, &part).map_err(|refusal| encoder.poison(parts.clone().take(index), refusal))
    })
}
