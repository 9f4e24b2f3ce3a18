//! Running and building the shaders of `benches/shaders`.

use anyhow::Result;

use crate::measure::{Trial, time};
use crate::shaders::Data;

/// One way to run a shader, with the shader's buffers.
pub trait Runner: 'static {
    type Kernel;

    /// Builds the shader from its text, with `comment` added at the end.
    fn build(&self, comment: &str) -> Result<Self::Kernel>;

    /// Launches, then waits.
    fn launch(&mut self, kernel: &Self::Kernel, groups: [usize; 3]) -> Result<()>;

    /// Sets the output, then waits.
    fn write(&mut self, output: &[u32]) -> Result<()>;

    fn read(&mut self, output: &mut [u32]) -> Result<()>;
}

/// Whether a WGSL shader gets the checks that keep it within its buffers.
#[derive(Clone, Copy, PartialEq)]
pub enum Checks {
    On,
    Off,
}

/// What a trial times.
#[derive(Clone, Copy, PartialEq)]
pub enum Timed {
    Launch,
    /// From the text to the end of a launch of one group, since some drivers compile only then.
    Build,
}

pub fn trial(timed: Timed, groups: [usize; 3], data: Data, mut runner: impl Runner) -> Trial {
    let (mut found, mut built, mut builds) = (data.output.clone(), None, 0);
    Box::new(move || {
        let mut build_time = 0.0;
        let kernel = match built.take().filter(|_| timed == Timed::Launch) {
            Some(kernel) => kernel,
            None => {
                // A device builds each distinct text once.
                builds += 1;
                let (comment, start) = (format!("// Build {builds}\n"), std::time::Instant::now());
                let kernel = runner.build(&comment)?;
                if timed == Timed::Build {
                    runner.launch(&kernel, [1; 3])?;
                    build_time = start.elapsed().as_nanos() as f64;
                }
                kernel
            }
        };
        runner.write(&data.output)?;
        let launch_time = time(1, || runner.launch(&kernel, groups))?;
        runner.read(&mut found)?;
        data.check(&found)?;
        built = Some(kernel);
        Ok(if timed == Timed::Build { build_time } else { launch_time })
    })
}
