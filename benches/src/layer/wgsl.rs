//! Standard WGSL through the layer.

use anyhow::{Context, Result, ensure};
use hal_core::{Arg, Buffer, DeviceHandle, Grid, KernelHandle, ModuleSource, StreamHandle};

use super::grid;
use crate::measure::{Absent, Trial, time};
use crate::shaders::{Data, Shader};
use crate::work::growth::Generated;
use crate::work::launch::ITEMS;
use crate::work::shader::{Checks, Runner};

/// The source has no fallback, so the host never runs in another device's place.
pub(super) fn build(device: &DeviceHandle, text: &str, kernel: &str) -> Result<KernelHandle> {
    load(device, &hal_wgsl::module("bench.wgsl", text)?, kernel)
}

fn load(device: &DeviceHandle, source: &ModuleSource, kernel: &str) -> Result<KernelHandle> {
    match device.load(source).and_then(|module| module.kernel(kernel)) {
        Err(error) if error.feature().is_some() => Err(Absent(error.to_string()).into()),
        built => Ok(built?),
    }
}

pub struct Bound {
    shader: &'static Shader,
    checks: Checks,
    stream: StreamHandle,
    buffers: Vec<Buffer<u8>>,
}

impl Bound {
    pub fn new(
        device: &DeviceHandle,
        shader: &'static Shader,
        data: &Data,
        checks: Checks,
    ) -> Result<Self> {
        let stream = device.stream()?;
        let upload = |words| Ok(stream.upload(words)?.bytes());
        let buffers = data.buffers().map(upload).collect::<Result<_>>()?;
        stream.synchronize()?;
        Ok(Self { shader, checks, stream, buffers })
    }

    fn output(&self) -> Result<Buffer<u32>> {
        Ok(self.buffers.last().context("no output")?.cast()?)
    }
}

impl Runner for Bound {
    type Kernel = KernelHandle;

    fn build(&self, comment: &str) -> Result<KernelHandle> {
        let source = hal_wgsl::module("bench.wgsl", &[self.shader.code.wgsl, comment].concat())?;
        let source = match self.checks {
            Checks::On => source,
            // SAFETY: with the listed sizes, every index is in bounds and every loop ends.
            Checks::Off => unsafe { source.trusted() },
        };
        load(self.stream.device(), &source, "main")
    }

    fn launch(&mut self, kernel: &KernelHandle, [x, y, z]: [usize; 3]) -> Result<()> {
        let uniform = Arg::bytes(bytemuck::cast_slice(self.shader.uniform));
        let args: Vec<Arg> = self.buffers.iter().map(Arg::buffer).chain([uniform]).collect();
        self.stream.launch(kernel, Grid::groups_3d(x, y, z), &args)?;
        Ok(self.stream.synchronize()?)
    }

    fn write(&mut self, output: &[u32]) -> Result<()> {
        self.stream.write(output, &self.output()?)?;
        Ok(self.stream.synchronize()?)
    }

    fn read(&mut self, output: &mut [u32]) -> Result<()> {
        Ok(self.stream.read(&self.output()?, output)?)
    }
}

/// Builds the shader and launches it once. An operation is one byte of its text.
pub fn builds(device: DeviceHandle, shader: Generated) -> Result<Trial> {
    let (stream, mut builds) = (device.stream()?, 0);
    let x = stream.upload(&shader.x)?;
    Ok(Box::new(move || {
        // A device builds each distinct text once.
        builds += 1;
        let text = format!("{}// Build {builds}\n", shader.wgsl);
        let out = stream.zeros::<u32>(ITEMS)?;
        let sample = time(text.len(), || {
            stream.launch(&build(&device, &text, "main")?, grid(), (&x, &out))?;
            Ok(stream.synchronize()?)
        })?;
        device.clear_module_cache();
        ensure!(stream.download(&out)? == shader.expected, "the sums are wrong");
        Ok(sample)
    }))
}
