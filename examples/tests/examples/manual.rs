//! The manual's examples that rustdoc cannot run are excerpts of programs that other checks run.

use std::fs;
use std::path::{Path, PathBuf};

/// The programs that each page quotes.
const QUOTED: [(&str, &[&str]); 4] = [
    ("burn.md", &["integrations/burn-models/tests/device.rs"]),
    ("c.md", &["examples/c/saxpy.c", "examples/python/example.py", "hal-c/tests/c/manual.c"]),
    ("collectives.md", &["hal-collective/tests/mpi.rs"]),
    ("gpt2.md", &["examples/src/gpt2/ops.rs"]),
];

/// The emulator's own tests take the C from this page.
const TESTED_ELSEWHERE: &str = "acl-emulator.md";

fn path_of(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name)
}

/// The code blocks that are neither run by rustdoc nor commands, settings or output.
fn excerpts(page: &str) -> impl Iterator<Item = &str> {
    let blocks = page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    blocks
        .filter(|(language, _)| ["c", "python", "rust,ignore"].contains(&language.trim()))
        .map(|(_, code)| code)
}

/// An excerpt may leave lines out, and have another indentation.
fn is_excerpt(code: &str, program: &str) -> bool {
    let mut rest = program.lines().map(str::trim);
    code.lines().map(str::trim).all(|line| line.is_empty() || rest.any(|it| it == line))
}

#[test]
fn each_excerpt_is_in_a_program_that_runs() {
    let mut quoting = Vec::new();
    for entry in fs::read_dir(path_of("docs")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        if !name.ends_with(".md") || name == TESTED_ELSEWHERE {
            continue;
        }
        let read = |name: &str| fs::read_to_string(path_of(name)).unwrap();
        let programs = QUOTED.iter().filter(|(page, _)| *page == name).flat_map(|it| it.1);
        let programs: Vec<_> = programs.map(|program| read(program)).collect();
        for code in excerpts(&read(&format!("docs/{name}"))) {
            let is_quoted = programs.iter().any(|program| is_excerpt(code, program));
            assert!(is_quoted, "{name} has code that is in none of its programs:\n{code}");
            quoting.push(name.clone());
        }
    }
    quoting.sort();
    quoting.dedup();
    assert_eq!(quoting, QUOTED.map(|(page, _)| page));
}
