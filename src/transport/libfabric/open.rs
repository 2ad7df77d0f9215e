//! Starting the link, and agreeing with the other ranks on whether to use it.

use super::endpoint::{BufferRegistrar, Endpoint, SharedEndpoint};
use super::frame::{FRAME_HEADER_BYTES, FRAME_OFFSET, RECORD_HEADER_BYTES};
use super::library::{Library, Offer, OpenError};
use super::remote_memory::find_rma_offer;
use super::selection::{Preferences, select_offers};
use super::{Action, Libfabric, bulk, burst, liveness, process_guard};
use crate::tcp::Addresses;
use crate::{Capabilities, ErrorKind, Peer, Route, TransportError};
use ferry_bootstrap::BootstrapError;
use ferry_bootstrap::address_table::AddressTable;
use ferry_bootstrap::job::Job;
use ferry_bootstrap::launcher_protocol::Notice;
use ferry_config::{Settings, quoted};
use ferry_memory::pinned::{BounceBuffers, MemoryMonitor, RegistrationCache, Side, UnmapMonitor};
use ferry_sys::doorbell::Doorbell;
use ferry_sys::libfabric::find_adapter;
use ferry_sys::memlock;
use ferry_sys::poller::Poller;
use ferry_sys::wake_timer::WakeTimer;
use std::rc::Rc;

/// Published by each rank whose link has started.
const PROVIDER_KEY: &str = "libfabric-provider";
const NAME_KEY: &str = "libfabric";

/// The maximum payload of a record. Adapters switch to a rendezvous at about the first.
const ADAPTER_FRAGMENT_BYTES: usize = 16 << 10;
const SOCKET_FRAGMENT_BYTES: usize = 64 << 10;
/// Only batches fill such frames. `ofi_rxm` would send them by rendezvous.
const TCP_FRAGMENTS_PER_FRAME: usize = 8;
/// Receive buffers are used in turn, so more of them means more cache misses.
const ADAPTER_BUFFER_COUNTS: [usize; 2] = [256, 128];
const SOCKET_BUFFER_COUNTS: [usize; 2] = [128, 8];

