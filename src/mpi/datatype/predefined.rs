//! The list of predefined datatypes, and their properties in the standard.

use super::Datatype;
use crate::Handle;
use serde::{Deserialize, Serialize};

/// A machine scalar type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scalar {
    I8,
    I16,
    I32,
    I64,
    I128,
    U8,
    U16,
    U32,
    U64,
    F16,
    Bf16,
    F32,
    F64,
    F128,
    LongDouble,
}

impl Scalar {
    /// Also the alignment, on every 64-bit Linux.
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            I8 | U8 => 1,
            I16 | U16 | F16 | Bf16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 => 8,
            I128 | F128 | LongDouble => 16,
        }
    }
}

/// The kind of element in a predefined datatype, which determines the valid operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ElementKind {
    Integer(Scalar),
    Real(Scalar),
    Complex(Scalar),
    Logical(Scalar),
    /// Bits without a value, as in `MPI_BYTE`.
    Bits,
    /// Data that no operation applies to.
    Opaque(Scalar),
    /// A value and an index, laid out as a C struct.
    Pair(Predefined, Predefined),
    /// One of MPI-1's bound markers, which contain no data.
    Marker,
}

impl ElementKind {
    /// The packed size in bytes.
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            Integer(scalar) | Real(scalar) | Logical(scalar) | Opaque(scalar) => scalar.size(),
            Complex(scalar) => 2 * scalar.size(),
            Bits => 1,
            Pair(value, index) => value.element_kind().size() + index.element_kind().size(),
            Marker => 0,
        }
    }

    /// The scalar type of its components, if there is exactly one.
    pub const fn scalar(self) -> Option<Scalar> {
        match self {
            Integer(it) | Real(it) | Complex(it) | Logical(it) | Opaque(it) => Some(it),
            Bits => Some(U8),
            Pair(..) | Marker => None,
        }
    }
}

use ElementKind::*;
use Scalar::*;

const CHAR: Scalar = if std::ffi::c_char::MIN == 0 { U8 } else { I8 };

macro_rules! predefined {
    ($($variant:ident $name:literal $content:expr;)*) => {
        /// The predefined datatypes. Each one's discriminant is the index of its handle.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[repr(u8)]
        pub enum Predefined {
            Char = 1,
            $($variant),*
        }

        impl Predefined {
            /// In the order of their handles.
            pub const ALL: &[Self] = &[Self::Char, $(Self::$variant),*];

            /// The name of the constant in C.
            pub const fn name(self) -> &'static str {
                match self {
                    Self::Char => "MPI_CHAR",
                    $(Self::$variant => $name),*
                }
            }

            pub const fn element_kind(self) -> ElementKind {
                match self {
                    Self::Char => Integer(CHAR),
                    $(Self::$variant => $content),*
                }
            }
        }
    };
}

