//! The MPI application that `ferry doctor` runs. It loads the installed library dynamically.

use super::benchmark::{self, Measurement};
use super::host_info::HostInfo;
use super::library::Library;
use super::pattern::Pattern;
use crate::failure::{Context, Failure};
use crate::install_prefix::InstallPrefix;
use ferry_bootstrap::launcher_protocol::{RANK_VARIABLE, SIZE_VARIABLE};
use ferry_sys::shared_object::LoadError;
use serde::{Deserialize, Serialize};
use std::path::Path;

/// Makes `ferry` the probe. The user's working directory follows.
pub const PROBE_OPTION: &str = "--ferry-probe";
/// Likewise, and the probe also runs the benchmark.
pub const BENCHMARK_OPTION: &str = "--ferry-benchmark";
/// Each rank sends to at most this many others.
pub const MAX_PEER_COUNT: usize = 32;
/// Larger than every default eager limit between ranks.
const MESSAGE_BYTES: usize = 256 << 10;

/// What a rank prints, as one line of JSON. Any other line of the job's stdout is a rank's error.
#[derive(Serialize, Deserialize)]
pub enum Report {
    /// From rank 0, before any MPI call can fail the job.
    Host(HostInfo),
    /// The transports that carried this rank's messages.
    Transports(Vec<String>),
    /// Of the links from this rank.
    Measurements(Vec<Measurement>),
}

impl Report {
    fn print(&self) -> Result<(), Failure> {
        crate::print(serde_json::to_string(self).expect("a report is serializable") + "\n")
    }
}

pub fn run(directory: &Path, should_measure: bool) -> Result<(), Failure> {
    let number = |name| {
        let number = std::env::var(name).ok().and_then(|text| text.parse().ok());
        number.ok_or_else(|| Failure::usage(format!("{PROBE_OPTION} is for ferry doctor's use")))
    };
    let (rank, size) = (number(RANK_VARIABLE)?, number(SIZE_VARIABLE)?);
    // The job's stderr then has only the launcher's output.
    rustix::stdio::dup2_stderr(std::io::stdout()).cannot("redirect stderr")?;
    let prefix = InstallPrefix::find()?;
    let library = Library::load(&prefix);
    if rank == 0 {
        let version = library.as_ref().map(Library::get_version).map_err(LoadError::clone);
        Report::Host(HostInfo::collect(&prefix, directory, version)).print()?;
    }
    library.map_or(Ok(()), |library| run_test(&library, rank, size, should_measure))
}

/// An error in MPI ends the job, with the library's own explanation.
fn run_test(
    library: &Library,
    rank: usize,
    size: usize,
    should_measure: bool,
) -> Result<(), Failure> {
    library.init();
    let (result, transports) =
        library.tool_interface.record_transports(|| exchange_messages(library, rank, size));
    result?;
    if should_measure {
        Report::Measurements(benchmark::measure_links(library, rank, size)?).print()?;
    }
    library.finalize();
    Report::Transports(transports).print()
}

fn exchange_messages(library: &Library, rank: usize, size: usize) -> Result<(), Failure> {
    let pattern = Pattern::new(MESSAGE_BYTES);
    for distance in (1..size).take(MAX_PEER_COUNT) {
        let (to, from) = ((rank + distance) % size, (rank + size - distance) % size);
        let mut message = pattern.get_payload(rank, 0, MESSAGE_BYTES).to_vec();
        library.exchange_message(to, from, &mut message);
        pattern.check_payload(from, 0, &message, rank)?;
    }
    Ok(())
}
