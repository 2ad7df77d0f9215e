//! The placement options on synthetic topologies. `peer_placement.rs` compares them with their own
//! launchers.

use crate::harness::*;
use std::process::Command;

/// CPUs 0-7, a core each.
const TWO_PACKAGES: &str = "package:2 core:4 pu:1";
/// Core N has CPUs N and N + 8.
const TWO_THREADS: &str = "package:2 [numa] l3:2 core:2 pu:2(indexes=2*8:1*2)";

/// `line` may start with assignments to variables.
fn create_dry_run(topology: &str, line: &str) -> Command {
    let words: Vec<_> = line.split(' ').collect();
    let (variables, options) =
        words.split_at(words.iter().position(|it| it.starts_with('-')).unwrap());
    let mut command = create_mpirun_command(&format!("--dry-run {} missing", options.join(" ")));
    command.envs(variables.iter().map(|variable| variable.split_once('=').unwrap()));
    command.env("FERRY_TOPOLOGY", topology);
    command
}

/// Each rank's CPUs, after its host if that has a name of one letter.
fn abbreviate_map(output: &str) -> String {
    let local_name = ferry_bootstrap::job::get_host_name();
    let abbreviate = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        ["rank", _, "host", host, "cpus", cpus, ..] if host == local_name => cpus.to_owned(),
        ["rank", _, "host", host, "cpus", cpus, ..] => format!("{host}:{cpus}"),
        _ => panic!("unexpected line {line:?}"),
    };
    output.lines().map(abbreviate).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_maps(topology: &str, cases: &[(&str, &str)]) {
    for (line, expected) in cases {
        let output = create_dry_run(topology, line).run().expect_success();
        assert_eq!(abbreviate_map(&output), *expected, "{line}");
    }
}

#[test]
fn dry_run_prints_a_line_for_each_rank() {
    let line = "--host a --map-by ppr:2:socket:PE=2 --bind-to core";
    assert_eq!(
        create_dry_run(TWO_PACKAGES, line).run().expect_success(),
        "rank 0 host a cpus 0-1\nrank 1 host a cpus 2-3\nrank 2 host a cpus 4-5\nrank 3 host a cpus 6-7\n"
    );
}

#[test]
fn default_binding_gives_equal_shares() {
    assert_maps(
        TWO_THREADS,
        &[
            ("-n 2", "0-3,8-11 4-7,12-15"),
            ("-n 3", "0-1,8-9 2-3,10-11 5-6,13-14"),
            ("-n 9", "0 8 9 10 11 4 5 6 7"),
            ("-n 17", &["0-15"; 17].join(" ")),
        ],
    );
}

#[test]
fn hosts_are_filled_as_the_options_say() {
    assert_maps(
        TWO_PACKAGES,
        &[
            ("-H a:2,b:2 -map-by NODE:OVERSUBSCRIBE", "a:0-3 b:0-3 a:4-7 b:4-7"),
            ("-H a:2,b:2 -rr -n 2", "a:0-7 b:0-7"),
            ("-H a:2,b:2 -pernode", "a:0-7 b:0-7"),
            ("-H a:2,b:2,a --map-by seq", "a:0-3 b:0-7 a:4-7"),
            ("-H localhost,b --nolocal", "b:0-7"),
            ("-H a:8,b:8 -n 3 --cpus-per-proc 4", "a:0-3 a:4-7 b:0-3"),
            ("-H a:8,b:8 -ppn 2 --bind-to socket", "a:0-3 a:4-7 b:0-3 b:4-7"),
            ("-H a:9,b:1 -n 9 --bind-to core", "a:0 a:1 a:2 a:3 a:4 a:5 a:6 a:7 b:0"),
            ("-H a:9,b:1 -n 10 --bind-to core", "a:0 a:0 a:1 a:2 a:3 a:4 a:5 a:6 a:7 b:0"),
        ],
    );
}

#[test]
fn open_mpi_4_forms_are_obeyed() {
    assert_maps(
        TWO_PACKAGES,
        &[
            ("-n 2 --map-by core:PE=2", "0-1 2-3"),
            ("-n 1 --map-by node:PE=6", "0-5"),
            ("-n 2 --map-by core --bind-to socket", "0-3 0-3"),
            ("-n 4 --map-by socket --rank-by core --bind-to core", "0 1 4 5"),
            ("--map-by ppr:2:socket:pe=2 --rank-by socket", "0-1 4-5 2-3 6-7"),
            ("-n 2 --bysocket --bind-to-core", "0 4"),
            ("-n 3 --map-by slot:PE=4 --bind-to core:overload-allowed", "0-3 4-7 0-3"),
            ("-n 2 --mca hwloc_base_binding_policy none", "0-7 0-7"),
            ("OMPI_MCA_rmaps_base_mapping_policy=socket:PE=3 -n 2", "0-2 4-6"),
        ],
    );
}

