//! Writes one ABI's headers, and the files that its Fortran modules include, into a directory.

use ferry_codegen::{Library, fortran, generate_vendor_headers};
use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let usage = io::Error::other("usage: ferry-codegen standard|mpich|openmpi OUTPUT_DIRECTORY");
    let [abi, output_directory] = &Vec::from_iter(env::args_os().skip(1))[..] else {
        return Err(usage);
    };
    let library = match abi.to_str() {
        Some("standard") => Library::Standard,
        Some("mpich") => Library::Mpich,
        Some("openmpi") => Library::OpenMpi,
        _ => return Err(usage),
    };
    fs::create_dir_all(output_directory)?;
    let mut files =
        generate_vendor_headers(library).into_iter().chain(fortran::generate_sources(library));
    files.try_for_each(|(name, text)| fs::write(Path::new(output_directory).join(name), text))
}
