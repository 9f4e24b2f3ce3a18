//! A kernel with any number of buffers and by-value words, which reports all that it was given.

use hal_core::{Access, Element, ModuleSource, Result, Signature};
use hal_host::{Call, Kernels};

use super::digest::{DIGEST_WORDS, digest_statements, digests};
use super::{Dialect, Translations};

/// The parameters of the kernel `arguments`: the output, further buffers, and then the values.
///
/// Item 0 writes digests to the output: of the values' words, followed by the length and the last
/// element of each further buffer. Every second one of those is writable, and that element grows by 1.
#[derive(Clone, Debug)]
pub(crate) struct Arguments {
    /// The buffers after the output.
    pub(crate) buffers: usize,
    /// The words of each value, longest first.
    pub(crate) values: Vec<usize>,
}

/// The lengths of the values, in words. A Rust kernel needs a type for each.
const LENGTHS: [usize; 5] = [1024, 256, 64, 16, 1];

impl Arguments {
    /// Passes `words` in as few values as possible.
    pub(crate) fn with_tables(buffers: usize, mut words: usize) -> Self {
        let mut values = Vec::new();
        for length in LENGTHS {
            values.extend(std::iter::repeat_n(length, words / length));
            words %= length;
        }
        Self { buffers, values }
    }

    /// Passes each of `words` as a value of its own.
    pub(crate) fn with_scalars(buffers: usize, words: usize) -> Self {
        Self { buffers, values: vec![1; words] }
    }

    pub(crate) fn words(&self) -> usize {
        self.values.iter().sum()
    }

    /// The words that the kernel writes to its output.
    pub(crate) fn report_len(&self) -> usize {
        (self.words() + 2 * self.buffers).div_ceil(DIGEST_WORDS)
    }

    pub(crate) fn is_writable(buffer: usize) -> bool {
        buffer % 2 == 1
    }

    pub(crate) fn source(&self, dialect: Dialect) -> ModuleSource {
        let mut source = ModuleSource::new("arguments", [self.signature()]);
        if dialect == Dialect::Emulator {
            // Its kernel is built in, and learns the signature from these.
            let scalars = self.values.iter().filter(|length| **length == 1).count();
            source = (source.constant("BUFFERS", self.buffers as u32))
                .constant("SCALARS", scalars as u32)
                .constant("TABLE_WORDS", (self.words() - scalars) as u32);
        }
        let this = self.clone();
        let code = Translations {
            rust: Kernels::new().with("arguments", move |call| this.run(call)),
            opencl_c: self.opencl_c(),
            wgsl: self.wgsl(),
            emulator: "kernel arguments builtin=suite.arguments".into(),
        };
        // SAFETY: the kernel checks the output's length first, and that each buffer has an element.
        unsafe { code.add_to(source, dialect) }
    }

    fn signature(&self) -> Signature {
        let mut signature = Signature::new("arguments").write::<u32>("out");
        for index in 0..self.buffers {
            let access = if Self::is_writable(index) { Access::ReadWrite } else { Access::Read };
            signature = signature.buffer(&format!("b{index}"), Element::of::<u32>(), access);
        }
        for (index, length) in self.values.iter().enumerate() {
            signature = signature.value_of(&format!("v{index}"), Element::opaque(4 * length, 4));
        }
        signature
    }

    /// An expression for each word of the values, given the path to an array's elements.
    fn word_expressions(&self, member: &str) -> Vec<String> {
        let mut words = Vec::new();
        for (index, &length) in self.values.iter().enumerate() {
            match length {
                1 => words.push(format!("v{index}")),
                _ => words.extend((0..length).map(|word| format!("v{index}{member}[{word}]"))),
            }
        }
        words
    }

    fn run(&self, mut call: Call<'_>) -> Result<()> {
        let (out, mut buffers, mut report) = (call.output::<u32>()?, Vec::new(), Vec::new());
        let describe = |buffer: &[u32]| [buffer.len() as u32, *buffer.last().unwrap_or(&0)];
        for index in 0..self.buffers {
            if Self::is_writable(index) {
                let buffer = call.output::<u32>()?;
                buffers.extend(describe(buffer));
                buffer.last_mut().into_iter().for_each(|last| *last = last.wrapping_add(1));
            } else {
                buffers.extend(describe(call.input()?));
            }
        }
        for length in &self.values {
            match length {
                1024 => report.extend(call.value::<[u32; 1024]>()?),
                256 => report.extend(call.value::<[u32; 256]>()?),
                64 => report.extend(call.value::<[u32; 64]>()?),
                16 => report.extend(call.value::<[u32; 16]>()?),
                _ => report.push(call.value()?),
            }
        }
        let report = digests(&[report, buffers].concat());
        out.get_mut(..report.len()).into_iter().for_each(|out| out.copy_from_slice(&report));
        Ok(())
    }

    fn opencl_c(&self) -> String {
        let (mut params, mut updates) = (String::new(), String::new());
        let mut words = self.word_expressions(".words");
        for index in 0..self.buffers {
            let len = format!("HAL_LEN(b{index})");
            let last = format!("b{index}[{len} - 1]");
            words.extend([format!("(uint){len}"), format!("({len} ? {last} : 0)")]);
            if Self::is_writable(index) {
                params += &format!("global uint *b{index}, ");
                updates += &format!("if ({len}) {last} += 1;\n");
            } else {
                params += &format!("global const uint *b{index}, ");
            }
        }
        params.extend(self.values.iter().enumerate().map(|(index, length)| match length {
            1 => format!("uint v{index}, "),
            _ => format!("Table{length} v{index}, "),
        }));
        let types = LENGTHS.map(|n| format!("typedef struct {{ uint words[{n}]; }} Table{n};\n"));
        let (types, len, report) = (types.concat(), self.report_len(), digest_statements(&words));
        format!(
            "{types}
            kernel void arguments(global uint *out, {params}HAL_LAUNCH) {{
                HAL_BEGIN(arguments);
                if (HAL_INDEX(0) != 0 || HAL_LEN(out) < {len}) return;
                uint sum;
                {report}{updates}
            }}"
        )
    }

    fn wgsl(&self) -> String {
        let (mut arrays, mut updates) = (String::new(), String::new());
        let mut words = self.word_expressions("");
        for index in 0..self.buffers {
            let len = format!("arrayLength(&b{index})");
            let last = format!("b{index}[{len} - 1]");
            if Self::is_writable(index) {
                arrays += &format!("var<storage, read_write> b{index}: array<u32>;\n");
                updates += &format!("{last} += 1;\n");
            } else {
                arrays += &format!("var<storage> b{index}: array<u32>;\n");
            }
            words.extend([len, last]);
        }
        let params = self.values.iter().enumerate().map(|(index, length)| match length {
            1 => format!(", v{index}: u32"),
            _ => format!(", v{index}: array<u32, {length}>"),
        });
        let (params, report) = (params.collect::<String>(), digest_statements(&words));
        format!(
            "var<storage, read_write> out: array<u32>;
            {arrays}
            @compute @workgroup_size(GROUP_SIZE)
            fn arguments(@builtin(global_invocation_id) id: vec3u{params}) {{
                if id.x != 0 {{ return; }}
                var sum: u32;
                {report}{updates}
            }}"
        )
    }
}
