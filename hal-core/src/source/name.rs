//! The names of kernels, parameters, constants and variables, which end up in generated source.

use std::collections::HashSet;

use crate::error::{Error, Result};

/// Whether every format accepts the name.
pub(super) fn is_identifier(name: &str) -> bool {
    name.is_ascii() && is_wgsl_identifier(name)
}

/// WGSL's names may be Unicode. Its parser has the exact rule, so this one only keeps out
/// whatever could end a name in generated source.
pub(super) fn is_wgsl_identifier(name: &str) -> bool {
    let is_part = |c: char| {
        c.is_ascii_alphanumeric()
            || c == '_'
            || !(c.is_ascii() || c.is_whitespace() || c.is_control())
    };
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(is_part)
}

/// WGSL can also name an override by its number.
pub(super) fn is_override_name(name: &str) -> bool {
    is_wgsl_identifier(name) || (name.parse::<u16>().is_ok() && !name.starts_with('+'))
}

pub(super) fn check_names<'a>(
    what: &str,
    mut names: impl Iterator<Item = &'a str>,
    is_allowed: fn(&str) -> bool,
) -> Result<()> {
    let mut seen = HashSet::new();
    match names.find(|name| !is_allowed(name) || !seen.insert(*name)) {
        Some(name) => Err(Error::invalid(format!("{what} {name:?} is repeated or no identifier"))),
        None => Ok(()),
    }
}
