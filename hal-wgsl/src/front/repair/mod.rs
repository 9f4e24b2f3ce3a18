//! Standard WGSL that naga 31 refuses or misreads, and that can be put right around it.
//!
//! Each of these can go once naga handles its case, which `tests/front/repairs.rs` then still shows.

mod alignment;
mod extensions;
mod lets;
mod pointers;
mod subgroups;

use std::ops::Range;

use naga::Module;

use self::alignment::Attributes;
pub(super) use self::lets::{hide_constant_lets, picks_from_known_value};
pub(super) use self::pointers::remove_partial_pointers;
pub(super) use self::subgroups::{restore_group_size, set_group_size_aside, with_flat_groups};
use super::form::Form;
use super::outline::Outline;
use super::problem::Checked;
use super::tokens::Token;

/// What one source needs. It applies to the whole module, and again to each excerpt.
#[derive(Default)]
pub(super) struct Repairs {
    attributes: Attributes,
    /// naga has refused the module without [`hide_constant_lets`].
    pub(super) hides_lets: bool,
}

/// Changes to the text before naga sees it.
pub(super) struct Edits {
    /// Bytes to replace with spaces.
    pub(super) blanks: Vec<Range<usize>>,
    /// What comes before the user's text.
    pub(super) directives: String,
    /// What comes after it.
    pub(super) declarations: String,
}

impl Repairs {
    pub(super) fn new(
        form: Form,
        text: &str,
        tokens: &[Token],
        outline: &Outline,
    ) -> (Self, Edits) {
        let mut declarations = extensions::missing_functions(tokens, outline).to_owned();
        // The dialect was released with naga's layout.
        let attributes = match form {
            Form::Standard => Attributes::find(text, tokens, outline, &mut declarations),
            Form::Dialect => Attributes::default(),
        };
        let blanks = extensions::hidden_directives(tokens, outline);
        let directives = extensions::missing_directives(tokens);
        (Self { attributes, hides_lets: false }, Edits { blanks, directives, declarations })
    }

    /// Learns what only the whole module's IR tells.
    pub(super) fn learn(&mut self, whole: &Module) {
        self.attributes.evaluate(whole);
    }

    /// Repairs a module that naga has just parsed.
    pub(super) fn apply(&self, module: &mut Module) -> Checked<()> {
        // A length such as `N / 4` is an override without a name, and naga panics if one of those
        // comes before a named one. No name in the source has a space.
        for (handle, length) in module.overrides.iter_mut() {
            length.name.get_or_insert_with(|| format!("length {}", handle.index()));
        }
        self.attributes.lay_out(module)?;
        pointers::remove_refused_pointers(module)?;
        subgroups::make_lanes_unsigned(module);
        if self.hides_lets {
            hide_constant_lets(module);
        }
        Ok(())
    }
}
