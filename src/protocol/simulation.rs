//! Support for the simulations of higher layers.

use crate::{Engine, transfer};
use ferry_transport::Router;

impl<T: Router> Engine<T> {
    /// Completes every posted receive as if its message had arrived, and returns their sources.
    pub fn complete_posted_receives(&mut self) -> Vec<i32> {
        let posted = self.transfers.iter().filter(|it| it.state == transfer::State::Posted);
        let patterns: Vec<_> = posted.map(|it| it.envelope).collect();
        for &pattern in &patterns {
            let receive = self.posted.take_match(pattern).expect("the receive is posted");
            self.transfers[receive].len = self.transfers[receive].memory.capacity();
            self.transfers.complete(receive);
        }
        patterns.iter().map(|pattern| pattern.source).collect()
    }
}
