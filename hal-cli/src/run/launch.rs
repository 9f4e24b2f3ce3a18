//! Launching a kernel and timing it.

use std::time::Instant;

use hal_runtime::{Arg, Buffer, Grid, KernelHandle, Result, StreamHandle};
use hal_wgsl::front::Space;

use super::{Argument, Arguments, milliseconds_since};

pub(super) struct Launcher<'a> {
    kernel: &'a KernelHandle,
    grid: Grid,
    stream: StreamHandle,
    /// In the signature's order. A uniform has no buffer, since it is passed by value.
    bound: Vec<(&'a Argument<'a>, Option<Buffer<u8>>)>,
}

impl<'a> Launcher<'a> {
    /// Uploads the arguments, and waits until they have arrived.
    pub(super) fn new(
        kernel: &'a KernelHandle,
        grid: Grid,
        arguments: &'a Arguments<'a>,
    ) -> Result<Self> {
        let stream = kernel.module().device().stream()?;
        let mut bound = Vec::new();
        for param in kernel.signature().params() {
            let argument = &arguments[param.name.as_str()];
            let upload = || stream.upload(&argument.contents.bytes);
            let buffer = (argument.binding.space == Space::Storage).then(upload).transpose();
            let named = |error: hal_runtime::Error| {
                error.context(format_args!("argument `{}`", param.name))
            };
            bound.push((argument, buffer.map_err(named)?));
        }
        stream.synchronize()?;
        Ok(Self { kernel, grid, stream, bound })
    }

    /// The milliseconds from the call until the launch has finished.
    pub(super) fn launch(&self) -> Result<f64> {
        let args = self.bound.iter().map(|(argument, buffer)| {
            buffer.as_ref().map_or(Arg::bytes(&argument.contents.bytes), Arg::buffer)
        });
        let args: Vec<_> = args.collect();
        let start = Instant::now();
        self.stream.launch(self.kernel, self.grid, &args)?;
        self.stream.synchronize()?;
        Ok(milliseconds_since(start))
    }

    /// What the variable holds now, if it has a buffer.
    pub(super) fn download(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let found = self.bound.iter().find(|(argument, _)| argument.binding.name == name);
        let buffer = found.and_then(|(_, buffer)| buffer.as_ref());
        buffer.map(|buffer| self.stream.download(buffer)).transpose()
    }

    /// The median time of `count` launches, unless that is zero.
    pub(super) fn median_of(&self, count: u32) -> Result<Option<f64>> {
        let times = (0..count).map(|_| self.restore().and_then(|()| self.launch()));
        let mut times = times.collect::<Result<Vec<_>>>()?;
        times.sort_by(f64::total_cmp);
        let middle = |last: usize| times[last / 2].midpoint(times[last.div_ceil(2)]);
        Ok(times.len().checked_sub(1).map(middle))
    }

    /// A kernel that met its own results might do other work than the first time, or never end.
    fn restore(&self) -> Result<()> {
        for (argument, buffer) in &self.bound {
            if let Some(buffer) = buffer.as_ref().filter(|_| argument.binding.is_written) {
                self.stream.write(&argument.contents.bytes, buffer)?;
            }
        }
        self.stream.synchronize()
    }
}
