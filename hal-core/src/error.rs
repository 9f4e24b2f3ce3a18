//! The one error type of every library in the workspace.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use bytesize::ByteSize;

/// The result of a fallible call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for a program to match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument makes no sense for this call.
    InvalidArgument,
    /// A range reaches outside its buffer, or an index did in a checked kernel.
    OutOfBounds,
    /// An offset or a length does not suit the element type.
    Misaligned,
    /// A request exceeds a fixed limit, so freeing memory would not help.
    TooLarge,
    /// The device, the pool's cap or the budget has no room now.
    OutOfMemory,
    /// The driver has no streams, events or similar handles left.
    Exhausted,
    /// A write to a read-only buffer.
    ReadOnly,
    /// The memory is in use in a way that excludes this call, such as by a host guard.
    Busy,
    /// A callback asked to wait for work that waits for the callback.
    WouldDeadlock,
    /// A wait on the host ran out of time. The work goes on and can be waited for again.
    Timeout,
    /// A stream's timed wait or an operation's time limit ran out. The stream has failed.
    Expired,
    /// The device cannot do this.
    Unsupported,
    /// No kernel, variable or device has that name.
    NotFound,
    /// A module did not build or does not match its signatures. See [`Error::log`].
    Compile,
    /// Queued work failed while it ran.
    Execution,
    /// The device is gone. Drop what belongs to it and open it again.
    DeviceLost,
    /// A backend's driver or hardware is absent.
    Unavailable,
    /// A driver call failed for a reason that has no kind of its own.
    Driver,
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::InvalidArgument => "invalid argument",
            Self::OutOfBounds => "out of bounds",
            Self::Misaligned => "misaligned",
            Self::TooLarge => "too large",
            Self::OutOfMemory => "out of memory",
            Self::Exhausted => "handles exhausted",
            Self::ReadOnly => "read-only",
            Self::Busy => "busy",
            Self::WouldDeadlock => "would deadlock",
            Self::Timeout => "timeout",
            Self::Expired => "time limit expired",
            Self::Unsupported => "unsupported",
            Self::NotFound => "not found",
            Self::Compile => "compile error",
            Self::Execution => "execution failed",
            Self::DeviceLost => "device lost",
            Self::Unavailable => "unavailable",
            Self::Driver => "driver error",
        })
    }
}

/// The accounts of one kind of memory on one device, in bytes unless named otherwise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryStats {
    /// Requested by buffers that are alive.
    pub live: usize,
    /// The most that was ever live at once.
    pub peak_live: usize,
    /// Held from the driver, cached blocks included.
    pub reserved: usize,
    /// The most that was ever reserved at once.
    pub peak_reserved: usize,
    /// The number of times the driver gave memory.
    pub driver_allocations: u64,
    /// The number of times memory went back to the driver.
    pub driver_frees: u64,
    /// The bound on `live`, if one is set.
    pub budget: Option<usize>,
    /// Free on the device, if the driver can tell.
    pub device_free: Option<u64>,
    /// The device's capacity, if the driver can tell.
    pub device_total: Option<u64>,
}

/// A failure: its [kind](Self::kind), the figures involved, and what the driver said.
///
/// ```
/// use hal_core::{Error, ErrorKind};
///
/// let error = Error::too_large("the allocation", 9, 8);
/// assert_eq!((error.kind(), error.limit()), (ErrorKind::TooLarge, Some(8)));
/// ```
#[derive(Clone)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    requested: Option<u64>,
    limit: Option<u64>,
    index: Option<usize>,
    log: Option<String>,
    /// It comes from other work, whose result the failed work needed.
    is_inherited: bool,
    /// The name of a missing feature, whose type belongs to a higher layer.
    feature: Option<&'static str>,
    driver: Option<(i64, String)>,
    memory: Option<MemoryStats>,
    /// The labels and sizes of the largest live buffers, largest first.
    largest: Vec<(Option<Arc<str>>, usize)>,
    /// It is only ever shared, and must not cost [`Error`] its unwind safety.
    source: Option<Arc<AssertUnwindSafe<Box<dyn std::error::Error + Send + Sync>>>>,
}

