//! The backends that a program knows, and the devices that it has open.

use std::fmt;
use std::sync::Arc;

use arc_swap::ArcSwap;
use hal_core::{Backend, Device, DeviceHandle, DeviceInfo, DeviceKind, Error, ErrorKind, Result};

use crate::cache::DeviceCache;
use crate::listing::{Listing, Unavailable, is_gpu, rank};
use crate::selector::{AUTO, Choice, GPU, normalise, parse};

/// Overrides `auto`.
const VARIABLE: &str = "HAL_DEVICE";

struct Entry {
    backend: Arc<dyn Backend>,
    names: Vec<String>,
    /// Stands for a backend of this project whose cargo feature is off.
    is_placeholder: bool,
    open: DeviceCache,
}

impl Entry {
    fn new(backend: impl Backend + 'static, is_placeholder: bool) -> Arc<Self> {
        let names = [backend.name()].into_iter().chain(backend.aliases().iter().copied());
        let names = names.map(normalise).collect();
        Arc::new(Self {
            backend: Arc::new(backend),
            names,
            is_placeholder,
            open: DeviceCache::default(),
        })
    }

    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        let devices = self.backend.devices()?;
        if devices.is_empty() {
            return Err(Error::new(ErrorKind::Unavailable, "its driver reports no device"));
        }
        Ok(devices)
    }

    fn open(&self, index: usize) -> Result<DeviceHandle> {
        self.open.get_or_open(index, || DeviceHandle::new(self.backend.open(index)?))
    }
}

/// A set of backends to open devices from. Most programs use the [global one](crate::registry()).
#[derive(Default)]
pub struct Registry {
    /// It has no lock, which a forked child could find held for good.
    entries: ArcSwap<Vec<Arc<Entry>>>,
}

macro_rules! built_in {
    ($feature:literal, $backend:expr, $aliases:expr) => {{
        #[cfg(feature = $feature)]
        let entry = Entry::new($backend, false);
        #[cfg(not(feature = $feature))]
        let entry = Entry::new(NotCompiled { feature: $feature, aliases: &$aliases }, true);
        entry
    }};
}

impl Registry {
    /// A registry without backends.
    pub fn new() -> Self {
        Self::default()
    }

    /// A registry of this project's backends. One whose cargo feature is off is known but
    /// unavailable, so that a fallback list means the same in every build.
    pub fn with_built_in_backends() -> Self {
        let entries = vec![
            built_in!("host", hal_host::Host, ["cpu"]),
            built_in!("acl", hal_acl::Acl::default(), ["ascend", "npu", "cann"]),
            built_in!("opencl", hal_opencl::OpenCl, ["cl", "ocl"]),
            built_in!("wgpu", hal_wgpu::Wgpu, ["webgpu", "vulkan"]),
        ];
        Self { entries: ArcSwap::from_pointee(entries) }
    }

    /// Adds a backend. Its name and aliases must be new, and free of `:` and `,`.
    pub fn register(&self, backend: impl Backend + 'static) -> Result<()> {
        let entry = Entry::new(backend, false);
        loop {
            let old = self.entries();
            let is_taken =
                |name| old.iter().any(|old| !old.is_placeholder && old.names.contains(name));
            let is_bad = |name: &str| name.is_empty() || name == AUTO || name.contains([':', ',']);
            if let Some(name) = entry.names.iter().find(|name| is_bad(name) || is_taken(name)) {
                let why = if is_bad(name) {
                    "is empty, is `auto`, or has a `:` or a `,`"
                } else {
                    "is taken"
                };
                return Err(Error::invalid(format!("the backend name {name:?} {why}")));
            }
            let kept =
                old.iter().filter(|old| !old.names.iter().any(|name| entry.names.contains(name)));
            let new = Arc::new(kept.chain([&entry]).cloned().collect());
            // This fails only if another thread has registered a backend meanwhile.
            if Arc::ptr_eq(&self.entries.compare_and_swap(&old, new), &old) {
                return Ok(());
            }
        }
    }

    fn entries(&self) -> Arc<Vec<Arc<Entry>>> {
        self.entries.load_full()
    }

    /// Every backend, whether it has a device or not.
    pub fn backends(&self) -> Vec<Arc<dyn Backend>> {
        self.entries().iter().map(|entry| Arc::clone(&entry.backend)).collect()
    }

    /// Every device, and why each other backend has none. It opens nothing.
    pub fn devices(&self) -> Listing {
        let mut listing = self.devices_with_duplicates();
        listing.devices.retain(|device| device.duplicate_of.is_none());
        listing
    }

    fn devices_with_duplicates(&self) -> Listing {
        let mut listing = Listing::default();
        for entry in self.entries().iter() {
            match entry.devices() {
                Ok(devices) => listing.devices.extend(devices),
                Err(reason) => {
                    listing
                        .unavailable
                        .push(Unavailable { backend: entry.backend.name().into(), reason });
                }
            }
        }
        listing
    }

    /// Opens the device that a [selector](crate#selectors) names. Opening a device again gives an
    /// equal handle, unless it has been lost. Its pool and settings last only while some handle,
    /// stream or buffer keeps it open.
    pub fn open(&self, selector: &str) -> Result<DeviceHandle> {
        if parse(selector)? == [Choice::Auto]
            && let Some(chosen) = std::env::var_os(VARIABLE)
        {
            return self
                .open_first(&chosen.to_string_lossy())
                .map_err(|error| error.context(VARIABLE));
        }
        self.open_first(selector)
    }

    /// A backend's own device, opened anew and without the safe layer: for a wrapper to go around.
    pub fn open_native(&self, device: &DeviceInfo) -> Result<Arc<dyn Device>> {
        self.find(&normalise(&device.backend))?.backend.open(device.index)
    }

