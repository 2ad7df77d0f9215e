//! The common blocks of the sentinels, whose addresses each `src/libraries/fortran_*` knows.

use crate::Library;

/// Each sentinel's name, and its type and shape in `mpif.h`.
const SENTINELS: [(&str, &str, &str); 10] = [
    ("BOTTOM", "INTEGER", ""),
    ("IN_PLACE", "INTEGER", ""),
    ("BUFFER_AUTOMATIC", "INTEGER", ""),
    ("STATUS_IGNORE", "INTEGER", "(MPI_STATUS_SIZE)"),
    ("STATUSES_IGNORE", "INTEGER", "(MPI_STATUS_SIZE,1)"),
    ("ERRCODES_IGNORE", "INTEGER", "(1)"),
    ("UNWEIGHTED", "INTEGER", "(1)"),
    ("WEIGHTS_EMPTY", "INTEGER", "(1)"),
    ("ARGVS_NULL", "CHARACTER", "(1,1)"),
    ("ARGV_NULL", "CHARACTER", "(1)"),
];

/// The members of a block are in the order of [`SENTINELS`].
fn get_common_block(library: Library, name: &str, is_f08_status: bool) -> Option<String> {
    Some(match (library, name) {
        (Library::Standard, _) if is_f08_status => format!("FERRY_F08_{name}"),
        (Library::Standard, _) => format!("FERRY_{name}"),
        (Library::OpenMpi, "BUFFER_AUTOMATIC") => return None,
        (Library::OpenMpi, _) => format!("MPI_FORTRAN_{name}"),
        (Library::Mpich, "BOTTOM" | "IN_PLACE" | "STATUS_IGNORE") => "MPIPRIV1".into(),
        (Library::Mpich, "STATUSES_IGNORE" | "ERRCODES_IGNORE") => "MPIPRIV2".into(),
        (Library::Mpich, "UNWEIGHTED") => "MPIFCMB5".into(),
        (Library::Mpich, "WEIGHTS_EMPTY") => "MPIFCMB9".into(),
        (Library::Mpich, "BUFFER_AUTOMATIC") => "MPIFCMBA".into(),
        (Library::Mpich, _) => "MPIPRIVC".into(),
    })
}

pub fn declare_sentinels(library: Library, is_f08: bool) -> String {
    let (mut text, mut blocks) = (String::new(), Vec::new());
    for (name, fortran_type, shape) in SENTINELS {
        let (fortran_type, shape) = match name {
            "STATUS_IGNORE" if is_f08 => ("TYPE(MPI_Status)", ""),
            "STATUSES_IGNORE" if is_f08 => ("TYPE(MPI_Status)", "(1)"),
            _ => (fortran_type, shape),
        };
        let is_f08_status = is_f08 && name.starts_with("STATUS");
        let Some(block) = get_common_block(library, name, is_f08_status) else { continue };
        text +=
            &format!("      {fortran_type} MPI_{name}{shape}\n      COMMON /{block}/ MPI_{name}\n");
        if !blocks.contains(&block) {
            text += &format!("      SAVE /{block}/\n");
            blocks.push(block);
        }
    }
    text
}
