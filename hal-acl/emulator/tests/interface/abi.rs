//! Holds the emulator against the table of ACL's binary interface.

use crate::harness::*;

fn rows(kind: &str) -> impl Iterator<Item = Vec<&'static str>> {
    let lines = include_str!("../../../tests/abi.tsv").lines();
    lines.map(|line| line.split('\t').collect::<Vec<_>>()).filter(move |row| row[0] == kind)
}

fn is_left_out(row: &[&str]) -> bool {
    let is_operator = !row[4].contains("libacl_rt");
    let kept =
        ["Tensor", "eScalar", "yScalar", "aclnnAdd", "Embedding", "aclnnMatmul", "DestroyAclOp"];
    ["Symbol", "HardwareSyncAddr"].iter().any(|part| row[1].contains(part))
        || (is_operator && !kept.iter().any(|part| row[1].contains(part)))
}

fn rust_width(kind: &str) -> usize {
    match kind {
        "i8" => 1,
        "i32" | "u32" => 4,
        _ => 8,
    }
}

fn c_width(kind: &str) -> usize {
    if kind == "int8_t" {
        return 1;
    }
    let is_pointer = |row: Vec<&str>| row[1] == kind && row[2].contains('*');
    let wide = ["size_t", "int64_t", "uint64_t", "aclrtMemManagedLocation"].contains(&kind);
    if wide || kind.ends_with('*') || rows("type").any(is_pointer) { 8 } else { 4 }
}

#[test]
fn signatures_and_rules_match_the_table() {
    let source = include_str!("../../src/exports/acl.rs");
    for row in rows("fn").filter(|row| !is_left_out(row)) {
        let (before, after) = source.split_once(&format!("] {}(", row[1])).expect(row[1]);
        let rules = before.rsplit('[').next().unwrap();
        assert_eq!(rules.starts_with("New"), row[5] == "no", "{}", row[1]);
        assert_eq!(rules.starts_with("Newest"), row[7] == "no", "{}", row[1]);
        assert_eq!(rules.contains("Not310P"), row[6].contains("310P"), "{}", row[1]);
        let lacks_on_310b = row[6].contains("310B") && !row[6].contains("310P");
        assert_eq!(rules.contains("Not310B"), lacks_on_310b, "{}", row[1]);
        let ours = after.split(')').next().unwrap().split(',').filter_map(|p| p.split_once(": "));
        let ours = ours.map(|(_, kind)| rust_width(kind.trim()));
        let theirs = row[2].split(['(', ')']).nth(1).unwrap().split(", ");
        let theirs: Vec<_> = theirs.filter(|kind| *kind != "void").map(c_width).collect();
        assert_eq!(ours.collect::<Vec<_>>(), theirs, "{}", row[1]);
    }
}

#[test]
fn constants_match_the_table() {
    let lines = include_str!("../../src/abi.rs").lines();
    let ours: Vec<_> = lines.filter_map(|line| line.strip_prefix("pub(crate) const ")).collect();
    assert!(ours.len() > 100);
    for line in ours {
        let (name, value) = (line.split(':').next().unwrap(), line.split("= ").nth(1).unwrap());
        let names =
            ["ACL_ERROR_RT_", "ACL_ERROR_", "ACL_", ""].map(|start| start.to_owned() + name);
        let row = names.iter().find_map(|name| rows("const").find(|row| row[1] == name));
        assert_eq!(value.trim_end_matches(';'), row.expect(name)[2], "{name}");
    }
}

scenario!(a2_exports_every_function_that_is_not_left_out, [], || {
    rows("fn")
        .for_each(|row| assert_eq!(symbol(row[1]).is_none(), is_left_out(&row), "{}", row[1]));
    assert_eq!(text(word!(aclrtGetSocName())), "Ascend910B4-emulator");
});

#[cfg(target_env = "gnu")]
scenario!(newer_functions_are_absent_under_8_1, [("PROFILE", "8.1")], || {
    for row in rows("fn").filter(|row| !is_left_out(row)) {
        assert_eq!(symbol(row[1]).is_none(), row[5] == "no", "{}", row[1]);
    }
});

#[cfg(target_env = "gnu")]
scenario!(the_newest_functions_are_absent_under_8_5, [("PROFILE", "8.5")], || {
    for row in rows("fn").filter(|row| !is_left_out(row)) {
        assert_eq!(symbol(row[1]).is_none(), row[7] == "no", "{}", row[1]);
    }
});

scenario!(a_310p_resolves_what_it_does_not_support, [("PROFILE", "310p")], || {
    for row in rows("fn").filter(|row| !is_left_out(row) && row[6].contains("310P")) {
        // SAFETY: every pointer is NULL, which each function checks.
        assert_eq!(unsafe { invoke(row[1], &[]) } as i32, 207000, "{}", row[1]);
    }
    assert_eq!(text(word!(aclrtGetSocName())), "Ascend310P3-emulator");
});

scenario!(a_310b_cannot_capture, [("PROFILE", "310b")], || {
    check!(aclmdlRICaptureBegin(stream(), 2) => 207000);
    assert_eq!(text(word!(aclrtGetSocName())), "Ascend310B1-emulator");
});

scenario!(no_function_panics_on_zeros, [], || {
    for row in rows("fn").filter(|row| !is_left_out(row)) {
        word!(aclInit(NULL));
        check!(aclrtSetDevice(0));
        // SAFETY: as above.
        unsafe { invoke(row[1], &[]) };
        expect_violations(&[]);
    }
});
