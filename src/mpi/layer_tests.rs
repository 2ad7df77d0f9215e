//! Checks the crate's imports against the layer list in `lib.rs`.

use std::fs;
use std::path::{Path, PathBuf};

/// The modules, from the lowest to the highest.
fn parse_layer_list() -> Vec<&'static str> {
    let (_, list) = include_str!("lib.rs").split_once("//! 1. ").unwrap();
    let (list, _) = list.split_once("//!\n").unwrap();
    list.split('`').skip(1).step_by(2).collect()
}

fn list_source_files(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| list_source_files(entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|it| it == "rs").then_some(path)),
    }
}

/// The first segment of each path in `source` that starts with `prefix`, also inside braces.
fn find_first_segments(source: &str, prefix: &str) -> Vec<String> {
    let lines = source.lines().filter(|line| !line.trim_start().starts_with("//"));
    let code = lines.collect::<Vec<_>>().join("\n");
    let parse_identifier = |text: &str| -> String {
        text.trim_start().chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect()
    };
    let mut segments = Vec::new();
    for (start, _) in code.match_indices(prefix) {
        let path = &code[start + prefix.len()..];
        if !path.starts_with('{') {
            segments.push(parse_identifier(path));
            continue;
        }
        let mut depth = 0;
        for (index, character) in path.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match (depth, character) {
                (0, _) => break,
                (1, '{' | ',') => segments.push(parse_identifier(&path[index + 1..])),
                _ => {}
            }
        }
    }
    segments
}

#[test]
fn parser_finds_grouped_and_inline_paths() {
    let source = "use crate::{a::{b, c},\n d};\n// crate::e\nlet f = crate::g::h();";
    assert_eq!(find_first_segments(source, "crate::"), ["a", "d", "g"]);
}

#[test]
fn no_module_imports_a_higher_one() {
    let (root, modules) = (Path::new(env!("CARGO_MANIFEST_DIR")), parse_layer_list());
    let find_index = |name: &str| {
        let module = match name {
            "Class" | "Error" | "Result" => "error",
            "Handle" => "handle",
            "Mpi" => "process",
            _ => name,
        };
        modules.iter().position(|&listed| listed == module)
    };
    let mut violations = Vec::new();
    for file in list_source_files(root.to_owned()) {
        let path = file.strip_prefix(root).unwrap();
        let module = path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        if ["lib", "layer_tests"].contains(&module) {
            continue;
        }
        let index = find_index(module).unwrap_or_else(|| panic!("lib.rs does not list {module}"));
        let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));
        let source = fs::read_to_string(&file).unwrap();
        let imports = ["crate::", &"super::".repeat(depth)]
            .map(|prefix| find_first_segments(&source, prefix));
        let upward = imports.concat().into_iter().filter(|name| find_index(name) > Some(index));
        violations.extend(upward.map(|name| format!("{} imports {name}", path.display())));
    }
    assert!(violations.is_empty(), "upward imports: {violations:#?}");
}
