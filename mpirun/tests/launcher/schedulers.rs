//! Hosts and launchers from the environment, with mocks of each scheduler's programs.

use crate::harness::*;
use crate::remote::{SHOW_HOST, create_cluster_command, get_rank_hosts};
use std::os::unix::fs::symlink;
use std::process::Command;
use tempfile::TempDir;

/// Has the mock programs, the host files `slots` and `queues`, and the mocks' `log`.
struct MockCluster(TempDir);

impl MockCluster {
    fn new(programs: &[&str]) -> Self {
        let directory = create_temp_directory();
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/mock_launcher.sh");
        programs.iter().for_each(|name| symlink(script, directory.path().join(name)).unwrap());
        let cluster = Self(directory);
        cluster.write_file("slots", "x slots=2\ny:1 port=2222\n");
        cluster.write_file("queues", "x 2 all.q@x UNDEFINED\ny 1 all.q@y 0,0:0,1\n");
        cluster
    }

    fn write_file(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    /// `variables` has `NAME=VALUE` words.
    fn create_command(&self, variables: &str, line: &str) -> Command {
        let mut command = create_mpirun_command(line);
        command.env("PATH", format!("{}:/usr/bin:/bin", self.0.path().display()));
        for variable in shlex::split(variables).unwrap() {
            command.envs(variable.split_once('='));
        }
        command.current_dir(&self.0);
        command
    }

    /// The sorted command lines of the mocks, without the relay's command.
    fn take_log(&self) -> Vec<String> {
        let log = std::fs::read_to_string(self.0.path().join("log")).unwrap_or_default();
        self.write_file("log", "");
        let mut lines: Vec<String> = log.lines().map(Into::into).collect();
        lines.sort();
        lines
    }
}

#[test]
fn each_environment_selects_its_hosts_and_launcher() {
    let cluster = MockCluster::new(&["ssh", "blaunch", "qrsh"]);
    cluster.write_file("names", "x\ny\n");
    let line = format!("-n 3 {SHOW_HOST}");
    let operator_shell =
        ["ssh -o ConnectionAttempts=10 -p 2222 y", "ssh -o ConnectionAttempts=10 x"];
    for (variables, expected_log) in [
        ("LSB_MCPU_HOSTS='x 2 y 1'", ["blaunch x", "blaunch y"]),
        ("LSB_DJOB_HOSTFILE=slots", ["blaunch x", "blaunch y"]),
        ("LSB_MCPU_HOSTS='x 2 y 1' I_MPI_HYDRA_BOOTSTRAP=ssh", ["ssh x", "ssh y"]),
        ("PE_HOSTFILE=queues", ["qrsh -inherit x", "qrsh -inherit y"]),
        ("I_MPI_HYDRA_HOST_FILE=names I_MPI_PERHOST=2", ["ssh x", "ssh y"]),
        ("COBALT_NODEFILE=queues", ["ssh x", "ssh y"]),
        ("FERRY_HOSTFILE=queues LSB_MCPU_HOSTS='z 9' FERRY_RSH='ssh : rsh'", ["ssh x", "ssh y"]),
        (
            "OMPI_MCA_orte_default_hostfile=slots OMPI_MCA_orte_keep_fqdn_hostnames=true \
             OMPI_MCA_orte_set_default_slots=2 OMPI_MCA_plm_rsh_args='-o ConnectionAttempts=10'",
            operator_shell,
        ),
        (
            "I_MPI_HYDRA_HOST_FILE=slots \
             I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS='-o ConnectionAttempts=10'",
            operator_shell,
        ),
        (
            "HYDRA_HOST_FILE=slots HYDRA_LAUNCH_EXTRA_ARGS='-o ConnectionAttempts=10'",
            operator_shell,
        ),
    ] {
        let hosts = get_rank_hosts(&mut cluster.create_command(variables, &line));
        assert_eq!(hosts, "xxy", "{variables}");
        assert_eq!(cluster.take_log(), expected_log, "{variables}");
    }
}

#[test]
fn options_select_the_remote_shell() {
    let cluster = MockCluster::new(&["ssh", "rsh"]);
    for (options, expected_log) in [
        ("--mca plm_rsh_args '-p 12345'", &["ssh -p 12345 x"][..]),
        ("-bootstrap ssh -bootstrap-exec rsh -bootstrap-exec-args -4", &["rsh -4 x"]),
        ("-launcher fork", &[]),
    ] {
        cluster.create_command("", &format!("{options} -H x true")).run().expect_success();
        assert_eq!(cluster.take_log(), expected_log, "{options}");
    }
}

#[test]
fn host_specific_variables_are_not_forwarded() {
    let cluster = MockCluster::new(&["ssh", "blaunch"]);
    let line = "sh -c 'echo $TMPDIR ${CUDA_VISIBLE_DEVICES-unset}'";
    for (variables, expected) in [
        ("LSB_MCPU_HOSTS='x 1' TMPDIR=/first CUDA_VISIBLE_DEVICES=1", "/x 1\n"),
        ("PBS_NODEFILE=queues TMPDIR=/first CUDA_VISIBLE_DEVICES=GPU-8e1", "/first unset\n"),
    ] {
        let mut command = cluster.create_command(variables, &format!("-n 1 {line}"));
        assert_eq!(command.run().expect_success(), expected);
    }
}

#[test]
fn pbs_attaches_the_session_of_every_rank() {
    let cluster = MockCluster::new(&["ssh", "pbs_attach"]);
    let line = "-H localhost,x sh -c 'cut -d\" \" -f6 /proc/$$/stat'";
    let variables = "PBS_NODEFILE=queues PBS_JOBID=7.server PBS_EXEC=/nonexistent";
    let sessions = cluster.create_command(variables, line).run().expect_sorted_lines();
    let log = cluster.take_log();
    assert_eq!((sessions.len(), log.len()), (3, 4), "{log:?}");
    for session in sessions {
        assert!(log.contains(&format!("pbs_attach -j 7.server -p {session}")), "{log:?}");
    }
    let result = cluster.create_command(variables, "true").env("PBS_JOBID", "unknown").run();
    result.assert_failure(0, &["pbs_attach failed", "job not found"]);
}

#[test]
fn missing_scheduler_support_is_reported() {
    let cluster = MockCluster::new(&["ssh"]);
    for (variables, status, expected) in [
        ("FLUX_URI=local:///socket", 0, "flux run"),
        ("LSB_MCPU_HOSTS='x 1'", 0, "blaunch is not in PATH"),
        ("PBS_NODEFILE=queues PBS_JOBID=7 PBS_EXEC=/nonexistent", 0, "pbs_attach is not in PATH"),
        ("LSB_MCPU_HOSTS='x y'", 2, "LSB_MCPU_HOSTS: \"y\" is not a slot count"),
        ("HYDRA_HOST_FILE=missing", 2, "HYDRA_HOST_FILE: cannot read the host file"),
    ] {
        cluster.create_command(variables, "-n 1 true").run().assert_failure(status, &[expected]);
    }
}

#[test]
fn slurm_step_does_not_inherit_the_resources_of_one_task() {
    let cluster = MockCluster::new(&["srun"]);
    let variables = "SLURM_JOB_ID=1 SLURM_JOB_NODELIST=x SLURM_CPUS_PER_TASK=8 SLURM_EXACT=1 \
        SLURM_TRES_PER_TASK=gres/gpu=1 OMPI_MCA_plm_slurm_args=--external-launcher \
        I_MPI_HYDRA_BOOTSTRAP=slurm I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS=--external-launcher";
    let line = "sh -c 'echo $SLURM_CPUS_PER_TASK $SLURM_TRES_PER_TASK; echo $LAUNCHER_VARIABLES'";
    assert_eq!(
        cluster.create_command(variables, line).run().expect_success(),
        "8 gres/gpu=1\nSLURM_EXTERNAL_LAUNCHER SLURM_JOB_ID SLURM_JOB_NODELIST\n"
    );
}

#[test]
fn btl_list_for_ucx_is_ignored_with_one_notice() {
    let get_transports = |options: &str| {
        let line = format!("{options} -n 1 sh -c '$FERRY info | grep FERRY_TRANSPORTS'");
        create_mpirun_command(&line).run()
    };
    let result = get_transports("-mca pml ucx --mca btl self,vader");
    result.assert_failure(0, &["OMPI_MCA_btl is ignored"]);
    assert_eq!(result.stdout, get_transports("").expect_success());
    let between_hosts = get_transports("--mca btl self,vader -launcher fork -H x true : -H y");
    between_hosts.assert_failure(0, &["no transport between hosts"]);
    assert_eq!(between_hosts.stdout, result.stdout);
}

#[test]
fn app_file_lists_the_programs() {
    let cluster = MockCluster::new(&[]);
    let text = "\u{feff}# job\r\n-genv A 'a b'\r\n-n 1 printenv A\r\n\r\n-n 2 \\\r\n echo \"c  d\" # e\r\n";
    cluster.write_file("job", text);
    for options in ["--app job -l", "-l -configfile job"] {
        let lines = cluster.create_command("", options).run().expect_sorted_lines();
        assert_eq!(lines, ["[0] a b", "[1] c  d", "[2] c  d"]);
    }
    cluster.write_file("recursive", "--app recursive");
    cluster.write_file("quote", "echo 'a");
    for (line, expected) in [
        ("--app recursive", "once"),
        ("--app job echo", "once"),
        ("--app quote", "unterminated quote"),
        ("--app /dev/zero", "larger than 4 MB"),
        ("--app /dev/null", "no program"),
    ] {
        cluster.create_command("", line).run().assert_failure(2, &[expected]);
    }
}

#[test]
fn usize_sets_the_universe_size() {
    for (options, expected) in [("-usize 77", " 77\n"), ("-usize SYSTEM", " 3\n")] {
        let line = format!("{options} -H x:3 -n 1 RANK oversubscribed finalize");
        assert!(create_cluster_command(&line).run().expect_success().ends_with(expected));
    }
}

#[test]
fn quiet_hides_notices_but_not_failures() {
    let line = "-q --mca coll tuned -n 1 env FERRY_UNKNOWN=1 RANK finalize exit=3";
    create_mpirun_command(line).run().assert_failure(3, &["exited with status 3"]);
}

#[test]
fn failed_shared_step_is_replaced_by_one_step_a_node() {
    let cluster = MockCluster::new(&["srun"]);
    // The mock does not tell its task where to connect.
    let result = cluster.create_command("SLURM_JOB_ID=1 SLURM_JOB_NODELIST=x,y", "echo").run();
    result.assert_failure(0, &["each gets its own", "SLURM_LAUNCH_NODE_IPADDR"]);
    assert_eq!((result.stdout.as_str(), cluster.take_log().len()), ("\n\n", 3));
}

#[test]
fn failure_in_a_container_names_the_directory_to_mount() {
    let cluster = MockCluster::new(&[]);
    symlink("/bin/false", cluster.0.path().join("apptainer")).unwrap();
    let prefix = std::path::Path::new(FERRY).ancestors().nth(2).unwrap().display();
    let run_container = |options: &str| {
        cluster.create_command("", &format!("-n 2 apptainer exec {options} image.sif a")).run()
    };
    run_container("").assert_failure(1, &[&format!("add --bind {prefix} --env")]);
    assert!(!run_container(&format!("--bind {prefix}")).stderr.contains("container"));
}
