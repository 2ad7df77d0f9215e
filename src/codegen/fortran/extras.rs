//! What a Fortran library exports beside the table's functions.
//! `src/fortran/shims/extras.rs` has the bodies.

use super::HANDLE_TYPES;
use super::interfaces::SIZED_TYPES;
use super::symbols::{
    generate_export, list_f08_names, list_legacy_names, list_manglings, mangle_module_name,
};
use crate::Library;
use crate::constants::{Constant, list_constants};
use crate::unsupported;

fn list_handle_names(library: Library) -> impl Iterator<Item = &'static str> {
    list_constants(library).into_iter().filter(Constant::is_handle).map(|constant| constant.name)
}

/// Exports `extras::call`, whose arguments are named from `a` to `g`.
fn export(names: &[String], call: &str) -> String {
    let result = if call.contains("equal") { "c_int" } else { "()" };
    let arguments = call.split(['(', ',', ' ', ')']).filter(|word| ("a"..="g").contains(word));
    let last = arguments.filter(|word| word.len() == 1).max().and_then(|word| word.chars().next());
    let parameters = last.into_iter().flat_map(|last| 'a'..=last);
    let parameters: String = parameters.map(|name| format!("{name}: Reference, ")).collect();
    generate_export(names, &parameters, result, &format!("extras::{call}"))
}

pub fn generate_extras(library: Library) -> String {
    let mut code = export_predefined_callbacks();
    let copy_status = "copy_status(a, b, c)";
    for (name, call) in [
        ("F_sync_reg", "do_nothing()"),
        ("Status_f2f08", copy_status),
        ("Status_f082f", copy_status),
    ] {
        let forms = |prefix| {
            let in_f08 =
                ["f08", "f08ts"].map(|suffix| list_f08_names(library, prefix, name, false, suffix));
            let mut names = [list_legacy_names(library, prefix, name), in_f08.concat()].concat();
            if library == Library::Mpich {
                names.push(mangle_module_name("mpi_f08_types", &format!("{prefix}_{name}")));
            }
            names
        };
        code += &export(&[forms("MPI"), forms("PMPI")].concat(), call);
    }
    code += &export_module_procedures();
    code.extend(unsupported::list_functions(library).map(|it| export_unsupported(library, it)));
    code + &match library {
        Library::Standard => String::new(),
        Library::Mpich => export_mpich_extras(),
        Library::OpenMpi => export_open_mpi_extras(),
    }
}

fn export_unsupported(library: Library, (name, argument_count): (&str, usize)) -> String {
    let stem = name.trim_end_matches("_c");
    let list_names = |prefix| {
        let f08_names = ["f08", "f08ts"]
            .map(|suffix| list_f08_names(library, prefix, stem, stem != name, suffix));
        let legacy_names = (stem == name).then(|| list_legacy_names(library, prefix, name));
        [f08_names.concat(), legacy_names.unwrap_or_default()].concat()
    };
    let parameters = "_: Reference, ".repeat(argument_count) + "ierror: Reference";
    let body = format!(
        "unsafe extern \"C\" {{ fn PMPIX_{name}() -> c_int; }} \
         numbers::write_ierror(PMPIX_{name}(), ierror)"
    );
    generate_export(&["MPIX", "PMPIX"].map(list_names).concat(), &parameters, "()", &body)
}

fn export_predefined_callbacks() -> String {
    let list_mpi_and_pmpi =
        |name: &str| [list_manglings(name), list_manglings(&format!("P{name}"))].concat();
    let names = |name: &str| {
        [list_mpi_and_pmpi(name), vec![mangle_module_name("mpi_f08_callbacks", name)]].concat()
    };
    let each = |operation| {
        ["COMM", "TYPE", "WIN"].map(|kind| names(&format!("MPI_{kind}_{operation}"))).concat()
    };
    let null_conversions = [names("MPI_CONVERSION_FN_NULL"), names("MPI_CONVERSION_FN_NULL_C")];
    [
        export(&each("DUP_FN"), "duplicate::<isize>(d, e, f, g)"),
        export(&list_mpi_and_pmpi("MPI_DUP_FN"), "duplicate::<c_int>(d, e, f, g)"),
        export(
            &[each("NULL_COPY_FN"), list_mpi_and_pmpi("MPI_NULL_COPY_FN")].concat(),
            "skip_copy(f, g)",
        ),
        export(
            &[each("NULL_DELETE_FN"), list_mpi_and_pmpi("MPI_NULL_DELETE_FN")].concat(),
            "write_success(e)",
        ),
        export(&null_conversions.concat(), "reject_conversion(g)"),
    ]
    .concat()
}

fn export_sizeof(names: &[String], bytes: usize) -> String {
    export(names, &format!("write_size({bytes}, b, c)"))
}

/// The types of both vendors' `MPI_Sizeof`, which name the bits of each part of a complex number.
fn list_sized_types() -> Vec<(String, usize)> {
    let mut types = vec![("character".to_owned(), 1), ("logical".to_owned(), 4)];
    types.extend([8, 16, 32, 64].map(|bits| (format!("int{bits}"), bits / 8)));
    types.extend([32, 64, 128].map(|bits| (format!("real{bits}"), bits / 8)));
    types.extend([32, 64, 128].map(|bits| (format!("complex{bits}"), bits / 4)));
    types
}

