//! The Open MPI ABI's constants and `MPI_Status`. Handles are given as Fortran's numbers for them.

#![allow(non_camel_case_types, non_snake_case, clippy::zero_ptr, clippy::manual_dangling_ptr)]

use std::ffi::{c_int, c_void};

type MPI_Offset = i64;

/// Aligned like an `int`, since Fortran's array of six integers has the same layout.
#[repr(C, packed(4))]
#[derive(Clone, Copy, Default)]
pub struct MPI_Status {
    pub MPI_SOURCE: c_int,
    pub MPI_TAG: c_int,
    pub MPI_ERROR: c_int,
    pub cancelled: c_int,
    pub bytes: usize,
}

/// As in its header. Applications take a higher version to mean that the `_c` functions exist.
pub const MPI_VERSION: c_int = 3;
pub const MPI_SUBVERSION: c_int = 1;

pub const MPI_OP_NULL: usize = 0;
pub const MPI_SUM: usize = 3;
pub const MPI_MIN: usize = 2;
pub const MPI_MAX: usize = 1;
pub const MPI_PROD: usize = 4;
pub const MPI_BAND: usize = 6;
pub const MPI_BOR: usize = 8;
pub const MPI_BXOR: usize = 10;
pub const MPI_LAND: usize = 5;
pub const MPI_LOR: usize = 7;
pub const MPI_LXOR: usize = 9;
pub const MPI_MINLOC: usize = 12;
pub const MPI_MAXLOC: usize = 11;
pub const MPI_REPLACE: usize = 13;
pub const MPI_NO_OP: usize = 14;

pub const MPI_COMM_NULL: usize = 2;
pub const MPI_COMM_WORLD: usize = 0;
pub const MPI_COMM_SELF: usize = 1;

pub const MPI_GROUP_NULL: usize = 0;
pub const MPI_GROUP_EMPTY: usize = 1;

pub const MPI_WIN_NULL: usize = 0;

pub const MPI_FILE_NULL: usize = 0;

pub const MPI_SESSION_NULL: usize = 0;

pub const MPI_MESSAGE_NULL: usize = 0;
pub const MPI_MESSAGE_NO_PROC: usize = 1;

pub const MPI_INFO_NULL: usize = 0;
pub const MPI_INFO_ENV: usize = 1;

pub const MPI_ERRHANDLER_NULL: usize = 0;
pub const MPI_ERRORS_ARE_FATAL: usize = 1;
pub const MPI_ERRORS_ABORT: usize = 3;
pub const MPI_ERRORS_RETURN: usize = 2;

pub const MPI_REQUEST_NULL: usize = 0;

