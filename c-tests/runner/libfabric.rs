//! The sample of the C tests that also runs over libfabric, and whether that is installed.

use std::process::Command;

use crate::case::Case;
use crate::header::Abi;

const SAMPLE: [&str; 12] = [
    "collective/movement",
    "deadlock/buffered_sends",
    "deadlock/two_roots",
    "eager/backlog",
    "one_sided/passive_target",
    "point_to_point/cancel",
    "point_to_point/freed_while_active",
    "point_to_point/ordering",
    "point_to_point/send_modes",
    "point_to_point/truncation",
    "progress/outside_mpi",
    "sessions/after_finalize",
];

/// The first of one program's `cases` over libfabric, if the program is in the sample.
pub fn create_sample_case(cases: &[Case]) -> Option<Case> {
    let Case { program, ranks, variant } = cases.iter().find(|case| {
        SAMPLE.contains(&case.program.name.as_str())
            && case.program.abi == Some(Abi::Standard)
            && matches!(case.ranks, crate::header::Ranks::Count(2..))
    })?;
    let mut variant = variant.clone();
    variant.label = format!("{} over libfabric", variant.label).trim_start().to_owned();
    variant.environment.push(("FERRY_TRANSPORTS".into(), "libfabric".into()));
    variant.portable = false;
    Some(Case { program: program.clone(), ranks: *ranks, variant })
}

pub fn is_installed() -> bool {
    let libraries = Command::new("/sbin/ldconfig").arg("-p").output();
    libraries
        .is_ok_and(|output| String::from_utf8_lossy(&output.stdout).contains("libfabric.so.1 "))
}
