//! Lays out structures within structures as WGSL says.
//!
//! A structure is as aligned as its most aligned member. naga forgets the members' `@align` when it
//! places the structure inside another, so it gives `b` the offset 4 here, and not 16:
//!
//! ```wgsl
//! struct A { @align(16) x: u32 }
//! struct B { a: u32, b: A }
//! ```
//!
//! The attributes are not in naga's IR. So each is found among the tokens, and its value comes from
//! a constant that is declared for it.

use naga::proc::Layouter;
use naga::{Expression, Literal, Module, Type, TypeInner};
use rustc_hash::FxHashMap;

use crate::front::outline::{Kind, Outline};
use crate::front::problem::{Checked, Problem, invalid};
use crate::front::tokens::Token;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Attribute {
    Align,
    Size,
}

/// The `@align` and `@size` attributes of a module.
#[derive(Default)]
pub(super) struct Attributes {
    /// By the constant that has its value: the structure, the member's position and the attribute.
    by_constant: FxHashMap<String, (String, usize, Attribute)>,
    values: FxHashMap<String, FxHashMap<(usize, Attribute), u32>>,
}

impl Attributes {
    /// Finds the attributes if they can matter, and appends their constants to `declarations`.
    pub(super) fn find(
        text: &str,
        tokens: &[Token],
        outline: &Outline,
        declarations: &mut String,
    ) -> Self {
        let structures = outline.declarations.iter().filter(|it| it.kind == Kind::Structure);
        let has_align =
            tokens.windows(2).any(|pair| pair[0].text == "@" && pair[1].text == "align");
        let mut found = Self::default();
        if !has_align || structures.clone().count() < 2 {
            return found;
        }
        let names = (0u32..).map(|number| format!("hal_attribute_{number}"));
        let mut names = names.filter(|name| outline.find(name).is_none());
        for structure in structures {
            let (mut rest, mut member) = (&tokens[structure.tokens.clone()], 0);
            while let Some(token) = rest.split_off_first() {
                member += usize::from(token.text == ":");
                let attribute = match (token.text, rest.first().map(|next| next.text)) {
                    ("@", Some("align")) => Attribute::Align,
                    ("@", Some("size")) => Attribute::Size,
                    _ => continue,
                };
                rest = &rest[1..];
                let (Some(argument), Some(name)) = (bracketed(text, &mut rest), names.next())
                else {
                    break;
                };
                *declarations += &format!("\nconst {name} = u32{argument};");
                let structure = text[structure.name.clone()].to_owned();
                found.by_constant.insert(name, (structure, member, attribute));
            }
        }
        found
    }

    pub(super) fn evaluate(&mut self, module: &Module) {
        for (_, constant) in module.constants.iter() {
            if let Some((structure, member, attribute)) =
                constant.name.as_ref().and_then(|name| self.by_constant.remove(name))
                && let Expression::Literal(Literal::U32(value)) =
                    module.global_expressions[constant.init]
            {
                self.values.entry(structure).or_default().insert((member, attribute), value);
            }
        }
    }

    /// Works out all offsets, sizes and strides again.
    pub(super) fn lay_out(&self, module: &mut Module) -> Checked<()> {
        if self.values.is_empty() {
            return Ok(());
        }
        let mut layouts = Layouter::default();
        layouts.update(module.to_ctx()).map_err(invalid)?;
        let handles: Vec<_> = module.types.iter().map(|(handle, _)| handle).collect();
        // naga lists each type after those that it is made of.
        let mut alignments: Vec<u64> = Vec::new();
        for handle in handles {
            let size_of = |ty: naga::Handle<Type>| {
                u64::from(module.types[ty].inner.try_size(module.to_ctx()).unwrap_or(u32::MAX))
            };
            let (mut new, mut size) = (module.types[handle].clone(), 0);
            let mut alignment = u64::from(layouts[handle].alignment.round_up(1));
            match &mut new.inner {
                TypeInner::Array { base, stride, .. } => {
                    alignment = alignments[base.index()];
                    size = size_of(*base).next_multiple_of(alignment);
                    *stride = size as u32;
                }
                TypeInner::Struct { members, span } => {
                    let given = new.name.as_ref().and_then(|name| self.values.get(name));
                    for (position, member) in members.iter_mut().enumerate() {
                        let value = |it| given?.get(&(position, it)).copied().map(u64::from);
                        let own =
                            value(Attribute::Align).unwrap_or(1).max(alignments[member.ty.index()]);
                        let offset = size.next_multiple_of(own);
                        size = offset + value(Attribute::Size).unwrap_or(0).max(size_of(member.ty));
                        (member.offset, alignment) = (offset as u32, alignment.max(own));
                    }
                    size = size.next_multiple_of(alignment);
                    *span = size as u32;
                }
                _ => {}
            }
            if size > i32::MAX as u64 {
                let error = invalid("a type must have less than 2 GiB");
                return Err(Problem::at(error, module.types.get_span(handle)));
            }
            alignments.push(alignment);
            if new != module.types[handle] {
                module.types.replace(handle, new);
            }
        }
        Ok(())
    }
}

/// Takes a `(` off the tokens, and all up to its `)`.
fn bracketed<'a>(text: &'a str, rest: &mut &[Token]) -> Option<&'a str> {
    let (start, mut depth) = (rest.first().filter(|token| token.text == "(")?.start, 0);
    loop {
        let token = rest.split_off_first()?;
        depth += i32::from(token.text == "(") - i32::from(token.text == ")");
        if depth == 0 {
            return Some(&text[start..token.end()]);
        }
    }
}
