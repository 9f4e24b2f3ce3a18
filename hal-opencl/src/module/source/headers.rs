//! The files that a source includes, kept so that a later load can tell whether they have changed.

use std::collections::BTreeMap;
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use hal_core::{Error, ErrorKind, Result};

use super::limits::MAX_BYTES;

#[derive(Default)]
pub(crate) struct Headers {
    /// Those that the build options name.
    folders: Vec<PathBuf>,
    /// Each place that was searched, and the digest of the file there if it had one.
    searched: BTreeMap<PathBuf, Option<u64>>,
    /// The compiler may read a file that is not among these.
    pub(super) is_incomplete: bool,
}

impl Headers {
    pub(super) fn in_folders(folders: &[PathBuf]) -> Self {
        Self { folders: folders.to_vec(), ..Self::default() }
    }

    /// Looks for `name` in the including file's `folder`, in the working directory and in the
    /// options' folders, as the drivers do. It gives the file's path, with its bytes unless it was
    /// found there before.
    pub(super) fn include(
        &mut self,
        folder: Option<&Path>,
        name: &str,
    ) -> Result<Option<(PathBuf, Option<Vec<u8>>)>> {
        let named = self.folders.iter().map(PathBuf::as_path);
        for path in folder.into_iter().chain([Path::new("")]).chain(named).map(|it| it.join(name)) {
            match self.searched.get(&path) {
                Some(Some(_)) => return Ok(Some((path, None))),
                Some(None) => continue,
                None => {}
            }
            let bytes = read(&path).map_err(|error| {
                let message = format!("the header {path:?} cannot be read: {error}");
                Error::new(ErrorKind::Compile, message.clone()).with_log(message)
            })?;
            self.searched.insert(path.clone(), bytes.as_ref().map(digest));
            if bytes.is_some() {
                return Ok(Some((path, bytes)));
            }
        }
        self.is_incomplete = true;
        Ok(None)
    }

    /// Whether a build now would read the same text.
    pub(crate) fn are_unchanged(&self) -> bool {
        let is_same = |(path, before): (&PathBuf, &Option<u64>)| {
            read(path).is_ok_and(|now| now.as_ref().map(digest) == *before)
        };
        !self.is_incomplete && self.searched.iter().all(is_same)
    }

    /// A line to end the source with, for drivers whose own cache looks only at the source's text.
    pub(crate) fn stamp(&self) -> String {
        if self.searched.is_empty() {
            return String::new();
        }
        format!("\n// headers {:016x}\n", digest(&self.searched))
    }
}

fn digest(value: &impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// The file's bytes, cut off just past the limit, or `None` if the compiler would look further.
fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match std::fs::metadata(path) {
        Ok(found) if found.is_file() => {
            let mut bytes = Vec::new();
            File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
            Ok(Some(bytes))
        }
        // A pipe or a device could keep the compiler reading for ever.
        Ok(found) if !found.is_dir() => Err(io::Error::other("it is not a regular file")),
        _ => Ok(None),
    }
}
