//! How a kernel's buffers are bound, and where its values lie.

use std::ops::Range;
use std::sync::Arc;

use hal_core::{Result, Signature};
use hal_wgsl::front::Entry;
use hal_wgsl::front::for_naga::{BufferSupply, Limit, Resolved, Supply, unbuildable};
use naga::proc::{Layouter, TypeResolution};
use naga::{BuiltIn, GlobalVariable, Handle, Module, Type, TypeInner};

use super::arguments::BuiltInArgument;

/// What a launch of one kernel binds and passes.
pub(crate) struct KernelInterface {
    pub(crate) name: Arc<str>,
    pub(crate) slots: Vec<BufferBinding>,
    pub(crate) block: ParamLayout,
    /// A load out of bounds reaches the last element.
    pub(super) clamps_loads: bool,
    /// The private variable behind the dialect's `item_count()`, if the kernel uses that.
    pub(super) item_count: Option<Handle<GlobalVariable>>,
    /// The kernel asks for the number of its items or groups.
    pub(crate) reads_grid_size: bool,
}

/// A buffer that the kernel uses. Its position among the slots is its binding.
pub(crate) struct BufferBinding {
    /// Its variable. The report of checked mode has none in the source.
    pub(super) global: Option<Handle<GlobalVariable>>,
    /// Its position among the signature's buffers.
    pub(crate) buffer: usize,
    /// The bytes before the run-time array, or all of them if there is none. If there are any, the
    /// binding must start where the view does. Otherwise it can start some elements earlier.
    pub(crate) fixed_size: u32,
    /// The bytes of one element of the run-time array.
    pub(crate) stride: u32,
    /// The fewest bytes that wgpu lets the binding have.
    pub(crate) min_binding: u32,
    /// The signature lets the kernel write it.
    pub(crate) written: bool,
    /// A view may end within an element, which must then be completed with zeros.
    pub(crate) is_padded: bool,
    /// A launch may give it no bytes at all.
    pub(super) may_be_absent: bool,
    /// The slot of the same type that may be the very same view.
    pub(crate) in_place_of: Option<usize>,
}

/// The layout of what a launch passes beside its buffers: the item counts and the first group,
/// then [two words for each slot](BufferBinding::bounds), then the values.
pub(crate) struct ParamLayout {
    pub(crate) values: Vec<ValueParam>,
    pub(crate) size: usize,
    /// It holds only 32-bit scalars and vectors, and flat structures of those, which every native
    /// interface lays out alike.
    pub(crate) is_plain: bool,
}

/// A by-value argument.
pub(crate) struct ValueParam {
    pub(super) global: Handle<GlobalVariable>,
    /// Its bytes among a launch's values.
    pub(crate) bytes: Range<usize>,
    /// Its place in the block.
    pub(crate) offset: usize,
}

impl ParamLayout {
    pub(crate) const MAX_SIZE: usize = 8192;
    /// The status word with the padding that keeps a block's size aligned.
    pub(crate) const STATUS_SIZE: usize = 32;
    /// Leaves room for the status word of a loop check.
    const VALUES_END: Limit = Limit {
        what: "the number of bytes of the values, in WGSL's layout,",
        most: (Self::MAX_SIZE - Self::STATUS_SIZE) as u64,
    };

    /// Where a slot's two words are.
    pub(crate) fn view_offset(slot: usize) -> usize {
        16 + 8 * slot
    }

    fn new(kernel: &Resolved, slots: usize) -> Result<Self> {
        let module = &kernel.module;
        let mut layouts = Layouter::default();
        layouts.update(module.to_ctx()).map_err(unbuildable)?;
        let mut block = Self { values: Vec::new(), size: Self::view_offset(slots), is_plain: true };
        let is_plain = |ty: Handle<Type>| {
            matches!(module.types[ty].inner,
                TypeInner::Scalar(scalar) | TypeInner::Vector { scalar, .. } if scalar.width == 4)
        };
        for (global, supply) in &kernel.supplies {
            let Supply::Value(bytes) = supply else { continue };
            let ty = module.global_variables[*global].ty;
            // In Direct3D's constants, a structure has its rows of 16 bytes to itself.
            let (is_plain, row) = match &module.types[ty].inner {
                TypeInner::Struct { members, .. } => (members.iter().all(|it| is_plain(it.ty)), 16),
                _ => (is_plain(ty), 1),
            };
            block.is_plain &= is_plain;
            let start = block.size.next_multiple_of(row) as u32;
            let offset = layouts[ty].alignment.round_up(start) as usize;
            block.values.push(ValueParam { global: *global, bytes: bytes.clone(), offset });
            block.size = (offset + layouts[ty].size as usize).next_multiple_of(row);
            Self::VALUES_END.check(block.size as u64)?;
        }
        block.size = block.size.next_multiple_of(if block.is_plain { 16 } else { 32 });
        Ok(block)
    }
}

