//! The GPUs that the CUDA driver shows to a rank.

use super::findings::{Finding, Severity};
use ferry_sys::shared_object::{self, LoadError};
use serde::{Deserialize, Serialize};
use std::ffi::{CStr, c_int, c_uint};
use std::path::Path;

const CUDA_ERROR_NO_DEVICE: c_uint = 100;

#[derive(Serialize, Deserialize, thiserror::Error, Debug)]
pub enum GpuError {
    #[error("the CUDA driver does not load: {0}")]
    Load(#[from] LoadError),
    #[error("the CUDA driver fails with error {0}")]
    Driver(c_uint),
}

/// The name of each GPU. It creates no context.
pub fn list_names() -> Result<Vec<String>, GpuError> {
    let library = match shared_object::open(Path::new("libcuda.so.1"), 0) {
        Err(_) if !Path::new("/dev/nvidiactl").exists() => return Ok(Vec::new()),
        library => library?,
    };
    let check = |status| if status == 0 { Ok(()) } else { Err(GpuError::Driver(status)) };
    // SAFETY: the types are those of `cuda.h`, and each buffer has the length that is passed.
    unsafe {
        let initialize: unsafe extern "C" fn(c_uint) -> c_uint =
            shared_object::find_function(library, "cuInit")?;
        let get_device: unsafe extern "C" fn(&mut c_int, c_int) -> c_uint =
            shared_object::find_function(library, "cuDeviceGet")?;
        let get_name: unsafe extern "C" fn(*mut u8, c_int, c_int) -> c_uint =
            shared_object::find_function(library, "cuDeviceGetName")?;
        match initialize(0) {
            CUDA_ERROR_NO_DEVICE => return Ok(Vec::new()),
            status => check(status)?,
        }
        let (mut names, mut device, mut name) = (Vec::new(), 0, [0; 256]);
        while get_device(&mut device, names.len() as c_int) == 0 {
            check(get_name(name.as_mut_ptr(), name.len() as c_int, device))?;
            names.push(CStr::from_bytes_until_nul(&name).unwrap_or(c"").to_string_lossy().into());
        }
        Ok(names)
    }
}

/// `None` for a host without GPUs.
pub fn check_gpus(names: &Result<Vec<String>, GpuError>) -> Option<Finding> {
    match names {
        Ok(names) if names.is_empty() => None,
        Ok(names) => {
            let models =
                names.chunk_by(|a, b| a == b).map(|run| format!("{} x {}", run.len(), run[0]));
            Some(Finding::new(Severity::Ok, "GPU", models.collect::<Vec<_>>().join(", ")))
        }
        Err(error) => Some(
            Finding::new(Severity::Warning, "GPU", error.to_string())
                .with_hint("if the job uses GPUs, check the driver with nvidia-smi"),
        ),
    }
}
