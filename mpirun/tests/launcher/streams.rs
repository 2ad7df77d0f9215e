//! Standard input and output.

use crate::harness::*;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pty::{self, OpenptFlags};
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::Stdio;

#[test]
fn stdin_reaches_rank_zero_byte_for_byte() {
    let directory = create_temp_directory();
    let mut bytes = vec![0; 9_000_001];
    fastrand::Rng::with_seed(2).fill(&mut bytes);
    std::fs::write(directory.path().join("in"), bytes).unwrap();
    create_shell_command("cat in | $FERRY mpirun -n 3 cat | cmp - in")
        .current_dir(&directory)
        .run()
        .expect_success();
    let counts =
        create_shell_command("echo abc | $FERRY mpirun -l -n 3 wc -c").run().expect_sorted_lines();
    assert_eq!(counts, ["[0] 4", "[1] 0", "[2] 0"]);
}

#[test]
fn streams_are_separate_and_lines_are_tagged() {
    let result =
        create_mpirun_command(r#"--tag-output -n 1 sh -c 'printf "a\n\nb"; echo c >&2'"#).run();
    assert_eq!((&*result.stdout, &*result.stderr), ("[0] a\n[0] \n[0] b", "[0] c\n"));
}

#[test]
fn fragmented_lines_are_not_interleaved() {
    let writer = "for n in 1 2 3; do printf $1; sleep 0.15; printf $1; echo $1; done";
    let both = format!("w() {{ {writer}; }}; w o$FERRY_RANK & w e$FERRY_RANK >&2; wait");
    let lines = create_shell_command(&format!("$FERRY mpirun -n 2 sh -c '{both}' 2>&1"))
        .run()
        .expect_sorted_lines();
    assert_eq!(lines, ["e0e0e0", "e1e1e1", "o0o0o0", "o1o1o1"].map(|line| [line; 3]).concat());
}

#[test]
fn long_lines_are_not_interleaved() {
    let writer = r#"for n in 1 2; do head -c 9000000 /dev/zero | tr "\0" $FERRY_RANK; echo; done"#;
    let lines =
        create_mpirun_command(&format!("-n 4 sh -c '{writer}'")).run().expect_sorted_lines();
    let expected = (0..8).map(|line| (line / 2).to_string().repeat(9_000_000));
    assert!(lines.into_iter().eq(expected));
}

#[test]
fn a_prompt_shows_without_a_newline() {
    let mut command =
        create_mpirun_command(r#"-n 1 sh -c 'printf "name? "; read name; echo hello $name'"#);
    let mut job = command.stdin(Stdio::piped()).start();
    let mut prompt = [0; 6];
    job.stdout.as_mut().unwrap().read_exact(&mut prompt).unwrap();
    assert_eq!(&prompt, b"name? ");
    job.child.stdin.take().unwrap().write_all(b"you\n").unwrap();
    assert_eq!(job.finish().expect_success(), "hello you\n");
}

#[test]
fn partial_line_does_not_deadlock_the_job() {
    let steps = "'0:shell=printf wait' '1:shell=sleep 0.3; seq 2000000' barrier finalize";
    let output = create_mpirun_command(&format!("-n 2 RANK {steps}")).run().expect_success();
    assert_eq!(output.lines().filter(|line| line.parse::<u32>().is_ok()).count(), 2_000_000);
}

#[test]
fn on_a_terminal_the_c_library_flushes_each_line() {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = pty::openpt(flags).unwrap();
    pty::unlockpt(&master).unwrap();
    let slave = pty::ioctl_tiocgptpeer(&master, flags).unwrap();
    // sed leaves buffering to the C library, and then waits for input that never comes.
    let mut command = create_mpirun_command("-n 1 sed s/a/b/");
    let mut job = command.stdin(Stdio::piped()).stdout(slave).start();
    drop(command);
    job.child.stdin.as_mut().unwrap().write_all(b"a\n").unwrap();
    let (mut pty_master, mut line) = (BufReader::new(File::from(master)), String::new());
    assert!(wait_until_readable(pty_master.get_ref()), "the line stayed in a buffer");
    pty_master.read_line(&mut line).unwrap();
    assert_eq!(line, "b\r\n");
    job.finish().expect_success();
}

fn wait_until_readable(pty_master: &File) -> bool {
    poll(&mut [PollFd::new(pty_master, PollFlags::IN)], Some(&Timespec { tv_sec: 30, tv_nsec: 0 }))
        == Ok(1)
}

#[test]
fn output_is_delivered_before_the_failure_is_reported() {
    let job = "$FERRY mpirun -n 1 sh -c 'seq 100000; printf end; kill -9 $$' 2>&1";
    let output = create_shell_command(job).run().stdout;
    assert!(output.contains("\n100000\nend\nmpirun: rank 0"));
    assert_eq!(output.lines().count(), 100_002);
}

#[test]
fn a_ranks_filter_gets_time_to_finish() {
    assert_eq!(
        create_mpirun_command("-n 1 bash -c 'exec > >(sleep 0.1; cat); echo a'")
            .run()
            .expect_success(),
        "a\n"
    );
}

#[test]
fn a_closed_pipe_ends_the_job_quietly() {
    let pipeline = "$FERRY mpirun -n 2 yes | head -1; echo ${PIPESTATUS[0]}";
    assert_eq!(create_shell_command(pipeline).run().expect_success(), "y\n141\n");
}

#[test]
fn output_that_cannot_be_written_fails_the_job() {
    for program in ["yes", "echo"] {
        let result =
            create_shell_command(&format!("$FERRY mpirun -n 2 {program} > /dev/full")).run();
        result.assert_failure(1, &["No space left"]);
    }
}
