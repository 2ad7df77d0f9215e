//! The part of the CUDA driver API that Ferry calls. The declarations follow `cuda.h`.

use ferry_sys::shared_object;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;

pub type Status = c_uint;
/// `CUdeviceptr`. With unified addressing, it may be a host address too.
pub type Address = usize;
/// `CUcontext` or `CUstream`.
pub type Handle = usize;

pub const INVALID_VALUE: Status = 1;
/// The results of a query in a process that can have no device memory: `INVALID_VALUE`,
/// `NOT_INITIALIZED`, `DEINITIALIZED`, `STUB_LIBRARY`, `NO_DEVICE` and `INVALID_CONTEXT`.
const NO_DEVICE_MEMORY: [Status; 6] = [INVALID_VALUE, 3, 4, 34, 100, 201];

pub const STREAM_NON_BLOCKING: c_uint = 1;
pub const STREAM_CAPTURE_MODE_RELAXED: c_uint = 2;
pub const MEMHOSTALLOC_PORTABLE: c_uint = 1;
pub const IPC_MEM_LAZY_ENABLE_PEER_ACCESS: c_uint = 1;
const ATTRIBUTE_CONTEXT: c_uint = 1;
const ATTRIBUTE_MEMORY_TYPE: c_uint = 2;
const ATTRIBUTE_SYNC_MEMOPS: c_uint = 6;
const ATTRIBUTE_BUFFER_ID: c_uint = 7;
const ATTRIBUTE_IS_MANAGED: c_uint = 8;
const ATTRIBUTE_DEVICE_ORDINAL: c_uint = 9;
const MEMORYTYPE_DEVICE: c_uint = 2;
const MEMORYTYPE_UNIFIED: c_uint = 4;

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{function} failed with {} ({status})", name.to_string_lossy())]
pub struct CudaError {
    function: &'static str,
    name: &'static CStr,
    pub(super) status: Status,
}

#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
#[repr(C)]
pub struct IpcHandle(pub [[u8; 32]; 2]);

/// The source or destination fields of `CUDA_MEMCPY2D`.
#[repr(C)]
pub struct Rows {
    x_and_y: [usize; 2],
    memory_type: c_uint,
    host: usize,
    device: Address,
    array: Handle,
    pitch: usize,
}

impl Rows {
    pub fn new(device: Address, pitch: usize) -> Self {
        Self { x_and_y: [0; 2], memory_type: MEMORYTYPE_UNIFIED, host: 0, device, array: 0, pitch }
    }
}

#[repr(C)]
pub struct Copy2d {
    pub source: Rows,
    pub destination: Rows,
    pub width: usize,
    pub height: usize,
}

macro_rules! declare_functions {
    ($($method:ident = $symbol:ident($($argument:ident: $type:ty),*);)*) => {
        pub struct Driver {
            get_error_name: unsafe extern "C" fn(Status, *mut *const c_char) -> Status,
            $($method: unsafe extern "C" fn($($type),*) -> Status,)*
        }

        impl Driver {
            /// # Safety
            /// `library` is a handle of `libcuda`, which is never closed.
            pub unsafe fn bind(library: *mut c_void) -> Result<Self, shared_object::LoadError> {
                // SAFETY: each symbol has the declared type.
                unsafe {
                    Ok(Self {
                        get_error_name: shared_object::find_function(library, "cuGetErrorName")?,
                        $($method: shared_object::find_function(library, stringify!($symbol))?,)*
                    })
                }
            }

            $(
                /// # Safety
                /// The arguments are valid for the driver's function.
                pub unsafe fn $method(&self, $($argument: $type),*) -> Result<(), CudaError> {
                    // SAFETY: guaranteed by the caller.
                    self.check(stringify!($symbol), unsafe { (self.$method)($($argument),*) })
                }
            )*
        }
    };
}

