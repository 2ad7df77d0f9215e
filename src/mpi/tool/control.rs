//! Control variables: the settings, under their own names.

use super::{ToolError, ToolResult, get_by_index};
use crate::tool::Tools;
use crate::{Mpi, lifecycle};
use ferry_config::{DECLARATIONS, Declaration, ValueKind};

/// The capacity of a string variable, including its terminator.
pub const MAX_TEXT_BYTES: usize = 1024;

/// Returns the handle, and how many elements the value has.
pub fn allocate_handle(mpi: &Mpi, index: i32) -> ToolResult<(usize, usize)> {
    let count =
        if get_by_index(DECLARATIONS, index)?.form == ValueKind::Text { MAX_TEXT_BYTES } else { 1 };
    let handle = Tools::get_global(mpi).new_handle();
    Tools::get_global(mpi).controls.borrow_mut().insert(handle, index as usize);
    Ok((handle, count))
}

pub fn free_handle(mpi: &Mpi, handle: usize) -> ToolResult {
    Tools::get_global(mpi)
        .controls
        .borrow_mut()
        .remove(&handle)
        .map(drop)
        .ok_or(ToolError::InvalidHandle)
}

fn get_setting_index(mpi: &Mpi, handle: usize) -> ToolResult<usize> {
    Tools::get_global(mpi).controls.borrow().get(&handle).copied().ok_or(ToolError::InvalidHandle)
}

pub fn get_declaration(mpi: &Mpi, handle: usize) -> ToolResult<&'static Declaration> {
    Ok(&DECLARATIONS[get_setting_index(mpi, handle)?])
}

pub fn read(mpi: &Mpi, handle: usize) -> ToolResult<String> {
    let settings = lifecycle::get_current_settings(mpi).map_err(|_| ToolError::Invalid)?;
    Ok(settings.values().swap_remove(get_setting_index(mpi, handle)?))
}

/// Transports are sized by the settings, so those are fixed once MPI has started.
pub fn write(mpi: &Mpi, handle: usize, text: String) -> ToolResult {
    let declaration = get_declaration(mpi, handle)?;
    if mpi.job.get().is_some() {
        return Err(ToolError::SetNever);
    }
    if text.len() >= MAX_TEXT_BYTES || !(declaration.is_valid)(text.trim()) {
        return Err(ToolError::Invalid);
    }
    lifecycle::override_setting(mpi, declaration.name(), text);
    Ok(())
}
