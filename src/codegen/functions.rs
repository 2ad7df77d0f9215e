//! The functions that an entry expands to: its nonblocking, persistent and large-count forms.

use crate::table::{self, Binding, Direction, Entry, Parameter, Shape, Trait};
use std::fs;

pub const TABLE_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/table");

#[derive(Clone, Copy, PartialEq)]
pub enum Library {
    Standard,
    /// Also has the entries marked `vendor` or `extension`.
    Mpich,
    /// As `Mpich`, less the `_c` variants, which no Open MPI of this ABI has.
    OpenMpi,
}

pub struct Chapter {
    pub file_stem: String,
    pub title: String,
    pub functions: Vec<Function>,
}

/// One exported function.
#[derive(Clone)]
pub struct Function {
    pub(crate) entry: Entry,
    /// Whether this is the `_c` variant.
    pub(crate) large: bool,
    /// The core function that takes the result of the bound one.
    pub(crate) continuation: Option<&'static str>,
}

impl Function {
    pub fn name(&self) -> String {
        format!("{}_{}{}", self.prefix(), self.entry.name, if self.large { "_c" } else { "" })
    }

    pub(crate) fn prefix(&self) -> &'static str {
        if self.has_trait(Trait::Extension) { "MPIX" } else { "MPI" }
    }

    pub(crate) fn has_trait(&self, expected: Trait) -> bool {
        self.entry.traits.contains(&expected)
    }

    pub(crate) fn parameters(&self) -> impl Iterator<Item = &Parameter> {
        self.entry.parameters.iter().filter(|parameter| self.large || !parameter.large_only)
    }

    /// The `_c` variant, if the two differ only in the width of scalar inputs. A `hot` function has
    /// none, since its body is inlined.
    pub(crate) fn find_equivalent_large_form(&self) -> Option<Self> {
        let is_scalar_input = |parameter: &Parameter| {
            parameter.direction == Direction::In
                && parameter.shape == Shape::Scalar
                && !parameter.kind.c.contains("[]")
        };
        let Entry { parameters, binding, .. } = &self.entry;
        let widened: Vec<_> = parameters.iter().filter(|p| p.kind.has_large_form()).collect();
        let depends_on_width = binding.arguments.iter().any(|argument| argument.starts_with('$'))
            || parameters.iter().any(|p| p.large_only || p.kind.read.contains("$large"));
        let is_equivalent = !widened.is_empty()
            && widened.into_iter().all(is_scalar_input)
            && !depends_on_width
            && !self.has_trait(Trait::Hot);
        is_equivalent.then(|| Self { large: true, ..self.clone() })
    }
}

/// The table, in the order of its files' names.
///
/// # Panics
/// If an entry is malformed.
pub fn load_chapters(library: Library) -> Vec<Chapter> {
    let files = fs::read_dir(TABLE_DIRECTORY).expect("the table is in the source tree");
    let mut paths: Vec<_> = files.flatten().map(|file| file.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "txt"));
    paths.sort();
    let chapter = |path: &std::path::PathBuf| {
        let text = fs::read_to_string(path).expect("the table is text");
        let entries =
            table::parse(&text).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let is_exported = |function: &Function| match library {
            Library::Standard => {
                !function.has_trait(Trait::Vendor) && !function.has_trait(Trait::Extension)
            }
            Library::Mpich => true,
            Library::OpenMpi => !function.large,
        };
        Chapter {
            file_stem: path.file_stem().unwrap_or_default().display().to_string(),
            title: text.lines().next().unwrap_or_default().trim_start_matches("# ").to_owned(),
            functions: entries
                .into_iter()
                .flat_map(expand_forms)
                .flat_map(expand_count_variants)
                .filter(is_exported)
                .collect(),
        }
    };
    paths.iter().map(chapter).collect()
}

fn expand_forms(entry: Entry) -> Vec<Function> {
    let blocking = Function { entry, large: false, continuation: None };
    let nonblocking = format!("I{}", blocking.entry.name.to_lowercase());
    let persistent = format!("{}_init", blocking.entry.name);
    let form = |name, extra_parameters: &[&str]| {
        let mut function = blocking.clone();
        function.entry.name = name;
        let extra_parameters =
            extra_parameters.iter().map(|text| table::parse_parameter(text).expect("well formed"));
        function.entry.parameters.extend(extra_parameters);
        function
    };
    let mut forms = if blocking.has_trait(Trait::Collective) {
        let with_continuation =
            |continuation, function| Function { continuation: Some(continuation), ..function };
        vec![
            with_continuation("collective::run", blocking.clone()),
            with_continuation("collective::start", form(nonblocking, &["out request"])),
            with_continuation(
                "collective::create_persistent",
                form(persistent, &["info: unused_hints", "out request"]),
            ),
        ]
    } else if blocking.has_trait(Trait::Send) {
        let bound_to = |name: &str, mut function: Function| {
            let Binding { path, .. } = &mut function.entry.binding;
            *path = format!("{}{name}", path.trim_end_matches("send"));
            function
        };
        vec![
            blocking.clone(),
            bound_to("isend", form(nonblocking, &["out request"])),
            bound_to("send_init", form(persistent, &["out request"])),
        ]
    } else {
        return vec![blocking];
    };
    forms[1].entry.fast_path = blocking.entry.nonblocking_fast_path;
    forms[2].entry.fast_path = None;
    forms[2].entry.traits.retain(|&marker| marker != Trait::Hot);
    forms
}

fn expand_count_variants(function: Function) -> Vec<Function> {
    let differs_in_large_form =
        |parameter: &Parameter| parameter.large_only || parameter.kind.has_large_form();
    let has_large_form = function.has_trait(Trait::LargeAlias)
        || function.entry.parameters.iter().any(differs_in_large_form);
    if has_large_form && !function.has_trait(Trait::Vendor) {
        vec![function.clone(), Function { large: true, ..function }]
    } else {
        vec![function]
    }
}
