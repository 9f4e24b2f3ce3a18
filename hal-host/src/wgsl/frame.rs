//! The memory with which one thread runs a kernel.
//!
//! The code gets one pointer, to this:
//!
//! | Part | Holds |
//! |---|---|
//! | Header | The grid, the groups to run, and each buffer's address and length, then the values |
//! | Cleared | Zeros for stray loads to read, and the masks of the lanes that wait at each open block |
//! | Work | A place for stray stores, and room to take vectors apart |
//! | Workgroup | The group's variables |
//! | Gangs | For each gang, its private variables and the values that it needs after a barrier |
//! | Results | What waiting lanes bring to the end of their block |
//!
//! A *gang* is the invocations that run together, one in each lane. Private variables are
//! interleaved: the lanes' copies of each scalar lie side by side.

use hal_core::{Error, Result};
use hal_wgsl::analysis::{Divergence, Shape};
use hal_wgsl::ir::{Memory, Program, Space, Statement, Value, for_each_statement};

use super::MAX_LANES;
use super::usage::Usage;

pub(super) const GROUP_ID: u32 = 0;
/// The code runs the groups from `GROUP_ID` up to this, on the first axis.
pub(super) const GROUP_END: u32 = 12;
pub(super) const GROUP_COUNT: u32 = 16;
pub(super) const ITEM_COUNT: u32 = 28;
/// The barrier from which the gangs are going on.
pub(super) const PHASE: u32 = 40;
const BUFFERS: u32 = 48;
/// The places of a buffer's figures, after its address.
pub(super) const LENGTH: u32 = 8;
pub(super) const FITS: u32 = 12;

/// The bytes of one value in all lanes.
pub(super) const OPERAND_BYTES: u32 = 8 * MAX_LANES;
/// The most that one access covers in the private memory of all lanes.
const ACCESS_BYTES: u32 = 4 * OPERAND_BYTES;
/// The greatest distance between lanes' addresses for which a load can be redirected to `edge`.
pub(super) const MAX_EDGE_STRIDE: u32 = 256;

const MAX_WORKGROUP_BYTES: u64 = 4 << 20;
const MAX_BYTES: u64 = 1 << 30;

/// Offsets in a kernel's frame.
#[derive(Default)]
pub(super) struct Frame {
    pub(super) lanes: u32,
    /// Each buffer that the code uses: its position among the launch's, and its place here.
    pub(super) buffers: Vec<(usize, u32, Memory)>,
    /// Where the launch's values go, and how many bytes of them the code may read.
    pub(super) values: Area,
    pub(super) zeros: u32,
    pub(super) waiting: u32,
    /// What must be cleared before the code runs. It leaves it so.
    pub(super) cleared: Area,
    pub(super) sink: u32,
    pub(super) edge: u32,
    pub(super) operands: u32,
    pub(super) workgroup: Area,
    /// The first gang's part. With no barrier to wait at, the gangs take turns in it.
    pub(super) gang: Area,
    /// The private variables, which start each gang's part.
    pub(super) private_bytes: u32,
    pub(super) switches_gangs: bool,
    /// For each memory, its offset in the frame, or in a gang's part if it is private.
    pub(super) memories: Vec<u32>,
    /// For each value that is needed after a barrier, its offset in a gang's part.
    pub(super) saved: Vec<Option<u32>>,
    pub(super) size: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Area {
    pub(super) start: u32,
    pub(super) size: u32,
}

impl Frame {
    pub(super) fn new(
        program: &Program,
        divergence: &Divergence,
        usage: &[Usage],
        lanes: u32,
    ) -> Result<Self> {
        let mut survey = Survey::new(program, usage, program.group_items() > lanes);
        survey.body(&program.body, 1);
        let memories = vec![0; program.memories.len()];
        let mut frame = Self { lanes, memories, size: BUFFERS.into(), ..Self::default() };
        frame.switches_gangs = survey.epoch > 0;

        let mut value_bytes = 0;
        for (id, memory) in program.memories.iter().enumerate() {
            match memory.space {
                Space::Buffer { slot, .. } => {
                    frame.memories[id] = frame.reserve(16).start;
                    frame.buffers.push((slot, frame.memories[id], memory.clone()));
                }
                Space::Value { offset } => value_bytes = value_bytes.max(offset + memory.size + 3),
                _ => {}
            }
        }
        frame.values = frame.reserve(value_bytes.into());
        frame.cleared = frame.reserve((ACCESS_BYTES + 4 * survey.depth).into());
        (frame.zeros, frame.waiting) = (frame.cleared.start, frame.cleared.start + ACCESS_BYTES);
        frame.sink = frame.reserve(ACCESS_BYTES.into()).start;
        frame.edge = frame.reserve((MAX_LANES * MAX_EDGE_STRIDE).into()).start;
        frame.operands = frame.reserve(u64::from(OPERAND_BYTES) * (survey.operands + 1)).start;

        let shared = frame.place(program, &Space::Workgroup, 1);
        if shared > MAX_WORKGROUP_BYTES {
            return Err(Error::too_large(
                "the shared memory of a group",
                shared,
                MAX_WORKGROUP_BYTES,
            ));
        }
        frame.size = frame.size.next_multiple_of(64);
        frame.workgroup = frame.reserve(shared);

        let mut own = frame.place(program, &Space::Private, lanes.into());
        frame.private_bytes = own as u32;
        for (value, is_saved) in program.values().zip(survey.is_saved) {
            let copies = if divergence.shape(value) == Shape::Varying { lanes } else { 1 };
            let size = u64::from(program.ty(value).size() * copies);
            let offset = is_saved.then(|| own.next_multiple_of(size.min(16)));
            frame.saved.push(offset.map(|offset| offset as u32));
            own = offset.map_or(own, |offset| offset + size);
        }
        let (own, gangs) = (own.next_multiple_of(16), program.group_items().div_ceil(lanes));
        let all = frame.reserve(own * if frame.switches_gangs { gangs.into() } else { 1 });
        frame.gang = Area { start: all.start, size: own as u32 };
        frame.check_size().map(|()| frame)
    }

