//! How an MPI process finds its job.

use crate::harness::*;

#[test]
fn ranks_get_rank_size_and_shared_memory() {
    let mut job =
        create_mpirun_command("-n 2 RANK barrier show finalize : -n 1 RANK barrier show finalize");
    assert_eq!(
        job.run().expect_sorted_lines(),
        ["rank 0 of 3 app 0", "rank 1 of 3 app 0", "rank 2 of 3 app 1"]
    );
}

#[test]
fn ranks_get_the_oversubscription_flag() {
    assert_eq!(
        create_mpirun_command("-host localhost:7 -n 1 RANK oversubscribed finalize")
            .run()
            .expect_success(),
        "false 7\n"
    );
    let ranks = std::thread::available_parallelism().unwrap().get() + 1;
    let output = create_mpirun_command(&format!("-n {ranks} RANK 0:oversubscribed finalize"))
        .run()
        .expect_success();
    assert_eq!(output, format!("true {ranks}\n"));
}

#[test]
fn process_without_mpirun_is_a_singleton() {
    assert_eq!(
        create_command(RANK).args(["barrier", "show"]).run().expect_success(),
        "rank 0 of 1 app 0\n"
    );
    assert_eq!(create_command(RANK).arg("abort=7").run().status.code(), Some(7));
}

#[test]
fn a_wrapper_may_close_every_descriptor() {
    let wrapper = "for n in {3..99}; do exec {n}>&-; done; $RANK barrier show finalize; true";
    assert_eq!(
        create_mpirun_command(&format!("-n 2 bash -c '{wrapper}'"))
            .run()
            .expect_sorted_lines()
            .len(),
        2
    );
}

#[test]
fn sequential_processes_each_get_new_shared_memory() {
    let wrapper = "for n in 1 2 3; do $RANK barrier 0:show finalize; done";
    assert_eq!(
        create_mpirun_command(&format!("-n 3 sh -c '{wrapper}'")).run().expect_sorted_lines(),
        ["rank 0 of 3 app 0"; 3]
    );
}

#[test]
fn a_second_program_on_only_some_ranks_fails_the_job() {
    let line = "-n 1 RANK finalize : -n 1 sh -c '$RANK finalize; $RANK barrier'";
    create_mpirun_command(line)
        .run()
        .assert_failure(1, &["rank 0 on host", "MPI program number 2", "rank 1"]);
}

#[test]
fn child_of_a_rank_is_a_singleton() {
    let child = "'1:shell=$RANK barrier show abort=4'";
    let mut job = create_mpirun_command(&format!("-n 2 RANK {child} barrier finalize {child}"));
    assert_eq!(job.run().expect_sorted_lines(), ["rank 0 of 1 app 0"; 2]);
}

#[test]
fn a_rank_may_run_an_mpirun_of_its_own() {
    let mut job = create_mpirun_command(
        "-n 3 RANK '2:shell=$FERRY mpirun -n 2 $RANK barrier show finalize' finalize",
    );
    assert_eq!(job.run().expect_sorted_lines(), ["rank 0 of 2 app 0", "rank 1 of 2 app 0"]);
}

#[test]
fn two_programs_cannot_be_one_rank_at_once() {
    let wrapper = "$RANK show hang | { read line; $RANK show; exit 0; } 2>&1";
    let mut job = create_mpirun_command(&format!("-n 1 sh -c '{wrapper}'")).start();
    assert!(job.read_lines(1)[0].contains("another MPI program is already rank 0"));
    job.child.kill().unwrap();
    job.finish();
}

#[test]
fn wrapper_that_corrupts_the_environment_is_reported() {
    for (wrapper, expected_message) in [
        ("env -i", "FERRY_JOB was taken out"),
        ("env FERRY_RANK=5", "no rank 5"),
        ("env -u FERRY_RANK", "FERRY_RANK"),
    ] {
        let result = create_mpirun_command(&format!("-n 2 {wrapper} RANK show")).run();
        assert_eq!((result.status.code(), &*result.stdout), (Some(9), ""));
        assert!(result.stderr.contains(expected_message), "{result:?}");
    }
}

#[test]
fn the_variables_of_a_finished_job_give_an_error() {
    let name = create_mpirun_command("-n 1 printenv FERRY_JOB").run().expect_success();
    let mut late = create_command(RANK);
    late.env("FERRY_JOB", name.trim())
        .env("FERRY_RANK", "0")
        .run()
        .assert_failure(9, &["cannot reach"]);
}

#[test]
fn unsupported_launcher_is_an_error_with_a_hint() {
    for name in ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"] {
        create_command(RANK).env(name, "4").run().assert_failure(9, &[name, "Ferry's mpirun"]);
        create_command(RANK).env(name, "1").run().expect_success();
        create_mpirun_command("-n 2 RANK barrier finalize").env(name, "4").run().expect_success();
    }
    // A batch script is one task, whatever the size of its allocation.
    create_command(RANK).env("SLURM_NTASKS", "4").run().expect_success();
}
