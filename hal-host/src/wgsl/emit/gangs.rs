//! The loops over groups and gangs, and barriers.
//!
//! A group runs on one thread, and its gangs take turns like coroutines. Each runs from the last
//! barrier to the next, and when the last has arrived, the first goes on. All gangs stop at the same
//! barrier, because the lowering has refused any kernel in which they might not.

use std::sync::Arc;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as cl, InstBuilder, JumpTableData, types};
use cranelift_frontend::{FunctionBuilder, Variable};
use hal_wgsl::ir::{Program, Statement};

use super::control::Mask;
use super::{Emitter, Location, Referenced};
use crate::wgsl::frame::{GROUP_END, GROUP_ID, PHASE};

pub(super) struct Gangs {
    /// The `LocalIndex` of the gang's first invocation, as an `I64`.
    first: Variable,
    /// The address of the gang's part of the frame.
    part: Variable,
    /// Each invocation's place on each axis, and then its gang's mask: four rows of words.
    table: Arc<[u8]>,
    /// Where a gang begins, and where it goes on after each barrier.
    resumptions: Vec<cl::Block>,
    /// The one from which the code got here, if it can only be one.
    phase: Option<cl::Block>,
    /// Goes to the one that the frame names.
    dispatch: Option<cl::Block>,
}

impl Gangs {
    pub(super) fn new(
        b: &mut FunctionBuilder,
        program: &Program,
        lanes: u32,
        referenced: &mut Referenced,
    ) -> Self {
        let ([width, height, _], items) = (program.group_size, program.group_items());
        let word = |row, index: u32| match row {
            0 => index % width,
            1 => index / width % height,
            2 => index / width / height,
            _ => !(u32::MAX << lanes.min(items.saturating_sub(index))),
        };
        let row = |row| (0..items.next_multiple_of(lanes)).map(move |index| word(row, index));
        let table: Arc<[u8]> = (0..4).flat_map(row).flat_map(u32::to_le_bytes).collect();
        referenced.tables.push(Arc::clone(&table));
        let [first, part] = [(); 2].map(|()| b.declare_var(types::I64));
        Self { first, part, table, resumptions: Vec::new(), phase: None, dispatch: None }
    }

    pub(super) fn forget_phase(&mut self) {
        self.phase = None;
    }
}

impl Emitter<'_> {
    /// The whole function.
    pub(super) fn groups(&mut self) {
        let group = self.b.create_block();
        self.go(group, &[]);
        self.enter(group);
        self.clear(self.in_frame(self.frame.workgroup.start), self.frame.workgroup.size);
        self.begin_phase();
        let own = self.in_gang(0);
        self.clear(own, self.frame.private_bytes);
        self.body(&self.program.body);
        if !matches!(self.program.body.last(), Some(Statement::Loop { .. })) {
            self.end_phase();
            let (id, end) = (self.read_word(GROUP_ID), self.read_word(GROUP_END));
            let id = self.b.ins().iadd_imm_u(id, 1);
            self.write_in_frame(id, GROUP_ID);
            let (has_more, done) =
                (self.b.ins().icmp(IntCC::NotEqual, id, end), self.b.create_block());
            self.branch(has_more, (group, &[]), (done, &[]));
            self.b.switch_to_block(done);
            self.b.ins().return_(&[]);
        }
        if let Some(dispatch) = self.gangs.dispatch {
            self.b.switch_to_block(dispatch);
            let targets = self.gangs.resumptions.iter();
            let targets: Vec<_> = targets.map(|&to| self.b.func.dfg.block_call(to, &[])).collect();
            let default = self.b.func.dfg.block_call(self.gangs.resumptions[0], &[]);
            let table = self.b.create_jump_table(JumpTableData::new(default, &targets));
            let phase = self.read_word(PHASE);
            self.b.ins().br_table(phase, table);
        }
    }

    pub(super) fn barrier(&mut self) {
        if self.frame.switches_gangs {
            self.end_phase();
            self.epoch += 1;
            self.begin_phase();
        }
        self.mask = Mask::Whole;
    }

    /// Starts the first gang at what follows.
    fn begin_phase(&mut self) {
        let first = self.long(0);
        self.b.def_var(self.gangs.first, first);
        if self.frame.switches_gangs {
            let part = self.address_of(self.in_frame(self.frame.gang.start));
            self.b.def_var(self.gangs.part, part);
            let phase = self.word(self.gangs.resumptions.len() as u32);
            self.write_in_frame(phase, PHASE);
        }
        let resumption = self.b.create_block();
        self.go(resumption, &[]);
        self.enter(resumption);
        self.gangs.resumptions.push(resumption);
        self.gangs.phase = Some(resumption);
    }

    /// Runs the other gangs up to here.
    fn end_phase(&mut self) {
        let items = self.program.group_items();
        if items <= self.lanes {
            return;
        }
        let first = self.b.use_var(self.gangs.first);
        let first = self.b.ins().iadd_imm_u(first, i64::from(self.lanes));
        self.b.def_var(self.gangs.first, first);
        if self.frame.switches_gangs {
            let part = self.b.use_var(self.gangs.part);
            let part = self.b.ins().iadd_imm_u(part, i64::from(self.frame.gang.size));
            self.b.def_var(self.gangs.part, part);
        }
        let again = match self.gangs.phase {
            Some(resumption) => resumption,
            None => *self.gangs.dispatch.get_or_insert_with(|| self.b.create_block()),
        };
        let has_more = self.b.ins().icmp_imm_u(IntCC::UnsignedLessThan, first, i64::from(items));
        let arrived = self.b.create_block();
        self.branch(has_more, (again, &[]), (arrived, &[]));
        self.enter(arrived);
    }

    /// A place in the gang's part of the frame.
    pub(super) fn in_gang(&mut self, offset: u32) -> Location {
        match self.frame.switches_gangs {
            true => Location::at(self.b.use_var(self.gangs.part)).plus(offset),
            false => self.in_frame(self.frame.gang.start + offset),
        }
    }

    pub(super) fn local_index(&mut self) -> cl::Value {
        let first = self.b.use_var(self.gangs.first);
        self.b.ins().ireduce(types::I32, first)
    }

    /// Where the lanes' places on one axis are.
    pub(super) fn local_ids(&mut self, axis: u8) -> Location {
        let row = u32::from(axis) * self.gangs.table.len() as u32 / 4;
        let table = Location::at(self.pointer(Arc::as_ptr(&self.gangs.table))).plus(row);
        let first = self.b.use_var(self.gangs.first);
        self.indexed(table, first, 4)
    }

    /// A bit for each lane that has an invocation.
    pub(super) fn gang_bits(&mut self) -> cl::Value {
        let at = self.local_ids(3);
        self.read(types::I32, at)
    }
}
