//! Loads: of one scalar, of evenly spaced lanes, or gathered.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as cl, InstBuilder, types};
use hal_wgsl::analysis::Shape;
use hal_wgsl::ir::{Access, Binary, Type, Value};
use smallvec::smallvec;

use super::address::{Spacing, Target, Test};
use super::values::{Parts, part_type};
use super::{Emitter, FLAGS, Location};

/// Where each lane's scalars are.
#[derive(Clone, Copy)]
enum Sources {
    /// Lane 0's place, and the bytes from each lane to the next.
    Even(Location, u32),
    /// A common place, to which each lane adds its word in the result's operand area.
    Offsets(Location),
}

impl Emitter<'_> {
    pub(super) fn load(&mut self, results: &[Value], access: &Access) {
        let target = self.target(access, results);
        let uniform = self.uniform_part(target);
        let loaded: Vec<Parts> = match self.spacing(target) {
            Spacing::Uniform => {
                let at = self.or_else(uniform, self.frame.zeros);
                let each = |component| match (at.plus(component * target.step()), target.copies) {
                    (at, 1) => smallvec![self.read_scalar(target, at)],
                    (at, _) => self.read_parts(target.ty, at),
                };
                (0..target.count).map(each).collect()
            }
            Spacing::Even(distance) => {
                let at = self.even_source(target, uniform, distance);
                self.read_lanes(target, Sources::Even(at, distance))
            }
            Spacing::Scattered => match self.hopeful_part(target, uniform) {
                Some(even) => self.read_or_gather(target, even),
                None => self.gather(target, uniform),
            },
        };
        results.iter().zip(loaded).for_each(|(&result, parts)| self.define(result, parts));
    }

    /// Where all lanes can be read. At the edge of a view, that is a copy with zeros for the strays.
    fn even_source(
        &mut self,
        target: Target,
        uniform: (Location, Test),
        distance: u32,
    ) -> Location {
        let (at, test) = self.even_part(target, uniform);
        let Some(is_inside) = test else { return at };
        let (edge, ready) = (self.cold_block(), self.b.create_block());
        let (source, direct) = (self.b.append_block_param(ready, types::I64), self.address_of(at));
        self.branch(is_inside, (ready, &[direct]), (edge, &[]));

        self.aside(edge, |this| {
            let (uniform, indices) = (this.uniform_part(target), this.lane_indices(target, 1));
            let copy = this.in_frame(this.frame.edge);
            this.for_each_lane(true, |this, lane| {
                let from = this.lane_part(target, uniform, &indices, lane);
                let from = this.or_else(from, this.frame.zeros);
                let to = this.indexed(copy, lane, distance.into());
                for offset in (0..target.count).map(|component| component * target.size) {
                    let scalar = this.read_scalar(target, from.plus(offset));
                    this.write_scalar(target, scalar, to.plus(offset));
                }
            });
            let copy = this.address_of(copy);
            this.go(ready, &[copy]);
        });
        self.b.switch_to_block(ready);
        Location::at(source)
    }

    fn read_or_gather(
        &mut self,
        target: Target,
        (at, test, distance): (Location, cl::Value, u32),
    ) -> Vec<Parts> {
        let [even, scattered, done] = [(); 3].map(|()| self.b.create_block());
        self.branch(test, (even, &[]), (scattered, &[]));
        self.aside(even, |this| {
            let loaded = this.read_lanes(target, Sources::Even(at, distance));
            this.go(done, &loaded.into_iter().flatten().collect::<Vec<_>>());
        });
        self.aside(scattered, |this| {
            let uniform = this.uniform_part(target);
            let loaded = this.gather(target, uniform);
            this.go(done, &loaded.into_iter().flatten().collect::<Vec<_>>());
        });
        self.b.switch_to_block(done);
        let (ty, count) = (part_type(target.ty), self.part_count(target.ty));
        let component = |_| (0..count).map(|_| self.b.append_block_param(done, ty)).collect();
        (0..target.count).map(component).collect()
    }

    /// Reads each lane from an address of its own. A stray lane reads the first element instead, and
    /// its result is cleared.
    fn gather(&mut self, target: Target, (at, uniform_test): (Location, Test)) -> Vec<Parts> {
        let count = self.part_count(Type::I32);
        let own_copy = |part| (target.copies > 1).then(|| self.lane_numbers(part, target.size));
        let mut offsets: Vec<_> = (0..count).map(own_copy).collect();
        let uniform_inside = uniform_test.map(|test| self.spread(Type::Bool, test));
        let (mut inside, mut has_first) = (vec![uniform_inside; count as usize], uniform_test);
        for index in &target.access.indices {
            if self.shape(index.value) == Shape::Uniform {
                continue;
            }
            let bounds = (!self.is_proved_for_all(index)).then(|| self.parts(index.bound));
            if self.program.constant(index.bound).is_none_or(|bound| bound == 0) {
                let bound = self.scalar(index.bound);
                let is_not_empty = self.b.ins().icmp_imm_u(IntCC::NotEqual, bound, 0);
                has_first = self.and(has_first, is_not_empty);
            }
            for (part, value) in self.parts(index.value).into_iter().enumerate() {
                // A memory has less than 4 GiB, so the offset of a lane in bounds does not wrap.
                let own = self.times(value, u64::from(index.stride) * u64::from(target.copies));
                offsets[part] = Some(offsets[part].map_or(own, |sum| self.b.ins().iadd(sum, own)));
                if let Some(bounds) = &bounds {
                    let is_inside = self.b.ins().icmp(IntCC::UnsignedLessThan, value, bounds[part]);
                    inside[part] = self.and(inside[part], is_inside);
                }
            }
        }
        let offsets = offsets.into_iter().flatten().zip(&inside);
        let offsets: Parts = offsets.flat_map(|(all, &inside)| self.and(inside, all)).collect();
        self.write_parts(&offsets, self.operand_area(0));
        let at = self.or_else((at, has_first), self.frame.zeros);
        let mut loaded = self.read_lanes(target, Sources::Offsets(at));
        if let Some(inside) = inside.into_iter().collect::<Option<Parts>>() {
            loaded.iter_mut().for_each(|parts| self.clear_strays(target.ty, parts, &inside));
        }
        loaded
    }

    fn clear_strays(&mut self, ty: Type, parts: &mut Parts, inside: &[cl::Value]) {
        for (position, part) in parts.iter_mut().enumerate() {
            *part = if ty.size() == 8 {
                let is_inside = self.b.ins().extractlane(inside[position / 4], position as u8 % 4);
                let zero = self.constant(ty, 0);
                self.b.ins().select(is_inside, *part, zero)
            } else {
                let inside = self.cast(part_type(ty), inside[position]);
                self.b.ins().band(*part, inside)
            };
        }
    }

    fn source(&mut self, sources: Sources, lane: u32) -> Location {
        match sources {
            Sources::Even(first, distance) => first.plus(lane * distance),
            Sources::Offsets(common) => {
                let area = self.operand_area(0).plus(4 * lane);
                let offset = self.b.ins().uload32(FLAGS, area.pointer, area.offset);
                self.indexed(common, offset, 1)
            }
        }
    }

    /// Reads exactly the lanes' scalars, in as few instructions as their layout allows.
    fn read_lanes(&mut self, target: Target, sources: Sources) -> Vec<Parts> {
        let Target { ty, count, size, copies, .. } = target;
        match (sources, size, count) {
            (_, 2, 2 | 4) => self.read_pairs_of_halves(target, sources),
            (Sources::Even(first, 2), 2, 1) => {
                let four = |part: u32| {
                    self.b.ins().uload16x4(FLAGS, first.pointer, first.plus(8 * part).offset)
                };
                vec![(0..self.lanes / 4).map(four).collect()]
            }
            (Sources::Even(first, 4), 4, 1) => vec![self.read_parts(ty, first)],
            (Sources::Even(first, 8), 4, 2) => {
                let low = self.read_parts(ty, first);
                let all = [low, self.read_parts(ty, first.plus(4 * self.lanes))].concat();
                let mut component =
                    |lanes| all.chunks(2).map(|it| self.pick(it[0], it[1], lanes)).collect();
                vec![component([0, 2, 4, 6]), component([1, 3, 5, 7])]
            }
            (_, 4, 4) if copies == 1 => {
                let mut components = vec![Parts::new(); 4];
                for first in (0..self.lanes).step_by(4) {
                    let rows = [0, 1, 2, 3].map(|lane| {
                        let at = self.source(sources, first + lane);
                        self.read(part_type(ty), at)
                    });
                    components
                        .iter_mut()
                        .zip(self.transpose(rows))
                        .for_each(|(all, it)| all.push(it));
                }
                components
            }
            _ => {
                let component = |component| {
                    self.join(ty, |this, lane| {
                        let at = this.source(sources, lane).plus(component * target.step());
                        this.read_scalar(target, at)
                    })
                };
                (0..count).map(component).collect()
            }
        }
    }

    fn read_pairs_of_halves(&mut self, target: Target, sources: Sources) -> Vec<Parts> {
        let access = &Access { is_half: false, ..target.access.clone() };
        let words =
            self.read_lanes(Target { access, count: target.count / 2, size: 4, ..target }, sources);
        let (low_bits, mut halves) = (self.vector(types::I32X4, [0xffff; 4]), Vec::new());
        for parts in words {
            halves.push(parts.iter().map(|&word| self.b.ins().band(word, low_bits)).collect());
            halves.push(parts.iter().map(|&word| self.shift(Binary::UShr, word, 16)).collect());
        }
        halves
    }
}
