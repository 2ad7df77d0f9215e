//! Every setting, declared once. `ferry info` and `docs/settings.md` come from this declaration.

mod collectives;
mod declaration;
mod launcher;
mod network;
pub mod placement_variables;
mod quoted;
mod rdma;
mod transports;
mod value;
mod vendor;

pub use collectives::{ForcedAlgorithms, algorithms};
pub use declaration::{Declaration, Environment, InvalidSetting};
pub use launcher::{LauncherChoice, OptionalText};
pub use network::{Interfaces, Ports};
pub use quoted::quoted;
pub use rdma::{
    ConnectionLimit, LeavePinned, Mtu, OptionalByte, PartitionKey, PipelineDepth, PoolSize,
    RailCount, RdmaOperations, RdmaPorts, ServiceLevel,
};
pub use transports::{TransportKind, Transports};
pub use value::{AbiChoice, SingleCopy, Value, ValueKind};

pub use value::{InitialErrhandler, OnDeadlock};
pub use vendor::{OPEN_MPI_TRANSPORTS_VARIABLE, is_btl_list_bypassed};

use declaration::declare_settings;
use std::time::Duration;

pub const INITIAL_ERRHANDLER_VARIABLE: &str = "FERRY_INITIAL_ERRHANDLER";

// An entry reads `field: Type = "default", from ["VARIABLE", ...];`. The first variable is the
// setting's own name, and the first one that is set wins.
declare_settings! {
    /// The transports to use, the same on all ranks. Two ranks use the first that connects them, so
    /// `tcp` or `verbs` alone is used within a node too. Sending to self always works.
    /// `libfabric` needs an EFA, Slingshot or Omni-Path adapter, unless no other network follows it.
    transports: Transports = "shm,libfabric,verbs,tcp", from [
        "FERRY_TRANSPORTS",
        "OMPI_MCA_btl",
        "I_MPI_FABRICS",
    ];

    /// The largest message, in bytes of payload, that a rank sends to itself without waiting for
    /// the matching receive.
    self_eager_limit: usize = "1M", from [
        "FERRY_SELF_EAGER_LIMIT",
        "FERRY_EAGER_LIMIT",
        "OMPI_MCA_btl_self_eager_limit",
        "I_MPI_EAGER_THRESHOLD",
    ];

    /// The largest message, in bytes of payload, that a rank sends through shared memory without
    /// waiting for the matching receive. A high limit reserves nothing.
    shm_eager_limit: usize = "64k", from [
        "FERRY_SHM_EAGER_LIMIT",
        "FERRY_EAGER_LIMIT",
        "OMPI_MCA_btl_sm_eager_limit",
        "OMPI_MCA_btl_vader_eager_limit",
        "I_MPI_INTRANODE_EAGER_THRESHOLD",
        "I_MPI_EAGER_THRESHOLD",
    ];

    /// The largest message, in bytes of payload, that a rank sends over TCP without waiting for
    /// the matching receive.
    tcp_eager_limit: usize = "128k", from [
        "FERRY_TCP_EAGER_LIMIT",
        "FERRY_EAGER_LIMIT",
        "OMPI_MCA_btl_tcp_eager_limit",
        "I_MPI_EAGER_THRESHOLD",
    ];

    /// The interfaces on which a rank accepts TCP connections, in order of preference.
    tcp_interfaces: Interfaces = "all", from [
        "FERRY_TCP_INTERFACES",
        "OMPI_MCA_btl_tcp_if_include",
        "HYDRA_IFACE",
        "I_MPI_HYDRA_IFACE",
    ];

    /// The interfaces that TCP does not use.
    tcp_excluded_interfaces: Interfaces = "none", from [
        "FERRY_TCP_EXCLUDED_INTERFACES",
        "OMPI_MCA_btl_tcp_if_exclude",
    ];

    /// The TCP ports to listen on, for a firewall. Each rank of a host uses one.
    tcp_ports: Ports = "any", from [
        "FERRY_TCP_PORTS",
        "I_MPI_PORT_RANGE",
        "MPIR_CVAR_CH3_PORT_RANGE",
    ];

    /// The largest message, in bytes of payload, that a rank sends through libfabric without waiting
    /// for the matching receive.
    libfabric_eager_limit: usize = "64k", from [
        "FERRY_LIBFABRIC_EAGER_LIMIT",
        "FERRY_EAGER_LIMIT",
        "I_MPI_EAGER_THRESHOLD",
    ];

    /// Whether one-sided calls use libfabric's reads, writes and atomics instead of messages. By
    /// default, they do where an adapter executes them.
    libfabric_rma: Option<bool> = "auto", from ["FERRY_LIBFABRIC_RMA"];

    /// The largest message, in bytes of payload, that a rank sends over RDMA without waiting for
    /// the matching receive.
    verbs_eager_limit: usize = "16k", from [
        "FERRY_VERBS_EAGER_LIMIT",
        "FERRY_EAGER_LIMIT",
        "OMPI_MCA_btl_openib_eager_limit",
        "I_MPI_EAGER_THRESHOLD",
    ];

    /// The RDMA devices and ports to select from, instead of all active ones.
    verbs_device: RdmaPorts = "auto", from ["FERRY_VERBS_DEVICE", "OMPI_MCA_btl_openib_if_include"];

    /// The maximum number of RDMA connections that a rank keeps open. By default, its share of the
    /// adapter's queue pairs, and at most 2,048.
    verbs_max_connections: ConnectionLimit = "auto", from ["FERRY_VERBS_MAX_CONNECTIONS"];

    /// The maximum number of equal RDMA ports over which a rank stripes a large message.
    verbs_max_rails: RailCount = "4", from ["FERRY_VERBS_MAX_RAILS"];

    /// The InfiniBand partition key (P_Key). By default, the port's first with full membership.
    verbs_partition_key: PartitionKey = "auto", from ["FERRY_VERBS_PKEY"];

    /// The index in the port's GID table. By default, RoCE v2 on an IPv4 address is preferred.
    verbs_gid_index: OptionalByte = "auto", from ["FERRY_VERBS_GID_INDEX"];

    /// The traffic class of RDMA packets. By default, the one configured for the port, or else 106
    /// (DSCP 26) on RoCE v2 and 0 elsewhere.
    verbs_traffic_class: OptionalByte = "auto", from ["FERRY_VERBS_TRAFFIC_CLASS"];

    /// The service level of RDMA packets. By default, 0.
    verbs_service_level: ServiceLevel = "auto", from ["FERRY_VERBS_SERVICE_LEVEL"];

    /// The maximum path MTU of RDMA connections. By default, the lower of the two ports' active MTUs.
    verbs_mtu: Mtu = "auto", from ["FERRY_VERBS_MTU"];

    /// Whether memory is registered with PCIe relaxed ordering, where the adapter supports it.
    verbs_relaxed_ordering: bool = "1", from ["FERRY_VERBS_RELAXED_ORDERING"];

    /// The RDMA operations allowed for large messages. A write is preferred to a read, and sends
    /// are always allowed.
    verbs_operations: RdmaOperations = "send,write,read", from [
        "FERRY_VERBS_OPERATIONS",
        "OMPI_MCA_btl_openib_flags",
    ];

    /// The maximum size of a fragment that the RDMA pipeline registers and transfers. A small pool
    /// lowers it.
    verbs_piece_size: usize = "1M", from [
        "FERRY_VERBS_PIECE_SIZE",
        "OMPI_MCA_btl_openib_max_send_size",
    ];

    /// The maximum number of RDMA pipeline fragments in flight from one peer.
    verbs_pipeline_depth: PipelineDepth = "4", from [
        "FERRY_VERBS_PIPELINE_DEPTH",
        "OMPI_MCA_btl_openib_free_list_max",
    ];

    /// Whether memory stays registered for RDMA after its last operation, for the next one to use.
    leave_pinned: LeavePinned = "1", from ["FERRY_LEAVE_PINNED", "OMPI_MCA_mpi_leave_pinned"];

    /// The maximum bytes that a rank pins for sends. By default, a little under 3/8 of `ulimit -l`.
    memlock_send: PoolSize = "auto", from ["FERRY_MEMLOCK_SEND"];

    /// The maximum bytes that a rank pins for receives. By default, a little under 3/8 of `ulimit
    /// -l`.
    memlock_receive: PoolSize = "auto", from ["FERRY_MEMLOCK_RECV"];

    /// The bytes of unexpected eager messages that a rank accepts, divided equally among the other
    /// ranks: at least 256 kB for each, and never less than one message.
    eager_cap: usize = "64M", from ["FERRY_EAGER_CAP"];

    /// Whether large messages in shared memory are copied once, with `process_vm_readv`.
    shm_single_copy: SingleCopy = "auto", from ["FERRY_SHM_SINGLE_COPY"];

    /// Whether large messages within a node go from GPU to GPU by CUDA IPC. The receiver's cached
    /// mapping keeps a sender's buffer allocated for a while after `cudaFree`.
    cuda_ipc: bool = "1", from ["FERRY_CUDA_IPC"];

    /// The algorithms that replace Ferry's selection in collectives of three or more ranks, the same
    /// on all ranks. A call that the algorithm cannot serve uses the default one.
    collective_algorithms: ForcedAlgorithms = "auto", from ["FERRY_COLLECTIVE_ALGORITHMS"];

    /// Whether collective algorithms are selected as if a node had more ranks than CPUs, the same on
    /// all ranks. Spinning and yielding always follow the actual CPU count.
    oversubscribed: Option<bool> = "auto", from ["FERRY_OVERSUBSCRIBED"];

    /// Whether a waiting rank sleeps after at most 2 ms. With 0 it polls and yields until its wait
    /// ends, which saves the tens of microseconds of a wake-up, and keeps its core busy.
    idle_sleep: bool = "1", from ["FERRY_IDLE_SLEEP"];

    /// Whether a progress thread advances transfers while the application is outside MPI.
    background_progress: bool = "1", from ["FERRY_BACKGROUND_PROGRESS"];

    /// The action on a proven deadlock: report it and abort the job, or only report it. `off`
    /// disables detection, and with it deadlock buffering and reports of long waits.
    on_deadlock: OnDeadlock = "abort", from ["FERRY_DEADLOCK"];

    /// The duration after which a wait is reported, once per job, even without a proven deadlock. 0
    /// disables the report.
    long_wait: Duration = "600", from ["FERRY_LONG_WAIT"];

    /// The duration after which ranks that only poll, with no traffic, are reported as a suspected
    /// deadlock. 0 disables the report.
    polling_timeout: Duration = "30", from ["FERRY_POLLING_TIMEOUT"];

    /// The maximum bytes that a rank uses to buffer sends above the eager limit that would
    /// otherwise deadlock.
    rescue_cap: usize = "1G", from ["FERRY_RESCUE_CAP"];

    /// Whether every standard send waits for its receive, which exposes code that relies on
    /// buffering.
    strict_sends: bool = "0", from ["FERRY_STRICT_SENDS"];

    /// Whether a rank that crashes prints the signal and a backtrace. A signal handler of the
    /// application always takes precedence.
    backtrace: bool = "1", from ["FERRY_BACKTRACE"];

    /// The initial error handler of communicators, which also handles errors before `MPI_Init` and
    /// after `MPI_Finalize`. `mpirun -initial-errhandler` sets it.
    initial_errhandler: InitialErrhandler = "mpi_errors_are_fatal", from [
        "FERRY_INITIAL_ERRHANDLER",
    ];

    /// Print messages and bytes, by transport and protocol, at `MPI_Finalize`.
    stats: bool = "0", from ["FERRY_STATS"];

    /// Whether ranks check the application's use of MPI: see [check.md](check.md). `mpirun --check`
    /// sets it. It must be the same on all ranks.
    check: bool = "0", from ["FERRY_CHECK"];

    /// Whether ranks time their calls and report to `mpirun`. `mpirun --profile` sets it.
    profile: bool = "0", from ["FERRY_PROFILE"];

    /// The path of the host file that `mpirun` reads if it is given none. It takes precedence over a
    /// scheduler's allocation.
    host_file: OptionalText = "none", from [
        "FERRY_HOSTFILE",
        "PRTE_MCA_prte_default_hostfile",
        "OMPI_MCA_prte_default_hostfile",
        "OMPI_MCA_orte_default_hostfile",
        "I_MPI_HYDRA_HOST_FILE",
        "HYDRA_HOST_FILE",
    ];

    /// How `mpirun` starts ranks on other hosts. `auto` is `srun`, `blaunch` or `qrsh` in an allocation
    /// of Slurm, LSF or Grid Engine. `ssh` is always the remote shell. `fork` starts every host's
    /// ranks on this machine.
    launcher: LauncherChoice = "auto", from [
        "FERRY_LAUNCHER",
        "PRTE_MCA_plm",
        "OMPI_MCA_plm",
        "I_MPI_HYDRA_BOOTSTRAP",
        "HYDRA_LAUNCHER",
        "HYDRA_BOOTSTRAP",
    ];

    /// The remote shell, which `mpirun` runs as `FERRY_RSH HOST COMMAND`. If this is set, it
    /// replaces the scheduler's launcher.
    remote_shell: String = "ssh", from [
        "FERRY_RSH",
        "PRTE_MCA_plm_ssh_agent",
        "OMPI_MCA_plm_ssh_agent",
        "OMPI_MCA_plm_rsh_agent",
        "OMPI_MCA_orte_rsh_agent",
        "I_MPI_HYDRA_BOOTSTRAP_EXEC",
        "HYDRA_LAUNCHER_EXEC",
        "HYDRA_BOOTSTRAP_EXEC",
    ];

    /// More arguments for the remote shell, such as `-p 2222`.
    remote_shell_arguments: OptionalText = "none", from [
        "FERRY_RSH_ARGS",
        "PRTE_MCA_plm_ssh_args",
        "OMPI_MCA_plm_ssh_args",
        "OMPI_MCA_plm_rsh_args",
        "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS",
        "HYDRA_LAUNCHER_EXTRA_ARGS",
        "HYDRA_LAUNCH_EXTRA_ARGS",
    ];

    /// The timeout in seconds for a host to respond to the remote shell. It is six times as long
    /// with a scheduler's launcher, or with ssh's `ConnectionAttempts` option.
    launch_timeout: std::num::NonZeroU32 = "10", from ["FERRY_LAUNCH_TIMEOUT"];

    /// The maximum number of remote shells that one host starts. Further hosts are started from
    /// those.
    launch_fan_out: std::num::NonZeroU32 = "32", from ["FERRY_LAUNCH_FAN_OUT"];

    /// Whether one `srun` starts up to 96 nodes, which connect back over TCP, on a port of
    /// `FERRY_TCP_PORTS`. Otherwise each node has a Slurm step of its own, and no port is opened.
    slurm_shared_step: bool = "1", from ["FERRY_SLURM_SHARED_STEP"];

    /// The PMIx client library that `MPI_Init` loads under `srun --mpi=pmix`. Give its full path if
    /// the launcher's PMIx is outside the library search path.
    pmix_library: std::path::PathBuf = "libpmix.so.2", from ["FERRY_PMIX_LIBRARY"];

    /// The topology on which `mpirun` places ranks instead of each host's own, in hwloc's synthetic
    /// syntax, such as `package:2 core:4 pu:1`.
    topology: OptionalText = "none", from ["FERRY_TOPOLOGY"];

    /// The timeout of `MPI_Comm_connect` if it has no `timeout` hint. 0 means no timeout.
    connect_timeout: Duration = "900", from ["FERRY_CONNECT_TIMEOUT"];

    /// The directory in which `MPI_Publish_name` stores names. Jobs that look up each other's names
    /// need the same one.
    name_folder: std::path::PathBuf = "~/.cache/ferry/names", from ["FERRY_NAME_FOLDER"];

    /// The ABI of the library that `mpirun` and `ferry env` select, whichever one the application
    /// requests. The compiler wrappers also compile for it.
    abi: AbiChoice = "auto", from ["FERRY_ABI"];

    /// The compiler that `mpicc` runs.
    c_compiler: String = "cc", from ["FERRY_CC"];

    /// The compiler that `mpicxx` runs.
    cxx_compiler: String = "c++", from ["FERRY_CXX"];

    /// The compiler that `mpifort` runs. `auto` is the one that Ferry was built with, and any other
    /// must read that one's module files.
    fortran_compiler: String = "auto", from ["FERRY_FC"];
}

