//! Builds one test, runs it once, and checks its exit status and output.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, OnceLock};

use libtest_mimic::{Completion, Failed};

use crate::environment::{Stage, TestEnvironment};
use crate::fortran;
use crate::header::{Abi, Exit, Ranks, Variant};

const MAX_OUTPUT_LINES: usize = 60;

/// A test file under one ABI, or a script. It is built for the first case that needs it.
pub struct Program {
    pub name: String,
    pub source: PathBuf,
    pub abi: Option<Abi>,
    pub compiler_flags: Vec<String>,
    pub built: OnceLock<Result<PathBuf, Failed>>,
}

impl Program {
    fn build(&self, environment: &TestEnvironment) -> Result<PathBuf, Failed> {
        let Some(abi) = self.abi else { return Ok(self.source.clone()) };
        let binary = Path::new(env!("CARGO_TARGET_TMPDIR")).join(abi.name()).join(&self.name);
        if environment.stage == Stage::Run {
            return Ok(binary);
        }
        fs::create_dir_all(binary.parent().expect("the binary is in a directory"))?;
        let mut compiler = match fortran::is_source(&self.source) {
            true => fortran::build_compiler_command(&environment.tree, abi, &self.source, &binary),
            false => environment.build_compiler_command(abi),
        };
        compiler.arg(&self.source).arg("-o").arg(&binary).args(&self.compiler_flags).arg("-lm");
        let output = compiler.output().map_err(|error| format!("{compiler:?}: {error}"))?;
        if !output.status.success() {
            return Err(format!("{compiler:?}\n{}", String::from_utf8_lossy(&output.stderr)).into());
        }
        Ok(binary)
    }
}

pub struct Case {
    pub program: Arc<Program>,
    pub ranks: Ranks,
    pub variant: Variant,
}

impl Case {
    pub fn name(&self) -> String {
        let mut parts = vec![self.program.name.clone()];
        if let Some(abi) = self.program.abi {
            parts.push(abi.name().to_owned());
            parts.push(match self.ranks {
                Ranks::Alone => "alone".to_owned(),
                Ranks::Count(count) => format!("n={count}"),
            });
        }
        parts.push(self.variant.label.clone());
        parts.join(" ").trim_end().to_owned()
    }

    /// Runs in an empty directory of its own, where the ranks may leave files for each other.
    pub fn run(&self, environment: &TestEnvironment) -> Result<Completion, Failed> {
        let built = self.program.built.get_or_init(|| self.program.build(environment)).clone();
        if let Some(name) =
            built.as_ref().err().and_then(|failure| self.find_undeclared_mpi_name(failure))
        {
            return Ok(Completion::ignored_with(format!("Open MPI's header lacks {name}")));
        }
        let program = built?;
        if environment.stage == Stage::Build {
            return Ok(Completion::Completed);
        }
        let directory = tempfile::tempdir()?;
        // A file and not a pipe, so that a process that outlives the job cannot block the runner.
        let log = tempfile::NamedTempFile::new()?;
        let sink = File::options().append(true).open(&log)?;
        let mut job =
            environment.build_job_command(&program, self.program.abi, self.ranks, &self.variant);
        job.current_dir(&directory).stdin(Stdio::null()).stdout(sink.try_clone()?).stderr(sink);
        let status = job.status()?;
        let output = String::from_utf8_lossy(&fs::read(&log)?).into_owned();

        let skipped = output.lines().find_map(|line| line.strip_prefix("SKIPPED: "));
        if let Some(reason) = skipped.filter(|_| status.success()) {
            return Ok(Completion::ignored_with(reason));
        }
        let Some(failure) = self.describe_failure(status, &output) else {
            return Ok(Completion::Completed);
        };
        let lines: Vec<_> = output.lines().collect();
        let tail = lines[lines.len().saturating_sub(MAX_OUTPUT_LINES)..].join("\n");
        Err(format!("{failure}\nprogram: {}\n{tail}", program.display()).into())
    }

    /// Open MPI's header is of MPI 3.1, which binds only the tests that request that ABI.
    fn find_undeclared_mpi_name<'a>(&self, failure: &'a Failed) -> Option<&'a str> {
        if self.program.abi != Some(Abi::OpenMpi) || self.variant.abis.is_some() {
            return None;
        }
        let is_unknown =
            |line: &&str| line.contains("undeclared") || line.contains("implicit decl");
        let line = failure.message()?.lines().find(is_unknown)?;
        line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').find(|w| w.starts_with("MPI_"))
    }

    fn describe_failure(&self, status: ExitStatus, output: &str) -> Option<String> {
        let Variant { exit, timeout_seconds, .. } = self.variant;
        if output.contains("timeout: sending signal") {
            return Some(format!("still running after its timeout ({timeout_seconds} s)"));
        }
        if output.contains("CHECK FAILED") {
            return Some("a check failed".to_owned());
        }
        let as_expected = match exit {
            Exit::Status(code) => status.code() == Some(code),
            Exit::Failure => !status.success(),
        };
        if !as_expected {
            return Some(format!("{status}, expected {exit:?}"));
        }
        if let Some(text) = self.variant.output.iter().find(|text| !output.contains(*text)) {
            return Some(format!("the output lacks '{text}'"));
        }
        let forbidden = self.variant.no_output.iter().find(|text| output.contains(*text));
        forbidden.map(|text| format!("the output contains '{text}'"))
    }
}
