//! Maps each of an ABI's constants to the core's value.

use super::handles::Encoding;
use ferry_mpi as mpi;
use ferry_mpi::Class;
use ferry_mpi::error_code::Code;
use ferry_mpi::group::Comparison;
use std::ffi::{c_int, c_void};

/// One ABI's constants, by kind. `values!` fills it in.
pub struct Values {
    pub abi_version: (c_int, c_int),

    pub any_source: c_int,
    pub any_tag: c_int,
    pub proc_null: c_int,
    pub root: c_int,
    pub undefined: c_int,
    pub default_darg: c_int,
    pub displacement_current: i64,

    pub in_place: *mut c_void,
    pub buffer_automatic: *mut c_void,
    pub status_ignore: *mut c_void,
    pub unweighted: *mut c_int,
    pub weights_empty: *mut c_int,

    pub max_datarep_string: usize,
    pub max_error_string: usize,
    pub version: (c_int, c_int),
    pub extension_classes: &'static [c_int],
    pub max_info_key: usize,
    pub max_port_name: usize,
    pub max_library_version: usize,
    pub max_object_name: usize,
    pub max_processor_name: usize,

    /// In the order of [`Class::ALL`].
    pub classes: [c_int; Class::ALL.len()],
    pub last_code: c_int,
    pub tool_codes: &'static [(c_int, &'static str)],
    /// Properties that all of the tool interface's variables share.
    pub tool_verbosity: c_int,
    pub tool_no_object: c_int,
    pub tool_scope: c_int,

    pub comms: Encoding,
    pub datatypes: Encoding,
    pub errhandlers: Encoding,
    pub files: Encoding,
    pub groups: Encoding,
    pub infos: Encoding,
    pub keyvals: Encoding,
    pub messages: Encoding,
    pub ops: Encoding,
    pub requests: Encoding,
    pub windows: Encoding,
    pub sessions: Encoding,

    pub split_types: &'static [Named<mpi::comm_create::SplitType>],
    pub topologies: &'static [Named<mpi::topology::TopologyKind>],
    pub combiners: &'static [Named<mpi::datatype::contents::Combiner>],
    pub distributions: &'static [Named<mpi::datatype::array::Distribution>],
    pub orders: &'static [Named<mpi::datatype::array::Order>],
    pub typeclasses: &'static [Named<mpi::datatype::sized::Typeclass>],
    pub thread_levels: &'static [Named<mpi::lifecycle::ThreadLevel>],
    pub file_modes: &'static [Named<mpi::file::Mode>],
    pub whences: &'static [Named<mpi::file::Whence>],
    pub assertions: &'static [Named<mpi::window::Assertion>],
    pub lock_types: &'static [Named<mpi::window::LockType>],
    pub flavors: &'static [Named<mpi::window::Flavor>],
    pub models: &'static [Named<mpi::window::Model>],
    pub tool_errors: &'static [Named<mpi::tool::ToolError>],
    pub tool_classes: &'static [Named<mpi::tool::performance::Class>],
    pub comparisons: &'static [Named<Comparison>],
}

/// A constant's number, its name and its meaning.
pub type Named<T> = (c_int, &'static str, T);

/// An enum whose variants map to ABI constants.
pub trait AbiEnum: Copy + PartialEq + 'static {
    fn constants(values: &Values) -> &'static [Named<Self>];

    fn to_constant(self, values: &Values) -> &'static c_int {
        let found = Self::constants(values).iter().find(|constant| constant.2 == self);
        &found.expect("every variant has a constant").0
    }
}

macro_rules! impl_abi_enum {
    ($($field:ident: $enum_type:ty,)*) => {$(
        impl AbiEnum for $enum_type {
            fn constants(values: &Values) -> &'static [Named<Self>] {
                values.$field
            }
        }
    )*};
}

impl_abi_enum! {
    split_types: mpi::comm_create::SplitType,
    topologies: mpi::topology::TopologyKind,
    combiners: mpi::datatype::contents::Combiner,
    distributions: mpi::datatype::array::Distribution,
    orders: mpi::datatype::array::Order,
    typeclasses: mpi::datatype::sized::Typeclass,
    thread_levels: mpi::lifecycle::ThreadLevel,
    whences: mpi::file::Whence,
    lock_types: mpi::window::LockType,
    flavors: mpi::window::Flavor,
    models: mpi::window::Model,
    tool_errors: mpi::tool::ToolError,
    tool_classes: mpi::tool::performance::Class,
    comparisons: Comparison,
}

