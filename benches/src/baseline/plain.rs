//! A shader's work as plain Rust, on the calling thread.

use anyhow::Result;

use crate::shaders::{Data, Shader};
use crate::work::shader::Runner;

pub struct Bound {
    shader: &'static Shader,
    inputs: Vec<Vec<u32>>,
    output: Vec<u32>,
}

impl Bound {
    pub fn new(shader: &'static Shader, data: &Data) -> Self {
        Self { shader, inputs: data.inputs.clone(), output: data.output.clone() }
    }
}

impl Runner for Bound {
    type Kernel = ();

    fn build(&self, _: &str) -> Result<()> {
        Ok(())
    }

    /// The loops have no groups, and always do all of the work.
    fn launch(&mut self, (): &(), _: [usize; 3]) -> Result<()> {
        (self.shader.code.plain)(&self.inputs, self.shader.uniform, &mut self.output);
        Ok(())
    }

    fn write(&mut self, output: &[u32]) -> Result<()> {
        self.output.copy_from_slice(output);
        Ok(())
    }

    fn read(&mut self, output: &mut [u32]) -> Result<()> {
        output.copy_from_slice(&self.output);
        Ok(())
    }
}
