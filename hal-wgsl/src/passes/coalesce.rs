//! Joins accesses to four neighbouring scalars, where the lanes of a gang are far apart.
//!
//! A generator can then move a vector for each lane, and transpose, in place of four gathers. The
//! loads happen where the first of them stood and the stores where the last did, so a group ends at
//! any statement that could tell.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::copy::{Copier, Pass, clean};
use super::runs::is_apart;
use super::strip_mine::strip_mine;
use crate::analysis::{Divergence, Shape, live_values};
use crate::ir::{
    Access, Binary, Index, MemoryId, Op, Program, RUN, Space, Statement, Type, Value, Values,
    for_each_statement,
};
use crate::refusal::Refusal;

/// The program for a generator that runs `lanes` invocations together, if any accesses can be joined.
///
/// It recurses as deep as the program nests, so it belongs in [`compiling`](crate::front::compiling).
pub fn coalesced(program: &Program, lanes: u32) -> Option<Program> {
    if program.has_subgroup_barrier {
        return None;
    }
    let divergence = Divergence::in_lanes(program, lanes);
    let joined = match strip_mine(program, &divergence).ok()? {
        Some(mined) => coalesce(&mined, &Divergence::in_lanes(&mined, lanes)),
        None => coalesce(program, &divergence),
    };
    joined.ok().flatten().filter(|joined| !has_uniform_run(joined, lanes))
}

/// Each copy simplifies further, and may find an index to be uniform after all.
fn has_uniform_run(program: &Program, lanes: u32) -> bool {
    let (divergence, mut found) = (Divergence::in_lanes(program, lanes), false);
    for_each_statement(&program.body, &mut |statement| {
        let mut indices = statement.access().into_iter().flat_map(|access| &access.indices);
        found |= indices.any(|it| it.is_run && divergence.shape(it.value) == Shape::Uniform);
    });
    found
}

fn coalesce(program: &Program, divergence: &Divergence) -> Result<Option<Program>, Refusal> {
    let is_live = live_values(program);
    let mut pass = Coalesce { program, divergence, is_live, joined: FxHashMap::default() };
    pass.plan(&program.body);
    if pass.joined.is_empty() { Ok(None) } else { clean(&pass.run(program)?).map(Some) }
}

/// What the accesses of a group have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Row {
    memory: MemoryId,
    ty: Type,
    /// Each index's value without its constant, its stride, and its bound if that matters.
    indices: SmallVec<[(Value, u32, Option<Value>); 2]>,
    /// The index whose constant tells them apart, and their offset. With `None`, the offsets differ.
    run: Option<(usize, u32)>,
}

/// The accesses of a row so far, by their place in it.
type Group<'a> = BTreeMap<i64, (usize, &'a Statement)>;

/// The groups of memories that may share bytes.
#[derive(Default)]
struct Open<'a> {
    loads: FxHashMap<Row, Group<'a>>,
    stores: Option<(Row, Group<'a>)>,
}

struct Joined<'a> {
    row: Row,
    first_place: i64,
    /// In the order of their addresses.
    members: Vec<&'a Statement>,
}

struct Coalesce<'a> {
    program: &'a Program,
    divergence: &'a Divergence,
    is_live: Vec<bool>,
    /// What each member of a whole group becomes, by the statement's address.
    joined: FxHashMap<*const Statement, Option<Joined<'a>>>,
}

impl<'a> Coalesce<'a> {
    fn plan(&mut self, body: &'a [Statement]) {
        // For memory that never changes, for the other buffers, and for the rest.
        let mut open: [Open; 3] = Default::default();
        for (position, statement) in body.iter().enumerate() {
            let access = match statement {
                Statement::Define(_) => continue,
                Statement::Load { access, .. } | Statement::Store { access, .. } => access,
                _ => {
                    open = Default::default();
                    self.plan(statement.body());
                    continue;
                }
            };
            let memory = self.program.memory(access.memory);
            let open = match memory.space {
                Space::Private => continue,
                _ if !memory.may_change() => &mut open[0],
                Space::Buffer { .. } => &mut open[1],
                _ => &mut open[2],
            };
            let (is_store, place) = (statement.results().is_empty(), self.place(statement, access));
            let stores = open.stores.take().filter(|_| is_store);
            if is_store {
                open.loads = FxHashMap::default();
            }
            let Some((row, place)) = place else { continue };
            let group = if is_store {
                let same = stores.filter(|(its, group)| *its == row && !group.contains_key(&place));
                &mut open.stores.insert(same.unwrap_or((row.clone(), Group::new()))).1
            } else {
                open.loads.entry(row.clone()).or_default()
            };
            group.insert(place, (position, statement));
            self.join_around(place, row, group, is_store);
        }
    }

