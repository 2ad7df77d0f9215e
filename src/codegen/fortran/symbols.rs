//! The linker's names for a Fortran procedure.

use super::procedures::Procedure;
use crate::Library;

/// `name`, a procedure of `mpif.h`, in each compiler's name mangling.
pub fn list_manglings(name: &str) -> Vec<String> {
    let lower = name.to_lowercase();
    vec![format!("{lower}_"), format!("{lower}__"), lower, name.to_uppercase()]
}

/// gfortran's symbol for a module entity.
pub fn mangle_module_name(module: &str, name: &str) -> String {
    format!("__{module}_MOD_{}", name.to_lowercase())
}

/// The names in `mpif.h` and `use mpi`. `prefix` is `MPI` or `PMPI`, with an `X` for an extension.
pub fn list_legacy_names(library: Library, prefix: &str, name: &str) -> Vec<String> {
    let mut names = list_manglings(&format!("{prefix}_{name}"));
    if library == Library::OpenMpi {
        names.extend(["f", "f08"].map(|suffix| format!("{prefix}_{name}_{suffix}")));
        if let Some(unprofiled) = prefix.strip_prefix('P') {
            names.push(format!("o{unprofiled}_{name}_f").to_lowercase());
        }
    }
    names
}

/// The names in `mpi_f08`. `suffix` is `f08`, or `f08ts` where buffers are passed as descriptors.
pub fn list_f08_names(
    library: Library,
    prefix: &str,
    name: &str,
    large: bool,
    suffix: &str,
) -> Vec<String> {
    // MPICH's own modules use the second prefix, and Ferry's the first.
    let mpich_prefix =
        (library == Library::Mpich && prefix.starts_with('P')).then(|| format!("{prefix}R"));
    let list_names = |prefix: String| {
        let stem = format!("{prefix}_{name}").to_lowercase();
        match large {
            false => vec![format!("{stem}_{suffix}_")],
            // The second is MPICH 4.0's.
            true if library == Library::Mpich => {
                vec![format!("{stem}_c_{suffix}_"), format!("{stem}_{suffix}_large_")]
            }
            true => vec![format!("{stem}_c_{suffix}_")],
        }
    };
    [prefix.to_owned()].into_iter().chain(mpich_prefix).flat_map(list_names).collect()
}

/// Every name in `mpif.h` and `use mpi` of a procedure of the table.
pub fn list_legacy_symbols(library: Library, prefix: &str, procedure: &Procedure) -> Vec<String> {
    if procedure.function.large {
        return Vec::new();
    }
    let mut names = list_legacy_names(library, prefix, procedure.name());
    if procedure.has_pointer_form() {
        names.extend(list_legacy_names(library, prefix, &format!("{}_cptr", procedure.name())));
    }
    names
}

/// A C function that returns `body`, known to the linker by each of `names`. They are weak, so
/// that a profiling library can replace them in a static link too.
pub fn generate_export(names: &[String], parameters: &str, result: &str, body: &str) -> String {
    let Some(first) = names.first() else { return String::new() };
    let alias = |name| format!("\".weak {name}\", \".set {name}, shim_{first}\", ");
    // An alias only resolves in the object file of its target, so it is in the same module.
    format!(
        "#[unsafe(no_mangle)]\nunsafe extern \"C\" fn shim_{first}({parameters}) -> {result} {{ {body} }}\n\
         std::arch::global_asm!({});\n",
        names.iter().map(alias).collect::<String>()
    )
}
