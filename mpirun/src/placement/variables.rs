//! Reading the environment variables that place ranks.

use super::error::PlacementError;
use super::request::{self, ReportStream, Request, Syntax};
use ferry_config::placement_variables::{self as names, Names};
use ferry_config::{Environment, Value};

/// The level of `I_MPI_DEBUG` from which Intel MPI prints its table of ranks.
const INTEL_TABLE_LEVEL: u32 = 3;

/// `parse` gets the value of the first of `names` that is set, in lower case.
pub fn read_variable<T>(
    environment: &Environment,
    names: Names,
    expected: &'static str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>, PlacementError> {
    read_exact_variable(environment, names, expected, |text| parse(&text.to_ascii_lowercase()))
}

fn read_exact_variable<T>(
    environment: &Environment,
    names: Names,
    expected: &'static str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>, PlacementError> {
    let source = names.iter().find_map(|&name| Some((name, environment.get(name)?)));
    let Some((name, value)) = source else { return Ok(None) };
    let invalid = || PlacementError::InvalidVariable { name, value: value.into(), expected };
    parse(value.trim()).map(Some).ok_or_else(invalid)
}

pub fn read_switch(
    environment: &Environment,
    names: Names,
) -> Result<Option<bool>, PlacementError> {
    read_variable(environment, names, "1 or 0", |text| match text {
        "enable" => Some(true),
        "disable" => Some(false),
        _ => bool::parse(text).or(text.parse::<u32>().ok().map(|number| number > 0)),
    })
}

/// Adds the variables that stand for options which `options` lacks.
pub fn complete_request(
    options: &Request,
    environment: &Environment,
) -> Result<Request, PlacementError> {
    let mut request = options.clone();
    if options.ignores_variables {
        return Ok(request);
    }
    let mut apply = |is_set: fn(&Request) -> bool, names, syntax: Syntax, is_open_mpi| {
        if !is_set(&request) {
            let parse = |text: &str| (syntax.apply)(&mut request, text);
            let is_applied = read_exact_variable(environment, names, syntax.expected, parse)?;
            request.has_open_mpi_spelling |= is_open_mpi && is_applied.is_some();
        }
        Ok::<_, PlacementError>(())
    };
    apply(|it| it.map_by.is_some(), names::MAP_BY, request::MAP_BY, true)?;
    apply(|it| it.map_by.is_some(), names::HYDRA_MAP_BY, request::MAP_BY, false)?;
    apply(|it| it.bind_to.is_some(), names::BIND_TO, request::BIND_TO, true)?;
    apply(|it| it.bind_to.is_some(), names::HYDRA_BIND_TO, request::BIND_TO, false)?;
    apply(|it| it.rank_by.is_some(), names::RANK_BY, request::RANK_BY, true)?;
    apply(|it| it.cpu_list.is_some(), names::CPU_SET, request::CPU_SET, true)?;
    request.counts_threads |= read_switch(environment, names::USE_HWTHREAD_CPUS)? == Some(true);
    // Such as `5`, `+5` or `5,host`.
    let parse_level = |text: &str| text.split(',').next()?.trim_start_matches('-').parse().ok();
    let debug_level = read_variable(environment, names::INTEL_DEBUG, "a level", parse_level)?;
    if debug_level >= Some(INTEL_TABLE_LEVEL) {
        request.report_stream.get_or_insert(ReportStream::Stdout);
    }
    if read_switch(environment, names::REPORT_BINDINGS)? == Some(true) {
        request.report_stream.get_or_insert(ReportStream::Stderr);
    }
    Ok(request)
}
