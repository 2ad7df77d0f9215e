//! Joins a job as `MPI_Init` does, then executes the steps that its arguments name.
//!
//! A step is `VERB` or `VERB=VALUE`, and `RANK:` before it restricts it to one rank.

use ferry_bootstrap::job::Job;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::{Command, exit};
use std::time::Duration;

fn main() {
    let job = Job::join().unwrap_or_else(|error| {
        eprintln!("{error}");
        exit(9)
    });
    for step in std::env::args().skip(1) {
        let (verb, value) = step.split_once('=').unwrap_or((&step, ""));
        let (rank, verb) = verb.split_once(':').unwrap_or(("", verb));
        if !rank.is_empty() && rank != job.rank.to_string() {
            continue;
        }
        match verb {
            "show" => println!("rank {} of {} app {}", job.rank, job.size, job.app_number),
            "oversubscribed" => println!("{} {}", job.oversubscribed, job.universe_size),
            "pid" => println!("{}", std::process::id()),
            "barrier" => run_barrier(&job),
            "exchange" => exchange_addresses(&job),
            "finalize" => job.report_finalized(),
            "abort" => job.abort_handle().abort(value.parse().unwrap()),
            "exit" => exit(value.parse().unwrap()),
            "shell" => drop(Command::new("sh").args(["-c", value]).status().unwrap()),
            "hang" => std::thread::sleep(Duration::from_secs(100)),
            _ => panic!("unknown step {step}"),
        }
    }
}

/// Prints what the next rank published, which includes its copy of the secret.
fn exchange_addresses(job: &Job) {
    job.publish("rank", job.rank.to_string().as_bytes()).unwrap();
    job.publish("secret", &job.secret().repeat(100)).unwrap();
    job.fence().unwrap();
    let (directory, next) = (job.address_table(), (job.rank + 1) % job.size);
    assert_eq!(directory.lookup(next, "secret").unwrap().unwrap(), job.secret().repeat(100));
    let number = String::from_utf8(directory.lookup(next, "rank").unwrap().unwrap()).unwrap();
    println!("{number} on {} node {}", job.host_of(next), job.layout().node_of(next));
}

/// A barrier that only works once, in memory that is fresh and that all ranks of the node share.
fn run_barrier(job: &Job) {
    let memory = File::from(job.shared_memory.try_clone().unwrap());
    let arrival_flags = || {
        let mut arrival_flags = vec![0; job.size as usize];
        memory.read_at(&mut arrival_flags, 0).map(|_| arrival_flags).unwrap()
    };
    assert_eq!(arrival_flags()[job.rank as usize], 0, "the memory was used before");
    memory.write_all_at(&[1], job.rank.into()).unwrap();
    let local_ranks: Vec<u32> = job.layout().ranks_on(job.layout().node_of(job.rank)).collect();
    while local_ranks.iter().any(|&rank| arrival_flags()[rank as usize] == 0) {
        std::thread::sleep(Duration::from_millis(10));
    }
}
