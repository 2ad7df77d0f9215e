//! Datatypes.
//!
//! A datatype has three descriptions, each built from its components at construction: its byte
//! layout (`geometry`), its type signature (`signature`), and its constructor's arguments
//! (`contents`).

pub mod array;
pub mod construct;
pub mod contents;
mod geometry;
mod predefined;
mod rebuild;
mod signature;
mod signature_hash;
pub mod sized;
mod temporaries;

pub use geometry::Bounds;
pub use predefined::{ElementKind, Predefined, Scalar};
pub(crate) use signature_hash::{Mismatch, TypeSignature};

use crate::attribute::{self, Attributed, Attributes};
use crate::handle::define_table;
use crate::handle::{Kind, Object};
use crate::{Class, Error, Handle, Mpi, Result};
use contents::{Caller, Combiner, TypeContents};
use ferry_memory::layout::Order;
use ferry_memory::{Buffer, Layout};
use geometry::Geometry;
use signature::Signature;
use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::Rc;

pub struct Datatype {
    handle: Cell<Handle<Self>>,
    committed: Cell<bool>,
    size: usize,
    lb: isize,
    extent: isize,
    true_lb: isize,
    true_extent: isize,
    /// The maximum element count that is contiguous in memory.
    max_contiguous_count: usize,
    layout: Rc<Layout>,
    geometry: Geometry,
    signature: Signature,
    contents: TypeContents,
    name: RefCell<Box<str>>,
    attributes: Attributes<Self>,
}

impl Datatype {
    /// `geometry` is `None` if it overflowed.
    fn new(
        geometry: Option<Geometry>,
        signature: impl FnOnce(usize) -> Signature,
        contents: TypeContents,
    ) -> Result<Rc<Self>> {
        let too_large = || {
            let message = "the datatype's size or bounds do not fit in 63 bits: check the counts, \
                           strides and displacements";
            Error::new(Class::ValueTooLarge, message)
        };
        let finalize = |geometry: Geometry| match contents.combiner {
            Combiner::Dup => Some(geometry),
            other => geometry.finalize_bounds(contents.caller.bounds, other == Combiner::Struct),
        };
        let geometry = geometry.and_then(finalize).ok_or_else(too_large)?;
        let (lb, extent) = geometry.bounds().ok_or_else(too_large)?;
        let (true_lb, true_extent) = geometry.true_bounds().ok_or_else(too_large)?;
        let (shape, size) = (&geometry.shape, geometry.shape.size());
        let max_contiguous_count = match shape.is_run() {
            true if size == 0 || extent == size as isize => usize::MAX,
            true => 1,
            false => 0,
        };
        Ok(Rc::new(Self {
            handle: Cell::default(),
            committed: Cell::new(contents.combiner.is_predefined()),
            size,
            lb,
            extent,
            true_lb,
            true_extent,
            max_contiguous_count,
            layout: Rc::new(Layout::new(shape, extent)),
            geometry,
            signature: signature(size),
            contents,
            name: RefCell::default(),
            attributes: Attributes::default(),
        }))
    }

    /// A datatype that contains only copies of `old`.
    fn from_copies(
        geometry: Option<Geometry>,
        old: &Rc<Self>,
        contents: TypeContents,
    ) -> Result<Rc<Self>> {
        let copies = |size: usize| size.checked_div(old.size).unwrap_or(0);
        Self::new(geometry, |size| Signature::from_blocks([(copies(size), old)]), contents)
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.size
    }

    #[inline(always)]
    pub fn extent(&self) -> isize {
        self.extent
    }

    #[inline(always)]
    pub fn lb(&self) -> isize {
        self.lb
    }

    #[inline(always)]
    pub fn true_lb(&self) -> isize {
        self.true_lb
    }

    #[inline(always)]
    pub fn true_extent(&self) -> isize {
        self.true_extent
    }

    #[inline(always)]
    pub fn is_committed(&self) -> bool {
        self.committed.get()
    }

    #[inline(always)]
    pub fn is_predefined(&self) -> bool {
        self.contents.combiner.is_predefined()
    }

    pub fn layout(&self) -> &Rc<Layout> {
        &self.layout
    }

    /// The monotonicity of the byte offsets within one element.
    pub fn order(&self) -> Order {
        self.geometry.shape.order()
    }

    /// Whether elements in memory are the same bytes, at the same address, as packed elements.
    #[inline(always)]
    pub fn is_dense(&self) -> bool {
        self.max_contiguous_count == usize::MAX && self.true_lb == 0
    }

    /// The element kind, if it contains only copies of one predefined datatype.
    #[inline(always)]
    pub fn element_kind(&self) -> Option<ElementKind> {
        self.signature.element_kind
    }

    /// The `count` elements at `address`. The caller has checked that their size fits.
    ///
    /// # Safety
    /// The `count` elements at `address` must remain valid while the buffer or a clone is in use.
    #[inline(always)]
    pub unsafe fn buffer(&self, address: *mut u8, count: usize) -> Buffer {
        let len = count * self.size;
        let lowest = address.wrapping_offset(self.true_lb);
        // SAFETY: guaranteed by the caller.
        unsafe {
            match self.is_contiguous(count) {
                true => Buffer::in_any_memory(lowest, len, None, lowest),
                false => Buffer::in_any_memory(address, len, Some(&self.layout), lowest),
            }
        }
    }

