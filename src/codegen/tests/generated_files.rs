//! The committed `include/mpi.h` is current. `make generated` rewrites it.

use ferry_codegen::{CALLBACK_TYPES, Library, generate_prototypes, load_chapters};
use std::{env, fs};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn assert_current(path: &str, expected: &str) {
    let file = format!("{ROOT}/{path}");
    if env::var_os("REWRITE_GENERATED").is_some() {
        fs::write(&file, expected).unwrap();
    }
    assert!(fs::read_to_string(file).unwrap() == expected, "{path} is stale: run 'make generated'");
}

/// cbindgen does not parenthesize casts and negative numbers, which is unsafe in a macro.
fn parenthesize_macro(line: &str) -> String {
    match line.strip_prefix("#define ").and_then(|rest| rest.split_once(' ')) {
        Some((name, value)) if value.starts_with(['(', '-']) && !value.ends_with(')') => {
            format!("#define {name} ({value})\n")
        }
        _ => format!("{line}\n"),
    }
}

#[test]
fn generated_header_is_up_to_date() {
    let mut config = cbindgen::Config::from_file(format!("{ROOT}/cbindgen.toml")).unwrap();
    let prototypes = generate_prototypes(&load_chapters(Library::Standard));
    config.trailer = config.trailer.map(|text| {
        text.replace("@CALLBACKS@", CALLBACK_TYPES).replace("@PROTOTYPES@", &prototypes)
    });
    let source = format!("{ROOT}/src/constants/standard.rs");
    let mut header = Vec::new();
    let builder = cbindgen::Builder::new().with_config(config).with_src(source);
    builder.generate().unwrap().write(&mut header);
    let header = String::from_utf8(header).unwrap().replace("\n\n#define", "\n#define");
    assert_current("include/mpi.h", &header.lines().map(parenthesize_macro).collect::<String>());
}
