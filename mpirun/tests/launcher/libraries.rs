//! Which MPI library a binary loads, tested with stub libraries that return their name.

use crate::harness::*;
use std::process::Command;
use tempfile::TempDir;

const RPATH: &str = r#"-Wl,--disable-new-dtags,-rpath,"$PWD/vendor""#;

/// A tree with our libraries and a vendor's `library`, which `./prog` links with `flags` and
/// `./indirect` gets through a library that does. `./opener` opens its arguments in turn.
fn create_fixture(library: &str, flags: &str) -> TempDir {
    let fixture = create_temp_directory();
    install_binary(fixture.path(), "mpirun");
    let script = format!(
        r#"set -e; mkdir -p lib/ferry vendor
        make -s -C "$SOURCES/.." TREE="$PWD" "$PWD/lib/ferry/ferry-auditor.so"
        library() {{
            echo "const char *name(void) {{ return \"$1\"; }}" |
                cc -shared -fPIC -x c - -Wl,-soname,$3 -o $2/$3
        }}
        library ferry lib/ferry libmpi.so.12
        library ferry-40 lib/ferry libmpi.so.40
        library vendor vendor {library}
        ln -s {library} vendor/libmpi.so
        echo 'int puts(const char *); const char *name(void); int main(void) {{ puts(name()); }}' >main.c
        cc main.c -o prog -Lvendor -l:{library} {flags}
        cc main.c -shared -fPIC -o libmain.so -Lvendor -l:{library} {flags}
        cc -o indirect ./libmain.so -Wl,-rpath-link,vendor
        cc "$SOURCES/tests/support/opener.c" -o opener -ldl {flags}"#
    );
    create_fixture_command(&fixture, &script)
        .env("SOURCES", env!("CARGO_MANIFEST_DIR"))
        .run()
        .expect_success();
    fixture
}

fn create_fixture_command(fixture: &TempDir, script: &str) -> Command {
    let mut command = create_shell_command(script);
    command.current_dir(fixture);
    command
}

#[test]
fn ferry_library_overrides_every_vendor_search_path() {
    for flags in ["", r#"-Wl,--enable-new-dtags,-rpath,"$PWD/vendor""#, RPATH] {
        let fixture = create_fixture("libmpi.so.12", flags);
        let output = |line: &str| {
            create_fixture_command(&fixture, line)
                .env("LD_LIBRARY_PATH", "vendor")
                .run()
                .expect_success()
        };
        for program in [
            "./prog",
            "./indirect",
            "env A=1 ./prog",
            "sh -c 'exec ./prog'",
            "sh -c 'LD_LIBRARY_PATH=vendor ./prog'",
            "./opener libmpi.so",
            "./opener libmpi.so.12",
            "./opener vendor/libmpi.so.12",
        ] {
            assert_eq!(output(program), "vendor\n", "{program} {flags}");
            assert_eq!(
                output(&format!("bin/mpirun -n 1 {program}")),
                "ferry\n",
                "{program} {flags}"
            );
        }
    }
}

#[test]
fn a_name_without_a_version_gets_the_abi_that_the_program_expects() {
    let fixture = create_fixture("libmpi.so.40", RPATH);
    for (arguments, expected) in [
        ("./opener libmpi.so", "ferry\n"),
        ("./opener vendor/libmpi.so", "ferry-40\n"),
        ("./opener libmpi.so.40 libmpi.so", "ferry-40\nferry-40\n"),
        ("./opener nowhere/libmpi.so.40", "none\n"),
        ("--abi openmpi ./opener libmpi.so", "ferry-40\n"),
        ("--abi mpich ./prog", "ferry\n"),
    ] {
        let job = format!("bin/mpirun -n 1 {arguments}");
        assert_eq!(
            create_fixture_command(&fixture, &job).run().expect_success(),
            expected,
            "{arguments}"
        );
    }
    create_fixture_command(&fixture, "bin/mpirun --abi lam ./prog")
        .run()
        .assert_failure(2, &["lam", "mpich, openmpi"]);
}

#[test]
fn ferry_env_works_without_mpirun_and_is_idempotent() {
    let fixture = create_fixture("libmpi.so.40", RPATH);
    install_binary(fixture.path(), "ferry");
    let script = r#"export LD_LIBRARY_PATH='it'\''s $(here)'; first=$(bin/ferry env); eval "$first"
        ./prog; [[ $(bin/ferry env) == "$first" ]] && echo "${LD_LIBRARY_PATH##*:}"
        eval "$(bin/ferry env --abi mpich)"; ./prog"#;
    assert_eq!(
        create_fixture_command(&fixture, script).run().expect_success(),
        "ferry-40\nit's $(here)\nferry\n"
    );
}

#[test]
fn auditor_reserves_static_tls_for_libraries() {
    let script = r#"echo '__thread char big[6000]; char *get(void) { return big; }' |
            cc -shared -fPIC -ftls-model=initial-exec -x c - -o libbig.so
        cc main.c -o prog -Wl,--no-as-needed ./libbig.so -Lvendor -lmpi
        bin/mpirun -n 1 --abi mpich ./prog"#;
    assert_eq!(
        create_fixture_command(&create_fixture("libmpi.so.12", ""), script).run().expect_success(),
        "ferry\n"
    );
}

#[test]
fn unsupported_binary_is_rejected_unless_abi_is_set() {
    let fixture = create_fixture("libmpi.so.20", RPATH);
    let result = create_fixture_command(&fixture, "bin/mpirun -n 2 ./prog").run();
    result.assert_failure(126, &["libmpi.so.20", "does not have", "mpicc", "--abi"]);
    assert_eq!(result.stdout, "");
    assert_eq!(
        create_fixture_command(&fixture, "bin/mpirun -n 1 --abi openmpi ./prog")
            .run()
            .expect_success(),
        "ferry-40\n"
    );
}

#[test]
fn pmi_request_from_a_vendor_library_terminates_the_job() {
    let mut job = create_mpirun_command(
        "-n 2 bash -c 'echo cmd=init >&$PMI_FD; read -u $PMI_FD; echo alone'",
    );
    let result = job.run();
    result.assert_failure(126, &["another MPI's library", "--abi"]);
    assert_eq!(result.stdout, "");
}
