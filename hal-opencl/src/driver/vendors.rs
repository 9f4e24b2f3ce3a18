//! The drivers that are registered with the ICD loader, which itself never says why it skips one.

use std::env;
use std::path::{Path, PathBuf};

use libloading::Library;

/// The end of every message about a missing driver.
pub(crate) const ADVICE: &str = "install your GPU vendor's OpenCL driver, or PoCL to run on the \
    CPU (Debian and Ubuntu: `apt install pocl-opencl-icd`)";

/// One registered driver.
struct Vendor {
    /// The file or the environment variable that names it.
    origin: String,
    library: std::io::Result<PathBuf>,
}

impl Vendor {
    fn in_file(path: &Path) -> Self {
        let library = std::fs::read_to_string(path).map(|text| text.trim().into());
        Self { origin: path.display().to_string(), library }
    }

    fn explain(&self) -> String {
        let origin = &self.origin;
        let library = match &self.library {
            Ok(library) => library,
            Err(error) => return format!("{origin} cannot be read: {error}"),
        };
        // SAFETY: the loader has opened the same library. It is never closed, since a driver may
        // have started threads.
        match unsafe { Library::new(library) }.map(std::mem::forget) {
            Ok(()) => format!("{origin} names {library:?}, which loads but offers no platform"),
            Err(error) => format!("{origin} names {library:?}, which does not load: {error}"),
        }
    }
}

/// The drivers, by the conventions that the loaders of Khronos and of ocl-icd follow on Unix.
fn registered() -> Vec<Vendor> {
    let setting = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let named = |origin: &str, library| Vendor { origin: origin.into(), library: Ok(library) };
    let folder = setting("OPENCL_VENDOR_PATH").unwrap_or_else(|| "/etc/OpenCL/vendors".into());
    let is_icd = |path: &Path| path.extension().is_some_and(|extension| extension == "icd");
    let mut vendors = Vec::new();
    let mut files = Vec::new();
    match setting("OCL_ICD_VENDORS") {
        Some(file) if is_icd(&file) => {
            files.extend([folder.join(&file), file].into_iter().find(|path| path.exists()));
        }
        Some(library) if library.is_file() => vendors.push(named("OCL_ICD_VENDORS", library)),
        chosen => {
            let entries = std::fs::read_dir(chosen.unwrap_or(folder)).into_iter().flatten();
            files.extend(entries.flatten().map(|entry| entry.path()).filter(|path| is_icd(path)));
        }
    }
    files.sort();
    vendors.extend(files.iter().map(|path| Vendor::in_file(path)));
    for list in setting("OCL_ICD_FILENAMES").iter() {
        vendors.extend(env::split_paths(list).map(|path| named("OCL_ICD_FILENAMES", path)));
    }
    vendors
}

pub(crate) fn has_pocl() -> bool {
    let mut libraries = registered().into_iter().filter_map(|vendor| vendor.library.ok());
    libraries.any(|library| library.to_string_lossy().contains("libpocl"))
}

/// Why the loader has no platform: what is wrong with each driver, or what to install.
pub(crate) fn explain() -> String {
    let reasons: Vec<_> = registered().iter().map(Vendor::explain).collect();
    if reasons.is_empty() { ADVICE.to_owned() } else { reasons.join("; ") }
}

/// What to do when the loader itself does not load.
pub(crate) fn advice_without_loader() -> String {
    match registered().first() {
        Some(Vendor { origin, .. }) => format!(
            "{origin} registers a driver, which needs the ICD loader \
            (Debian and Ubuntu: the package `ocl-icd-libopencl1`)"
        ),
        None => ADVICE.to_owned(),
    }
}
