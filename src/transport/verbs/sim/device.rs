//! One rank's verbs on the simulated fabric.

use super::state::{Adapter, FabricState, QueuePairState};
use ferry_verbs_interface::*;
use std::cell::{RefCell, RefMut};
use std::collections::VecDeque;
use std::rc::Rc;

#[derive(Clone)]
pub struct Endpoint {
    pub state: Rc<RefCell<FabricState>>,
    pub rank: usize,
}

impl Endpoint {
    pub fn adapter(&self) -> RefMut<'_, Adapter> {
        RefMut::map(self.state.borrow_mut(), |fabric| &mut fabric.adapters[self.rank])
    }

    fn get_queue_pair_count(&self) -> RefMut<'_, u32> {
        RefMut::map(self.state.borrow_mut(), |fabric| {
            fabric.get_queue_pair_count(self.rank / fabric.config.ranks_per_node)
        })
    }
}

fn get_queue_bytes(config: QueuePairConfig) -> usize {
    (config.send_depth * 512 + config.receive_depth * 64) as usize
}

// SAFETY: `poll` initializes the entries that it counts, and failure descriptions are static.
unsafe impl Device for Endpoint {
    fn get_limits(&self) -> DeviceLimits {
        self.state.borrow().config.profile.limits
    }

    fn query_partition_key(&self, index: u16) -> u16 {
        *self.state.borrow().config.profile.partition_keys.get(usize::from(index)).unwrap_or(&0)
    }

    fn start(&self, config: &QueueConfig) -> FfiResult<Address> {
        let limits = self.get_limits();
        assert!(config.completion_depth <= limits.max_completion_queue_depth);
        assert!(limits.has_shared_receive_queue || config.shared_receive_depth == 0);
        let partition_key = self.query_partition_key(config.partition_key_index);
        let mut adapter = self.adapter();
        adapter.partition_key = partition_key;
        adapter.max_receives = config.shared_receive_depth as usize;
        adapter.max_completions = config.completion_depth as usize;
        adapter.max_datagrams = config.datagram_receive_depth as usize;
        let bytes = (24 << 10)
            + (adapter.max_completions + 1).next_power_of_two() * 64
            + adapter.max_datagrams * 256;
        drop(adapter);
        assert!(self.state.borrow_mut().charge_memlock(self.rank, bytes));
        *self.get_queue_pair_count() += 1;
        FfiResult::Ok(Address { ud_queue_pair: self.rank as u32, ..Address::default() })
    }

    unsafe fn close(&self) {}

    unsafe fn register(
        &self,
        address: usize,
        len: usize,
        access: MemoryAccess,
    ) -> FfiResult<MemoryRegion> {
        let fabric = &mut *self.state.borrow_mut();
        if fabric.random.u8(..100) < fabric.adapters[self.rank].registration_failure_percent {
            return FfiResult::Err(if fabric.random.bool() { libc::EFAULT } else { libc::ENOMEM });
        }
        if !fabric.charge_memlock(self.rank, len) {
            return FfiResult::Err(libc::ENOMEM);
        }
        let regions = &mut fabric.adapters[self.rank].regions;
        let key = regions.vacant_key() as u32 | fabric.random.u32(..) << 16;
        let handle = regions.insert((address as u64..(address + len) as u64, access, key));
        FfiResult::Ok(MemoryRegion { handle, local_key: key, remote_key: key })
    }

    unsafe fn deregister(&self, region: MemoryRegion) {
        let (range, ..) = self.adapter().regions.remove(region.handle);
        self.adapter().pinned_bytes -= (range.end - range.start) as usize;
    }

    fn create_queue_pair(&self, config: QueuePairConfig) -> FfiResult<QueuePair> {
        let profile = self.state.borrow().config.profile;
        if config.inline_bytes > profile.max_inline_bytes
            && let Some(errno) = profile.inline_errno
        {
            return FfiResult::Err(errno);
        }
        let is_exhausted = *self.get_queue_pair_count() >= profile.limits.max_queue_pairs;
        if is_exhausted
            || !self.state.borrow_mut().charge_memlock(self.rank, get_queue_bytes(config))
        {
            return FfiResult::Err(libc::ENOMEM);
        }
        *self.get_queue_pair_count() += 1;
        let handle = self.adapter().queue_pairs.insert(QueuePairState {
            config,
            remote: None,
            queue: VecDeque::new(),
            receives: VecDeque::new(),
            used_slots: 0,
            unsignaled_count: 0,
            is_ack_lost: false,
        });
        let max_inline_bytes = config.inline_bytes.min(profile.max_inline_bytes);
        FfiResult::Ok(QueuePair { handle, number: handle as u32, max_inline_bytes })
    }

