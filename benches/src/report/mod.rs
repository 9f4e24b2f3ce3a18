//! The results as a table, as JSON, and as a page of the manual.

mod chart;
mod line;
mod page;
mod shaders;
mod text;

pub use line::Line;
pub use page::Page;
pub use text::{json, tables};
