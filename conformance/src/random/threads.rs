//! Running a program on its threads, and comparing what it reads with the model.
//!
//! A thread holds a call back only until the earlier calls that it conflicts with have returned.
//! Their work is then merely queued, and all other calls race freely.

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Context, Result};
use hal_core::{DeviceHandle, Error, ModuleHandle};
use parking_lot::{Condvar, Mutex};

use super::machine::Machine;
use super::model::{Contents, Model};
use super::names::Place;
use super::op::Name;
use super::program::{Program, Step};

/// Runs `program`, and fails at the first error or wrong byte.
pub(crate) fn check(
    program: &Program,
    device: &DeviceHandle,
    kernels: Option<&ModuleHandle>,
) -> Result<()> {
    let run = Run {
        tasks: plan(program),
        machine: Machine::new(device, kernels),
        progress: Mutex::new(Progress {
            has_returned: vec![false; program.0.len()],
            failure: None,
        }),
        advanced: Condvar::new(),
    };
    let last_thread = program.0.iter().map(|step| step.thread).max().unwrap_or(0);
    std::thread::scope(|scope| {
        let run = &run;
        for thread in 1..=last_thread {
            scope.spawn(move || run.work(thread));
        }
        run.work(0);
    });
    let failure = run.progress.lock().failure.take();
    let finished = run.machine.finish().context("at the end");
    failure.map_or(finished, Err)
}

struct Task<'a> {
    step: &'a Step,
    /// The steps of other threads that must have returned.
    after: Vec<usize>,
    expected: Contents,
}

/// What a step uses, and whether it changes it.
struct Claim {
    what: Claimed,
    is_exclusive: bool,
}

enum Claimed {
    Name(Name),
    Bytes(Place),
}

impl Claim {
    fn conflicts_with(&self, other: &Self) -> bool {
        let is_shared = match (&self.what, &other.what) {
            (Claimed::Name(this), Claimed::Name(that)) => this == that,
            (Claimed::Bytes(here), Claimed::Bytes(there)) => here.overlaps(there),
            _ => false,
        };
        is_shared && (self.is_exclusive || other.is_exclusive)
    }
}

fn plan(program: &Program) -> Vec<Task<'_>> {
    let mut model = Model::default();
    let mut earlier: Vec<(usize, usize, Claim)> = Vec::new();
    let tasks = program.0.iter().enumerate().map(|(index, step)| {
        let Step { thread, op, .. } = step;
        let needed = op.needs().into_iter().map(|name| (Claimed::Name(name), false));
        let changed = op.changes().map(|name| (Claimed::Name(name), true));
        let touched = (model.names.accesses(op).into_iter())
            .map(|(part, access)| (Claimed::Bytes(model.names.locate(part)), access.writes()));
        let claims = needed.chain(changed).chain(touched);
        let claims: Vec<_> =
            claims.map(|(what, is_exclusive)| Claim { what, is_exclusive }).collect();
        let conflicts = earlier.iter().filter(|(_, by, old)| {
            by != thread && claims.iter().any(|claim| claim.conflicts_with(old))
        });
        let after = conflicts.map(|(index, ..)| *index).collect();
        earlier.extend(claims.into_iter().map(|claim| (index, *thread, claim)));
        Task { step, after, expected: model.apply(op) }
    });
    tasks.collect()
}

struct Run<'a> {
    tasks: Vec<Task<'a>>,
    machine: Machine<'a>,
    progress: Mutex<Progress>,
    advanced: Condvar,
}

struct Progress {
    has_returned: Vec<bool>,
    failure: Option<anyhow::Error>,
}

impl Run<'_> {
    /// False once any thread has failed.
    fn wait_for_turn(&self, task: &Task) -> bool {
        let mut progress = self.progress.lock();
        self.advanced.wait_while(&mut progress, |Progress { has_returned, failure }| {
            failure.is_none() && task.after.iter().any(|&earlier| !has_returned[earlier])
        });
        progress.failure.is_none()
    }

    fn work(&self, thread: usize) {
        let own = self.tasks.iter().enumerate().filter(|(_, task)| task.step.thread == thread);
        for (index, task) in own {
            if !self.wait_for_turn(task) {
                return;
            }
            // A panic must release the other threads too.
            let outcome = catch_unwind(AssertUnwindSafe(|| self.machine.run(task.step)))
                .unwrap_or_else(|panic| Err(Error::panicked("the call", panic)))
                .map_err(anyhow::Error::from)
                .and_then(|found| task.expected.compare(&found));
            let mut progress = self.progress.lock();
            progress.has_returned[index] = true;
            if let Err(error) = outcome {
                progress.failure.get_or_insert(error.context(format!("step {index}")));
            }
            self.advanced.notify_all();
        }
    }
}