    fn place(&self, statement: &Statement, access: &Access) -> Option<(Row, i64)> {
        let program = self.program;
        let (Statement::Load { results: values, .. } | Statement::Store { values, .. }) = statement
        else {
            return None;
        };
        // The copy leaves a needless load out, and would lose a group that stood in its place.
        if !is_apart(program, self.divergence, statement) || !self.is_live[values[0].index()] {
            return None;
        }
        let is_settled = |it: &Index| it.is_proved && program.constant(it.bound).is_some();
        let described = |it: &Index| (it.value, it.stride, (!is_settled(it)).then_some(it.bound));
        let mut indices: SmallVec<[_; 2]> = access.indices.iter().map(described).collect();
        let run = access.indices.iter().position(|it| {
            it.stride == 4 && !is_settled(it) && self.divergence.shape(it.value) != Shape::Uniform
        });
        let place = match run.map(|at| (at, program.op(indices[at].0))) {
            Some((at, Op::Binary(Binary::Add, rest, steps)))
                if let Some(steps) = program.constant(steps) =>
            {
                indices[at].0 = rest;
                (steps as u32).cast_signed().into()
            }
            Some(_) => 0,
            None => (access.offset / 4).into(),
        };
        let (ty, run) = (program.ty(values[0]), run.map(|at| (at, access.offset)));
        Some((Row { memory: access.memory, ty, indices, run }, place))
    }

    /// Takes four neighbours out of the group, if the newest member has completed them.
    fn join_around(&mut self, place: i64, row: Row, group: &mut Group<'a>, is_store: bool) {
        let places = |first: i64| first..first + i64::from(RUN);
        let is_whole = |first: &i64| places(*first).all(|place| group.contains_key(&place));
        let Some(first_place) = (place + 1 - i64::from(RUN)..=place).find(is_whole) else { return };
        let found: Vec<_> = places(first_place).filter_map(|place| group.remove(&place)).collect();
        let in_order = found.iter().map(|&(position, statement)| (position, &raw const *statement));
        let stands = if is_store { in_order.max() } else { in_order.min() };
        let members: Vec<_> = found.into_iter().map(|(_, statement)| statement).collect();
        self.joined.extend(members.iter().map(|&member| (std::ptr::from_ref(member), None)));
        let joined = Joined { row, first_place, members };
        self.joined.extend(stands.map(|(_, statement)| (statement, Some(joined))));
    }
}

impl Joined<'_> {
    fn access(&self, copier: &mut Copier) -> Access {
        let all: Vec<_> = self.members.iter().filter_map(|member| member.access()).collect();
        // Where bounds differ, it is the last scalar's that keep all four within the memory.
        let mut old = Access { offset: all[0].offset, ..all[all.len() - 1].clone() };
        for (at, index) in old.indices.iter_mut().enumerate() {
            index.value = self.row.indices[at].0;
            index.is_proved = all.iter().all(|access| access.indices[at].is_proved);
        }
        let mut access = copier.access(&old);
        if let Some((at, _)) = self.row.run {
            let index = &mut access.indices[at];
            let value = copier.b.with(Binary::Add, index.value, self.first_place as u32);
            *index = Index { value, is_run: true, is_proved: false, ..*index };
        }
        access
    }
}

impl Pass for Coalesce<'_> {
    fn statement(&mut self, copier: &mut Copier, statement: &Statement) {
        let Some(joined) = self.joined.remove(&std::ptr::from_ref(statement)) else {
            return copier.statement(self, statement);
        };
        let Some(joined) = joined else { return };
        let access = joined.access(copier);
        let values = joined.members.iter().map(|member| match member {
            Statement::Store { values, .. } => values[0],
            _ => member.results()[0],
        });
        let values: Values = values.collect();
        if statement.results().is_empty() {
            let values = copier.get_all(&values);
            copier.b.store(values, access);
        } else {
            let loaded = copier.b.load(joined.row.ty, values.len(), access);
            copier.set_all(&values, &loaded);
        }
    }
}