#[test]
fn cpu_lists_have_logical_numbers() {
    assert_maps(
        TWO_THREADS,
        &[
            ("--cpu-list 1,3", "1,3,9,11 1,3,9,11"),
            ("--cpu-set 2-4 --bind-to core", "2,10 3,11 4,12"),
            ("--cpu-set 0-3 --cpus-per-proc 2", "0-1,8-9 2-3,10-11"),
            ("--cpu-list 5,1 --bind-to cpu-list:ordered", "5,13 1,9"),
            ("--map-by pe-list=1,2:ordered:hwtcpus", "8 1"),
        ],
    );
}

#[test]
fn one_dash_selects_hydras_numbering() {
    assert_maps(
        TWO_PACKAGES,
        &[
            ("-n 4 -map-by socket -bind-to core", "0 4 1 5"),
            ("-n 4 --map-by socket --bind-to core", "0 1 4 5"),
            ("-n 2 -binding rr", "0 1"),
            ("-n 2 --bind-to core:2", "0-1 2-3"),
            ("HYDRA_BINDING=user:3,0+7 -n 3", "3 0,7 0-7"),
        ],
    );
}

#[test]
fn intel_variables_are_obeyed() {
    assert_maps(
        TWO_THREADS,
        &[
            ("I_MPI_PIN_DOMAIN=omp OMP_NUM_THREADS=4 -n 3", "0-1,8-9 2-3,10-11 4-5,12-13"),
            ("I_MPI_PIN_DOMAIN=4:platform -n 2", "0-3 4-7"),
            ("I_MPI_PIN_DOMAIN=4:scatter -n 2", "0,2,4,6 1,3,5,7"),
            ("I_MPI_PIN_DOMAIN=[55,AA00] -n 2", "0,2,4,6 9,11,13,15"),
            ("I_MPI_PIN_PROCESSOR_LIST=9,2-3 -n 4", "9 2 3 9"),
            ("I_MPI_PIN_PROCESSOR_LIST=allcores:map=scatter -n 4", "0 4 2 6"),
            ("-n 2 -binding domain=core;order=compact", "0,8 1,9"),
            ("I_MPI_PERHOST=allcores I_MPI_PIN_DOMAIN=1 -H a", "a:0 a:8 a:1 a:9 a:4 a:12 a:5 a:13"),
            ("I_MPI_PIN_PROCESSOR_LIST=allsocks -n 2", "0 4"),
            ("I_MPI_PIN_CELL=core I_MPI_PIN_PROCESSOR_EXCLUDE_LIST=0 -n 2", "1-3 4-7"),
            ("-H a -env I_MPI_PIN_DOMAIN core x : -H b -env I_MPI_PIN 0", "a:0,8 b:0-15"),
        ],
    );
    let result = create_dry_run(TWO_PACKAGES, "I_MPI_PIN_DOMAIN=socket -n 1 --bind-to core").run();
    result.assert_failure(0, &["I_MPI_PIN_DOMAIN is overridden"]);
    assert_eq!(abbreviate_map(&result.stdout), "0");
}

#[test]
fn binding_variable_is_reported_without_mpirun() {
    let result = create_command(RANK).env("I_MPI_PIN_DOMAIN", "core").run();
    result.assert_failure(0, &["I_MPI_PIN_DOMAIN is ignored"]);
    let mut command = create_mpirun_command("-n 1 RANK finalize");
    command.env("I_MPI_PIN_DOMAIN", "core").run().expect_success();
}

#[test]
fn mvapich_and_cray_forms_are_obeyed() {
    assert_maps(
        TWO_THREADS,
        &[
            ("MV2_ENABLE_AFFINITY=0 -n 2", "0-15 0-15"),
            ("MV2_CPU_MAPPING=0,2:4-5 -n 2", "0,2 4-5"),
            ("MV2_CPU_BINDING_POLICY=scatter -n 3", "0,8 4,12 1,9"),
            ("-n 2 --ppn 2 --depth=4 --cpu-bind depth", "0-3 4-7"),
            ("-n 2 -d 2 --cpu-bind core", "0-1,8-9 2-3,10-11"),
            ("-n 2 --cpu-bind=list:1-2,9:5", "1-2,9 5"),
        ],
    );
}

