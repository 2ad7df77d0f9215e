//! Data representations: how numbers are stored in a file.

use super::Direction;
use crate::buffers::TypedBuffer;
use crate::datatype::{Datatype, Predefined};
use crate::device_memory::with_host_address;
use crate::file::FileGlobals;
use crate::pack::external;
use crate::{Class, Error, Handle, Mpi, Result};
use ferry_memory::{Buffer, Scratch};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::rc::Rc;

const MAX_NAME_BYTES: usize = 127;

/// Arguments: the application's buffer and datatype, the file buffer, and the basic element count.
pub type ConversionFn =
    Box<dyn Fn(*mut u8, Handle<Datatype>, *mut u8, usize) -> Result<()> + Send + Sync>;
pub type ExtentFn = Box<dyn Fn(Handle<Datatype>) -> Result<usize> + Send + Sync>;

#[derive(Default)]
pub struct DatarepRegistry(RefCell<FxHashMap<String, Rc<Custom>>>);

pub struct Custom {
    name: String,
    /// Indexed by direction. With `None`, the bytes are transferred unconverted.
    conversions: [Option<ConversionFn>; 2],
    extent: ExtentFn,
    sizes: RefCell<FxHashMap<Predefined, usize>>,
}

pub enum Datarep {
    /// Stores the name: `native` or `internal`.
    Native(&'static str),
    External32,
    Custom(Rc<Custom>),
}

/// The application's buffer, with a copy in the file's representation if that differs.
pub struct ConvertedBuffer {
    typed: TypedBuffer,
    copy: Option<Scratch>,
}

impl ConvertedBuffer {
    pub fn bytes(&self) -> Buffer {
        self.copy.as_ref().map_or_else(|| self.typed.buffer(), Scratch::buffer)
    }

    pub(super) fn len(&self) -> usize {
        self.bytes().len()
    }
}

/// A count of basic elements, and their total size in the file and in memory.
#[derive(Clone, Copy, Default)]
struct ElementTotals {
    element_count: usize,
    file_bytes: usize,
    memory_bytes: usize,
}

impl Datarep {
    pub fn from_name(mpi: &Mpi, name: &str) -> Result<Self> {
        let custom = || FileGlobals::get_global(mpi).datareps.0.borrow().get(name).cloned();
        match name {
            "native" | "NATIVE" => Ok(Self::Native("native")),
            "internal" | "INTERNAL" => Ok(Self::Native("internal")),
            "external32" | "EXTERNAL32" => Ok(Self::External32),
            _ => custom().map(Self::Custom).ok_or_else(|| {
                let rule =
                    "use native, internal, external32 or a name given to MPI_Register_datarep";
                Error::argument(
                    Class::UnsupportedDatarep,
                    "datarep",
                    format_args!("{name:?}"),
                    rule,
                )
            }),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Native(name) => name,
            Self::External32 => "external32",
            Self::Custom(custom) => &custom.name,
        }
    }

    fn get_external_size(&self, mpi: &Mpi, basic_type: Predefined) -> Result<usize> {
        let Self::Custom(custom) = self else { return Ok(basic_type.external_size()) };
        if let Some(&size) = custom.sizes.borrow().get(&basic_type) {
            return Ok(size);
        }
        let get_extent = &custom.extent;
        let size = mpi.with_lock_released(|| get_extent(basic_type.handle()))?;
        custom.sizes.borrow_mut().insert(basic_type, size);
        Ok(size)
    }

    /// Returns `datatype` with the element sizes of this representation.
    pub fn to_file_datatype(&self, mpi: &Mpi, datatype: &Rc<Datatype>) -> Result<Rc<Datatype>> {
        match self {
            Self::Native(_) => Ok(datatype.clone()),
            _ => datatype
                .rebuild_with_sizes(mpi, |basic_type| self.get_external_size(mpi, basic_type)),
        }
    }

    /// Totals the complete basic elements of `typed` that fit in `max_file_bytes`.
    fn measure_prefix(
        &self,
        mpi: &Mpi,
        typed: &TypedBuffer,
        max_file_bytes: usize,
    ) -> Result<ElementTotals> {
        let per_element = self.measure_element_prefix(mpi, &typed.datatype, usize::MAX)?;
        let full_count =
            max_file_bytes.checked_div(per_element.file_bytes).unwrap_or(0).min(typed.count);
        let remainder = match full_count == typed.count {
            true => ElementTotals::default(),
            false => self.measure_element_prefix(
                mpi,
                &typed.datatype,
                max_file_bytes - full_count * per_element.file_bytes,
            )?,
        };
        Ok(ElementTotals {
            element_count: full_count * per_element.element_count + remainder.element_count,
            file_bytes: full_count * per_element.file_bytes + remainder.file_bytes,
            memory_bytes: full_count * per_element.memory_bytes + remainder.memory_bytes,
        })
    }

