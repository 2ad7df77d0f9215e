//! The standard's error classes.

macro_rules! classes {
    ($($class:ident $name:literal $meaning:literal,)*) => {
        /// In the order of their numbers in the standard ABI, which start at 1.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Class {
            $($class,)*
        }

        impl Class {
            pub const ALL: &[Self] = &[$(Self::$class,)*];

            /// The name of its constant.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$class => $name,)*
                }
            }

            pub fn description(self) -> &'static str {
                match self {
                    $(Self::$class => $meaning,)*
                }
            }
        }
    };
}

classes! {
    Buffer "MPI_ERR_BUFFER" "invalid buffer",
    Count "MPI_ERR_COUNT" "invalid count",
    Type "MPI_ERR_TYPE" "invalid datatype",
    Tag "MPI_ERR_TAG" "invalid tag",
    Comm "MPI_ERR_COMM" "invalid communicator",
    Rank "MPI_ERR_RANK" "invalid rank",
    Request "MPI_ERR_REQUEST" "invalid request",
    Root "MPI_ERR_ROOT" "invalid root",
    Group "MPI_ERR_GROUP" "invalid group",
    Op "MPI_ERR_OP" "invalid reduction operation",
    Topology "MPI_ERR_TOPOLOGY" "invalid topology",
    Dims "MPI_ERR_DIMS" "invalid dimensions",
    Arg "MPI_ERR_ARG" "invalid argument",
    Unknown "MPI_ERR_UNKNOWN" "unknown error",
    Truncate "MPI_ERR_TRUNCATE" "message truncated",
    Other "MPI_ERR_OTHER" "error of no other class",
    Intern "MPI_ERR_INTERN" "internal error in Ferry",
    Pending "MPI_ERR_PENDING" "the request is still pending",
    InStatus "MPI_ERR_IN_STATUS" "each status holds its own error code",
    Access "MPI_ERR_ACCESS" "permission denied",
    Amode "MPI_ERR_AMODE" "invalid file access mode",
    Assert "MPI_ERR_ASSERT" "invalid assertion",
    BadFile "MPI_ERR_BAD_FILE" "invalid file name",
    Base "MPI_ERR_BASE" "invalid base address",
    Conversion "MPI_ERR_CONVERSION" "a data conversion callback failed",
    Disp "MPI_ERR_DISP" "invalid displacement",
    DupDatarep "MPI_ERR_DUP_DATAREP" "the data representation is already registered",
    FileExists "MPI_ERR_FILE_EXISTS" "the file exists",
    FileInUse "MPI_ERR_FILE_IN_USE" "the file is open in some process",
    File "MPI_ERR_FILE" "invalid file handle",
    InfoKey "MPI_ERR_INFO_KEY" "invalid info key",
    InfoNokey "MPI_ERR_INFO_NOKEY" "no such info key",
    InfoValue "MPI_ERR_INFO_VALUE" "invalid info value",
    Info "MPI_ERR_INFO" "invalid info object",
    Io "MPI_ERR_IO" "input or output failed",
    Keyval "MPI_ERR_KEYVAL" "invalid attribute key",
    Locktype "MPI_ERR_LOCKTYPE" "invalid lock type",
    Name "MPI_ERR_NAME" "no such service name is published",
    NoMem "MPI_ERR_NO_MEM" "out of memory",
    NotSame "MPI_ERR_NOT_SAME" "the processes of a collective call disagree",
    NoSpace "MPI_ERR_NO_SPACE" "no space left",
    NoSuchFile "MPI_ERR_NO_SUCH_FILE" "no such file",
    Port "MPI_ERR_PORT" "invalid port name",
    Quota "MPI_ERR_QUOTA" "quota exceeded",
    ReadOnly "MPI_ERR_READ_ONLY" "the file is read-only",
    RmaAttach "MPI_ERR_RMA_ATTACH" "the memory cannot be attached to the window",
    RmaConflict "MPI_ERR_RMA_CONFLICT" "accesses to a window conflict",
    RmaRange "MPI_ERR_RMA_RANGE" "the target lies outside the window",
    RmaShared "MPI_ERR_RMA_SHARED" "the memory cannot be shared",
    RmaSync "MPI_ERR_RMA_SYNC" "one-sided calls are wrongly synchronized",
    Service "MPI_ERR_SERVICE" "invalid service name",
    Size "MPI_ERR_SIZE" "invalid size",
    Spawn "MPI_ERR_SPAWN" "processes could not be started",
    UnsupportedDatarep "MPI_ERR_UNSUPPORTED_DATAREP" "unsupported data representation",
    UnsupportedOperation "MPI_ERR_UNSUPPORTED_OPERATION" "unsupported operation",
    Win "MPI_ERR_WIN" "invalid window",
    RmaFlavor "MPI_ERR_RMA_FLAVOR" "the window is of the wrong flavor",
    ProcAborted "MPI_ERR_PROC_ABORTED" "a peer has aborted",
    ValueTooLarge "MPI_ERR_VALUE_TOO_LARGE" "the value does not fit its argument",
    Session "MPI_ERR_SESSION" "invalid session",
    Errhandler "MPI_ERR_ERRHANDLER" "invalid error handler",
    Abi "MPI_ERR_ABI" "the ABI setting was refused",
}
