//! An endpoint's calls on other processes' memory, and which providers execute them in an adapter.

use super::abi;
use super::endpoint::{Endpoint, Region, Segment};
use super::library::Offer;
use crate::{ATOMIC_WORD_BYTES, RdmaAddress};
use rustix::io::Errno;
use std::ffi::c_void;
use std::ops::Range;

const REMOTE_ACCESS: u64 = abi::FI_REMOTE_READ | abi::FI_REMOTE_WRITE;

/// The segment of an atomic is the word for its result. Its operand follows that, and then the
/// value to compare.
#[derive(Clone, Copy)]
pub enum RemoteOperation {
    Write,
    Read,
    FetchAdd,
    CompareAndSwap,
}

#[derive(Clone, Copy, Default)]
pub struct RemoteSupport {
    pub has_rma: bool,
    pub has_atomics: bool,
}

/// The additional capabilities to request from `provider`, best first. `setting` is
/// `FERRY_LIBFABRIC_RMA`.
fn list_requested_capabilities(provider: &str, setting: Option<bool>) -> &'static [u64] {
    match (setting, provider) {
        (Some(true), _) | (None, "cxi") => &[abi::FI_RMA | abi::FI_ATOMIC, abi::FI_RMA],
        // These execute atomics on the target's CPU.
        (None, "efa" | "verbs;ofi_rxm") => &[abi::FI_RMA],
        _ => &[],
    }
}

/// The offer for the same provider and domain with one-sided capabilities, if they are requested.
pub fn find_rma_offer(offer: &Offer, setting: Option<bool>) -> Option<Offer> {
    let identify = |it: &Offer| (it.get_provider_name(), it.get_domain_name(), it.get_ip_address());
    let identity = identify(offer);
    list_requested_capabilities(&identity.0, setting).iter().find_map(|&capabilities| {
        let offers = offer.library.list_offers(capabilities).ok()?;
        offers.into_iter().find(|other| identify(other) == identity)
    })
}

impl<Action> Endpoint<Action> {
    pub fn query_remote_support(&self, setting: Option<bool>) -> RemoteSupport {
        let (provider, fields) = (self.offer.get_provider_name(), self.get_fields());
        let is_emulated = |option| {
            let (mut is_emulated, mut len) = (true, size_of::<bool>());
            let value = (&raw mut is_emulated).cast();
            // SAFETY: the option's value is a `bool`.
            unsafe {
                (fields.operations.getopt)(
                    self.as_ptr(),
                    abi::FI_OPT_ENDPOINT,
                    option,
                    value,
                    &mut len,
                )
            };
            is_emulated
        };
        let capabilities = self.offer.requested_capabilities;
        let has_rma = capabilities & abi::FI_RMA != 0
            && !(setting.is_none()
                && provider == "efa"
                && abi::FI_OPT_EFA_EMULATED_READ_AND_WRITE.into_iter().any(is_emulated));
        // SAFETY: an endpoint with the capability has the table.
        let has_atomics = capabilities & abi::FI_ATOMIC != 0
            && unsafe {
                let (table, mut count) = (&*fields.atomic, 0);
                [(table.readwritevalid, abi::FI_SUM), (table.compwritevalid, abi::FI_CSWAP)]
                    .into_iter()
                    .all(|(query, op)| query(self.as_ptr(), abi::FI_UINT64, op, &mut count) == 0)
            };
        RemoteSupport { has_rma, has_atomics }
    }

    /// # Safety
    /// Peers may read and write `bytes` until the region is closed.
    pub unsafe fn register_window(
        &self,
        bytes: Range<usize>,
        job_key: u64,
    ) -> Result<Region, Errno> {
        // A socket accepts any connection, so its keys must not be predictable.
        let first_key = if self.offer.uses_sockets() { job_key >> 1 } else { 0 };
        self.register_bytes(bytes, REMOTE_ACCESS, first_key)
    }

    /// How peers address the first byte of `region`, which is at `address`.
    ///
    /// # Safety
    /// `region` is from [`Self::register_window`], and is open.
    pub unsafe fn get_remote_start(&self, region: Region, address: usize) -> RdmaAddress {
        let is_virtual = self.offer.has_registration_mode(abi::FI_MR_VIRT_ADDR);
        // SAFETY: guaranteed by the caller.
        let key = unsafe { (*region.0).fields.key };
        RdmaAddress { key, address: if is_virtual { address as u64 } else { 0 } }
    }

    /// Returns the provider's status.
    ///
    /// # Safety
    /// As for [`Self::post`]. The endpoint supports `kind`, and the peer has exposed `remote`.
    pub(super) unsafe fn post_remote(
        &self,
        kind: RemoteOperation,
        (peer_address, RdmaAddress { key, address }): (u64, RdmaAddress),
        Segment { start, len, .. }: Segment,
        mut descriptor: *mut c_void,
        context: *mut c_void,
    ) -> isize {
        let (endpoint, abi::EndpointFields { rma, atomic, .. }) =
            (self.as_ptr(), self.get_fields());
        let message = abi::RmaMessage {
            local: &libc::iovec { iov_base: start.cast(), iov_len: len },
            descriptors: &raw mut descriptor,
            local_count: 1,
            peer_address,
            remote: &abi::RemoteVector { address, len, key },
            remote_count: 1,
            context,
            data: 0,
        };
        let [operand, compared] = [1, 2].map(|index| start.wrapping_add(index * ATOMIC_WORD_BYTES));
        // SAFETY: guaranteed by the caller. The provider does not retain the vectors.
        unsafe {
            match kind {
                RemoteOperation::Write => {
                    let flags = abi::FI_COMPLETION | abi::FI_DELIVERY_COMPLETE;
                    ((**rma).writemsg)(endpoint, &message, flags)
                }
                RemoteOperation::Read => ((**rma).readmsg)(endpoint, &message, abi::FI_COMPLETION),
                RemoteOperation::FetchAdd => ((**atomic).readwrite)(
                    endpoint,
                    operand,
                    1,
                    descriptor,
                    start,
                    descriptor,
                    peer_address,
                    address,
                    key,
                    abi::FI_UINT64,
                    abi::FI_SUM,
                    context,
                ),
                RemoteOperation::CompareAndSwap => ((**atomic).compwrite)(
                    endpoint,
                    operand,
                    1,
                    descriptor,
                    compared,
                    descriptor,
                    start,
                    descriptor,
                    peer_address,
                    address,
                    key,
                    abi::FI_UINT64,
                    abi::FI_CSWAP,
                    context,
                ),
            }
        }
    }
}
