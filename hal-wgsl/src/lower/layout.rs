//! Types, and where their parts lie in memory.

use naga::proc::{IndexableLength, TypeResolution};
use naga::{Handle, Module, Scalar, ScalarKind, TypeInner};
use rustc_hash::FxHashMap;

use super::{Refusal, Result};
use crate::ir::Type;

/// A type that a value or a variable can have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Ty {
    Scalar(Scalar),
    Atomic(Scalar),
    Vector(u32, Scalar),
    Matrix {
        columns: u32,
        rows: u32,
        scalar: Scalar,
    },
    /// `length` is `None` where the view decides it.
    Array {
        base: Handle<naga::Type>,
        length: Option<u32>,
        stride: u32,
    },
    Struct(Handle<naga::Type>),
}

/// How a memory is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Layout {
    /// As WGSL says, for memory that the host sees.
    Standard,
    /// Each scalar as a value holds it, and no more padding than aligns it.
    Packed,
}

/// What a type takes up.
#[derive(Clone, Copy, Default)]
pub(super) struct Extent {
    pub(super) scalars: u64,
    pub(super) packed_size: u64,
    packed_align: u64,
}

pub(super) struct Layouts<'a> {
    module: &'a Module,
    /// For each structure, its extent and its members' packed offsets.
    structs: FxHashMap<Handle<naga::Type>, (Extent, Vec<u64>)>,
}

/// The type in which a scalar is computed.
pub(super) fn type_of(scalar: Scalar) -> Type {
    match (scalar.kind, scalar.width) {
        (ScalarKind::Bool, _) => Type::Bool,
        (ScalarKind::Float, 8) => Type::F64,
        (ScalarKind::Float, _) => Type::F32,
        (_, 8) => Type::I64,
        _ => Type::I32,
    }
}

pub(super) fn unavailable(what: &str) -> Refusal {
    Refusal::new(format!("{what} are not available to kernels"))
}

impl Ty {
    pub(super) fn scalar(self) -> Result<Scalar> {
        match self {
            Self::Scalar(scalar)
            | Self::Atomic(scalar)
            | Self::Vector(_, scalar)
            | Self::Matrix { scalar, .. } => Ok(scalar),
            Self::Array { .. } | Self::Struct(_) => Err(Refusal::new("a number was expected")),
        }
    }
}

impl<'a> Layouts<'a> {
    pub(super) fn new(module: &'a Module) -> Self {
        Self { module, structs: FxHashMap::default() }
    }

    pub(super) fn resolved(&self, resolution: &TypeResolution) -> Result<Ty> {
        match resolution {
            TypeResolution::Handle(handle) => self.ty(*handle),
            TypeResolution::Value(inner) => self.plain(inner),
        }
    }

    pub(super) fn ty(&self, handle: Handle<naga::Type>) -> Result<Ty> {
        match &self.module.types[handle].inner {
            TypeInner::Struct { .. } => Ok(Ty::Struct(handle)),
            inner => self.plain(inner),
        }
    }

    fn plain(&self, inner: &TypeInner) -> Result<Ty> {
        let is_short = |scalar: Scalar| scalar.width == 2 && scalar != Scalar::F16;
        if inner.scalar().is_some_and(is_short) {
            return Err(unavailable("16-bit integers"));
        }
        Ok(match *inner {
            TypeInner::Scalar(scalar) => Ty::Scalar(scalar),
            TypeInner::Atomic(scalar) => Ty::Atomic(scalar),
            TypeInner::Vector { size, scalar } => Ty::Vector(size.into(), scalar),
            TypeInner::Matrix { columns, rows, scalar } => {
                Ty::Matrix { columns: columns.into(), rows: rows.into(), scalar }
            }
            TypeInner::Array { base, size, stride } => match size.resolve(self.module.to_ctx()) {
                Ok(IndexableLength::Known(n)) => Ty::Array { base, length: Some(n), stride },
                Ok(IndexableLength::Dynamic) => Ty::Array { base, length: None, stride },
                Err(cause) => return Err(Refusal::new(cause.to_string())),
            },
            _ => return Err(unavailable("textures, rays and cooperative matrices")),
        })
    }

