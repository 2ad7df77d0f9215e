//! Which processes start, where, and with what.

use crate::harness::*;
use ferry_sys::cpu_topology::get_allowed_cpus;
use std::os::unix::fs::symlink;

#[test]
fn programs_without_mpi_run_and_know_their_rank() {
    let script = "echo $FERRY_RANK/$FERRY_SIZE $PMI_RANK $OMPI_COMM_WORLD_LOCAL_RANK";
    let mut job = create_mpirun_command(&format!(
        "--oversubscribe --allow-run-as-root -np 3 sh -c '{script}'"
    ));
    assert_eq!(job.run().expect_sorted_lines(), ["0/3 0 0", "1/3 1 1", "2/3 2 2"]);
}

#[test]
fn help_and_version_go_to_stdout() {
    assert!(create_mpirun_command("--help").run().expect_success().contains("--bind-to"));
    assert!(
        create_mpirun_command("--version")
            .run()
            .expect_success()
            .contains(env!("CARGO_PKG_VERSION"))
    );
    create_mpirun_command("--frobnicate true")
        .run()
        .assert_failure(2, &["mpirun: unknown option", "--frobnicate"]);
    create_command(FERRY).arg("inf").run().assert_failure(2, &["ferry: no command"]);
}

#[test]
fn variables_are_scoped_to_their_programs() {
    let show = "sh -c 'echo $A$B$C$D$E'";
    let line = format!("-x A=a -x E -env B b -n 1 {show} : -genv C c -x D=d -n 1 {show}");
    assert_eq!(
        create_mpirun_command(&line).env("E", "e").run().expect_sorted_lines(),
        ["abce", "acde"]
    );
}

#[test]
fn arguments_are_preserved() {
    let script = r#"$FERRY mpirun -n 1 printf '%s|' '' 'a b' '$(x)' -n $'\xff' | od -An -tx1"#;
    let bytes = "7c 61 20 62 7c 24 28 78 29 7c 2d 6e 7c ff 7c";
    assert_eq!(create_shell_command(script).run().expect_success().trim(), bytes);
}

#[test]
fn program_is_found_in_wdir_or_launcher_directory() {
    let temp_directory = create_temp_directory();
    let sub = temp_directory.path().canonicalize().unwrap().join("sub");
    std::fs::create_dir(&sub).unwrap();
    symlink("/bin/pwd", temp_directory.path().join("outer")).unwrap();
    symlink("/bin/pwd", sub.join("inner")).unwrap();
    for program in ["./inner", "inner", "./outer", "printenv PWD"] {
        let output = create_mpirun_command(&format!("-n 1 -wdir sub {program}"))
            .current_dir(&temp_directory)
            .run()
            .expect_success();
        assert_eq!(output.trim_end(), sub.to_str().unwrap(), "{program}");
    }
}

#[test]
fn nothing_starts_if_a_program_cannot() {
    let result = create_mpirun_command("-n 1 echo started : -n 3 ./missing").run();
    result.assert_failure(127, &["./missing", "No such file"]);
    assert_eq!(result.stdout, "");
    create_mpirun_command("-n 3 /etc/passwd")
        .run()
        .assert_failure(126, &["/etc/passwd", "Permission denied"]);
    create_mpirun_command("-n 3 -wdir /etc/passwd true")
        .run()
        .assert_failure(1, &["working directory"]);
}

#[test]
fn missing_interpreter_is_distinguished_from_missing_script() {
    let script = "echo '#!/missing' > s; chmod +x s; exec $FERRY mpirun -n 2 ./s";
    create_shell_command(script)
        .current_dir(create_temp_directory().path())
        .run()
        .assert_failure(127, &["interpreter"]);
}

#[test]
fn without_a_count_each_slot_gets_a_rank() {
    assert_eq!(create_mpirun_command("-host localhost:3 echo").run().expect_success(), "\n\n\n");
    assert_eq!(
        create_mpirun_command("-ppn 4 -n 1 echo a : echo b").run().expect_sorted_lines(),
        ["a", "b", "b", "b"]
    );
    let one_cpu = format!("taskset -c {} $FERRY mpirun echo", get_allowed_cpus()[0]);
    assert_eq!(create_shell_command(&one_cpu).run().expect_success(), "\n");
}

#[test]
fn many_ranks_fit_a_common_descriptor_limit() {
    let job = "ulimit -n 1024; $FERRY mpirun -n 256 $RANK barrier show finalize";
    assert_eq!(create_shell_command(job).run().expect_sorted_lines().len(), 256);
    create_shell_command("ulimit -n 1024; $FERRY mpirun -n 1000 true")
        .run()
        .assert_failure(1, &["ulimit -Hn"]);
}

#[test]
fn ranks_get_the_users_limits_and_signal_mask() {
    let job = "ulimit -Sn 64; $FERRY mpirun -n 40 sh -c 'ulimit -n'";
    assert_eq!(create_shell_command(job).run().expect_sorted_lines(), ["64"; 40]);
    let blocked =
        create_mpirun_command("-n 1 grep SigBlk /proc/self/status").run().expect_success();
    assert_eq!(blocked, "SigBlk:\t0000000000000000\n");
}
