//! The environment variables that turn a mode on.

/// Whether an environment variable is set to anything but nothing, `0` or `false`.
pub(crate) fn is_switched_on(variable: &str) -> bool {
    std::env::var_os(variable)
        .is_some_and(|value| !["", "0", "false"].iter().any(|off| value.eq_ignore_ascii_case(off)))
}
