use super::*;

fn depth(text: &str) -> usize {
    Survey::of(text, &[]).unwrap().depth
}

#[test]
fn only_what_nests_adds_to_the_depth() {
    let flat =
        ["a = b[1];", "if (a) { b; }", "void f() {}", "/* ~~~ */ // ~~~\n", "f(\"~\\\"~\");"];
    for text in flat {
        assert_eq!(depth(&text.repeat(100)), depth(&text.repeat(2)), "{text}");
    }
    let table = |rows| format!("int t[][2] = {{ {} }};", "{ 1, -2 }, ".repeat(rows));
    assert_eq!(depth(&table(100)), depth(&table(2)));
    let nesting = ["a + ", "~", "(int)", "a, ", "if (a) b; else ", "if (a) {} else ", "{", "l:"];
    for text in nesting.into_iter().chain(["if (a) do {} while (0); else "]) {
        assert!(depth(&text.repeat(100)) >= 100, "{text}");
    }
}

#[test]
fn macros_count_as_what_they_stand_for() {
    for (text, expanded) in [
        ("#define A b + b\n#define b c * c\nA", "c * c + c * c"),
        ("#define F(x, y) x + y + y\nF(\n(1, 2), F(3, 4))", "(1, 2) + 3 + 4 + 4 + 3 + 4 + 4"),
        ("#define F (x) + x\nF", "(x) + x"),
        ("#define F(x) x + x\nF + 1", "F + 1"),
        ("#define A A + A\n#define F(x) x\nF(F(A))", "A + A"),
        ("#define J(a, b) a##b\n#define AB 1 + 2 + 3\nJ(A, B) J(, AB)", "1 + 2 + 3 1 + 2 + 3"),
        ("#define ALL(X) X(1) X(2)\n#define ADD(n) + n * n\nALL(ADD)", "+ 1 * 1 + 2 * 2"),
        ("#define V(a, ...) a, ## __VA_ARGS__ #a\nV(1 + 1, 2, 3)", "1 + 1, 2, 3 \"\""),
        ("#define A 1 + \\  \n 2 /*\n*/ + 3\nA", "1 + 2 + 3"),
        ("#define A 1 + 2\n#undef A\nA", "A"),
        ("#ifdef X\n#define A 1 + 2\n#else\n#define A 1\n#endif\nA", "1 + 2"),
        ("#define A 1 + 2\n#ifdef X\n#undef A\n#endif\nA", "1 + 2"),
        ("#define B !!!!1\n#if X\n#define A B\n#else\n#define A (0)\n#endif\nA", "!!!!1"),
        ("#define A !!!1\n#if A\n#endif", "!!!1"),
    ] {
        assert_eq!(depth(text), depth(expanded), "{text}");
    }
}

#[test]
fn a_header_counts_at_each_inclusion_unless_it_has_a_guard() {
    let path = std::env::temp_dir().join(format!("hal-survey-{}.h", std::process::id()));
    let include = format!("#include \"{}\"\n", path.display());
    for (header, expected) in [
        ("X(1)", "!1 !1 !1"),
        (&format!("X(1)\n{include}"), "!1 !1 !1"),
        ("// A table.\n\n#ifndef G\n#define G\nX(1)\n#endif", "!1"),
        ("#pragma once\nX(1)", "!1"),
    ] {
        std::fs::write(&path, header).unwrap();
        let text = format!("#define X(a) !a\n{}", include.repeat(3));
        assert_eq!(depth(&text), depth(expected), "{header}");
    }
    std::fs::remove_file(path).unwrap();
}

#[test]
fn malformed_text_is_left_for_the_driver_to_judge() {
    let pieces = [
        "#define F(x) ",
        "#define A ",
        "#if ",
        "#undef ",
        "F",
        "A",
        "x",
        "(",
        ")",
        "}",
        ",",
        "#",
        "##",
        "...",
        "\n",
        "\\",
        "'",
        "\"",
        "/*",
        "é",
    ];
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..3000 {
        let text: String = (0..30).filter_map(|_| random.choice(pieces)).collect();
        assert!(Survey::of(&text, &[]).is_ok(), "{text}");
    }
}
