//! Finds the optional features that a kernel needs, each with the first place that needs it.

use hal_core::{Error, Feature};
use naga::valid::{FunctionInfo, ModuleInfo};
use naga::{
    Barrier, Binding, Block, BuiltIn, Function, Handle, Module, Scalar, Span, Statement, Type,
    TypeInner,
};

use super::problem::{Checked, Problem};

#[derive(Default)]
pub(super) struct Needs(Vec<(Feature, Span)>);

impl Needs {
    /// What any part of the module needs, so a kernel's module must hold only what it uses.
    pub(super) fn of(module: &Module, info: &ModuleInfo) -> Self {
        // naga lists each type after those that it is made of.
        let mut survey = Survey { module, types: Vec::new(), needs: Self::default() };
        for (_, ty) in module.types.iter() {
            survey.types.push(survey.features_of(&ty.inner));
        }
        for (handle, global) in module.global_variables.iter() {
            survey.note_type(global.ty, module.global_variables.get_span(handle));
        }
        for (handle, function) in module.functions.iter() {
            survey.function(function, &info[handle]);
        }
        for (index, entry) in module.entry_points.iter().enumerate() {
            survey.function(&entry.function, info.get_entry_point(index));
        }
        survey.needs
    }

    pub(super) fn features(&self) -> impl Iterator<Item = Feature> {
        self.0.iter().map(|&(feature, _)| feature)
    }

    /// Refuses the kernel if it needs a feature for which `has` is false.
    pub(super) fn check(&self, has: impl Fn(Feature) -> bool) -> Checked<()> {
        let Some(&(feature, span)) = self.0.iter().find(|(feature, _)| !has(*feature)) else {
            return Ok(());
        };
        let error = Error::unsupported(format!("the device lacks the feature `{feature}`"));
        let error = error.with_log(format!("this needs the feature `{feature}`"));
        Err(Problem::at(error.with_feature(feature), span))
    }

    fn note(&mut self, feature: Feature, span: Span) {
        match self.0.iter_mut().find(|(known, _)| *known == feature) {
            Some((_, first)) if !first.is_defined() => *first = span,
            Some(_) => {}
            None => self.0.push((feature, span)),
        }
    }
}

struct Survey<'a> {
    module: &'a Module,
    /// The features that each type needs.
    types: Vec<Vec<Feature>>,
    needs: Needs,
}

impl Survey<'_> {
    fn features_of(&self, ty: &TypeInner) -> Vec<Feature> {
        match *ty {
            TypeInner::Atomic(Scalar::F32) => vec![Feature::FloatAtomics],
            TypeInner::Atomic(Scalar::I64 | Scalar::U64) => vec![Feature::I64, Feature::I64Atomics],
            TypeInner::Array { base, .. } | TypeInner::Pointer { base, .. } => {
                self.types[base.index()].clone()
            }
            TypeInner::Struct { ref members, .. } => {
                let is_needed = |feature: &Feature| {
                    members.iter().any(|member| self.types[member.ty.index()].contains(feature))
                };
                Feature::ALL.iter().copied().filter(is_needed).collect()
            }
            _ => match ty.scalar() {
                Some(Scalar::F16) => vec![Feature::F16],
                Some(Scalar::F64) => vec![Feature::F64],
                Some(Scalar::I64 | Scalar::U64) => vec![Feature::I64],
                _ => Vec::new(),
            },
        }
    }

    fn note_type(&mut self, ty: Handle<Type>, span: Span) {
        self.types[ty.index()].iter().for_each(|feature| self.needs.note(*feature, span));
    }

    fn function(&mut self, function: &Function, info: &FunctionInfo) {
        for (handle, local) in function.local_variables.iter() {
            self.note_type(local.ty, function.local_variables.get_span(handle));
        }
        for (handle, _) in function.expressions.iter() {
            let (ty, span) = (&info[handle].ty, function.expressions.get_span(handle));
            match ty.handle() {
                Some(ty) => self.note_type(ty, span),
                None => {
                    let features = self.features_of(ty.inner_with(&self.module.types));
                    features.into_iter().for_each(|feature| self.needs.note(feature, span));
                }
            }
        }
        self.block(&function.body);
        for argument in &function.arguments {
            let members = match &self.module.types[argument.ty].inner {
                TypeInner::Struct { members, .. } => members.as_slice(),
                _ => &[],
            };
            let mut bindings = members.iter().map(|it| &it.binding).chain([&argument.binding]);
            if bindings.any(is_about_subgroups) {
                self.needs.note(Feature::Subgroups, Span::UNDEFINED);
            }
        }
    }

    fn block(&mut self, block: &Block) {
        for (statement, &span) in block.span_iter() {
            match statement {
                Statement::Block(inner) => self.block(inner),
                Statement::If { accept: first, reject: second, .. }
                | Statement::Loop { body: first, continuing: second, .. } => {
                    self.block(first);
                    self.block(second);
                }
                Statement::Switch { cases, .. } => cases.iter().for_each(|it| self.block(&it.body)),
                Statement::ControlBarrier(barrier) if !barrier.contains(Barrier::SUB_GROUP) => {}
                Statement::ControlBarrier(_)
                | Statement::SubgroupBallot { .. }
                | Statement::SubgroupBallotFindBit { .. }
                | Statement::SubgroupGather { .. }
                | Statement::SubgroupCollectiveOperation { .. } => {
                    self.needs.note(Feature::Subgroups, span);
                }
                _ => {}
            }
        }
    }
}

fn is_about_subgroups(binding: &Option<Binding>) -> bool {
    use BuiltIn::{NumSubgroups, SubgroupId, SubgroupInvocationId, SubgroupSize};
    matches!(
        binding,
        Some(Binding::BuiltIn(NumSubgroups | SubgroupId | SubgroupInvocationId | SubgroupSize))
    )
}
