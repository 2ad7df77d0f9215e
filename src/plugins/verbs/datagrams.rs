//! An unreliable-datagram queue pair, by which peers that have no connection reach each other.

use crate::port::Port;
use crate::queues::{self, CompletionQueue, to_ibv_sge, transition_queue_pair};
use crate::{Errno, check_pointer, check_status, last_errno};
use ferry_verbs_interface::{Address, Datagram, QueueConfig, ScatterGatherEntry};
use rdma_sys::*;
use std::collections::HashMap;
use std::mem::zeroed;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Each received datagram follows space for a global route header, even if it has none.
const GRH_BYTES: usize = 40;
const SLOT_BYTES: usize = 128;
const _: () = assert!(GRH_BYTES + size_of::<Datagram>() <= SLOT_BYTES);
/// A UD send needs no ACK, so it takes this long only on an adapter that has stopped.
const SEND_TIMEOUT: Duration = Duration::from_secs(1);
/// The ranks of a node share the adapter's address handles, of which some have only 65,535.
const MAX_ADDRESS_HANDLES: usize = 128;

/// Sends complete in order, so they use the first `send_depth` slots as a ring.
#[derive(Default)]
struct SendQueue {
    posted_count: usize,
    completed_count: usize,
    /// By GID and LID. On RoCE, creating one needs a system call and a neighbour lookup.
    address_handles: HashMap<([u8; 16], u16), *mut ibv_ah>,
}

pub struct UdQueuePair {
    pub receive_cq: CompletionQueue,
    send_cq: *mut ibv_cq,
    queue_pair: *mut ibv_qp,
    slots_address: usize,
    local_key: u32,
    queue_key: u32,
    send_depth: usize,
    sends: Mutex<SendQueue>,
    has_failed: AtomicBool,
}

impl UdQueuePair {
    pub fn new(port: &Port, config: &QueueConfig) -> Result<Self, Errno> {
        use ibv_qp_attr_mask as Mask;
        // Keys with the top bit set are privileged.
        let queue_key = config.job_key & 0x7FFF_FFFF;
        let (send_depth, receive_depth) =
            (config.datagram_send_depth, config.datagram_receive_depth);
        let slot_count = (send_depth + receive_depth) as usize;
        let receive_cq = CompletionQueue::new(port, receive_depth)?;
        let mapping_bytes = SLOT_BYTES * slot_count;
        let slots = map_slots(mapping_bytes)?;
        let region =
            port.register(slots, mapping_bytes, ibv_access_flags::IBV_ACCESS_LOCAL_WRITE)?;
        // SAFETY: the port is open, zeros are valid attributes, and each result is checked.
        let (send_cq, pair, mut attributes) = unsafe {
            let send_cq = check_pointer(|| {
                ibv_create_cq(port.context, send_depth as i32, null_mut(), null_mut(), 0)
            })?;
            let cap = ibv_qp_cap {
                max_send_wr: send_depth,
                max_recv_wr: receive_depth,
                max_send_sge: 1,
                max_recv_sge: 1,
                max_inline_data: 0,
            };
            let mut init_attributes = ibv_qp_init_attr {
                send_cq,
                recv_cq: receive_cq.queue,
                cap,
                qp_type: ibv_qp_type::IBV_QPT_UD,
                sq_sig_all: 1,
                ..zeroed()
            };
            let attributes = ibv_qp_attr {
                port_num: port.number,
                pkey_index: config.partition_key_index,
                qkey: queue_key,
                ..zeroed()
            };
            (
                send_cq,
                check_pointer(|| ibv_create_qp(port.domain, &mut init_attributes))?,
                attributes,
            )
        };
        let this = Self {
            receive_cq,
            send_cq,
            queue_pair: pair,
            slots_address: slots,
            local_key: region.local_key,
            queue_key,
            send_depth: send_depth as usize,
            sends: Mutex::default(),
            has_failed: AtomicBool::new(false),
        };
        let initial = Mask::IBV_QP_PKEY_INDEX | Mask::IBV_QP_PORT | Mask::IBV_QP_QKEY;
        transition_queue_pair(pair, &mut attributes, ibv_qp_state::IBV_QPS_INIT, initial)?;
        (this.send_depth..slot_count).try_for_each(|slot| this.post_receive(slot))?;
        transition_queue_pair(
            pair,
            &mut attributes,
            ibv_qp_state::IBV_QPS_RTR,
            Mask::IBV_QP_STATE,
        )?;
        transition_queue_pair(
            pair,
            &mut attributes,
            ibv_qp_state::IBV_QPS_RTS,
            Mask::IBV_QP_SQ_PSN,
        )?;
        Ok(this)
    }

    pub fn number(&self) -> u32 {
        // SAFETY: the queue pair lives as long as the device.
        unsafe { (*self.queue_pair).qp_num }
    }

