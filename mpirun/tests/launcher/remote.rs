//! Jobs on several hosts, through a remote shell that stays on this machine.

use crate::harness::*;
use rustix::process::{Signal, kill_process};
use std::io::Write;
use std::process::{Command, Stdio};

/// Like a login, it resets the environment and prints a banner. Some host names inject failures.
const MOCK_SHELL_SCRIPT: &str = r#"
    case $1 in
      down) echo "no route to $1" >&2; exit 255;;
      unresponsive) exec sleep 100;;
      old) echo "ferry-relay Ferry 0.0.1, protocol 0"; exec sleep 100;;
    esac
    printf 'Welcome to %s' "$1"
    cd / && exec env -i HOSTNAME="$1" CALLER="${CALLED-mpirun}" CALLED="$1" /bin/sh -c "exec $2"
"#;

pub fn with_mock_shell(mut command: Command) -> Command {
    command.env("FERRY_RSH", shlex::try_join(["sh", "-c", MOCK_SHELL_SCRIPT, "login"]).unwrap());
    command
}

pub fn create_cluster_command(line: &str) -> Command {
    with_mock_shell(create_mpirun_command(line))
}

/// The host of each rank.
pub fn get_rank_hosts(command: &mut Command) -> String {
    let lines = command.run().expect_sorted_lines();
    lines.iter().map(|line| line.split_once(' ').unwrap().1).collect()
}

pub const SHOW_HOST: &str = "sh -c 'echo $FERRY_RANK $HOSTNAME'";

#[test]
fn options_and_files_place_the_ranks() {
    let temp_directory = create_temp_directory();
    std::fs::write(
        temp_directory.path().join("hosts"),
        "\u{feff}x slots=2 # big\r\n\r\ny:1\r\nX\r\n",
    )
    .unwrap();
    for (options, expected) in [
        ("-f hosts", "xxyx"),
        ("--machinefile hosts --bynode -np 6", "xyxxxy"),
        ("--hostfile hosts -pernode", "xy"),
        ("-f hosts -H x", "xxx"),
        ("--host x,y -ppn 2 -n 5", "xxyyx"),
        (&format!("-H x:2 {SHOW_HOST} : -H z,y"), "xxzy"),
    ] {
        let mut job = create_cluster_command(&format!("{options} {SHOW_HOST}"));
        assert_eq!(get_rank_hosts(job.current_dir(&temp_directory)), expected, "{options}");
    }
    let mut in_pbs = create_cluster_command(SHOW_HOST);
    assert_eq!(
        get_rank_hosts(in_pbs.env("PBS_NODEFILE", temp_directory.path().join("hosts"))),
        "xxyx"
    );
}

#[test]
fn ranks_share_memory_by_node_and_addresses_across_nodes() {
    let lines = create_cluster_command("-H x,y,localhost -n 6 RANK barrier exchange finalize")
        .run()
        .expect_sorted_lines();
    assert_eq!(
        [&lines[0], &lines[3], &lines[4]],
        ["0 on x node 0", "3 on x node 0", "4 on y node 1"]
    );
    assert!(lines[5].ends_with("node 2"), "{lines:?}");
    let local = "sh -c 'echo $FERRY_RANK $MPI_LOCALRANKID/$MPI_LOCALNRANKS'";
    assert_eq!(
        get_rank_hosts(&mut create_cluster_command(&format!("-H x,y -n 3 {local}"))),
        "0/20/11/2"
    );
}

#[test]
fn many_hosts_start_as_a_tree() {
    let hosts: Vec<String> = (0..14).map(|number| format!("h{number}")).collect();
    let line = format!("-H {} RANK exchange 'shell=echo by $CALLER' finalize", hosts.join(","));
    let lines =
        create_cluster_command(&line).env("FERRY_LAUNCH_FAN_OUT", "2").run().expect_sorted_lines();
    let count = |expected: &str| lines.iter().filter(|line| *line == expected).count();
    assert_eq!((lines.len(), count("by mpirun"), count("by h0"), count("by h1")), (28, 2, 2, 2));
}

