//! Steps that keep the host from waiting, and those that only watch.

use super::Generator;
use crate::random::op::Op;

impl Generator {
    pub(super) fn asynchronous(&mut self) -> Option<Op> {
        match self.rng.u32(..20) {
            0..5 => self.host_task(),
            5..9 => {
                let (name, view) = (self.next_name(), self.view());
                self.downloads.push(name);
                Some(Op::Download { name, src: self.part(view) })
            }
            9..11 => self.collect(),
            11..14 => {
                let events: Vec<_> =
                    (0..3).filter_map(|_| self.rng.choice(&self.events).copied()).collect();
                Some(if events.is_empty() { self.record() } else { Op::WaitAny(events) })
            }
            14..16 => Some(Op::Flush),
            16 => Some(Op::Renew),
            17 => Some(Op::Profile),
            _ => self.command().map(|op| Op::InRange(Box::new(op))),
        }
    }

    /// Ends any one of the downloads.
    pub(super) fn collect(&mut self) -> Option<Op> {
        let name = self.downloads.swap_remove(self.rng.choice(0..self.downloads.len())?);
        Some(Op::Collect { name, as_future: self.rng.bool() })
    }

    fn host_task(&mut self) -> Option<Op> {
        let dst = self.words(None)?;
        let src = self.words_beside(dst, Some(dst.size / 4))?;
        Some(Op::HostTask { src, dst, adds: self.rng.bool() })
    }
}
