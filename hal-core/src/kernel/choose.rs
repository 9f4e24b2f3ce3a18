//! Choosing the code for each kernel of a module.
//!
//! The kernels start as one list. Each piece of code that the device runs, best first, takes those
//! that it holds and is built for them. The fallback host then does the same with the rest.
//!
//! Standard WGSL is only validated then. A kernel of it that later turns out to need 16-bit floats
//! gets its code from a second search, on the host alone.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::build::{Build, check_constants};
use super::choice::{Choice, Choices, ChosenCode};
use super::fallback;
use super::library::Library;
use super::runner::Runner;
use crate::error::{Error, Result};
use crate::properties::Feature;
use crate::resource::{DeviceHandle, SharedBuild};
use crate::source::{Code, CodePath, Format, ModuleSource, Signature};

/// What the code is wanted for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Load,
    /// For a signature that the author of tuned code never saw, so only WGSL will do.
    Variant,
    /// The same, during a launch.
    LateVariant,
}

#[derive(Clone, Copy)]
pub(super) struct Search<'a> {
    source: &'a ModuleSource,
    purpose: Purpose,
    is_on_fallback: bool,
}

#[derive(Default)]
pub(super) struct Found {
    /// For the kernels that have a code path.
    pub(super) choices: Choices,
    /// The builds in which the module's variables may live.
    pub(super) variable_owners: Vec<Arc<SharedBuild>>,
}

/// The kernels that have no code yet, by name, each with its position in the module.
type Waiting<'a> = BTreeMap<&'a str, (usize, &'a Signature)>;

fn all_waiting(kernels: &[Signature]) -> Waiting<'_> {
    kernels.iter().enumerate().map(|kernel| (kernel.1.name(), kernel)).collect()
}

impl<'a> Search<'a> {
    pub(super) fn new(source: &'a ModuleSource, purpose: Purpose) -> Self {
        Self { source, purpose, is_on_fallback: false }
    }

    /// Finds the best code for each of `kernels`.
    pub(super) fn run(self, device: &DeviceHandle, kernels: &[Signature]) -> Result<Found> {
        let mut waiting = all_waiting(kernels);
        let mut found = self.run_on(device, &mut waiting)?;
        found.choices.extend(self.run_on_host(device, waiting)?);
        Ok(found)
    }

    /// The code that the fallback host has for the module's kernels.
    pub(super) fn all_on_host(self, device: &DeviceHandle) -> Result<Choices> {
        self.run_on_host(device, all_waiting(self.source.signatures()))
    }

    /// Whether a kernel that a device has refused in this way runs on the host instead.
    pub(super) fn moves_to_host(self, refusal: &Error) -> bool {
        refusal.feature() == Some(Feature::F16)
            && self.allows(CodePath::Fallback)
            && self.source.choices.fallback.is_some()
    }

    fn run_on_host(self, device: &DeviceHandle, mut waiting: Waiting) -> Result<Choices> {
        if !waiting.is_empty()
            && let Some(host) = self.host(device)
        {
            return Ok(self.on_fallback().run_on(&host?, &mut waiting)?.choices);
        }
        Ok(Choices::default())
    }

    fn run_on(self, device: &DeviceHandle, waiting: &mut Waiting) -> Result<Found> {
        let mut found = Found::default();
        waiting.retain(|name, (_, signature)| {
            let Some(library) = self.library(device, name) else { return true };
            let runner = Runner::library(device, self.source.name(), signature, library);
            let runner = if self.is_on_fallback { runner.into_fallback() } else { runner };
            found.choices.insert((*name).to_owned(), Choice::Library(Arc::new(runner)));
            false
        });
        let is_by_kernel = self.source.chooses_by_kernel();
        for (path, code) in self.candidates(device) {
            let taken = match code.kernels().filter(|_| is_by_kernel) {
                Some(names) => {
                    names.iter().filter_map(|name| waiting.remove_entry(&**name)).collect()
                }
                None => std::mem::take(waiting),
            };
            // A module of one format is built even without kernels, for its variables.
            if !taken.is_empty() || !is_by_kernel {
                self.build(device, path, code, taken, waiting, &mut found)?;
            }
        }
        Ok(found)
    }

