//! What cargo knows about the workspace.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use serde::Deserialize;

/// Runs cargo with its diagnostics in view, and returns its standard output.
pub(crate) fn output(cargo: &mut Command) -> Result<Vec<u8>> {
    let output = cargo.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{cargo:?} failed");
    Ok(output.stdout)
}

#[derive(Deserialize)]
pub(crate) struct Workspace {
    /// The members that can be published.
    pub(crate) packages: Vec<Package>,
    pub(crate) target_directory: PathBuf,
}

#[derive(Deserialize)]
pub(crate) struct Package {
    pub(crate) name: String,
    manifest_path: PathBuf,
    /// The registries that it may go to, if they are limited.
    publish: Option<Vec<String>>,
    features: BTreeMap<String, Vec<String>>,
    targets: Vec<Target>,
    dependencies: Vec<Dependency>,
    metadata: Option<Metadata>,
}

#[derive(Deserialize)]
struct Metadata {
    /// The paths that only the project's own crates may use, and that any version may change.
    #[serde(default)]
    internal: Vec<String>,
}

#[derive(Deserialize)]
pub(crate) struct Target {
    pub(crate) name: String,
    kind: Vec<String>,
}

#[derive(Deserialize)]
struct Dependency {
    name: String,
    req: String,
    /// `None` for a normal dependency.
    kind: Option<String>,
    path: Option<PathBuf>,
}

impl Workspace {
    pub(crate) fn read() -> Result<Self> {
        let json =
            output(Command::new("cargo").args(["metadata", "--no-deps", "--format-version=1"]))?;
        let mut workspace: Self = serde_json::from_slice(&json)?;
        workspace.packages.retain(|package| package.publish != Some(Vec::new()));
        Ok(workspace)
    }
}

impl Target {
    fn is(&self, kind: &str) -> bool {
        self.kind.iter().any(|own| own == kind)
    }
}

impl Package {
    pub(crate) fn source_folder(&self) -> PathBuf {
        self.manifest_path.with_file_name("src")
    }

    pub(crate) fn library(&self) -> Option<&str> {
        let library = self.targets.iter().find(|target| target.is("lib") || target.is("rlib"));
        library.map(|target| target.name.as_str())
    }

    /// Whether the line mentions one of its internal paths, or something within one.
    pub(crate) fn is_internal(&self, line: &str) -> bool {
        let mut paths = self.metadata.iter().flat_map(|metadata| &metadata.internal);
        paths.any(|path| {
            let mut rests = line.split(|c| !is_in_path(c)).filter_map(|it| it.strip_prefix(path));
            rests.any(|rest| rest.is_empty() || rest.starts_with(':'))
        })
    }

    /// Its programs, its features, and which of its own features each feature turns on.
    pub(crate) fn promises(&self) -> Vec<String> {
        let programs = self.targets.iter().filter(|target| target.is("bin"));
        let mut lines: Vec<_> = programs.map(|target| format!("program {}", target.name)).collect();
        for (feature, enabled) in &self.features {
            lines.push(format!("feature {feature}"));
            let own = enabled.iter().filter(|other| self.features.contains_key(*other));
            lines.extend(own.map(|other| format!("feature {feature} enables {other}")));
        }
        lines
    }

    /// The outside crates that `lines` mention. Their next major version has other types under the
    /// same names, so the version is part of the interface.
    pub(crate) fn public_dependencies(&self, lines: &[String]) -> Vec<String> {
        let is_public = |dependency: &&Dependency| {
            let name = dependency.name.replace('-', "_");
            let mut words = lines.iter().flat_map(|line| line.split(|c| !is_in_path(c)));
            dependency.kind.is_none()
                && dependency.path.is_none()
                && words.any(|word| word.split("::").next() == Some(&name))
        };
        let public = self.dependencies.iter().filter(is_public);
        public
            .map(|Dependency { name, req, .. }| format!("dependency {name} {}", major(req)))
            .collect()
    }
}

/// Whether `c` can be part of a Rust path.
pub(crate) fn is_in_path(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | ':')
}

/// The part of a version requirement that compatible versions share.
fn major(requirement: &str) -> String {
    let parts: Vec<_> = requirement.trim_start_matches(['^', '~', '=']).split('.').collect();
    let zeros = parts.iter().take_while(|part| **part == "0").count();
    parts[..parts.len().min(zeros + 1)].join(".")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_manifest_promises_its_features_and_its_public_dependencies() {
        let package: Package = serde_json::from_value(json!({
            "name": "p",
            "manifest_path": "Cargo.toml",
            "features": {"default": ["gpu"], "gpu": ["dep:ocl", "ocl/fast"]},
            "targets": [{"name": "tool", "kind": ["bin"]}, {"name": "soak", "kind": ["test"]}],
            "dependencies": [
                {"name": "ocl", "req": "^0.19.7"},
                {"name": "half-float", "req": "^2.4"},
                {"name": "float", "req": "^1"},
            ],
        }))
        .unwrap();
        assert_eq!(
            package.promises(),
            ["program tool", "feature default", "feature default enables gpu", "feature gpu"]
        );
        assert_eq!(
            package.public_dependencies(&["pub fn p::f(&ocl::Queue) -> half_float::F16".into()]),
            ["dependency ocl 0.19", "dependency half-float 2"]
        );
    }
}
