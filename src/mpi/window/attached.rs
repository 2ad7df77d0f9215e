//! The attached memory of a dynamic window. Only its owner has the region list and checks accesses.

use super::{Flavor, Window};
use crate::arguments::Address;
use crate::{Class, Error, Mpi, Result};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

/// The start and end of each region. Only empty ones may lie within another.
#[derive(Default)]
pub struct AttachedRegions {
    regions: RefCell<BTreeSet<(usize, usize)>>,
    empty_regions: RefCell<Vec<usize>>,
}

impl AttachedRegions {
    /// The last region that starts before `end`.
    fn find_last_before(&self, end: usize) -> Option<Range<usize>> {
        self.regions.borrow().range(..(end, 0)).next_back().map(|&(start, end)| start..end)
    }

    /// Whether one region, or several adjacent ones, contain all of `range`.
    pub fn covers(&self, mut range: Range<usize>) -> bool {
        while !range.is_empty() {
            match self.find_last_before(range.end) {
                Some(region) if region.end >= range.end => range.end = region.start,
                _ => return false,
            }
        }
        true
    }
}

fn validate_base(window: &Window, base: Address) -> Result<usize> {
    if window.flavor != Flavor::Dynamic {
        let rule = "a window from MPI_Win_create_dynamic is needed";
        return Err(Error::argument(Class::RmaFlavor, "win", window, rule));
    }
    Ok(super::create::require_address(base)? as usize)
}

pub fn attach(mpi: &Mpi, window: &Rc<Window>, base: Address, size: isize) -> Result<()> {
    let start = validate_base(window, base)?;
    let end = start.saturating_add(super::create::validate_size(size)?);
    if start == end {
        window.attached.empty_regions.borrow_mut().push(start);
        return Ok(());
    }
    crate::buffers::prepare_access(mpi, start as *const u8, "base")?;
    let reject = |rule: &dyn std::fmt::Display| {
        Err(Error::argument(Class::RmaAttach, "base", format_args!("{start:#x}"), rule))
    };
    match window.attached.find_last_before(end) {
        _ if start == 0 => reject(&"a non-null address is needed"),
        Some(other) if other.end > start => reject(&format_args!(
            "its {size} bytes overlap the {} that are attached at {:#x}",
            other.len(),
            other.start
        )),
        _ => {
            window.attached.regions.borrow_mut().insert((start, end));
            Ok(())
        }
    }
}

pub fn detach(_: &Mpi, window: &Rc<Window>, base: Address) -> Result<()> {
    let (start, attached) = (validate_base(window, base)?, &window.attached);
    let region =
        attached.find_last_before(start.saturating_add(1)).filter(|region| region.start == start);
    if let Some(region) = region {
        attached.regions.borrow_mut().remove(&(start, region.end));
        return Ok(());
    }
    let mut empty_regions = attached.empty_regions.borrow_mut();
    let index = empty_regions.iter().rposition(|&other| other == start).ok_or_else(|| {
        let rule = format_args!("no memory is attached to {window} at that address");
        Error::argument(Class::Base, "base", format_args!("{start:#x}"), rule)
    })?;
    empty_regions.swap_remove(index);
    Ok(())
}
