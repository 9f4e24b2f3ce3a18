//! Pairs of small crates, each listed through the real rustdoc.

use tempfile::TempDir;

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Change {
    Nothing,
    Addition,
    Break,
}

/// The lines of a crate `a`, and of a crate `b` that depends on it.
fn lines(sources: [&str; 2], released: &BTreeSet<String>) -> BTreeSet<String> {
    let folder = TempDir::new().unwrap();
    let run = |program: &str, args: &str| {
        let mut command = Command::new(program);
        command.args(["--edition=2024", "--crate-type=lib"]).args(args.split(' '));
        cargo::output(command.current_dir(&folder)).unwrap();
    };
    let mut libraries = Vec::new();
    for (name, source) in ["a", "b"].into_iter().zip(sources).filter(|(_, text)| !text.is_empty()) {
        fs::write(folder.path().join(format!("{name}.rs")), source).unwrap();
        if name == "b" {
            run("rustc", "a.rs --emit=metadata --cap-lints=allow");
        }
        run(RUSTDOC, &format!("{name}.rs {RUSTDOC_FLAGS} -o . -L . --extern=a"));
        libraries.push(Library::read(&folder.path().join(format!("{name}.json"))).unwrap());
    }
    let names = Names::new(&libraries, &subjects(released.iter().map(String::as_str)));
    libraries.iter().flat_map(|library| items::describe(library, &names)).collect()
}

#[track_caller]
fn compare(expected: Change, old: &BTreeSet<String>, new: &BTreeSet<String>) {
    let change = match (old.is_subset(new), new.is_subset(old)) {
        (true, true) => Change::Nothing,
        (true, false) => Change::Addition,
        (false, _) => Change::Break,
    };
    assert_eq!(change, expected, "from {old:#?} to {new:#?}");
}

/// Each case is a source, a piece of it, and what replaces that piece. The cases are modules of one
/// crate, because rustdoc is slow to start.
#[track_caller]
fn expect(expected: Change, cases: &[(&str, &str, &str)]) {
    let (mut old, mut new) = (String::new(), String::new());
    for (index, (source, from, to)) in cases.iter().enumerate() {
        old += &format!("pub mod case{index} {{ {source} }}");
        new += &format!("pub mod case{index} {{ {} }}", source.replace(from, to));
    }
    let old = lines([&old, ""], &BTreeSet::new());
    let new = lines([&new, ""], &old);
    for index in 0..cases.len() {
        let module = format!("a::case{index}::");
        let [old, new] = [&old, &new]
            .map(|lines| lines.iter().filter(|line| line.starts_with(&module)).cloned().collect());
        compare(expected, &old, &new);
    }
}

#[test]
fn a_removed_or_changed_item_breaks() {
    let operator =
        "pub struct S; impl std::ops::Not for S { type Output = u8; fn not(self) -> u8 { 0 } }";
    let cases = [
        ("#[doc(hidden)] pub fn f() {}", "pub", "pub(crate)"),
        ("pub fn f(_: u8) {}", "u8", "u16"),
        ("pub struct S; pub mod m { pub use super::S; }", "use super::", "struct "),
        ("#[derive(Clone)] pub struct S;", "Clone", "Debug"),
        ("pub struct S<T = u8>(T);", " = u8", ""),
        ("pub struct S<T>(T); impl<T> S<T> { pub fn f() {} }", "impl<T>", "impl<T: Copy>"),
        ("pub type F = extern \"C\" fn();", "extern", "unsafe extern"),
        ("pub trait T { fn f(&self) {} }", "{}", ";"),
        (operator, "u8", "u16"),
    ];
    expect(Change::Break, &cases);
}

#[test]
fn a_lost_auto_trait_breaks() {
    let fields =
        ["*const u8", "std::cell::Cell<u8>", "std::marker::PhantomPinned", "&'static mut u8"];
    expect(Change::Break, &fields.map(|field| ("pub struct S(u8);", "u8", field)));
}

#[test]
fn an_addition_to_something_closed_breaks() {
    let cases = [
        ("pub enum E { A }", "A", "A, B"),
        ("#[non_exhaustive] pub enum E { A { x: u8 } }", "u8", "u8, y: u8"),
        ("pub struct S { pub x: u8 }", "u8", "u8, pub y: u8"),
        ("pub struct S { pub x: u8 }", "u8", "u8, y: u8"),
        ("pub struct S(pub u8);", "u8", "u8, u8"),
        ("pub struct S;", ";", "(u8);"),
        ("pub trait T {}", "{}", "{ fn f(&self); }"),
        ("pub trait T {}", "{}", "{ fn f<X>(&self) {} }"),
        ("pub enum E { A }", "pub", "#[non_exhaustive] pub"),
        ("pub enum E { A }", "A", "#[non_exhaustive] A"),
        ("pub struct S { pub x: u8 }", "pub struct", "#[non_exhaustive] pub struct"),
    ];
    expect(Change::Break, &cases);
}

#[test]
fn an_addition_to_something_open_is_compatible() {
    let cases = [
        ("#[non_exhaustive] pub enum E { A }", "A", "A, B"),
        ("#[non_exhaustive] pub struct S { pub x: u8 }", "u8", "u8, pub y: u8"),
        ("pub struct S { x: u8 }", "u8", "u8, pub y: u8"),
        ("pub trait T {}", "{}", "{ fn f(&self) {} }"),
        ("pub struct S(*const u8);", "*const ", ""),
        ("pub mod m { pub struct S; } pub fn f(_: m::S) {}", "pub fn", "pub use m::S; pub fn"),
    ];
    expect(Change::Addition, &cases);
}

#[test]
fn a_fixed_layout_can_be_gained_but_not_lost() {
    let (plain, fixed) = ("pub struct S { pub x: u8 }", "#[repr(C)] pub struct S { pub x: u8 }");
    expect(Change::Addition, &[(plain, plain, fixed)]);
    expect(Change::Break, &[(fixed, fixed, plain), (fixed, "C", "C, packed")]);
}

#[test]
fn private_layout_does_not_show() {
    let old = [
        "mod handle { mod buffer { pub struct Buffer(u8); } pub use buffer::Buffer; }
         pub use handle::*;
         pub mod backend { pub use crate::Buffer; }
         impl Buffer { pub fn f(size: u8) {} pub fn g(&self) {} }",
        "pub use a::*; pub fn take(buffer: a::Buffer) {}",
    ];
    let new = [
        "mod memory { pub struct Buffer { size: u64 } impl Buffer { pub fn g(&self) {} } }
         pub mod backend { pub use crate::memory::Buffer; }
         pub use memory::Buffer;
         impl Buffer { #[doc(hidden)] pub fn f(bytes: u8) {} fn private() {} }",
        "pub use a::{Buffer, backend}; pub fn take(other: Buffer) {}",
    ];
    let old = lines(old, &BTreeSet::new());
    compare(Change::Nothing, &old, &lines(new, &old));
}

#[test]
fn a_re_export_keeps_its_target() {
    let defined = "pub struct X; pub struct Y;";
    let old = lines([defined, "pub use a::X;"], &BTreeSet::new());
    compare(Change::Break, &old, &lines([defined, "pub use a::Y as X;"], &old));
}

#[test]
fn a_missing_re_export_is_found() {
    let defined = "pub struct X; pub use X as Alias; pub fn f() {} pub mod m { pub struct Y; }";
    let lines = lines([defined, "pub use a::{X, m};"], &BTreeSet::new());
    let missing = not_re_exported(lines.iter().map(String::as_str), "a", "b");
    assert_eq!(missing, BTreeSet::from(["Alias", "f"]));
}
