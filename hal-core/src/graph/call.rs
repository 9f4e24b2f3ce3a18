//! A call on a stream, kept so that it can be made later.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::kernel::{self, Arg, KernelHandle, Passed};
use crate::memory::Buffer;
use crate::native::Side;
use crate::ops::{Encoder, Rows, batch, copy, fill, host_transfer, strided_copy};
use crate::resource::View;
use crate::source::{Access, Element, Grid, ParamKind};

/// `B` stands for a buffer. It is a [`View`], except while temporaries have no memory yet.
#[derive(Clone)]
pub(crate) struct Call<B = View> {
    pub(super) action: Action,
    /// In the order of [`Action::params`].
    pub(super) operands: Vec<Operand<B>>,
}

#[derive(Clone)]
pub(super) enum Action {
    Launch(KernelHandle, Grid),
    /// The grid is that of one group.
    IndirectLaunch(KernelHandle, Grid),
    Copy,
    /// The rows count elements of that size.
    Copy2d(Rows, usize),
    Fill,
    Write,
    Prefetch(Side),
    RangeStart(Arc<str>),
    /// Ends the range that the command with that index started.
    RangeEnd(usize),
}

/// An [`Arg`] that owns what it passes.
#[derive(Clone)]
pub(super) enum Operand<B = View> {
    Buffer(B, Option<&'static Element>),
    Value(Arc<[u8]>, Option<&'static Element>),
    Absent,
}

impl Action {
    pub(super) fn kernel(&self) -> Option<&KernelHandle> {
        match self {
            Self::Launch(kernel, _) | Self::IndirectLaunch(kernel, _) => Some(kernel),
            _ => None,
        }
    }

    /// What errors and printed graphs call it.
    pub(super) fn name(&self) -> String {
        match self {
            Self::Launch(kernel, _) | Self::IndirectLaunch(kernel, _) => {
                format!("launch of `{}` in {:?}", kernel.name(), kernel.module().name())
            }
            Self::Copy => "copy".into(),
            Self::Copy2d(..) => "2-D copy".into(),
            Self::Fill => "fill".into(),
            Self::Write => "write".into(),
            Self::Prefetch(_) => "prefetch".into(),
            Self::RangeStart(name) => format!("start of range {name:?}"),
            Self::RangeEnd(start) => format!("end of the range from command {start}"),
        }
    }

    /// Each operand's name, and what the call does to it if it is a buffer.
    pub(super) fn params(&self) -> impl Iterator<Item = (&str, Access)> {
        use Access::{Read, ReadWrite, Write};
        let declared = self.kernel().map_or(&[][..], |kernel| kernel.signature().params());
        let arguments = declared.iter().filter_map(|param| match &param.kind {
            ParamKind::Buffer(buffer) => {
                (!buffer.variable).then_some((&*param.name, buffer.access))
            }
            ParamKind::Value { .. } => Some((&*param.name, Read)),
        });
        let own: &[_] = match self {
            // No parameter of a kernel can have this name.
            Self::IndirectLaunch(..) => &[("group counts", Read)],
            Self::Copy => &[("src", Read), ("dst", Write)],
            Self::Copy2d(..) => &[("src", Read), ("dst", ReadWrite)],
            Self::Fill => &[("dst", Write), ("pattern", Read)],
            Self::Write => &[("src", Read), ("dst", Write)],
            Self::Prefetch(_) => &[("buffer", Read)],
            Self::Launch(..) | Self::RangeStart(_) | Self::RangeEnd(_) => &[],
        };
        arguments.chain(own.iter().copied())
    }
}

impl Operand {
    pub(super) fn of(Arg(passed): Arg) -> Self {
        match passed {
            Passed::Buffer(view, element) => Self::Buffer(view.clone(), element),
            Passed::Value(bytes, element) => Self::Value(bytes.into(), element),
            Passed::Absent => Self::Absent,
        }
    }

    pub(super) fn as_arg(&self) -> Arg<'_> {
        Arg(match self {
            Self::Buffer(view, element) => Passed::Buffer(view, *element),
            Self::Value(bytes, element) => Passed::Value(bytes, *element),
            Self::Absent => Passed::Absent,
        })
    }
}

impl<B> Call<B> {
    /// The operands that are buffers, each with its position.
    pub(super) fn buffers(&self) -> impl Iterator<Item = (usize, &B)> {
        self.operands.iter().enumerate().filter_map(|(position, operand)| match operand {
            Operand::Buffer(buffer, _) => Some((position, buffer)),
            _ => None,
        })
    }

    pub(super) fn map_buffers<C>(&self, mut map: impl FnMut(&B) -> C) -> Call<C> {
        let operands = self.operands.iter().map(|operand| match operand {
            Operand::Buffer(buffer, element) => Operand::Buffer(map(buffer), *element),
            Operand::Value(bytes, element) => Operand::Value(Arc::clone(bytes), *element),
            Operand::Absent => Operand::Absent,
        });
        Call { action: self.action.clone(), operands: operands.collect() }
    }
}

fn bytes_of(view: &View) -> Arg<'_> {
    Arg(Passed::Buffer(view, None))
}

