//! A notice for each variable that resembles a setting but is not one.

use crate::foreign_launcher::OPEN_MPI_SENTINEL;
use crate::launcher_protocol::{JOB_VARIABLE, Notice, RANK_VARIABLES};
use ferry_config::{DECLARATIONS, Environment, is_btl_list_bypassed, placement_variables};
use std::collections::HashSet;
use std::io::Write;

const VENDOR_PREFIXES: [&str; 5] = ["OMPI_MCA_", "I_MPI_", "MPIR_CVAR_", "MV2_", "MVP_"];

/// These describe a vendor's installation and do not configure a job.
const VENDOR_INSTALLATION_VARIABLES: [&str; 6] =
    ["I_MPI_ROOT", "I_MPI_CC", "I_MPI_CXX", "I_MPI_FC", "I_MPI_F77", "I_MPI_F90"];

/// Slurm, the Kubernetes MPI Operator or a site's script set these for a vendor's launcher. They ask
/// for what `mpirun` does by default, or `mpirun` reads them itself.
const VENDOR_LAUNCHER_VARIABLES: [&str; 8] = [
    "OMPI_MCA_plm_slurm_args",
    "OMPI_MCA_orte_keep_fqdn_hostnames",
    "OMPI_MCA_orte_set_default_slots",
    "OMPI_MCA_rmaps_base_oversubscribe",
    "I_MPI_HYDRA_RMK",
    "I_MPI_JOB_TIMEOUT",
    "I_MPI_MPIEXEC_TIMEOUT",
    "I_MPI_PERHOST",
];

/// Keeps a notice to one line, and the search for the nearest name short.
const MAX_NAME_CHARS: usize = 100;

pub fn notices(environment: &Environment) -> Vec<String> {
    let is_sentinel = |name| (name, environment.get(name).unwrap_or("")) == OPEN_MPI_SENTINEL;
    let names = environment.names().filter(|&name| !is_sentinel(name));
    if !is_btl_list_bypassed(environment) {
        return names.filter_map(format_notice).collect();
    }
    let btl_notice = "OMPI_MCA_btl is ignored, since it is meant for Open MPI's ucx or cm layer; \
                      FERRY_TRANSPORTS selects Ferry's transports";
    let other_notices = names.filter(|&name| name != "OMPI_MCA_pml").filter_map(format_notice);
    other_notices.chain([btl_notice.into()]).collect()
}

/// Also names the binding variables of a rank that `mpirun` did not start.
pub fn list_rank_notices(environment: &Environment) -> Vec<String> {
    let names = placement_variables::LIBRARY_BINDING.into_iter().flatten();
    let names = names
        .filter(|name| environment.get(JOB_VARIABLE).is_none() && environment.get(name).is_some());
    let binding_notices =
        names.map(|name| format!("{name} is ignored, since only mpirun binds ranks"));
    notices(environment).into_iter().chain(binding_notices).collect()
}

pub fn print_notice(notice: &str) {
    // One write, so that the line is not interleaved. A closed stderr is not an error.
    let _ = std::io::stderr().write_all(format!("ferry: {notice}\n").as_bytes());
}

/// The topics of the notices that have been printed.
#[derive(Default)]
pub struct PrintedNotices(HashSet<String>);

impl PrintedNotices {
    pub fn print_once(&mut self, notice: &Notice) {
        if self.0.insert(notice.topic.clone()) {
            print_notice(&notice.to_string());
        }
    }
}

fn declared_names() -> impl Iterator<Item = &'static str> {
    DECLARATIONS.iter().flat_map(|setting| setting.variables).copied()
}

fn format_notice(name: &str) -> Option<String> {
    let is_ferry_variable = name.starts_with("FERRY_");
    let is_vendor_variable = VENDOR_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    if !(is_ferry_variable || is_vendor_variable)
        || name.starts_with("FERRY_TEST_")
        || declared_names()
            .chain(RANK_VARIABLES)
            .chain(VENDOR_INSTALLATION_VARIABLES)
            .chain(VENDOR_LAUNCHER_VARIABLES)
            .chain(placement_variables::list_all())
            .any(|n| n == name)
    {
        return None;
    }
    let name: String = name.escape_debug().take(MAX_NAME_CHARS).collect();
    if is_vendor_variable {
        return Some(format!("{name} has no meaning in Ferry and is ignored"));
    }
    let uppercase_name = name.to_ascii_uppercase();
    let nearest = declared_names()
        .filter(|known| known.starts_with("FERRY_"))
        .min_by_key(|known| strsim::osa_distance(known, &uppercase_name))?;
    Some(format!("{name} is not a setting and is ignored; did you mean {nearest}?"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn misspelled_name_suggests_nearest_setting() {
        assert!(format_notice("FERRY_EAGER_LIMT").unwrap().ends_with("FERRY_EAGER_LIMIT?"));
        assert!(format_notice("FERRY_stat").unwrap().ends_with("FERRY_STATS?"));
    }

    #[test]
    fn only_unrecognized_names_produce_a_notice() {
        assert!(
            format_notice("OMPI_MCA_coll").unwrap().starts_with("OMPI_MCA_coll has no meaning")
        );
        for name in ["PATH", "FERRY_RANK", "I_MPI_ROOT", "OMPI_MCA_btl_sm_eager_limit"] {
            assert_eq!(format_notice(name), None);
        }
    }

    #[test]
    fn fuzzed_names_give_at_most_one_short_notice() {
        let examples: Vec<_> = DECLARATIONS.iter().map(|it| it.name().to_owned()).collect();
        ferry_fuzz::fuzz(&examples, 128 << 10, |bytes| {
            let environment = [(&*String::from_utf8_lossy(bytes), "1")].into_iter().collect();
            notices(&environment).pop().map_or(Ok(()), Err)
        });
    }
}
