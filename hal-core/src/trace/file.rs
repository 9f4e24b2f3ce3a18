//! The file that `HAL_TRACE` names, in the JSON form of trace events that Perfetto opens.

use std::fmt::{self, Display, Write as _};
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write as _};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use super::slice::{KernelRun, Slice};
use crate::sync::{Process, StaticMutex, log, rank};

const VARIABLE: &str = "HAL_TRACE";

/// Follows every flush and is overwritten by the next, so the file is whole whenever the process ends.
const ENDING: &str = "\n]\n";

pub(crate) struct Trace {
    start: Instant,
    owner: Process,
    output: StaticMutex<Output, rank::Leaf>,
}

struct Output {
    /// `None` after a write has failed.
    file: Option<File>,
    unwritten: String,
    has_events: bool,
}

/// Where an event is drawn: a process for each device, and a thread for each stream.
#[derive(Clone, Copy)]
pub(crate) struct TrackId {
    pub(crate) device: u64,
    pub(crate) stream: u64,
}

impl Trace {
    /// The process's trace, if one was asked for and could be created.
    pub(crate) fn global() -> Option<&'static Self> {
        static TRACE: LazyLock<Option<Trace>> = LazyLock::new(|| {
            let path = std::env::var_os(VARIABLE).filter(|path| !path.is_empty())?;
            let file = File::create(&path).inspect_err(|error| {
                // The user asked for this file, and may have no subscriber to learn of the failure.
                let _ = writeln!(io::stderr(), "{VARIABLE}: cannot write {path:?}: {error}");
            });
            let output =
                Output { file: Some(file.ok()?), unwritten: "[".into(), has_events: false };
            Some(Trace {
                start: Instant::now(),
                owner: Process::current(),
                output: StaticMutex::new(output),
            })
        });
        // A forked child shares the file and its position, and would spoil it.
        TRACE.as_ref().filter(|trace| trace.owner.is_current())
    }

    /// The trace's clock.
    pub(crate) fn now(&self) -> Duration {
        self.start.elapsed()
    }

    pub(crate) fn name_device(&self, device: u64, name: &str) {
        let fields = format_args!(r#""ph":"M","args":{{"name":{}}}"#, Quoted(name));
        self.add("process_name", TrackId { device, stream: 0 }, fields);
        self.flush();
    }

    pub(crate) fn name_stream(&self, track: TrackId, name: &str) {
        self.add(
            "thread_name",
            track,
            format_args!(r#""ph":"M","args":{{"name":{}}}"#, Quoted(name)),
        );
    }

    pub(crate) fn slice(&self, track: TrackId, slice: &Slice, start: Duration, end: Duration) {
        let Slice { name, category, detail, kernel } = slice;
        let kernel = kernel.as_ref().map_or_else(
            String::new,
            |KernelRun { module, groups, group_size, .. }| {
                let groups =
                    groups.map_or_else(String::new, |groups| format!(r#","groups":{groups:?}"#));
                format!(r#","module":{}{groups},"group_size":{group_size:?}"#, Quoted(module))
            },
        );
        // Whole nanoseconds, so that rounding never makes neighbours overlap.
        let (start, length, detail) =
            (Micros(start), Micros(end.saturating_sub(start)), Quoted(detail));
        self.add(name, track, format_args!(
            r#""ph":"X","cat":"{category}","ts":{start},"dur":{length},"args":{{"detail":{detail}{kernel}}}"#
        ));
    }

    pub(crate) fn memory(&self, device: u64, name: &str, live: usize, reserved: usize) {
        let now = Micros(self.now());
        self.add(
            name,
            TrackId { device, stream: 0 },
            format_args!(r#""ph":"C","ts":{now},"args":{{"live":{live},"reserved":{reserved}}}"#),
        );
    }

    /// Marks this moment across all of a device's rows.
    pub(crate) fn slow_path(&self, device: u64, name: &str, detail: &str) {
        let (now, detail) = (Micros(self.now()), Quoted(detail));
        self.add(
            name,
            TrackId { device, stream: 0 },
            format_args!(
                r#""ph":"i","s":"p","cat":"slow path","ts":{now},"args":{{"detail":{detail}}}"#
            ),
        );
        self.flush();
    }

    fn add(&self, name: &str, TrackId { device, stream }: TrackId, fields: fmt::Arguments<'_>) {
        let mut output = self.output.lock();
        let comma = if std::mem::replace(&mut output.has_events, true) { "," } else { "" };
        // Process 0 is the kernel's to Perfetto.
        let (name, process) = (Quoted(name), device + 1);
        let _ = write!(
            output.unwritten,
            "{comma}\n{{\"name\":{name},\"pid\":{process},\"tid\":{stream},{fields}}}"
        );
        if output.unwritten.len() > 64 << 10 {
            output.flush();
        }
    }

    pub(crate) fn flush(&self) {
        if self.owner.is_current() {
            self.output.lock().flush();
        }
    }
}

impl Output {
    fn flush(&mut self) {
        let text = std::mem::take(&mut self.unwritten);
        let Some(file) = self.file.as_mut().filter(|_| !text.is_empty()) else { return };
        let written = file.write_all((text + ENDING).as_bytes());
        if let Err(error) =
            written.and_then(|()| file.seek(SeekFrom::Current(-(ENDING.len() as i64))))
        {
            log(|| tracing::error!(%error, "the trace ends here"));
            self.file = None;
        }
    }
}

struct Micros(Duration);

impl Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0.as_micros(), self.0.subsec_nanos() % 1000)
    }
}

/// Text as a JSON string.
struct Quoted<'a>(&'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        self.0.chars().try_for_each(|character| match character {
            // Perfetto does not decode the numeric form in names, so the short one comes first.
            '"' | '\\' | '\n' | '\r' | '\t' => write!(f, "{}", character.escape_default()),
            '\0'..='\x1f' => write!(f, "\\u{:04x}", character as u32),
            _ => f.write_char(character),
        })?;
        f.write_char('"')
    }
}
