//! The MPI libraries in an executable's dynamic section.

use elf::ElfStream;
use elf::abi::{DT_NEEDED, DT_RPATH, DT_RUNPATH, SHT_DYNAMIC};
use elf::endian::AnyEndian;
use std::fs::File;
use std::path::Path;

pub struct ElfDependencies {
    pub mpi_libraries: Vec<String>,
    /// `DT_RPATH` is searched before `LD_LIBRARY_PATH`, unless there is also a `DT_RUNPATH`; and a
    /// library that is named with its path is not searched for.
    pub bypasses_library_path: bool,
}

impl ElfDependencies {
    /// `None` for anything but an ELF file that links an MPI library.
    pub fn read(path: &Path) -> Option<Self> {
        let mut file = ElfStream::<AnyEndian, _>::open_stream(File::open(path).ok()?).ok()?;
        let entries: Vec<_> = file.dynamic().ok()??.iter().collect();
        let sections = file.section_headers();
        let dynamic = sections.iter().find(|section| section.sh_type == SHT_DYNAMIC)?;
        let strings = *sections.get(dynamic.sh_link as usize)?;
        let strings = file.section_data_as_strtab(&strings).ok()?;
        let has_tag = |tag| entries.iter().any(|entry| entry.d_tag == tag);
        let mut bypasses_library_path = has_tag(DT_RPATH) && !has_tag(DT_RUNPATH);
        let mut mpi_libraries = Vec::new();
        for entry in entries.iter().filter(|entry| entry.d_tag == DT_NEEDED) {
            let name = strings.get(entry.d_val() as usize).ok()?;
            let file = name.rsplit('/').next()?;
            if is_core_library(file) || is_open_mpi_binding(file) {
                bypasses_library_path |= file != name;
                mpi_libraries.push(file.to_owned());
            }
        }
        (!mpi_libraries.is_empty()).then_some(Self { mpi_libraries, bypasses_library_path })
    }

    pub fn is_standard_abi(&self) -> bool {
        self.mpi_libraries.iter().all(|name| name.starts_with("libmpi_abi."))
    }
}

/// Whether the library defines `MPI_Init`.
pub fn is_core_library(library: &str) -> bool {
    ["libmpi.so", "libmpich.so", "libmpi_abi.so"].iter().any(|stem| library.starts_with(stem))
        // Cray MPICH has one for each compiler.
        || library.starts_with("libmpi_") && library.ends_with(".so.12")
}

/// Unlike MPICH's bindings, these cannot run on Ferry's library: they use Open MPI's internals.
fn is_open_mpi_binding(library: &str) -> bool {
    library.starts_with("libmpi_") && (library.ends_with(".so.40") || library.ends_with(".so.20"))
}
