//! A module's text, and its way through naga's parser and validator.

use std::ops::Range;

use hal_core::{Error, Result};
use naga::front::wgsl::{ParseError, parse_str};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{Module, Span};

use super::extensions::hidden_directives;
use super::limits::SOURCE_BYTES;
use super::measure::{Excess, measure};
use super::outline::Outline;
use super::problem::{Checked, Problem};
use super::tokens::tokens;

/// The two forms of WGSL.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Standard,
    Dialect,
}

/// The text of a valid module.
pub(super) struct Source {
    pub(super) name: String,
    pub(super) form: Form,
    /// As the user wrote it, without a byte order mark.
    pub(super) written: String,
    /// What naga sees. Each byte of the user's keeps its offset, and our declarations follow.
    pub(super) text: String,
    pub(super) outline: Outline,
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
        let show = |problem| show(problem, name, written);
        SOURCE_BYTES.check(written.len() as u64).map_err(|error| show(error.into()))?;
        // WGSL takes declarations in any order, so ours go last and the user's lines stay put.
        let mut text = format!("{written}{declarations}");
        let tokens = tokens(&text);
        let outline = Outline::new(&tokens);
        measure(&tokens, &outline).map_err(|Excess { error, offset }| {
            let end = text.ceil_char_boundary(offset + 1);
            show(Problem::at(error, Span::from(offset..end)))
        })?;
        for range in hidden_directives(&tokens, &outline) {
            text.replace_range(range.clone(), &" ".repeat(range.len()));
        }
        let module = parse_str(&text)
            .map_err(|error| show(blame_user(error, &text[..written.len()]).into()))?;
        let module = prepare(module).map_err(show)?;
        let info = validate(&module, form).map_err(show)?;
        let source = Self { name: name.into(), form, written: written.into(), text, outline };
        Ok((source, module, info))
    }

    /// The error for a problem whose labels lie in the whole text.
    pub(super) fn show(&self, problem: Problem) -> Error {
        show(problem, &self.name, &self.written)
    }

    /// Where a top-level name is declared.
    pub(super) fn place_of(&self, name: &str) -> Option<Range<usize>> {
        let bytes = self.outline.find(name)?.name.clone();
        (bytes.end <= self.written.len()).then_some(bytes)
    }
}

fn show(problem: Problem, name: &str, written: &str) -> Error {
    let within = |bytes: Range<usize>| {
        (bytes.start <= written.len()).then(|| bytes.start..bytes.end.min(written.len()))
    };
    problem.placed(within, None).show(name, written)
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

/// Works around naga in a module that it has just parsed.
pub(super) fn prepare(mut module: Module) -> Checked<Module> {
    // A length such as `N / 4` is an override without a name, and naga panics if one of those comes
    // before a named one. No name in the source has a space.
    for (handle, length) in module.overrides.iter_mut() {
        length.name.get_or_insert_with(|| format!("length {}", handle.index()));
    }
    Ok(module)
}

/// Validates a module for a device that has everything. The dialect needs no bindings.
pub(super) fn validate(module: &Module, form: Form) -> Checked<ModuleInfo> {
    let mut flags = ValidationFlags::all();
    flags.set(ValidationFlags::BINDINGS, form == Form::Standard);
    Ok(Validator::new(flags, Capabilities::all()).validate(module)?)
}
