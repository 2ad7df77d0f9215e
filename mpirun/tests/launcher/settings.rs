//! Settings as `ferry info` and a job see them.

use crate::harness::*;

/// The value and origin of `name` in the output of `ferry info`.
fn get_setting_entry(info: CommandResult, name: &str) -> String {
    let info = info.expect_success();
    let line = info.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn info_shows_values_and_origins() {
    let info = || create_shell_command("FERRY_EAGER_LIMIT=10M $FERRY info").run();
    assert_eq!(
        get_setting_entry(info(), "FERRY_SHM_EAGER_LIMIT"),
        "10485760 FERRY_EAGER_LIMIT=10M"
    );
    assert_eq!(get_setting_entry(info(), "FERRY_STATS"), "0 default");
}

#[test]
fn vendor_options_override_inherited_settings() {
    for (option, name) in [
        ("--mca btl_self_eager_limit", "FERRY_SELF_EAGER_LIMIT"),
        ("--mca btl_sm_eager_limit", "FERRY_SHM_EAGER_LIMIT"),
        ("-mca btl_vader_eager_limit", "FERRY_SHM_EAGER_LIMIT"),
        ("-env I_MPI_EAGER_THRESHOLD", "FERRY_SELF_EAGER_LIMIT"),
        ("-genv I_MPI_INTRANODE_EAGER_THRESHOLD", "FERRY_SHM_EAGER_LIMIT"),
    ] {
        for inherited in ["", "FERRY_EAGER_LIMIT=1"] {
            let mut info = create_shell_command(&format!(
                "{inherited} $FERRY mpirun -n 1 {option} 777 $FERRY info"
            ));
            assert!(
                get_setting_entry(info.run(), name).starts_with("777 "),
                "{inherited} {option}"
            );
        }
    }
}

#[test]
fn invalid_value_prevents_the_launch() {
    let result = create_mpirun_command("-n 4 echo").env("FERRY_EAGER_LIMIT", "lots").run();
    result.assert_failure(2, &["FERRY_EAGER_LIMIT", "lots", "64k"]);
    assert_eq!(result.stdout, "");
    create_mpirun_command("--mca btl_sm_eager_limit -1 true")
        .run()
        .assert_failure(2, &["btl_sm_eager_limit"]);
    create_shell_command("FERRY_STATS=2 $FERRY info").run().assert_failure(2, &["FERRY_STATS"]);
}

#[test]
fn an_empty_value_on_the_command_line_unsets_an_inherited_one() {
    let info =
        create_shell_command("FERRY_STATS=bad $FERRY mpirun -n 1 -x FERRY_STATS= $FERRY info")
            .run();
    assert_eq!(get_setting_entry(info, "FERRY_STATS"), "0 default");
}

#[test]
fn unknown_setting_is_reported_once_per_job() {
    let suggestion = ["FERRY_EGER_LIMIT", "did you mean FERRY_EAGER_LIMIT?"];
    create_mpirun_command("-n 4 RANK finalize")
        .env("FERRY_EGER_LIMIT", "1")
        .run()
        .assert_failure(0, &suggestion);
    create_mpirun_command("-n 4 env FERRY_EGER_LIMIT=1 RANK finalize")
        .run()
        .assert_failure(0, &suggestion);
    create_command(RANK).env("FERRY_EGER_LIMIT", "1").run().assert_failure(0, &suggestion);
}

#[test]
fn ignored_vendor_option_is_reported_once_per_job() {
    for (option, name) in [
        ("--mca pml ob1", "pml"),
        ("-genv I_MPI_WAIT_MODE 1", "I_MPI_WAIT_MODE"),
        ("--prefix /opt", "--prefix"),
    ] {
        let line = format!("{option} -n 2 RANK finalize : -n 2 RANK finalize");
        create_mpirun_command(&line).run().assert_failure(0, &[name, "ignored"]);
    }
}

#[test]
fn the_reference_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/settings.md");
    let reference = create_command(FERRY).args(["info", "--markdown"]).run().expect_success();
    assert!(
        std::fs::read_to_string(path).unwrap() == reference,
        "run: cargo run -p ferry-mpirun -- info --markdown > docs/settings.md"
    );
}