pub const MPI_DATATYPE_NULL: usize = 0;
pub const MPI_AINT: usize = 66;
pub const MPI_COUNT: usize = 72;
pub const MPI_OFFSET: usize = 67;
pub const MPI_PACKED: usize = 2;
pub const MPI_LB: usize = 4;
pub const MPI_UB: usize = 3;
pub const MPI_SHORT: usize = 37;
pub const MPI_INT: usize = 39;
pub const MPI_LONG: usize = 41;
pub const MPI_LONG_LONG: usize = 43;
pub const MPI_LONG_LONG_INT: usize = 43;
pub const MPI_UNSIGNED_SHORT: usize = 38;
pub const MPI_UNSIGNED: usize = 40;
pub const MPI_UNSIGNED_LONG: usize = 42;
pub const MPI_UNSIGNED_LONG_LONG: usize = 44;
pub const MPI_FLOAT: usize = 45;
pub const MPI_C_FLOAT_COMPLEX: usize = 69;
pub const MPI_C_COMPLEX: usize = 69;
pub const MPI_CXX_FLOAT_COMPLEX: usize = 55;
pub const MPI_DOUBLE: usize = 46;
pub const MPI_C_DOUBLE_COMPLEX: usize = 70;
pub const MPI_CXX_DOUBLE_COMPLEX: usize = 56;
pub const MPI_LOGICAL: usize = 6;
pub const MPI_INTEGER: usize = 7;
pub const MPI_REAL: usize = 13;
pub const MPI_COMPLEX: usize = 18;
pub const MPI_DOUBLE_PRECISION: usize = 17;
pub const MPI_DOUBLE_COMPLEX: usize = 22;
pub const MPI_CHARACTER: usize = 5;
pub const MPI_LONG_DOUBLE: usize = 47;
pub const MPI_C_LONG_DOUBLE_COMPLEX: usize = 71;
pub const MPI_CXX_LONG_DOUBLE_COMPLEX: usize = 57;
pub const MPI_FLOAT_INT: usize = 48;
pub const MPI_DOUBLE_INT: usize = 49;
pub const MPI_LONG_INT: usize = 51;
pub const MPI_2INT: usize = 52;
pub const MPI_SHORT_INT: usize = 53;
pub const MPI_LONG_DOUBLE_INT: usize = 50;
pub const MPI_2REAL: usize = 23;
pub const MPI_2DOUBLE_PRECISION: usize = 24;
pub const MPI_2INTEGER: usize = 25;
pub const MPI_C_BOOL: usize = 68;
pub const MPI_CXX_BOOL: usize = 54;
pub const MPI_WCHAR: usize = 33;
pub const MPI_INT8_T: usize = 58;
pub const MPI_UINT8_T: usize = 59;
pub const MPI_CHAR: usize = 34;
pub const MPI_SIGNED_CHAR: usize = 36;
pub const MPI_UNSIGNED_CHAR: usize = 35;
pub const MPI_BYTE: usize = 1;
pub const MPI_INT16_T: usize = 60;
pub const MPI_UINT16_T: usize = 61;
pub const MPI_INT32_T: usize = 62;
pub const MPI_UINT32_T: usize = 63;
pub const MPI_INT64_T: usize = 64;
pub const MPI_UINT64_T: usize = 65;
pub const MPI_LOGICAL1: usize = 29;
pub const MPI_INTEGER1: usize = 8;
pub const MPI_LOGICAL2: usize = 30;
pub const MPI_INTEGER2: usize = 9;
pub const MPI_REAL2: usize = 28;
pub const MPI_LOGICAL4: usize = 31;
pub const MPI_INTEGER4: usize = 10;
pub const MPI_REAL4: usize = 14;
pub const MPI_COMPLEX4: usize = 73;
pub const MPI_LOGICAL8: usize = 32;
pub const MPI_INTEGER8: usize = 11;
pub const MPI_REAL8: usize = 15;
pub const MPI_COMPLEX8: usize = 19;
pub const MPI_INTEGER16: usize = 12;
pub const MPI_REAL16: usize = 16;
pub const MPI_COMPLEX16: usize = 20;
pub const MPI_COMPLEX32: usize = 21;

pub const MPI_F_STATUS_SIZE: c_int = 6;
pub const MPI_F_SOURCE: c_int = 0;
pub const MPI_F_TAG: c_int = 1;
pub const MPI_F_ERROR: c_int = 2;

