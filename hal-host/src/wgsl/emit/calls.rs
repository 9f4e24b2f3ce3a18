//! Calls to the library.

use std::sync::Arc;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as cl, AbiParam, InstBuilder, Signature, types};
use hal_wgsl::ir::{Type, Value};
use smallvec::smallvec;

use super::values::scalar_type;
use super::{Emitter, Location};
use crate::wgsl::library::{Request, Task, clear, serve};

/// Up to so many bytes are cleared with no call.
const MAX_INLINE_CLEAR: u32 = 256;

impl Emitter<'_> {
    /// Hands operands to the library through the frame, and takes the result from there.
    pub(super) fn request(&mut self, task: Task, operands: &[Value], result: Option<Value>) {
        let is_pure = matches!(task, Task::Function(_) | Task::Binary(_));
        let is_scalar =
            self.lanes == 1 || (is_pure && result.is_some_and(|it| !self.is_varying(it)));
        for (position, &operand) in (1..).zip(operands) {
            let parts =
                if is_scalar { smallvec![self.scalar(operand)] } else { self.parts(operand) };
            self.write_parts(&parts, self.operand_area(position));
        }
        let ty = result.map_or(Type::I32, |result| self.program.ty(result));
        let operands = operands.iter().map(|&operand| self.program.ty(operand)).collect();
        let request = Arc::new(Request { task, operands, result: ty });
        let area = self.operand_area(0);
        let mask = if is_scalar { self.word(1) } else { self.mask_bits() };
        let arguments = [self.pointer(Arc::as_ptr(&request)), self.address_of(area), mask];
        self.referenced.requests.push(request);
        self.call(serve as *const (), &arguments);

        let Some(result) = result else { return };
        let registers = match ty {
            _ if self.is_varying(result) => self.read_parts(ty, area),
            Type::Bool => {
                let bits = self.read(types::I32, area);
                smallvec![self.b.ins().icmp_imm_u(IntCC::NotEqual, bits, 0)]
            }
            _ => smallvec![self.read(scalar_type(ty), area)],
        };
        self.define(result, registers);
    }

    /// Clears a multiple of 16 bytes.
    pub(super) fn clear(&mut self, at: Location, size: u32) {
        if size > MAX_INLINE_CLEAR {
            let arguments = [self.address_of(at), self.long(size)];
            return self.call(clear as *const (), &arguments);
        }
        let zeros = self.vector(types::I32X4, [0; 4]);
        (0..size).step_by(16).for_each(|offset| self.write(zeros, at.plus(offset)));
    }

    fn call(&mut self, function: *const (), arguments: &[cl::Value]) {
        let mut signature = Signature::new(self.isa.default_call_conv());
        signature.params.extend(arguments.iter().map(|&it| AbiParam::new(self.type_of(it))));
        let (signature, function) = (self.b.import_signature(signature), self.pointer(function));
        self.b.ins().call_indirect(signature, function, arguments);
    }
}