predefined! {
    SignedChar "MPI_SIGNED_CHAR" Integer(I8);
    UnsignedChar "MPI_UNSIGNED_CHAR" Integer(U8);
    Short "MPI_SHORT" Integer(I16);
    UnsignedShort "MPI_UNSIGNED_SHORT" Integer(U16);
    Int "MPI_INT" Integer(I32);
    Unsigned "MPI_UNSIGNED" Integer(U32);
    Long "MPI_LONG" Integer(I64);
    UnsignedLong "MPI_UNSIGNED_LONG" Integer(U64);
    LongLong "MPI_LONG_LONG_INT" Integer(I64);
    UnsignedLongLong "MPI_UNSIGNED_LONG_LONG" Integer(U64);
    Float "MPI_FLOAT" Real(F32);
    Double "MPI_DOUBLE" Real(F64);
    LongDouble "MPI_LONG_DOUBLE" Real(LongDouble);
    Byte "MPI_BYTE" Bits;
    Packed "MPI_PACKED" Opaque(U8);
    Wchar "MPI_WCHAR" Opaque(U32);
    CBool "MPI_C_BOOL" Logical(U8);
    Int8T "MPI_INT8_T" Integer(I8);
    Int16T "MPI_INT16_T" Integer(I16);
    Int32T "MPI_INT32_T" Integer(I32);
    Int64T "MPI_INT64_T" Integer(I64);
    Uint8T "MPI_UINT8_T" Integer(U8);
    Uint16T "MPI_UINT16_T" Integer(U16);
    Uint32T "MPI_UINT32_T" Integer(U32);
    Uint64T "MPI_UINT64_T" Integer(U64);
    Aint "MPI_AINT" Integer(I64);
    Count "MPI_COUNT" Integer(I64);
    Offset "MPI_OFFSET" Integer(I64);
    CFloatComplex "MPI_C_COMPLEX" Complex(F32);
    CDoubleComplex "MPI_C_DOUBLE_COMPLEX" Complex(F64);
    CLongDoubleComplex "MPI_C_LONG_DOUBLE_COMPLEX" Complex(LongDouble);
    CxxBool "MPI_CXX_BOOL" Logical(U8);
    CxxFloatComplex "MPI_CXX_FLOAT_COMPLEX" Complex(F32);
    CxxDoubleComplex "MPI_CXX_DOUBLE_COMPLEX" Complex(F64);
    CxxLongDoubleComplex "MPI_CXX_LONG_DOUBLE_COMPLEX" Complex(LongDouble);
    Character "MPI_CHARACTER" Integer(CHAR);
    Logical "MPI_LOGICAL" Logical(I32);
    Integer "MPI_INTEGER" Integer(I32);
    Real "MPI_REAL" Real(F32);
    DoublePrecision "MPI_DOUBLE_PRECISION" Real(F64);
    Complex "MPI_COMPLEX" Complex(F32);
    DoubleComplex "MPI_DOUBLE_COMPLEX" Complex(F64);
    Logical1 "MPI_LOGICAL1" Logical(I8);
    Logical2 "MPI_LOGICAL2" Logical(I16);
    Logical4 "MPI_LOGICAL4" Logical(I32);
    Logical8 "MPI_LOGICAL8" Logical(I64);
    Logical16 "MPI_LOGICAL16" Logical(I128);
    Integer1 "MPI_INTEGER1" Integer(I8);
    Integer2 "MPI_INTEGER2" Integer(I16);
    Integer4 "MPI_INTEGER4" Integer(I32);
    Integer8 "MPI_INTEGER8" Integer(I64);
    Integer16 "MPI_INTEGER16" Integer(I128);
    Real2 "MPI_REAL2" Real(F16);
    Real4 "MPI_REAL4" Real(F32);
    Real8 "MPI_REAL8" Real(F64);
    Real16 "MPI_REAL16" Real(F128);
    Complex4 "MPI_COMPLEX4" Complex(F16);
    Complex8 "MPI_COMPLEX8" Complex(F32);
    Complex16 "MPI_COMPLEX16" Complex(F64);
    Complex32 "MPI_COMPLEX32" Complex(F128);
    FloatInt "MPI_FLOAT_INT" Pair(Self::Float, Self::Int);
    DoubleInt "MPI_DOUBLE_INT" Pair(Self::Double, Self::Int);
    LongInt "MPI_LONG_INT" Pair(Self::Long, Self::Int);
    TwoInt "MPI_2INT" Pair(Self::Int, Self::Int);
    ShortInt "MPI_SHORT_INT" Pair(Self::Short, Self::Int);
    LongDoubleInt "MPI_LONG_DOUBLE_INT" Pair(Self::LongDouble, Self::Int);
    TwoReal "MPI_2REAL" Pair(Self::Real, Self::Real);
    TwoDoublePrecision "MPI_2DOUBLE_PRECISION" Pair(Self::DoublePrecision, Self::DoublePrecision);
    TwoInteger "MPI_2INTEGER" Pair(Self::Integer, Self::Integer);
    Lb "MPI_LB" Marker;
    Ub "MPI_UB" Marker;
    CFloat16 "MPIX_C_FLOAT16" Real(F16);
    Bfloat16 "MPIX_BFLOAT16" Real(Bf16);
}

impl Predefined {
    pub const fn handle(self) -> Handle<Datatype> {
        Handle::new(self as usize)
    }

    /// The element kind and size of `handle`, if it is predefined and neither a pair nor a marker.
    /// Fast paths use this instead of the handle table.
    #[inline(always)]
    pub(crate) fn get_basic_element(handle: Handle<Datatype>) -> Option<(ElementKind, usize)> {
        /// By the index of the handle. The size is zero for the other handles.
        static ELEMENTS: [(ElementKind, u8); Predefined::ALL.len() + 1] = {
            let (mut elements, mut index) = ([(Marker, 0); _], 1);
            while index < elements.len() {
                let element_kind = Predefined::ALL[index - 1].element_kind();
                if element_kind.scalar().is_some() {
                    elements[index] = (element_kind, element_kind.size() as u8);
                }
                index += 1;
            }
            elements
        };
        let &(element_kind, size) = ELEMENTS.get(handle.index())?;
        (size != 0).then_some((element_kind, size.into()))
    }
}
