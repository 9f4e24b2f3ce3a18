//! Checks that say what was expected and what was found.

use std::fmt::{self, Debug, Display};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use hal_core::{Error, ErrorKind, Pod, bytemuck};

/// The reason why a case cannot run here.
#[derive(Debug)]
pub(crate) struct Skip(String);

impl Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Skip {}

pub(crate) fn skip<T>(reason: impl Display) -> Result<T> {
    Err(Skip(reason.to_string()).into())
}

pub(crate) fn expect_eq<T: PartialEq + Debug>(
    what: impl Display,
    expected: T,
    found: T,
) -> Result<()> {
    ensure!(expected == found, "{what}: expected {expected:?}, found {found:?}");
    Ok(())
}

/// Compares bit for bit, and names the first element that differs.
pub(crate) fn expect_same<T: Pod + Debug>(
    what: impl Display,
    expected: &[T],
    found: &[T],
) -> Result<()> {
    if bytemuck::cast_slice::<T, u8>(expected) == bytemuck::cast_slice::<T, u8>(found) {
        return Ok(());
    }
    let differs = |(a, b): (&T, &T)| bytemuck::bytes_of(a) != bytemuck::bytes_of(b);
    match expected.iter().zip(found).position(differs) {
        Some(at) => {
            bail!("{what}, element {at}: expected {:?}, found {:?}", expected[at], found[at])
        }
        None => bail!("{what}: expected {} elements, found {}", expected.len(), found.len()),
    }
}

/// Gives the error, for further checks.
pub(crate) fn expect_error<T>(
    what: impl Display,
    kind: ErrorKind,
    result: hal_core::Result<T>,
) -> Result<Error> {
    match result {
        Err(error) if error.kind() == kind => Ok(error),
        Err(error) => bail!("{what}: expected the error `{kind}`, found `{error}`"),
        Ok(_) => bail!("{what}: expected the error `{kind}`, found success"),
    }
}

/// Whether the error says that the driver has no room for another object.
pub(crate) fn is_shortage(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Exhausted | ErrorKind::OutOfMemory)
}

/// Checks what a worker brings about in its own time, such as a release.
pub(crate) fn eventually<T: PartialEq + Debug>(
    what: &str,
    expected: &T,
    look: impl Fn() -> T,
) -> Result<()> {
    const PATIENCE: Duration = Duration::from_secs(20);
    let start = Instant::now();
    while look() != *expected && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_micros(200));
    }
    expect_eq(what, expected, &look())
}
