//! Output files, line prefixes and the choice of stdin's readers, on one host and on several.

use crate::harness::*;
use crate::remote::create_cluster_command;
use std::fs::File;

const HOST_LISTS: [&str; 2] = ["localhost:3", "localhost,x,y"];
const PRINT_RANK: &str = "sh -c 'echo out$FERRY_RANK; echo err$FERRY_RANK >&2'";

fn sort_lines(text: &str) -> String {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines.join(" ")
}

/// Compares the sorted lines of stdout, of stderr and of each file.
#[track_caller]
fn assert_output(options: &str, expected_streams: [&str; 2], expected_files: &[(&str, &str)]) {
    for hosts in HOST_LISTS {
        let directory = create_temp_directory();
        std::fs::write(directory.path().join("all"), "output of an earlier job\n").unwrap();
        let line = format!("{options} -H {hosts} -wdir / {PRINT_RANK}");
        let result = create_cluster_command(&line).current_dir(&directory).run();
        assert!(result.status.success(), "{result:?}");
        assert_eq!([&result.stdout, &result.stderr].map(|it| sort_lines(it)), expected_streams);
        for (path, expected) in expected_files {
            let text = std::fs::read_to_string(directory.path().join(path)).expect(path);
            assert_eq!(sort_lines(&text), *expected, "{path} on {hosts}");
        }
    }
}

#[test]
fn patterns_redirect_each_stream() {
    assert_output(
        "-outfile-pattern logs/%r.out -errfile-pattern all -l",
        ["", ""],
        &[("logs/2.out", "[2] out2"), ("all", "[0] err0 [1] err1 [2] err2")],
    );
    assert_output("-outfile-pattern %r -errfile-pattern %r", ["", ""], &[("1", "err1 out1")]);
    assert_output("-outfile-pattern all", ["", "err0 err1 err2"], &[("all", "out0 out1 out2")]);
}

#[test]
fn open_mpi_files_are_copies_unless_nocopy_is_given() {
    assert_output(
        "--output-filename o%r",
        ["out0 out1 out2", "err0 err1 err2"],
        &[("o%r/1/rank.0/stdout", "out0"), ("o%r/1/rank.2/stderr", "err2")],
    );
    assert_output(
        "--output-filename o:nojobid,nocopy --merge-stderr-to-stdout",
        ["", ""],
        &[("o/rank.1/stdout", "err1 out1")],
    );
    assert_output("--output tag,file=o:nocopy", ["", ""], &[("o.1.2.err", "[2] err2")]);
}

#[test]
fn stderr_is_merged_and_prefixed() {
    let expected = "0:err0 0:out0 1:err1 1:out1 2:err2 2:out2";
    assert_output("--merge-stderr-to-stdout -prepend-pattern %r:", [expected, ""], &[]);
}

#[test]
fn timestamp_is_the_local_time_of_the_line() {
    let script = "export TZ=EST5; format='+%a %b %e %T %Y'
        start=$(date +%s); line=$($FERRY mpirun -n 1 --timestamp-output -l echo text)
        for time in $(seq $start $(date +%s)); do
          [[ $line != \"[$(date -d @$time \"$format\")] [0] text\" ]] || echo matched
        done";
    assert_eq!(create_shell_command(script).run().expect_success(), "matched\n");
}

#[test]
fn stdin_reaches_the_selected_ranks() {
    let directory = create_temp_directory();
    let path = directory.path().join("input");
    std::fs::write(&path, vec![b'x'; 3 << 20]).unwrap();
    for hosts in HOST_LISTS {
        for (ranks, expected) in [
            ("2", ["[0] 0", "[1] 0", "[2] 3145728"]),
            ("none", ["[0] 0", "[1] 0", "[2] 0"]),
            ("0,2-9", ["[0] 3145728", "[1] 0", "[2] 3145728"]),
        ] {
            let mut job = create_cluster_command(&format!("-H {hosts} -l --stdin {ranks} wc -c"));
            job.env("FERRY_LAUNCH_FAN_OUT", "1").stdin(File::open(&path).unwrap());
            assert_eq!(job.run().expect_sorted_lines(), expected, "{ranks} on {hosts}");
        }
        // The other ranks read nothing until rank 1 has read everything.
        let line = format!("-H {hosts} -s all RANK '1:shell=wc -c' exchange finalize");
        let output = create_cluster_command(&line).stdin(File::open(&path).unwrap()).run();
        assert!(output.expect_success().contains("3145728\n"));
    }
}

#[test]
fn invalid_redirections_are_reported() {
    for (options, status, expected) in [
        ("--stdin 2", 2, "the job's last rank is 1"),
        ("--stdin 1-0", 2, "--stdin takes all, none"),
        ("-outfile-pattern %x", 2, "-outfile-pattern takes a path with the fields"),
        ("--output xml", 2, "--output takes tag"),
        ("-errfile-pattern /dev/null/%r", 1, "cannot create the output file \"/dev/null/0\""),
        ("-outfile-pattern /dev/full", 1, "No space left"),
    ] {
        let result = create_mpirun_command(&format!("-n 2 {options} echo")).run();
        result.assert_failure(status, &[expected]);
    }
}
