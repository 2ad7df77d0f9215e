//! Detecting the adapters that need libfabric.

use crate::shared_object::{LoadError, load_symbol};
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::{fmt, fs};

pub const LIBRARY_NAME: &str = "libfabric.so.1";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Adapter {
    Efa,
    Slingshot,
    OmniPath,
}

impl fmt::Display for Adapter {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(["EFA", "Slingshot", "Omni-Path"][*self as usize])
    }
}

/// Loads the library, which stays loaded.
pub fn check_library() -> Result<(), LoadError> {
    load_symbol(LIBRARY_NAME.as_ref(), c"fi_getinfo").map(drop)
}

pub fn find_adapter() -> Option<Adapter> {
    find_adapter_in(Path::new("/sys/class"))
}

fn find_adapter_in(classes: &Path) -> Option<Adapter> {
    let list_devices = |class| fs::read_dir(classes.join(class)).into_iter().flatten().flatten();
    if list_devices("cxi").next().is_some() {
        return Some(Adapter::Slingshot);
    }
    // udev renames these devices after their PCI address.
    list_devices("infiniband").find_map(|device| {
        match fs::read_link(device.path().join("device/driver")).ok()?.file_name()?.to_str()? {
            "efa" => Some(Adapter::Efa),
            "hfi1" | "hfi2" => Some(Adapter::OmniPath),
            _ => None,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adapters_are_identified_by_class_or_driver() {
        for (device, driver, expected) in [
            ("infiniband/rdmap16s27", "efa", Some(Adapter::Efa)),
            ("infiniband/opap59s0", "hfi1", Some(Adapter::OmniPath)),
            ("cxi/cxi0", "cxi_ss1", Some(Adapter::Slingshot)),
            ("infiniband/mlx5_0", "mlx5_core", None),
        ] {
            let classes = tempfile::tempdir().unwrap();
            assert_eq!(find_adapter_in(classes.path()), None);
            let directory = classes.path().join(device).join("device");
            fs::create_dir_all(&directory).unwrap();
            let target = Path::new("../../../bus/pci/drivers").join(driver);
            std::os::unix::fs::symlink(target, directory.join("driver")).unwrap();
            assert_eq!(find_adapter_in(classes.path()), expected, "{device}");
        }
    }
}
