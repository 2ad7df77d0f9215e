//! The MPIR Process Acquisition Interface, through which parallel debuggers find the ranks.
//!
//! A debugger reads and writes these symbols in `mpirun`'s memory. The agents hold the ranks in
//! `MPI_Init` until it resumes `mpirun`, so the ranks have no `MPIR_debug_gate`.

use crate::link::StartedProgram;
use ferry_bootstrap::layout::Layout;
use std::ffi::{CString, c_char, c_int};
use std::hint::black_box;
use std::os::unix::ffi::OsStringExt;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicI32, AtomicPtr, Ordering::SeqCst};

const DEBUG_STATE_SPAWNED: c_int = 1;

/// `MPIR_PROCDESC`.
#[repr(C)]
#[derive(Clone)]
struct ProcessDescriptor {
    host_name: *const c_char,
    executable_name: *const c_char,
    pid: c_int,
}

macro_rules! export_variables {
    ($($name:ident: $type:ty = $value:expr;)+) => {$(
        #[used]
        #[unsafe(no_mangle)]
        static $name: $type = <$type>::new($value);
    )+};
}

export_variables! {
    MPIR_being_debugged: AtomicI32 = 0;
    MPIR_debug_state: AtomicI32 = 0;
    MPIR_proctable: AtomicPtr<ProcessDescriptor> = null_mut();
    MPIR_proctable_size: AtomicI32 = 0;
    // Only the presence of these matters: `mpirun` is no rank, and ranks run without being attached.
    MPIR_i_am_starter: AtomicI32 = 1;
    MPIR_partial_attach_ok: AtomicI32 = 1;
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn MPIR_Breakpoint() {
    // A body of its own keeps it from being removed, or merged with another function.
    black_box(&MPIR_debug_state);
}

pub fn is_debugger_attached() -> bool {
    MPIR_being_debugged.load(SeqCst) != 0
}

/// Collects the ranks' processes. It is always published, since a debugger may attach later.
#[derive(Default)]
pub struct ProcessTable {
    /// By rank.
    descriptors: Vec<ProcessDescriptor>,
    started_count: usize,
}

impl ProcessTable {
    /// Records the `programs` of one node. Returns whether that has completed the table.
    pub fn add_node(&mut self, layout: &Layout, programs: Vec<StartedProgram>) -> bool {
        let leak = |text| CString::new::<Vec<u8>>(text).unwrap_or_default().into_raw().cast_const();
        let unknown = ProcessDescriptor { host_name: null(), executable_name: null(), pid: 0 };
        self.descriptors.resize(layout.size() as usize, unknown);
        for StartedProgram { executable, processes } in programs {
            let host_name = leak(layout.host_of(processes[0].0).into());
            let executable_name = leak(executable.into_vec());
            self.started_count += processes.len();
            for (rank, pid) in processes {
                self.descriptors[rank as usize] =
                    ProcessDescriptor { host_name, executable_name, pid };
            }
        }
        if self.started_count != self.descriptors.len() {
            return false;
        }
        MPIR_proctable.store(std::mem::take(&mut self.descriptors).leak().as_mut_ptr(), SeqCst);
        MPIR_proctable_size.store(layout.size() as c_int, SeqCst);
        MPIR_debug_state.store(DEBUG_STATE_SPAWNED, SeqCst);
        MPIR_Breakpoint();
        true
    }
}
