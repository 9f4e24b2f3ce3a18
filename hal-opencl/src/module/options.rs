//! A module's build options, sorted into what the survey and the driver need.
//!
//! A `-D` becomes a line of the source, so that the survey expands the very macro that the driver
//! does, whatever the driver's rules for quotes are. The other options go to the driver.

use std::ffi::{CStr, CString};
use std::path::PathBuf;

use hal_core::{Error, ErrorKind, Result};

/// What every build gets, since a kernel's parameters are compared with its signature.
pub(super) const ALWAYS: &CStr = c"-cl-kernel-arg-info";
const MAX_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Options {
    /// A `#define` line for each `-D`.
    pub(super) definitions: String,
    /// The folder of each `-I`.
    pub(super) folders: Vec<PathBuf>,
    pub(super) for_driver: CString,
}

impl Options {
    pub(super) fn parse(text: &str) -> Result<Self> {
        if text.len() > MAX_BYTES {
            let what = "the number of bytes in the build options";
            return Err(Error::too_large(what, text.len() as u64, MAX_BYTES as u64));
        }
        let (mut options, mut words) = (Self::default(), split(text)?.into_iter());
        let mut passed = vec![ALWAYS.to_string_lossy().into_owned()];
        while let Some(word) = words.next() {
            let mut operand = |joined: &str| {
                let operand = if joined.is_empty() { words.next() } else { Some(joined.into()) };
                let operand = operand.filter(|operand| !operand.is_empty());
                operand.ok_or_else(|| refusal(format!("`{word}` needs something after it")))
            };
            let option = if let Some(joined) = word.strip_prefix("-D") {
                options.definitions += &definition(&operand(joined)?)?;
                continue;
            } else if let Some(joined) = word.strip_prefix("-I") {
                let folder = operand(joined)?;
                options.folders.push(PathBuf::from(&folder));
                include(&folder)?
            } else if is_flag(&word) {
                word
            } else {
                return Err(refusal(format!(
                    "{word:?} is none of `-D`, `-I`, `-w`, `-Werror`, `-g` and `-cl-…`"
                )));
            };
            if !passed.contains(&option) {
                passed.push(option);
            }
        }
        options.for_driver =
            CString::new(passed.join(" ")).map_err(|it| refusal(it.to_string()))?;
        Ok(options)
    }
}

fn refusal(log: String) -> Error {
    Error::new(ErrorKind::Compile, "the build options are not valid").with_log(log)
}

/// The words of `text`. Double quotes keep spaces within one, and `\"` is a quote that stays.
fn split(text: &str) -> Result<Vec<String>> {
    let (mut words, mut word, mut is_quoted) = (Vec::new(), None::<String>, false);
    let mut rest = text.trim_start_matches('\u{feff}').chars().peekable();
    while let Some(next) = rest.next() {
        match next {
            '"' => {
                is_quoted = !is_quoted;
                word.get_or_insert_default();
            }
            '\\' if rest.next_if_eq(&'"').is_some() => word.get_or_insert_default().push('"'),
            _ if next.is_whitespace() && !is_quoted => words.extend(word.take()),
            _ if next.is_control() => return Err(refusal(format!("an option holds {next:?}"))),
            _ => word.get_or_insert_default().push(next),
        }
    }
    if is_quoted {
        return Err(refusal("a quote is not closed".into()));
    }
    words.extend(word);
    Ok(words)
}

/// Others, such as `-include`, could have the driver read text that the survey has not seen.
fn is_flag(word: &str) -> bool {
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "-_=.".contains(c));
    // A driver may quote an unknown one into a buffer of fixed size.
    let is_short = word.len() <= 100;
    matches!(word, "-w" | "-Werror" | "-g") || (word.starts_with("-cl-") && is_plain && is_short)
}

fn definition(operand: &str) -> Result<String> {
    let (head, value) = operand.split_once('=').unwrap_or((operand, "1"));
    let name = head.split('(').next().unwrap_or_default();
    let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_name || name.starts_with("hal_") || name.starts_with("HAL_") {
        return Err(refusal(format!("`-D` cannot define {name:?}")));
    }
    let has_open_comment = operand.rsplit_once("/*").is_some_and(|(_, rest)| !rest.contains("*/"));
    if has_open_comment || operand.trim_end().ends_with('\\') {
        return Err(refusal(format!("the definition of `{name}` would run on into the source")));
    }
    Ok(format!("#define {head} {value}\n"))
}

fn include(folder: &str) -> Result<String> {
    // Drivers disagree about quotes, and PoCL 3.1 finds no folder that is within them.
    if folder.contains(|c: char| c == '"' || c.is_whitespace()) {
        return Err(refusal(format!(
            "the path {folder:?} has a space or a quote, which not every driver can take; \
             use a relative path or a link"
        )));
    }
    Ok(format!("-I {folder}"))
}
