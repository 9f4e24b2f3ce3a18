//! The cases, by area.

mod age;
mod callback;
mod choice;
mod copy;
mod count;
mod device;
mod driver;
mod event;
mod failure;
mod graph;
mod indirect;
mod launch;
mod limit;
mod memory;
mod module;
mod nonblocking;
mod number;
mod order;
mod peer;
mod pool;
mod profile;
mod random;
mod renewal;
mod shape;
mod size;
mod storage;
mod strain;
mod sweep;
mod task;
mod wgsl;
mod wrapper;

use crate::case::Case;

const AREAS: &[&[Case]] = &[
    device::CASES,
    copy::CASES,
    shape::CASES,
    order::CASES,
    event::CASES,
    nonblocking::download::CASES,
    nonblocking::queries::CASES,
    callback::CASES,
    task::CASES,
    memory::CASES,
    pool::CASES,
    storage::CASES,
    launch::CASES,
    module::CASES,
    failure::CASES,
    indirect::counts::CASES,
    indirect::limits::CASES,
    graph::recording::CASES,
    graph::replay::CASES,
    graph::code_paths::CASES,
    graph::order::CASES,
    graph::memory::CASES,
    graph::rebinding::CASES,
    graph::steady::CASES,
    graph::refusals::CASES,
    graph::failure::CASES,
    renewal::CASES,
    profile::CASES,
    wrapper::CASES,
    driver::CASES,
    number::CASES,
    wgsl::bindings::CASES,
    wgsl::groups::CASES,
    wgsl::numbers::CASES,
    wgsl::features::CASES,
    wgsl::safety::CASES,
    choice::CASES,
    limit::CASES,
    size::CASES,
    strain::CASES,
    count::CASES,
    age::CASES,
    peer::CASES,
    random::CASES,
    sweep::CASES,
];

/// Every case, in the order of a run.
pub fn cases() -> impl Iterator<Item = Case> {
    AREAS.iter().copied().flatten().copied()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::cases;
    use crate::Rule;

    #[test]
    fn every_rule_has_a_case() {
        let checked: HashSet<_> = cases().flat_map(|case| case.rules).collect();
        let unchecked: Vec<_> = Rule::ALL.iter().filter(|rule| !checked.contains(rule)).collect();
        assert!(unchecked.is_empty(), "no case checks {unchecked:?}");
    }

    #[test]
    fn the_manual_names_only_cases_that_exist() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/conformance.md");
        let manual = std::fs::read_to_string(path).unwrap();
        let is_case_name = |code: &&str| {
            code.split_once("::").is_some_and(|(area, _)| cases().any(|case| case.area == area))
        };
        let named: Vec<_> = manual.split('`').filter(is_case_name).collect();
        assert!(!named.is_empty());
        for name in named {
            assert!(cases().any(|case| case.name() == name), "there is no case {name}");
        }
    }
}
