//! `mpirun` with a job of the maximum size. Each relay is a mock that answers for its whole subtree.

use super::tunnel::{Stream, Tunnel};
use super::{HANDSHAKE_PREFIX, RelayConfig, format_version};
use crate::hosts::MAX_RANK_COUNT;
use crate::link::{self, AgentCommand, Event, NodeInfo, RankEvent, StartedProgram};
use ferry_bootstrap::address_table::{AddressFile, AddressSource, create_memfd};
use ferry_sys::cpu_topology::Topology;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

const TEST_NAME: &str = "remote::scale_tests::job_of_the_maximum_size_runs";
/// Which process of the test this is.
const ROLE_VARIABLE: &str = "SCALE_TEST_ROLE";
const RANKS_PER_NODE: u32 = 128;
const MAX_RESIDENT_BYTES: u64 = 2048 * MAX_RANK_COUNT as u64;

#[test]
fn job_of_the_maximum_size_runs() {
    let executable = std::env::current_exe().unwrap();
    match std::env::var(ROLE_VARIABLE).as_deref() {
        Ok("relay") => run_mock_relay(),
        Ok(_) => run_launcher(executable.to_str().unwrap()),
        // `mpirun` needs its own process, for its signals, environment and peak memory.
        Err(_) => {
            let mut launcher = Command::new(executable);
            launcher.args(["--exact", TEST_NAME]).env_clear().env(ROLE_VARIABLE, "launcher");
            let output = launcher.stdin(Stdio::null()).output().unwrap();
            let stdout = String::from_utf8_lossy(&output.stdout);
            assert!(output.status.success() && stdout.contains(" 1 passed"), "{stdout}");
        }
    }
}

fn run_launcher(executable: &str) {
    let hosts = (0..MAX_RANK_COUNT / RANKS_PER_NODE).map(|it| format!("mock{it}:{RANKS_PER_NODE}"));
    let role = format!("{ROLE_VARIABLE}=relay");
    // The host and the command that follow are test names that match nothing.
    let shell = shlex::try_join(["/usr/bin/env", &role, executable, "--exact", TEST_NAME]).unwrap();
    let arguments = [
        ["--host", &Vec::from_iter(hosts).join(",")],
        ["-x", &format!("FERRY_RSH={shell}")],
        ["-x", "FERRY_LAUNCH_FAN_OUT=4"],
        ["-x", "FERRY_LAUNCH_TIMEOUT=300"],
        ["--timeout", "600"],
        ["--", "program"],
    ]
    .map(|words| words.map(Into::into));
    crate::run_mpirun(arguments.as_flattened()).unwrap();
    let status = procfs::process::Process::myself().unwrap().status().unwrap();
    let peak_bytes = status.vmhwm.unwrap() << 10;
    assert!(peak_bytes < MAX_RESIDENT_BYTES, "mpirun used {peak_bytes} bytes");
}

fn make_addresses(rank: u32) -> Vec<u8> {
    rank.to_le_bytes().repeat(32)
}

fn run_mock_relay() -> ! {
    let [stdin, mut stdout] = [io::stdin().as_fd(), io::stdout().as_fd()]
        .map(|stream| File::from(stream.try_clone_to_owned().unwrap()));
    writeln!(stdout, "\n{HANDSHAKE_PREFIX}{}", format_version()).unwrap();
    let RelayConfig { plan, mut descendant_nodes, .. } = link::receive(&stdin).unwrap();
    descendant_nodes.push(plan.node);
    let (link, tunnel_end) = UnixStream::pair().unwrap();
    let mut tunnel = Tunnel::new(stdout);
    tunnel.add_incoming_stream(Stream::Link, tunnel_end.try_clone().unwrap().into());
    let sender = tunnel.add_outgoing_stream(Stream::Link, tunnel_end.into());
    for stream in [Stream::Stdout, Stream::Stderr] {
        tunnel.add_outgoing_stream(stream, File::open("/dev/null").unwrap().into()).join().unwrap();
    }
    std::thread::spawn(move || tunnel.run(&stdin));

    let report = |event| link::send(&link, &event).unwrap();
    let topology = Topology::parse_synthetic("package:2 core:64 pu:1").unwrap();
    for &node in &descendant_nodes {
        report(Event::Ready(NodeInfo {
            node,
            rank_count: RANKS_PER_NODE,
            cpuset_id: node.to_string(),
            usable_cpu_count: RANKS_PER_NODE,
            topology: topology.clone(),
        }));
    }
    let Ok(AgentCommand::Start(_)) = link::receive(&link) else { panic!("expected Start") };
    let list_ranks = || descendant_nodes.iter().flat_map(|&node| plan.layout.ranks_on(node));
    for &node in &descendant_nodes {
        let processes = plan.layout.ranks_on(node).map(|rank| (rank, 1)).collect();
        report(Event::Started(vec![StartedProgram { executable: "program".into(), processes }]));
    }
    for rank in list_ranks() {
        report(Event::Rank(rank, RankEvent::Joined));
        report(Event::Address(rank, make_addresses(rank)));
    }
    let Ok(AgentCommand::Addresses(contents)) = link::receive(&link) else {
        panic!("expected Addresses")
    };
    let addresses = AddressFile::open(create_memfd(&contents).unwrap());
    for rank in list_ranks() {
        let peer = MAX_RANK_COUNT - 1 - rank;
        assert_eq!(addresses.get_addresses(peer).unwrap(), make_addresses(peer));
        report(Event::Rank(rank, RankEvent::Finalized));
        report(Event::Rank(rank, RankEvent::Exited(0)));
    }
    report(Event::Done { stderr_mid_line: false });
    link.shutdown(std::net::Shutdown::Write).unwrap();
    sender.join().unwrap();
    std::process::exit(0)
}