    pub fn send(&self, port: &Port, to: &Address, datagram: &Datagram) -> Result<(), Errno> {
        let mut sends = self.lock_sends();
        let handle = self.get_address_handle(&mut sends, port, to)?;
        self.wait_for_sends(&mut sends, self.send_depth - 1)?;
        let slot = sends.posted_count % self.send_depth;
        let mut span = to_ibv_sge(self.get_slot(slot, size_of::<Datagram>()));
        // SAFETY: the slot's previous send has completed, and zeros are a valid request.
        unsafe {
            (span.addr as *mut Datagram).write(*datagram);
            let opcode = ibv_wr_opcode::IBV_WR_SEND;
            let mut request = ibv_send_wr { sg_list: &mut span, num_sge: 1, opcode, ..zeroed() };
            request.wr.ud =
                ud_t { ah: handle, remote_qpn: to.ud_queue_pair, remote_qkey: self.queue_key };
            check_status(ibv_post_send(self.queue_pair, &mut request, &mut null_mut()))?;
        }
        sends.posted_count += 1;
        Ok(())
    }

    pub fn flush(&self) {
        // After a timeout, the peers' own timeouts apply.
        let _ = self.wait_for_sends(&mut self.lock_sends(), 0);
    }

    /// Whether a completion has failed, which stops the queue pair.
    pub fn take_failure(&self) -> bool {
        self.poll_sends(&mut self.lock_sends());
        self.has_failed.swap(false, Relaxed)
    }

    fn lock_sends(&self) -> MutexGuard<'_, SendQueue> {
        self.sends.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns how many sends are still outstanding.
    fn poll_sends(&self, sends: &mut SendQueue) -> usize {
        // SAFETY: zeros are a valid completion, and the queue lives as long as the device.
        unsafe {
            let mut completion: ibv_wc = zeroed();
            while sends.completed_count < sends.posted_count
                && ibv_poll_cq(self.send_cq, 1, &mut completion) == 1
            {
                sends.completed_count += 1;
                let is_failed = completion.status != ibv_wc_status::IBV_WC_SUCCESS;
                self.has_failed.fetch_or(is_failed, Relaxed);
            }
        }
        sends.posted_count - sends.completed_count
    }

    fn wait_for_sends(&self, sends: &mut SendQueue, max_outstanding: usize) -> Result<(), Errno> {
        let start = Instant::now();
        while self.poll_sends(sends) > max_outstanding {
            if start.elapsed() >= SEND_TIMEOUT {
                return Err(libc::ETIMEDOUT);
            }
            std::thread::yield_now();
        }
        Ok(())
    }

    fn get_address_handle(
        &self,
        sends: &mut SendQueue,
        port: &Port,
        to: &Address,
    ) -> Result<*mut ibv_ah, Errno> {
        if let Some(&handle) = sends.address_handles.get(&(to.gid, to.lid)) {
            return Ok(handle);
        }
        if sends.address_handles.len() == MAX_ADDRESS_HANDLES {
            self.wait_for_sends(sends, 0)?;
            for (_, handle) in sends.address_handles.drain() {
                // SAFETY: each send has completed, so no request refers to the handle.
                unsafe { ibv_destroy_ah(handle) };
            }
        }
        let mut attributes = port.make_address_vector(to);
        // SAFETY: the domain is allocated.
        let handle = check_pointer(|| unsafe { ibv_create_ah(port.domain, &mut attributes) })?;
        sends.address_handles.insert((to.gid, to.lid), handle);
        Ok(handle)
    }

    pub fn receive(&self) -> Option<Datagram> {
        self.poll().or_else(|| {
            self.receive_cq.arm();
            self.poll()
        })
    }

    fn poll(&self) -> Option<Datagram> {
        // SAFETY: zeros are a valid completion, and the adapter is done with a completed slot.
        unsafe {
            let mut completion: ibv_wc = zeroed();
            if ibv_poll_cq(self.receive_cq.queue, 1, &mut completion) != 1 {
                return None;
            }
            if completion.status != ibv_wc_status::IBV_WC_SUCCESS {
                self.has_failed.store(true, Relaxed);
                return None;
            }
            let slot = completion.wr_id as usize;
            let datagram =
                ((self.slots_address + slot * SLOT_BYTES + GRH_BYTES) as *const Datagram).read();
            self.post_receive(slot).ok().map(|()| datagram)
        }
    }

    fn post_receive(&self, slot: usize) -> Result<(), Errno> {
        let destination = self.get_slot(slot, SLOT_BYTES);
        // SAFETY: the slot is registered, and is not read again until its completion.
        unsafe { queues::post_receive(self.queue_pair, slot as u64, destination) }
    }

    fn get_slot(&self, slot: usize, len: usize) -> ScatterGatherEntry {
        let address = (self.slots_address + slot * SLOT_BYTES) as u64;
        ScatterGatherEntry { address, len: len as u32, key: self.local_key }
    }
}

/// Maps pages that are exempt from copy-on-write after a `fork`.
fn map_slots(len: usize) -> Result<usize, Errno> {
    let (access, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the mapping is new.
    unsafe {
        let slots = libc::mmap(null_mut(), len, access, flags, -1, 0);
        if slots == libc::MAP_FAILED || libc::madvise(slots, len, libc::MADV_DONTFORK) != 0 {
            return Err(last_errno());
        }
        Ok(slots as usize)
    }
}
