//! The lines that describe a library's items.

use rustdoc_types::{
    Attribute, GenericParamDefKind, Generics, Id, Item, ItemEnum, StructKind, Type, VariantKind,
};

use super::Library;
use super::names::{Export, Names, Target};

/// Traits whose impls promise nothing. A program cannot name the unstable ones, or call `drop`.
const IGNORED_TRAITS: &[&str] = &["Drop", "Freeze", "TrivialClone", "UnsafeUnpin"];

/// It has a line of its own, since gaining it breaks no program and losing it does.
const C_LAYOUT: &str = "#[repr(C)] ";

/// What comes before a further path of an item.
pub(super) const ALIAS: &str = "is also ";

pub(super) fn describe(library: &Library, names: &Names) -> Vec<String> {
    let mut lines = Vec::new();
    for Export { path, target } in library.exports() {
        let re_export = |path, target| format!("{path}: pub use {}", names.rename(target));
        match &target {
            Target::External(definition) => lines.push(re_export(path, definition)),
            Target::Glob(source) => lines.extend(
                names
                    .root_of(source)
                    .map(|(name, target)| re_export(format!("{path}::{name}"), target)),
            ),
            Target::Local { module, item } => {
                let name = names.rename(&path);
                if name == path {
                    let promises = library.promises(*module, item);
                    lines.extend(
                        promises.iter().map(|text| format!("{name}: {}", names.rename(text))),
                    );
                } else {
                    lines.push(format!("{name}: {ALIAS}{path}"));
                }
            }
        }
    }
    lines
}

impl Library {
    /// The promises of `item` and of everything inside it.
    fn promises(&self, parent: Id, item: &Item) -> Vec<String> {
        let declaration = self.declaration(parent, item);
        let mut lines = vec![declaration.replacen(C_LAYOUT, "", 1)];
        lines.extend(declaration.contains(C_LAYOUT).then(|| "has C's layout".to_owned()));
        let (members, impls, generics): (&[Id], &[Id], _) = match &item.inner {
            ItemEnum::Struct(inner) => match &inner.kind {
                StructKind::Plain { fields, .. } => (fields, &inner.impls, Some(&inner.generics)),
                _ => (&[], &inner.impls, Some(&inner.generics)),
            },
            ItemEnum::Union(inner) => (&inner.fields, &inner.impls, Some(&inner.generics)),
            ItemEnum::Enum(inner) => (&inner.variants, &inner.impls, Some(&inner.generics)),
            ItemEnum::Variant(inner) => match &inner.kind {
                VariantKind::Struct { fields, .. } => (fields, &[], None),
                _ => (&[], &[], None),
            },
            ItemEnum::Trait(inner) => {
                lines.extend(inner.is_dyn_compatible.then(|| "is dyn compatible".to_owned()));
                (&inner.items, &inner.implementations, Some(&inner.generics))
            }
            ItemEnum::TypeAlias(inner) => (&[], &[], Some(&inner.generics)),
            _ => (&[], &[], None),
        };
        lines.extend(generics.into_iter().flat_map(|generics| self.defaults(generics)));
        lines.extend(self.items(members).flat_map(|member| self.promises(item.id, member)));
        lines.extend(self.items(impls).flat_map(|block| self.impl_promises(item.id, block)));
        lines
    }

