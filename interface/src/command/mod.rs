//! The interface of the `hal` command, as seen by running it.

mod flags;
mod json;

use std::env::consts::DLL_EXTENSION;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

pub(crate) use self::flags::flags;
pub(crate) use self::json::json_fields;
use crate::cargo::{self, Target};

pub(crate) struct Hal {
    program: PathBuf,
    emulator: PathBuf,
}

/// A message in which cargo names what it has built.
#[derive(Deserialize)]
struct Artifact {
    target: Target,
    filenames: Vec<PathBuf>,
    executable: Option<PathBuf>,
}

impl Hal {
    pub(crate) fn build() -> Result<Self> {
        // Examples bring in the development dependencies. The features are then the same as in
        // `cargo test --workspace`, whose build is reused.
        let messages = cargo::output(Command::new("cargo").args([
            "build",
            "--workspace",
            "--bin=hal",
            "--examples",
            "--message-format=json-render-diagnostics",
        ]))?;
        let artifacts = |name: &'static str| {
            let lines = messages.split(|byte| *byte == b'\n');
            let all = lines.filter_map(|line| serde_json::from_slice::<Artifact>(line).ok());
            all.filter(move |artifact| artifact.target.name == name)
        };
        let program = artifacts("hal").find_map(|artifact| artifact.executable);
        let emulator = artifacts("acl_emulator")
            .flat_map(|artifact| artifact.filenames)
            .find(|file| file.extension().is_some_and(|end| end == DLL_EXTENSION));
        Ok(Self {
            program: program.context("cargo built no `hal`")?,
            emulator: emulator.context("cargo built no emulator")?,
        })
    }

    /// Returns the standard output. The command sees only the host and the emulator, so that the
    /// result is the same whichever drivers the machine has.
    fn run(&self, args: &[&str], expected_status: i32) -> Result<String> {
        let drivers = ["HAL_OPENCL_LIBRARY", "VK_DRIVER_FILES", "VK_ICD_FILENAMES"];
        let output = Command::new(&self.program)
            .args(args)
            .env_clear()
            .envs(drivers.map(|name| (name, "/nonexistent")))
            .env("WGPU_BACKEND", "vulkan")
            .env("HAL_ACL_LIBRARY", &self.emulator)
            .output()?;
        ensure!(
            output.status.code() == Some(expected_status),
            "`hal {}` should end with status {expected_status}, and gave {}\n{}{}",
            args.join(" "),
            output.status,
            String::from_utf8_lossy(&output.stdout),
            String::from_utf8_lossy(&output.stderr),
        );
        Ok(String::from_utf8(output.stdout)?)
    }
}
