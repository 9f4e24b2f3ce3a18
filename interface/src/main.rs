//! Compares the project's public interface with that of its last release.
//!
//! The interface is listed as lines of text, each of which states one promise. The lines are worded
//! so that a compatible change only adds lines, while a breaking change removes or alters one. The
//! comparison is therefore a difference of sets. `.ci/interface` runs this program in the
//! repository's root.

mod cargo;
mod command;
mod library;
mod snapshot;
mod source;

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};

use crate::cargo::Workspace;
use crate::snapshot::{Interface, Snapshot};

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run() -> Result<()> {
    let (snapshot, workspace) = (Snapshot::read(Path::new("interface"))?, Workspace::read()?);
    match std::env::args().skip(1).collect::<Vec<_>>().join(" ").as_str() {
        "check" => check(&snapshot, &workspace),
        "update" => snapshot.update(&list(&snapshot, &workspace)?),
        "release" => snapshot.release(&list(&snapshot, &workspace)?),
        _ => bail!("usage: .ci/interface [check | update | release | test]"),
    }
}

fn check(snapshot: &Snapshot, workspace: &Workspace) -> Result<()> {
    let current = list(snapshot, workspace)?;
    let mut problems = snapshot.problems(&current);
    for name in library::not_re_exported(current.lines(), "hal_core", "hal_runtime") {
        problems.push(format!("hal-runtime must re-export `hal_core::{name}`."));
    }
    for package in &workspace.packages {
        for file in source::read(&package.source_folder())? {
            problems.extend(source::glob_exports(&file.tokens).iter().map(|module| {
                format!(
                    "{} re-exports from `{module}` by glob. Name each item.",
                    file.path.display()
                )
            }));
        }
    }
    ensure!(problems.is_empty(), "the interface check failed\n\n{}", problems.join("\n\n"));
    println!("The interface matches its snapshot.");
    Ok(())
}

/// The interface as the code has it now.
fn list(snapshot: &Snapshot, workspace: &Workspace) -> Result<Interface> {
    let mut interface = library::list(workspace, snapshot.released())?;
    let hal = command::Hal::build()?;
    interface.extend("command-flags", command::flags(&hal)?);
    interface.extend("command-json", command::json_fields(&hal)?);
    for package in &workspace.packages {
        interface.extend(&package.name, package.promises());
        interface
            .extend("environment", source::variables(&source::read(&package.source_folder())?)?);
    }
    Ok(interface)
}