    fn members(&self, handle: Handle<naga::Type>) -> &'a [naga::StructMember] {
        match &self.module.types[handle].inner {
            TypeInner::Struct { members, .. } => members,
            _ => &[],
        }
    }

    /// The components, columns, elements or members. An array with no fixed length has none.
    pub(super) fn part_count(&self, ty: Ty) -> u32 {
        match ty {
            Ty::Scalar(_) | Ty::Atomic(_) => 0,
            Ty::Vector(count, _) | Ty::Matrix { columns: count, .. } => count,
            Ty::Array { length, .. } => length.unwrap_or(0),
            Ty::Struct(handle) => self.members(handle).len() as u32,
        }
    }

    pub(super) fn part_type(&self, ty: Ty, part: u32) -> Result<Ty> {
        match ty {
            Ty::Scalar(_) | Ty::Atomic(_) => Err(Refusal::new("a scalar has no parts")),
            Ty::Vector(_, scalar) => Ok(Ty::Scalar(scalar)),
            Ty::Matrix { rows, scalar, .. } => Ok(Ty::Vector(rows, scalar)),
            Ty::Array { base, .. } => self.ty(base),
            Ty::Struct(handle) => self.ty(self.members(handle)[part as usize].ty),
        }
    }

    /// The bytes between the parts of a vector, a matrix or an array.
    pub(super) fn stride(&mut self, ty: Ty, layout: Layout) -> Result<u32> {
        Ok(match (ty, layout) {
            (Ty::Vector(_, scalar), Layout::Standard) => scalar.width.into(),
            (Ty::Matrix { rows, scalar, .. }, Layout::Standard) => {
                rows.next_power_of_two() * u32::from(scalar.width)
            }
            (Ty::Array { stride, .. }, Layout::Standard) => stride,
            _ => self.extent(self.part_type(ty, 0)?)?.packed_size as u32,
        })
    }

    /// Where a member starts. A packed memory's size has been checked, so that fits 32 bits.
    pub(super) fn member_offset(
        &mut self,
        handle: Handle<naga::Type>,
        member: u32,
        layout: Layout,
    ) -> Result<u32> {
        if layout == Layout::Standard {
            return Ok(self.members(handle)[member as usize].offset);
        }
        self.extent(Ty::Struct(handle))?;
        Ok(self.structs[&handle].1[member as usize] as u32)
    }

    /// In the standard layout, where the last scalar ends or the array with no fixed length starts,
    /// and that array's stride.
    pub(super) fn standard_end(&mut self, ty: Ty) -> Result<(u32, Option<u32>)> {
        let last = self.part_count(ty).saturating_sub(1);
        let start = match ty {
            Ty::Scalar(scalar) | Ty::Atomic(scalar) => return Ok((scalar.width.into(), None)),
            Ty::Array { length: None, stride, .. } => return Ok((0, Some(stride))),
            Ty::Struct(handle) => Some(self.member_offset(handle, last, Layout::Standard)?),
            _ => last.checked_mul(self.stride(ty, Layout::Standard)?),
        };
        let (end, tail) = self.standard_end(self.part_type(ty, last)?)?;
        let end = start.and_then(|start| start.checked_add(end));
        Ok((end.ok_or_else(|| Refusal::new("a type takes 4 GiB or more"))?, tail))
    }

    pub(super) fn extent(&mut self, ty: Ty) -> Result<Extent> {
        let handle = match ty {
            Ty::Scalar(scalar) | Ty::Atomic(scalar) => {
                let size = type_of(scalar).size().into();
                return Ok(Extent { scalars: 1, packed_size: size, packed_align: size });
            }
            Ty::Struct(handle) => handle,
            _ => {
                let (part, count) = (self.extent(self.part_type(ty, 0)?)?, self.part_count(ty));
                // Nothing this large passes a limit, and sums of such sizes cannot overflow.
                let times = |size: u64| size.saturating_mul(count.into()).min(1 << 40);
                let (scalars, packed_size) = (times(part.scalars), times(part.packed_size));
                return Ok(Extent { scalars, packed_size, ..part });
            }
        };
        if let Some((extent, _)) = self.structs.get(&handle) {
            return Ok(*extent);
        }
        let (mut all, mut offsets) = (Extent::default(), Vec::new());
        for member in self.members(handle) {
            let part = self.extent(self.ty(member.ty)?)?;
            let offset = all.packed_size.next_multiple_of(part.packed_align);
            offsets.push(offset);
            all.packed_size = (offset + part.packed_size).min(1 << 40);
            all.packed_align = all.packed_align.max(part.packed_align);
            all.scalars = (all.scalars + part.scalars).min(1 << 40);
        }
        all.packed_size = all.packed_size.next_multiple_of(all.packed_align.max(1));
        self.structs.insert(handle, (all, offsets));
        Ok(all)
    }
}
