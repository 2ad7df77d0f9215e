//! Per-process counters of sent and received traffic.

use ferry_transport::{Peer, PerRoute, Route};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Default)]
pub struct TrafficCounter {
    pub messages: u64,
    pub bytes: u64,
}

impl TrafficCounter {
    #[inline(always)]
    pub fn add(&mut self, len: usize) {
        self.messages += 1;
        self.bytes += len as u64;
    }
}

#[derive(Default)]
pub struct Stats {
    pub eager: PerRoute<TrafficCounter>,
    pub rendezvous: PerRoute<TrafficCounter>,
    /// Rendezvous messages that this process read from their sender's memory.
    pub single_copy: TrafficCounter,
    /// The traffic sent to each peer, while profiling is enabled.
    pub by_peer: Option<FxHashMap<Peer, TrafficCounter>>,
}

impl Stats {
    #[inline(always)]
    pub fn count_send(&mut self, route: Route, is_eager: bool, len: usize) {
        let counters = if is_eager { &mut self.eager } else { &mut self.rendezvous };
        counters[route as usize].add(len);
    }

    pub fn list_counters(&self) -> Vec<NamedTrafficCounter> {
        macro_rules! declare {
            ($prefix:literal, $label:literal, $value:expr) => {
                NamedTrafficCounter {
                    messages_name: concat!($prefix, "_messages"),
                    bytes_name: concat!($prefix, "_bytes"),
                    label: $label,
                    value: $value,
                }
            };
        }
        vec![
            declare!("self_eager_sent", "self eager sent", self.eager[Route::Loopback as usize]),
            declare!(
                "self_rendezvous_sent",
                "self rendezvous sent",
                self.rendezvous[Route::Loopback as usize]
            ),
            declare!("shm_eager_sent", "shm eager sent", self.eager[Route::Shm as usize]),
            declare!(
                "shm_rendezvous_sent",
                "shm rendezvous sent",
                self.rendezvous[Route::Shm as usize]
            ),
            declare!("tcp_eager_sent", "tcp eager sent", self.eager[Route::Tcp as usize]),
            declare!(
                "tcp_rendezvous_sent",
                "tcp rendezvous sent",
                self.rendezvous[Route::Tcp as usize]
            ),
            declare!("verbs_eager_sent", "verbs eager sent", self.eager[Route::Verbs as usize]),
            declare!(
                "verbs_rendezvous_sent",
                "verbs rendezvous sent",
                self.rendezvous[Route::Verbs as usize]
            ),
            declare!(
                "libfabric_eager_sent",
                "libfabric eager sent",
                self.eager[Route::Libfabric as usize]
            ),
            declare!(
                "libfabric_rendezvous_sent",
                "libfabric rendezvous sent",
                self.rendezvous[Route::Libfabric as usize]
            ),
            declare!(
                "other_jobs_eager_sent",
                "other jobs eager sent",
                self.eager[Route::InterJob as usize]
            ),
            declare!(
                "other_jobs_rendezvous_sent",
                "other jobs rendezvous sent",
                self.rendezvous[Route::InterJob as usize]
            ),
            declare!("shm_single_copy_received", "shm single-copy received", self.single_copy),
        ]
    }
}

pub struct NamedTrafficCounter {
    /// The names of its two `MPI_T` performance variables, on which tools depend.
    pub messages_name: &'static str,
    pub bytes_name: &'static str,
    /// Its text in the output of `FERRY_STATS`.
    pub label: &'static str,
    pub value: TrafficCounter,
}
