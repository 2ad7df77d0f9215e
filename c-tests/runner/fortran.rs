//! Builds the programs of `fortran-tests/`.

use std::path::Path;
use std::process::Command;

use crate::header::Abi;

pub const TEST_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../fortran-tests");

pub fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "f" || extension == "f90")
}

/// A vendor's modules suit one version of gfortran, so these are Debian's and not conda's.
fn build_wrapper_command(tree: &Path, abi: Abi) -> Command {
    match abi {
        Abi::Standard => Command::new(tree.join("bin/mpifort")),
        vendor => {
            let mut command = Command::new(format!("mpifort.{}", vendor.name()));
            command.arg("-fallow-argument-mismatch");
            command
        }
    }
}

/// Why programs cannot be built for the ABI here, if they cannot.
pub fn skip_reason(tree: &Path, abi: Abi) -> Option<String> {
    let mut wrapper = build_wrapper_command(tree, abi);
    let works = wrapper.arg("--version").output().is_ok_and(|output| output.status.success());
    (!works).then(|| format!("no {}: 'make test' installs it", wrapper.get_program().display()))
}

/// The compiler command, without the source and the output. Module files go beside `binary`.
pub fn build_compiler_command(tree: &Path, abi: Abi, source: &Path, binary: &Path) -> Command {
    let mut command = build_wrapper_command(tree, abi);
    command.current_dir(binary.parent().expect("the binary is in a directory")).args(["-O2", "-g"]);
    command.args(Some(source.with_extension("c")).filter(|c_source| c_source.exists()));
    command
}
