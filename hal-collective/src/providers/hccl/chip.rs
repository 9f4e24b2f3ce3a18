//! What HCCL can reduce on each chip. It has no query for that.

use hal_core::{DeviceHandle, Error, Result};

use super::library::*;
use crate::{DataType, Reduction};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Chip {
    /// A2 and A3.
    A2,
    Ascend950,
}

impl Chip {
    pub(super) fn of(device: &DeviceHandle) -> Result<Self> {
        hal_acl::context(device)?;
        Self::named(&device.info().name)
    }

    fn named(soc: &str) -> Result<Self> {
        let why = match soc.strip_prefix("Ascend").unwrap_or_default().as_bytes() {
            // With no digit after the B, it is the first generation.
            [b'9', b'1', b'0', b'B', b'0'..=b'9', ..]
            | [b'9', b'1', b'0', b'_', b'9', b'3', ..] => {
                return Ok(Self::A2);
            }
            [b'9', b'5', b'0', ..] => return Ok(Self::Ascend950),
            [b'3', b'1', b'0', b'P', ..] => {
                "it must start before any allocation, and opening the device makes one"
            }
            _ => "what it can do there is not known",
        };
        Err(Error::unsupported(format!(
            "HCCL is not used on {soc}, since {why}; use the local or the MPI provider alone"
        )))
    }

    /// HCCL's numbers for the type and the reduction, if it has them.
    pub(super) fn reduction(self, reduction: Reduction, data_type: DataType) -> Option<(u32, u32)> {
        let operation = match reduction {
            Reduction::Sum => REDUCE_SUM,
            Reduction::Product => REDUCE_PROD,
            Reduction::Min => REDUCE_MIN,
            Reduction::Max => REDUCE_MAX,
            Reduction::Average => return None,
        };
        // A sum or a product that wraps has the same bits with and without a sign.
        let ignores_sign = matches!(reduction, Reduction::Sum | Reduction::Product);
        let number = match data_type {
            DataType::I8 => DATA_TYPE_INT8,
            DataType::I16 => DATA_TYPE_INT16,
            DataType::I32 => DATA_TYPE_INT32,
            DataType::I64 => DATA_TYPE_INT64,
            DataType::U8 if ignores_sign => DATA_TYPE_INT8,
            DataType::U16 if ignores_sign => DATA_TYPE_INT16,
            DataType::U32 if ignores_sign => DATA_TYPE_INT32,
            DataType::U64 if self == Self::Ascend950 => DATA_TYPE_UINT64,
            DataType::U64 if ignores_sign => DATA_TYPE_INT64,
            DataType::F16 => DATA_TYPE_FP16,
            DataType::Bf16 => DATA_TYPE_BFP16,
            DataType::F32 => DATA_TYPE_FP32,
            DataType::F64 if self == Self::Ascend950 => DATA_TYPE_FP64,
            _ => return None,
        };
        let is_lacking =
            operation == REDUCE_PROD && [DATA_TYPE_INT16, DATA_TYPE_BFP16].contains(&number);
        (!is_lacking).then_some((number, operation))
    }
}

#[test]
fn chips_are_told_apart() {
    for soc in ["Ascend910B4", "Ascend910_9391"] {
        assert_eq!(Chip::named(soc).unwrap().reduction(Reduction::Sum, DataType::F64), None);
    }
    let newest = Chip::named("Ascend950PR_9599").unwrap();
    assert_eq!(newest.reduction(Reduction::Max, DataType::F64), Some((10, 2)));
    for soc in ["Ascend910B", "Ascend310P3", "Ascend310B1", ""] {
        assert_eq!(Chip::named(soc).unwrap_err().kind(), hal_core::ErrorKind::Unsupported);
    }
}