declare_functions! {
    get_attributes = cuPointerGetAttributes(
        count: c_uint, names: *const c_uint, values: *const *mut c_void, address: Address);
    set_attribute = cuPointerSetAttribute(value: *const c_uint, name: c_uint, address: Address);
    get_current_context = cuCtxGetCurrent(context: &mut Handle);
    push_context = cuCtxPushCurrent_v2(context: Handle);
    pop_context = cuCtxPopCurrent_v2(context: &mut Handle);
    get_device = cuDeviceGet(device: &mut c_int, ordinal: c_int);
    get_primary_state = cuDevicePrimaryCtxGetState(
        device: c_int, flags: &mut c_uint, is_active: &mut c_int);
    retain_primary = cuDevicePrimaryCtxRetain(context: &mut Handle, device: c_int);
    release_primary = cuDevicePrimaryCtxRelease_v2(device: c_int);
    exchange_capture_mode = cuThreadExchangeStreamCaptureMode(mode: &mut c_uint);
    create_stream = cuStreamCreate(stream: &mut Handle, flags: c_uint);
    synchronize = cuStreamSynchronize(stream: Handle);
    allocate_pinned = cuMemHostAlloc(address: &mut Address, len: usize, flags: c_uint);
    copy = cuMemcpyAsync(destination: Address, source: Address, len: usize, stream: Handle);
    copy_2d = cuMemcpy2DAsync_v2(copy: &Copy2d, stream: Handle);
    get_allocation = cuMemGetAddressRange_v2(base: &mut Address, len: &mut usize, address: Address);
    get_ipc_handle = cuIpcGetMemHandle(handle: &mut IpcHandle, base: Address);
    open_ipc_handle = cuIpcOpenMemHandle_v2(base: &mut Address, handle: IpcHandle, flags: c_uint);
    close_ipc_handle = cuIpcCloseMemHandle(base: Address);
}

/// What the driver knows of an address.
#[derive(Clone, Copy, Default)]
pub struct Attributes {
    /// 0 for memory from a pool or from `cuMemCreate`.
    context: Handle,
    memory_type: c_uint,
    is_managed: c_uint,
    ordinal: c_int,
}

impl Attributes {
    /// Managed memory counts, since the kernel and network adapters cannot access it.
    pub fn is_device(&self) -> bool {
        self.memory_type == MEMORYTYPE_DEVICE || self.is_managed()
    }

    pub fn is_managed(&self) -> bool {
        self.is_managed != 0
    }
}

impl Driver {
    fn check(&self, function: &'static str, status: Status) -> Result<(), CudaError> {
        if status == 0 {
            return Ok(());
        }
        let mut name = ptr::null();
        // SAFETY: on success, the name is a static C string.
        let name = unsafe {
            match (self.get_error_name)(status, &mut name) {
                0 => CStr::from_ptr(name),
                _ => c"an unknown error",
            }
        };
        Err(CudaError { function: function.trim_end_matches("_v2"), name, status })
    }

    /// Needs no current context, and creates none.
    pub fn query(&self, address: Address) -> Result<Attributes, CudaError> {
        let mut result = Attributes::default();
        let names = [
            ATTRIBUTE_CONTEXT,
            ATTRIBUTE_MEMORY_TYPE,
            ATTRIBUTE_IS_MANAGED,
            ATTRIBUTE_DEVICE_ORDINAL,
        ];
        let values = [
            (&raw mut result.context).cast(),
            (&raw mut result.memory_type).cast(),
            (&raw mut result.is_managed).cast(),
            (&raw mut result.ordinal).cast(),
        ];
        // SAFETY: each field has the type of its attribute.
        match unsafe { self.get_attributes(4, names.as_ptr(), values.as_ptr(), address) } {
            Err(error) if NO_DEVICE_MEMORY.contains(&error.status) => Ok(Attributes::default()),
            outcome => outcome.map(|()| result),
        }
    }

    /// 0 for ordinary host memory, or after an error.
    fn query_integer(&self, name: c_uint, address: Address) -> u64 {
        let mut value = 0;
        // SAFETY: no integer attribute is wider.
        let _ = unsafe { self.get_attributes(1, &name, &(&raw mut value).cast(), address) };
        value
    }

    /// Unique among all allocations that the process ever makes. 0 if `address` is in none.
    pub fn get_buffer_id(&self, address: Address) -> u64 {
        self.query_integer(ATTRIBUTE_BUFFER_ID, address)
    }

    /// Makes a later `cudaMemcpy` to the allocation complete when it returns, as other MPIs do.
    pub fn enable_sync_memops(&self, address: Address) {
        if self.query_integer(ATTRIBUTE_SYNC_MEMOPS, address) == 0 {
            // SAFETY: the attribute is an unsigned integer. Some allocations do not support it.
            let _ = unsafe { self.set_attribute(&1, ATTRIBUTE_SYNC_MEMOPS, address) };
        }
    }

    /// A context in which the memory with `attributes` can be copied.
    pub fn select_context(&self, attributes: &Attributes) -> Result<Handle, CudaError> {
        let (mut context, mut device, mut is_active) = (attributes.context, 0, 0);
        if context != 0 {
            return Ok(context);
        }
        // SAFETY: the arguments are plain values, and the release follows its retain.
        unsafe {
            self.get_device(&mut device, attributes.ordinal)?;
            self.get_primary_state(device, &mut 0, &mut is_active)?;
            if is_active == 0 {
                self.get_current_context(&mut context)?;
            }
            if context == 0 {
                self.retain_primary(&mut context, device)?;
            }
            if is_active != 0 {
                self.release_primary(device)?;
            }
        }
        Ok(context)
    }
}