    /// Whether `count` elements are one contiguous block, which starts at the true lower bound.
    #[inline(always)]
    pub fn is_contiguous(&self, count: usize) -> bool {
        count <= self.max_contiguous_count
    }

    fn drain_children(&mut self, children: &mut Vec<Rc<Self>>) {
        children.append(&mut self.contents.datatypes);
        children.extend(self.signature.components.drain(..).map(|(_, part)| part));
    }
}

impl Drop for Datatype {
    /// Iterative, because recursion over deeply nested datatypes could overflow the stack.
    fn drop(&mut self) {
        let mut pending = Vec::new();
        self.drain_children(&mut pending);
        while let Some(child) = pending.pop() {
            if let Some(mut datatype) = Rc::into_inner(child) {
                datatype.drain_children(&mut pending);
            }
        }
    }
}

impl Kind for Datatype {
    const NOUN: &str = "datatype";
    const NULL_NAME: &str = "MPI_DATATYPE_NULL";
    const CLASS: Class = Class::Type;
}

define_table!(Datatype);

impl Object for Datatype {
    const PREDEFINED: usize = Predefined::ALL.len();

    fn handle(&self) -> &Cell<Handle<Self>> {
        &self.handle
    }
}

impl Attributed for Datatype {
    fn attributes(&self) -> &Attributes<Self> {
        &self.attributes
    }
}

/// Identifies the datatype in error messages, by its name if it has one.
impl fmt::Display for Datatype {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &**self.name.borrow() {
            "" => write!(f, "datatype number {}", self.handle.get().index()),
            name => write!(f, "{}", name.escape_debug()),
        }
    }
}

pub(super) fn register_predefined(mpi: &Mpi) {
    for &predefined in Predefined::ALL {
        let contents = TypeContents::new(Combiner::Named, Caller::LIBRARY);
        let datatype = match predefined.element_kind() {
            ElementKind::Pair(value, index) => sized::create_pair(mpi, value, index, contents),
            _ => Datatype::new(
                Some(Geometry::basic(predefined)),
                |_| Signature::basic(predefined),
                contents,
            ),
        };
        let datatype = datatype.expect("predefined datatypes are small");
        datatype.name.replace(predefined.name().into());
        Datatype::table(mpi).predefine(predefined.handle(), Some(datatype));
    }
}

/// The layout was compiled as the datatype was built, so this only sets a flag.
pub fn commit(_: &Mpi, datatype: &Rc<Datatype>) -> Result<()> {
    datatype.committed.set(true);
    Ok(())
}

pub fn dup(mpi: &Mpi, old: &Rc<Datatype>) -> Result<Rc<Datatype>> {
    let contents = TypeContents::new(Combiner::Dup, Caller::LIBRARY).with_datatype(old);
    let copy = Datatype::from_copies(Some(old.geometry.clone()), old, contents)?;
    copy.committed.set(old.is_committed());
    attribute::copy_all(mpi, Datatype::table(mpi), old, &copy)?;
    Ok(copy)
}

pub fn free(mpi: &Mpi, datatype: &Rc<Datatype>) -> Result<()> {
    if datatype.is_predefined() {
        let rule = "a predefined datatype cannot be freed";
        return Err(Error::argument(Class::Type, "datatype", datatype, rule));
    }
    if Datatype::table(mpi).is_last_reference(datatype) {
        attribute::delete_all(mpi, datatype)?;
    }
    Datatype::table(mpi).release(datatype);
    Ok(())
}

pub fn size(_: &Mpi, datatype: &Rc<Datatype>) -> Result<usize> {
    Ok(datatype.size)
}

/// The lower bound and the extent.
pub fn get_extent(_: &Mpi, datatype: &Rc<Datatype>) -> Result<(isize, isize)> {
    Ok((datatype.lb, datatype.extent))
}

pub fn get_true_extent(_: &Mpi, datatype: &Rc<Datatype>) -> Result<(isize, isize)> {
    Ok((datatype.true_lb, datatype.true_extent))
}

/// Even `MPI_DATATYPE_NULL` has a name.
pub fn get_name(_: &Mpi, datatype: Option<&Rc<Datatype>>) -> Result<String> {
    Ok(datatype.map_or(Datatype::NULL_NAME.into(), |datatype| datatype.name.borrow().to_string()))
}

pub fn set_name(_: &Mpi, datatype: &Rc<Datatype>, name: &str) -> Result<()> {
    datatype.name.replace(crate::name::normalize(name));
    Ok(())
}

/// `MPI_BOTTOM` is the null address, so an address is its own displacement.
pub fn get_address(_: &Mpi, location: *const u8) -> Result<isize> {
    Ok(location as isize)
}

pub fn aint_add(base: isize, displacement: isize) -> isize {
    base.wrapping_add(displacement)
}

pub fn aint_diff(first: isize, second: isize) -> isize {
    first.wrapping_sub(second)
}
