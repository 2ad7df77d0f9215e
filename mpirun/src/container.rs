//! Advice for ranks that run in a container, where Ferry's files may be missing.

use crate::install_prefix::InstallPrefix;
use crate::node_plan::AppContext;

/// It passes on every variable of the rank but this one.
const APPTAINER_OPTIONS: &str = "--bind {} --env LD_LIBRARY_PATH={}/lib/ferry:{}/lib";

/// Each runtime, with its option that mounts `{}` at the same path.
const RUNTIMES: [(&str, &str); 9] = [
    ("apptainer", APPTAINER_OPTIONS),
    ("singularity", APPTAINER_OPTIONS),
    ("docker", "--volume {}:{}"),
    ("podman", "--volume {}:{}"),
    ("podman-hpc", "--volume {}:{}"),
    ("shifter", "--volume={}:{}"),
    ("enroot", "--mount {}:{}"),
    ("ch-run", "--bind {}:{}"),
    ("bwrap", "--ro-bind {} {}"),
];

/// `None` if no command line names a container runtime, or if it mentions the install prefix.
pub fn describe_missing_mount(apps: &[AppContext]) -> Option<String> {
    let prefix = InstallPrefix::find().ok()?;
    let root = prefix.root.to_string_lossy();
    let arguments =
        apps.iter().flat_map(|app| &app.argv).map(|argument| argument.to_string_lossy());
    let text = arguments.collect::<Vec<_>>().join(" ");
    let (_, option) = text.split_whitespace().find_map(|word| {
        let name = if word.ends_with(".sif") { "apptainer" } else { word.rsplit('/').next()? };
        RUNTIMES.into_iter().find(|&(runtime, _)| runtime == name)
    })?;
    let quoted_root = shlex::try_quote(&root).ok()?;
    let option = option.replace("{}", &quoted_root);
    (!text.contains(&*root)).then(|| {
        format!(
            "an MPI program in a container needs Ferry's files at the same path: add {option}, and \
             keep the environment and the host's network"
        )
    })
}