    fn measure_element_prefix(
        &self,
        mpi: &Mpi,
        datatype: &Datatype,
        mut max_file_bytes: usize,
    ) -> Result<ElementTotals> {
        let (mut totals, mut result) = (ElementTotals::default(), Ok(()));
        datatype.for_each_basic(1, |basic_type, count| {
            match self.get_external_size(mpi, basic_type) {
                Ok(size) => {
                    let fitting_count = count.min(max_file_bytes / size);
                    max_file_bytes = if fitting_count == count {
                        max_file_bytes - fitting_count * size
                    } else {
                        0
                    };
                    totals.element_count += fitting_count;
                    totals.file_bytes += fitting_count * size;
                    totals.memory_bytes += fitting_count * basic_type.element_kind().size();
                }
                Err(error) => result = Err(error),
            }
        });
        result.map(|()| totals)
    }

    /// For a write, this converts the data.
    pub fn prepare_buffer(
        &self,
        mpi: &Mpi,
        direction: Direction,
        typed: TypedBuffer,
    ) -> Result<ConvertedBuffer> {
        match self {
            Self::Custom(custom) if custom.conversions[direction as usize].is_some() => {}
            Self::External32 => {}
            _ => return Ok(ConvertedBuffer { typed, copy: None }),
        }
        let totals = self.measure_prefix(mpi, &typed, isize::MAX as usize)?;
        let copy = Scratch::new(totals.file_bytes);
        if direction == Direction::Write {
            self.convert(mpi, direction, &typed, &copy, totals)?;
        }
        Ok(ConvertedBuffer { typed, copy: Some(copy) })
    }

    /// Returns the in-memory size of `transferred_bytes` of the file. For a read, this converts
    /// them.
    pub fn finish_conversion(
        &self,
        mpi: &Mpi,
        direction: Direction,
        ConvertedBuffer { typed, copy }: &ConvertedBuffer,
        transferred_bytes: usize,
    ) -> Result<usize> {
        let Some(copy) = copy else { return Ok(transferred_bytes) };
        let totals = self.measure_prefix(mpi, typed, transferred_bytes)?;
        if direction == Direction::Read {
            self.convert(mpi, direction, typed, copy, totals)?;
        }
        Ok(totals.memory_bytes)
    }

    fn convert(
        &self,
        mpi: &Mpi,
        direction: Direction,
        typed: &TypedBuffer,
        copy: &Scratch,
        totals: ElementTotals,
    ) -> Result<()> {
        let (staging_pool, bytes) =
            (&FileGlobals::get_global(mpi).staging_pool, copy.buffer().slice(0..totals.file_bytes));
        match (self, direction) {
            _ if totals.element_count == 0 => Ok(()),
            (Self::Custom(custom), _) => {
                let Some(conversion) = &custom.conversions[direction as usize] else {
                    return Ok(());
                };
                // The application may have freed its datatype while a request was pending.
                let datatype = Datatype::table(mpi).acquire_handle(&typed.datatype)?;
                let result =
                    with_host_address(typed, matches!(direction, Direction::Read), |memory| {
                        let addresses = [memory, copy.address()].map(<*mut u8>::expose_provenance);
                        mpi.with_lock_released(|| {
                            let [memory, file] =
                                addresses.map(std::ptr::with_exposed_provenance_mut);
                            conversion(memory, datatype, file, totals.element_count)
                        })
                    });
                Datatype::table(mpi).release(&typed.datatype);
                result
            }
            (_, Direction::Read) => {
                let decode = |bytes: &[u8]| external::decode_into(typed, bytes);
                // SAFETY: `decode` writes only the application's buffer, which is not `copy`.
                unsafe { staging_pool.with_packed_bytes(&bytes, decode) };
                Ok(())
            }
            (_, Direction::Write) => {
                let encode = |bytes: &mut [u8]| {
                    external::encode_scalars(typed, |offset, scalar| {
                        bytes[offset..offset + scalar.len()].copy_from_slice(scalar)
                    });
                    Ok(bytes.len())
                };
                // SAFETY: `encode` reads only the application's buffer, which is not `copy`.
                unsafe { staging_pool.fill_packed_bytes(&bytes, encode) }.map(drop)
            }
        }
    }
}

pub fn register(
    mpi: &Mpi,
    name: &str,
    read: Option<ConversionFn>,
    write: Option<ConversionFn>,
    extent: ExtentFn,
) -> Result<()> {
    let reject =
        |class, rule| Err(Error::argument(class, "datarep", format_args!("{name:?}"), rule));
    if !(1..=MAX_NAME_BYTES).contains(&ferry_sys::c_string::count_bytes(name)) {
        return reject(Class::Arg, "it must be nonempty and shorter than MPI_MAX_DATAREP_STRING");
    }
    if Datarep::from_name(mpi, name).is_ok() {
        return reject(Class::DupDatarep, "that name is already registered");
    }
    let (name, conversions) = (name.to_owned(), [read, write]);
    let custom = Custom { name: name.clone(), conversions, extent, sizes: RefCell::default() };
    FileGlobals::get_global(mpi).datareps.0.borrow_mut().insert(name, Rc::new(custom));
    Ok(())
}
