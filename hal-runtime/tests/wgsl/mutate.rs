//! Damages a shader's text. Most changes keep a token's class, so that many mutants still parse.

use fastrand::Rng;

/// Tokens that can stand in for each other.
const CLASSES: [&str; 10] = [
    "0 1 2 3 4 0u 1u 16u 17u 31u 32u 65u 255u 256 1024 65536 1073741824u 2147483647 2147483648u \
     4294967295u 4294967296 1i 1lu 1li 0.0 0.5 1e38 1e-45f 0x1p127f 65504h 1.0lf true false",
    "+ - * / % & | ^ << >>",
    "< <= > >= == != && ||",
    "= += -= *= /= %= &= |= <<= >>=",
    "u32 i32 f32 f16 f64 u64 i64 bool vec2u vec3f vec4f vec2h mat2x2f",
    "vec2 vec3 vec4 mat2x2 mat3x2 mat4x3 mat3x3 array atomic",
    "let var const override",
    "break continue return discard workgroupBarrier() storageBarrier() textureBarrier()",
    "workgroup private function storage uniform read read_write",
    "abs sign min max clamp select floor round fract exp2 log2 sin cosh acos asinh inverseSqrt \
     pow step fma mix dot length normalize transpose modf frexp saturate degrees refract \
     faceForward reverseBits firstLeadingBit extractBits all any arrayLength atomicLoad atomicAdd \
     atomicStore atomicExchange workgroupUniformLoad subgroupAdd subgroupMul subgroupShuffle \
     subgroupShuffleUp quadSwapX quadBroadcast unpack4xI8 pack2x16float dpdx",
];

const ODD_TEXT: [&str; 12] =
    ["\u{feff}", "\r\n", "\0", "é", "\u{2028}", "/*", "*/", "//", "\"", "@", "_", "hal_"];

/// Splits a text into words, runs of operator characters, and single other characters.
pub(crate) fn tokens(text: &str) -> Vec<&str> {
    let class = |c: char| match c {
        _ if c.is_alphanumeric() || c == '_' => Some(0),
        '+' | '-' | '*' | '/' | '%' | '&' | '|' | '^' | '<' | '>' | '=' | '!' => Some(1),
        _ => None,
    };
    let (mut tokens, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let len = match class(first) {
            None => first.len_utf8(),
            same => rest.find(|c| class(c) != same).unwrap_or(rest.len()),
        };
        tokens.push(rest.split_at(len).0);
        rest = &rest[len..];
    }
    tokens
}

fn class_of(token: &str) -> Option<&'static str> {
    let is_number = token.starts_with(|c: char| c.is_ascii_digit());
    CLASSES.into_iter().find(|class| is_number || class.split(' ').any(|member| member == token))
}

pub(crate) fn mutate(rng: &mut Rng, text: &str) -> String {
    match rng.u32(..10) {
        0 => mutate_bytes(rng, text),
        1..4 => rearrange(rng, text.split_inclusive('\n').collect()),
        4 => rearrange(rng, tokens(text)),
        _ => replace_token(rng, tokens(text)),
    }
}

fn replace_token(rng: &mut Rng, mut tokens: Vec<&str>) -> String {
    let is_name = |token: &str| token.starts_with(char::is_alphabetic) && class_of(token).is_none();
    let candidates =
        (0..tokens.len()).filter(|&at| tokens[at].trim().len() > usize::from(rng.bool()));
    let mut candidates: Vec<usize> = candidates.collect();
    rng.shuffle(&mut candidates);
    let wants_name = rng.u32(..4) == 0;
    let fits =
        |&at: &usize| if wants_name { is_name(tokens[at]) } else { class_of(tokens[at]).is_some() };
    if let Some(at) = candidates.into_iter().find(fits) {
        let others: Vec<&str> = match class_of(tokens[at]) {
            Some(class) => class.split(' ').collect(),
            None => {
                tokens[at.saturating_sub(60)..=at].iter().copied().filter(|t| is_name(t)).collect()
            }
        };
        tokens[at] = others[rng.usize(..others.len())];
    }
    tokens.concat()
}

/// Deletes, repeats or moves a few neighbouring pieces.
fn rearrange(rng: &mut Rng, mut pieces: Vec<&str>) -> String {
    let start = rng.usize(..=pieces.len());
    let range = start..pieces.len().min(start + [1, 1, 1, 2, 4][rng.usize(..5)]);
    let taken = pieces[range.clone()].to_vec();
    let (removes, copies) = [(true, 0), (true, 1), (false, 1), (false, 30)][rng.usize(..4)];
    if removes {
        pieces.drain(range);
    }
    let at = rng.usize(start.saturating_sub(6)..=start + 6).min(pieces.len());
    pieces.splice(at..at, taken.repeat(copies));
    pieces.concat()
}

fn mutate_bytes(rng: &mut Rng, text: &str) -> String {
    let mut bytes = text.as_bytes().to_vec();
    let at = rng.usize(..=bytes.len());
    match (rng.u32(..4), bytes.get_mut(at)) {
        (0, _) => bytes.truncate(at),
        (1, Some(byte)) => *byte ^= 1 << rng.u32(..8),
        (2, Some(byte)) => *byte = rng.u8(b' '..=b'~'),
        _ => drop(bytes.splice(at..at, ODD_TEXT[rng.usize(..ODD_TEXT.len())].bytes())),
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
