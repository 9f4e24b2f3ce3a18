//! Prints [programs](crate::ir) as OpenCL C 1.2.
//!
//! Launching the result is safe, so this is trusted code. It keeps to three rules:
//!
//! - An access is made only under the tests of its indices that are not proved.
//! - No expression has undefined behaviour. Integers are unsigned, and are cast only for an
//!   operation that needs the sign.
//! - Nothing from the user's text appears. Value 3 is `v3`, memory 3 is `m3`, and so on.
//!
//! Each statement becomes a line or two. Control flow is labels and `goto`, which a compiler turns
//! into the same graph as nested statements, and which never meets its limit on nested brackets.
//! All values are scalars, because a CPU's driver makes its own vectors across invocations.
//! For PoCL, `barriers.rs` changes the control flow around barriers.

mod barriers;
mod expression;
mod interface;
mod memory;
mod plan;
mod printer;
mod statement;
mod survey;
mod types;
mod usage;

use hal_core::Result;

use self::interface::Words;
pub use self::interface::{Interface, Pointer, Word};
use self::plan::Plan;
use self::printer::{Printer, no_subgroups};
use self::usage::Usage;
use crate::ir::{Input, Op, Program, Statement, Value, Values, for_each_statement};

/// The OpenCL C for one kernel, as a GPU would get it.
pub fn print(program: &Program) -> Result<String> {
    let mut file = File::new(Target::Any, false);
    file.add(program)?;
    Ok(file.text)
}

/// What will compile and run the text. Nothing else may.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// Any device.
    Any,
    /// A CPU.
    Cpu,
    /// A CPU under PoCL.
    Pocl,
}

/// The text of an OpenCL program with any number of kernels.
#[derive(Debug)]
pub struct File {
    target: Target,
    text: String,
    kernels: usize,
}

impl File {
    /// A file with no kernel yet. Only in one that `is_trusted` must every loop come to an end.
    pub fn new(target: Target, is_trusted: bool) -> Self {
        let (is_cpu, is_trusted) = (u8::from(target != Target::Any), u8::from(is_trusted));
        let settings = format!("#define HAL_CPU {is_cpu}\n#define HAL_TRUSTED {is_trusted}\n");
        Self { target, text: settings + include_str!("prelude.cl"), kernels: 0 }
    }

    /// Adds a kernel, and says how to call it. One that uses subgroups is `Unsupported`.
    pub fn add(&mut self, program: &Program) -> Result<Interface> {
        let name = format!("k{}", self.kernels);
        let (text, interface) =
            crate::front::compiling(0, || Printer::kernel(program, name, self.target))?;
        self.text += &text;
        self.kernels += 1;
        Ok(interface)
    }

    /// What the driver compiles.
    pub fn text(&self) -> &str {
        &self.text
    }
}

impl<'a> Printer<'a> {
    fn kernel(program: &'a Program, name: String, target: Target) -> Result<(String, Interface)> {
        let (usages, words) = (Usage::of_all(program), Words::default());
        let results = vec![Values::new(); program.label_count()];
        let mut printer = Self {
            program,
            target,
            usages,
            results,
            words,
            body: String::new(),
            depth: 1,
            plan: Plan::default(),
            loops: 0,
            jumps: 0,
            resumptions: 0,
        };
        printer.declare_inputs()?;
        let declared = printer.declare_memories(&name);
        if target == Target::Pocl {
            printer.separate_private_arrays();
            printer.plan = survey::plan_for_pocl(program, !declared.local_arrays.is_empty());
        }
        let start = printer.body.len();
        printer.statements(&program.body, None)?;
        if printer.plan.has_single_barrier {
            printer.wrap_in_barrier_loop(start);
        } else if !printer.plan.early_returns.is_empty() {
            printer.barrier(false);
        }

        let Self { mut words, body, plan, .. } = printer;
        let (word_parameters, word_variables) = words.finish(&name);
        let parameters = [declared.parameters, word_parameters].concat().join(", ");
        let (tables, types, [x, y, z]) = (declared.tables, words.types(&name), program.group_size);
        let text = format!(
            "\n{tables}{types}__attribute__((reqd_work_group_size({x}, {y}, {z})))\n\
             kernel void {name}({parameters}) {{\n{word_variables}{body}}}\n"
        );
        let interface = Interface {
            name,
            pointers: declared.pointers,
            words_per_argument: words.per_argument(),
            words: words.into_list(),
            local_arrays: declared.local_arrays,
            private_bytes: declared.private_bytes + plan.kept_bytes,
            constant_bytes: declared.constant_bytes,
        };
        Ok((text, interface))
    }

    /// Gives a variable to each input that a statement reads.
    fn declare_inputs(&mut self) -> Result<()> {
        let program = self.program;
        let mut is_read = vec![false; program.values().len()];
        let mut mark = |value: Value| is_read[value.index()] = true;
        for_each_statement(&program.body, &mut |statement: &Statement| {
            program.for_each_operand(statement, &mut mark);
        });
        for value in program.values().filter(|value| is_read[value.index()]) {
            if let Op::Input(input) = program.op(value) {
                let text = self.input(input)?;
                self.define(value, &text);
            }
        }
        Ok(())
    }

    fn input(&mut self, input: Input) -> Result<String> {
        let program = self.program;
        let mut word = |word| self.words.variable(word);
        Ok(match input {
            Input::LocalId(axis) => format!("(uint)get_local_id({axis})"),
            Input::LocalIndex => self.local_index(),
            Input::GroupId(0) => format!("{} + (uint)get_group_id(0)", word(Word::FirstGroup)),
            Input::GroupId(axis) => format!("(uint)get_group_id({axis})"),
            Input::GroupCount(0) => word(Word::GroupCount),
            Input::GroupCount(axis) => format!("(uint)get_num_groups({axis})"),
            Input::ItemCount(axis) => word(Word::ItemCount { axis: axis.into() }),
            Input::Length(id) => word(Word::length(program.memory(id))),
            Input::Fits(id) => word(Word::fits(program.memory(id))),
            Input::SubgroupSize => return Err(no_subgroups()),
        })
    }

    fn local_index(&self) -> String {
        match self.program.group_size {
            [_, 1, 1] => "(uint)get_local_id(0)".into(),
            [x, y, _] => {
                format!("(uint)(get_local_id(0) + {x} * (get_local_id(1) + {y} * get_local_id(2)))")
            }
        }
    }
}