    fn open_first(&self, selector: &str) -> Result<DeviceHandle> {
        let choices = parse(selector)?;
        // A misspelt name is a mistake even if an earlier entry would have opened.
        for choice in &choices {
            if let Choice::Backend { name, .. } = choice
                && name != GPU
            {
                self.find(name)?;
            }
        }
        let mut failures = Vec::new();
        for choice in &choices {
            let opened = match choice {
                Choice::Auto => self.open_best(),
                Choice::Backend { name, index } if name == GPU && self.entry(name).is_none() => {
                    self.open_gpu(*index)
                }
                Choice::Backend { name, index } => self.open_in(name, *index),
            };
            match opened {
                Ok(device) => return Ok(device),
                Err(error) => failures.push(error),
            }
        }
        Err(combined(failures))
    }

    fn entry(&self, name: &str) -> Option<Arc<Entry>> {
        self.entries().iter().find(|entry| entry.names.iter().any(|known| known == name)).cloned()
    }

    fn find(&self, name: &str) -> Result<Arc<Entry>> {
        self.entry(name).ok_or_else(|| {
            let entries = self.entries();
            let backends: Vec<_> = entries.iter().map(|entry| entry.backend.name()).collect();
            let backends = backends.join(", ");
            self.not_found(format!("{name:?} is not `auto`, `gpu` or a backend ({backends})"))
        })
    }

    fn not_found(&self, what: String) -> Error {
        let ids: Vec<_> = self.devices().devices.iter().map(DeviceInfo::id).collect();
        let ids = if ids.is_empty() { "none".into() } else { ids.join(", ") };
        Error::new(ErrorKind::NotFound, format!("{what}; the devices here are: {ids}"))
    }

    fn open_in(&self, name: &str, index: Option<usize>) -> Result<DeviceHandle> {
        let entry = self.find(name)?;
        let name = entry.backend.name();
        let devices = entry.devices().map_err(|error| error.context(name))?;
        let wanted =
            devices.iter().filter(|device| index.is_none_or(|index| index == device.index));
        let Some(device) = wanted.min_by_key(|device| rank(device)) else {
            return Err(self.not_found(format!("there is no {name}:{}", index.unwrap_or(0))));
        };
        entry.open(device.index).map_err(|error| error.context(device.id()))
    }

    fn open_best(&self) -> Result<DeviceHandle> {
        let listing = self.devices_with_duplicates();
        let real = listing.best_first().into_iter().filter(|it| it.kind != DeviceKind::Software);
        self.open_any(&listing, real, "no accelerator opens, and no host backend")
    }

    fn open_gpu(&self, position: Option<usize>) -> Result<DeviceHandle> {
        let listing = self.devices_with_duplicates();
        let Some(position) = position else {
            let gpus = listing.best_first().into_iter().filter(|device| is_gpu(device));
            return self.open_any(
                &listing,
                gpus,
                "no GPU opens, and software devices do not count",
            );
        };
        let mut gpus = listing.physical_devices().into_iter().filter(|views| is_gpu(views[0]));
        let views = gpus.nth(position);
        let views = views.ok_or_else(|| self.not_found(format!("there is no {GPU}:{position}")))?;
        self.open_any(&listing, views, "that GPU does not open")
    }

    /// The first of the listing's `candidates` that opens.
    fn open_any<'a>(
        &self,
        listing: &Listing,
        candidates: impl IntoIterator<Item = &'a DeviceInfo>,
        otherwise: &str,
    ) -> Result<DeviceHandle> {
        let mut failures = vec![Error::new(ErrorKind::Unavailable, otherwise)];
        for device in candidates {
            let entry = self.find(&normalise(&device.backend));
            match entry.and_then(|entry| entry.open(device.index)) {
                Ok(device) => return Ok(device),
                Err(error) => {
                    let error = error.context(device.id());
                    tracing::warn!(%error, "passing over a device that does not open");
                    failures.push(error);
                }
            }
        }
        let absent = listing.unavailable.iter();
        failures.extend(absent.map(|absent| absent.reason.clone().context(&absent.backend)));
        Err(combined(failures))
    }
}

fn combined(failures: Vec<Error>) -> Error {
    match &failures[..] {
        [only] => only.clone(),
        all => {
            let reasons: Vec<_> = all.iter().map(reason).collect();
            Error::new(ErrorKind::Unavailable, format!("no device opens: {}", reasons.join("; ")))
        }
    }
}

/// An error's message, with what the driver answered.
fn reason(error: &Error) -> String {
    match error.driver_code().zip(error.driver_text()) {
        Some((code, text)) => format!("{} (driver code {code}: {text})", error.message()),
        None => error.message().to_owned(),
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.entries().iter().map(|entry| entry.backend.name())).finish()
    }
}

#[allow(dead_code, reason = "unused when every backend's feature is on")]
struct NotCompiled {
    feature: &'static str,
    aliases: &'static [&'static str],
}

#[allow(dead_code, reason = "as for the type")]
impl NotCompiled {
    fn reason(&self) -> Error {
        let advice = format!("not compiled in; turn on hal-runtime's `{}` feature", self.feature);
        Error::new(ErrorKind::Unavailable, advice)
    }
}

impl Backend for NotCompiled {
    fn name(&self) -> &str {
        self.feature
    }

    fn aliases(&self) -> &[&str] {
        self.aliases
    }

    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        Err(self.reason())
    }

    fn open(&self, _: usize) -> Result<Arc<dyn Device>> {
        Err(self.reason())
    }
}
