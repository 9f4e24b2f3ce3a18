//! Shows that the suite catches broken backends. Each is the host with one realistic bug, runs in a
//! worker process, and must fail a case of the rule that the bug breaks.

mod bugs;
mod commands;
mod compiler;
mod device;
mod event;
mod graph;
mod indirect;
mod memory;
mod module;
mod stream;

use std::process::ExitCode;
use std::time::Duration;

use hal_conformance::{Case, Failure, FailureKind, Options, Outcome, Rule, Suite};
use libtest_mimic::{Arguments, Failed, Trial};

use bugs::{BUGS, Bug, FURTHER_RULES};
use device::Broken;

/// A race can hide on a loaded machine, where the work ends before anybody looks.
const ROUNDS: usize = 10;

fn suite(bug: Bug) -> Suite {
    let mut options = Options::default();
    if bug.hangs() {
        options.timeout = Duration::from_secs(3);
    }
    Suite::new(Broken(bug)).label(format!("{bug:?}")).options(options)
}

/// Runs the cases that `filter` accepts, up to the first failure that `counts`.
fn first_failure(
    bug: Bug,
    filter: impl Fn(&Case) -> bool,
    counts: impl Fn(&Failure) -> bool,
) -> Result<Option<Failure>, Failed> {
    let suite = suite(bug);
    let mut run = suite.start(&suite.first_device()?)?;
    let mut jobs = run.jobs().into_iter().filter(|job| filter(job.case()));
    Ok(jobs.find_map(|job| match run.case(&job).outcome {
        Outcome::Failed(failure) if counts(&failure) => Some(failure),
        _ => None,
    }))
}

/// The random programs and the sweeps find most bugs too, but say less about which rule is broken.
fn is_aimed_at(rule: Rule, case: &Case) -> bool {
    case.rules().contains(&rule) && case.area() != "sweep"
}

fn may_catch(rule: Rule, name: Option<&str>, case: &Case) -> bool {
    is_aimed_at(rule, case) && name.is_none_or(|name| name == case.name())
}

fn is_caught(bug: Bug, rule: Rule, name: Option<&str>) -> Result<Failure, Failed> {
    let expected = if bug.hangs() { FailureKind::Hang } else { FailureKind::Wrong };
    // Work reported as ended too early can crash on freed memory. That names no rule, so the search
    // goes on until a case has seen the bug itself.
    let counts = |failure: &Failure| failure.kind == expected;
    for _ in 0..ROUNDS {
        match first_failure(bug, |case| may_catch(rule, name, case), counts)? {
            None => {}
            Some(failure) if failure.to_string().contains(rule.text()) => return Ok(failure),
            Some(failure) => return Err(format!("the rule is not quoted in: {failure}").into()),
        }
    }
    Err(format!("no case noticed, under {rule}").into())
}

fn catches() -> impl Iterator<Item = (Bug, Rule, Option<&'static str>)> {
    BUGS.iter().copied().chain(FURTHER_RULES.iter().map(|&(bug, rule)| (bug, rule, None)))
}

/// Without this, a fault in the wrapper itself would pass for every catch.
fn the_wrapper_alone_passes() -> Result<(), Failed> {
    let is_used = |case: &Case| catches().any(|(_, rule, name)| may_catch(rule, name, case));
    first_failure(Bug::None, is_used, |_| true)?.map_or(Ok(()), |failure| Err(failure.into()))
}

fn random_programs_shrink(bug: Bug, most_steps: usize) -> Result<(), Failed> {
    let Failure { message, .. } = is_caught(bug, Rule::Sequential, None)?;
    let steps = message.lines().filter(|line| line.contains("  thread ")).count();
    if !(1..=most_steps).contains(&steps) || !message.contains("--seed") {
        return Err(format!("expected a seed and up to {most_steps} steps in: {message}").into());
    }
    Ok(())
}

fn main() -> ExitCode {
    let all = BUGS.iter().map(|(bug, ..)| *bug).chain([Bug::None]);
    all.for_each(|bug| suite(bug).serve_if_worker());

    let caught = catches().map(|(bug, rule, name)| {
        Trial::test(format!("{bug:?}_breaks_{}", rule.number()), move || {
            is_caught(bug, rule, name).map(drop)
        })
    });
    let shrunk = [
        Bug::CopyRoundsOffset,
        Bug::FillRepeatsOneByte,
        Bug::PitchIsIgnored,
        Bug::PitchHas16Bits,
        Bug::BatchEntrySizeHas16Bits,
        Bug::GraphLosesItsLastCommand,
        Bug::CountOfZeroRunsOneGroup,
    ]
    .map(|bug| (bug, 8))
    .into_iter()
    // It takes three buffers, a recording, a rebinding and two replays.
    .chain([(Bug::GraphKeyOmitsAddresses, 12)])
    .map(|(bug, most)| {
        Trial::test(format!("{bug:?}_shrinks"), move || random_programs_shrink(bug, most))
    });
    let control = Trial::test("the_wrapper_alone_passes", the_wrapper_alone_passes);
    let trials = [control].into_iter().chain(caught).chain(shrunk).collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
