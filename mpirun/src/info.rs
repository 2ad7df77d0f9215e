//! `ferry info`: the declaration of the settings, as a table of values and as a reference.

use crate::failure::Failure;
use crate::install_prefix::InstallPrefix;
use ferry_config::{DECLARATIONS, Environment, Settings};

pub fn format_current_settings() -> Result<String, Failure> {
    let environment = Environment::from_process();
    ferry_bootstrap::notices::notices(&environment)
        .iter()
        .for_each(|notice| ferry_bootstrap::notices::print_notice(notice));
    let values = Settings::read(&environment).map_err(Failure::usage)?.values();
    let name_width = DECLARATIONS.iter().map(|setting| setting.name().len()).max().unwrap_or(0);
    let mut text = format!("{} in {}\n\n", crate::VERSION, InstallPrefix::find()?.root.display());
    text += &format!("{:name_width$}  {:12}  From\n", "Setting", "Value");
    for (setting, value) in DECLARATIONS.iter().zip(values) {
        let origin = match setting.find_source(&environment) {
            Some((variable, given)) => format!("{variable}={given}"),
            None => "default".into(),
        };
        text += &format!("{:name_width$}  {value:12}  {origin}\n", setting.name());
    }
    Ok(text + "\nferry info --markdown says what each one does.\n")
}

pub fn format_reference() -> String {
    let mut text = String::from(include_str!("settings_introduction.md"));
    for setting in DECLARATIONS {
        text += &format!("\n## `{}`\n\n{}\n\n", setting.name(), setting.help());
        text += &format!("- Default: `{}`\n- Takes {}\n", setting.default, setting.accepts);
        if let [_, others @ ..] = setting.variables
            && !others.is_empty()
        {
            text += &format!("- Also set by, strongest first: `{}`\n", others.join("`, `"));
        }
    }
    text
}
