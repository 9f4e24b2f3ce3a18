//! A child process that takes one side's turns.
//!
//! The parent writes a shader's name on a line, and the child answers with a line of JSON once it
//! has run that shader and checked the result. It keeps the last shader ready for its next turn.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::Side;
use crate::measure::{Outcome, Trial};
use crate::shaders;

#[derive(Serialize, Deserialize)]
pub(super) struct Answer {
    pub(super) nanoseconds: Outcome<f64>,
    pub(super) driver: Option<String>,
}

/// The child's whole life.
pub fn serve(side: Side) -> Result<()> {
    let (driver, mut ready) = (side.driver(), None::<(String, Trial)>);
    for name in std::io::stdin().lines() {
        let name = name?;
        ready.take_if(|(last, _)| *last != name);
        let mut turn = || {
            let shader = shaders::named(&name).with_context(|| format!("no shader {name:?}"))?;
            match &mut ready {
                Some((_, trial)) => trial(),
                None => ready.insert((name.clone(), side.trial(shader)?)).1(),
            }
        };
        let answer = Answer { nanoseconds: turn().into(), driver: driver.clone() };
        // A driver may have left a line of its own unfinished.
        writeln!(std::io::stdout(), "\n{}", serde_json::to_string(&answer)?)?;
    }
    Ok(())
}

pub(super) struct Worker {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Worker {
    pub(super) fn start(side: Side, intel_vendors: &Path) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(format!("--worker={side}")).stdin(Stdio::piped()).stdout(Stdio::piped());
        side.configure(&mut command, intel_vendors);
        let mut child = command.spawn().context("starting a process")?;
        let answers = BufReader::new(child.stdout.take().context("no pipe from the process")?);
        Ok(Self { child, answers })
    }

    /// An error means that the process has ended.
    pub(super) fn turn(&mut self, shader: &str) -> Result<Answer> {
        writeln!(self.child.stdin.as_ref().context("no pipe to the process")?, "{shader}")?;
        for line in (&mut self.answers).split(b'\n') {
            if let Ok(answer) = serde_json::from_slice(&line?) {
                return Ok(answer);
            }
        }
        bail!("the process ended with {}", self.child.wait()?)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // Waiting closes the child's input, which ends it.
        let _ = self.child.wait();
    }
}
