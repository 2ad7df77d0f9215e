//! Vendors' variables that do not apply, because of their value or of another variable.

use crate::value::Value;
use crate::{Environment, LauncherChoice, TransportKind, Transports};

pub const OPEN_MPI_TRANSPORTS_VARIABLE: &str = "OMPI_MCA_btl";

/// Whether the variable `name`, which is set to `text`, must be treated as not set.
pub(crate) fn is_inapplicable(name: &str, text: &str, environment: &Environment) -> bool {
    match name {
        OPEN_MPI_TRANSPORTS_VARIABLE => is_btl_list_bypassed(environment),
        // Slurm sets some of these in every allocation, which must not hide the user's others.
        "OMPI_MCA_plm"
        | "PRTE_MCA_plm"
        | "HYDRA_LAUNCHER"
        | "HYDRA_BOOTSTRAP"
        | "I_MPI_HYDRA_BOOTSTRAP" => {
            LauncherChoice::parse(text.trim()).is_none_or(|choice| choice == LauncherChoice::Auto)
        }
        "HYDRA_LAUNCHER_EXTRA_ARGS" | "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS" => {
            text.contains("--external-launcher")
        }
        _ => false,
    }
}

/// Open MPI's UCX and `cm` layers do not use the `btl` list, so their users empty it in order to
/// use the adapter.
pub fn is_btl_list_bypassed(environment: &Environment) -> bool {
    let Some(list) = environment.get(OPEN_MPI_TRANSPORTS_VARIABLE) else { return false };
    let pml = environment.get("OMPI_MCA_pml").unwrap_or_default();
    let selects_other_layer = !pml.starts_with('^')
        && pml.split(',').any(|name| ["ucx", "cm", "yalla"].contains(&name.trim()));
    let is_emptied = Transports::parse(list.trim()).is_some_and(|Transports(kinds)| {
        let has_fallback =
            kinds.contains(&TransportKind::Shm) || kinds.contains(&TransportKind::Tcp);
        kinds.is_empty() || list.trim().starts_with('^') && list.contains("openib") && !has_fallback
    });
    selects_other_layer || is_emptied
}

#[cfg(test)]
mod tests {
    use crate::{LauncherChoice, Settings, Value};

    fn read(variables: &[(&str, &str)]) -> Settings {
        Settings::read(&variables.iter().copied().collect()).unwrap()
    }

    #[test]
    fn btl_lists_for_ucx_keep_every_transport() {
        let default = read(&[]).transports.to_text();
        for (pml, btl, expected) in [
            ("", "^openib", default.as_str()),
            ("", "self", &default),
            ("", "^vader,tcp,openib,uct", &default),
            ("ucx", "self,vader", &default),
            ("cm", "^unknown", &default),
            ("^ucx", "self,vader", "shm"),
            ("ob1", "self,tcp", "tcp"),
        ] {
            let settings = read(&[("OMPI_MCA_pml", pml), ("OMPI_MCA_btl", btl)]);
            assert_eq!(settings.transports.to_text(), expected, "pml={pml} btl={btl}");
        }
    }

    #[test]
    fn slurm_defaults_do_not_hide_user_variables() {
        let settings = read(&[
            ("I_MPI_HYDRA_BOOTSTRAP", "slurm"),
            ("HYDRA_BOOTSTRAP", "ssh"),
            ("HYDRA_LAUNCHER_EXTRA_ARGS", "--external-launcher"),
            ("I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", "-p 22"),
        ]);
        assert_eq!(settings.launcher, LauncherChoice::Ssh);
        assert_eq!(settings.remote_shell_arguments.0.unwrap(), "-p 22");
    }
}