pub const MPI_SUCCESS: c_int = 0;
pub const MPI_ERR_BUFFER: c_int = 1;
pub const MPI_ERR_COUNT: c_int = 2;
pub const MPI_ERR_TYPE: c_int = 3;
pub const MPI_ERR_TAG: c_int = 4;
pub const MPI_ERR_COMM: c_int = 5;
pub const MPI_ERR_RANK: c_int = 6;
pub const MPI_ERR_REQUEST: c_int = 7;
pub const MPI_ERR_ROOT: c_int = 8;
pub const MPI_ERR_GROUP: c_int = 9;
pub const MPI_ERR_OP: c_int = 10;
pub const MPI_ERR_TOPOLOGY: c_int = 11;
pub const MPI_ERR_DIMS: c_int = 12;
pub const MPI_ERR_ARG: c_int = 13;
pub const MPI_ERR_UNKNOWN: c_int = 14;
pub const MPI_ERR_TRUNCATE: c_int = 15;
pub const MPI_ERR_OTHER: c_int = 16;
pub const MPI_ERR_INTERN: c_int = 17;
pub const MPI_ERR_PENDING: c_int = 19;
pub const MPI_ERR_IN_STATUS: c_int = 18;
pub const MPI_ERR_ACCESS: c_int = 20;
pub const MPI_ERR_AMODE: c_int = 21;
pub const MPI_ERR_ASSERT: c_int = 22;
pub const MPI_ERR_BAD_FILE: c_int = 23;
pub const MPI_ERR_BASE: c_int = 24;
pub const MPI_ERR_CONVERSION: c_int = 25;
pub const MPI_ERR_DISP: c_int = 26;
pub const MPI_ERR_DUP_DATAREP: c_int = 27;
pub const MPI_ERR_FILE_EXISTS: c_int = 28;
pub const MPI_ERR_FILE_IN_USE: c_int = 29;
pub const MPI_ERR_FILE: c_int = 30;
pub const MPI_ERR_INFO_KEY: c_int = 31;
pub const MPI_ERR_INFO_NOKEY: c_int = 32;
pub const MPI_ERR_INFO_VALUE: c_int = 33;
pub const MPI_ERR_INFO: c_int = 34;
pub const MPI_ERR_IO: c_int = 35;
pub const MPI_ERR_KEYVAL: c_int = 36;
pub const MPI_ERR_LOCKTYPE: c_int = 37;
pub const MPI_ERR_NAME: c_int = 38;
pub const MPI_ERR_NO_MEM: c_int = 39;
pub const MPI_ERR_NOT_SAME: c_int = 40;
pub const MPI_ERR_NO_SPACE: c_int = 41;
pub const MPI_ERR_NO_SUCH_FILE: c_int = 42;
pub const MPI_ERR_PORT: c_int = 43;
pub const MPI_ERR_QUOTA: c_int = 44;
pub const MPI_ERR_READ_ONLY: c_int = 45;
pub const MPI_ERR_RMA_ATTACH: c_int = 69;
pub const MPI_ERR_RMA_CONFLICT: c_int = 46;
pub const MPI_ERR_RMA_RANGE: c_int = 68;
pub const MPI_ERR_RMA_SHARED: c_int = 71;
pub const MPI_ERR_RMA_SYNC: c_int = 47;
pub const MPI_ERR_SERVICE: c_int = 48;
pub const MPI_ERR_SIZE: c_int = 49;
pub const MPI_ERR_SPAWN: c_int = 50;
pub const MPI_ERR_UNSUPPORTED_DATAREP: c_int = 51;
pub const MPI_ERR_UNSUPPORTED_OPERATION: c_int = 52;
pub const MPI_ERR_WIN: c_int = 53;
pub const MPI_ERR_RMA_FLAVOR: c_int = 70;
pub const MPI_ERR_PROC_ABORTED: c_int = 74;
pub const MPI_ERR_VALUE_TOO_LARGE: c_int = 79;
pub const MPI_ERR_SESSION: c_int = 78;

pub const MPI_T_ERR_CANNOT_INIT: c_int = 56;
pub const MPI_T_ERR_NOT_INITIALIZED: c_int = 55;
pub const MPI_T_ERR_MEMORY: c_int = 54;
pub const MPI_T_ERR_INVALID: c_int = 72;
pub const MPI_T_ERR_INVALID_INDEX: c_int = 57;
pub const MPI_T_ERR_INVALID_ITEM: c_int = 58;
pub const MPI_T_ERR_INVALID_SESSION: c_int = 62;
pub const MPI_T_ERR_INVALID_HANDLE: c_int = 59;
pub const MPI_T_ERR_INVALID_NAME: c_int = 73;
pub const MPI_T_ERR_OUT_OF_HANDLES: c_int = 60;
pub const MPI_T_ERR_OUT_OF_SESSIONS: c_int = 61;
pub const MPI_T_ERR_CVAR_SET_NOT_NOW: c_int = 63;
pub const MPI_T_ERR_CVAR_SET_NEVER: c_int = 64;
pub const MPI_T_ERR_PVAR_NO_WRITE: c_int = 66;
pub const MPI_T_ERR_PVAR_NO_STARTSTOP: c_int = 65;
pub const MPI_T_ERR_PVAR_NO_ATOMIC: c_int = 67;

pub const MPI_ERR_LASTCODE: c_int = 92;

pub const MPI_BOTTOM: *mut c_void = 0 as *mut c_void;
pub const MPI_IN_PLACE: *mut c_void = 1 as *mut c_void;
pub const MPI_UNWEIGHTED: *mut c_int = 2 as *mut c_int;
pub const MPI_WEIGHTS_EMPTY: *mut c_int = 3 as *mut c_int;

pub const MPI_STATUS_IGNORE: *mut MPI_Status = 0 as *mut MPI_Status;
pub const MPI_STATUSES_IGNORE: *mut MPI_Status = 0 as *mut MPI_Status;

pub const MPI_MAX_DATAREP_STRING: c_int = 128;
pub const MPI_MAX_ERROR_STRING: c_int = 256;
pub const MPI_MAX_INFO_KEY: c_int = 36;
pub const MPI_MAX_INFO_VAL: c_int = 256;
pub const MPI_MAX_LIBRARY_VERSION_STRING: c_int = 256;
pub const MPI_MAX_OBJECT_NAME: c_int = 64;
pub const MPI_MAX_PORT_NAME: c_int = 1024;
pub const MPI_MAX_PROCESSOR_NAME: c_int = 256;
pub const MPI_MAX_STRINGTAG_LEN: c_int = 1024;
pub const MPI_MAX_PSET_NAME_LEN: c_int = 512;

