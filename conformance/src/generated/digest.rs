//! Reporting many words in a few.
//!
//! A software driver takes seconds to compile a kernel with hundreds of stores. So a kernel that
//! has many words to report folds each run of them into one. The factor is odd, so a change to any
//! one word changes its digest.

/// The words in each digest but the last.
pub(crate) const DIGEST_WORDS: usize = 32;

const FACTOR: u32 = 31;

pub(crate) fn digests(words: &[u32]) -> Vec<u32> {
    let fold = |sum: u32, word: &u32| sum.wrapping_mul(FACTOR).wrapping_add(*word);
    words.chunks(DIGEST_WORDS).map(|run| run.iter().fold(0, fold)).collect()
}

/// Statements, valid in OpenCL C and in WGSL, that write the digests of `expressions` to `out`.
/// They use a variable `sum`, which the kernel declares.
pub(super) fn digest_statements(expressions: &[String]) -> String {
    let mut text = String::new();
    for (index, run) in expressions.chunks(DIGEST_WORDS).enumerate() {
        text += "sum = 0u;\n";
        text.extend(run.iter().map(|word| format!("sum = sum * {FACTOR}u + {word};\n")));
        text += &format!("out[{index}] = sum;\n");
    }
    text
}
