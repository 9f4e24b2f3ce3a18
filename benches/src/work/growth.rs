//! Shaders of any size, made by repeating one kind of step.

use super::launch::{ITEMS, Words};

#[derive(Clone, Copy)]
pub enum Shape {
    Loads,
    Branches,
    Functions,
    Barriers,
}

/// A kernel `main` for one group, with the bindings `x` and `out`.
pub struct Generated {
    pub wgsl: String,
    pub x: Vec<u32>,
    pub expected: Words,
}

impl Shape {
    /// What step `n` adds to the module, and to the kernel's body.
    fn text(self, n: usize) -> (String, String) {
        let load = format!("sum * 3u + x[i + {n}u]");
        let body = match self {
            Self::Loads => format!("sum = {load};"),
            Self::Branches => {
                format!("if (sum & {}u) == 0u {{ sum = {load}; }} else {{ sum ^= {n}u; }}", bit(n))
            }
            Self::Functions => {
                let function =
                    format!("fn step{n}(sum: u32, i: u32) -> u32 {{ return {load}; }}\n");
                return (function, format!("    sum = step{n}(sum, i);\n"));
            }
            Self::Barriers => format!(
                "part[i] = {load}; workgroupBarrier(); sum = part[i ^ {}u]; workgroupBarrier();",
                bit(n)
            ),
        };
        (String::new(), format!("    {body}\n"))
    }

    /// The sums after step `n`.
    fn apply(self, n: usize, sums: Words, x: &[u32]) -> Words {
        let load = |i: usize| sums[i].wrapping_mul(3).wrapping_add(x[i + n]);
        std::array::from_fn(|i| match self {
            Self::Branches if sums[i] & bit(n) as u32 != 0 => sums[i] ^ n as u32,
            Self::Loads | Self::Branches | Self::Functions => load(i),
            Self::Barriers => load(i ^ bit(n)),
        })
    }

    /// The shortest such shader whose steps have at least this many bytes.
    pub fn generate(self, bytes: usize) -> Generated {
        let (mut functions, mut body, mut steps) = (String::new(), String::new(), 0);
        while functions.len() + body.len() < bytes {
            let (function, statement) = self.text(steps);
            functions += &function;
            body += &statement;
            steps += 1;
        }
        let wgsl = format!(
            "@group(0) @binding(0) var<storage> x: array<u32>;\n\
             @group(0) @binding(1) var<storage, read_write> out: array<u32>;\n\
             var<workgroup> part: array<u32, {ITEMS}>;\n\
             {functions}\
             @compute @workgroup_size({ITEMS})\n\
             fn main(@builtin(local_invocation_index) i: u32) {{\n\
             var sum = i;\n{body}out[i] = sum;\n}}\n"
        );
        let mut random = fastrand::Rng::with_seed(1);
        let x: Vec<u32> = (0..steps + ITEMS).map(|_| random.u32(..)).collect();
        let first = std::array::from_fn(|i| i as u32);
        let expected = (0..steps).fold(first, |sums, n| self.apply(n, sums, &x));
        Generated { wgsl, x, expected }
    }
}

/// One of the bits of an item's index.
fn bit(n: usize) -> usize {
    1 << (n % ITEMS.ilog2() as usize)
}
