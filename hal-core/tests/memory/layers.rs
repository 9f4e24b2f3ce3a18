//! The crate's modules form layers, in the order in which `lib.rs` declares them.

use std::fs::{read_dir, read_to_string};
use std::path::{Path, PathBuf};

fn source_files(path: PathBuf) -> Vec<PathBuf> {
    match read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| source_files(entry.unwrap().path())).collect(),
        Err(_) => vec![path.with_extension("rs")],
    }
}

#[test]
fn no_module_uses_one_above_it() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = read_to_string(src.join("lib.rs")).unwrap();
    let declarations = root.lines().map(|line| line.trim_start_matches("pub "));
    let layers: Vec<_> =
        declarations.filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect();
    assert!(layers.len() > 10, "found only {layers:?}");
    for (level, layer) in layers.iter().enumerate() {
        for file in source_files(src.join(layer)) {
            let text = read_to_string(&file).unwrap();
            // Documentation may link upwards.
            for line in text.lines().filter(|line| !line.trim_start().starts_with("//")) {
                for above in &layers[level + 1..] {
                    assert!(!line.contains(&format!("crate::{above}::")), "{file:?}: {line}");
                }
            }
        }
    }
}
