//! Errors that know their place in the source, and how they are shown.

use std::fmt::Display;
use std::ops::Range;

use codespan_reporting::diagnostic::{Diagnostic, Label};
use codespan_reporting::files::SimpleFile;
use codespan_reporting::term::{Config, emit_into_string};
use hal_core::{Error, ErrorKind};
use naga::front::wgsl::ParseError;
use naga::valid::ValidationError;
use naga::{Span, WithSpan};

/// A longer line is not shown, since nobody could find the underlined part.
const LONGEST_LINE: usize = 1000;

/// An error whose log is so far only the reason, in one sentence.
pub(super) struct Problem {
    error: Error,
    /// The bytes to underline in the text that naga parsed, each with a remark. The first is the
    /// main one.
    labels: Vec<(Range<usize>, String)>,
    notes: Vec<String>,
}

/// The result of a step of the front end.
pub(super) type Checked<T> = Result<T, Problem>;

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self { error, labels: Vec::new(), notes: Vec::new() }
    }
}

impl From<ParseError> for Problem {
    fn from(error: ParseError) -> Self {
        let notes = error.notes().map(str::to_owned).collect();
        let problem = Self { notes, ..invalid(error.message()).into() };
        error.labels().fold(problem, |problem, (span, remark)| problem.remark(span, remark))
    }
}

/// naga goes from the function to the expression, and a reader wants the most exact part first.
impl From<Box<WithSpan<ValidationError>>> for Problem {
    fn from(error: Box<WithSpan<ValidationError>>) -> Self {
        let outermost: &dyn std::error::Error = error.as_inner();
        let causes = std::iter::successors(Some(outermost), |cause| cause.source());
        let mut notes: Vec<_> = causes.map(ToString::to_string).collect();
        let reason = notes.pop().unwrap_or_default();
        let mut problem = Self { notes, ..invalid(reason).into() };
        let is_in_function = matches!(error.as_inner(), ValidationError::Function { .. });
        let whole_function = usize::from(is_in_function && error.spans().len() > 1);
        for (span, remark) in error.spans().skip(whole_function) {
            problem = problem.remark(*span, if remark.starts_with("naga::") { "" } else { remark });
        }
        problem
    }
}

impl Problem {
    pub(super) fn at(error: Error, span: Span) -> Self {
        Self::from(error).remark(span, "")
    }

    pub(super) fn remark(mut self, span: Span, remark: &str) -> Self {
        self.labels.extend(span.to_range().map(|bytes| (bytes, remark.to_owned())));
        self
    }

    /// Moves the labels to the user's text. One that `place` cannot find there is left out, and
    /// `otherwise` is underlined if none remains.
    pub(super) fn placed(
        mut self,
        place: impl Fn(Range<usize>) -> Option<Range<usize>>,
        otherwise: Option<Range<usize>>,
    ) -> Self {
        let labels = self.labels.into_iter();
        self.labels = labels.filter_map(|(bytes, remark)| Some((place(bytes)?, remark))).collect();
        if self.labels.is_empty() {
            self.labels.extend(otherwise.map(|bytes| (bytes, String::new())));
        }
        self
    }

    /// The error, with a log that shows the labels in `text`.
    pub(super) fn show(self, file: &str, text: &str) -> Error {
        let Self { error, labels, notes } = self;
        let reason = error.log().unwrap_or(error.message()).to_owned();
        let Some((first, _)) = labels.first() else {
            return error.with_log(format!("{file}: {reason}"));
        };
        let (line, column) = line_and_column(text, first.start);
        let brief = format!("{file}:{line}:{column}: {reason}");
        if labels.iter().any(|(bytes, _)| longest_line(text, bytes) > LONGEST_LINE) {
            return error.with_log(brief);
        }
        let labels = labels.into_iter().enumerate().map(|(index, (bytes, remark))| {
            let label = if index == 0 { Label::primary } else { Label::secondary };
            label((), bytes).with_message(remark)
        });
        let diagnostic =
            Diagnostic::error().with_message(reason).with_labels_iter(labels).with_notes(notes);
        // A terminal would obey these. Each is one byte, like the space that replaces it.
        let is_control = |it: char| it.is_ascii_control() && !matches!(it, '\n' | '\t');
        let file = SimpleFile::new(file, text.replace(is_control, " "));
        match emit_into_string(&Config::default(), &file, &diagnostic) {
            Ok(log) => error.with_log(log.trim_end()),
            Err(_) => error.with_log(brief),
        }
    }
}

/// Both count from 1.
pub(super) fn line_and_column(text: &str, offset: usize) -> (usize, usize) {
    let before = &text[..text.floor_char_boundary(offset)];
    let line_start = before.rfind('\n').map_or(0, |at| at + 1);
    (1 + before.matches('\n').count(), 1 + before[line_start..].chars().count())
}

/// The length of the longest line that `bytes` touch.
fn longest_line(text: &str, bytes: &Range<usize>) -> usize {
    let (mut start, mut longest) = (0, 0);
    for line in text.split_inclusive('\n') {
        if start <= bytes.end && bytes.start <= start + line.len() {
            longest = longest.max(line.len());
        }
        start += line.len();
    }
    longest
}

pub(super) fn invalid(reason: impl Display) -> Error {
    Error::new(ErrorKind::Compile, "the WGSL is not valid").with_log(reason.to_string())
}

/// Valid WGSL that breaks the convention or its signature.
pub(super) fn mismatch(reason: impl Display) -> Error {
    Error::new(ErrorKind::Compile, "the WGSL does not match its constants, signature or convention")
        .with_log(reason.to_string())
}

/// WGSL that naga accepts, and that no device runs as a kernel.
pub(super) fn not_available(reason: impl Display) -> Error {
    Error::new(ErrorKind::Compile, "the WGSL cannot run as a kernel").with_log(reason.to_string())
}
