//! The compiler wrappers.

use crate::harness::*;
use std::path::Path;

/// The arguments that `name` prints when installed in a tree called `tree_name`, shown as `TREE`.
fn get_wrapper_output(tree_name: &str, name: &str, line: &str) -> String {
    let temp_directory = create_temp_directory();
    let tree = temp_directory.path().canonicalize().unwrap().join(tree_name);
    let mut wrapper = create_command(install_binary(&tree, name));
    let output =
        wrapper.env("FERRY_CXX", "ccache g++").args(line.split(' ')).run().expect_success();
    shlex::split(&output).unwrap().join(" ").replace(tree.to_str().unwrap(), "TREE")
}

const LINK_FLAGS: &str = "-LTREE/lib -Wl,-rpath,TREE/lib -Wl,--enable-new-dtags -lmpi_abi";

#[test]
fn queries_show_the_command_and_its_parts() {
    let mpicc = |line| get_wrapper_output("a $tree", "mpicc", line);
    assert_eq!(mpicc("-show"), format!("cc -ITREE/include {LINK_FLAGS}"));
    assert_eq!(mpicc("a.c --showme -o a"), format!("cc -ITREE/include a.c -o a {LINK_FLAGS}"));
    assert_eq!(mpicc("--showme:compile"), "-ITREE/include");
    assert_eq!(mpicc("-showme:link"), LINK_FLAGS);
    assert_eq!(get_wrapper_output("tree", "mpicxx", "-compile_info"), "ccache g++ -ITREE/include");
    assert!(
        get_wrapper_output("a,b", "mpicc", "-show").contains("-Xlinker -rpath -Xlinker TREE/lib")
    );
}

#[test]
fn link_flags_are_added_only_when_linking() {
    for line in ["-c a.c", "-E a.c", "-S a.c", "-MM a.c", "-v", "--version"] {
        let output = get_wrapper_output("tree", "mpicc", &format!("-cc=echo {line}"));
        assert_eq!(output, format!("-ITREE/include {line}"));
    }
    assert!(get_wrapper_output("tree", "mpicc", "-cc=echo -MD a.c").ends_with(LINK_FLAGS));
}

#[test]
fn compiler_exit_status_is_propagated() {
    assert_eq!(
        create_shell_command("FERRY_CC=false $FERRY mpicc a.c").run().status.code(),
        Some(1)
    );
    create_shell_command("FERRY_CC=missing-cc $FERRY mpicc a.c")
        .run()
        .assert_failure(127, &["missing-cc", "FERRY_CC"]);
}

#[test]
fn applications_link_dynamically_and_statically() {
    let tree = std::env::var_os("FERRY_TEST_TREE").unwrap_or("build/dev".into());
    let bin = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(tree).join("bin");
    assert!(bin.exists(), "no {bin:?}: run 'make PROFILE=dev' or set FERRY_TEST_TREE");
    let temp_directory = create_temp_directory();
    let program = r#"
        #include <mpi.h>
        #include <stdio.h>
        int main(void) {
            int size;
            MPI_Init(NULL, NULL);
            MPI_Comm_size(MPI_COMM_WORLD, &size);
            printf("%d\n", size);
            return MPI_Finalize();
        }"#;
    std::fs::write(temp_directory.path().join("a.c"), program).unwrap();
    for (flag, shared_libraries) in [("", "1"), ("-static-mpi", "0")] {
        let script = format!(
            r#""$BIN/mpicc" {flag} a.c && ./a.out && "$BIN/mpiexec" -n 2 ./a.out &&
            ldd a.out | grep libmpi_abi | wc -l"#
        );
        let output = create_shell_command(&script)
            .env("BIN", &bin)
            .current_dir(&temp_directory)
            .run()
            .expect_success();
        assert_eq!(output, format!("1\n2\n2\n{shared_libraries}\n"));
    }
}
