//! Copies and fills.

use super::stream;
use crate::abi::*;
use crate::access::Engine;
use crate::config::{Release, is_310p, release};
use crate::failure::{Result, Violation};
use crate::machine::{Machine, lock};
use crate::memory::{Place, Region, Span};
use crate::task::{Request, Use};
use crate::worker::submit;

const ASYNC_ALIGNMENT: usize = 64;
/// CANN queues a fill as uploads from a block of host memory, which is at most this large.
/// CANN 8 takes all of it for every fill, however small.
const MAX_FILL_STAGING: usize = 64 << 20;

#[derive(Clone, Copy)]
pub(crate) enum When {
    Now,
    On(Handle),
}

/// One side of a copy.
#[derive(Clone, Copy)]
pub(crate) struct Side {
    start: Address,
    pitch: usize,
}

impl Side {
    pub(crate) fn new(start: Address, pitch: usize) -> Self {
        Self { start, pitch }
    }
}

#[derive(Clone, Copy)]
struct Transfer {
    to: Side,
    from: Side,
    width: usize,
    height: usize,
}

impl Transfer {
    fn extent(self, side: Side) -> Span {
        Span::new(side.start, side.pitch.saturating_mul(self.height - 1).saturating_add(self.width))
    }

    /// Whether a row of the destination meets a row of the source. Interleaved rows do not.
    fn overlaps(self) -> bool {
        let Self { to, from, width, height } = self;
        self.extent(to).overlaps(self.extent(from))
            && (0..height).map(|row| Span::new(to.start + row * to.pitch, width)).any(|row| {
                let nearest =
                    ((row.end() - 1).saturating_sub(from.start) / from.pitch).min(height - 1);
                row.overlaps(Span::new(from.start + nearest * from.pitch, width))
            })
    }

    /// The gaps between rows belong to others, so a pitched side only holds its memory.
    fn uses(self) -> Vec<(Span, Use)> {
        let entry = |side: Side, how| {
            (self.extent(side), if side.pitch == self.width { how } else { Use::Hold })
        };
        vec![entry(self.to, Use::Write), entry(self.from, Use::Read)]
    }

    fn run(self, engine: Engine<'_>) -> Result {
        let Self { to, from, width, height } = self;
        (0..height).try_for_each(|row| {
            engine.copy(to.start + row * to.pitch, from.start + row * from.pitch, width)
        })
    }
}

/// What kind of memory a copy or fill names.
pub(super) fn locate(machine: &Machine, span: Span) -> Result<Place> {
    ensure!(span.start != 0, INVALID_PARAM, "a pointer is NULL");
    match machine.space.classify(span) {
        Ok(Place::Mapped) => {
            let text = format!("{span} are a mapped address, which is for kernels only");
            Err(Violation::MappedAddress.refuse(PARAM_INVALID, text))
        }
        other => other.map_err(|why| Violation::OutOfRange.refuse(PARAM_INVALID, why)),
    }
}

/// Synchronous calls wait for no stream, so any pending copy or fill of the same bytes races.
fn check_races(machine: &Machine, uses: &[(Span, Use)]) {
    for &(span, mine) in uses.iter().filter(|(_, how)| *how != Use::Hold) {
        let conflicts = |theirs| theirs == Use::Write || (theirs, mine) == (Use::Read, Use::Write);
        if let Some(label) = machine.user_of(span, conflicts) {
            violation!(
                RaceWithPendingWork,
                "a synchronous call uses {span}, as does a pending {label}"
            );
        }
    }
}

fn check_kind(kind: u32, to: Place, from: Place) {
    let (to_host, from_host) = match kind {
        MEMCPY_HOST_TO_HOST => (true, true),
        MEMCPY_HOST_TO_DEVICE | MEMCPY_HOST_TO_BUF_TO_DEVICE => (false, true),
        MEMCPY_DEVICE_TO_HOST => (true, false),
        MEMCPY_DEVICE_TO_DEVICE => (false, false),
        _ => return,
    };
    let fits = |place: Place, host| place == Place::Managed || place.is_host() == host;
    if !fits(to, to_host) || !fits(from, from_host) {
        violation!(WrongCopyKind, "copy kind {kind} is not the direction of the pointers");
    }
}

