//! A module's text, and its way through naga's parser and validator.

use std::ops::Range;

use hal_core::{Error, Result};
use naga::front::wgsl::{ParseError, parse_str};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{Module, Span};

use super::form::Form;
use super::limits::SOURCE_BYTES;
use super::measure::{Excess, measure};
use super::outline::Outline;
use super::problem::{Checked, Problem};
use super::repair::{Edits, Repairs, hide_constant_lets, with_flat_groups};
use super::tokens::tokens;

/// The source as the user knows it.
pub(super) struct File {
    pub(super) name: String,
    /// The text without a byte order mark.
    pub(super) text: String,
    /// Where that starts in the text that naga sees.
    start: usize,
}

impl File {
    /// Where these bytes of the text that naga sees are in the file, unless they are ours.
    pub(super) fn place(&self, bytes: Range<usize>) -> Option<Range<usize>> {
        let start =
            bytes.start.checked_sub(self.start).filter(|&start| start <= self.text.len())?;
        Some(start..self.text.len().min(start + bytes.len()))
    }

    /// The error for a problem whose labels lie in the whole of the text that naga sees.
    pub(super) fn show(&self, problem: Problem) -> Error {
        problem.placed(|bytes| self.place(bytes), None).show(&self.name, &self.text)
    }
}

/// The text of a valid module.
pub(super) struct Source {
    pub(super) file: File,
    pub(super) form: Form,
    /// What naga sees: our directives, the user's text with some parts blank, and our declarations.
    pub(super) text: String,
    pub(super) outline: Outline,
    pub(super) repairs: Repairs,
}

impl Source {
    /// Parses and validates `written`, with `declarations` of our own. The IR can be too deep to
    /// drop on an ordinary thread.
    pub(super) fn new(
        name: &str,
        form: Form,
        written: &str,
        declarations: &str,
    ) -> Result<(Self, Module, ModuleInfo)> {
        let written = written.strip_prefix('\u{feff}').unwrap_or(written);
        let mut file = File { name: name.to_owned(), text: written.to_owned(), start: 0 };
        SOURCE_BYTES.check(written.len() as u64).map_err(|error| file.show(error.into()))?;
        // WGSL takes declarations in any order, so ours go last.
        let mut text = format!("{written}{declarations}");
        let all = tokens(&text);
        let mut outline = Outline::new(&all);
        measure(&all, &outline).map_err(|Excess { error, offset }| {
            let end = text.ceil_char_boundary(offset + 1);
            file.show(Problem::at(error, Span::from(offset..end)))
        })?;
        let (mut repairs, Edits { blanks, directives, declarations }) =
            Repairs::new(form, &text, &all, &outline);
        for range in blanks {
            text.replace_range(range.clone(), &" ".repeat(range.len()));
        }
        if !directives.is_empty() || !declarations.is_empty() {
            (text, file.start) = (format!("{directives}{text}{declarations}"), directives.len());
            outline = Outline::new(&tokens(&text));
        }
        let mut module = parse_str(&text).map_err(|error| {
            file.show(blame_user(error, &text[..file.start + written.len()]).into())
        })?;
        repairs.learn(&module);
        repairs.apply(&mut module).map_err(|problem| file.show(problem))?;
        let mut info = validate(&mut module, form);
        if info.is_err() && hide_constant_lets(&mut module) {
            (info, repairs.hides_lets) = (validate(&mut module, form), true);
        }
        let info = info.map_err(|problem| file.show(problem))?;
        Ok((Self { file, form, text, outline, repairs }, module, info))
    }

    /// Where a top-level name is declared.
    pub(super) fn place_of(&self, name: &str) -> Option<Range<usize>> {
        Some(self.outline.find(name)?.name.clone())
    }
}

/// Source that breaks off runs into our declarations. Alone, it is blamed where it ends.
fn blame_user(error: ParseError, own_text: &str) -> ParseError {
    let is_ours = |span: Span| span.to_range().is_some_and(|bytes| bytes.start > own_text.len());
    let is_cut_short = error.labels().len() == 1 && error.labels().all(|(span, _)| is_ours(span));
    match is_cut_short.then(|| parse_str(own_text)) {
        Some(Err(alone)) => alone,
        _ => error,
    }
}

/// Validates a module for a device that has everything. The dialect needs no bindings.
pub(super) fn validate(module: &mut Module, form: Form) -> Checked<ModuleInfo> {
    let mut flags = ValidationFlags::all();
    flags.set(ValidationFlags::BINDINGS, form == Form::Standard);
    Ok(with_flat_groups(module, |it| Validator::new(flags, Capabilities::all()).validate(it))?)
}
