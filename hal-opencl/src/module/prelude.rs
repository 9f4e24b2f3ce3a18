//! The text that the driver compiles ahead of a module: the convention's macros and the constants.

use std::collections::BTreeSet;

use hal_core::{Constant, Error, ErrorKind, ModuleSource, Result, Signature};

use super::hidden::Layout;

/// A compiler may quote a long line in each of thousands of messages.
const MAX_LOG_BYTES: usize = 1 << 20;

/// What goes before a module's own code.
pub(super) struct Prelude {
    pub(super) text: String,
    /// The module's name as a file in the log.
    file: String,
}

impl Prelude {
    /// Gives the author's line numbers to the log of a compiler that ignores `#line`.
    pub(super) fn renumber(&self, log: &str) -> String {
        let ahead = self.text.lines().count();
        let renumbered = |line: &str| {
            let (file, rest) = line.split_once(':')?;
            let (number, rest) = rest.split_once(':')?;
            let own = number.parse::<usize>().ok()?.checked_sub(ahead).filter(|&own| own > 0)?;
            let is_source = !file.ends_with(&self.file) && !file.ends_with(".h");
            is_source.then(|| format!("{}:{own}:{rest}", self.file))
        };
        let (kept, cut) = log.split_at(log.floor_char_boundary(MAX_LOG_BYTES));
        let lines = kept.lines().map(|line| renumbered(line).unwrap_or_else(|| line.to_owned()));
        let note = (!cut.is_empty()).then(|| format!("({} more bytes are left out)", cut.len()));
        lines.chain(note).collect::<Vec<_>>().join("\n")
    }
}

pub(super) fn write(
    source: &ModuleSource,
    code: &str,
    definitions: &str,
    layout: Layout,
) -> Result<Prelude> {
    let (views, in_buffer) = (layout.views, u8::from(layout.in_buffer));
    let mut text = format!("#define HAL_VIEWS {views}\n#define HAL_IN_BUFFER {in_buffer}\n");
    text += include_str!("prelude.cl");
    let mut begun = arguments_of("HAL_BEGIN", code);
    let defined = functions_of(code);
    for kernel in source.signatures() {
        let name = kernel.name();
        if !begun.remove(name) && kernel.buffers().count() > 0 && defined.contains(name) {
            // It would compile, and ignore where its views start.
            let log = format!("kernel `{name}` must start with `HAL_BEGIN({name});`");
            return Err(Error::new(ErrorKind::Compile, "a kernel breaks the calling convention")
                .with_log(log));
        }
        text += &format!("#define hal_begin_{name} {}(void)hal_launch\n", bindings(kernel));
    }
    // A file may hold more kernels than the module declares. They never run, but must compile.
    let lengths: String = arguments_of("HAL_LEN", code)
        .iter()
        .map(|buffer| format!("ulong HAL_LEN({buffer}) = 0; (void)HAL_LEN({buffer}); "))
        .collect();
    text += &format!("#define HAL_UNDECLARED {lengths}(void)hal_launch\n");
    for name in begun {
        text += &format!("#define hal_begin_{name} HAL_UNDECLARED\n");
    }
    text += definitions;
    for (name, value) in source.constants() {
        text += &format!("#define {name} {}\n", literal(value)?);
    }
    let plain = |c: char| if c.is_ascii_alphanumeric() || "-./".contains(c) { c } else { '_' };
    let file: String = source.name().chars().take(100).map(plain).collect();
    Ok(Prelude { text: format!("{text}#line 1 \"{file}\"\n"), file })
}

fn bindings(kernel: &Signature) -> String {
    let names = kernel.buffers().map(|(_, param, _)| &param.name).enumerate();
    names.map(|(slot, name)| format!("HAL_BIND({slot}, {name}) ")).collect()
}

fn literal(value: Constant) -> Result<String> {
    Ok(match value {
        Constant::Bool(value) => u8::from(value).to_string(),
        Constant::U32(value) => format!("{value}u"),
        // The digits of the least `int` are a `long` on their own.
        Constant::I32(i32::MIN) => format!("({} - 1)", i32::MIN + 1),
        Constant::I32(value) => format!("({value})"),
        Constant::F32(value) => format!("({value:e}f)"),
        _ => return Err(Error::unsupported(format!("OpenCL C has no constant like {value:?}"))),
    })
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Each word that `code` passes to the macro `name`.
fn arguments_of<'a>(name: &str, code: &'a str) -> BTreeSet<&'a str> {
    let argument = |rest: &'a str| {
        let inside = rest.trim_start().strip_prefix('(')?.trim_start();
        inside.split(|c| !is_word(c)).next().filter(|word| !word.is_empty())
    };
    code.split(name).skip(1).filter_map(argument).collect()
}

/// The `void` functions that `code` spells out, rather than making them with a macro.
fn functions_of<'a>(code: &'a str) -> BTreeSet<&'a str> {
    let name = |rest: &'a str| {
        let (name, rest) = rest.split_at(rest.find(|c| !is_word(c))?);
        rest.trim_start().starts_with('(').then_some(name)
    };
    code.split("void").skip(1).map(str::trim_start).filter_map(name).collect()
}
