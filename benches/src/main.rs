//! Measures the layer beside raw drivers and CubeCL. `docs/benchmarks.md` gives the method.

mod baseline;
mod layer;
mod measure;
mod null;
mod options;
mod report;
mod rows;
mod shaders;
mod survey;
mod work;

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;

use options::Options;
use report::{Line, Page};
use rows::{Part, Row};
use survey::Survey;

fn main() -> ExitCode {
    let options = Options::parse();
    let status = if let Some(side) = options.worker {
        survey::serve(side).map(|()| ExitCode::SUCCESS)
    } else {
        // Lavapipe's hand-over to its worker threads would hide the cost of every library above it.
        if std::env::var_os("LP_NUM_THREADS").is_none() {
            // SAFETY: no other thread has started.
            unsafe { std::env::set_var("LP_NUM_THREADS", "0") }
        }
        run(&options)
    };
    status.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}

fn run(options: &Options) -> Result<ExitCode> {
    let (plan, rows) = (options.plan(), options.rows()?);
    if options.list {
        let describe = |(_, row): &(Part, Row)| format!("{:30}{}\n", row.name, row.work);
        return print(&rows.iter().map(describe).collect::<String>()).map(|()| ExitCode::SUCCESS);
    }

    let open = |folder| options.parts().into_iter().map(move |part| Page::open(folder, part));
    let pages: Vec<Page> =
        options.docs.iter().flat_map(|path| open(path)).collect::<Result<_>>()?;
    if cfg!(debug_assertions) {
        ensure!(pages.is_empty(), "the documented figures need --release");
        eprintln!("warning: without --release the times mean little");
    }

    let survey = Survey::measure(plan, &options.cells(&rows), &options.intel_vendors)?;
    let measure = |(part, row)| Line::measure(part, row, plan, &survey);
    let lines: Vec<Line> = rows.into_iter().map(measure).collect();
    let text =
        if options.json { report::json(&lines, &survey)? } else { report::tables(&lines, &survey) };
    print(&text)?;
    if survey.has_failure() || lines.iter().any(Line::is_failure) {
        return Ok(ExitCode::FAILURE);
    }
    pages.iter().try_for_each(|page| page.write(&lines, &survey, plan))?;
    Ok(ExitCode::SUCCESS)
}

/// A reader that has left, such as `head`, is no error.
fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