    /// Offsets are only right if this passes.
    pub(super) fn check_size(&self) -> Result<()> {
        if self.size <= MAX_BYTES {
            return Ok(());
        }
        Err(Error::too_large("the number of bytes of a group's variables", self.size, MAX_BYTES))
    }

    fn reserve(&mut self, bytes: u64) -> Area {
        let area = Area { start: self.size as u32, size: bytes.next_multiple_of(16) as u32 };
        self.size += bytes.next_multiple_of(16);
        area
    }

    /// Gives offsets from 0 to the variables of one space, and says how much they take.
    fn place(&mut self, program: &Program, space: &Space, copies: u64) -> u64 {
        let mut end = 0;
        for id in program.used_memories() {
            if program.memory(id).space == *space {
                self.memories[id.index()] = end as u32;
                end += (u64::from(program.memory(id).size) * copies).next_multiple_of(16);
            }
        }
        end
    }
}

/// Whether the gangs wait for each other somewhere in these statements.
pub(super) fn has_barrier(body: &[Statement]) -> bool {
    body.iter().any(|it| matches!(it, Statement::Barrier { .. }) || has_barrier(it.body()))
}

/// Finds the values that live across a barrier.
///
/// A new *epoch* begins at each barrier, and at the start of each loop that has one. Within an epoch
/// a gang runs without a break, so only a value that is used in a later one has to be saved.
struct Survey<'a> {
    program: &'a Program,
    usage: &'a [Usage],
    switches_gangs: bool,
    epoch: u32,
    epochs: Vec<u32>,
    is_saved: Vec<bool>,
    /// The deepest nesting, and the most operands of one statement other than a jump or a loop.
    depth: u32,
    operands: u64,
}

impl<'a> Survey<'a> {
    fn new(program: &'a Program, usage: &'a [Usage], switches_gangs: bool) -> Self {
        let mut operands = 0;
        for_each_statement(&program.body, &mut |statement| {
            if !matches!(statement, Statement::Jump { .. } | Statement::Loop { .. }) {
                let mut count = 0;
                program.for_each_operand(statement, |_| count += 1);
                operands = operands.max(count);
            }
        });
        let (epochs, is_saved) =
            (vec![0; program.values().len()], vec![false; program.values().len()]);
        Self { program, usage, switches_gangs, epoch: 0, epochs, is_saved, depth: 0, operands }
    }

    fn body(&mut self, body: &[Statement], depth: u32) {
        self.depth = self.depth.max(depth);
        for statement in body {
            match statement {
                Statement::Loop { params, initial, body, next } => {
                    initial.iter().for_each(|&value| self.uses(value));
                    self.epoch += u32::from(self.switches_gangs && has_barrier(body));
                    self.defines(params);
                    self.body(body, depth + 1);
                    next.iter().for_each(|&value| self.uses(value));
                }
                Statement::Barrier { .. } => self.epoch += u32::from(self.switches_gangs),
                _ => {
                    self.program.for_each_operand(statement, |value| self.uses(value));
                    self.body(statement.body(), depth + 1);
                    self.defines(statement.results());
                }
            }
        }
    }

    fn defines(&mut self, values: &[Value]) {
        values.iter().for_each(|value| self.epochs[value.index()] = self.epoch);
    }

    fn uses(&mut self, value: Value) {
        if self.usage[value.index()].is_lazy {
            return self.program.op(value).operands().into_iter().for_each(|it| self.uses(it));
        }
        let is_old = self.epochs[value.index()] != self.epoch;
        self.is_saved[value.index()] |= is_old && !self.program.op(value).is_global();
    }
}
