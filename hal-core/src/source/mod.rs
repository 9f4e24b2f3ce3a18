//! Kernels as their author describes them, before any device is involved.

mod choosing;
mod code;
mod code_path;
mod constant;
mod element;
mod grid;
mod module;
mod name;
mod options;
mod param;
mod scalar;
mod signature;
mod validate;

pub(crate) use code::ByIdentity;
pub use code::{Code, Format};
pub use code_path::CodePath;
pub use constant::Constant;
pub use element::Element;
pub use grid::Grid;
pub use module::{ModuleSource, Variable};
pub use param::{Access, BufferParam, Param, ParamKind};
pub use scalar::Scalar;
pub use signature::Signature;
