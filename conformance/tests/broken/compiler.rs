//! Bugs in compiling WGSL. Each changes the text as the faulty compiler would understand it.

use hal_core::backend::Module;
use hal_core::{Code, Device, ErrorKind, Format, ModuleSource, Result};

use crate::bugs::Bug;

/// Has the host build `code`, with the bug if it is one of these.
pub(crate) fn load(
    bug: Bug,
    host: &dyn Device,
    source: &ModuleSource,
    code: &Code,
) -> Result<Box<dyn Module>> {
    let replacing = |from: &str, to: &str| {
        let (blank, format) = (ModuleSource::new("changed", []), code.format());
        let text = code.text().unwrap_or_default().replace(from, to);
        let changed =
            if format == Format::WGSL { blank.wgsl(&text) } else { blank.standard_wgsl(&text) };
        host.load(source, changed.code_in(format).unwrap_or(code))
    };
    match bug {
        Bug::WgslCountsWholeGroups => replacing("item_count().x", "((item_count().x + 63) & ~63u)"),
        Bug::IndicesAreClamped => replacing("words[at]", "words[min(at, arrayLength(&words) - 1)]"),
        Bug::IndicesWrapAround => replacing("words[at]", "words[at * 4 / 4]"),
        Bug::BarriersDoNothing => replacing("workgroupBarrier();", ""),
        Bug::TiesRoundAwayFromZero => replacing("round(x[i])", "trunc(x[i] + 0.5 * sign(x[i]))"),
        Bug::MembersArePacked => replacing("@size(12) c", "c"),
        Bug::DivergentBarriersLoad => {
            let built = host.load(source, code).and_then(|module| {
                source.signatures().iter().try_for_each(|it| module.kernel(it).map(drop))?;
                Ok(module)
            });
            match built {
                Err(error) if error.kind() == ErrorKind::Compile => {
                    replacing("workgroupBarrier();", "")
                }
                built => built,
            }
        }
        _ => host.load(source, code),
    }
}