/// Loads nothing on a host without an adapter for it, unless `is_required`. `doorbells` wake the
/// waiting threads and the progress thread, when the link needs a poll that no descriptor signals.
pub fn open(
    job: &Job,
    settings: &Settings,
    is_required: bool,
    doorbells: [&'static Doorbell; 2],
) -> Result<Option<Libfabric>, TransportError> {
    let adapter = find_adapter();
    if adapter.is_none() && !is_required {
        return Ok(None);
    }
    let addresses = Addresses::discover(settings, job.node_count() > 1)?;
    let layout = job.layout();
    let preferences = Preferences {
        allows_any_provider: is_required || get_provider_filter().is_some(),
        ip_addresses: addresses.get_advertised(),
        node_local_rank: layout
            .ranks_on(layout.node_of(job.rank))
            .filter(|&it| it < job.rank)
            .count(),
    };
    // The PSM and OPX providers pin memory as they start.
    let memlock_limit = memlock::raise_limit();
    let endpoint = process_guard::run_guarded(adapter, derive_key(job, "job ID"), job.size, || {
        open_first_endpoint(
            select_offers(Library::load()?.list_offers(0)?, &preferences),
            job,
            settings,
        )
    });
    let link =
        endpoint.and_then(|endpoint| start_link(job, settings, endpoint, memlock_limit, doorbells));
    match link {
        Ok((link, name)) => publish_endpoint(job, &link, &name).map(|()| Some(link)),
        Err(error) if is_required => Err(TransportError::new(
            ErrorKind::Configuration,
            format_args!(
                "cannot start the transport libfabric on {}: {error}. fi_info -t FI_EP_RDM lists \
                 the providers, and LD_LIBRARY_PATH selects the library",
                job.host_of(job.rank)
            ),
        )),
        Err(error) => {
            job.print_notice(Notice::with_detail(
                "warning: an adapter is not used through libfabric, so a slower transport is",
                format!("on {}: {error}", job.host_of(job.rank)),
            ));
            Ok(None)
        }
    }
}

/// The link on libfabric's `tcp` provider. `memlock_limit` makes it register memory under that limit.
#[cfg(test)]
pub fn open_on_loopback(job: &Job, settings: &Settings, memlock_limit: Option<usize>) -> Libfabric {
    let endpoint = process_guard::run_guarded(None, derive_key(job, "job ID"), job.size, || {
        let mut offers = Library::load().unwrap().list_offers(0).unwrap();
        offers.retain(|offer| {
            offer.get_provider_name().starts_with("tcp")
                && offer.get_ip_address() == Some(std::net::Ipv4Addr::LOCALHOST.into())
        });
        open_first_endpoint(offers, job, settings)
    });
    let mut endpoint = endpoint.unwrap();
    memlock_limit.inspect(|_| endpoint.offer.require_registration());
    let (link, name) =
        start_link(job, settings, endpoint, memlock_limit, [&*Box::leak(Box::default()); 2])
            .unwrap();
    publish_endpoint(job, &link, &name).unwrap();
    link
}

fn get_provider_filter() -> Option<String> {
    std::env::var("FI_PROVIDER").ok().filter(|filter| !filter.is_empty())
}

fn derive_key<const N: usize>(job: &Job, purpose: &str) -> [u8; N] {
    let key = blake3::derive_key(&format!("Ferry libfabric {purpose}"), job.secret());
    std::array::from_fn(|index| key[index])
}

/// Returns the first error if no offer opens.
fn open_first_endpoint(
    offers: Vec<Offer>,
    job: &Job,
    settings: &Settings,
) -> Result<Endpoint<Action>, OpenError> {
    let mut first_error = None;
    for offer in offers {
        let provider = offer.get_provider_name();
        let offer = find_rma_offer(&offer, settings.libfabric_rma).unwrap_or(offer);
        match Endpoint::open(offer, job.size as usize) {
            Ok(endpoint) => {
                if let Some(error) = first_error {
                    let provider = endpoint.offer.get_provider_name();
                    let topic = format!(
                        "warning: libfabric's provider {provider} is used, since a better one has not started"
                    );
                    job.print_notice(Notice::with_detail(&topic, format!("{error}")));
                }
                return Ok(endpoint);
            }
            Err(error) => {
                _ = first_error.get_or_insert(OpenError::Provider(provider, error.into()))
            }
        }
    }
    let filter =
        get_provider_filter().map(|filter| format!(" for FI_PROVIDER={}", quoted(&filter)));
    Err(first_error.unwrap_or(OpenError::NoProvider(filter.unwrap_or_default())))
}

/// Before Linux 5.12, a write after `fork` moves the parent off its registered pages.
fn is_fork_safe_for_pinned_pages() -> bool {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    release.split(['.', '-']).map_while(|number| number.parse::<u32>().ok()).ge([5, 12])
}

/// Returns the link and its endpoint's name.
fn start_link(
    job: &Job,
    settings: &Settings,
    endpoint: Endpoint<Action>,
    memlock_limit: Option<usize>,
    doorbells: [&'static Doorbell; 2],
) -> Result<(Libfabric, Vec<u8>), OpenError> {
    let endpoint = SharedEndpoint(Rc::new(endpoint));
    let (uses_sockets, is_pinning) =
        (endpoint.offer.uses_sockets(), endpoint.offer.requires_registration());
    if uses_sockets {
        ferry_sys::tcp_socket::raise_descriptor_limit_for(job.size.into());
    }
    let (fragment_bytes, max_buffer_counts) = match uses_sockets && !is_pinning {
        true => (SOCKET_FRAGMENT_BYTES, SOCKET_BUFFER_COUNTS),
        false => (ADAPTER_FRAGMENT_BYTES, ADAPTER_BUFFER_COUNTS),
    };
    let fragment_count = if endpoint.is_native_tcp() { TCP_FRAGMENTS_PER_FRAME } else { 1 };
    let max_records_len = fragment_count * (RECORD_HEADER_BYTES + fragment_bytes);
    let buffer_bytes = (FRAME_OFFSET + FRAME_HEADER_BYTES + max_records_len).next_multiple_of(64);
    // Only the progress thread can post a batch while the application computes.
    let batch_timer = (uses_sockets && settings.background_progress)
        .then(|| WakeTimer::spawn(move || doorbells.into_iter().for_each(Doorbell::ring)));
    // A quarter of the limit is left to the provider and the application.
    let default_pool_bytes = memlock_limit.map_or(usize::MAX, |limit| limit / 8 * 3);
    let create_pool = |side: Side| {
        let setting = [settings.memlock_send, settings.memlock_receive][side as usize];
        let pool_bytes =
            if is_pinning { setting.0.unwrap_or(default_pool_bytes) } else { usize::MAX };
        let count = (pool_bytes / 4 / buffer_bytes)
            .clamp(BounceBuffers::<()>::MIN_COUNT, max_buffer_counts[side as usize]);
        let buffers = BounceBuffers::new(&BufferRegistrar(&endpoint), side, buffer_bytes, count)
            .map_err(OpenError::Memlock)?;
        Ok::<_, OpenError>((pool_bytes.saturating_sub(buffers.pinned_bytes()), buffers))
    };
    let (receive_cache_bytes, receive_buffers) = create_pool(Side::Receive)?;
    let (send_cache_bytes, send_buffers) = create_pool(Side::Send)?;
    let is_cache_enabled = is_pinning && settings.leave_pinned.0 && is_fork_safe_for_pinned_pages();
    let monitor = is_cache_enabled.then(MemoryMonitor::start).and_then(Result::ok);
    let monitor = monitor.map(|monitor| Box::new(monitor) as Box<dyn UnmapMonitor>);
    let name = endpoint.get_name()?;
    let remote_support = endpoint.query_remote_support(settings.libfabric_rma);
    if settings.libfabric_rma == Some(true) && !remote_support.has_rma {
        job.print_notice(format!(
            "warning: FERRY_LIBFABRIC_RMA is on, but libfabric's provider {} lacks FI_RMA, so \
             one-sided calls use messages",
            endpoint.offer.get_provider_name()
        ));
    }
    let mut link = Libfabric {
        remote_support,
        one_sided: Default::default(),
        cache: RegistrationCache::new(
            endpoint.clone(),
            [send_cache_bytes, receive_cache_bytes],
            monitor,
        ),
        transfers: bulk::Transfers::new(
            send_cache_bytes.min(receive_cache_bytes),
            endpoint.max_message_bytes,
        ),
        endpoint,
        send_buffers,
        receive_buffers,
        rank: job.rank,
        job_key: u64::from_le_bytes(derive_key(job, "frame key")),
        capabilities: Capabilities {
            buffers_long_messages: uses_sockets,
            defers_sends: uses_sockets,
            ..Capabilities::new(Route::Libfabric, settings.libfabric_eager_limit, fragment_bytes)
        },
        pending_error: Default::default(),
        address_table: job.address_table(),
        print_notice: Box::new(job.make_notice_printer()),
        poller: Poller::new()?,
        last_sleep: None,
        doorbell: doorbells[0],
        wake_timer: WakeTimer::spawn(move || doorbells[0].ring())?,
        idle_since: None,
        channels: Vec::new(),
        index_by_peer: Default::default(),
        sender: Default::default(),
        bursts: burst::Bursts::new(batch_timer.transpose()?),
        max_records_len,
        receiver: Default::default(),
        lifecycle: liveness::Lifecycle::new(job.size),
        progressed_peer: None,
        counters: Default::default(),
    };
    link.sender.free_buffers.extend(0..link.send_buffers.count() as u32);
    link.receiver.unposted_buffers.extend(0..link.receive_buffers.count() as u32);
    link.post_receive_buffers();
    Ok((link, name))
}

pub(super) fn format_pool_warning(rank: Peer, side: Side, required_bytes: usize) -> Notice {
    let setting = ["FERRY_MEMLOCK_SEND", "FERRY_MEMLOCK_RECV"][side as usize];
    let detail =
        format!("rank {rank} could not pin {} kB in the pool of {setting}", required_bytes >> 10);
    crate::verbs::format_memlock_warning(memlock::raise_limit(), &detail)
}

fn publish_endpoint(job: &Job, link: &Libfabric, name: &[u8]) -> Result<(), TransportError> {
    // Slingshot isolates virtual networks, and Slurm gives each job step its own, which is listed first.
    let networks = std::env::var("SLINGSHOT_VNIS").unwrap_or_default();
    let network = networks.split(',').next().unwrap_or_default();
    let provider = link.endpoint.offer.get_provider_name();
    job.publish(
        PROVIDER_KEY,
        format!("{provider} {}", if provider == "cxi" { network } else { "" }).as_bytes(),
    )
    .and_then(|()| job.publish(NAME_KEY, name))
    .map_err(TransportError::from_bootstrap)
}

pub(super) fn lookup_name(
    address_table: &AddressTable,
    peer: Peer,
) -> Result<Vec<u8>, BootstrapError> {
    address_table.lookup(peer, NAME_KEY).map(Option::unwrap_or_default)
}

/// Call it after the fence.
pub fn is_open_on_root(job: &Job) -> Result<bool, BootstrapError> {
    Ok(job.address_table().lookup(0, PROVIDER_KEY)?.is_some())
}

/// Whether all ranks have the same provider and network. Collective; call it if [`is_open_on_root`].
pub fn is_open_on_all_ranks(job: &Job) -> Result<bool, BootstrapError> {
    let address_table = job.address_table();
    job.evaluate_once(&|| {
        let root_provider = address_table.lookup(0, PROVIDER_KEY)?;
        (1..job.size).try_fold(true, |is_equal, rank| {
            Ok(is_equal && address_table.lookup(rank, PROVIDER_KEY)? == root_provider)
        })
    })
}