impl Call {
    pub(super) fn new<'a>(action: Action, args: impl IntoIterator<Item = Arg<'a>>) -> Self {
        Self { action, operands: args.into_iter().map(Operand::of).collect() }
    }

    pub(crate) fn launch(kernel: &KernelHandle, grid: Grid, args: &[Arg]) -> Self {
        Self::new(Action::Launch(kernel.clone(), grid), args.iter().copied())
    }

    pub(crate) fn indirect(
        kernel: &KernelHandle,
        counts: &View,
        group: Grid,
        args: &[Arg],
    ) -> Self {
        let args = args.iter().copied().chain([bytes_of(counts)]);
        Self::new(Action::IndirectLaunch(kernel.clone(), group), args)
    }

    pub(crate) fn copy(src: &View, dst: &View) -> Self {
        Self::new(Action::Copy, [src, dst].map(bytes_of))
    }

    pub(crate) fn copy_2d(src: &View, dst: &View, rows: Rows, element_size: usize) -> Self {
        Self::new(Action::Copy2d(rows, element_size), [src, dst].map(bytes_of))
    }

    pub(crate) fn fill(dst: &View, pattern: &[u8]) -> Self {
        Self::new(Action::Fill, [bytes_of(dst), Arg::bytes(pattern)])
    }

    pub(crate) fn write(src: &[u8], dst: &View) -> Self {
        Self::new(Action::Write, [Arg::bytes(src), bytes_of(dst)])
    }

    pub(crate) fn prefetch(buffer: &View, to: Side) -> Self {
        Self::new(Action::Prefetch(to), [bytes_of(buffer)])
    }

    /// The operands as the arguments of a launch, and the counts if it is an indirect one.
    pub(super) fn args(&self) -> (Vec<Arg<'_>>, Option<&View>) {
        let (args, counts) = match (&self.action, self.operands.split_last()) {
            (Action::IndirectLaunch(..), Some((Operand::Buffer(counts, _), args))) => {
                (args, Some(counts))
            }
            _ => (&*self.operands, None),
        };
        (args.iter().map(Operand::as_arg).collect(), counts)
    }

    /// Each buffer that the call touches, with its parameter's name. Variables are among them.
    pub(super) fn uses(&self) -> impl Iterator<Item = (&str, &View, Access)> {
        let operands = self.action.params().zip(&self.operands);
        let buffers = operands.filter_map(|((name, access), operand)| match operand {
            Operand::Buffer(view, _) => Some((name, view, access)),
            _ => None,
        });
        let variables = self.action.kernel().into_iter().flat_map(|kernel| {
            let declared = kernel.signature().buffers().filter(|(.., buffer)| buffer.variable);
            declared.filter_map(|(_, param, buffer)| {
                let variable = kernel.module().variable_bytes(&param.name).ok()?;
                Some((&*param.name, &variable.view, buffer.access))
            })
        });
        buffers.chain(variables)
    }

    pub(super) fn outputs(&self) -> impl Iterator<Item = &View> {
        self.uses().filter(|(.., access)| access.writes()).map(|(_, view, _)| view)
    }

    /// Makes the call, with all its checks. The start and the end of a range do nothing here.
    ///
    /// # Safety
    /// If it is a launch, the kernel is sound with this grid and these arguments.
    pub(super) unsafe fn make(&self, encoder: &impl Encoder) -> Result<()> {
        use Operand::{Buffer as Memory, Value};
        match (&self.action, &*self.operands) {
            (Action::Launch(kernel, grid) | Action::IndirectLaunch(kernel, grid), _) => {
                // SAFETY: the caller's promise.
                unsafe {
                    match self.args() {
                        (args, None) => kernel::launch(encoder, kernel, grid, &args),
                        (args, Some(counts)) => {
                            kernel::launch_indirect(encoder, kernel, counts, grid, &args)
                        }
                    }
                }
            }
            (Action::Copy, [Memory(src, _), Memory(dst, _)]) => copy::copy(encoder, src, dst),
            (&Action::Copy2d(rows, element_size), [Memory(src, _), Memory(dst, _)]) => {
                strided_copy::copy_2d(encoder, src, dst, rows, element_size)
            }
            (Action::Fill, [Memory(dst, _), Value(pattern, _)]) => {
                fill::fill(encoder, dst, pattern)
            }
            (Action::Write, [Value(src, _), Memory(dst, _)]) => {
                host_transfer::write(encoder, src, dst)
            }
            (&Action::Prefetch(to), [Memory(view, _)]) => {
                batch::prefetch_batch(encoder, &[(&Buffer::<u8>::from_view(view.clone()), to)])
            }
            (Action::RangeStart(_) | Action::RangeEnd(_), _) => Ok(()),
            _ => Err(self.wrong_operands()),
        }
    }

    /// Only a rebinding can put a value in a buffer's place, or the reverse.
    pub(super) fn wrong_operands(&self) -> Error {
        let operands = self.action.params().zip(&self.operands);
        let found: Vec<_> =
            operands.map(|((name, _), it)| format!("{:?} for `{name}`", it.as_arg())).collect();
        Error::invalid(format!("it cannot take {}", found.join(" and ")))
    }
}