pub const MPI_BSEND_OVERHEAD: c_int = 128;

pub const MPI_MODE_APPEND: c_int = 128;
pub const MPI_MODE_CREATE: c_int = 1;
pub const MPI_MODE_DELETE_ON_CLOSE: c_int = 16;
pub const MPI_MODE_EXCL: c_int = 64;
pub const MPI_MODE_RDONLY: c_int = 2;
pub const MPI_MODE_RDWR: c_int = 8;
pub const MPI_MODE_SEQUENTIAL: c_int = 256;
pub const MPI_MODE_UNIQUE_OPEN: c_int = 32;
pub const MPI_MODE_WRONLY: c_int = 4;
pub const MPI_MODE_NOCHECK: c_int = 1;
pub const MPI_MODE_NOPRECEDE: c_int = 2;
pub const MPI_MODE_NOPUT: c_int = 4;
pub const MPI_MODE_NOSTORE: c_int = 8;
pub const MPI_MODE_NOSUCCEED: c_int = 16;

pub const MPI_ANY_SOURCE: c_int = -1;
pub const MPI_ANY_TAG: c_int = -1;
pub const MPI_PROC_NULL: c_int = -2;
pub const MPI_ROOT: c_int = -4;
pub const MPI_UNDEFINED: c_int = -32766;

pub const MPI_THREAD_SINGLE: c_int = 0;
pub const MPI_THREAD_FUNNELED: c_int = 1;
pub const MPI_THREAD_SERIALIZED: c_int = 2;
pub const MPI_THREAD_MULTIPLE: c_int = 3;

pub const MPI_ORDER_C: c_int = 0;
pub const MPI_ORDER_FORTRAN: c_int = 1;
pub const MPI_DISTRIBUTE_NONE: c_int = 2;
pub const MPI_DISTRIBUTE_BLOCK: c_int = 0;
pub const MPI_DISTRIBUTE_CYCLIC: c_int = 1;
pub const MPI_DISTRIBUTE_DFLT_DARG: c_int = -1;

pub const MPI_COMBINER_NAMED: c_int = 0;
pub const MPI_COMBINER_DUP: c_int = 1;
pub const MPI_COMBINER_CONTIGUOUS: c_int = 2;
pub const MPI_COMBINER_VECTOR: c_int = 3;
pub const MPI_COMBINER_HVECTOR: c_int = 5;
pub const MPI_COMBINER_INDEXED: c_int = 6;
pub const MPI_COMBINER_HINDEXED: c_int = 8;
pub const MPI_COMBINER_INDEXED_BLOCK: c_int = 9;
pub const MPI_COMBINER_HINDEXED_BLOCK: c_int = 18;
pub const MPI_COMBINER_STRUCT: c_int = 11;
pub const MPI_COMBINER_SUBARRAY: c_int = 12;
pub const MPI_COMBINER_DARRAY: c_int = 13;
pub const MPI_COMBINER_F90_REAL: c_int = 14;
pub const MPI_COMBINER_F90_COMPLEX: c_int = 15;
pub const MPI_COMBINER_F90_INTEGER: c_int = 16;
pub const MPI_COMBINER_RESIZED: c_int = 17;

pub const MPI_TYPECLASS_INTEGER: c_int = 1;
pub const MPI_TYPECLASS_REAL: c_int = 2;
pub const MPI_TYPECLASS_COMPLEX: c_int = 3;
pub const MPI_IDENT: c_int = 0;
pub const MPI_CONGRUENT: c_int = 1;
pub const MPI_SIMILAR: c_int = 2;
pub const MPI_UNEQUAL: c_int = 3;
pub const MPI_CART: c_int = 1;
pub const MPI_GRAPH: c_int = 2;
pub const MPI_DIST_GRAPH: c_int = 3;
pub const MPI_COMM_TYPE_SHARED: c_int = 0;
pub const MPI_COMM_TYPE_HW_UNGUIDED: c_int = 12;
pub const MPI_COMM_TYPE_HW_GUIDED: c_int = 13;
pub const MPI_LOCK_EXCLUSIVE: c_int = 1;
pub const MPI_LOCK_SHARED: c_int = 2;

