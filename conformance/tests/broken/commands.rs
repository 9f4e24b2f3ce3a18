//! Bugs in the translation of one command.

use hal_core::backend::{Command, Direction, Fill, Launch, Span, Transfer};

use crate::bugs::Bug;

/// Another range of the span's segment, cut to fit in it.
fn moved(span: Span, offset: usize, size: usize) -> Span {
    let segment = span.segment();
    // SAFETY: the range lies in the segment, and is used only as long as the original. That others
    // may be using it is the bug, and the reason why this runs in a process of its own.
    unsafe { Span::new(segment, offset, size.min(segment.size() - offset)) }
}

fn resized(span: Span, size: usize) -> Span {
    moved(span, span.offset(), size)
}

fn resize(copy: &mut Transfer, size: usize) {
    let size = resized(copy.src, size).size().min(resized(copy.dst, size).size());
    (copy.src, copy.dst) = (resized(copy.src, size), resized(copy.dst, size));
}

pub(crate) fn mask_offset(span: &mut Span, mask: usize) {
    *span = moved(*span, span.offset() & mask, span.size());
}

const BITS_16: usize = (1 << 16) - 1;
const BITS_24: usize = (1 << 24) - 1;
const BITS_32: usize = u32::MAX as usize;

/// Turns `command` into what a backend with that bug would do.
pub(crate) fn mistranslate(bug: Bug, command: &mut Command) {
    match command {
        Command::Copy(copy) => mistranslate_copy(bug, copy),
        Command::Fill(fill) => mistranslate_fill(bug, fill),
        Command::Launch(launch) => mistranslate_launch(bug, launch),
        Command::PitchedCopy(rows) => match bug {
            Bug::PitchIsIgnored => rows.src_pitch = rows.width,
            Bug::LastRowIsDropped => rows.height -= 1,
            Bug::RowGapsAreOverwritten => rows.width = rows.src_pitch.min(rows.dst_pitch),
            Bug::PitchHas16Bits => rows.src_pitch &= BITS_16,
            Bug::PitchHas32Bits => rows.dst_pitch &= BITS_32,
            Bug::RowCountHas16Bits => rows.height &= BITS_16,
            Bug::RowWidthHas16Bits => rows.width &= BITS_16,
            _ => {}
        },
        Command::CopyBatch(batch) => match bug {
            Bug::LongBatchIsCut => batch.entries.truncate(32),
            Bug::BatchEntrySizeHas16Bits => {
                batch.entries.iter_mut().for_each(|copy| resize(copy, copy.src.size() & BITS_16));
            }
            Bug::BatchOffsetHas32Bits => {
                batch.entries.iter_mut().for_each(|copy| mask_offset(&mut copy.src, BITS_32));
            }
            Bug::BatchUsesFirstSize => {
                let size = batch.entries[0].src.size();
                batch.entries.iter_mut().for_each(|copy| resize(copy, size.min(copy.src.size())));
            }
            _ => {}
        },
        _ => {}
    }
}

fn mistranslate_copy(bug: Bug, copy: &mut Transfer) {
    const CHUNK: usize = 1 << 20;
    let size = copy.src.size();
    match bug {
        Bug::CopyRoundsLengthUp => resize(copy, size.next_multiple_of(4)),
        Bug::CopyRoundsLengthDown => resize(copy, size & !3),
        Bug::CopyRoundsOffset => mask_offset(&mut copy.dst, !3),
        Bug::CopyDropsLastChunk if size > CHUNK => resize(copy, size / CHUNK * CHUNK),
        Bug::CopyLengthHas24Bits => resize(copy, size & BITS_24),
        Bug::StagingHolds32Mebibytes if copy.direction == Direction::DeviceToHost => {
            resize(copy, size.min(32 << 20));
        }
        // One path takes the smaller copies and another the larger ones.
        Bug::CopyOfOneWholeChunkIsLost if size == 256 << 10 => resize(copy, 0),
        Bug::OffsetHas32Bits => {
            mask_offset(&mut copy.src, BITS_32);
            mask_offset(&mut copy.dst, BITS_32);
        }
        _ => {}
    }
}

