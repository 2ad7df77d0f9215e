//! Registers every `.c` and `.sh` file in the directories of `c-tests/`, and every program in
//! `fortran-tests/`, for each ABI, rank count and variant that its first comment names. See
//! `docs/testing.md`.

mod case;
mod environment;
mod fortran;
mod header;
mod libfabric;

use std::error::Error;
use std::fs;
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

use libtest_mimic::{Arguments, Completion, Trial};

use case::{Case, Program};
use environment::{TEST_DIRECTORY, TestEnvironment};
use header::{Abi, Header, Ranks};

fn main() -> ExitCode {
    // Cargo's own harness takes several filters, and this one only one.
    let mut words: Vec<_> = std::env::args().collect();
    let count = words[1..].iter().take_while(|word| !word.starts_with('-')).count();
    let filters: Vec<_> = words.drain(1..=if count > 1 { count } else { 0 }).collect();
    let is_selected =
        |trial: &Trial| filters.is_empty() || filters.iter().any(|it| trial.name().contains(it));
    let arguments = Arguments::from_iter(words);
    match collect_trials() {
        Ok(trials) => {
            libtest_mimic::run(&arguments, trials.into_iter().filter(is_selected).collect())
                .exit_code()
        }
        Err(error) => {
            eprintln!("c-tests: {error}");
            ExitCode::FAILURE
        }
    }
}

fn collect_trials() -> Result<Vec<Trial>, Box<dyn Error>> {
    let environment = Arc::new(TestEnvironment::from_env()?);
    let skip_reasons = Abi::ALL.map(|abi| environment.abi_skip_reason(abi));
    let mut trials = Vec::new();
    let fortran_skip_reasons = Abi::ALL.map(|abi| fortran::skip_reason(&environment.tree, abi));
    let sources = glob::glob(&format!("{}/*/*", glob::Pattern::escape(TEST_DIRECTORY)))?;
    for source in sources
        .chain(glob::glob(&format!("{}/*.[fs]*", glob::Pattern::escape(fortran::TEST_DIRECTORY)))?)
    {
        let source = source?;
        let cases = collect_cases(&source, &environment.default_abis)
            .map_err(|error| format!("{}: {error}", source.display()))?;
        for case in cases {
            let abi = case.program.abi;
            let runs_under_peer = abi == environment.peer_abi()
                && case.variant.portable
                && case.ranks != Ranks::Alone;
            if environment.peer.is_some() && !runs_under_peer {
                continue;
            }
            let skip_reasons =
                if fortran::is_source(&source) { &fortran_skip_reasons } else { &skip_reasons };
            let skip = abi.and_then(|abi| skip_reasons[abi as usize].clone());
            let skip = skip.or(environment.skip_reason(&case.variant).map(str::to_owned));
            let environment = environment.clone();
            trials.push(Trial::ignorable_test(case.name(), move || match skip {
                Some(reason) => Ok(Completion::ignored_with(reason)),
                None => case.run(&environment),
            }));
        }
    }
    Ok(trials)
}

fn collect_cases(source: &Path, default_abis: &[Abi]) -> Result<Vec<Case>, Box<dyn Error>> {
    let abis = match source.extension().and_then(|extension| extension.to_str()) {
        Some("c" | "f" | "f90") => Abi::ALL.map(Some).to_vec(),
        Some("sh") => vec![None],
        _ => return Ok(Vec::new()),
    };
    let header = Header::parse(&fs::read_to_string(source)?)?;
    let name = match source.strip_prefix(fortran::TEST_DIRECTORY) {
        Ok(name) => &Path::new("fortran").join(name),
        Err(_) => source.strip_prefix(TEST_DIRECTORY)?,
    };
    let mut cases = Vec::new();
    for abi in abis {
        let program = Arc::new(Program {
            name: name.with_extension("").display().to_string(),
            source: source.to_owned(),
            abi,
            compiler_flags: header.compiler_flags.clone(),
            built: OnceLock::new(),
        });
        for variant in &header.variants {
            let ranks: &[Ranks] = match abi {
                None => &[Ranks::Alone],
                Some(abi) if variant.abis.as_deref().unwrap_or(default_abis).contains(&abi) => {
                    &variant.ranks
                }
                Some(_) => &[],
            };
            let case = |&ranks| Case { program: program.clone(), ranks, variant: variant.clone() };
            cases.extend(ranks.iter().map(case));
        }
    }
    cases.extend(libfabric::create_sample_case(&cases));
    Ok(cases)
}
