//! `ferry doctor`: checks hosts by running small jobs on them, so it sees what a rank would.
//!
//! The ranks of those jobs run the [`probe`]. Each host gets its own job, which reports the host
//! properties that [`findings`] evaluates. A final job then spans the hosts that passed,
//! and runs the [`benchmark`] between them.

mod benchmark;
mod counters;
mod findings;
mod gpus;
mod host_info;
mod job_result;
mod library;
mod pattern;
mod performance;
pub mod probe;

use crate::command_line::{self, Action};
use crate::failure::{Context, Failure};
use crate::hosts::{Host, allocation};
use crate::remote::LaunchConfig;
use ferry_config::Environment;
use findings::{Finding, LaunchMethod, Severity};
use job_result::JobResult;
use std::collections::HashSet;
use std::ffi::OsString;
use std::process::{Command, Stdio};

const USAGE: &str = "use ferry doctor [--hostfile FILE | --host HOST,...]";
/// Longer than `mpirun`'s launch timeout.
const JOB_TIMEOUT_SECONDS: &str = "120";

pub fn run(arguments: &[OsString]) -> Result<(), Failure> {
    let environment = Environment::from_process();
    let launch_config = LaunchConfig::new(&environment, [].iter(), &mut Vec::new())?;
    let hosts = select_hosts(arguments, &environment)?;
    let mut reports = Vec::new();
    for batch in hosts.chunks(launch_config.fan_out) {
        let jobs = std::thread::scope(|scope| {
            let jobs = batch.iter().map(|host| scope.spawn(move || run_job(&[host], 2)));
            let jobs: Vec<_> = jobs.collect();
            jobs.into_iter()
                .map(|job| job.join().expect("a job does not panic"))
                .collect::<Vec<_>>()
        });
        for (host, job) in batch.iter().zip(jobs) {
            let launch_method = match () {
                () if *host == Host::local().name => LaunchMethod::Local,
                () if launch_config.uses_srun() => LaunchMethod::Slurm,
                () => LaunchMethod::RemoteShell,
            };
            reports.push((host, findings::check_host(&job?, launch_method)));
        }
    }
    let mut sections = group_identical_reports(&reports);
    let working = reports.iter().filter(|(_, findings)| findings.iter().all(Finding::is_nonfatal));
    if let working @ [_, _, ..] = &working.map(|(host, _)| *host).collect::<Vec<_>>()[..] {
        let job = run_job(working, 1)?;
        let mut findings = findings::check_network(&job, working.len());
        findings.extend(performance::check_performance(&job, working));
        sections.push((format!("Between {} hosts", working.len()), findings));
    }
    print_report(&sections)
}

/// Returns the hosts that `mpirun` would select, without duplicates.
fn select_hosts(arguments: &[OsString], environment: &Environment) -> Result<Vec<String>, Failure> {
    if matches!(arguments, [only] if !only.as_encoded_bytes().contains(&b'=')) {
        return Err(Failure::usage(USAGE));
    }
    let argv = [arguments, &["--".into(), "probe".into()]].concat();
    let Action::Run(mut command_line) = command_line::parse(&argv).map_err(Failure::usage)? else {
        return Err(Failure::usage(USAGE));
    };
    let named = command_line.programs[0].hosts.take().or(command_line.host_file);
    let mut hosts = match named {
        None if arguments.is_empty() => {
            allocation::read_allocated_hosts(environment).map_err(Failure::usage)?
        }
        Some(hosts) if arguments.len() <= 2 && command_line.programs[0].argv == ["probe"] => hosts,
        _ => return Err(Failure::usage(USAGE)),
    };
    if hosts.is_empty() {
        hosts.push(Host::local());
    }
    let mut seen = HashSet::new();
    hosts.retain(|host| host.slots != Some(0) && seen.insert(host.key()));
    if hosts.is_empty() {
        return Err(Failure::usage("every host has 0 slots, so there is none to check"));
    }
    Ok(hosts.into_iter().map(|host| host.name).collect())
}

fn run_job(hosts: &[&String], ranks_per_host: u32) -> Result<JobResult, Failure> {
    let ferry = std::env::current_exe().cannot("find Ferry's own path in /proc")?;
    let hosts: Vec<_> = hosts.iter().map(|host| format!("[{host}]:{ranks_per_host}")).collect();
    let mut command = Command::new(&ferry);
    command.args(["mpirun", "--host", &hosts.join(","), "--timeout", JOB_TIMEOUT_SECONDS]);
    command.args([
        "-wdir",
        "/",
        "-x",
        "FERRY_STATS=0",
        "-x",
        "FERRY_PROFILE=0",
        "-x",
        "FERRY_CHECK=0",
    ]);
    // `I_MPI_DEBUG` would add lines to the report, and the others describe the user's own jobs.
    ferry_config::placement_variables::list_all().for_each(|name| _ = command.env_remove(name));
    command.env_remove("I_MPI_PERHOST");
    command.arg(&ferry);
    command.arg(if hosts.len() > 1 { probe::BENCHMARK_OPTION } else { probe::PROBE_OPTION });
    command.arg(std::env::current_dir().cannot("find the working directory")?);
    Ok(JobResult::decode(&command.stdin(Stdio::null()).output().cannot("run mpirun")?))
}

type Section = (String, Vec<Finding>);

fn group_identical_reports(reports: &[(&String, Vec<Finding>)]) -> Vec<Section> {
    let mut sections: Vec<Section> = Vec::new();
    for (host, findings) in reports {
        match sections.iter_mut().find(|(_, others)| others == findings) {
            Some((title, _)) => *title += &format!(", {host}"),
            None => sections.push((host.to_string(), findings.clone())),
        }
    }
    sections
}

fn print_report(sections: &[Section]) -> Result<(), Failure> {
    let mut text = String::new();
    for (title, findings) in sections {
        text += &format!("{title}\n");
        for Finding { severity, check_name, message, hint } in findings {
            let severity = ["ok", "WARNING", "FAILED"][*severity as usize];
            text += &format!("  {severity:7}  {check_name:13}  {message}\n");
            text.extend(hint.iter().map(|hint| format!("{:26}Fix: {hint}\n", "")));
        }
        text.push('\n');
    }
    let all = sections.iter().flat_map(|(_, findings)| findings);
    let worst = all.map(|finding| finding.severity).max().unwrap_or(Severity::Ok);
    text += match worst {
        Severity::Ok => "All checks passed.\n",
        Severity::Warning => "Jobs can run, but see the warnings.\n",
        Severity::Failed => "Some checks failed.\n",
    };
    crate::print(text)?;
    if worst == Severity::Failed { Err(Failure::silent(1)) } else { Ok(()) }
}
