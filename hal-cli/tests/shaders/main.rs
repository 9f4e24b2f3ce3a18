//! `hal check`, `hal run` and `hal profile`, run as a user runs them.

mod arguments;
mod check;
mod numpy;
mod profile;
mod run;

use std::fs;
use std::process::{Command, Output};

use bytemuck::Pod;
use tempfile::TempDir;

const SAXPY: &str = "
struct Params { count: u32, alpha: f32 }
@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage> x: array<f32>;
@group(1) @binding(0) var<storage, read_write> y: array<f32>;
@group(1) @binding(1) var<storage, read_write> spare: array<u32>;
@id(7) override WIDTH: u32 = 2;

@compute @workgroup_size(WIDTH)
fn saxpy(@builtin(global_invocation_id) id: vec3u) {
    if id.x < params.count { y[id.x] += params.alpha * x[id.x]; }
}";

/// A working directory that holds `shader.wgsl`.
struct Folder(TempDir);

impl Folder {
    fn with(shader: &str) -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("shader.wgsl", shader.as_bytes());
        folder
    }

    /// A shader that only runs `body`, on a variable `v`.
    fn with_variable(prelude: &str, ty: &str, body: &str) -> Self {
        Self::with(&format!(
            "{prelude}
             @group(0) @binding(0) var<storage, read_write> v: {ty};
             @compute @workgroup_size(1) fn main() {{ {body} }}"
        ))
    }

    fn write<T: Pod>(&self, name: &str, data: &[T]) {
        fs::write(self.0.path().join(name), bytemuck::cast_slice(data)).unwrap();
    }

    fn read<T: Pod>(&self, name: &str) -> Vec<T> {
        bytemuck::pod_collect_to_vec(&fs::read(self.0.path().join(name)).unwrap())
    }

    fn hal(&self, line: &str) -> Outcome {
        let mut hal = Command::new(env!("CARGO_BIN_EXE_hal"));
        hal.env("HAL_ACL_LIBRARY", acl_emulator::library_path().unwrap());
        hal.env_remove("HAL_CHECKED").current_dir(self.0.path()).args(line.split_whitespace());
        let Output { status, stdout, stderr } = hal.output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Outcome { status: status.code(), stdout, stderr }
    }

    /// Launches one group on the host.
    fn run(&self, options: &str) -> Outcome {
        self.hal(&format!("run shader.wgsl --device host --groups 1 {options}"))
    }
}

#[must_use]
#[derive(Debug)]
struct Outcome {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Outcome {
    #[track_caller]
    fn succeeds(self) -> String {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self.stdout
    }

    #[track_caller]
    fn fails(self, status: i32, words: &[&str]) {
        assert_eq!(self.status, Some(status), "{self:?}");
        for word in words {
            assert!(self.stderr.contains(word), "{word:?} is not in {}", self.stderr);
        }
    }
}