    /// Builds `code` for the kernels that it has `taken`. Those that must move to the host go back
    /// to `waiting`.
    fn build<'k>(
        self,
        device: &DeviceHandle,
        path: CodePath,
        code: &Code,
        taken: Waiting<'k>,
        waiting: &mut Waiting<'k>,
        found: &mut Found,
    ) -> Result<()> {
        let mut kernels: Vec<_> = taken.values().copied().collect();
        kernels.sort_unstable_by_key(|(position, _)| *position);
        let owns_variables = self.purpose == Purpose::Load
            && !self.is_on_fallback
            && !self.source.variables().is_empty()
            && device.capabilities().is_native(Feature::DeviceVariables);
        let is_late = self.purpose == Purpose::LateVariant;
        let is_deferred = self.purpose == Purpose::Load && code.format() == Format::STANDARD_WGSL;
        let source = self.source;
        let build = Build { device, source, code, owns_variables, is_late, is_deferred };
        let build = match build.run(kernels.iter().map(|(_, signature)| *signature)) {
            Ok(build) => Arc::new(build),
            Err(error) if self.moves_to_host(&error) => {
                waiting.extend(taken);
                return Ok(());
            }
            Err(error) => return Err(error),
        };
        for (index, (position, signature)) in kernels.into_iter().enumerate() {
            let choice = Choice::Code(Box::new(ChosenCode {
                device: device.clone(),
                signature: signature.clone(),
                path,
                is_on_fallback: self.is_on_fallback,
                is_confined: path == CodePath::Wgsl && !source.is_trusted(),
                build: Arc::clone(&build),
                index,
                runner: OnceLock::new(),
            }));
            match (!is_deferred).then(|| choice.runner()) {
                Some(Err(error)) if self.moves_to_host(&error) => {
                    waiting.insert(signature.name(), (position, signature));
                }
                Some(Err(error)) => return Err(error),
                _ => drop(found.choices.insert(signature.name().to_owned(), choice)),
            }
        }
        found.variable_owners.extend(owns_variables.then_some(build));
        Ok(())
    }

    /// The code paths that a kernel has, best first.
    pub(super) fn code_paths(self, device: &DeviceHandle, kernel: &str) -> Vec<CodePath> {
        let mut paths = Vec::from_iter(self.library(device, kernel).map(|_| CodePath::Library));
        let candidates = self.all_candidates(device).into_iter();
        paths.extend(candidates.filter(|(_, code)| code.holds(kernel)).map(|(path, _)| path));
        if let Some(Ok(host)) = self.host(device)
            && !self.on_fallback().code_paths(&host, kernel).is_empty()
        {
            paths.push(CodePath::Fallback);
        }
        paths.dedup();
        paths
    }

    /// The code that a load builds from, best first.
    fn candidates(self, device: &DeviceHandle) -> Vec<(CodePath, &'a Code)> {
        let mut candidates = self.all_candidates(device);
        if !self.source.chooses_by_kernel() {
            candidates.truncate(1);
        }
        candidates
    }

    /// The allowed code in the device's formats, best first.
    pub(super) fn all_candidates(self, device: &DeviceHandle) -> Vec<(CodePath, &'a Code)> {
        if check_constants(device, self.source).is_err() {
            return Vec::new();
        }
        let mut candidates = Vec::new();
        for &format in device.formats() {
            let path = if format.is_wgsl() { CodePath::Wgsl } else { CodePath::Native };
            let newest_first = self.source.all_code().iter().rev();
            let usable = newest_first.filter(|code| code.format() == format && self.allows(path));
            candidates.extend(usable.map(|code| (path, code)));
        }
        if self.source.chooses_by_kernel() {
            candidates.sort_by_key(|(path, _)| *path as u8);
        }
        candidates
    }

    fn library(self, device: &DeviceHandle, kernel: &str) -> Option<Library> {
        self.allows(CodePath::Library).then(|| Library::find(device, self.source, kernel))?
    }

    fn host(self, device: &DeviceHandle) -> Option<Result<DeviceHandle>> {
        self.allows(CodePath::Fallback).then(|| fallback::host(device, self.source))?
    }

    fn on_fallback(self) -> Self {
        Self { is_on_fallback: true, ..self }
    }

    fn allows(self, path: CodePath) -> bool {
        let choices = &self.source.choices;
        let is_tuned = matches!(path, CodePath::Library | CodePath::Native);
        // Once on the host, the code path that was forced is already taken.
        let is_wanted = if self.is_on_fallback {
            path != CodePath::Fallback
        } else {
            choices.only.is_none_or(|only| only == path)
        };
        is_wanted
            && !choices.refused.contains(&path)
            && (self.purpose == Purpose::Load || !is_tuned)
    }
}
