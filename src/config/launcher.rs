//! The types of the settings that select how `mpirun` reaches other hosts.

use super::value::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LauncherChoice {
    /// The scheduler's launcher in an allocation, and the remote shell elsewhere.
    Auto,
    Ssh,
    Fork,
}

impl Value for LauncherChoice {
    const ACCEPTS: &'static str = "auto, ssh or fork; a scheduler's name means auto";

    fn parse(text: &str) -> Option<Self> {
        Some(match text.to_ascii_lowercase().as_str() {
            "ssh" | "rsh" | "^slurm" | "^lsf" => Self::Ssh,
            "fork" => Self::Fork,
            "auto" | "slurm" | "srun" | "pbs" | "pbsdsh" | "tm" | "lsf" | "blaunch" | "sge"
            | "qrsh" | "ll" => Self::Auto,
            _ => return None,
        })
    }

    fn to_text(&self) -> String {
        format!("{self:?}").to_ascii_lowercase()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OptionalText(pub Option<String>);

impl Value for OptionalText {
    const ACCEPTS: &'static str = "text, or none";

    fn parse(text: &str) -> Option<Self> {
        Some(Self((!["", "none"].contains(&text)).then(|| text.to_owned())))
    }

    fn to_text(&self) -> String {
        self.0.clone().unwrap_or_else(|| "none".into())
    }
}