impl Values {
    pub fn decode_code(&self, number: c_int) -> Code {
        match self.classes.iter().position(|&class| class == number) {
            Some(index) => Code::Class(Class::ALL[index]),
            None if number == 0 => Code::Success,
            None if number == self.last_code => Code::Last,
            None if number > self.last_code => Code::Added((number - self.last_code - 1) as u32),
            None if self.extension_classes.contains(&number) => Code::Extension(number),
            None => match self.tool_codes.iter().find(|code| code.0 == number) {
                Some(&(_, name)) => Code::Tool(number, name),
                None => Code::Unknown(number),
            },
        }
    }

    pub fn is_standard(&self) -> bool {
        self.abi_version.0 > 0
    }

    pub fn encode_code(&self, code: Code) -> c_int {
        match code {
            Code::Success => 0,
            Code::Class(class) => self.classes[class as usize],
            Code::Last => self.last_code,
            Code::Added(index) => self.last_code + 1 + index as c_int,
            Code::Tool(number, _) | Code::Extension(number) | Code::Unknown(number) => number,
        }
    }

    #[inline(always)]
    pub fn encode_rank(&self, rank: i32) -> c_int {
        match rank {
            0.. => rank,
            ferry_mpi::ANY_SOURCE => self.any_source,
            ferry_mpi::PROC_NULL => self.proc_null,
            ferry_mpi::ROOT => self.root,
            ferry_mpi::UNDEFINED => self.undefined,
            _ => rank,
        }
    }

    #[inline(always)]
    pub fn decode_rank(&self, rank: c_int) -> i32 {
        match rank {
            0.. => rank,
            _ if rank == self.any_source => ferry_mpi::ANY_SOURCE,
            _ if rank == self.proc_null => ferry_mpi::PROC_NULL,
            _ if rank == self.root => ferry_mpi::ROOT,
            _ if rank == self.undefined => ferry_mpi::UNDEFINED,
            _ => rank,
        }
    }
}

/// Lists constants with their meanings.
macro_rules! named {
    ($enum_type:path: $($constant:ident => $variant:ident),* $(,)?) => {{
        use $enum_type as CoreEnum;
        &[$(($constant, stringify!($constant), CoreEnum::$variant)),*]
    }};
}

/// Lists constants with their names.
macro_rules! with_names {
    ($($constant:ident),* $(,)?) => {
        &[$(($constant, stringify!($constant))),*]
    };
}

/// Lists the null handle and the predefined ones, each at its index in the core.
macro_rules! by_index {
    ($null:ident, $list:path: $($constant:ident => $variant:ident),* $(,)?) => {
        &const {
            use $list as CoreEnum;
            let mut bits = [$null as usize; 1 + [$($constant),*].len()];
            $(bits[CoreEnum::$variant as usize] = $constant as usize;)*
            bits
        }
    };
}

