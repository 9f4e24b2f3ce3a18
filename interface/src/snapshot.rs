//! The committed lines, and how they are compared with the current ones.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use anyhow::{Context, Result, bail};

/// Lines of text by topic. A topic is a crate, or another part of the interface, and has one file.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Interface(BTreeMap<String, BTreeSet<String>>);

impl Interface {
    pub(crate) fn extend(&mut self, topic: &str, lines: impl IntoIterator<Item = String>) {
        for line in lines {
            self.0.entry(topic.to_owned()).or_default().insert(line);
        }
    }

    pub(crate) fn lines(&self) -> impl Iterator<Item = &str> {
        self.0.values().flatten().map(String::as_str)
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn without(&self, other: &Self) -> Self {
        let mut rest = Self::default();
        for (topic, lines) in &self.0 {
            let is_new = |line: &&String| other.0.get(topic).is_none_or(|set| !set.contains(*line));
            rest.extend(topic, lines.iter().filter(is_new).cloned());
        }
        rest
    }

    fn read(folder: &Path) -> Result<Self> {
        let mut interface = Self::default();
        for file in files(folder)? {
            let topic = file.file_stem().unwrap_or_default().to_string_lossy();
            let text = fs::read_to_string(&file).with_context(|| file.display().to_string())?;
            interface.extend(&topic, text.lines().map(String::from));
        }
        Ok(interface)
    }

    fn write(&self, folder: &Path) -> Result<()> {
        files(folder)?.iter().try_for_each(fs::remove_file)?;
        fs::create_dir_all(folder)?;
        for (topic, lines) in &self.0 {
            let text: String = lines.iter().flat_map(|line| [line, "\n"]).collect();
            fs::write(folder.join(format!("{topic}.txt")), text)?;
        }
        Ok(())
    }
}

impl fmt::Display for Interface {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (topic, lines) in &self.0 {
            write!(f, "\n  {topic}")?;
            lines.iter().try_for_each(|line| write!(f, "\n    {line}"))?;
        }
        Ok(())
    }
}

/// Git keeps no empty folder, so a missing one has no files.
fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    if !folder.exists() {
        return Ok(Vec::new());
    }
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

/// The lines of the last release, and apart from them the lines that were added since.
pub(crate) struct Snapshot {
    folder: PathBuf,
    released: Interface,
    added: Interface,
}

impl Snapshot {
    pub(crate) fn read(folder: &Path) -> Result<Self> {
        Ok(Self {
            folder: folder.to_owned(),
            released: Interface::read(&folder.join("released"))?,
            added: Interface::read(&folder.join("added"))?,
        })
    }

    pub(crate) fn released(&self) -> &Interface {
        &self.released
    }

    /// A paragraph for each way in which `current` differs from the snapshot.
    pub(crate) fn problems(&self, current: &Interface) -> Vec<String> {
        let differences = [
            (
                "These released lines are gone or changed. Restore them",
                self.released.without(current),
            ),
            (
                "These lines are new. Record them with `.ci/interface update`",
                current.without(&self.released).without(&self.added),
            ),
            (
                "These additions are gone or changed. Drop them with `.ci/interface update`",
                self.added.without(current),
            ),
        ];
        let found = differences.iter().filter(|(_, lines)| !lines.is_empty());
        found.map(|(heading, lines)| format!("{heading}:{lines}")).collect()
    }

    /// Records what `current` adds to the release. It never writes to the released lines.
    pub(crate) fn update(&self, current: &Interface) -> Result<()> {
        self.refuse_breaks(current)?;
        current.without(&self.released).write(&self.folder.join("added"))
    }

    /// Makes `current` the release, which it must contain.
    pub(crate) fn release(&self, current: &Interface) -> Result<()> {
        self.refuse_breaks(current)?;
        current.write(&self.folder.join("released"))?;
        Interface::default().write(&self.folder.join("added"))
    }

    fn refuse_breaks(&self, current: &Interface) -> Result<()> {
        if self.released.without(current).is_empty() {
            return Ok(());
        }
        bail!(
            "the release is broken, so nothing was written\n\n{}",
            self.problems(current).join("\n\n")
        )
    }
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    fn interface(lines: &[&str]) -> Interface {
        let mut interface = Interface::default();
        for (topic, line) in lines.iter().map(|line| line.split_once('/').unwrap()) {
            interface.extend(topic, [line.to_owned()]);
        }
        interface
    }

    fn read(folder: &TempDir) -> Snapshot {
        Snapshot::read(folder.path()).unwrap()
    }

    /// The lines `a/old` and `b/old` are released, and `a/new` is added.
    fn example() -> TempDir {
        let folder = TempDir::new().unwrap();
        read(&folder).release(&interface(&["a/old", "b/old"])).unwrap();
        read(&folder).update(&interface(&["a/old", "b/old", "a/new"])).unwrap();
        folder
    }

    #[test]
    fn each_difference_is_reported() {
        let snapshot = read(&example());
        assert!(snapshot.problems(&interface(&["a/old", "b/old", "a/new"])).is_empty());
        for (current, heading, lines) in [
            (&["a/old", "a/new"][..], "These released", ":\n  b\n    old"),
            (&["a/old", "b/old", "a/new", "c/old"], "These lines are new", ":\n  c\n    old"),
            (&["a/old", "b/old"], "These additions", ":\n  a\n    new"),
        ] {
            let [problem] = &snapshot.problems(&interface(current))[..] else {
                panic!("{heading}")
            };
            assert!(problem.starts_with(heading) && problem.ends_with(lines), "{problem}");
        }
    }

    #[test]
    fn no_command_drops_a_released_line() {
        let (folder, broken) = (example(), interface(&["a/changed", "b/old"]));
        assert!(read(&folder).update(&broken).is_err());
        assert!(read(&folder).release(&broken).is_err());
        assert_eq!(read(&folder).released, interface(&["a/old", "b/old"]));
        assert_eq!(read(&folder).added, interface(&["a/new"]));
    }

    #[test]
    fn an_addition_can_be_withdrawn_until_it_is_released() {
        let folder = example();
        let (old, new) = (interface(&["a/old", "b/old"]), interface(&["a/old", "b/old", "c/new"]));
        read(&folder).update(&new).unwrap();
        assert_eq!(read(&folder).released, old);
        assert_eq!(read(&folder).added, interface(&["c/new"]));

        read(&folder).release(&new).unwrap();
        assert_eq!(read(&folder).released, new);
        assert!(read(&folder).added.is_empty());
        assert!(read(&folder).update(&old).is_err());
    }
}
