//! The names of scalar types in OpenCL C.

use crate::ir::Type;

pub(super) fn type_name(ty: Type) -> &'static str {
    match ty {
        Type::Bool => "bool",
        Type::I32 => "uint",
        Type::I64 => "ulong",
        Type::F32 => "float",
        Type::F64 => "double",
    }
}

pub(super) fn signed_name(ty: Type) -> &'static str {
    if ty == Type::I64 { "long" } else { "int" }
}
