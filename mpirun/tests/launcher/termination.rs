//! How a job ends: one message, the right status, and no process left.

use crate::harness::*;
use rustix::process::{Signal, kill_process, kill_process_group};
use std::os::unix::process::ExitStatusExt;

#[test]
fn first_failure_terminates_the_job_and_is_reported() {
    for (step, status, expected_fragments) in [
        ("abort=42", 42, "aborted with code 42"),
        ("abort=0", 0, "aborted with code 0"),
        ("abort=256", 1, "aborted with code 256"),
        ("abort=-1", 255, "aborted with code -1"),
        ("exit=0", 1, "status 0 without calling MPI_Finalize"),
        ("exit=3", 3, "status 3 without calling MPI_Finalize"),
        ("shell=kill -KILL $PPID", 137, "killed by SIGKILL"),
        ("shell=kill -40 $PPID", 168, "killed by signal 40"),
    ] {
        let result = create_mpirun_command(&format!("-n 3 RANK pid barrier '1:{step}' hang")).run();
        result.assert_failure(status, &["mpirun: rank 1 on host ", expected_fragments]);
        let ranks = parse_pids(&result.stdout);
        assert_eq!(ranks.into_iter().map(read_process_state).collect::<String>(), "ZZZ");
    }
}

#[test]
fn a_program_that_only_omits_finalize_gets_a_warning() {
    create_mpirun_command("-n 3 RANK barrier exit=0")
        .run()
        .assert_failure(0, &["warning", "without calling MPI_Finalize"]);
}

#[test]
fn a_program_without_mpi_fails_the_job_too() {
    create_mpirun_command("-n 2 sleep 100 : -n 1 sh -c 'exit 5'")
        .run()
        .assert_failure(5, &["rank 2", "status 5"]);
}

#[test]
fn wrapper_script_does_not_mask_a_failure() {
    let job = |step| {
        create_mpirun_command(&format!("-n 2 sh -c '$RANK barrier 1:{step} hang; exec sleep 100'"))
            .run()
    };
    job("exit=0").assert_failure(1, &["rank 1", "without calling MPI_Finalize"]);
    job("abort=6").assert_failure(6, &["rank 1", "code 6"]);
}

#[test]
fn rank_that_skips_init_fails_the_job() {
    for line in
        ["-n 1 RANK barrier : -n 1 sleep 0.2", "-n 1 sh -c 'sleep 0.2; $RANK barrier' : -n 1 true"]
    {
        create_mpirun_command(line)
            .run()
            .assert_failure(1, &["rank 1", "without calling MPI_Init"]);
    }
}

#[test]
fn nonzero_status_after_finalize_lets_other_ranks_finish() {
    let result =
        create_mpirun_command("-n 2 RANK barrier finalize 1:exit=4 'shell=sleep 0.5' show").run();
    result.assert_failure(4, &["rank 1", "status 4"]);
    assert_eq!(result.stdout, "rank 0 of 2 app 0\n");
}

#[test]
fn the_timeout_ends_even_ranks_that_ignore_sigterm() {
    let mut job = create_mpirun_command(r#"--timeout 0.3 -n 2 sh -c 'trap "" TERM; sleep 100'"#);
    job.run().assert_failure(124, &["timed out after 0.3 s"]);
    create_mpirun_command("-n 1 sleep 100")
        .env("MPIEXEC_TIMEOUT", "0.1")
        .run()
        .assert_failure(124, &["timed out"]);
}

#[test]
fn stalled_reader_does_not_delay_the_timeout() {
    let mut job = create_mpirun_command("--timeout 0.3 -n 2 yes").start();
    assert_eq!(job.child.wait().unwrap().code(), Some(124));
}

#[test]
fn signals_are_forwarded() {
    let traps = r#"trap "echo usr1" USR1; trap "echo term; exit" TERM"#;
    let script = format!("exec 2>&-; {traps}; echo ready; while :; do sleep 0.05; done");
    let mut job = create_mpirun_command(&format!("-n 2 sh -c '{script}'")).start();
    job.read_lines(2);
    job.send_signal(Signal::USR1);
    assert_eq!(job.read_lines(2), ["usr1"; 2]);
    job.send_signal(Signal::TERM);
    assert_eq!(job.read_lines(2), ["term"; 2]);
    job.finish().assert_failure(143, &["SIGTERM"]);
}

#[test]
fn a_job_can_be_suspended_resumed_and_interrupted() {
    let mut job = create_mpirun_command("-n 2 RANK pid hang").start();
    let mut processes = job.read_pids(2);
    processes.push(job.pid);
    job.send_signal(Signal::TSTP);
    wait_for_state(&processes, 'T');
    job.send_signal(Signal::CONT);
    wait_for_state(&processes, 'S');
    job.send_signal(Signal::INT);
    assert_eq!(job.finish().status.signal(), Some(Signal::INT.as_raw()));
    wait_for_state(&processes, 'Z');
}

#[test]
fn nohup_and_an_ignored_sigchld_are_honoured() {
    let mut job =
        create_shell_command("trap '' HUP CHLD; exec $FERRY mpirun -n 1 sh -c 'echo; sleep 0.3'")
            .start();
    job.read_lines(1);
    job.send_signal(Signal::HUP);
    job.finish().expect_success();
}

/// Each rank prints its id, its child's, and that of a daemon in another session.
const PROCESS_TREE_SCRIPT: &str = "sleep 100 & echo $$ $! $(setsid sleep 100 >&2 & echo $!)";

#[test]
fn nothing_outlives_a_job_that_succeeds() {
    let process_tree = parse_pids(
        &create_mpirun_command(&format!("-n 2 sh -c '{PROCESS_TREE_SCRIPT}'"))
            .run()
            .expect_success(),
    );
    assert_eq!(process_tree.into_iter().map(read_process_state).collect::<String>(), "ZZZZZZ");
}

#[test]
fn nothing_outlives_a_killed_mpirun() {
    let mut job =
        create_mpirun_command(&format!("-n 2 sh -c '{PROCESS_TREE_SCRIPT}; wait'")).start();
    let process_tree = job.read_pids(2);
    kill_process_group(job.pid, Signal::KILL).unwrap();
    wait_for_state(&process_tree, 'Z');
    job.finish();
}

#[test]
fn ranks_and_their_children_die_with_the_agent() {
    for also_mpirun in [false, true] {
        let mut job =
            create_mpirun_command("-n 2 sh -c 'sleep 100 & echo $PPID $$ $!; wait'").start();
        let process_tree = job.read_pids(2);
        if also_mpirun {
            kill_process(process_tree[0], Signal::STOP).unwrap();
            job.send_signal(Signal::KILL);
        }
        kill_process(process_tree[0], Signal::KILL).unwrap();
        wait_for_state(&process_tree, 'Z');
        let result = job.finish();
        if !also_mpirun {
            result.assert_failure(1, &["agent"]);
        }
    }
}

#[test]
fn kill_pipe_is_disabled_on_old_kernels() {
    let count =
        "-n 1 sh -c 'cat /proc/$$/fdinfo/* 2>/dev/null | grep -Ec \"^flags:.*[2367]....$\"; true'";
    let count_kill_pipes = |wrapper| {
        create_shell_command(&format!("{wrapper} $FERRY mpirun {count}")).run().expect_success()
    };
    assert_eq!([count_kill_pipes(""), count_kill_pipes("setarch --uname-2.6")], ["1\n", "0\n"]);
}
