//! The MPIs that are compared, and how to build and start the program under each.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::benchmark::{Benchmark, Configuration};

const SOURCE_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/program");
const PEER_TOOL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tools/peer");
const HARNESS: [&str; 3] = ["cores.c", "kernel.c", "sampling.c"];
const SOURCES: [&str; 10] = [
    "bench.c",
    "job.c",
    "point_to_point.c",
    "datatype.c",
    "collective.c",
    "file.c",
    "one_sided.c",
    "many_peers.c",
    "random_access.c",
    "threads.c",
];
const BARE_SOURCES: [&str; 3] = ["../bare/job.c", "../bare/kernels.c", "../bare/pipe.c"];

#[derive(Clone, Copy, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum Implementation {
    /// Ferry, running the same binary that Intel MPI, MPICH and MVAPICH run
    Ferry,
    /// Ferry, running a binary built by its own mpicc
    FerryStandard,
    /// The Ferry that --previous-tree names, as the reference for a change
    Previous,
    Intel,
    Mpich,
    Mvapich,
    Openmpi,
    /// No MPI: the same work through a ring or a socket, with no matching and no checks
    Bare,
    /// The same, but only a signal goes for each message, as if moving data were free
    NoCopy,
}

impl Implementation {
    pub fn name(self) -> &'static str {
        match self {
            Implementation::Ferry => "ferry",
            Implementation::FerryStandard => "ferry-standard",
            Implementation::Previous => "previous",
            Implementation::Intel => "intel",
            Implementation::Mpich => "mpich",
            Implementation::Mvapich => "mvapich",
            Implementation::Openmpi => "openmpi",
            Implementation::Bare => "bare",
            Implementation::NoCopy => "no-copy",
        }
    }

    pub fn is_ferry(self) -> bool {
        matches!(self, Implementation::Ferry | Implementation::FerryStandard)
    }

    pub fn is_mpi(self) -> bool {
        !matches!(self, Implementation::Bare | Implementation::NoCopy)
    }

    pub fn is_reference(self) -> bool {
        self.is_mpi() && !self.is_ferry()
    }

    pub fn is_peer(self) -> bool {
        self.is_reference() && self != Implementation::Previous
    }

    pub fn supports(self, benchmark: &Benchmark) -> bool {
        self.is_mpi() || benchmark.has_baseline()
    }

    /// The implementation whose header and library this one's binary is built with.
    fn get_build_implementation(self, configuration: Configuration) -> Implementation {
        match self {
            // The wheel of mpi4py does not support the standard ABI.
            Implementation::FerryStandard if configuration == Configuration::Python => {
                Implementation::Mpich
            }
            Implementation::Ferry
            | Implementation::Previous
            | Implementation::Intel
            | Implementation::Mvapich => Implementation::Mpich,
            _ => self,
        }
    }

    /// Returns the benchmark's argv. Builds it in `output_directory` unless it exists.
    pub fn build_program(
        self,
        configuration: Configuration,
        prefix: &Path,
        output_directory: &Path,
    ) -> Result<Vec<OsString>> {
        let source = |name| OsString::from(Path::new(SOURCE_DIRECTORY).join(name));
        let builder = self.get_build_implementation(configuration);
        let (kind, extra_arguments): (_, Vec<OsString>) = match configuration {
            Configuration::Fortran => {
                let library = match builder {
                    Implementation::Openmpi => "-lmpi_mpifh",
                    Implementation::Mpich => "-lmpifort",
                    _ => "-lm",
                };
                let flags = ["-w", "-DWITH_FORTRAN", library, "-lgfortran"].map(OsString::from);
                ("fortran", [source("latency.f90")].into_iter().chain(flags).collect())
            }
            Configuration::Python => ("python", vec!["-shared".into(), "-fPIC".into()]),
            _ if self == Implementation::NoCopy => ("c", vec!["-DWITHOUT_COPIES".into()]),
            _ => ("c", Vec::new()),
        };
        let binary = output_directory.join(format!("{}-{kind}", builder.name()));
        if !binary.exists() {
            let wrapper =
                if configuration == Configuration::Fortran { "bin/mpifort" } else { "bin/mpicc" };
            let mut compiler = Command::new(prefix.join(wrapper));
            if !self.is_mpi() {
                compiler = Command::new("cc");
                compiler.arg("-flto");
            } else if builder != Implementation::FerryStandard {
                compiler = Command::new(PEER_TOOL);
                // GCC takes MPICH's MPI_STATUSES_IGNORE, the address 1, for an empty array.
                compiler.args(["cc", builder.name(), "-Wno-stringop-overflow"]);
            }
            // The faster the program writes and reads its buffers, the less that hides MPI's time.
            compiler.args(["-O3", "-march=native", "-g", "-D_GNU_SOURCE", "-pthread"]);
            // A loop that crosses a cache line in only one ABI's binary costs it a fifth of a row.
            compiler.arg("-falign-loops=64");
            let sources: &[_] = if self.is_mpi() { &SOURCES } else { &BARE_SOURCES };
            compiler.args(HARNESS.iter().chain(sources).copied().map(source));
            capture_stdout(compiler.args(extra_arguments).arg("-o").arg(&binary))?;
        }
        if configuration != Configuration::Python {
            return Ok(vec![binary.into()]);
        }
        let python = capture_stdout(Command::new(PEER_TOOL).arg("mpi4py"))?.trim().to_owned();
        Ok(vec![(python + "/bin/python").into(), source("bench.py"), binary.into()])
    }

    /// The variables that make two ranks of one node use TCP on loopback.
    pub fn get_tcp_settings(self) -> &'static [&'static str] {
        match self {
            Implementation::Ferry | Implementation::FerryStandard | Implementation::Previous => {
                &["FERRY_TRANSPORTS=tcp"]
            }
            Implementation::Bare | Implementation::NoCopy => &["BARE_TCP=1"],
            Implementation::Openmpi => &["OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,tcp"],
            Implementation::Intel | Implementation::Mpich | Implementation::Mvapich => &[
                "I_MPI_FABRICS=ofi",
                "I_MPI_COLL_INTRANODE=pt2pt",
                "MPIR_CVAR_NOLOCAL=1",
                "MVP_NOLOCAL=1",
                "FI_PROVIDER=tcp",
                "FI_TCP_IFACE=lo",
                "UCX_TLS=tcp,self",
                "UCX_NET_DEVICES=lo",
            ],
        }
    }

    /// The arguments that precede a program to run it on the ranks of `row`.
    pub fn get_launcher_argv(self, prefix: &Path, row: &Benchmark) -> Result<Vec<OsString>> {
        let rank_count = row.rank_count.to_string();
        if self.is_ferry() || self == Implementation::Previous {
            return Ok(vec![prefix.join("bin/mpirun").into(), "-n".into(), rank_count.into()]);
        }
        if !self.is_mpi() {
            return Ok(vec!["env".into(), format!("BARE_RANKS={rank_count}").into()]);
        }
        let mut peer_tool = Command::new(PEER_TOOL);
        if self == Implementation::Openmpi && row.is_full_node() {
            // Otherwise a rank on each hardware thread counts as oversubscription.
            peer_tool.env("PEER_FLAGS", "--use-hwthread-cpus");
        }
        let launcher_output =
            capture_stdout(peer_tool.args(["launcher", self.name(), &rank_count]))?;
        Ok(launcher_output.lines().map(OsString::from).collect())
    }
}

fn capture_stdout(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
