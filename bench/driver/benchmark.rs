//! What is measured.

const SWEEP_BYTES: [u32; 13] = [
    8, 24, 88, 350, 1_400, 5_600, 22_000, 90_000, 360_000, 1_400_000, 5_600_000, 22_000_000,
    64_000_000,
];

const OTHER_TWO_RANK_BENCHMARKS: [(&str, u32); 23] = [
    ("rate", 8),
    ("ssend", 8),
    ("ssend", 300_000),
    ("exchange", 8),
    ("exchange", 22_000),
    ("exchange", 1_400_000),
    ("column", 2_000),
    ("face", 64),
    ("structs", 10_000),
    ("posted", 4_000),
    ("unexpected", 4_000),
    ("barrier", 0),
    ("allreduce", 8),
    ("allreduce", 22_000),
    ("allreduce", 3_000_000),
    ("iallreduce", 8),
    ("bcast", 3_000_000),
    ("alltoall", 1_400_000),
    ("split", 0),
    ("file", 8),
    ("file", 1_000),
    ("put", 8),
    ("fetch", 8),
];

const TCP_BENCHMARKS: [(&str, u32); 12] = [
    ("latency", 8),
    ("latency", 1_400),
    ("latency", 22_000),
    ("latency", 90_000),
    ("latency", 1_400_000),
    ("rate", 8),
    ("stream", 1_400),
    ("stream", 22_000),
    ("stream", 360_000),
    ("stream", 5_600_000),
    ("exchange", 1_400_000),
    ("allreduce", 8),
];

const PYTHON_BENCHMARKS: [(&str, u32); 4] =
    [("latency", 8), ("latency", 1_400_000), ("objects", 88), ("allreduce", 8)];

const OVERSUBSCRIBED_BENCHMARKS: [(&str, u32); 4] =
    [("barrier", 0), ("allreduce", 8), ("ring", 1_400), ("alltoall", 88)];

/// A kernel of `bench/program`, or `start` for the whole life of an empty job.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Benchmark {
    pub kernel: &'static str,
    pub size: u32,
    pub rank_count: u32,
    pub configuration: Configuration,
}

/// The language, thread level and transport. Each configuration needs its own job.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Configuration {
    /// From C, through shared memory.
    SharedMemory,
    /// From C, over TCP on loopback.
    Tcp,
    Threads,
    Fortran,
    Python,
    /// From C, through shared memory, on every CPU.
    FullNode,
}

impl Benchmark {
    pub fn all() -> Vec<Benchmark> {
        let with_ranks = |rank_count| {
            move |(kernel, size)| Benchmark {
                kernel,
                size,
                rank_count,
                configuration: Configuration::SharedMemory,
            }
        };
        let mut benchmarks = Vec::new();
        for kernel in ["latency", "stream"] {
            benchmarks.extend(SWEEP_BYTES.map(|size| with_ranks(2)((kernel, size))));
        }
        benchmarks.extend(OTHER_TWO_RANK_BENCHMARKS.map(with_ranks(2)));
        for rank_count in [8, 32] {
            benchmarks.extend(OVERSUBSCRIBED_BENCHMARKS.map(with_ranks(rank_count)));
        }
        for rank_count in [2, 64] {
            benchmarks.extend([("start", 0), ("memory", 1_400)].map(with_ranks(rank_count)));
        }
        let with_configuration = |configuration| {
            move |benchmark| Benchmark { configuration, ..with_ranks(2)(benchmark) }
        };
        benchmarks.extend(TCP_BENCHMARKS.map(with_configuration(Configuration::Tcp)));
        benchmarks.push(with_configuration(Configuration::Threads)(("threads", 8)));
        benchmarks.extend(
            [("fortran", 8), ("fortran", 90_000)].map(with_configuration(Configuration::Fortran)),
        );
        benchmarks.extend(PYTHON_BENCHMARKS.map(with_configuration(Configuration::Python)));
        benchmarks
    }

    /// Such as `latency-1.4k`, or `n8-barrier` where there are not two ranks.
    pub fn name(&self) -> String {
        let prefix = match self.rank_count {
            _ if self.configuration == Configuration::Tcp => "tcp-".to_owned(),
            _ if self.configuration == Configuration::Python => "mpi4py-".to_owned(),
            _ if self.is_full_node() => "node-".to_owned(),
            2 => String::new(),
            rank_count => format!("n{rank_count}-"),
        };
        let size = match f64::from(self.size) {
            _ if self.size == 0 || self.is_memory() => String::new(),
            ..1e3 => format!("-{}", self.size),
            size @ ..1e6 => format!("-{}k", size / 1e3),
            size => format!("-{}M", size / 1e6),
        };
        format!("{prefix}{}{size}", self.kernel)
    }

    /// Whether `filter` is the name, or its prefix up to a dash.
    pub fn matches(&self, filter: &str) -> bool {
        format!("{}-", self.name()).starts_with(&format!("{filter}-"))
    }

    pub fn argument(&self) -> String {
        format!("{}:{}", self.kernel, self.size)
    }

    pub fn is_start(&self) -> bool {
        self.kernel == "start"
    }

    pub fn is_full_node(&self) -> bool {
        self.configuration == Configuration::FullNode
    }

    /// Whether the job needs `MPI_THREAD_MULTIPLE`.
    pub fn has_threads(&self) -> bool {
        self.kernel.starts_with("threads")
    }

    pub fn is_memory(&self) -> bool {
        self.kernel == "memory"
    }

    /// Whether `bench/bare` has it: the rows whose time is mostly the hardware's.
    pub fn has_baseline(&self) -> bool {
        const EXCLUDED_KERNELS: [&str; 7] =
            ["structs", "posted", "unexpected", "split", "file", "start", "memory"];
        matches!(self.configuration, Configuration::SharedMemory | Configuration::Tcp)
            && !EXCLUDED_KERNELS.contains(&self.kernel)
    }

    pub fn is_sweep(&self) -> bool {
        matches!(self.kernel, "latency" | "stream")
    }

    /// Whether each of two ranks has a core, so that the distance between the cores counts.
    pub fn is_two_rank_timing(&self) -> bool {
        self.rank_count == 2 && !self.is_full_node() && !self.is_start() && !self.is_memory()
    }
}
