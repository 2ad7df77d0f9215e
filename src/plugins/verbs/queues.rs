//! Reliable connections, and the receive and completion queues that they share.

use crate::port::Port;
use crate::{Errno, check_pointer, check_status, set_nonblocking};
use ferry_verbs_interface::*;
use rdma_sys::*;
use std::mem::{MaybeUninit, zeroed};
use std::ptr::null_mut;

/// 4.096 µs times two to this power: about a second for each of the eight tries.
const ACK_TIMEOUT: u8 = 18;
const RETRY_COUNT: u8 = 7;
/// Seven means no limit. A peer that replies RNR (receiver not ready) is alive, and only busy.
const RNR_RETRY_COUNT: u8 = 7;
/// The code for 0.64 ms.
const MIN_RNR_TIMER: u8 = 12;
/// RoCE looks the peer's MAC address up while connecting, which can time out on a busy network.
const MAX_RESOLVE_ATTEMPTS: usize = 5;

/// A completion queue that can wake a sleeper.
pub struct CompletionQueue {
    pub queue: *mut ibv_cq,
    channel: *mut ibv_comp_channel,
}

impl CompletionQueue {
    pub fn new(port: &Port, entries: u32) -> Result<Self, Errno> {
        // SAFETY: the context is open, and each result is checked before it is used.
        unsafe {
            let channel = check_pointer(|| ibv_create_comp_channel(port.context))?;
            set_nonblocking((*channel).fd)?;
            let queue = check_pointer(|| {
                ibv_create_cq(port.context, entries as i32, null_mut(), channel, 0)
            })?;
            Ok(Self { queue, channel })
        }
    }

    pub fn arm(&self) {
        let (mut queue, mut context) = (null_mut(), null_mut());
        // SAFETY: the queue and its channel live as long as the device.
        unsafe {
            while ibv_get_cq_event(self.channel, &mut queue, &mut context) == 0 {
                ibv_ack_cq_events(queue, 1);
            }
            ibv_req_notify_cq(self.queue, 0);
        }
    }

    pub fn descriptor(&self) -> i32 {
        // SAFETY: the channel lives as long as the device.
        unsafe { (*self.channel).fd }
    }
}

pub struct Queues {
    pub completions: CompletionQueue,
    /// Null if each queue pair has its own receive queue.
    shared_receive_queue: *mut ibv_srq,
    partition_key_index: u16,
}

impl Queues {
    pub fn new(port: &Port, config: &QueueConfig) -> Result<Self, Errno> {
        let completions = CompletionQueue::new(port, config.completion_depth)?;
        let attr = ibv_srq_attr { max_wr: config.shared_receive_depth, max_sge: 1, srq_limit: 0 };
        let mut init_attributes = ibv_srq_init_attr { srq_context: null_mut(), attr };
        let shared_receive_queue = match config.shared_receive_depth {
            0 => null_mut(),
            // SAFETY: the domain is allocated.
            _ => check_pointer(|| unsafe { ibv_create_srq(port.domain, &mut init_attributes) })?,
        };
        let partition_key_index = config.partition_key_index;
        Ok(Self { completions, shared_receive_queue, partition_key_index })
    }

    /// The result is in the state `INIT`, in which it accepts receive requests.
    pub fn create_queue_pair(
        &self,
        port: &Port,
        config: QueuePairConfig,
    ) -> Result<QueuePair, Errno> {
        use ibv_qp_attr_mask as Mask;
        // SAFETY: zeros are valid attributes, and the queues live as long as the device.
        unsafe {
            let mut init_attributes = ibv_qp_init_attr {
                send_cq: self.completions.queue,
                recv_cq: self.completions.queue,
                srq: self.shared_receive_queue,
                cap: ibv_qp_cap {
                    max_send_wr: config.send_depth,
                    max_recv_wr: config.receive_depth,
                    max_send_sge: 1,
                    max_recv_sge: config.receive_depth.min(1),
                    max_inline_data: config.inline_bytes,
                },
                qp_type: ibv_qp_type::IBV_QPT_RC,
                ..zeroed()
            };
            let pair = check_pointer(|| ibv_create_qp(port.domain, &mut init_attributes))?;
            let mut attributes = ibv_qp_attr {
                port_num: port.number,
                pkey_index: self.partition_key_index,
                qp_access_flags: port.get_remote_access().0,
                ..zeroed()
            };
            let mask = Mask::IBV_QP_PKEY_INDEX | Mask::IBV_QP_PORT | Mask::IBV_QP_ACCESS_FLAGS;
            transition_queue_pair(pair, &mut attributes, ibv_qp_state::IBV_QPS_INIT, mask)
                .inspect_err(|_| _ = ibv_destroy_qp(pair))?;
            let max_inline_bytes = init_attributes.cap.max_inline_data.min(MAX_INLINE_BYTES as u32);
            Ok(QueuePair { handle: pair as usize, number: (*pair).qp_num, max_inline_bytes })
        }
    }

