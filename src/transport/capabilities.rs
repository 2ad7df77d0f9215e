//! What a transport declares about itself. The protocol layer selects its algorithms from this.

use crate::Route;
use std::ops::Range;

#[derive(Clone, Debug)]
pub struct Capabilities {
    pub route: Route,
    /// The maximum size of a message that is sent without waiting for its match.
    pub eager_limit: usize,
    /// The maximum payload of a packet. Like all fragment sizes it is a multiple of 4 kB, which
    /// `Sink::can_reduce` relies on.
    pub max_fragment_bytes: usize,
    /// Smaller fragments, which let the receiver's copy overlap with the sender's.
    pub pipelined_fragments: Option<FragmentRule>,
    /// Takes precedence over `pipelined_fragments` for data that has to be packed.
    pub packed_fragments: Option<FragmentRule>,
    /// The lengths of the rendezvous messages whose data is worth sending before their CTS.
    pub speculative_lengths: Range<usize>,
    /// The minimum length at which [`crate::RemoteAccess::get`] is faster than fragments.
    pub min_single_copy_bytes: usize,
    /// Whether a long message can be sent completely after its CTS, with no progress at the peer.
    pub buffers_long_messages: bool,
    /// Whether [`crate::Transport::send_deferrable`] can be faster than `send`.
    pub defers_sends: bool,
    /// Whether the peer can map this process's node memory.
    pub shares_memory: bool,
}

/// Messages of up to `max_message_bytes` are sent in fragments of `fragment_bytes`.
#[derive(Clone, Copy, Debug)]
pub struct FragmentRule {
    pub max_message_bytes: usize,
    pub fragment_bytes: usize,
}

impl Capabilities {
    /// A transport with one fragment size and no optional feature.
    pub fn new(route: Route, eager_limit: usize, max_fragment_bytes: usize) -> Self {
        Self {
            route,
            eager_limit,
            max_fragment_bytes,
            pipelined_fragments: None,
            packed_fragments: None,
            speculative_lengths: 0..0,
            min_single_copy_bytes: usize::MAX,
            buffers_long_messages: false,
            defers_sends: false,
            shares_memory: false,
        }
    }

    /// For the messages that a process sends to itself, which use no transport.
    pub(crate) fn for_loopback(eager_limit: usize) -> Self {
        Self { shares_memory: true, ..Self::new(Route::Loopback, eager_limit, usize::MAX) }
    }

    /// The size of the fragments in which to send a message of `len` bytes.
    #[inline(always)]
    pub fn get_fragment_size(&self, len: usize, is_packed: bool) -> usize {
        match (self.packed_fragments, self.pipelined_fragments) {
            (Some(rule), _) if is_packed && len <= rule.max_message_bytes => rule.fragment_bytes,
            (_, Some(rule)) if len <= rule.max_message_bytes => rule.fragment_bytes,
            _ => self.max_fragment_bytes,
        }
    }
}