impl Settings {
    /// The variable that decides the setting `name`, and its text; `None` if the default applies.
    pub fn find_source<'a>(
        name: &str,
        environment: &'a Environment,
    ) -> Option<(&'static str, &'a str)> {
        DECLARATIONS.iter().find(|setting| setting.name() == name)?.find_source(environment)
    }

    /// Reads this process's environment. The error names the variable that has an invalid value.
    pub fn from_env() -> Result<Self, InvalidSetting> {
        Self::read(&Environment::from_process())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Result<Settings, InvalidSetting> {
        Settings::read(&variables.iter().copied().collect())
    }

    fn read_eager_limits(variables: &[(&str, &str)]) -> (usize, usize) {
        read(variables).map(|read| (read.self_eager_limit, read.shm_eager_limit)).unwrap()
    }

    #[test]
    fn defaults_meet_the_documented_minimums() {
        let (self_limit, shm_limit) = read_eager_limits(&[]);
        assert!(self_limit >= 128 << 10 && shm_limit >= 4 << 10);
        assert_eq!(read_eager_limits(&[("FERRY_EAGER_LIMIT", "")]), (self_limit, shm_limit));
    }

    #[test]
    fn specific_overrides_general_and_ferry_overrides_vendor() {
        let general = ("FERRY_EAGER_LIMIT", "1");
        let intel = ("I_MPI_EAGER_THRESHOLD", "3");
        assert_eq!(read_eager_limits(&[general, ("FERRY_SHM_EAGER_LIMIT", "2")]), (1, 2));
        assert_eq!(read_eager_limits(&[intel, ("I_MPI_INTRANODE_EAGER_THRESHOLD", "4")]), (3, 4));
        assert_eq!(read_eager_limits(&[intel, ("OMPI_MCA_btl_self_eager_limit", "5")]), (5, 3));
        assert_eq!(read_eager_limits(&[general, ("OMPI_MCA_btl_vader_eager_limit", "6")]), (1, 1));
    }

    #[test]
    fn invalid_value_is_reported_even_if_overridden() {
        let error = read(&[("FERRY_EAGER_LIMIT", "1"), ("I_MPI_EAGER_THRESHOLD", "x")]);
        assert!(error.unwrap_err().to_string().starts_with("I_MPI_EAGER_THRESHOLD=\"x\""));
    }

    #[test]
    fn fuzzed_values_are_rejected_by_name_or_round_trip() {
        let unusual = [
            "^tcp,sm",
            "eth0,10.1.0.0/16",
            "50000-50100",
            "mlx5_0:1",
            "310",
            "1.5",
            "bcast:binomial",
        ];
        let examples: Vec<_> = (DECLARATIONS.iter())
            .flat_map(|setting| {
                let valid = unusual.into_iter().filter(|text| (setting.is_valid)(text)).take(2);
                valid.chain([setting.default]).map(|text| format!("{}={text}", setting.name()))
            })
            .collect();
        ferry_fuzz::fuzz(&examples, 128 << 10, |bytes| {
            let variable = String::from_utf8_lossy(bytes);
            let (name, text) = variable.split_once('=').unwrap_or((&variable, "1"));
            let environment = [(name, text)].into_iter().collect();
            let settings = Settings::read(&environment)
                .map_err(|error| error.to_string())
                .inspect_err(|error| assert!(error.starts_with(name)))?;
            let names = DECLARATIONS.iter().map(Declaration::name);
            let reparsed = Settings::read(&names.zip(settings.values()).collect());
            assert_eq!(reparsed.unwrap().values(), settings.values());
            Ok(())
        });
    }
}