    unsafe fn destroy_queue_pair(&self, queue_pair: QueuePair) -> FfiResult<()> {
        *self.get_queue_pair_count() -= 1;
        let adapter = &mut *self.adapter();
        let state = adapter.queue_pairs.remove(queue_pair.handle);
        adapter.pinned_bytes -= get_queue_bytes(state.config);
        let mut completions = adapter.completions.iter();
        assert!(completions.all(|(it, _)| it.queue_pair != queue_pair.number), "a frame is lost");
        assert_eq!(state.used_slots, 0, "a work request is lost");
        FfiResult::Ok(())
    }

    unsafe fn connect(
        &self,
        queue_pair: QueuePair,
        peer: &Address,
        peer_number: u32,
        initial_psn: u32,
    ) -> FfiResult<()> {
        let remote = (peer.ud_queue_pair as usize, peer_number as usize, initial_psn);
        assert!(self.adapter().queue_pairs[queue_pair.handle].remote.replace(remote).is_none());
        FfiResult::Ok(())
    }

    unsafe fn post(&self, queue_pair: QueuePair, work: &WorkRequest) -> FfiResult<()> {
        let mut inline = Vec::new();
        if let Operation::SendInline | Operation::WriteInline(_) = work.operation {
            assert!(work.local.len <= queue_pair.max_inline_bytes);
            let (start, len) = (work.local.address as *const u8, work.local.len as usize);
            // SAFETY: the caller keeps inline data valid until this returns.
            inline.extend(unsafe { std::slice::from_raw_parts(start, len) });
        }
        let adapter = &mut *self.adapter();
        let pair = &mut adapter.queue_pairs[queue_pair.handle];
        pair.used_slots += 1;
        assert!(pair.used_slots <= pair.config.send_depth as usize, "the send queue overflowed");
        if pair.queue.is_empty() {
            adapter.busy_queue_pairs.push(queue_pair.handle);
        }
        pair.queue.push_back((*work, inline));
        FfiResult::Ok(())
    }

    unsafe fn post_receive(&self, id: u64, destination: ScatterGatherEntry) -> FfiResult<()> {
        let adapter = &mut *self.adapter();
        adapter.receives.push_back((id, destination));
        assert!(adapter.receives.len() <= adapter.max_receives, "the shared queue overflowed");
        FfiResult::Ok(())
    }

    unsafe fn post_queue_pair_receive(
        &self,
        queue_pair: QueuePair,
        id: u64,
        destination: ScatterGatherEntry,
    ) -> FfiResult<()> {
        let pair = &mut self.adapter().queue_pairs[queue_pair.handle];
        pair.receives.push_back((id, destination));
        assert!(pair.receives.len() <= pair.config.receive_depth as usize, "the queue overflowed");
        FfiResult::Ok(())
    }

    fn poll(&self, batch: &mut CompletionBatch) -> FfiResult<usize> {
        let adapter = &mut *self.adapter();
        let count = batch.len().min(adapter.completions.len());
        for (out, (completion, slot_count)) in
            batch.iter_mut().zip(adapter.completions.drain(..count))
        {
            adapter.queue_pairs[completion.queue_pair as usize].used_slots -= slot_count;
            out.write(completion);
        }
        FfiResult::Ok(count)
    }

    fn arm(&self) {}

    fn descriptor(&self) -> i32 {
        unreachable!("simulated ranks do not sleep")
    }

    fn send_datagram(&self, to: &Address, datagram: &Datagram) {
        let (fabric, peer) = (&mut *self.state.borrow_mut(), to.ud_queue_pair as usize);
        if fabric.is_lost() || !fabric.can_reach(self.rank, peer) {
            return;
        }
        for _ in 0..=usize::from(fabric.is_lost()) {
            let adapter = &mut fabric.adapters[peer];
            match adapter.datagrams.len() < adapter.max_datagrams {
                true => adapter.datagrams.push_back(*datagram),
                false => adapter.overrun_datagram_count += 1,
            }
        }
    }

    /// A simulated send completes at once.
    fn flush_datagrams(&self) {}

    fn receive_datagram(&self, datagram: &mut Datagram) -> bool {
        self.adapter().datagrams.pop_front().map(|arrived| *datagram = arrived).is_some()
    }

    fn datagram_descriptor(&self) -> i32 {
        unreachable!("simulated connection managers do not sleep")
    }

    fn poll_event(&self) -> DeviceEvent {
        self.adapter().events.pop_front().unwrap_or(DeviceEvent::None)
    }

    fn event_descriptor(&self) -> i32 {
        unreachable!("simulated connection managers do not sleep")
    }
}