#[test]
fn rank_file_places_each_rank() {
    let directory = create_temp_directory();
    let run = |contents: &str, options: &str| {
        std::fs::write(directory.path().join("Ranks"), contents).unwrap();
        create_dry_run(TWO_PACKAGES, options).current_dir(directory.path()).run()
    };
    let contents = "\u{feff}RANK 1 = +n1 slot=1:0-2 # two\r\n\r\nrank 0=c slot=0:*;1:3\r\n\
                    rank 2=c slot=1,6\r\nrank 3=a slot=0:1,1:1\r\nrank 4=a";
    for options in ["-H a,b --rankfile Ranks", "-H a,b --map-by rankfile:file=Ranks"] {
        let output = run(contents, options).expect_success();
        assert_eq!(abbreviate_map(&output), "c:0-3,7 b:4-6 c:1,6 a:1,5 a:0-7");
    }
    for (contents, expected) in [
        ("rank 0=a slot=0", "no line for rank 1"),
        ("rank 0=a slot=0\nrank 2=a slot=1", "no line for rank 1"),
        ("rank 0=a slot=0\nrank 0=a slot=1", "line 2: rank 0 already"),
        ("rank 0=a slot=x", "line 1: write rank N=HOST"),
        ("rank 0=a slot=0\nrank 1=a slot=1:4", "no core 4"),
        ("rank 0=+n1 slot=0", "names host +n1"),
    ] {
        run(contents, "-n 2 -rf Ranks").assert_failure(2, &[expected]);
    }
}

#[test]
fn impossible_placements_are_refused() {
    for (line, expected) in [
        ("-n 3 --map-by slot:PE=4", "3 ranks of 4 cores each exceed its capacity of 2"),
        ("--map-by ppr:3:socket:PE=2", "exceed its capacity"),
        ("--map-by socket:PE=5", "needs 5 cores, but each package has at most 4"),
        ("-n 9 --bind-to core:no-overload", "exceed its capacity"),
        ("-n 9 --nooversubscribe", "no free slot for rank 8"),
        ("--map-by l3cache", "no L3 cache"),
        ("--map-by slot:PE=2 --bind-to socket", "cannot be combined"),
        ("--map-by slot:PE=2 -bind-to core:2", "cannot be combined"),
        ("-npersocket 1 --map-by node", "--map-by would replace"),
        ("--map-by dist", "--map-by takes"),
        ("--cpu-set 7-8", "no core 8"),
        ("-bind-to user:8", "CPU 8 is not among the job's CPUs, which are 0-7"),
        ("I_MPI_PIN_DOMAIN=moon -n 1", "I_MPI_PIN_DOMAIN=\"moon\" is not valid"),
        ("I_MPI_PIN_PROCESSOR_LIST=all:grain=2 -n 1", "is not valid"),
        ("-n 1 -env I_MPI_PIN_DOMAIN core x : -n 1", "different binding variables"),
    ] {
        create_dry_run(TWO_PACKAGES, line).run().assert_failure(2, &[expected]);
    }
    let result = create_shell_command("$FERRY mpirun -f <(echo a binding=rr) true").run();
    result.assert_failure(2, &["binding= is not supported"]);
    create_dry_run("package:2", "-n 1").run().assert_failure(2, &["FERRY_TOPOLOGY", "pu:COUNT"]);
}

#[test]
fn reports_show_the_binding() {
    let cpu = ferry_sys::cpu_topology::get_allowed_cpus()[0];
    let run = |options: &str| {
        let mut command = create_mpirun_command(&format!("-n 1 {options} true"));
        command.env("FERRY_TOPOLOGY", format!("pu:1(indexes={cpu})")).run()
    };
    let host = ferry_bootstrap::job::get_host_name();
    let expected = format!("rank 0 host {host} cpus {cpu} (package 0, core 0)\n");
    assert_eq!(run("--report-bindings").stderr, expected);
    for options in ["--display-map", "--display map", "-genv I_MPI_DEBUG 5"] {
        assert_eq!(run(options).expect_success(), expected);
    }
    assert_eq!(run("-genv I_MPI_DEBUG 1").expect_success(), "");
    assert!(run("--display-map --bind-to none").expect_success().ends_with(" (unbound)\n"));
}

#[test]
fn each_host_is_placed_on_its_own_topology() {
    // Host `a` has two packages of two cores, and `b` has one of four.
    let script = r#"case $1 in a) t="package:2 core:2";; *) t="core:4";; esac
        FERRY_TOPOLOGY="$t pu:1" exec sh -c "exec $2""#;
    let run = |options: &str| {
        let mut command = create_mpirun_command(&format!("-q --display-map -H a:4,b:4 {options}"));
        command.env("FERRY_RSH", shlex::try_join(["sh", "-c", script, "login"]).unwrap()).run()
    };
    for (options, expected) in [
        ("--map-by ppr:1:socket true", "a:0-1 a:2-3 b:0-3"),
        ("--map-by socket:PE=2 -n 3 true", "a:0-1 a:2-3 b:0-1"),
        ("-ppn 1 -bind-to socket true", "a:0-1 b:0-3"),
    ] {
        assert_eq!(abbreviate_map(&run(options).expect_success()), expected);
    }
    let result = run("-ppn 1 -bind-to socket:2 echo started");
    result.assert_failure(2, &["host b", "needs 2 packages"]);
    assert_eq!(result.stdout, "");
}
