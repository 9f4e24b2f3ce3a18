//! Shader modules. One is only validated and described here, and each pipeline builds its kernel.

use std::future::ready;
use std::pin::Pin;
use std::sync::Arc;

use hal_runtime::host::Host;
use hal_runtime::{Error, Feature, ModuleSource, Result};
use hal_wgsl::front::EntryInfo;
use wgpu::custom::{ShaderCompilationInfoFuture, ShaderModuleInterface};
use wgpu::{CompilationInfo, CompilationMessage, CompilationMessageType, Features, SourceLocation};

use crate::context::Context;
use crate::error::require;
use crate::object::Object;
use crate::properties::shader_features;

/// The file's name in messages and profiles. A label could hold anything, so only a plain one is used.
fn file_name(label: Option<&str>) -> &str {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-./ ".contains(&byte);
    label.filter(|label| !label.is_empty() && label.bytes().all(is_plain)).unwrap_or("shader.wgsl")
}

#[derive(Debug)]
pub(crate) struct ShaderModule {
    pub(crate) object: Object<Shader>,
    messages: Vec<CompilationMessage>,
}

pub(crate) struct Shader {
    file: String,
    text: String,
    entries: Vec<EntryInfo>,
    /// The program has promised that every index is in bounds and that every loop ends.
    is_trusted: bool,
}

impl ShaderModule {
    /// `text` is `None` for a shader that is not WGSL.
    pub(crate) fn new(
        context: &Arc<Context>,
        label: Option<&str>,
        text: Option<&str>,
        checks: wgpu::ShaderRuntimeChecks,
    ) -> Self {
        let (mut messages, file) = (Vec::new(), file_name(label));
        let object = Object::new(context, "Device::create_shader_module", label, || {
            let text = text.ok_or_else(|| Error::unsupported("wgpu-on-hal takes only WGSL"))?;
            let is_trusted = !checks.bounds_checks && !checks.force_loop_bounding;
            (describe(context, file, text)
                .inspect_err(|error| messages.push(message(error, file, text))))
            .map(|entries| Shader {
                file: file.to_owned(),
                text: text.to_owned(),
                entries,
                is_trusted,
            })
        });
        Self { object, messages }
    }
}

fn describe(context: &Context, file: &str, text: &str) -> Result<Vec<EntryInfo>> {
    let entries = hal_wgsl::front::describe(file, text)?;
    let has_all_atomics = context.require_features(Features::SHADER_INT64_ATOMIC_ALL_OPS).is_ok();
    for &feature in entries.first().map_or(&[][..], EntryInfo::module_features) {
        if !(feature == Feature::I64Atomics && has_all_atomics) {
            context.require_features(shader_features(feature))?;
        }
    }
    Ok(entries)
}

impl Shader {
    /// The entry point of that name, or else the only one.
    pub(crate) fn entry(&self, name: Option<&str>) -> Result<&EntryInfo> {
        let entry = match name {
            Some(name) => (self.entries.iter().find(|entry| entry.name == name))
                .ok_or_else(|| Error::invalid(format!("there is no entry point {name:?}")))?,
            None => {
                let count = self.entries.len();
                require!(count == 1, "no entry point is named, and the module has {count}");
                &self.entries[0]
            }
        };
        match &entry.refusal {
            Some(refusal) => Err(refusal.clone().with_kind(hal_runtime::ErrorKind::Unsupported)),
            None => Ok(entry),
        }
    }

    /// A module with that one kernel.
    pub(crate) fn source(&self, entry: &EntryInfo) -> ModuleSource {
        let source = ModuleSource::new(&self.file, [entry.signature_with_uniform_buffers()]);
        let source = source.standard_wgsl(&self.text).fallback(Host);
        // SAFETY: the program made the same promise to `create_shader_module_trusted`, which is the
        // only way to turn those two checks off. No buffer is ever absent.
        if self.is_trusted { unsafe { source.trusted() } } else { source }
    }
}

fn message(error: &Error, file: &str, text: &str) -> CompilationMessage {
    CompilationMessage {
        message: error.to_string(),
        message_type: CompilationMessageType::Error,
        location: error.log().and_then(|log| location(log, file, text)),
    }
}

/// The place that a log gives as `file:line:column`, in bytes, with the length of its underline.
fn location(log: &str, file: &str, text: &str) -> Option<SourceLocation> {
    let (_, place) = log.split_once(&format!("─ {file}:"))?;
    let mut numbers = place.split([':', '\n']).map(|number| number.parse::<usize>().ok());
    let (line, column) = (numbers.next()??, numbers.next()??);
    let start: usize = text.split_inclusive('\n').take(line.checked_sub(1)?).map(str::len).sum();
    let bytes_of = |text: &str, chars| text.chars().take(chars).map(char::len_utf8).sum::<usize>();
    let position = bytes_of(&text[start..], column.checked_sub(1)?);
    // Lines of the source start with their number, and may hold this operator themselves.
    let marks = place.lines().filter(|line| line.trim_start().starts_with('│'));
    let underlined = marks.map(|line| line.matches('^').count()).find(|&count| count > 0);
    Some(SourceLocation {
        line_number: line as u32,
        line_position: position as u32 + 1,
        offset: (start + position) as u32,
        length: bytes_of(&text[start + position..], underlined.unwrap_or(0)) as u32,
    })
}

impl ShaderModuleInterface for ShaderModule {
    fn get_compilation_info(&self) -> Pin<Box<dyn ShaderCompilationInfoFuture>> {
        Box::pin(ready(CompilationInfo { messages: self.messages.clone() }))
    }
}
