//! One check, with the rules that it stands for.

use crate::contract::Rule;
use crate::support::Context;

/// One check of the suite.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub(crate) area: &'static str,
    pub(crate) name: &'static str,
    pub(crate) rules: &'static [Rule],
    pub(crate) run: fn(&Context) -> anyhow::Result<()>,
}

/// The cases of this area run once for each peer.
pub(crate) const PEER_AREA: &str = "peer";

/// The cases of this area run on each code path but the device's own code.
pub(crate) const WGSL_AREA: &str = "wgsl";

/// These areas launch often, and need no pool. They stand together in a run.
const FRUGAL_AREAS: [&str; 5] = ["indirect", "graph", "renewal", "profile", "wrapper"];

impl Case {
    /// Whether a light run spares it the pools and the repeat on the fallback host. At each launch,
    /// Oclgrind's race detector takes time for every byte that the driver has given out.
    pub(crate) fn is_frugal(&self) -> bool {
        FRUGAL_AREAS.contains(&self.area)
    }

    /// The area, `::` and the case's own name.
    pub fn name(&self) -> String {
        format!("{}::{}", self.area, self.name)
    }

    /// The group that it is counted in.
    pub fn area(&self) -> &'static str {
        self.area
    }

    /// The rules that it checks.
    pub fn rules(&self) -> &'static [Rule] {
        self.rules
    }
}

/// Declares a module's `CASES`: an area, then each function with its rules.
macro_rules! cases {
    ($area:expr; $($function:ident: $($rule:ident),+;)*) => {
        pub(crate) const CASES: &[$crate::Case] = &[$($crate::Case {
            area: $area,
            name: stringify!($function),
            rules: &[$($crate::Rule::$rule),+],
            run: $function,
        }),*];
    };
}
pub(crate) use cases;