/// A captured copy takes no host memory but ACL's own.
fn check_capturable(machine: &mut Machine, graph: Handle, span: Span, place: Place) -> Result {
    if place == Place::Pageable {
        let failure = failure!(PARAM_INVALID, "a copy of pageable memory cannot be captured");
        return Err(machine.spoil(graph, failure));
    }
    if place == Place::Pinned && machine.space.region_at(span.start).is_none() {
        violation!(GraphMisuse, "a copy of registered memory, {span}, was captured");
    }
    Ok(())
}

fn transfer(copy: Transfer, kind: u32, when: When, pitched: bool) -> Result {
    let known = kind <= MEMCPY_DEFAULT || kind == MEMCPY_HOST_TO_BUF_TO_DEVICE;
    ensure!(known, INVALID_PARAM, "{kind} is no copy kind here");
    let mut machine = lock();
    let device = machine.current_device()?;
    let stream = match when {
        When::Now => None,
        When::On(stream) => Some(machine.own_stream(stream)?),
    };
    let (target, source) = (copy.extent(copy.to), copy.extent(copy.from));
    let (to, from) = (locate(&machine, target)?, locate(&machine, source)?);
    let on_host = to.is_host() && from.is_host();
    let on_device =
        (to.device().is_some() && from.device().is_some()) || kind == MEMCPY_DEVICE_TO_DEVICE;
    // CANN 8 does not know the direction, and the 310P's manual excludes it.
    let lacks_direction = pitched && on_device && (release() < Release::V9_1 || is_310p());
    ensure!(!lacks_direction, INVALID_PARAM, "a 2-D copy does not go from device to device");
    let refused = match stream {
        None => pitched && (on_host || on_device),
        Some(_) => on_host || kind == MEMCPY_HOST_TO_HOST,
    };
    ensure!(!refused, FEATURE_NOT_SUPPORT, "this form of copy does not go in that direction");
    check_kind(kind, to, from);
    if let (Some(to), Some(from)) = (to.device(), from.device()) {
        machine.check_reach(to, from, source, PARAM_INVALID)?;
        machine.check_reach(from, to, target, PARAM_INVALID)?;
        let is_mapped = |span: Span| {
            matches!(machine.space.region_at(span.start), Some((_, Region::Reserved { .. })))
        };
        if stream.is_none() && to != from && (is_mapped(source) || is_mapped(target)) {
            let text = "mapped memory goes between devices only by an asynchronous copy".into();
            return Err(Violation::NoPeerAccess.refuse(PARAM_INVALID, text));
        }
    }
    if (target.start, target.size) == (source.start, source.size) {
        return Ok(());
    }
    if copy.overlaps() {
        violation!(OverlappingCopy, "the destination, {target}, overlaps the source, {source}");
    }
    let Some(stream) = stream else {
        machine.check_may_block(CAPTURE_MODE_NOT_SUPPORT)?;
        check_races(&machine, &copy.uses());
        drop(machine);
        return copy.run(Engine::Caller);
    };
    for owner in [to, from].into_iter().filter_map(Place::device) {
        machine.check_peer(device, owner, PARAM_INVALID)?;
    }
    if let Some(graph) = machine.graph_of(stream) {
        check_capturable(&mut machine, graph, target, to)?;
        check_capturable(&mut machine, graph, source, from)?;
    }
    if to == Place::Pageable || from == Place::Pageable {
        machine.check_may_block(CAPTURE_MODE_BLOCK_ASYNC)?;
        violation!(PageableAsyncCopy, "a copy from {source} to {target} names pageable memory");
        drop(machine);
        stream::synchronize(stream, -1)?;
        return copy.run(Engine::Caller);
    }
    // Between devices each row is a task of its own, and so must be aligned.
    let pitches = if on_device && copy.height > 1 { copy.to.pitch | copy.from.pitch } else { 0 };
    if !(target.start | source.start | pitches).is_multiple_of(ASYNC_ALIGNMENT) {
        violation!(UnalignedAsyncCopy, "a copy from {source} to {target} is not 64-byte aligned");
    }
    let mut request =
        Request::run("copy", copy.uses(), move |ticket| copy.run(Engine::Dma(ticket)));
    request.on_callback_thread = to == Place::Managed || from == Place::Managed;
    submit(&mut machine, stream, request).map(drop)
}

