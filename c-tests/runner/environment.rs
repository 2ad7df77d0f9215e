//! The MPI under test, and the commands that build and start programs with it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::header::{Abi, Ranks, Variant};

pub const TEST_DIRECTORY: &str = env!("CARGO_MANIFEST_DIR");

/// The user's own settings would change what the tests see.
const SETTING_PREFIXES: [&str; 3] = ["FERRY_", "OMPI_MCA_", "I_MPI_"];

/// How many times longer a test may take on an emulated CPU.
const EMULATION_TIMEOUT_FACTOR: u32 = 10;

/// Tests that run in an emulator are built outside it first.
#[derive(PartialEq, Eq)]
pub enum Stage {
    Build,
    Run,
    Both,
}

pub struct TestEnvironment {
    pub stage: Stage,
    /// An installed Ferry.
    pub tree: PathBuf,
    /// Another MPI to run the tests under, which checks the tests themselves.
    pub peer: Option<String>,
    peer_tool: PathBuf,
    /// `FERRY_TRANSPORTS` for every test that does not set it.
    transports: Option<String>,
    /// More variables for every test that does not set them.
    settings: Vec<(String, String)>,
    runs_slow_tests: bool,
    has_libfabric: bool,
    /// The ABIs of a test that names none.
    pub default_abis: Vec<Abi>,
}

impl TestEnvironment {
    pub fn from_env() -> Result<TestEnvironment, String> {
        let root = Path::new(TEST_DIRECTORY).parent().expect("c-tests is inside the workspace");
        let tree = root.join(env::var_os("FERRY_TEST_TREE").unwrap_or("build/dev".into()));
        let peer = env::var("FERRY_TEST_PEER").ok();
        if peer.is_none() && !tree.join("bin/mpirun").exists() {
            let tree = tree.display();
            return Err(format!(
                "no Ferry in {tree}: run 'make PROFILE=dev' or set FERRY_TEST_TREE"
            ));
        }
        let mut usual_abis = vec![Abi::Standard, Abi::Mpich];
        if env::var_os("FERRY_TEST_ALL_ABIS").is_some() || peer.is_some() {
            usual_abis.push(Abi::OpenMpi);
        }
        let settings = env::var("FERRY_TEST_SETTINGS").unwrap_or_default();
        let settings = settings.split_whitespace().map(|word| match word.split_once('=') {
            Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
            None => Err(format!("FERRY_TEST_SETTINGS: expected NAME=value, found '{word}'")),
        });
        Ok(TestEnvironment {
            settings: settings.collect::<Result<_, _>>()?,
            stage: match env::var("FERRY_TEST_STAGE").as_deref() {
                Ok("build") => Stage::Build,
                Ok("run") => Stage::Run,
                _ => Stage::Both,
            },
            default_abis: usual_abis,
            tree,
            peer,
            peer_tool: root.join("tools/peer"),
            transports: env::var("FERRY_TEST_TRANSPORTS").ok(),
            runs_slow_tests: env::var_os("FERRY_TEST_SLOW").is_some(),
            has_libfabric: crate::libfabric::is_installed(),
        })
    }

