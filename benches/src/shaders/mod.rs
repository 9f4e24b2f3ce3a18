//! The shaders of `benches/shaders`, with their inputs and the checks of their results.
//!
//! Each binds its inputs, then its one output, then a uniform of 32-bit numbers. Its twin in OpenCL C
//! takes the same buffers, and each of those numbers as an argument.

mod data;
mod list;
mod plain;

pub use data::Data;
use data::{Check, Fill};
pub use list::SHADERS;

/// Computes the output from the inputs and the uniform.
type Plain = fn(&[Vec<u32>], &[u32], &mut [u32]);

/// The same work in three languages.
pub struct Code {
    pub name: &'static str,
    pub wgsl: &'static str,
    pub opencl_c: &'static str,
    pub plain: Plain,
}

pub struct Shader {
    pub code: Code,
    pub group_size: [usize; 3],
    pub groups: [usize; 3],
    pub uniform: &'static [u32],
    inputs: &'static [Fill],
    output: Fill,
    check: Check,
}

pub fn named(name: &str) -> Option<&'static Shader> {
    SHADERS.iter().find(|shader| shader.code.name == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_agrees_with_the_files() {
        let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders")).unwrap();
        assert_eq!(folder.count(), 2 * SHADERS.len());
        for Shader { code, group_size, groups: [x, y, z], .. } in &SHADERS {
            assert!(code.wgsl.contains(&format!("workgroups: {x} x {y} x {z}")), "{}", code.name);
            let [x, y, z] = group_size;
            assert!(code.opencl_c.contains(&format!("size({x}, {y}, {z})")), "{}", code.name);
        }
    }
}
