//! Thin safe wrappers over Linux.

pub mod affinity;
pub mod biased_lock;
pub mod cpu_cache;
pub mod cpu_topology;
pub mod libfabric;
pub mod libpmix;
pub mod packet_socket;
pub mod process;

pub mod c_string;
pub mod call_site;
pub mod crash;
pub mod cross_memory_attach;
pub mod doorbell;
pub mod epoll_thread;
mod fatal;
pub mod file;
pub mod float_mode;
pub mod free_memory;
pub mod heap;
pub mod helper_thread;
pub mod load_watch;
pub mod lustre;
pub mod mapping;
pub mod memlock;
pub mod memory_bounds;
pub mod optimizer;
pub mod poller;
pub mod primitives;
pub mod progress_signal;
pub mod recorded_site;
pub mod shared_file;
pub mod shared_object;
#[cfg(target_arch = "x86_64")]
pub mod simd;
pub mod standard_streams;
pub mod tcp_socket;
#[cfg(test)]
mod tests;
pub mod userfault;
pub mod wake_timer;
pub mod wide_float;

pub use fatal::{Fatal, fatal};
