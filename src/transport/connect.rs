//! Opening the transports that a job needs, and choosing a route to each rank.
//!
//! All ranks use the same transport list, and a pair selects the first entry that connects the two
//! and that both have opened. So both ends agree without communication.

use super::libfabric;
use super::network::Network;
use super::shm::Shm;
use super::tcp::{Tcp, make_setup_error};
use super::verbs::{self, Reachability};
use super::{ErrorKind, Link, Peer, Route, TransportError};
use ferry_bootstrap::BootstrapError;
use ferry_bootstrap::job::{Job, generate_secret};
use ferry_bootstrap::remote_jobs::PeerDescriptor;
use ferry_config::{Settings, SingleCopy, TransportKind, Value};
use ferry_sys::cross_memory_attach;
use ferry_sys::doorbell::Doorbell;
use std::io;

const TRANSPORT_LIST_KEY: &str = "transports";

type Links = Vec<(Route, Box<dyn Link>)>;

/// `on_backlog` is called when a send leaves work that needs progress.
pub fn connect(
    job: &Job,
    settings: &Settings,
    on_backlog: fn(),
) -> Result<Network, TransportError> {
    let shm = open_shm(job, settings).map_err(|error| {
        TransportError::new(
            ErrorKind::ResourceExhausted,
            format_args!("cannot set up shared memory: {error}"),
        )
    })?;
    let doorbells = [shm.doorbell(), shm.progress_doorbell()];
    let create_network = |routes| Network::new(shm, routes, settings.self_eager_limit, on_backlog);
    let preferred = &settings.transports.0;
    let is_shm_only = job.node_count() == 1 && preferred.first() == Some(&TransportKind::Shm);
    if job.size == 1 || is_shm_only {
        let route = |rank| if rank == job.rank { Route::Loopback } else { Route::Shm };
        return Ok(create_network((0..job.size).map(route).collect()));
    }
    let (mut links, mut verbs) = open_links(job, settings, doorbells)?;
    fence_and_check_transports(job, settings)?;
    let is_libfabric_job =
        agree_on_libfabric(job, settings, &mut links).map_err(TransportError::from_bootstrap)?;
    let finished = (!is_libfabric_job).then(|| verbs.finish(job, settings)).transpose()?;
    let (verbs_link, reachability) = finished.unzip();
    links.extend(verbs_link.flatten().map(|link| (Route::Verbs, link as Box<dyn Link>)));
    let reachability = |peer| match &reachability {
        Some(reachability) => reachability(peer),
        None => Ok(Reachability::Unreachable),
    };
    let routes = (0..job.size).map(|peer| select_route(peer, job, settings, &links, reachability));
    let routes = routes.collect::<Result<Vec<_>, _>>()?;
    if let Some(peer) = routes.iter().position(|&route| route == Route::Tcp)
        && reachability(peer as Peer)? == Reachability::Unreachable
    {
        verbs.explain_tcp_route(job, peer as Peer);
    }
    let used_links: Links = links.into_iter().filter(|(route, _)| routes.contains(route)).collect();
    let mut network = create_network(routes);
    for (route, link) in used_links {
        let result = network.add_link(link);
        result.map_err(|error| {
            TransportError::new(
                ErrorKind::Device,
                format_args!("cannot set up {}: {error}", route.name()),
            )
        })?;
    }
    Ok(network)
}

/// Adds the inter-job link, and returns the descriptor that remote jobs need to connect to it.
pub fn open_inter_job_link(
    network: &mut Network,
    job: &Job,
    settings: &Settings,
) -> Result<PeerDescriptor, TransportError> {
    let key = generate_secret().map_err(TransportError::from_bootstrap)?;
    let (link, addresses) = Tcp::open_inter_job(job, settings, key)?;
    network.add_link(Box::new(link)).map_err(make_setup_error)?;
    let (rank, host) = (job.rank, job.host_of(job.rank).to_owned());
    Ok(PeerDescriptor {
        global_id: job.global_id_of(rank),
        node: job.node_of(rank),
        rank,
        host,
        key,
        addresses,
    })
}

/// Permits the job's other ranks to access this process's memory through [`crate::RemoteAccess`].
pub fn allow_remote_access(job: &Job) {
    job.launcher_pid.into_iter().for_each(cross_memory_attach::allow_attach_by_descendants);
}

