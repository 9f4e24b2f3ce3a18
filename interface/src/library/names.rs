//! One name for each item, which does not depend on the module that defines it.

use std::collections::{HashMap, HashSet};

use rustdoc_types::{Id, Item, ItemEnum, ItemKind};

use super::Library;
use crate::cargo::is_in_path;

/// The kinds of item that a signature can mention.
const TYPES: &[ItemKind] =
    &[ItemKind::Struct, ItemKind::Enum, ItemKind::Union, ItemKind::Trait, ItemKind::TypeAlias];

/// A path that a user can write.
pub(super) struct Export<'a> {
    pub(super) path: String,
    pub(super) target: Target<'a>,
}

pub(super) enum Target<'a> {
    Local {
        module: Id,
        item: &'a Item,
    },
    /// The path at which another crate defines it.
    External(String),
    /// Everything at the root of another crate.
    Glob(String),
}

impl Library {
    pub(super) fn exports(&self) -> Vec<Export<'_>> {
        let root = &self.json.index[&self.json.root];
        let mut exports = Vec::new();
        self.add_exports(root.name.as_deref().unwrap_or_default(), root, root.id, &mut exports);
        exports
    }

    /// Adds what `module` holds, as if it lay in the module `parent` at `path`.
    fn add_exports<'a>(
        &'a self,
        path: &str,
        module: &'a Item,
        parent: Id,
        exports: &mut Vec<Export<'a>>,
    ) {
        let ItemEnum::Module(module) = &module.inner else { return };
        for child in self.items(&module.items) {
            let (name, id, is_glob) = match &child.inner {
                ItemEnum::Use(import) => (Some(&import.name), import.id, import.is_glob),
                _ => (child.name.as_ref(), Some(child.id), false),
            };
            let (Some(name), Some(id)) = (name, id) else { continue };
            let own_path = format!("{path}::{name}");
            match (self.json.index.get(&id).filter(|item| item.crate_id == 0), is_glob) {
                (Some(item), true) => self.add_exports(path, item, parent, exports),
                (Some(item), false) => {
                    self.add_exports(&own_path, item, item.id, exports);
                    exports.push(Export {
                        path: own_path,
                        target: Target::Local { module: parent, item },
                    });
                }
                (None, true) => {
                    exports
                        .push(Export { path: path.to_owned(), target: Target::Glob(name.clone()) });
                }
                // Such a macro comes with its trait only if some other crate turns on a feature.
                (None, false)
                    if self
                        .json
                        .paths
                        .get(&id)
                        .is_some_and(|item| item.kind == ItemKind::ProcDerive) => {}
                (None, false) => {
                    let definition = self.definition(id).unwrap_or_else(|| name.clone());
                    exports.push(Export { path: own_path, target: Target::External(definition) });
                }
            }
        }
    }
}

pub(super) struct Names {
    /// The name for each path that rustdoc or `public-api` may use.
    by_path: HashMap<String, String>,
    /// Every exported path of the workspace, with the path of what it stands for.
    exports: Vec<(String, String)>,
}

impl Names {
    /// An item of the workspace is named by its shortest public path. A path in `released` comes
    /// first, so that a new and shorter re-export changes no line.
    pub(super) fn new(libraries: &[Library], released: &HashSet<&str>) -> Self {
        let mut by_path = HashMap::new();
        for summary in libraries.iter().flat_map(|library| library.json.paths.values()) {
            if TYPES.contains(&summary.kind) {
                by_path.insert(summary.path.join("::"), without_modules(&summary.path));
            }
        }
        let mut exports = Vec::new();
        for library in libraries {
            let mut paths = HashMap::<Id, Vec<String>>::new();
            for Export { path, target } in library.exports() {
                match target {
                    Target::Local { item, .. } => {
                        paths.entry(item.id).or_default().push(path.clone());
                        exports.push((path.clone(), path));
                    }
                    Target::External(definition) => exports.push((path, definition)),
                    Target::Glob(_) => {}
                }
            }
            for (id, mut paths) in paths {
                paths.sort_by_key(|path| (!released.contains(&**path), path.len(), path.clone()));
                let name = paths[0].clone();
                let all = paths.into_iter().chain(library.definition(id));
                by_path.extend(all.map(|path| (path, name.clone())));
            }
        }
        Self { by_path, exports }
    }

    /// The names at the root of a crate, each with the path of what it stands for.
    pub(super) fn root_of<'a>(
        &'a self,
        library: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.exports.iter().filter_map(move |(path, target)| {
            let name = path.strip_prefix(library)?.strip_prefix("::")?;
            (!name.contains("::")).then_some((name, target.as_str()))
        })
    }

    /// Replaces each path in `text` by the name of its item.
    pub(super) fn rename(&self, text: &str) -> String {
        let pieces = text.split_inclusive(|c| !is_in_path(c)).map(|piece| {
            let path = piece.trim_end_matches(|c| !is_in_path(c)).trim_end_matches(':');
            // The path of a field or a method starts with that of its owner.
            let owner = path.rsplit_once("::").map_or(path, |(owner, _)| owner);
            match [path, owner].iter().find_map(|path| self.by_path.get_key_value(*path)) {
                Some((old, new)) => piece.replacen(old, new, 1),
                None => piece.to_owned(),
            }
        });
        pieces.collect()
    }
}

/// The name of an item whose public path is not known. Its modules may be private, and may change
/// with any version of its crate.
fn without_modules(path: &[String]) -> String {
    match path {
        // The first module tells `fmt::Error` from `io::Error`.
        [library, module, .., name] if ["std", "core", "alloc"].contains(&&**library) => {
            format!("std::{module}::{name}")
        }
        [library, .., name] => format!("{library}::{name}"),
        _ => path.concat(),
    }
}
