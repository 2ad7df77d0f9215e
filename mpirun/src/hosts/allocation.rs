//! The hosts that the environment gives a job: a default host file, or a scheduler's allocation.

use super::error::ContentError;
use super::{Host, HostListError, file, slurm};
use ferry_config::{Environment, Settings};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Scheduler {
    Slurm,
    Pbs,
    Lsf,
    GridEngine,
    /// One that only provides a host file.
    Other,
}

/// Pairs of a host and its slot count, separated by spaces.
const LSF_HOSTS_VARIABLE: &str = "LSB_MCPU_HOSTS";

/// The variable that lists each scheduler's hosts. All but LSF's first contain a file's path.
const HOST_VARIABLES: [(&str, Scheduler); 7] = [
    ("PBS_NODEFILE", Scheduler::Pbs),
    (LSF_HOSTS_VARIABLE, Scheduler::Lsf),
    ("LSB_DJOB_HOSTFILE", Scheduler::Lsf),
    ("PE_HOSTFILE", Scheduler::GridEngine),
    ("COBALT_NODEFILE", Scheduler::Other),
    ("LOADL_HOSTFILE", Scheduler::Other),
    ("OAR_NODEFILE", Scheduler::Other),
];

pub fn detect_scheduler(environment: &Environment) -> Option<Scheduler> {
    if slurm::is_in_allocation(environment) {
        return Some(Scheduler::Slurm);
    }
    HOST_VARIABLES.iter().find(|(name, _)| environment.get(name).is_some()).map(|entry| entry.1)
}

/// Empty without a default host file and outside an allocation.
pub fn read_allocated_hosts(environment: &Environment) -> Result<Vec<Host>, HostListError> {
    let name_variable = |variable| move |error| HostListError::Variable(variable, Box::new(error));
    if let Some((variable, path)) = Settings::find_source("FERRY_HOSTFILE", environment)
        && path != "none"
    {
        match file::read(path.as_ref()) {
            // Open MPI installs a default host file that contains only comments.
            Err(HostListError::InvalidFile { source: ContentError::Empty, .. }) => {}
            hosts => return hosts.map_err(name_variable(variable)),
        }
    }
    if slurm::is_in_allocation(environment) {
        return Ok(slurm::read_components(environment)?.concat());
    }
    match HOST_VARIABLES.iter().find_map(|&(name, _)| Some((name, environment.get(name)?))) {
        Some((LSF_HOSTS_VARIABLE, list)) => {
            parse_lsf_hosts(list).map_err(name_variable(LSF_HOSTS_VARIABLE))
        }
        Some((variable, path)) => file::read(path.as_ref()).map_err(name_variable(variable)),
        None => Ok(Vec::new()),
    }
}

fn parse_lsf_hosts(list: &str) -> Result<Vec<Host>, HostListError> {
    let words: Vec<_> = list.split_whitespace().collect();
    let parse_pair = |pair: &[&str]| Host::parse(&format!("{}:{}", pair[0], pair[1..].concat()));
    Ok(words.chunks(2).map(parse_pair).collect::<Result<_, _>>()?)
}

/// A notice for a job without hosts, if it runs under a scheduler whose allocation is not read.
pub fn describe_unread_allocation(environment: &Environment) -> Option<String> {
    let is_unread = environment.get("FLUX_URI").is_some()
        && read_allocated_hosts(environment).is_ok_and(|hosts| hosts.is_empty());
    is_unread.then(|| {
        "FLUX_URI is set, but mpirun does not read Flux's allocation and uses only this host; \
         use flux run, or --hostfile"
            .into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lsf_list_requires_a_count_for_each_host() {
        let hosts = parse_lsf_hosts("a1 2  b2 16 ").unwrap();
        assert_eq!(hosts, Host::parse_list("a1:2,b2:16").unwrap());
        assert!(parse_lsf_hosts("a1 2 b2").unwrap_err().to_string().contains("not a slot count"));
    }
}
