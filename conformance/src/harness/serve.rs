//! The inside of a worker process.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;

use anyhow::{Context as _, Result};
use hal_core::{CodePath, Error, ErrorKind};

use super::protocol::{Reply, Request, WORKER_VARIABLE};
use super::suite::Suite;
use crate::case::{Case, WGSL_AREA};
use crate::support::{Context, Skip, skip};

static IS_IN_CASE: AtomicBool = AtomicBool::new(false);

impl Suite {
    /// If this process is a worker of this suite, runs the cases that it is sent and exits.
    pub fn serve_if_worker(&self) {
        if std::env::var_os(WORKER_VARIABLE).is_none_or(|label| *label != *self.label) {
            return;
        }
        let mut context = None;
        for request in requests() {
            IS_IN_CASE.store(true, Ordering::SeqCst);
            let outcome = catch_unwind(AssertUnwindSafe(|| self.serve(&request, &mut context)));
            let panicked = |payload: Box<_>| Err(Error::panicked("the case", payload).into());
            let reply = reply_to(outcome.unwrap_or_else(panicked));
            IS_IN_CASE.store(false, Ordering::SeqCst);
            reply.send();
        }
        drop(context);
        // Releases that are still on their way would look like leaks.
        hal_core::wait_for_background_work(std::time::Duration::from_secs(30));
        std::process::exit(0);
    }

    /// The context is kept only after a case that went well, so that no fault reaches the next.
    fn serve(&self, request: &Request, kept: &mut Option<Context>) -> Result<()> {
        let case = crate::cases().find(|case| case.name() == request.case);
        let case = case.context("the worker does not know this case")?;
        let is_frugal = case.is_frugal() && self.checked_options()?.light;
        let open = || {
            let (backend, options) = (self.backend.clone(), self.checked_options()?);
            let report_progress = |place| Reply::Progress(place).send();
            Context::open(backend, request.device, options, is_frugal, report_progress)
        };
        let fitting = kept.take().filter(|context| context.is_frugal == is_frugal);
        let mut context = fitting.map_or_else(open, Ok).context("opening the device")?;
        if let Some((name, index)) = &request.peer {
            let mut backends = [&self.backend].into_iter().chain(&self.peers);
            let backend = backends.find(|backend| backend.name() == name);
            context.set_peer(&**backend.context("the worker does not know this peer")?, *index)?;
        }
        let outcome = on_each_path(case, &mut context);
        if outcome.as_ref().err().is_none_or(anyhow::Error::is::<Skip>) {
            context.settle().context("after the case")?;
            *kept = Some(context);
        }
        outcome
    }
}

/// Runs a case, and again for each further code path if it launches kernels. Its first failure is
/// the result.
fn on_each_path(case: Case, context: &mut Context) -> Result<()> {
    let mut paths = context.code_paths();
    paths.retain(|&path| path != CodePath::Native || case.area != WGSL_AREA);
    if context.is_frugal && paths.len() > 1 {
        paths.retain(|&path| path != CodePath::Fallback);
    }
    let (mut skipped, mut passed) = (None, Vec::new());
    for (position, &path) in paths.iter().enumerate() {
        context.enter(path, position > 0);
        if position > 0 {
            context.settle().context("after the case")?;
            context.progress();
        }
        match (case.run)(context) {
            Ok(()) => passed.push(path),
            Err(error) if error.is::<Skip>() => drop(skipped.get_or_insert(error)),
            Err(error) if context.depends_on_path() => {
                return Err(error.context(format!("on the {path} code path")));
            }
            Err(error) => return Err(error),
        }
        if !context.depends_on_path() {
            break;
        }
    }
    match (skipped, &passed[..]) {
        // A pass there alone says nothing of the device's own kernels.
        (Some(reason), [CodePath::Fallback]) if case.area != WGSL_AREA => {
            skip(format_args!("{reason}; it passed on the host"))
        }
        (_, [_, ..]) => Ok(()),
        (Some(reason), []) => Err(reason),
        (None, []) => skip("neither the device nor the host compiles WGSL"),
    }
}

/// Read on a thread of their own, so that a hung worker ends with the run that started it.
fn requests() -> mpsc::Receiver<Request> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let parse = |line: std::io::Result<String>| serde_json::from_str(&line.ok()?).ok();
        let _ = std::io::stdin().lines().map_while(parse).try_for_each(|next| sender.send(next));
        if IS_IN_CASE.load(Ordering::SeqCst) {
            std::process::abort();
        }
    });
    receiver
}

fn reply_to(outcome: Result<()>) -> Reply {
    let Err(error) = outcome else { return Reply::Passed };
    match (error.downcast_ref::<Skip>(), error.downcast_ref::<Error>().map(Error::kind)) {
        (Some(skip), _) => Reply::Skipped(skip.to_string()),
        (_, Some(ErrorKind::Unsupported)) => {
            Reply::Failed(format!("expected a claimed capability to work, found {error:#}"))
        }
        (_, Some(_)) => Reply::Failed(format!("expected success, found {error:#}")),
        (_, None) => Reply::Failed(format!("{error:#}")),
    }
}
