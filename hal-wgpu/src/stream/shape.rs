//! The grid of one dispatch.

use hal_core::backend::Launch;

/// The fields have the meanings of [`Launch`].
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub(super) items: [u32; 3],
    pub(super) groups: Groups,
    pub(super) group_size: [u32; 3],
    pub(super) first_group: u32,
    pub(super) shared_bytes: u32,
}

#[derive(Clone, Copy)]
pub(super) enum Groups {
    Direct([u32; 3]),
    /// The counts that the batch has [checked](super::indirect) last.
    Indirect,
}

impl Shape {
    #[inline]
    pub(super) fn of(launch: &Launch) -> Self {
        // The device's limits keep all of these within 32 bits.
        Self {
            items: launch.items.map(|count| count as u32),
            groups: Groups::Direct(launch.groups.map(|count| count as u32)),
            group_size: launch.group_size,
            first_group: launch.first_group as u32,
            shared_bytes: launch.shared_bytes as u32,
        }
    }

    /// With no items, the kernel takes the size of its grid from wgpu.
    pub(super) fn indirect(launch: &Launch) -> Self {
        Self { items: [0; 3], groups: Groups::Indirect, ..Self::of(launch) }
    }

    /// A part of a grid with one axis and no shared memory.
    pub(super) fn line(items: u32, first_group: u32, groups: u32, group_size: u32) -> Self {
        let [items, groups, group_size] = [items, groups, group_size].map(|x| [x, 1, 1]);
        Self { items, groups: Groups::Direct(groups), group_size, first_group, shared_bytes: 0 }
    }

    /// The items of all groups, if the host knows them.
    pub(super) fn all_items(&self) -> Option<u64> {
        let Groups::Direct(groups) = self.groups else { return None };
        Some(groups.into_iter().chain(self.group_size).map(u64::from).fold(1, u64::saturating_mul))
    }
}