/// The [`Values`] of the ABI whose constants are in scope. It needs `first_dynamic` too, which
/// returns the base value of the handles that are created at run time.
macro_rules! values {
    () => {{
        use $crate::abi::handles::{Encoding, HandleKind::*};
        use $crate::abi::values::{Values, by_index, named, with_names};
        use ferry_mpi::{self as mpi, attribute, datatype, group, op};
        Values {
            abi_version: (MPI_ABI_VERSION, MPI_ABI_SUBVERSION),

            any_source: MPI_ANY_SOURCE,
            any_tag: MPI_ANY_TAG,
            proc_null: MPI_PROC_NULL,
            root: MPI_ROOT,
            undefined: MPI_UNDEFINED,
            default_darg: MPI_DISTRIBUTE_DFLT_DARG,
            displacement_current: MPI_DISPLACEMENT_CURRENT,

            in_place: MPI_IN_PLACE,
            buffer_automatic: MPI_BUFFER_AUTOMATIC,
            status_ignore: MPI_STATUS_IGNORE.cast(),
            unweighted: MPI_UNWEIGHTED,
            weights_empty: MPI_WEIGHTS_EMPTY,

            max_datarep_string: MPI_MAX_DATAREP_STRING as usize,
            max_error_string: MPI_MAX_ERROR_STRING as usize,
            version: (MPI_VERSION, MPI_SUBVERSION),
            extension_classes: EXTENSION_CLASSES,
            max_info_key: MPI_MAX_INFO_KEY as usize,
            max_port_name: MPI_MAX_PORT_NAME as usize,
            max_library_version: MPI_MAX_LIBRARY_VERSION_STRING as usize,
            max_object_name: MPI_MAX_OBJECT_NAME as usize,
            max_processor_name: MPI_MAX_PROCESSOR_NAME as usize,

            classes: [
                MPI_ERR_BUFFER, MPI_ERR_COUNT, MPI_ERR_TYPE, MPI_ERR_TAG, MPI_ERR_COMM,
                MPI_ERR_RANK, MPI_ERR_REQUEST, MPI_ERR_ROOT, MPI_ERR_GROUP, MPI_ERR_OP,
                MPI_ERR_TOPOLOGY, MPI_ERR_DIMS, MPI_ERR_ARG, MPI_ERR_UNKNOWN, MPI_ERR_TRUNCATE,
                MPI_ERR_OTHER, MPI_ERR_INTERN, MPI_ERR_PENDING, MPI_ERR_IN_STATUS, MPI_ERR_ACCESS,
                MPI_ERR_AMODE, MPI_ERR_ASSERT, MPI_ERR_BAD_FILE, MPI_ERR_BASE, MPI_ERR_CONVERSION,
                MPI_ERR_DISP, MPI_ERR_DUP_DATAREP, MPI_ERR_FILE_EXISTS, MPI_ERR_FILE_IN_USE,
                MPI_ERR_FILE, MPI_ERR_INFO_KEY, MPI_ERR_INFO_NOKEY, MPI_ERR_INFO_VALUE,
                MPI_ERR_INFO, MPI_ERR_IO, MPI_ERR_KEYVAL, MPI_ERR_LOCKTYPE, MPI_ERR_NAME,
                MPI_ERR_NO_MEM, MPI_ERR_NOT_SAME, MPI_ERR_NO_SPACE, MPI_ERR_NO_SUCH_FILE,
                MPI_ERR_PORT, MPI_ERR_QUOTA, MPI_ERR_READ_ONLY, MPI_ERR_RMA_ATTACH,
                MPI_ERR_RMA_CONFLICT, MPI_ERR_RMA_RANGE, MPI_ERR_RMA_SHARED, MPI_ERR_RMA_SYNC,
                MPI_ERR_SERVICE, MPI_ERR_SIZE, MPI_ERR_SPAWN, MPI_ERR_UNSUPPORTED_DATAREP,
                MPI_ERR_UNSUPPORTED_OPERATION, MPI_ERR_WIN, MPI_ERR_RMA_FLAVOR,
                MPI_ERR_PROC_ABORTED, MPI_ERR_VALUE_TOO_LARGE, MPI_ERR_SESSION, MPI_ERR_ERRHANDLER,
                MPI_ERR_ABI,
            ],
            last_code: MPI_ERR_LASTCODE,
            tool_codes: with_names![
                MPI_T_ERR_CANNOT_INIT, MPI_T_ERR_NOT_ACCESSIBLE, MPI_T_ERR_NOT_INITIALIZED,
                MPI_T_ERR_NOT_SUPPORTED, MPI_T_ERR_MEMORY, MPI_T_ERR_INVALID,
                MPI_T_ERR_INVALID_INDEX, MPI_T_ERR_INVALID_ITEM, MPI_T_ERR_INVALID_SESSION,
                MPI_T_ERR_INVALID_HANDLE, MPI_T_ERR_INVALID_NAME, MPI_T_ERR_OUT_OF_HANDLES,
                MPI_T_ERR_OUT_OF_SESSIONS, MPI_T_ERR_CVAR_SET_NOT_NOW, MPI_T_ERR_CVAR_SET_NEVER,
                MPI_T_ERR_PVAR_NO_WRITE, MPI_T_ERR_PVAR_NO_STARTSTOP, MPI_T_ERR_PVAR_NO_ATOMIC,
            ],
            tool_verbosity: MPI_T_VERBOSITY_USER_BASIC,
            tool_no_object: MPI_T_BIND_NO_OBJECT,
            tool_scope: MPI_T_SCOPE_ALL_EQ,

            comms: Encoding::with_linear_search(first_dynamic(Comm), &[
                MPI_COMM_NULL, MPI_COMM_WORLD, MPI_COMM_SELF,
            ]),
            datatypes: Encoding::with_hash_table(first_dynamic(Datatype), by_index![
                MPI_DATATYPE_NULL, datatype::Predefined:
                MPI_CHAR => Char, MPI_SIGNED_CHAR => SignedChar, MPI_UNSIGNED_CHAR => UnsignedChar,
                MPI_SHORT => Short, MPI_UNSIGNED_SHORT => UnsignedShort, MPI_INT => Int,
                MPI_UNSIGNED => Unsigned, MPI_LONG => Long, MPI_UNSIGNED_LONG => UnsignedLong,
                MPI_LONG_LONG => LongLong, MPI_UNSIGNED_LONG_LONG => UnsignedLongLong,
                MPI_FLOAT => Float, MPI_DOUBLE => Double, MPI_LONG_DOUBLE => LongDouble,
                MPI_BYTE => Byte, MPI_PACKED => Packed, MPI_WCHAR => Wchar, MPI_C_BOOL => CBool,
                MPI_INT8_T => Int8T, MPI_INT16_T => Int16T, MPI_INT32_T => Int32T,
                MPI_INT64_T => Int64T, MPI_UINT8_T => Uint8T, MPI_UINT16_T => Uint16T,
                MPI_UINT32_T => Uint32T, MPI_UINT64_T => Uint64T, MPI_AINT => Aint,
                MPI_COUNT => Count, MPI_OFFSET => Offset, MPI_C_FLOAT_COMPLEX => CFloatComplex,
                MPI_C_DOUBLE_COMPLEX => CDoubleComplex,
                MPI_C_LONG_DOUBLE_COMPLEX => CLongDoubleComplex, MPI_CXX_BOOL => CxxBool,
                MPI_CXX_FLOAT_COMPLEX => CxxFloatComplex,
                MPI_CXX_DOUBLE_COMPLEX => CxxDoubleComplex,
                MPI_CXX_LONG_DOUBLE_COMPLEX => CxxLongDoubleComplex, MPI_CHARACTER => Character,
                MPI_LOGICAL => Logical, MPI_INTEGER => Integer, MPI_REAL => Real,
                MPI_DOUBLE_PRECISION => DoublePrecision, MPI_COMPLEX => Complex,
                MPI_DOUBLE_COMPLEX => DoubleComplex, MPI_LOGICAL1 => Logical1,
                MPI_LOGICAL2 => Logical2, MPI_LOGICAL4 => Logical4, MPI_LOGICAL8 => Logical8,
                MPI_LOGICAL16 => Logical16, MPI_INTEGER1 => Integer1, MPI_INTEGER2 => Integer2,
                MPI_INTEGER4 => Integer4, MPI_INTEGER8 => Integer8, MPI_INTEGER16 => Integer16,
                MPI_REAL2 => Real2, MPI_REAL4 => Real4, MPI_REAL8 => Real8, MPI_REAL16 => Real16,
                MPI_COMPLEX4 => Complex4, MPI_COMPLEX8 => Complex8, MPI_COMPLEX16 => Complex16,
                MPI_COMPLEX32 => Complex32, MPI_FLOAT_INT => FloatInt, MPI_DOUBLE_INT => DoubleInt,
                MPI_LONG_INT => LongInt, MPI_2INT => TwoInt, MPI_SHORT_INT => ShortInt,
                MPI_LONG_DOUBLE_INT => LongDoubleInt, MPI_2REAL => TwoReal,
                MPI_2DOUBLE_PRECISION => TwoDoublePrecision, MPI_2INTEGER => TwoInteger,
                MPI_LB => Lb, MPI_UB => Ub, MPIX_C_FLOAT16 => CFloat16, MPIX_BFLOAT16 => Bfloat16,
            ]),
            errhandlers: Encoding::with_linear_search(first_dynamic(Errhandler), &[
                MPI_ERRHANDLER_NULL, MPI_ERRORS_ARE_FATAL, MPI_ERRORS_ABORT, MPI_ERRORS_RETURN,
            ]),
            files: Encoding::with_linear_search(first_dynamic(File), &[MPI_FILE_NULL]),
            groups: Encoding::with_linear_search(first_dynamic(Group), &[MPI_GROUP_NULL, MPI_GROUP_EMPTY]),
            infos: Encoding::with_linear_search(first_dynamic(Info), &[MPI_INFO_NULL, MPI_INFO_ENV]),
            keyvals: Encoding::with_linear_search(first_dynamic(Keyval), by_index![
                MPI_KEYVAL_INVALID, attribute::Predefined:
                MPI_TAG_UB => TagUb, MPI_IO => Io, MPI_HOST => Host,
                MPI_WTIME_IS_GLOBAL => WtimeIsGlobal, MPI_APPNUM => Appnum,
                MPI_LASTUSEDCODE => LastUsedCode, MPI_UNIVERSE_SIZE => UniverseSize,
                MPI_WIN_BASE => WinBase, MPI_WIN_DISP_UNIT => WinDispUnit, MPI_WIN_SIZE => WinSize,
                MPI_WIN_CREATE_FLAVOR => WinCreateFlavor, MPI_WIN_MODEL => WinModel,
            ]),
            messages: Encoding::with_linear_search(first_dynamic(Message), &[
                MPI_MESSAGE_NULL, MPI_MESSAGE_NO_PROC,
            ]),
            ops: Encoding::with_hash_table(first_dynamic(Op), by_index![
                MPI_OP_NULL, op::Predefined:
                MPI_MAX => Max, MPI_MIN => Min, MPI_SUM => Sum, MPI_PROD => Prod, MPI_LAND => Land,
                MPI_BAND => Band, MPI_LOR => Lor, MPI_BOR => Bor, MPI_LXOR => Lxor,
                MPI_BXOR => Bxor, MPI_MINLOC => Minloc, MPI_MAXLOC => Maxloc,
                MPI_REPLACE => Replace, MPI_NO_OP => NoOp,
            ]),
            requests: Encoding::with_linear_search(first_dynamic(Request), &[MPI_REQUEST_NULL]),
            windows: Encoding::with_linear_search(first_dynamic(Win), &[MPI_WIN_NULL]),
            sessions: Encoding::with_linear_search(first_dynamic(Session), &[MPI_SESSION_NULL]),

            split_types: named![mpi::comm_create::SplitType:
                MPI_UNDEFINED => Undefined, MPI_COMM_TYPE_SHARED => Shared,
                MPI_COMM_TYPE_HW_UNGUIDED => HwUnguided, MPI_COMM_TYPE_HW_GUIDED => HwGuided,
                MPI_COMM_TYPE_RESOURCE_GUIDED => ResourceGuided,
            ],
            topologies: named![mpi::topology::TopologyKind:
                MPI_UNDEFINED => Undefined, MPI_CART => Cart, MPI_GRAPH => Graph,
                MPI_DIST_GRAPH => DistGraph,
            ],
            combiners: named![mpi::datatype::contents::Combiner:
                MPI_COMBINER_NAMED => Named, MPI_COMBINER_DUP => Dup,
                MPI_COMBINER_CONTIGUOUS => Contiguous, MPI_COMBINER_VECTOR => Vector,
                MPI_COMBINER_HVECTOR => Hvector, MPI_COMBINER_INDEXED => Indexed,
                MPI_COMBINER_HINDEXED => Hindexed, MPI_COMBINER_INDEXED_BLOCK => IndexedBlock,
                MPI_COMBINER_HINDEXED_BLOCK => HindexedBlock, MPI_COMBINER_STRUCT => Struct,
                MPI_COMBINER_SUBARRAY => Subarray, MPI_COMBINER_DARRAY => Darray,
                MPI_COMBINER_F90_REAL => F90Real, MPI_COMBINER_F90_COMPLEX => F90Complex,
                MPI_COMBINER_F90_INTEGER => F90Integer, MPI_COMBINER_RESIZED => Resized,
                MPI_COMBINER_VALUE_INDEX => ValueIndex,
            ],
            distributions: named![mpi::datatype::array::Distribution:
                MPI_DISTRIBUTE_BLOCK => Block, MPI_DISTRIBUTE_CYCLIC => Cyclic,
                MPI_DISTRIBUTE_NONE => None,
            ],
            orders: named![mpi::datatype::array::Order:
                MPI_ORDER_C => C, MPI_ORDER_FORTRAN => Fortran,
            ],
            typeclasses: named![mpi::datatype::sized::Typeclass:
                MPI_TYPECLASS_INTEGER => Integer, MPI_TYPECLASS_REAL => Real,
                MPI_TYPECLASS_COMPLEX => Complex,
            ],
            thread_levels: named![mpi::lifecycle::ThreadLevel:
                MPI_THREAD_SINGLE => Single, MPI_THREAD_FUNNELED => Funneled,
                MPI_THREAD_SERIALIZED => Serialized, MPI_THREAD_MULTIPLE => Multiple,
            ],
            file_modes: named![mpi::file::Mode:
                MPI_MODE_RDONLY => ReadOnly, MPI_MODE_WRONLY => WriteOnly,
                MPI_MODE_RDWR => ReadWrite, MPI_MODE_CREATE => Create, MPI_MODE_EXCL => Exclusive,
                MPI_MODE_DELETE_ON_CLOSE => DeleteOnClose, MPI_MODE_UNIQUE_OPEN => UniqueOpen,
                MPI_MODE_SEQUENTIAL => Sequential, MPI_MODE_APPEND => Append,
            ],
            whences: named![mpi::file::Whence:
                MPI_SEEK_SET => Start, MPI_SEEK_CUR => Current, MPI_SEEK_END => End,
            ],
            assertions: named![mpi::window::Assertion:
                MPI_MODE_NOCHECK => NoCheck, MPI_MODE_NOSTORE => NoStore, MPI_MODE_NOPUT => NoPut,
                MPI_MODE_NOPRECEDE => NoPrecede, MPI_MODE_NOSUCCEED => NoSucceed,
            ],
            lock_types: named![mpi::window::LockType:
                MPI_LOCK_EXCLUSIVE => Exclusive, MPI_LOCK_SHARED => Shared,
            ],
            flavors: named![mpi::window::Flavor:
                MPI_WIN_FLAVOR_CREATE => Create, MPI_WIN_FLAVOR_ALLOCATE => Allocate,
                MPI_WIN_FLAVOR_DYNAMIC => Dynamic, MPI_WIN_FLAVOR_SHARED => Shared,
            ],
            models: named![mpi::window::Model: MPI_WIN_UNIFIED => Unified],
            tool_errors: named![mpi::tool::ToolError:
                MPI_T_ERR_INVALID => Invalid, MPI_T_ERR_INVALID_HANDLE => InvalidHandle,
                MPI_T_ERR_INVALID_INDEX => InvalidIndex, MPI_T_ERR_INVALID_NAME => InvalidName,
                MPI_T_ERR_INVALID_SESSION => InvalidSession,
                MPI_T_ERR_NOT_INITIALIZED => NotInitialized, MPI_T_ERR_CVAR_SET_NEVER => SetNever,
                MPI_T_ERR_PVAR_NO_STARTSTOP => NoStartStop, MPI_T_ERR_PVAR_NO_WRITE => NoWrite,
            ],
            tool_classes: named![mpi::tool::performance::Class:
                MPI_T_PVAR_CLASS_COUNTER => Counter, MPI_T_PVAR_CLASS_AGGREGATE => Aggregate,
                MPI_T_PVAR_CLASS_HIGHWATERMARK => HighWatermark,
            ],
            comparisons: named![group::Comparison:
                MPI_IDENT => Ident, MPI_CONGRUENT => Congruent, MPI_SIMILAR => Similar,
                MPI_UNEQUAL => Unequal,
            ],
        }
    }};
}

pub(super) use {by_index, named, values, with_names};