    /// # Safety
    /// As for `Device::post_receive`.
    pub unsafe fn post_receive(
        &self,
        id: u64,
        destination: ScatterGatherEntry,
    ) -> Result<(), Errno> {
        let mut span = to_ibv_sge(destination);
        let mut work = ibv_recv_wr { wr_id: id, next: null_mut(), sg_list: &mut span, num_sge: 1 };
        // SAFETY: the request is copied before this returns, and the adapter checks its key.
        check_status(unsafe {
            ibv_post_srq_recv(self.shared_receive_queue, &mut work, &mut null_mut())
        })
    }

    pub fn poll(&self, batch: &mut CompletionBatch) -> Result<usize, Errno> {
        const MAX_COMPLETIONS: usize = size_of::<CompletionBatch>() / size_of::<Completion>();
        let mut polled = [const { MaybeUninit::<ibv_wc>::uninit() }; MAX_COMPLETIONS];
        // SAFETY: the array holds that many completions.
        let count = unsafe {
            ibv_poll_cq(self.completions.queue, MAX_COMPLETIONS as i32, polled.as_mut_ptr().cast())
        };
        let count = usize::try_from(count).map_err(|_| libc::EIO)?;
        for (polled, completion) in polled[..count].iter().zip(batch) {
            // SAFETY: the poll filled this one.
            completion.write(unsafe { convert_completion(polled.as_ptr()) });
        }
        Ok(count)
    }
}

/// # Safety
/// As for `Device::connect`.
pub unsafe fn connect(
    port: &Port,
    pair: QueuePair,
    peer: &Address,
    peer_number: u32,
    initial_psn: u32,
) -> Result<(), Errno> {
    use ibv_qp_attr_mask as Mask;
    let reads = port.address.max_outstanding_reads.min(peer.max_outstanding_reads);
    let mut attributes = ibv_qp_attr {
        ah_attr: port.make_address_vector(peer),
        path_mtu: port.address.mtu.min(peer.mtu).into(),
        dest_qp_num: peer_number,
        rq_psn: initial_psn,
        sq_psn: initial_psn,
        max_dest_rd_atomic: reads,
        max_rd_atomic: reads,
        min_rnr_timer: MIN_RNR_TIMER,
        timeout: ACK_TIMEOUT,
        retry_cnt: RETRY_COUNT,
        rnr_retry: RNR_RETRY_COUNT,
        // SAFETY: zeros are valid attributes.
        ..unsafe { zeroed() }
    };
    let mut enter =
        |state, mask| transition_queue_pair(pair.handle as _, &mut attributes, state, mask);
    let receiving = Mask::IBV_QP_AV
        | Mask::IBV_QP_PATH_MTU
        | Mask::IBV_QP_DEST_QPN
        | Mask::IBV_QP_RQ_PSN
        | Mask::IBV_QP_MAX_DEST_RD_ATOMIC
        | Mask::IBV_QP_MIN_RNR_TIMER;
    (0..MAX_RESOLVE_ATTEMPTS)
        .map(|_| enter(ibv_qp_state::IBV_QPS_RTR, receiving))
        .find(|result| *result != Err(libc::ETIMEDOUT))
        .unwrap_or(Err(libc::ETIMEDOUT))?;
    let sending = Mask::IBV_QP_SQ_PSN
        | Mask::IBV_QP_MAX_QP_RD_ATOMIC
        | Mask::IBV_QP_RETRY_CNT
        | Mask::IBV_QP_RNR_RETRY
        | Mask::IBV_QP_TIMEOUT;
    enter(ibv_qp_state::IBV_QPS_RTS, sending)
}

/// # Safety
/// As for `Device::post_queue_pair_receive`.
pub unsafe fn post_receive(
    pair: *mut ibv_qp,
    id: u64,
    destination: ScatterGatherEntry,
) -> Result<(), Errno> {
    let mut span = to_ibv_sge(destination);
    let mut work = ibv_recv_wr { wr_id: id, next: null_mut(), sg_list: &mut span, num_sge: 1 };
    // SAFETY: the request is copied before this returns, and the adapter checks its key.
    check_status(unsafe { ibv_post_recv(pair, &mut work, &mut null_mut()) })
}

