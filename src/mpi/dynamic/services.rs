//! Publishing ports under service names.

use crate::dynamic::DynamicProcessState;
use crate::{Class, Error, Mpi, Result, lifecycle};
use ferry_bootstrap::services::Service;
use std::path::PathBuf;

fn get_name_directory(mpi: &Mpi) -> PathBuf {
    let directory = &lifecycle::settings(mpi).name_folder;
    match directory.strip_prefix("~") {
        Ok(rest) => std::env::home_dir().unwrap_or_default().join(rest),
        Err(_) => directory.clone(),
    }
}

fn get_service(mpi: &Mpi, name: &str) -> Service {
    Service::new(get_name_directory(mpi), name, mpi.job().global_id_of(0))
}

fn make_service_name_error(class: Class, name: &str, rule: impl std::fmt::Display) -> Error {
    Error::argument(class, "service_name", format_args!("{name:?}"), rule)
}

pub fn publish_name(mpi: &Mpi, service_name: &str, port_name: &str) -> Result<()> {
    let published = get_service(mpi, service_name).publish(port_name).map_err(|error| {
        let hint = "set FERRY_NAME_FOLDER to a directory that all hosts share";
        Error::new(
            Class::Other,
            format_args!("cannot write in {:?} ({error}): {hint}", get_name_directory(mpi)),
        )
    })?;
    let make_duplicate_error = || {
        make_service_name_error(Class::Service, service_name, "this job has published it already")
    };
    DynamicProcessState::get_global(mpi)
        .published
        .borrow_mut()
        .insert(service_name.into(), published.ok_or_else(make_duplicate_error)?);
    Ok(())
}

pub fn unpublish_name(mpi: &Mpi, service_name: &str, _port_name: &str) -> Result<()> {
    let was_published = get_service(mpi, service_name).unpublish();
    DynamicProcessState::get_global(mpi).published.borrow_mut().remove(service_name);
    let make_unpublished_error =
        || make_service_name_error(Class::Service, service_name, "this job has not published it");
    was_published.then_some(()).ok_or_else(make_unpublished_error)
}

pub fn lookup_name(mpi: &Mpi, service_name: &str) -> Result<String> {
    get_service(mpi, service_name).lookup().ok_or_else(|| {
        let rule = format_args!("no running job has published it in {:?}", get_name_directory(mpi));
        make_service_name_error(Class::Name, service_name, rule)
    })
}