pub const MPI_WIN_FLAVOR_CREATE: c_int = 1;
pub const MPI_WIN_FLAVOR_ALLOCATE: c_int = 2;
pub const MPI_WIN_FLAVOR_DYNAMIC: c_int = 3;
pub const MPI_WIN_FLAVOR_SHARED: c_int = 4;
pub const MPI_WIN_UNIFIED: c_int = 0;
pub const MPI_WIN_SEPARATE: c_int = 1;

pub const MPI_SEEK_CUR: c_int = 602;
pub const MPI_SEEK_END: c_int = 604;
pub const MPI_SEEK_SET: c_int = 600;

pub const MPI_DISPLACEMENT_CURRENT: MPI_Offset = -54278278;

pub const MPI_KEYVAL_INVALID: c_int = -1;
pub const MPI_TAG_UB: c_int = 0;
pub const MPI_IO: c_int = 2;
pub const MPI_HOST: c_int = 1;
pub const MPI_WTIME_IS_GLOBAL: c_int = 3;
pub const MPI_APPNUM: c_int = 4;
pub const MPI_LASTUSEDCODE: c_int = 5;
pub const MPI_UNIVERSE_SIZE: c_int = 6;

pub const MPI_WIN_BASE: c_int = 7;
pub const MPI_WIN_DISP_UNIT: c_int = 9;
pub const MPI_WIN_SIZE: c_int = 8;
pub const MPI_WIN_CREATE_FLAVOR: c_int = 10;
pub const MPI_WIN_MODEL: c_int = 11;

pub const MPI_T_VERBOSITY_USER_BASIC: c_int = 0;
pub const MPI_T_VERBOSITY_USER_DETAIL: c_int = 1;
pub const MPI_T_VERBOSITY_USER_ALL: c_int = 2;
pub const MPI_T_VERBOSITY_TUNER_BASIC: c_int = 3;
pub const MPI_T_VERBOSITY_TUNER_DETAIL: c_int = 4;
pub const MPI_T_VERBOSITY_TUNER_ALL: c_int = 5;
pub const MPI_T_VERBOSITY_MPIDEV_BASIC: c_int = 6;
pub const MPI_T_VERBOSITY_MPIDEV_DETAIL: c_int = 7;
pub const MPI_T_VERBOSITY_MPIDEV_ALL: c_int = 8;

pub const MPI_T_BIND_NO_OBJECT: c_int = 0;
pub const MPI_T_BIND_MPI_COMM: c_int = 1;
pub const MPI_T_BIND_MPI_DATATYPE: c_int = 2;
pub const MPI_T_BIND_MPI_ERRHANDLER: c_int = 3;
pub const MPI_T_BIND_MPI_FILE: c_int = 4;
pub const MPI_T_BIND_MPI_GROUP: c_int = 5;
pub const MPI_T_BIND_MPI_OP: c_int = 6;
pub const MPI_T_BIND_MPI_REQUEST: c_int = 7;
pub const MPI_T_BIND_MPI_WIN: c_int = 8;
pub const MPI_T_BIND_MPI_MESSAGE: c_int = 9;
pub const MPI_T_BIND_MPI_INFO: c_int = 10;

pub const MPI_T_SCOPE_CONSTANT: c_int = 0;
pub const MPI_T_SCOPE_READONLY: c_int = 1;
pub const MPI_T_SCOPE_LOCAL: c_int = 2;
pub const MPI_T_SCOPE_GROUP: c_int = 3;
pub const MPI_T_SCOPE_GROUP_EQ: c_int = 4;
pub const MPI_T_SCOPE_ALL: c_int = 5;
pub const MPI_T_SCOPE_ALL_EQ: c_int = 6;

pub const MPI_T_PVAR_CLASS_STATE: c_int = 0;
pub const MPI_T_PVAR_CLASS_LEVEL: c_int = 1;
pub const MPI_T_PVAR_CLASS_SIZE: c_int = 2;
pub const MPI_T_PVAR_CLASS_PERCENTAGE: c_int = 3;
pub const MPI_T_PVAR_CLASS_HIGHWATERMARK: c_int = 4;
pub const MPI_T_PVAR_CLASS_LOWWATERMARK: c_int = 5;
pub const MPI_T_PVAR_CLASS_COUNTER: c_int = 6;
pub const MPI_T_PVAR_CLASS_AGGREGATE: c_int = 7;
pub const MPI_T_PVAR_CLASS_TIMER: c_int = 8;
pub const MPI_T_PVAR_CLASS_GENERIC: c_int = 9;