    /// The item's own line. Where users can rely on knowing every member, it lists them all, so
    /// that adding one changes a released line.
    fn declaration(&self, parent: Id, item: &Item) -> String {
        let text = &self.rendered[&(Some(parent), item.id)];
        let is_open = item.attrs.contains(&Attribute::NonExhaustive);
        match &item.inner {
            ItemEnum::Enum(inner) if !is_open => {
                format!("{text} {{ {} }}", names(self.items(&inner.variants)).join(", "))
            }
            ItemEnum::Struct(inner) if !is_open => match &inner.kind {
                StructKind::Plain { fields, has_stripped_fields: false } => {
                    format!("{text} {{ {} }}", sorted_names(self.items(fields)))
                }
                StructKind::Unit => format!("{text};"),
                // The fields are all private, so the kind of struct does not show.
                StructKind::Tuple(fields) if fields.iter().all(Option::is_none) => {
                    text.rsplit_once('(').map_or(&**text, |(head, _)| head).to_owned()
                }
                _ => text.clone(),
            },
            ItemEnum::Variant(inner) if !is_open => match &inner.kind {
                VariantKind::Struct { fields, .. } => {
                    format!("{text} {{ {} }}", sorted_names(self.items(fields)))
                }
                _ => text.clone(),
            },
            ItemEnum::Trait(inner) => {
                let required = self.items(&inner.items).filter(|member| is_required(member));
                format!("{text} requires [{}]", sorted_names(required))
            }
            // `public-api` leaves out a function pointer's safety and ABI.
            ItemEnum::TypeAlias(inner) => match &inner.type_ {
                Type::FunctionPointer(pointer) => {
                    let safety = if pointer.header.is_unsafe { "unsafe" } else { "safe" };
                    format!("{text} ({safety}, ABI {:?})", pointer.header.abi)
                }
                _ => text.clone(),
            },
            _ => text.clone(),
        }
    }

    /// Which block holds a method does not matter, but the bounds of that block do.
    fn impl_promises(&self, parent: Id, block: &Item) -> Vec<String> {
        let ItemEnum::Impl(inner) = &block.inner else { return Vec::new() };
        let Some(header) = self.rendered.get(&(Some(parent), block.id)) else { return Vec::new() };
        let members = self.items(&inner.items);
        let text = |member: &Item| &self.rendered[&(Some(block.id), member.id)];
        match &inner.trait_ {
            None if inner.generics.params.is_empty() => members.map(text).cloned().collect(),
            None => members.map(|member| format!("{} in {header}", text(member))).collect(),
            Some(_) if inner.is_negative => Vec::new(),
            Some(path) if IGNORED_TRAITS.contains(&last_segment(&path.path)) => Vec::new(),
            // The trait fixes everything else about the members.
            Some(_) => {
                let types = members.filter(|item| matches!(item.inner, ItemEnum::AssocType { .. }));
                let types = types.map(|member| format!("{} in {header}", text(member)));
                types.chain([header.clone()]).collect()
            }
        }
    }

    /// `public-api` leaves out the defaults of generic parameters.
    fn defaults(&self, generics: &Generics) -> Vec<String> {
        let defaults = generics.params.iter().filter_map(|param| {
            let default = match &param.kind {
                GenericParamDefKind::Type { default, .. } => match default.as_ref()? {
                    Type::Primitive(name) | Type::Generic(name) => name.clone(),
                    Type::ResolvedPath(path) => self.definition(path.id)?,
                    _ => "a compound type".to_owned(),
                },
                GenericParamDefKind::Const { default, .. } => default.clone()?,
                GenericParamDefKind::Lifetime { .. } => return None,
            };
            Some(format!("{} defaults to {default}", param.name))
        });
        defaults.collect()
    }
}

fn is_required(member: &Item) -> bool {
    match &member.inner {
        ItemEnum::Function(function) => !function.has_body,
        ItemEnum::AssocConst { value, .. } => value.is_none(),
        ItemEnum::AssocType { type_, .. } => type_.is_none(),
        _ => false,
    }
}

fn names<'a>(items: impl Iterator<Item = &'a Item>) -> Vec<&'a str> {
    items.filter_map(|item| item.name.as_deref()).collect()
}

fn sorted_names<'a>(items: impl Iterator<Item = &'a Item>) -> String {
    let mut names = names(items);
    names.sort_unstable();
    names.join(", ")
}

fn last_segment(path: &str) -> &str {
    path.rsplit_once("::").map_or(path, |(_, name)| name)
}
