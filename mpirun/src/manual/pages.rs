//! The manual pages.

use crate::failure::Failure;
use ferry_config::DECLARATIONS;
use roff::{Roff, bold, italic, roman};

pub fn render_man_page(name: &str) -> Result<String, Failure> {
    let tools = [super::describe_mpirun(), super::describe_mpicc(), super::describe_ferry()];
    let Some(tool) = tools.iter().find(|tool| tool.names.contains(&name)) else {
        return Err(Failure::usage(format!("no manual page {name:?}: try mpirun, mpicc or ferry")));
    };
    let primary_name = tool.names[0];
    let mut page = Roff::new();
    page.control("TH", [&primary_name.to_uppercase(), "1", "\"\"", crate::VERSION]);
    page.control("SH", ["NAME"]).text([roman(format!(
        "{} - {}",
        tool.names.join(", "),
        tool.purpose
    ))]);
    page.control("SH", ["SYNOPSIS"]).text([bold(primary_name), roman(format!(" {}", tool.usage))]);
    page.control("SH", [if primary_name == "ferry" { "COMMANDS" } else { "OPTIONS" }]);
    for item in &tool.items {
        page.control("TP", []).text([bold(item.usage(usize::MAX))]).text([roman(item.help)]);
    }
    page.control("PP", []).text([roman(tool.footer)]);
    if primary_name == "ferry" {
        page.control("SH", ["ENVIRONMENT"]);
        for setting in DECLARATIONS {
            let help = setting.help().replace('`', "");
            page.control("TP", []).text([
                bold(setting.name()),
                roman("="),
                italic(setting.default),
            ]);
            page.text([roman(format!("{help} Takes {}.", setting.accepts.replace('`', "")))]);
        }
    }
    let others = tools.iter().map(|other| other.names[0]).filter(|&other| other != primary_name);
    let others: Vec<_> = others.map(|other| format!("{other}(1)")).collect();
    page.control("SH", ["SEE ALSO"]).text([roman(others.join(", "))]);
    page.control("PP", [])
        .text([roman("The whole manual is in share/doc/ferry, beside Ferry's bin.")]);
    Ok(page.render())
}