/// Reads only the fields that are defined: of a failure, those are the identifiers and the codes.
///
/// # Safety
/// `polled` points to a work completion that `ibv_poll_cq` has filled.
unsafe fn convert_completion(polled: *const ibv_wc) -> Completion {
    // SAFETY: the caller passes a completion that a poll filled.
    unsafe {
        let outcome = match (*polled).status {
            ibv_wc_status::IBV_WC_SUCCESS => match (*polled).opcode {
                ibv_wc_opcode::IBV_WC_RECV => {
                    CompletionStatus::Received { len: (*polled).byte_len }
                }
                ibv_wc_opcode::IBV_WC_RECV_RDMA_WITH_IMM => CompletionStatus::ReceivedImmediate(
                    u32::from_be((*polled).imm_data_invalidated_rkey_union.imm_data),
                ),
                _ => CompletionStatus::SendCompleted,
            },
            status => CompletionStatus::Failed {
                description: ibv_wc_status_str(status),
                vendor_code: (*polled).vendor_err,
            },
        };
        Completion { id: (*polled).wr_id, queue_pair: (*polled).qp_num, status: outcome }
    }
}

pub fn transition_queue_pair(
    pair: *mut ibv_qp,
    attributes: &mut ibv_qp_attr,
    state: ibv_qp_state::Type,
    mask: ibv_qp_attr_mask,
) -> Result<(), Errno> {
    attributes.qp_state = state;
    // SAFETY: the callers pass queue pairs that have not been destroyed.
    check_status(unsafe {
        ibv_modify_qp(pair, attributes, (mask | ibv_qp_attr_mask::IBV_QP_STATE).0 as i32)
    })
}

pub fn to_ibv_sge(span: ScatterGatherEntry) -> ibv_sge {
    ibv_sge { addr: span.address, length: span.len, lkey: span.key }
}

/// # Safety
/// As for `Device::post`.
pub unsafe fn post_send(pair: QueuePair, work: &WorkRequest) -> Result<(), Errno> {
    use ibv_wr_opcode::*;
    let (opcode, remote, immediate) = match work.operation {
        Operation::SendInline | Operation::Send | Operation::SendEmpty => {
            (IBV_WR_SEND, ScatterGatherEntry::default(), 0)
        }
        Operation::Write(remote) | Operation::WriteInline(remote) => (IBV_WR_RDMA_WRITE, remote, 0),
        Operation::WriteWithImmediate(remote, immediate) => {
            (IBV_WR_RDMA_WRITE_WITH_IMM, remote, immediate)
        }
        Operation::Read(remote) => (IBV_WR_RDMA_READ, remote, 0),
        Operation::FetchAdd(remote, _) => (IBV_WR_ATOMIC_FETCH_AND_ADD, remote, 0),
        Operation::CompareAndSwap { remote, .. } => (IBV_WR_ATOMIC_CMP_AND_SWP, remote, 0),
    };
    let flag = |is_set: bool, flag: ibv_send_flags| if is_set { flag.0 } else { 0 };
    let mut local = to_ibv_sge(work.local);
    // SAFETY: zeros are a valid request. It is copied before this returns, with any inline data.
    unsafe {
        let mut request = ibv_send_wr {
            wr_id: work.id,
            sg_list: &mut local,
            // Some adapters read an entry of length zero as 2 GB.
            num_sge: (!matches!(work.operation, Operation::SendEmpty)).into(),
            opcode,
            send_flags: flag(work.is_signaled, ibv_send_flags::IBV_SEND_SIGNALED)
                | flag(
                    matches!(work.operation, Operation::SendInline | Operation::WriteInline(_)),
                    ibv_send_flags::IBV_SEND_INLINE,
                ),
            ..zeroed()
        };
        request.imm_data_invalidated_rkey_union.imm_data = immediate.to_be();
        let (remote_addr, rkey) = (remote.address, remote.key);
        match work.operation {
            Operation::FetchAdd(_, compare_add) => {
                request.wr.atomic = atomic_t { remote_addr, compare_add, swap: 0, rkey }
            }
            Operation::CompareAndSwap { expected: compare_add, desired: swap, .. } => {
                request.wr.atomic = atomic_t { remote_addr, compare_add, swap, rkey }
            }
            _ => request.wr.rdma = rdma_t { remote_addr, rkey },
        }
        check_status(ibv_post_send(pair.handle as _, &mut request, &mut null_mut()))
    }
}
