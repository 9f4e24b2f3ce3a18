//! A WGSL file, as `hal check` and `hal run` both take it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use hal_runtime::host::Host;
use hal_runtime::{Constant, Error, ErrorKind, Format, ModuleSource};
use hal_wgsl::front::{EntryInfo, Shader};

use crate::number::Number;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Options {
    /// A compute shader in standard WGSL.
    file: PathBuf,
    /// The entry point, in a file that has several.
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,
    /// Set an override, by its name or by the number in its `@id`.
    #[arg(long = "constant", value_name = "NAME=VALUE", value_parser = assignment)]
    constants: Vec<(String, String)>,
}

/// Splits `NAME=VALUE`.
pub(crate) fn assignment(text: &str) -> Result<(String, String)> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() && !value.is_empty() => {
            Ok((name.to_owned(), value.to_owned()))
        }
        _ => bail!("write it as NAME=VALUE"),
    }
}

/// A shader that did not build or run, though the command was used correctly.
#[derive(Debug)]
pub(crate) struct Failure(pub(crate) Error);

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Failure {}

pub(crate) struct ShaderFile {
    pub(crate) name: String,
    text: String,
    /// The entry point that `--entry` names, or all of them. There is at least one.
    pub(crate) entries: Vec<EntryInfo>,
    /// By the name of the override.
    pub(crate) constants: BTreeMap<String, Constant>,
}

impl ShaderFile {
    pub(crate) fn read(options: &Options) -> Result<Self> {
        let name = options.file.display().to_string();
        let text = crate::text::read(&options.file)?;
        let entries = hal_wgsl::front::describe(&name, &text).map_err(Failure)?;
        if entries.is_empty() {
            let reason = format!("{name} has no `@compute` entry point");
            bail!(Failure(Error::new(ErrorKind::NotFound, reason)));
        }
        let mut file = Self { name, text, entries, constants: BTreeMap::new() };
        for (key, value) in &options.constants {
            file.set_constant(key, value).with_context(|| format!("constant `{key}`"))?;
        }
        if let Some(wanted) = &options.entry {
            let Self { name, entries, .. } = &mut file;
            let known = list(entries.iter().map(|entry| &entry.name));
            entries.retain(|entry| entry.name == *wanted);
            ensure!(!entries.is_empty(), "{name} has no entry point `{wanted}`; it has {known}");
        }
        Ok(file)
    }

    fn set_constant(&mut self, key: &str, value: &str) -> Result<()> {
        let overrides = || self.entries.iter().flat_map(|entry| &entry.overrides);
        let is_named = |id: u16| key.parse() == Ok(id);
        let number = Number::parse(value).with_context(|| format!("{value:?} is not a number"))?;
        let Some(found) = overrides().find(|it| it.name == key || it.id.is_some_and(is_named))
        else {
            // As in WebGPU, an override that no entry point uses may be set all the same.
            let source = ModuleSource::new(&self.name, []).standard_wgsl(&self.text);
            let known = list(overrides().map(|it| &it.name));
            let is_declared = parse(&source.constant(key, 1u32)).is_ok();
            ensure!(is_declared, "it names no override; the shader uses {known}");
            return Ok(());
        };
        let earlier = self.constants.insert(found.name.clone(), number.to_constant(found.scalar)?);
        ensure!(earlier.is_none(), "it is given twice");
        Ok(())
    }

    /// A module with this one kernel, so that the others are not compiled and cannot fail it.
    pub(crate) fn source(&self, entry: &EntryInfo) -> hal_runtime::Result<ModuleSource> {
        entry.refusal.clone().map_or(Ok(()), Err)?;
        let whole = hal_wgsl::module(&self.name, &self.text)?;
        let own = whole.signatures().iter().filter(|signature| signature.name() == entry.name);
        let source = ModuleSource::new(&self.name, own.cloned()).standard_wgsl(&self.text);
        let constants = self.constants.iter();
        Ok(constants
            .fold(source.fallback(Host), |source, (name, value)| source.constant(name, *value)))
    }
}

/// Parses a module of standard WGSL with its constants.
pub(crate) fn parse(source: &ModuleSource) -> hal_runtime::Result<Shader> {
    Shader::new(source, source.code_in(Format::STANDARD_WGSL).expect("the module has WGSL"))
}

/// Names for a message, sorted and each once.
pub(crate) fn list<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let mut names: Vec<_> = names.map(|name| format!("`{name}`")).collect();
    names.sort();
    names.dedup();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}
