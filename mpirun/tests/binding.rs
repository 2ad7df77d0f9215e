//! CPU binding, which needs a machine with two CPUs.

#[expect(dead_code, reason = "the launcher's other tests use the rest")]
#[path = "launcher/harness.rs"]
mod harness;

use ferry_sys::cpu_topology::get_allowed_cpus;
use ferry_test_harness::{Skip, TestResult};
use harness::*;
use std::process::ExitCode;

fn main() -> ExitCode {
    ferry_test_harness::run_tests![binding_stays_inside_the_cpuset,]
}

fn binding_stays_inside_the_cpuset() -> TestResult {
    let [first, second, ..] = get_allowed_cpus()[..] else {
        return Err(Skip("binding needs two CPUs".into()));
    };
    let masks = |cpus: &str, options: &str| {
        let show = "sed -n 's/Cpus_allowed_list:.//p' /proc/self/status";
        let mut masks =
            create_shell_command(&format!("taskset -c {cpus} $FERRY mpirun {options} {show}"))
                .run()
                .expect_sorted_lines();
        masks.sort_by_key(String::len);
        masks
    };
    let (both, first, second) =
        (format!("{first},{second}"), first.to_string(), second.to_string());
    let unbound = masks(&both, "-n 1 --bind-to none").remove(0);
    assert!(unbound.contains([',', '-']));
    assert_eq!(masks(&both, "-n 1"), [&*unbound]);
    assert_eq!(masks(&both, "-n 2"), [&*first, &second]);
    assert_eq!(masks(&both, "-n 3"), [&*unbound; 3]);
    assert_eq!(masks(&both, "-n 3 -bind-to hwthread"), [&*first, &first, &second]);
    assert_eq!(masks(&both, "-n 1 --map-by slot:PE=2:hwtcpus"), [&*unbound]);
    assert_eq!(masks(&both, &format!("-n 1 -genv I_MPI_PIN_PROCESSOR_LIST {second}")), [&*second]);
    for unit in ["core", "socket", "numa"] {
        assert_eq!(masks(&second, &format!("-n 2 --bind-to {unit}")), [&*second; 2]);
    }
    Ok(())
}
