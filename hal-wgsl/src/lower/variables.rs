//! The memory behind variables, tables and temporary copies, and the entry point's arguments.

use std::ops::Range;
use std::sync::Arc;

use naga::{AddressSpace, Binding, BuiltIn, GlobalVariable, Handle, Scalar, Span, TypeInner};

use super::layout::{Layout, Ty, unavailable};
use super::term::{Place, Term};
use super::{Lowering, Origin, Refusal, Result};
use crate::ir::{Access, Binary, Input, Memory, Space, Tail, Type, Value};

/// The most bytes of all variables of one invocation, with those of each inlined call and the
/// copies of arrays. The front end has a lower limit on what the source declares.
const MAX_PRIVATE_BYTES: u64 = 16 << 20;
/// The most bytes of one variable that no launch supplies.
const MAX_VARIABLE_BYTES: u64 = 16 << 20;

impl Lowering<'_> {
    /// A new variable of the invocation, which starts as zeros.
    pub(super) fn private(&mut self, name: Option<&str>, ty: Ty) -> Result<Place> {
        self.private_bytes += self.layouts.extent(ty)?.packed_size;
        if self.private_bytes > MAX_PRIVATE_BYTES {
            let limit = MAX_PRIVATE_BYTES;
            return Err(Refusal::new(format!("its variables take more than {limit} bytes")));
        }
        self.packed(name, ty, Space::Private)
    }

    fn packed(&mut self, name: Option<&str>, ty: Ty, space: Space) -> Result<Place> {
        let size = self.layouts.extent(ty)?.packed_size;
        if size > MAX_VARIABLE_BYTES {
            let limit = MAX_VARIABLE_BYTES;
            return Err(Refusal::new(format!("a variable takes more than {limit} bytes")));
        }
        let memory =
            Memory { name: name.unwrap_or("").into(), space, size: size as u32, tail: None };
        Ok(self.place(memory, ty, Layout::Packed))
    }

    fn place(&mut self, memory: Memory, ty: Ty, layout: Layout) -> Place {
        let memory = self.b.add_memory(memory);
        Place { ty, memory, layout, offset: 0, steps: Default::default() }
    }

    /// Memory that holds the value, so that a computed index can reach into it.
    pub(super) fn spill(&mut self, term: &Term, ty: Ty) -> Result<Place> {
        if let Some(table) = self.table(term, ty)? {
            return Ok(table);
        }
        let copy = self.private(None, ty)?;
        self.store(&copy, term)?;
        Ok(copy)
    }

    /// The value as a table, if all of it is constant.
    pub(super) fn table(&mut self, term: &Term, ty: Ty) -> Result<Option<Place>> {
        let Term::Parts(parts) = term else { return Ok(None) };
        if let Some((_, table)) = self.tables.get(&parts.as_ptr()) {
            return Ok(Some(table.clone()));
        }
        if !self.is_constant(term) {
            return Ok(None);
        }
        let table = self.packed(None, ty, Space::Private)?;
        let mut bytes = vec![0; self.b.program.memory(table.memory).size as usize];
        self.encode(term, &table, &mut bytes)?;
        self.b.program.memories[table.memory.index()].space = Space::Constant(bytes.into());
        self.tables.insert(parts.as_ptr(), (term.clone(), table.clone()));
        Ok(Some(table))
    }

    fn is_constant(&self, term: &Term) -> bool {
        match term {
            Term::Scalar(value) => self.b.program.constant(*value).is_some(),
            Term::Parts(parts) => parts.iter().all(|part| self.is_constant(part)),
            Term::Zeros => true,
            Term::Stored(_) | Term::Pointer(_) => false,
        }
    }

    fn encode(&mut self, term: &Term, at: &Place, bytes: &mut [u8]) -> Result<()> {
        match term {
            Term::Scalar(value) => {
                let bits = self.b.program.constant(*value).unwrap_or(0).to_le_bytes();
                let size = self.b.ty(*value).size() as usize;
                bytes[at.offset as usize..][..size].copy_from_slice(&bits[..size]);
            }
            Term::Parts(parts) => {
                for (index, part) in (0..).zip(parts.iter()) {
                    let at = self.place_part(at, index, Span::UNDEFINED)?;
                    self.encode(part, &at, bytes)?;
                }
            }
            Term::Zeros | Term::Stored(_) | Term::Pointer(_) => {}
        }
        Ok(())
    }

    /// Gives the private variables of the module their first values, before any branch.
    pub(super) fn declare_private_variables(&mut self) -> Result<()> {
        for (handle, global) in self.module.global_variables.iter() {
            let is_used = !self.call.info[handle].is_empty();
            let term = match (self.input.origins.get(&handle), global.init) {
                (Some(Origin::ItemCount), _) => self.triple(Input::ItemCount),
                (Some(Origin::Value(bytes)), _) if self.is_widened(global, bytes) => {
                    self.widened(bytes)
                }
                (None, Some(init)) if is_used => self.constant(init)?,
                _ => continue,
            };
            let place = self.global(handle)?;
            self.store(&place, &term)?;
        }
        Ok(())
    }

    pub(super) fn global(&mut self, handle: Handle<GlobalVariable>) -> Result<Place> {
        if let Some(place) = self.globals.get(&handle) {
            return Ok(place.clone());
        }
        let global = &self.module.global_variables[handle];
        let span = self.module.global_variables.get_span(handle);
        let place = self.declare(handle, global).map_err(|refusal| refusal.at(span))?;
        self.globals.insert(handle, place.clone());
        Ok(place)
    }

    fn declare(
        &mut self,
        handle: Handle<GlobalVariable>,
        global: &GlobalVariable,
    ) -> Result<Place> {
        let (name, ty) = (global.name.as_deref(), self.layouts.ty(global.ty)?);
        match (self.input.origins.get(&handle), global.space) {
            (Some(&Origin::Buffer { slot, is_written, is_in_place }), _) => {
                let (size, stride) = self.layouts.standard_end(ty)?;
                let space = Space::Buffer { slot, may_change: is_written || is_in_place };
                let (name, tail) =
                    (name.unwrap_or("").into(), stride.map(|stride| Tail { stride }));
                Ok(self.place(Memory { name, space, size, tail }, ty, Layout::Standard))
            }
            (Some(Origin::Value(bytes)), _) if !self.is_widened(global, bytes) => {
                self.value(name, ty, bytes)
            }
            (Some(_), _) | (None, AddressSpace::Private) => self.private(name, ty),
            (None, AddressSpace::WorkGroup) => self.packed(name, ty, Space::Workgroup),
            (None, _) => Err(Refusal::new("this variable is not in the signature")),
        }
    }

    fn value(&mut self, name: Option<&str>, ty: Ty, bytes: &Range<u32>) -> Result<Place> {
        let name: Arc<str> = name.unwrap_or("").into();
        let (size, tail) = self.layouts.standard_end(ty)?;
        if tail.is_some() || size as usize > bytes.len() {
            return Err(Refusal::new(format!("the signature's value is too small for `{name}`")));
        }
        let space = Space::Value { offset: bytes.start };
        Ok(self.place(Memory { name, space, size, tail: None }, ty, Layout::Standard))
    }

    /// The four words that checked mode fills in.
    pub(super) fn report_place(&mut self, slot: usize) -> Place {
        if let Some(report) = &self.report {
            return report.clone();
        }
        let space = Space::Buffer { slot, may_change: true };
        let memory = Memory { name: "report".into(), space, size: 16, tail: None };
        let report = self.place(memory, Ty::Vector(4, Scalar::U32), Layout::Standard);
        self.report.insert(report).clone()
    }

    /// The built-in values, each on its own or as a member of a structure.
    pub(super) fn entry_arguments(&mut self) -> Result<Vec<Term>> {
        let module = self.module;
        let each = |argument: &naga::FunctionArgument| match &module.types[argument.ty].inner {
            TypeInner::Struct { members, .. } => {
                let members = members.iter().map(|member| self.built_in(member.binding.as_ref()));
                Ok(Term::Parts(members.collect::<Result<_>>()?))
            }
            _ => self.built_in(argument.binding.as_ref()),
        };
        module.entry_points[0].function.arguments.iter().map(each).collect()
    }

    /// A value of fewer than four bytes, as a `u32`.
    fn widened(&mut self, bytes: &Range<u32>) -> Term {
        let (space, size) = (Space::Value { offset: bytes.start }, bytes.len() as u32);
        let memory = self.b.add_memory(Memory { name: "".into(), space, size, tail: None });
        let access = Access { memory, offset: 0, indices: Default::default(), is_half: false };
        let word = self.b.load(Type::I32, 1, access)[0];
        Term::Scalar(self.b.with(Binary::And, word, (1u32 << (8 * size)) - 1))
    }

    fn is_widened(&self, global: &GlobalVariable, bytes: &Range<u32>) -> bool {
        let is_word = self.module.types[global.ty].inner == TypeInner::Scalar(Scalar::U32);
        is_word && (1..4).contains(&bytes.len())
    }

    fn triple(&mut self, input: fn(u8) -> Input) -> Term {
        Term::of((0..3).map(|axis| self.b.input(input(axis))))
    }

    fn built_in(&mut self, binding: Option<&Binding>) -> Result<Term> {
        let Some(Binding::BuiltIn(built_in)) = binding else {
            return Err(unavailable("locations"));
        };
        let size = self.input.group_size;
        Ok(match built_in {
            BuiltIn::LocalInvocationId => self.triple(Input::LocalId),
            BuiltIn::WorkGroupId => self.triple(Input::GroupId),
            BuiltIn::NumWorkGroups => self.triple(Input::GroupCount),
            BuiltIn::WorkGroupSize => Term::of(size.map(|side| self.b.word(side))),
            BuiltIn::GlobalInvocationId => Term::of((0..3).zip(size).map(|(axis, side)| {
                let group = self.b.input(Input::GroupId(axis));
                let first = self.b.with(Binary::Mul, group, side);
                let place = self.b.input(Input::LocalId(axis));
                self.b.add(first, place)
            })),
            BuiltIn::LocalInvocationIndex => Term::Scalar(self.b.input(Input::LocalIndex)),
            BuiltIn::SubgroupSize => Term::Scalar(self.b.input(Input::SubgroupSize)),
            BuiltIn::SubgroupInvocationId => Term::Scalar(self.subgroup_lane()),
            BuiltIn::SubgroupId => {
                let index = self.b.input(Input::LocalIndex);
                Term::Scalar(self.subgroup_of(index))
            }
            BuiltIn::NumSubgroups => {
                let last = self.b.word(self.b.program.group_items().saturating_sub(1));
                let last = self.subgroup_of(last);
                Term::Scalar(self.b.with(Binary::Add, last, 1))
            }
            _ => return Err(unavailable("the built-in values of other stages")),
        })
    }

    fn subgroup_of(&mut self, index: Value) -> Value {
        let size = self.b.input(Input::SubgroupSize);
        self.b.binary(Binary::UDiv, index, size)
    }
}
