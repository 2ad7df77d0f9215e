//! Asynchronous events: the failures that no work completion reports.

use crate::port::Port;
use ferry_verbs_interface::DeviceEvent;
use rdma_sys::ibv_event_type::*;
use rdma_sys::*;
use std::mem::MaybeUninit;

const FATAL_EVENTS: [ibv_event_type; 6] = [
    IBV_EVENT_DEVICE_FATAL,
    IBV_EVENT_CQ_ERR,
    IBV_EVENT_SRQ_ERR,
    IBV_EVENT_QP_FATAL,
    IBV_EVENT_QP_REQ_ERR,
    IBV_EVENT_QP_ACCESS_ERR,
];

const PORT_EVENTS: [ibv_event_type; 5] = [
    IBV_EVENT_PORT_ACTIVE,
    IBV_EVENT_PORT_ERR,
    IBV_EVENT_LID_CHANGE,
    IBV_EVENT_PKEY_CHANGE,
    IBV_EVENT_GID_CHANGE,
];

/// Skips the events that need no action.
pub fn poll_event(port: &Port) -> DeviceEvent {
    // A newer library has event types that the Rust enum lacks, so no event is ever assumed valid.
    let mut event = MaybeUninit::<ibv_async_event>::zeroed();
    let event = event.as_mut_ptr();
    // SAFETY: the context is open, the event is writable, and any bits are valid integers.
    unsafe {
        while ibv_get_async_event(port.context, event) == 0 {
            let code = (&raw const (*event).event_type).cast::<u32>().read();
            let is_own_port = (*event).element.port_num == i32::from(port.number);
            ibv_ack_async_event(event);
            let has_code = |event_type: &ibv_event_type| *event_type as u32 == code;
            if let Some(event_type) = FATAL_EVENTS.into_iter().find(has_code) {
                return DeviceEvent::Fatal(ibv_event_type_str(event_type));
            }
            if is_own_port && let Some(event_type) = PORT_EVENTS.into_iter().find(has_code) {
                return DeviceEvent::PortChanged(ibv_event_type_str(event_type));
            }
        }
    }
    DeviceEvent::None
}