/// `==` and `/=` for every handle type. `names` receives the type in lower case, and true for `==`.
fn export_comparisons(names: impl Fn(&str, bool) -> Vec<String>) -> String {
    let all = |equal| HANDLE_TYPES.map(|kind| names(&kind.to_lowercase(), equal)).concat();
    export(&all(true), "equal(a, b)") + &export(&all(false), "unequal(a, b)")
}

fn export_constant(symbol: &str, value: &str) -> String {
    format!("#[unsafe(no_mangle)]\nstatic {symbol}: c_int = {value};\n")
}

/// gfortran's vtable and initializer for each derived type of a module, for applications that use
/// `CLASS(*)`.
fn export_derived_types(module: &str) -> String {
    let generate = |(name, words): (String, &str)| {
        let prefix = format!("__{module}_MOD___");
        format!(
            "#[unsafe(no_mangle)]\nstatic {prefix}def_init_{name}: [c_int; {words}] = [0; _];\n\
             #[unsafe(no_mangle)]\nstatic {prefix}vtab_{name}: extras::Vtable<{{ {words} }}> = \
             extras::Vtable::new({name:?}, &{prefix}def_init_{name});\n{}",
            export(&[format!("{prefix}copy_{name}")], &format!("copy::<{{ {words} }}>(a, b)")),
        )
    };
    let handles = HANDLE_TYPES.map(|kind| (format!("{module}_Mpi_{}", kind.to_lowercase()), "1"));
    let pointers = ["ptr", "funptr"].map(|name| (format!("__iso_c_binding_C_{name}"), "2"));
    let status = (format!("{module}_Mpi_status"), "extras::STATUS_SIZE");
    handles.into_iter().chain(pointers).chain([status]).map(generate).collect()
}

/// What Ferry's modules need, which exist for each ABI.
fn export_module_procedures() -> String {
    let generate = |(number, &(_, bytes, _)): (usize, &(&str, usize, &str))| {
        export_sizeof(&["", "p"].map(|prefix| format!("{prefix}mpi_sizeof_{number}_")), bytes)
    };
    SIZED_TYPES.iter().enumerate().map(generate).collect()
}

fn export_mpich_extras() -> String {
    let mut code = export_comparisons(|kind, equal| {
        let relation = if equal { "eq" } else { "neq" };
        let f08_names = [relation.into(), format!("f08_{relation}_f"), format!("f_{relation}_f08")];
        let f08_names = f08_names
            .map(|form| mangle_module_name("mpi_f08_types", &format!("mpi_{kind}_{form}")));
        [&f08_names[..], &[mangle_module_name("mpi_constants", &format!("{kind}{relation}"))]]
            .concat()
    });
    for (name, bytes) in list_sized_types() {
        let prefix = if name.ends_with(char::is_numeric) { "x" } else { "" };
        code += &export_sizeof(
            &[mangle_module_name("mpi_f08_types", &format!("mpi_sizeof_{prefix}{name}"))],
            bytes,
        );
    }
    let suffixes =
        [(1, "ch ch1 i1"), (2, "i2"), (4, "i i4 l l4 r r4"), (8, "cx cx8 d i8 r8"), (16, "cx16")];
    for (bytes, suffixes) in suffixes {
        let both = |suffix| {
            ["", "v"].map(|array| {
                mangle_module_name("mpi_sizeofs", &format!("mpi_sizeof_{suffix}{array}"))
            })
        };
        code += &export_sizeof(&suffixes.split(' ').flat_map(both).collect::<Vec<_>>(), bytes);
    }
    for name in list_handle_names(Library::Mpich) {
        let value = format!("abi::constants::{name} as c_int");
        code += &export_constant(&mangle_module_name("mpi_f08_compile_constants", name), &value);
    }
    code += &export(
        &[list_manglings("mpirinitf"), list_manglings("mpirinitc")].concat(),
        "do_nothing()",
    );
    code + &export_derived_types("mpi_constants") + &export_derived_types("mpi_f08_types")
}

fn export_open_mpi_extras() -> String {
    // Version 5 moved the types into a module that `use mpi` shares.
    const TYPE_MODULES: [&str; 2] = ["mpi_f08_types", "mpi_types"];
    let mut code = export_comparisons(|kind, equal| {
        let name = format!("ompi_{kind}_op_{}", if equal { "eq" } else { "ne" });
        TYPE_MODULES.map(|module| mangle_module_name(module, &name)).into()
    });
    for (name, bytes) in list_sized_types() {
        let ranks = (1..=15).map(|rank| format!("r{rank}")).chain(["scalar".to_owned()]);
        let both = |rank| ["", "p"].map(|prefix| format!("{prefix}mpi_sizeof_{name}_{rank}_"));
        code += &export_sizeof(&ranks.flat_map(both).collect::<Vec<_>>(), bytes);
    }
    let handles =
        list_handle_names(Library::OpenMpi).map(|name| (name, format!("abi::constants::{name}")));
    let only_in_fortran =
        [("MPI_2COMPLEX", 26), ("MPI_2DOUBLE_COMPLEX", 27), ("MPI_CXX_COMPLEX", 55)];
    for (name, value) in handles.chain(only_in_fortran.map(|(name, n)| (name, n.to_string()))) {
        let bound = format!("ompi_f08_{}", name.trim_end_matches("_T").to_lowercase());
        for symbol in [mangle_module_name("mpi_f08_types", name), bound] {
            code += &export_constant(&symbol, &format!("{value} as c_int"));
        }
    }
    code + &TYPE_MODULES.map(export_derived_types).concat()
}