#[test]
fn arguments_environment_and_directory_are_preserved() {
    use std::os::unix::ffi::OsStrExt;
    let text = "a b\n'\"$(exit 1)`x`\\ *;é";
    let temp_directory = create_temp_directory();
    let directory = temp_directory.path().join(text).join(std::ffi::OsStr::from_bytes(b"\xff"));
    std::fs::create_dir_all(&directory).unwrap();
    std::fs::write(directory.join("here"), "found").unwrap();
    let mut job = with_mock_shell(create_command(install_binary(
        &temp_directory.path().join("a 'b"),
        "mpirun",
    )));
    job.args(["-H", "x", "sh", "-c", r#"printf '%s|' "$@" "$GASNET_X" "$HOSTNAME"; cat here"#]);
    job.args(["sh", text, ""]).env("GASNET_X", text).env("HOSTNAME", "ours");
    assert_eq!(
        job.current_dir(directory).run().expect_success(),
        format!("{text}||{text}|x|found")
    );
}

#[test]
fn stdin_reaches_rank_0_and_lines_stay_whole() {
    let line =
        "-H x,y,z -x FERRY_LAUNCH_FAN_OUT=1 -l sh -c 'cat; yes $FERRY_RANK | head -n 300000'";
    let mut job = create_cluster_command(line).stdin(Stdio::piped()).start();
    job.child.stdin.take().unwrap().write_all(b"input\n").unwrap();
    let output = job.finish().expect_success();
    for (line, count) in
        [("[0] input", 1), ("[0] 0", 300_000), ("[1] 1", 300_000), ("[2] 2", 300_000)]
    {
        assert_eq!(output.lines().filter(|actual| *actual == line).count(), count, "{line}");
    }
}

#[test]
fn a_reader_that_stops_ends_remote_writers() {
    let script = "$FERRY mpirun -H x,y yes | head -n 1; echo ${PIPESTATUS[0]}";
    assert_eq!(with_mock_shell(create_shell_command(script)).run().expect_success(), "y\n141\n");
}

#[test]
fn failed_host_is_reported_and_no_rank_starts() {
    for (host, expected_fragments) in [
        ("down", ["host down", "no route to down"]),
        ("unresponsive", ["host unresponsive", "no answer within 2 s"]),
        ("old", ["host old", "Ferry 0.0.1"]),
    ] {
        let mut job = create_cluster_command(&format!("-H localhost,{host} echo ran"));
        let result =
            job.env("FERRY_LAUNCH_TIMEOUT", if host == "unresponsive" { "2" } else { "99" }).run();
        result.assert_failure(1, &expected_fragments);
        assert_eq!(result.stdout, "");
    }
    let mut deep = create_cluster_command("-H x,down,unresponsive,y echo");
    deep.env("FERRY_LAUNCH_FAN_OUT", "2").env("FERRY_LAUNCH_TIMEOUT", "99");
    deep.run().assert_failure(1, &["host down"]);
    create_cluster_command("-H x echo : -H y missing")
        .run()
        .assert_failure(127, &["on host y", "missing"]);
    create_mpirun_command("-H x echo")
        .env("FERRY_RSH", "no-such-shell")
        .run()
        .assert_failure(1, &["FERRY_RSH", "host x"]);
}

#[test]
fn a_remote_failure_ends_every_host_after_its_output() {
    for (step, status, expected_fragments) in [
        ("'2:shell=kill -9 $PPID'", 137, "rank 2 on host z: killed by SIGKILL"),
        ("2:exit=0", 1, "rank 2 on host z: exited with status 0 without calling MPI_Finalize"),
        ("2:abort=42", 42, "rank 2 on host z: aborted with code 42"),
    ] {
        let mut job =
            create_cluster_command(&format!("-H localhost,y,z RANK pid exchange {step} hang"));
        let result = job.env("FERRY_LAUNCH_FAN_OUT", "1").run();
        result.assert_failure(status, &[expected_fragments]);
        let ranks: Vec<_> = result.stdout.lines().filter(|line| !line.contains(' ')).collect();
        assert_eq!(ranks.len(), 3);
        assert!(parse_pids(&ranks.join(" ")).into_iter().all(|pid| read_process_state(pid) == 'Z'));
    }
}

#[test]
fn nothing_outlives_an_agent_a_relay_or_mpirun() {
    let process_tree = r#"sh -c 'echo $$ $PPID $(cut -d" " -f4 /proc/$PPID/stat); exec sleep 100'"#;
    for (killed_index, expected_fragments) in
        [(Some(1), "the agent on host"), (Some(2), "lost host"), (None, "")]
    {
        let mut job = create_cluster_command(&format!("-H x,y,z {process_tree}"))
            .env("FERRY_LAUNCH_FAN_OUT", "2")
            .start();
        let processes = job.read_pids(3);
        kill_process(killed_index.map_or(job.pid, |index| processes[index]), Signal::KILL).unwrap();
        let result = job.finish();
        killed_index.inspect(|_| result.assert_failure(1, &[expected_fragments]));
        wait_for_state(&processes, 'Z');
    }
}

#[test]
fn a_stalled_reader_does_not_hide_a_failure() {
    let temp_directory = create_temp_directory();
    let ranks = "echo $$ >pid$FERRY_RANK; exec yes";
    let job = create_cluster_command(&format!("-H x:2 sh -c '{ranks}'"))
        .current_dir(&temp_directory)
        .start();
    let pid_of = |name| loop {
        match std::fs::read_to_string(temp_directory.path().join(name)) {
            Ok(text) if text.ends_with('\n') => break parse_pids(&text),
            _ => std::thread::sleep(std::time::Duration::from_millis(200)),
        }
    };
    let (first, second) = (pid_of("pid0"), pid_of("pid1"));
    kill_process(first[0], Signal::KILL).unwrap();
    wait_for_state(&second, 'Z');
    job.finish().assert_failure(137, &["rank 0 on host x"]);
}

#[test]
fn remote_ranks_are_suspended_and_interrupted_with_mpirun() {
    let mut job = create_cluster_command("-H x,y RANK pid hang").start();
    let ranks = job.read_pids(2);
    job.send_signal(Signal::TSTP);
    wait_for_state(&[&ranks[..], &[job.pid]].concat(), 'T');
    job.send_signal(Signal::CONT);
    wait_for_state(&ranks, 'S');
    job.send_signal(Signal::TERM);
    job.finish().assert_failure(143, &["SIGTERM"]);
}

#[test]
fn hosts_with_different_cores_agree_on_universe_size() {
    let cores = create_mpirun_command("-n 1 RANK oversubscribed finalize").run().expect_success();
    let cores: u32 = cores.trim().rsplit(' ').next().unwrap().parse().unwrap();
    let one_cpu = format!("taskset -c {} sh -c", ferry_sys::cpu_topology::get_allowed_cpus()[0]);
    let mut job = create_mpirun_command(
        "-n 1 RANK oversubscribed finalize : -H x RANK oversubscribed finalize",
    );
    let lines =
        job.env("FERRY_RSH", format!("{one_cpu} 'eval \"$1\"'")).run().expect_sorted_lines();
    let universe = format!(" {}", cores.max(2));
    assert!(lines.len() == 2 && lines.iter().all(|line| line.ends_with(&universe)), "{lines:?}");
}