pub(crate) fn linear(
    to: Address,
    room: usize,
    from: Address,
    size: usize,
    kind: u32,
    when: When,
) -> Result {
    if size == 0 {
        return Ok(());
    }
    ensure!(to != 0 && from != 0, INVALID_PARAM, "a pointer is NULL");
    ensure!(size <= room, PARAM_INVALID, "{size} bytes exceed the destination's {room}");
    let [to, from] = [to, from].map(|start| Side { start, pitch: size });
    transfer(Transfer { to, from, width: size, height: 1 }, kind, when, false)
}

pub(crate) fn pitched(
    to: Side,
    from: Side,
    width: usize,
    height: usize,
    kind: u32,
    when: When,
) -> Result {
    if width == 0 || height == 0 {
        return Ok(());
    }
    ensure!(width <= to.pitch.min(from.pitch), INVALID_PARAM, "width {width} exceeds a pitch");
    let within_limits = width <= 5_000_000 && height <= 5_242_880;
    ensure!(within_limits, PARAM_INVALID, "{height} rows of {width} bytes exceed the limits");
    transfer(Transfer { to, from, width, height }, kind, when, true)
}

fn fill(span: Span, room: usize, pattern: [u8; 4], when: When) -> Result {
    if span.size == 0 {
        return Ok(());
    }
    ensure!(span.start != 0, INVALID_PARAM, "the pointer is NULL");
    ensure!(span.size <= room, PARAM_INVALID, "{span} exceed the destination's {room}");
    let mut machine = lock();
    let device = machine.current_device()?;
    let (place, uses) = (locate(&machine, span)?, vec![(span, Use::Write)]);
    if let When::On(stream) = when {
        let stream = machine.own_stream(stream)?;
        // Host memory is filled at once, whatever the stream holds.
        if !place.is_host() {
            machine.check_peer(device, place.device().unwrap_or(device), PARAM_INVALID)?;
            let mut request =
                Request::run("fill", uses, move |ticket| Engine::Dma(ticket).fill(span, pattern));
            request.on_callback_thread = place == Place::Managed;
            if place != Place::Managed {
                let wanted = if release() < Release::V9_1 { usize::MAX } else { span.size };
                request.staged_bytes = wanted.min(MAX_FILL_STAGING);
            }
            return submit(&mut machine, stream, request).map(drop);
        }
        if machine.graph_of(stream).is_some() {
            violation!(GraphMisuse, "a fill of host memory, {span}, ran during its capture");
        }
    } else {
        machine.check_may_block(CAPTURE_MODE_NOT_SUPPORT)?;
    }
    check_races(&machine, &uses);
    drop(machine);
    Engine::Caller.fill(span, pattern)
}

pub(crate) fn fill_bytes(
    start: Address,
    room: usize,
    value: i32,
    count: usize,
    when: When,
) -> Result {
    fill(Span::new(start, count), room, [value as u8; 4], when)
}

pub(crate) fn fill_words(
    start: Address,
    room: usize,
    value: u32,
    count: usize,
    when: When,
) -> Result {
    ensure!(start.is_multiple_of(4), INVALID_PARAM, "{start:#x} is not 4-byte aligned");
    fill(Span::new(start, count.saturating_mul(4)), room, value.to_ne_bytes(), when)
}
