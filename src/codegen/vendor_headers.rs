//! The C headers with which `mpicc --abi` compiles for a vendor's ABI.

use crate::constants::{Constant, find_open_mpi_global, list_constants};
use crate::header::{CALLBACK_TYPES, generate_prototypes};
use crate::table::Trait;
use crate::{Library, load_chapters};

/// Each file's name and text. The standard ABI's header is `include/mpi.h`, so it has none here.
pub fn generate_vendor_headers(library: Library) -> Vec<(&'static str, String)> {
    let templates: &[(&str, &str)] = match library {
        Library::Standard => &[],
        Library::Mpich => &[("mpi.h", include_str!("headers/mpich.h"))],
        Library::OpenMpi => &[
            ("mpi.h", include_str!("headers/open_mpi.h")),
            ("mpi-ext.h", include_str!("headers/open_mpi_extensions.h")),
        ],
    };
    let expand = |&(name, template): &(&'static str, &str)| {
        let constants = list_constants(library);
        let macros: String = constants.iter().map(|it| define_constant(library, it)).collect();
        let text = template
            .replace("@SHARED@", include_str!("headers/vendor_shared.h"))
            .replace("@CALLBACKS@", CALLBACK_TYPES)
            .replace("@CONSTANTS@", &macros)
            .replace("@PROTOTYPES@", &declare_functions(library, false))
            .replace("@EXTENSIONS@", &declare_functions(library, true));
        (name, text)
    };
    templates.iter().map(expand).collect()
}

fn declare_functions(library: Library, are_extensions: bool) -> String {
    let mut chapters = load_chapters(library);
    for chapter in &mut chapters {
        chapter.functions.retain(|it| it.has_trait(Trait::Extension) == are_extensions);
    }
    generate_prototypes(&chapters)
}

fn define_constant(library: Library, constant: &Constant) -> String {
    let Constant { name, c_type, value } = *constant;
    match c_type {
        "int" if value < 0 => format!("#define {name} ({value})\n"),
        "int" => format!("#define {name} {value}\n"),
        _ if !constant.is_handle() => format!("#define {name} (({c_type}){value})\n"),
        _ if library == Library::OpenMpi => {
            let global = find_open_mpi_global(constant);
            format!(
                "extern struct ferry_global {global};\n\
                 #define {name} FERRY_HANDLE({c_type}, {global})\n"
            )
        }
        _ => format!("#define {name} (({c_type}){value:#x})\n"),
    }
}