fn mistranslate_fill(bug: Bug, fill: &mut Fill) {
    let (dst, pattern) = (fill.dst, fill.pattern());
    let wrong = match bug {
        Bug::FillRoundsLengthUp => Fill::new(resized(dst, dst.size().next_multiple_of(4)), pattern),
        // Only the widest patterns take the path with the short counter.
        Bug::FillCountHas16Bits if pattern.len() == 16 => {
            Fill::new(resized(dst, 16 * ((dst.size() / 16) & BITS_16)), pattern)
        }
        Bug::FillLengthHas31Bits => Fill::new(resized(dst, dst.size() % (1 << 31)), pattern),
        Bug::FillRepeatsOneByte => Fill::new(dst, &pattern[..1]),
        Bug::FillPatternHas8Bytes => Fill::new(dst, &pattern[..pattern.len().min(8)]),
        _ => None,
    };
    *fill = wrong.unwrap_or(*fill);
}

fn mistranslate_launch(bug: Bug, launch: &mut Launch) {
    let covered = |launch: &Launch| launch.groups[0] * u64::from(launch.group_size[0]);
    let spans = launch.buffers_mut().iter_mut().flatten();
    match bug {
        Bug::BindingRoundsOffset => spans.for_each(|span| mask_offset(span, !15)),
        Bug::BindingRoundsLength => {
            spans.for_each(|span| *span = resized(*span, span.size().next_multiple_of(16)));
        }
        // A view is passed as an aligned binding and the distance from there.
        Bug::BindingSkewHas7Bits => spans.for_each(|span| mask_offset(span, !128)),
        Bug::BindingOffsetHas32Bits => spans.for_each(|span| mask_offset(span, BITS_32)),
        Bug::BindingLengthHas32Bits => {
            spans.for_each(|span| *span = resized(*span, span.size() & BITS_32));
        }
        Bug::AbsentBufferKeepsNeighbour if launch.buffers().len() == 3 => {
            launch.buffers_mut()[2] = launch.buffers()[2].or(launch.buffers()[1]);
        }
        Bug::ValuesHave128Bytes => {
            launch.values_mut().iter_mut().skip(128).for_each(|byte| *byte = 0)
        }
        Bug::ValuesHave1024Bytes => {
            launch.values_mut().iter_mut().skip(1024).for_each(|byte| *byte = 0)
        }
        Bug::ValuesAndBuffersShareTheirRoom => {
            let room = 4096 + 64 - 16 * launch.buffers().len();
            launch.values_mut().iter_mut().skip(room).for_each(|byte| *byte = 0)
        }
        Bug::OnlyEightBuffersAreBound => {
            launch.buffers_mut().iter_mut().skip(8).for_each(|span| *span = None)
        }
        Bug::ReportIsNotBound => {
            if let Some(report) = launch.signature().report_buffer() {
                launch.buffers_mut()[report] = None;
            }
        }
        Bug::GroupDepthIsClamped => launch.group_size[2] = launch.group_size[2].min(64),
        Bug::SecondAxisHas16Bits => {
            launch.groups[1] &= BITS_16 as u64;
            launch.items[1] =
                launch.items[1].min(launch.groups[1] * u64::from(launch.group_size[1]));
        }
        Bug::ItemCountHas32Bits => launch.items[0] &= BITS_32 as u64,
        Bug::SharedMemoryHas48Kibibytes => launch.shared_bytes = launch.shared_bytes.min(48 << 10),
        Bug::LastGroupRunsWhole => launch.items[0] = covered(launch),
        Bug::PartialGroupIsDropped => {
            launch.items[0] -= launch.items[0] % u64::from(launch.group_size[0]);
        }
        Bug::ThirdAxisIsIgnored => (launch.items[2], launch.groups[2]) = (1, 1),
        Bug::GroupSizeIsIgnored => {
            (launch.group_size[0], launch.groups[0]) = (64, launch.items[0].div_ceil(64));
        }
        Bug::SplitGridRestarts => {
            (launch.items[0], launch.first_group) = (launch.items[0].min(covered(launch)), 0);
        }
        _ => {}
    }
}
