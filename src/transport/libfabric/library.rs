//! Loading libfabric, and listing the providers and domains that it offers.

use super::abi::{self, Info};
use ferry_sys::libfabric::LIBRARY_NAME;
use ferry_sys::shared_object::{LoadError, load_symbol};
use ferry_sys::tcp_socket::DescriptorLimitError;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::net::{IpAddr, Ipv4Addr};
use std::ptr::{null, null_mut};

/// The newest API whose semantics this transport was written against.
const MAX_API_VERSION: u32 = 1 << 16 | 18;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error("{call} failed: {cause}")]
    Call { call: &'static str, cause: String },
    #[error("provider {0}: {1}")]
    Provider(String, Box<OpenError>),
    #[error("libfabric offers no suitable provider{0}")]
    NoProvider(String),
    #[error("cannot pin buffers under this memlock limit (ulimit -l): {0}")]
    Memlock(rustix::io::Errno),
    #[error(transparent)]
    System(#[from] std::io::Error),
}

/// The exported functions. The library is never unloaded.
#[derive(Clone, Copy)]
pub struct Library {
    version: unsafe extern "C" fn() -> u32,
    getinfo: unsafe extern "C" fn(
        version: u32,
        node: *const c_char,
        service: *const c_char,
        flags: u64,
        hints: *const Info,
        list: *mut *mut Info,
    ) -> c_int,
    dupinfo: unsafe extern "C" fn(*const Info) -> *mut Info,
    freeinfo: unsafe extern "C" fn(*mut Info),
    strerror: unsafe extern "C" fn(c_int) -> *const c_char,
    pub(super) fabric: unsafe extern "C" fn(
        *mut abi::FabricAttributes,
        *mut *mut abi::Fabric,
        *mut c_void,
    ) -> c_int,
}

/// # Safety
/// `Function` is the pointer type of libfabric's function `name`.
unsafe fn load_function<Function>(name: &CStr) -> Result<Function, LoadError> {
    let address = load_symbol(LIBRARY_NAME.as_ref(), name)?;
    // SAFETY: the caller guarantees the type.
    Ok(unsafe { std::mem::transmute_copy(&address) })
}

impl Library {
    pub fn load() -> Result<Self, LoadError> {
        // SAFETY: each field has the type of its function.
        unsafe {
            Ok(Self {
                version: load_function(c"fi_version")?,
                getinfo: load_function(c"fi_getinfo")?,
                dupinfo: load_function(c"fi_dupinfo")?,
                freeinfo: load_function(c"fi_freeinfo")?,
                strerror: load_function(c"fi_strerror")?,
                fabric: load_function(c"fi_fabric")?,
            })
        }
    }

    pub fn describe_error(&self, code: c_int) -> String {
        if code == libc::EMFILE {
            return DescriptorLimitError.to_string();
        }
        // SAFETY: the function returns a static string for every code.
        unsafe { CStr::from_ptr((self.strerror)(code)) }.to_string_lossy().into_owned()
    }

    /// `status` is negative for an error.
    pub fn check_status(&self, call: &'static str, status: c_int) -> Result<(), OpenError> {
        match status {
            0.. => Ok(()),
            _ => Err(OpenError::Call { call, cause: self.describe_error(-status) }),
        }
    }

    /// The reliable, connectionless endpoints that `FI_PROVIDER` allows, in libfabric's order.
    /// `capabilities` are required in addition to messages.
    pub fn list_offers(&self, capabilities: u64) -> Result<Vec<Offer>, OpenError> {
        let mut list = null_mut();
        // SAFETY: `dupinfo` allocates zeroed hints with all their attributes.
        let status = unsafe {
            let hints = self.copy_offer(null(), capabilities)?;
            let info = &mut *hints.info;
            // `FI_REMOTE_COMM` would exclude the loopback interface.
            info.caps = abi::FI_MSG | abi::FI_TAGGED | capabilities;
            // psm2 requires the first, and opx the second.
            info.mode = abi::FI_CONTEXT | abi::FI_CONTEXT2;
            (*info.tx_attr).queue.msg_order = abi::FI_ORDER_SAS;
            (*info.rx_attr).msg_order = abi::FI_ORDER_SAS;
            (*info.ep_attr).endpoint_type = abi::FI_EP_RDM;
            let domain = &mut *info.domain_attr;
            domain.threading = abi::FI_THREAD_DOMAIN;
            domain.data_progress = abi::FI_PROGRESS_MANUAL;
            domain.resource_mgmt = abi::FI_RM_ENABLED;
            // cxi requires `FI_MR_ENDPOINT`, and efa copies less with `FI_MR_LOCAL`.
            domain.mr_mode = abi::FI_MR_LOCAL
                | abi::FI_MR_VIRT_ADDR
                | abi::FI_MR_ALLOCATED
                | abi::FI_MR_PROV_KEY
                | abi::FI_MR_ENDPOINT;
            let version = (self.version)().min(MAX_API_VERSION);
            (self.getinfo)(version, null(), null(), 0, hints.info, &mut list)
        };
        if status == -libc::ENODATA {
            return Ok(Vec::new());
        }
        self.check_status("fi_getinfo", status)?;
        // SAFETY: the call has returned a linked list, which is freed after it has been copied.
        unsafe {
            let entries = std::iter::successors(list.as_ref(), |info| info.next.as_ref());
            let offers = entries.map(|info| self.copy_offer(info, capabilities)).collect();
            (self.freeinfo)(list);
            offers
        }
    }

    /// # Safety
    /// `info` is null, or was allocated by libfabric.
    unsafe fn copy_offer(
        &self,
        info: *const Info,
        requested_capabilities: u64,
    ) -> Result<Offer, OpenError> {
        // SAFETY: the function accepts both.
        let info = unsafe { (self.dupinfo)(info) };
        self.check_status("fi_dupinfo", if info.is_null() { -libc::ENOMEM } else { 0 })?;
        Ok(Offer { library: *self, info, requested_capabilities })
    }
}

/// One provider on one domain, which is an adapter or a network interface.
pub struct Offer {
    pub(super) library: Library,
    pub(super) info: *mut Info,
    /// The argument of [`Library::list_offers`].
    pub(super) requested_capabilities: u64,
}

/// # Safety
/// `name` is null or a C string.
unsafe fn copy_name(name: *const c_char) -> String {
    // SAFETY: it is a C string unless it is null.
    let name = if name.is_null() { c"" } else { unsafe { CStr::from_ptr(name) } };
    name.to_string_lossy().into_owned()
}

impl Offer {
    /// Such as `efa`, or `verbs;ofi_rxm` for a provider with a utility layer.
    pub fn get_provider_name(&self) -> String {
        // SAFETY: every offer has all attributes.
        unsafe { copy_name((*(*self.info).fabric_attr).prov_name) }
    }

    pub fn get_domain_name(&self) -> String {
        // SAFETY: every offer has all attributes.
        unsafe { copy_name((*(*self.info).domain_attr).name) }
    }

    pub fn get_ip_address(&self) -> Option<IpAddr> {
        // SAFETY: the format states the type of the address.
        unsafe {
            let address = (*self.info).src_addr;
            match (*self.info).addr_format {
                abi::FI_SOCKADDR_IN => address
                    .cast::<libc::sockaddr_in>()
                    .as_ref()
                    .map(|address| Ipv4Addr::from(address.sin_addr.s_addr.to_ne_bytes()).into()),
                abi::FI_SOCKADDR_IN6 => address
                    .cast::<libc::sockaddr_in6>()
                    .as_ref()
                    .map(|address| address.sin6_addr.s6_addr.into()),
                _ => None,
            }
        }
    }

    /// Whether each send is a system call on a socket.
    pub fn uses_sockets(&self) -> bool {
        let name = self.get_provider_name();
        matches!(name.split(';').next(), Some("tcp" | "net" | "sockets" | "udp"))
    }

    pub fn has_registration_mode(&self, mode: c_int) -> bool {
        // SAFETY: every offer has all attributes.
        unsafe { (*(*self.info).domain_attr).mr_mode & mode != 0 }
    }

    pub fn requires_registration(&self) -> bool {
        self.has_registration_mode(abi::FI_MR_LOCAL)
    }

    /// Makes the link behave as on an adapter that needs registered memory.
    #[cfg(test)]
    pub fn require_registration(&mut self) {
        // SAFETY: this value owns the attributes.
        unsafe { (*(*self.info).domain_attr).mr_mode |= abi::FI_MR_LOCAL };
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        // SAFETY: this value owns the copy.
        unsafe { (self.library.freeinfo)(self.info) };
    }
}