impl Error {
    /// An error whose message names the cause.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details {
            kind,
            message: message.into(),
            requested: None,
            limit: None,
            index: None,
            log: None,
            is_inherited: false,
            feature: None,
            driver: None,
            memory: None,
            largest: Vec::new(),
            source: None,
        }))
    }

    /// An [`ErrorKind::InvalidArgument`].
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    /// An [`ErrorKind::Unsupported`].
    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    /// An [`ErrorKind::TooLarge`] with both figures.
    pub fn too_large(what: impl fmt::Display, requested: u64, limit: u64) -> Self {
        Self::new(ErrorKind::TooLarge, format!("{what} is {requested}, and the limit is {limit}"))
            .with_requested(requested)
            .with_limit(limit)
    }

    /// An [`ErrorKind::OutOfMemory`] for a request of so many bytes.
    pub fn out_of_memory(bytes: usize) -> Self {
        Self::new(ErrorKind::OutOfMemory, format!("no room for {}", in_units(bytes)))
            .with_requested(bytes as u64)
    }

    /// An [`ErrorKind::OutOfMemory`] for a request that would pass a limit, which `what` names.
    pub(crate) fn over_limit(bytes: usize, what: &str, limit: usize) -> Self {
        let error = Self::out_of_memory(bytes).with_limit(limit as u64);
        error.context(format_args!("{what} is {}", in_units(limit)))
    }

    /// An [`ErrorKind::Execution`] for what [`std::panic::catch_unwind`] caught in `what`.
    pub fn panicked(what: impl fmt::Display, payload: Box<dyn std::any::Any + Send>) -> Self {
        let owned = payload.downcast_ref::<String>().map(String::as_str);
        let text = owned.or(payload.downcast_ref::<&str>().copied());
        let message = format!("{what} panicked: {}", text.unwrap_or("no message"));
        if text.is_none() {
            // Any other payload may panic again when dropped, and take a stream's thread with it.
            std::mem::forget(payload);
        }
        Self::new(ErrorKind::Execution, message)
    }

    fn edit(mut self, change: impl FnOnce(&mut Details)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Puts `what` before the message.
    pub fn context(self, what: impl fmt::Display) -> Self {
        self.edit(|details| details.message = format!("{what}: {}", details.message))
    }

    /// Changes the kind and keeps everything else.
    pub fn with_kind(self, kind: ErrorKind) -> Self {
        self.edit(|details| details.kind = kind)
    }

    /// Sets the [source](std::error::Error::source), so that a callback, a kernel or an allocator
    /// can pass an error of its own through the layer.
    ///
    /// ```
    /// use std::error::Error as _;
    /// use std::io;
    /// use hal_core::{Error, ErrorKind};
    ///
    /// # let stream = hal_host::open()?.stream()?;
    /// stream.callback(|_| {
    ///     let cause = io::Error::from(io::ErrorKind::StorageFull);
    ///     Err(Error::new(ErrorKind::Execution, "no checkpoint was saved").with_source(cause))
    /// })?;
    /// let error = stream.synchronize().unwrap_err();
    /// assert!(error.source().is_some_and(|cause| cause.is::<io::Error>()));
    /// # Ok::<(), hal_core::Error>(())
    /// ```
    pub fn with_source(self, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        self.edit(|details| details.source = Some(Arc::new(AssertUnwindSafe(source.into()))))
    }

    /// Sets [`Self::requested`].
    pub fn with_requested(self, requested: u64) -> Self {
        self.edit(|details| details.requested = Some(requested))
    }

    /// Sets [`Self::limit`].
    pub fn with_limit(self, limit: u64) -> Self {
        self.edit(|details| details.limit = Some(limit))
    }

    /// Sets [`Self::index`].
    pub fn with_index(self, index: usize) -> Self {
        self.edit(|details| details.index = Some(index))
    }

    /// Sets [`Self::log`].
    pub fn with_log(self, log: impl Into<String>) -> Self {
        self.edit(|details| details.log = Some(log.into()))
    }

    /// Sets the driver's own code and text.
    pub fn with_driver(self, code: i64, text: impl Into<String>) -> Self {
        self.edit(|details| details.driver = Some((code, text.into())))
    }

    /// A flag and not a context, so that the message does not grow along a chain of streams.
    pub(crate) fn inherited(self) -> Self {
        self.edit(|details| details.is_inherited = true)
    }

    pub(crate) fn with_feature_name(self, name: &'static str) -> Self {
        self.edit(|details| details.feature = Some(name))
    }

    pub(crate) fn feature_name(&self) -> Option<&'static str> {
        self.0.feature
    }

    pub(crate) fn with_memory(
        self,
        stats: MemoryStats,
        largest: Vec<(Option<Arc<str>>, usize)>,
    ) -> Self {
        self.edit(|details| (details.memory, details.largest) = (Some(stats), largest))
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The cause in words, without the kind, the log or the driver's text.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The size or count that was asked for.
    pub fn requested(&self) -> Option<u64> {
        self.0.requested
    }

    /// The limit that the request met.
    pub fn limit(&self) -> Option<u64> {
        self.0.limit
    }

    /// The position of the bad entry of a batch, or of the bad argument of a launch.
    pub fn index(&self) -> Option<usize> {
        self.0.index
    }

    /// The compiler's output.
    pub fn log(&self) -> Option<&str> {
        self.0.log.as_deref()
    }

    /// The driver's error code.
    pub fn driver_code(&self) -> Option<i64> {
        self.0.driver.as_ref().map(|(code, _)| *code)
    }

    /// The driver's description of the error.
    pub fn driver_text(&self) -> Option<&str> {
        self.0.driver.as_ref().map(|(_, text)| text.as_str())
    }

    /// The accounts at the time of an [`ErrorKind::OutOfMemory`].
    pub fn memory(&self) -> Option<&MemoryStats> {
        self.0.memory.as_ref()
    }
}

/// A size as a person reads it, such as "1.5 GiB". Programs get the exact figures from the getters.
fn in_units(bytes: usize) -> ByteSize {
    ByteSize(bytes as u64)
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind(), self.message())?;
        if self.0.is_inherited {
            f.write_str(" (this is an earlier failure, whose result was needed here)")?;
        }
        if let Some((code, text)) = &self.0.driver {
            write!(f, " (driver code {code}: {text})")?;
        }
        if let Some(stats) = self.memory() {
            write!(f, " ({} live, {} reserved", in_units(stats.live), in_units(stats.reserved))?;
            if let (Some(free), Some(total)) = (stats.device_free, stats.device_total) {
                write!(f, ", {} of {} free on the device", ByteSize(free), ByteSize(total))?;
            }
            f.write_str(")")?;
        }
        for (place, (label, size)) in self.0.largest.iter().enumerate() {
            f.write_str(if place == 0 { "; the largest live buffers are " } else { ", " })?;
            match label {
                Some(label) => write!(f, "{label:?} ({})", in_units(*size))?,
                None => write!(f, "one without a label ({})", in_units(*size))?,
            }
        }
        self.log().map_or(Ok(()), |log| write!(f, "\n{log}"))
    }
}

// `main` and `unwrap` print with `Debug`, and a compiler's log should stay readable there.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.0.source.as_ref()?.0)
    }
}
