//! Strided array sections as the buffers of `mpi_f08` calls.
//!
//! The standard requires MPI to treat a section as if its elements were contiguous. A nonblocking
//! transfer uses a datatype that selects them in place. Any other call uses a staging copy.

use super::descriptor::{self, Section};
use super::handles::{self, HandleKind, Raw};
use super::section_types::{SectionTypes, TypeBounds};
use super::staging::{self, StagingCopy};
use super::{Reference, c, numbers};
use crate::abi::constants::{
    MPI_COMM_WORLD, MPI_DATATYPE_NULL, MPI_ERR_BUFFER, MPI_ERR_COUNT, MPI_SUCCESS,
};
use std::ffi::{CStr, c_int};
use std::sync::OnceLock;

/// An error that this module detects. Each has its own error code, which carries the message.
struct SectionError {
    class: c_int,
    message: &'static CStr,
    code: OnceLock<c_int>,
}

static NOT_CONTIGUOUS: SectionError = SectionError::new(
    MPI_ERR_BUFFER,
    c"MPI retains this buffer after the call, so it cannot be a strided array section",
);
static ELEMENT_SPANS_GAP: SectionError = SectionError::new(
    MPI_ERR_BUFFER,
    c"a predefined element of the datatype spans a gap of a strided array section: pass a contiguous array",
);
static OUT_OF_BOUNDS: SectionError = SectionError::new(
    MPI_ERR_COUNT,
    c"the count and the datatype exceed the bounds of the strided array section",
);

impl SectionError {
    const fn new(class: c_int, message: &'static CStr) -> Self {
        Self { class, message, code: OnceLock::new() }
    }

    /// Calls the error handler of `owner`.
    ///
    /// # Safety
    /// The [reference contract](super#reference-contract) holds for `owner`.
    unsafe fn raise(&self, owner: Option<(HandleKind, Reference)>) -> c_int {
        let mut world = MPI_COMM_WORLD as c_int;
        let (kind, handle) = owner.unwrap_or((HandleKind::Comm, (&raw mut world).cast()));
        // SAFETY: the caller's contract, and C only reads the message.
        unsafe {
            let code = *self.code.get_or_init(|| {
                let mut code = self.class;
                c::PMPI_Add_error_code(self.class, &mut code);
                c::PMPI_Add_error_string(code, self.message.as_ptr().cast_mut());
                code
            });
            match kind {
                HandleKind::Win => c::PMPI_Win_call_errhandler(handles::read(kind, handle), code),
                HandleKind::File => c::PMPI_File_call_errhandler(handles::read(kind, handle), code),
                _ => c::PMPI_Comm_call_errhandler(handles::read(kind, handle), code),
            };
            code
        }
    }
}

/// The buffers of one call.
#[derive(Default)]
pub struct Sections {
    has_request: bool,
    copies: Vec<StagingCopy>,
    datatypes: SectionTypes,
    /// The call's datatypes in Fortran. No call has more than two buffers that get one.
    replacements: [c_int; 2],
    replacement_count: usize,
    error: Option<&'static SectionError>,
}

/// Runs `body`, which prepares each buffer and makes the call. `request` is null if it returns
/// none.
///
/// # Safety
/// The [reference contract](super#reference-contract) holds for each pointer.
#[cold]
#[inline(never)]
pub unsafe fn call(
    owner: Option<(HandleKind, Reference)>,
    request: Reference,
    is_persistent: bool,
    ierror: Reference,
    body: &dyn Fn(&mut Sections, Reference),
) {
    let mut sections = Sections { has_request: !request.is_null(), ..Sections::default() };
    let mut code = MPI_SUCCESS;
    body(&mut sections, (&raw mut code).cast());
    // The error handler may not return.
    drop(sections.datatypes);
    // SAFETY: the caller's contract.
    unsafe {
        if let Some(error) = sections.error {
            code = error.raise(owner);
        } else if request.is_null() {
            sections.copies.iter_mut().for_each(|copy| copy.copy_out());
        } else if code == MPI_SUCCESS && !sections.copies.is_empty() {
            staging::attach(request, sections.copies, !is_persistent);
        }
        numbers::write_ierror(code, ierror);
    }
}

impl Sections {
    pub fn are_usable(&self) -> bool {
        self.error.is_none()
    }

    /// # Safety
    /// `buffer` points to a valid array descriptor, whose array outlives the operation.
    pub unsafe fn require_contiguous(&mut self, buffer: Reference) -> Reference {
        // SAFETY: the caller's contract.
        unsafe {
            if !descriptor::is_contiguous(buffer) {
                self.error = Some(&NOT_CONTIGUOUS);
            }
            descriptor::get_base_address(buffer)
        }
    }

    /// # Safety
    /// `buffer` points to a valid array descriptor, whose array outlives the operation.
    pub unsafe fn stage_copy(&mut self, buffer: Reference, is_output: bool) -> Reference {
        // SAFETY: the caller's contract.
        unsafe {
            let Some(section) = Section::new(buffer) else {
                return descriptor::get_base_address(buffer);
            };
            self.copies.push_mut(StagingCopy::new(section, is_output)).pointer()
        }
    }

    /// Returns the buffer, the count and the datatype to pass instead.
    ///
    /// # Safety
    /// The [reference contract](super#reference-contract) holds for each pointer.
    pub unsafe fn describe_with_datatype<Count: Into<i64>>(
        &mut self,
        buffer: Reference,
        count: Reference,
        datatype: Reference,
        is_output: bool,
    ) -> (Reference, Reference, Reference) {
        static ONE: i64 = 1;
        // SAFETY: the caller's contract.
        unsafe {
            let unchanged = (descriptor::get_base_address(buffer), count, datatype);
            let items = usize::try_from(numbers::read::<Count>(count).into()).unwrap_or(0);
            // With no data or no datatype, C touches no memory.
            let has_data = items > 0 && numbers::read::<c_int>(datatype) != MPI_DATATYPE_NULL as _;
            let Some(section) = Section::new(buffer).filter(|_| has_data) else { return unchanged };
            let item = handles::read(HandleKind::Datatype, datatype);
            let Some(bounds @ TypeBounds { extent, start, end }) = TypeBounds::new(item) else {
                return unchanged;
            };
            let last = (items as i128 - 1) * extent as i128;
            if start as i128 + last.min(0) < 0 || end as i128 + last.max(0) > section.bytes() as _ {
                self.error = Some(&OUT_OF_BOUNDS);
            } else if let Some(mut derived) =
                self.datatypes.map_items(&section, item, &bounds, items)
            {
                c::PMPI_Type_commit(&mut derived);
                let replacement = &mut self.replacements[self.replacement_count];
                (*replacement, self.replacement_count) =
                    (derived.to_fortran(HandleKind::Datatype), self.replacement_count + 1);
                return (
                    unchanged.0,
                    (&raw const ONE) as Reference,
                    (&raw mut *replacement).cast(),
                );
            } else if self.has_request {
                return (self.stage_copy(buffer, is_output), count, datatype);
            } else {
                self.error = Some(&ELEMENT_SPANS_GAP);
            }
            unchanged
        }
    }
}
