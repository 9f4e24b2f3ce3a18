//! What each mode demands of a device.

use fastrand::Rng;
use hal_runtime::{DeviceHandle, Error, ErrorKind, Feature, ModuleHandle};

use crate::ast::{Kind, Program};
use crate::generate::{Options, generate};
use crate::launch::{launch, load};
use crate::print::{print, print_together, suffix};
use crate::reference::{Outcome, evaluate};
use crate::types::Scalar;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Every byte equals the reference's.
    Exact,
    /// The program races. Its inputs, padding and guard bytes survive, and so does the process.
    Racing,
    /// A checked launch fails if an access is out of bounds, and is exact otherwise.
    Checked,
    /// The invocations of a group disagree about a barrier, so the program does not load.
    Divergent,
}

#[derive(Debug)]
pub(crate) struct Fault {
    /// A smaller program has the same fault if this is the same.
    pub(crate) class: String,
    pub(crate) details: String,
}

impl Fault {
    fn new(class: &str, details: impl ToString) -> Self {
        Self { class: class.into(), details: details.to_string() }
    }

    fn of_error(error: Error) -> Self {
        let text = error.to_string();
        let mut class: String = text.lines().take(2).collect();
        class.retain(|c| !c.is_ascii_digit());
        Self::new(&class, text)
    }
}

pub(crate) fn options(device: &DeviceHandle, mode: Mode) -> Options {
    let supported = |types: &[(Feature, Scalar)]| {
        let has = |feature| device.capabilities().has(feature);
        types.iter().filter(|(feature, _)| has(*feature)).map(|(_, scalar)| *scalar).collect()
    };
    Options {
        scalars: supported(&[
            (Feature::F16, Scalar::F16),
            (Feature::F64, Scalar::F64),
            (Feature::I64, Scalar::I64),
            (Feature::I64, Scalar::U64),
        ]),
        atomics: supported(&[
            (Feature::FloatAtomics, Scalar::F32),
            (Feature::I64Atomics, Scalar::I64),
            (Feature::I64Atomics, Scalar::U64),
        ]),
        strays_rarely: mode == Mode::Checked,
        races: mode == Mode::Racing,
        plants_barrier: mode == Mode::Divergent,
    }
}

/// The reference's outcome, if the program is one for this mode.
pub(crate) fn expectation(program: &Program, mode: Mode) -> Option<Outcome> {
    evaluate(program).ok().filter(|outcome| {
        (mode == Mode::Racing || !outcome.is_ambiguous)
            && outcome.has_divergent_barrier == (mode == Mode::Divergent)
    })
}

pub(crate) struct Case {
    pub(crate) seed: u64,
    pub(crate) program: Program,
    pub(crate) expected: Outcome,
    /// The seed's earlier programs, which did not suit the mode.
    pub(crate) discarded: usize,
}

pub(crate) fn draw(seed: u64, mode: Mode, options: &Options) -> Case {
    let mut rng = Rng::with_seed(seed << 2 | mode as u64);
    for discarded in 0..1000 {
        let program = generate(&mut rng, options);
        if let Some(expected) = expectation(&program, mode) {
            return Case { seed, program, expected, discarded };
        }
    }
    panic!("seed {seed} gives no program for {mode:?}")
}

pub(crate) fn check(
    device: &DeviceHandle,
    mode: Mode,
    program: &Program,
    expected: &Outcome,
) -> Result<(), Fault> {
    let module = load(device, &print(program), mode == Mode::Checked);
    if mode != Mode::Divergent {
        return check_launch(&module.map_err(Fault::of_error)?, "", mode, program, expected);
    }
    match module.and_then(|module| module.kernel("main")) {
        Ok(_) => Err(Fault::new("accepted", "the program has a divergent barrier, and loads")),
        Err(error)
            if error.kind() == ErrorKind::Compile && error.to_string().contains("non-uniform") =>
        {
            Ok(())
        }
        Err(error) => Err(Fault::of_error(error)),
    }
}

/// Checks programs as the kernels of one module, each of which must be built apart from the rest.
pub(crate) fn check_together(
    device: &DeviceHandle,
    mode: Mode,
    cases: &[Case],
) -> Vec<Result<(), Fault>> {
    let programs: Vec<_> = cases.iter().map(|case| &case.program).collect();
    let module = load(device, &print_together(&programs), mode == Mode::Checked);
    let each = |(position, Case { program, expected, .. }): (usize, &Case)| {
        let module = module.clone().map_err(Fault::of_error)?;
        check_launch(&module, &suffix(position), mode, program, expected)
    };
    cases.iter().enumerate().map(each).collect()
}

fn check_launch(
    module: &ModuleHandle,
    suffix: &str,
    mode: Mode,
    program: &Program,
    expected: &Outcome,
) -> Result<(), Fault> {
    let bindings = match launch(module, suffix, program) {
        Err(error) if mode == Mode::Checked && error.kind() == ErrorKind::OutOfBounds => {
            return if expected.has_stray_index { Ok(()) } else { Err(Fault::new("alarm", error)) };
        }
        Ok(_) if mode == Mode::Checked && expected.has_stray_access => {
            return Err(Fault::new(
                "missed",
                "an access is out of bounds, and the launch succeeds",
            ));
        }
        result => result.map_err(Fault::of_error)?,
    };
    let difference = bindings.iter().find_map(|binding| {
        let is_known = mode != Mode::Racing || binding.global.var.kind != Kind::Output;
        binding.difference(is_known.then_some(&expected.globals[binding.index]))
    });
    difference.map_or(Ok(()), |difference| Err(Fault::new("wrong bytes", difference)))
}
