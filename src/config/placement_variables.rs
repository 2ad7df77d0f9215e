//! The variables with which other MPIs place ranks. `mpirun` reads them; within a list, the first
//! one that is set wins.

pub type Names = &'static [&'static str];

pub const MAP_BY: Names = &[
    "PRTE_MCA_rmaps_default_mapping_policy",
    "OMPI_MCA_rmaps_default_mapping_policy",
    "OMPI_MCA_rmaps_base_mapping_policy",
];
pub const RANK_BY: Names = &[
    "PRTE_MCA_rmaps_default_ranking_policy",
    "OMPI_MCA_rmaps_default_ranking_policy",
    "OMPI_MCA_rmaps_base_ranking_policy",
];
pub const BIND_TO: Names = &[
    "PRTE_MCA_hwloc_default_binding_policy",
    "OMPI_MCA_hwloc_default_binding_policy",
    "OMPI_MCA_hwloc_base_binding_policy",
];
pub const CPU_SET: Names = &[
    "PRTE_MCA_hwloc_default_cpu_list",
    "OMPI_MCA_hwloc_default_cpu_list",
    "OMPI_MCA_hwloc_base_cpu_list",
    "OMPI_MCA_hwloc_base_cpu_set",
];
pub const USE_HWTHREAD_CPUS: Names = &["OMPI_MCA_hwloc_base_use_hwthreads_as_cpus"];
pub const REPORT_BINDINGS: Names =
    &["OMPI_MCA_hwloc_base_report_bindings", "HYDRA_TOPO_DEBUG", "MV2_SHOW_CPU_BINDING"];
pub const HYDRA_BIND_TO: Names = &["HYDRA_BINDING"];
pub const HYDRA_MAP_BY: Names = &["HYDRA_MAPPING"];
pub const ENABLE_BINDING: Names = &["I_MPI_PIN", "MVP_ENABLE_AFFINITY", "MV2_ENABLE_AFFINITY"];
pub const INTEL_DOMAIN: Names = &["I_MPI_PIN_DOMAIN"];
pub const INTEL_ORDER: Names = &["I_MPI_PIN_ORDER"];
pub const INTEL_CELL: Names = &["I_MPI_PIN_CELL"];
pub const INTEL_PROCESSOR_LIST: Names = &["I_MPI_PIN_PROCESSOR_LIST", "I_MPI_PIN_PROCS"];
pub const INTEL_EXCLUDE_LIST: Names = &["I_MPI_PIN_PROCESSOR_EXCLUDE_LIST"];
pub const INTEL_DEBUG: Names = &["I_MPI_DEBUG"];
pub const MVAPICH_CPU_MAPPING: Names = &["MVP_CPU_MAPPING", "MV2_CPU_MAPPING"];
pub const MVAPICH_POLICY: Names = &["MVP_CPU_BINDING_POLICY", "MV2_CPU_BINDING_POLICY"];
pub const MVAPICH_LEVEL: Names = &["MVP_CPU_BINDING_LEVEL", "MV2_CPU_BINDING_LEVEL"];

/// Intel MPI's and MVAPICH's, which apply only where no option binds the ranks.
pub const LIBRARY_BINDING: [Names; 8] = [
    INTEL_DOMAIN,
    INTEL_ORDER,
    INTEL_CELL,
    INTEL_PROCESSOR_LIST,
    INTEL_EXCLUDE_LIST,
    MVAPICH_CPU_MAPPING,
    MVAPICH_POLICY,
    MVAPICH_LEVEL,
];

pub fn list_all() -> impl Iterator<Item = &'static str> {
    let open_mpi = [MAP_BY, RANK_BY, BIND_TO, CPU_SET, USE_HWTHREAD_CPUS];
    let others = [ENABLE_BINDING, HYDRA_BIND_TO, HYDRA_MAP_BY, REPORT_BINDINGS, INTEL_DEBUG];
    open_mpi.into_iter().chain(others).chain(LIBRARY_BINDING).flatten().copied()
}
