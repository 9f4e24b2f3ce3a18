//! The front end: from an author's WGSL to one kernel in naga's IR, matched with its signature.
//!
//! It takes two forms of WGSL, which `docs/wgsl.md` describes: the standard one, and a `dialect`
//! in which a launch chooses the group size. Source passes through these steps, all of them within
//! [`compiling`]:
//!
//! 1. `measure` refuses text that naga could not cope with, and `source` validates the rest,
//!    with a `repair` where naga departs from the standard.
//! 2. For each kernel, `excerpt` cuts out the text that it needs, and `flatten` makes its IR
//!    shallow enough to be dropped on any thread.
//! 3. `footprint` refuses what a compiler could not cope with, and `features` what the device
//!    lacks. Then `standard` or `dialect` finds what a launch supplies for each variable.
//! 4. `overrides` gives the overrides their values. The result has the same shape for both forms.
//!
//! A step that fails gives a `problem`, which gets its file, line and column on the way out.

mod copier;
mod describe;
mod dialect;
mod entry;
mod excerpt;
mod extent;
mod features;
mod flatten;
mod footprint;
mod form;
mod layout;
mod limits;
mod lowering;
mod measure;
mod outline;
mod overrides;
mod problem;
mod remap;
mod repair;
mod shader;
pub(crate) mod signature;
mod source;
mod stack;
mod standard;
mod supply;
mod tokens;
mod writer;

pub use describe::{BindingInfo, EntryInfo, OverrideInfo, Space, describe};
pub use entry::Entry;
pub use form::Variant;
pub use layout::{Layout, Member, Scalar};
pub use shader::Shader;
pub use stack::compiling;

/// For a backend whose driver takes naga's IR, as wgpu's does, and not [ours](crate::ir).
///
/// The types here are those of naga 31, so this module changes when naga is updated.
pub mod for_naga {
    pub use super::copier::Copier;
    pub use super::entry::{check_f16, footprint, resolve};
    pub use super::footprint::Footprint;
    pub use super::limits::Limit;
    pub use super::lowering::needed_checks;
    pub use super::overrides::Resolved;
    pub use super::remap::{Operand, statement_parts};
    pub use super::stack::unbuildable;
    pub use super::supply::{BufferSupply, Supply};
    pub use super::writer::{Writer, demote_entry_point};
}