    /// The reason to skip `variant` in this run, if any.
    pub fn skip_reason(&self, variant: &Variant) -> Option<&'static str> {
        if variant.is_slow && !self.runs_slow_tests {
            return Some("slow: set FERRY_TEST_SLOW=1");
        }
        if !self.has_libfabric && self.get_transports(variant) == Some("libfabric") {
            return Some("libfabric is not installed");
        }
        let has_wrong_transports = variant.needs_default_transports && self.transports.is_some();
        has_wrong_transports.then_some("needs the default transports")
    }

    fn get_transports<'a>(&'a self, variant: &'a Variant) -> Option<&'a str> {
        let setting = variant.environment.iter().rfind(|(name, _)| name == "FERRY_TRANSPORTS");
        setting.map(|(_, list)| list).or(self.transports.as_ref()).map(String::as_str)
    }

    pub fn peer_abi(&self) -> Option<Abi> {
        self.peer.as_ref().map(|peer| if peer == "openmpi" { Abi::OpenMpi } else { Abi::Mpich })
    }

    /// Why programs cannot be built for the ABI here, if they cannot.
    pub fn abi_skip_reason(&self, abi: Abi) -> Option<String> {
        if abi == Abi::Standard {
            return None;
        }
        match Command::new(&self.peer_tool).args(["prefix", abi.name()]).output() {
            Ok(output) if output.status.success() => None,
            Ok(output) => Some(String::from_utf8_lossy(&output.stderr).trim().to_owned()),
            Err(error) => Some(format!("tools/peer does not run: {error}")),
        }
    }

    pub fn build_compiler_command(&self, abi: Abi) -> Command {
        let mut command;
        match abi {
            Abi::Standard => command = Command::new(self.tree.join("bin/mpicc")),
            Abi::Mpich => {
                command = Command::new(&self.peer_tool);
                // GCC takes MPICH's MPI_STATUSES_IGNORE, the address 1, for an empty array.
                command.args(["cc", "mpich", "-DTEST_ABI_MPICH", "-Wno-stringop-overflow"]);
            }
            Abi::OpenMpi => {
                command = Command::new(&self.peer_tool);
                command.args([
                    "cc",
                    "openmpi",
                    "-DTEST_ABI_OPEN_MPI",
                    "-Wno-deprecated-declarations",
                ]);
            }
        }
        command.args(["-O1", "-g", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE", "-pthread"]);
        command.args(["-I", TEST_DIRECTORY]);
        command
    }

    /// Runs `program`, which is an MPI program if it has an ABI and otherwise a script.
    pub fn build_job_command(
        &self,
        program: &Path,
        abi: Option<Abi>,
        ranks: Ranks,
        variant: &Variant,
    ) -> Command {
        let mut command = Command::new("timeout");
        let timeout_factor = if self.stage == Stage::Run { EMULATION_TIMEOUT_FACTOR } else { 1 };
        let seconds = (variant.timeout_seconds * timeout_factor).to_string();
        command.args(["--verbose", "--kill-after=5", &seconds]);
        for (name, _) in env::vars_os() {
            if SETTING_PREFIXES.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        let path = env::var_os("PATH").unwrap_or_default();
        let path = [self.tree.join("bin")].into_iter().chain(env::split_paths(&path));
        command.env("PATH", env::join_paths(path).expect("the tree's path contains no colon"));
        command.env("LC_ALL", "C").env_remove("LD_LIBRARY_PATH");
        command.env("TEST_TREE", &self.tree).env("TEST_SOURCES", TEST_DIRECTORY);
        command
            .env("TEST_PEER_TOOL", &self.peer_tool)
            .env("TEST_SLOWDOWN", timeout_factor.to_string());
        match (ranks, &self.peer) {
            (Ranks::Alone, _) if abi.is_some_and(|abi| abi != Abi::Standard) => {
                command.env("LD_LIBRARY_PATH", self.tree.join("lib/ferry"));
            }
            (Ranks::Alone, _) => {}
            (Ranks::Count(count), peer) => {
                match peer {
                    Some(peer) => command.arg(&self.peer_tool).args(["run", peer]),
                    None => command.arg(self.tree.join("bin/mpirun")).arg("-n"),
                };
                command.arg(count.to_string()).env("TEST_RANKS", count.to_string());
            }
        }
        command.envs(self.transports.iter().map(|list| ("FERRY_TRANSPORTS", list)));
        if self.get_transports(variant) == Some("libfabric") {
            let provider = env::var_os("FERRY_TEST_PROVIDER").unwrap_or("tcp".into());
            command.env("FI_PROVIDER", provider);
        }
        command.envs(self.settings.iter().chain(&variant.environment).cloned());
        command.args(&variant.launcher_options).arg(program).args(&variant.arguments);
        command
    }
}
