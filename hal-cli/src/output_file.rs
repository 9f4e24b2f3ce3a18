//! A file that the command writes after a long run.
//!
//! The path is checked before the run, and nothing at it changes until the whole content is ready.
//! A regular file is then replaced by renaming a finished copy over it, so an interruption or a
//! full disk leaves the old content in place.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::output;

pub(crate) struct OutputFile {
    /// As the user gave it.
    path: PathBuf,
    target: Target,
}

enum Target {
    /// A regular file or none yet, with symbolic links followed.
    Regular(PathBuf),
    /// A device, a pipe, or a name for an open descriptor such as `/dev/stdout`.
    Stream(File),
}

impl OutputFile {
    /// Fails if the file cannot be written, and changes nothing.
    pub(crate) fn check(path: &Path) -> Result<Self> {
        let target = Target::check(path).with_context(|| format!("creating {}", path.display()))?;
        Ok(Self { path: path.to_owned(), target })
    }

    /// The regular file that writing would replace.
    pub(crate) fn replaced(&self) -> Option<&Path> {
        match &self.target {
            Target::Regular(path) => Some(path),
            Target::Stream(_) => None,
        }
    }

    pub(crate) fn write(self, content: &[u8]) -> Result<()> {
        let written = match self.target {
            Target::Regular(path) => replace(&path, content),
            Target::Stream(mut file) => output::ignore_broken_pipe(file.write_all(content)),
        };
        written.with_context(|| format!("writing {}", self.path.display()))
    }
}

impl Target {
    fn check(path: &Path) -> io::Result<Self> {
        // This also refuses a loop of links, before they are followed below.
        let metadata = match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            metadata => Some(metadata?),
        };
        match (follow_links(path)?, metadata) {
            (Some(path), None) => {
                File::create_new(&path)?;
                fs::remove_file(&path).map(|()| Self::Regular(path))
            }
            (Some(path), Some(metadata)) if metadata.is_file() => {
                OpenOptions::new().write(true).open(&path).map(|_| Self::Regular(path))
            }
            // Appending keeps what the command has printed, if its output goes to the same file.
            _ => OpenOptions::new().append(true).open(path).map(Self::Stream),
        }
    }
}

/// Where the path's links end, even if nothing is there, or `None` if it names an open descriptor.
fn follow_links(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = std::path::absolute(path)?;
    loop {
        let folder = path.parent().unwrap_or(&path).canonicalize()?;
        if folder.starts_with("/proc") || folder == Path::new("/dev/fd") {
            return Ok(None);
        }
        if !path.is_symlink() {
            return Ok(Some(path));
        }
        path = folder.join(path.read_link()?);
    }
}

fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let rename = || {
        // Created as any other file is, so that a new one gets the usual permissions.
        let folder = path.parent().unwrap_or(path);
        let mut new = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
        if let Ok(old) = fs::metadata(path) {
            // Some file systems have no permissions.
            let _ = new.as_file().set_permissions(old.permissions());
        }
        new.write_all(content)?;
        new.as_file().sync_all()?;
        new.persist(path).map(drop).map_err(|failure| failure.error)
    };
    // A file can be writable and yet not replaceable: its folder is closed to the user, or it is
    // mounted into a container by itself.
    use ErrorKind::{PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    rename().or_else(|error: io::Error| match error.kind() {
        PermissionDenied | ReadOnlyFilesystem | ResourceBusy => fs::write(path, content),
        _ => Err(error),
    })
}
