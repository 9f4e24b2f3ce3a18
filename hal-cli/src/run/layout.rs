//! Questions about the scalars of a WGSL type.

use hal_wgsl::front::{Layout, Scalar};

/// The number of scalars, leaving out those of a run-time array.
pub(super) fn count(layout: &Layout) -> usize {
    match layout {
        Layout::Scalar(_) => 1,
        Layout::Array { element, count: length, .. } => {
            length.unwrap_or(0) as usize * count(element)
        }
        Layout::Struct { members, .. } => members.iter().map(|member| count(&member.layout)).sum(),
    }
}

/// The number of scalars in one element of the run-time array, or zero if there is none.
pub(super) fn count_per_element(layout: &Layout) -> usize {
    match layout {
        Layout::Array { element, count: None, .. } => count(element),
        Layout::Struct { members, .. } => {
            members.last().map_or(0, |last| count_per_element(&last.layout))
        }
        _ => 0,
    }
}

/// Each scalar with its offset, in order, if a run-time array has `length` elements.
pub(super) fn offsets(layout: &Layout, length: usize) -> Vec<(usize, Scalar)> {
    fn walk(layout: &Layout, length: usize, start: usize, found: &mut Vec<(usize, Scalar)>) {
        match layout {
            Layout::Scalar(scalar) => found.push((start, *scalar)),
            Layout::Array { element, count, stride } => {
                for index in 0..count.map_or(length, |count| count as usize) {
                    walk(element, length, start + index * *stride as usize, found);
                }
            }
            Layout::Struct { members, .. } => {
                for member in members {
                    walk(&member.layout, length, start + member.offset as usize, found);
                }
            }
        }
    }
    let mut found = Vec::new();
    walk(layout, length, 0, &mut found);
    found
}

/// The scalar that holds the byte at `offset`, unless that is padding.
pub(super) fn scalar_at(layout: &Layout, offset: usize) -> Option<Scalar> {
    match layout {
        Layout::Scalar(scalar) => (offset < scalar.size() as usize).then_some(*scalar),
        Layout::Array { element, count, stride } => {
            let stride = *stride as usize;
            let is_inside = count.is_none_or(|count| offset / stride < count as usize);
            scalar_at(element, offset % stride).filter(|_| is_inside)
        }
        Layout::Struct { members, .. } => {
            let started = members.partition_point(|member| member.offset as usize <= offset);
            let member = members[..started].last()?;
            scalar_at(&member.layout, offset - member.offset as usize)
        }
    }
}

/// The scalar type that it is made of, if there is only one.
pub(super) fn only_scalar(layout: &Layout) -> Option<Scalar> {
    layout.scalars().next().filter(|first| layout.scalars().all(|other| other == *first))
}

/// The lengths of a vector, a matrix or nested fixed arrays, from the outside in.
pub(super) fn dimensions(layout: &Layout) -> Option<Vec<u64>> {
    match layout {
        Layout::Scalar(_) => Some(Vec::new()),
        Layout::Array { element, count, .. } => {
            Some([vec![(*count)?.into()], dimensions(element)?].concat())
        }
        Layout::Struct { .. } => None,
    }
}
