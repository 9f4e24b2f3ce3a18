//! The interface of the libraries, from rustdoc's JSON.
//!
//! The `public-api` crate renders each item. `names` then takes the private modules out of the
//! paths in that text, and `items` adds what the rendering leaves out. Each line starts with the
//! path of the exported item that it is about.

mod items;
mod names;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustdoc_types::{Crate, FORMAT_VERSION, Id, Item};
use serde::Deserialize;

use self::names::Names;
use crate::cargo::{self, Workspace};
use crate::snapshot::Interface;

const RUSTDOC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/rustdoc");

/// Warnings are left to the run of rustdoc that builds the manual.
const RUSTDOC_FLAGS: &str =
    "-Zunstable-options --output-format=json --document-hidden-items --cap-lints=allow";

pub(crate) fn list(workspace: &Workspace, released: &Interface) -> Result<Interface> {
    let (packages, files): (Vec<_>, Vec<_>) = (workspace.packages.iter())
        .filter_map(|package| {
            let file = format!("doc/{}.json", package.library()?);
            Some((package, workspace.target_directory.join(file)))
        })
        .unzip();
    // No file of an earlier run may pass for a current one.
    files.iter().filter(|file| file.exists()).try_for_each(fs::remove_file)?;
    cargo::output(
        Command::new("cargo")
            .args(["doc", "--workspace", "--lib", "--no-deps", "--all-features"])
            .env("RUSTDOC", RUSTDOC)
            .env("RUSTDOCFLAGS", RUSTDOC_FLAGS),
    )?;

    let read = |file| Library::read(file).with_context(|| format!("reading {file:?}"));
    let libraries = files.iter().map(AsRef::as_ref).map(read).collect::<Result<Vec<_>>>()?;
    let names = Names::new(&libraries, &subjects(released.lines()));
    let mut interface = Interface::default();
    for (package, library) in packages.iter().zip(&libraries) {
        let mut lines = items::describe(library, &names);
        lines.retain(|line| !package.is_internal(line));
        interface.extend(&package.name, package.public_dependencies(&lines));
        interface.extend(&package.name, lines);
    }
    Ok(interface)
}

/// The paths of the items that `lines` are about.
fn subjects<'a>(lines: impl Iterator<Item = &'a str>) -> HashSet<&'a str> {
    lines.filter_map(|line| Some(line.split_once(": ")?.0)).collect()
}

/// The names at the root of the crate `inner` that the crate `outer` lacks.
pub(crate) fn not_re_exported<'a>(
    lines: impl Iterator<Item = &'a str>,
    inner: &str,
    outer: &str,
) -> BTreeSet<&'a str> {
    let paths: HashSet<_> = (lines.filter_map(|line| line.split_once(": ")))
        .map(|(subject, text)| text.strip_prefix(items::ALIAS).unwrap_or(subject))
        .filter_map(|path| path.split_once("::"))
        .collect();
    let at_root = paths.iter().filter(|(library, name)| *library == inner && !name.contains("::"));
    at_root.map(|(_, name)| *name).filter(|name| !paths.contains(&(outer, name))).collect()
}

struct Library {
    json: Crate,
    /// The text that `public-api` gives for each item, by its parent and itself.
    rendered: HashMap<(Option<Id>, Id), String>,
}

impl Library {
    fn read(file: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format_version: u32,
        }

        let text = fs::read_to_string(file)?;
        let Header { format_version } = serde_json::from_str(&text)?;
        ensure!(
            format_version == FORMAT_VERSION,
            "rustdoc wrote format {format_version}, and this tool reads {FORMAT_VERSION}; \
             change the versions of public-api and rustdoc-types in interface/Cargo.toml"
        );
        // Blanket impls from other crates follow from the rest.
        let api = public_api::Builder::from_rustdoc_json(file)
            .omit_blanket_impls(true)
            .sorted(false)
            .build()?;
        let rendered = api.items().map(|item| ((item.parent_id(), item.id()), item.to_string()));
        Ok(Self { json: serde_json::from_str(&text)?, rendered: rendered.collect() })
    }

    /// The items of these `ids` that are public.
    fn items<'a>(&'a self, ids: &'a [Id]) -> impl Iterator<Item = &'a Item> {
        ids.iter().filter_map(|id| self.json.index.get(id))
    }

    /// Where an item of any crate is defined, which may be in a private module.
    fn definition(&self, id: Id) -> Option<String> {
        self.json.paths.get(&id).map(|summary| summary.path.join("::"))
    }
}