/// Each link publishes its endpoint address. Verbs and libfabric would compete for one memlock limit,
/// so only the first that starts is opened.
fn open_links(
    job: &Job,
    settings: &Settings,
    doorbells: [&'static Doorbell; 2],
) -> Result<(Links, verbs::Startup), TransportError> {
    let mut verbs = verbs::Startup::default();
    let (mut links, kinds) = (Links::new(), &settings.transports.0);
    let mut needs_tcp = kinds.contains(&TransportKind::Tcp);
    for (index, kind) in kinds.iter().enumerate() {
        match kind {
            TransportKind::Verbs if links.is_empty() && !verbs.has_adapter => {
                verbs = verbs::Startup::begin(job, settings)?;
                // Verbs may fail to start on some peer, and no memlock limit may fail a job.
                needs_tcp |= verbs.has_adapter;
            }
            TransportKind::Libfabric
                if !verbs.has_started()
                    && links.is_empty()
                    && !kinds[..index].contains(&TransportKind::Tcp) =>
            {
                let is_required = kinds[index + 1..].iter().all(|&it| it == TransportKind::Shm);
                if let Some(link) = libfabric::open(job, settings, is_required, doorbells)? {
                    links.push((Route::Libfabric, Box::new(link)));
                }
            }
            _ => {}
        }
    }
    if needs_tcp {
        links.push((Route::Tcp, Box::new(Tcp::open(job, settings)?)));
    }
    Ok((links, verbs))
}

/// Removes the libfabric link unless all ranks have the same provider. Returns whether rank 0 has
/// opened it, which rules out verbs. Collective.
fn agree_on_libfabric(
    job: &Job,
    settings: &Settings,
    links: &mut Links,
) -> Result<bool, BootstrapError> {
    let is_open_on_root = settings.transports.0.contains(&TransportKind::Libfabric)
        && libfabric::is_open_on_root(job)?;
    let is_usable = is_open_on_root && libfabric::is_open_on_all_ranks(job)?;
    if !is_usable && has_route(links, Route::Libfabric) {
        links.retain(|(route, _)| *route != Route::Libfabric);
        job.print_notice(
            "warning: libfabric is not used, since the ranks do not all have the same provider and \
             network. Run ferry doctor on their hosts. On Slingshot, start them with one srun"
                .to_owned(),
        );
    }
    Ok(is_open_on_root)
}

fn has_route(links: &Links, expected: Route) -> bool {
    links.iter().any(|(route, _)| *route == expected)
}

/// Waits until every rank has opened its links, and checks that this one has rank 0's list.
fn fence_and_check_transports(job: &Job, settings: &Settings) -> Result<(), TransportError> {
    let local_list = settings.transports.to_text();
    if job.rank == 0 {
        job.publish(TRANSPORT_LIST_KEY, local_list.as_bytes())
            .map_err(TransportError::from_bootstrap)?;
    }
    job.fence().map_err(TransportError::from_bootstrap)?;
    let root_list = job
        .address_table()
        .lookup(0, TRANSPORT_LIST_KEY)
        .map_err(TransportError::from_bootstrap)?
        .unwrap_or_default();
    if root_list != local_list.as_bytes() {
        return Err(TransportError::new(
            ErrorKind::Configuration,
            format!(
                "FERRY_TRANSPORTS is {local_list} here and {} on rank 0: give all ranks the same list",
                String::from_utf8_lossy(&root_list)
            ),
        ));
    }
    Ok(())
}

fn select_route(
    peer: Peer,
    job: &Job,
    settings: &Settings,
    links: &Links,
    get_reachability: impl Fn(Peer) -> Result<Reachability, TransportError>,
) -> Result<Route, TransportError> {
    if peer == job.rank {
        return Ok(Route::Loopback);
    }
    let mut has_verbs_failed = false;
    for kind in &settings.transports.0 {
        let (route, is_usable) = match kind {
            TransportKind::Shm => (Route::Shm, job.node_of(peer) == job.node_of(job.rank)),
            TransportKind::Tcp => (Route::Tcp, has_route(links, Route::Tcp)),
            TransportKind::Libfabric => (Route::Libfabric, has_route(links, Route::Libfabric)),
            TransportKind::Verbs => {
                let reachability = get_reachability(peer)?;
                has_verbs_failed = reachability == Reachability::StartFailed;
                (Route::Verbs, reachability == Reachability::Reachable)
            }
        };
        if is_usable {
            return Ok(route);
        }
    }
    if has_verbs_failed {
        return Ok(Route::Tcp);
    }
    Err(TransportError::new(
        ErrorKind::Unreachable(peer),
        format!(
            "no transport in FERRY_TRANSPORTS={} (or btl, or I_MPI_FABRICS) reaches from rank {} on {} \
         to rank {peer} on {}: add tcp to the list",
            settings.transports.to_text(),
            job.rank,
            job.host_of(job.rank),
            job.host_of(peer)
        ),
    ))
}

fn open_shm(job: &Job, settings: &Settings) -> io::Result<Shm> {
    let min_single_copy_bytes = match settings.shm_single_copy {
        SingleCopy::Always => 0,
        SingleCopy::Auto if job.oversubscribed => 0,
        SingleCopy::Auto | SingleCopy::Never => usize::MAX,
    };
    if min_single_copy_bytes != usize::MAX {
        allow_remote_access(job);
    }
    let (file, rank_count) = (job.shared_memory.try_clone()?, job.size as usize);
    // SAFETY: the launcher gives the node's ranks a new file, and each rank attaches to it once.
    unsafe {
        Shm::open(file, job.rank, rank_count, settings.shm_eager_limit, min_single_copy_bytes)
    }
}
