//! `ferry env`: the variables that `mpirun` would set for the loader, for use with other launchers.

use crate::agent::libraries;
use crate::failure::Failure;
use crate::install_prefix::InstallPrefix;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

/// Returns POSIX shell commands. The variable that detects Open MPI is omitted, since it marks
/// `PMI_FD` as the detector's socket.
pub fn format_exports(abi: Option<&str>) -> Result<Vec<u8>, Failure> {
    let get_variable = |name: &str| match (name, abi) {
        ("FERRY_ABI", Some(abi)) => Some(abi.into()),
        _ => std::env::var_os(name),
    };
    let variables = libraries::build_generic_variables(&InstallPrefix::find()?, get_variable)?;
    let format_line = |(name, value): &(OsString, OsString)| {
        let value = shlex::bytes::try_quote(value.as_bytes()).expect("no variable contains a NUL");
        [b"export ", name.as_bytes(), b"=", &value, b"\n"].concat()
    };
    Ok(variables.iter().flat_map(format_line).collect())
}
