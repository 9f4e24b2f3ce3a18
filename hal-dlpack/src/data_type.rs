//! The types of tensors' elements.

use hal_core::{Error, Result};

use crate::abi::DLDataType;
use crate::managed::ManagedTensor;

/// A type of element that DLPack defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DataType {
    raw: DLDataType,
    is_padded: bool,
}

const INT: u8 = 0;
const UINT: u8 = 1;
const FLOAT: u8 = 2;
const OPAQUE: u8 = 3;
const BFLOAT: u8 = 4;
const COMPLEX: u8 = 5;
const BOOL: u8 = 6;
const FIRST_FLOAT8: u8 = 7;
const LAST_FLOAT8: u8 = 14;
const FLOAT6_E2M3: u8 = 15;
const FLOAT6_E3M2: u8 = 16;
const FLOAT4: u8 = 17;

macro_rules! common_types {
    ($($name:ident = $code:ident, $bits:literal: $doc:literal;)*) => {$(
        #[doc = $doc]
        pub const $name: Self =
            Self { raw: DLDataType { code: $code, bits: $bits, lanes: 1 }, is_padded: false };
    )*};
}

impl DataType {
    common_types! {
        BOOL = BOOL, 8: "`bool`.";
        I8 = INT, 8: "`i8`.";
        I16 = INT, 16: "`i16`.";
        I32 = INT, 32: "`i32`.";
        I64 = INT, 64: "`i64`.";
        U8 = UINT, 8: "`u8`.";
        U16 = UINT, 16: "`u16`.";
        U32 = UINT, 32: "`u32`.";
        U64 = UINT, 64: "`u64`.";
        F16 = FLOAT, 16: "A 16-bit IEEE float.";
        BF16 = BFLOAT, 16: "A 16-bit brain float.";
        F32 = FLOAT, 32: "`f32`.";
        F64 = FLOAT, 64: "`f64`.";
    }

    /// Any type of DLPack 1.1, such as a complex number, an 8-bit float or a vector. Elements that
    /// are not whole bytes are packed.
    pub fn new(raw: DLDataType) -> Result<Self> {
        let DLDataType { code, bits, lanes } = raw;
        let has_such_bits = match code {
            INT | UINT | OPAQUE | BOOL => bits > 0,
            FLOAT => matches!(bits, 16 | 32 | 64 | 128),
            BFLOAT => bits == 16,
            COMPLEX => matches!(bits, 32 | 64 | 128),
            FIRST_FLOAT8..=LAST_FLOAT8 => bits == 8,
            FLOAT6_E2M3 | FLOAT6_E3M2 => bits == 6,
            FLOAT4 => bits == 4,
            _ => return Err(Error::unsupported(format!("DLPack 1.1 has no type code {code}"))),
        };
        if !has_such_bits || lanes == 0 {
            let message = format!("no type with code {code} has {lanes} lanes of {bits} bits");
            return Err(Error::invalid(message));
        }
        Ok(Self { raw, is_padded: false })
    }

    /// The same type, with each element padded to whole bytes.
    pub fn padded(self) -> Self {
        Self { is_padded: self.is_padded || !self.bits().is_multiple_of(8), ..self }
    }

    /// Whether its elements are not whole bytes, and are padded to them.
    pub fn is_padded(self) -> bool {
        self.is_padded
    }

    /// The bits that an element takes in memory.
    pub fn bits(self) -> u32 {
        let packed = u32::from(self.raw.bits) * u32::from(self.raw.lanes);
        if self.is_padded { packed.next_multiple_of(8) } else { packed }
    }

    /// The older form cannot say whether elements that are not whole bytes are packed.
    pub(crate) fn check_form<T: ManagedTensor>(self) -> Result<()> {
        if !T::HAS_FLAGS && (self.is_padded || !self.bits().is_multiple_of(8)) {
            return Err(Error::unsupported("DLPack's older form needs elements of whole bytes"));
        }
        Ok(())
    }

    /// The type as DLPack writes it.
    pub fn raw(self) -> DLDataType {
        self.raw
    }
}