impl BufferBinding {
    /// Each has a bit in [`Variant::in_place`](super::Variant::in_place).
    pub(crate) const MAX_COUNT: usize = u32::BITS as usize;
    /// The largest element that a view may end within.
    pub(crate) const MAX_PADDED_STRIDE: u32 = 16 << 10;

    fn new(module: &Module, global: Handle<GlobalVariable>, supply: &BufferSupply) -> Self {
        let ty = &module.types[module.global_variables[global].ty].inner;
        Self {
            global: Some(global),
            buffer: supply.buffer,
            fixed_size: supply.fixed_size,
            stride: supply.stride.unwrap_or(1),
            min_binding: ty.size(module.to_ctx()),
            written: supply.is_written,
            is_padded: supply.is_padded,
            may_be_absent: supply.may_be_absent,
            in_place_of: None,
        }
    }

    fn for_report(buffer: usize) -> Self {
        Self {
            global: None,
            buffer,
            fixed_size: 0,
            stride: 4,
            min_binding: 4,
            written: true,
            is_padded: false,
            may_be_absent: false,
            in_place_of: None,
        }
    }

    /// The bytes that the kernel sees of a view of `size` bytes. Those past the view are zeros.
    pub(crate) fn shown_size(&self, size: u64) -> u64 {
        match size {
            0 => 0,
            _ if self.is_padded => size.next_multiple_of(self.stride.into()),
            _ => size.max(self.fixed_size.into()),
        }
    }

    /// The two words for a view of `size` bytes, `offset` bytes into its binding. The second is the
    /// length of the run-time array. The first is the index of its first element, or, for a slot
    /// with a fixed part, 1. Both stay 0 for an absent view.
    #[inline]
    pub(crate) fn bounds(&self, offset: u32, size: u32) -> [u32; 2] {
        match self.fixed_size {
            // Its first element could lie past the binding.
            0 if size < self.stride => [0, 0],
            0 => [offset / self.stride, size / self.stride],
            fixed => [u32::from(size > 0), size.saturating_sub(fixed) / self.stride],
        }
    }
}

impl KernelInterface {
    pub(crate) fn new(entry: &Entry, kernel: &Resolved, signature: &Signature) -> Result<Self> {
        let module = &kernel.module;
        let buffers: Vec<_> = (kernel.supplies.iter())
            .filter_map(|(global, supply)| match supply {
                Supply::Buffer(supply) => Some((*global, supply)),
                _ => None,
            })
            .collect();
        let count = buffers.len() + usize::from(signature.report_buffer().is_some());
        Limit { what: "the number of buffers", most: BufferBinding::MAX_COUNT as u64 }
            .check(count as u64)?;
        let type_of = |global: Handle<GlobalVariable>| {
            TypeResolution::Handle(module.global_variables[global].ty)
        };
        let slots = buffers.iter().map(|&(global, supply)| {
            let in_place_of = buffers.iter().position(|&(other, input)| {
                supply.in_place_of == Some(input.buffer)
                    && module.compare_types(&type_of(global), &type_of(other))
            });
            BufferBinding { in_place_of, ..BufferBinding::new(module, global, supply) }
        });
        let slots: Vec<_> =
            slots.chain(signature.report_buffer().map(BufferBinding::for_report)).collect();
        let counted = kernel.supplies.iter().find(|(_, it)| matches!(it, Supply::ItemCount));
        let item_count = counted.map(|&(global, _)| global);
        let group_count = BuiltInArgument::find(module, BuiltIn::NumWorkGroups);
        Ok(Self {
            name: signature.name().into(),
            slots,
            block: ParamLayout::new(kernel, count)?,
            clamps_loads: entry.clamps_loads(),
            item_count,
            reads_grid_size: item_count.is_some() || group_count.is_declared(),
        })
    }

    /// The slot of the report, in checked mode.
    pub(super) fn report_slot(&self) -> Option<usize> {
        self.slots.iter().position(|slot| slot.global.is_none())
    }
}
