//! Checking buffer arguments, and turning them into memory that a transfer can use.

use crate::arguments::{Address, ArgumentNames, BufferArguments, Datatypes, VectorBufferArguments};
use crate::datatype::{Datatype, Predefined};
use crate::{Class, Error, Handle, Mpi, Result};
use ferry_memory::{Buffer, SendBuffer, Span, cuda};
use smallvec::SmallVec;
use std::rc::Rc;

/// A buffer for each peer of a collective.
pub type PerPeer = SmallVec<Buffer, 4>;

/// Elements of a committed datatype that the application has passed, checked.
#[derive(Clone)]
pub struct TypedBuffer {
    pub(crate) address: *mut u8,
    pub(crate) count: usize,
    pub(crate) datatype: Rc<Datatype>,
}

impl TypedBuffer {
    #[inline(always)]
    fn from_arguments(
        mpi: &Mpi,
        address: Address,
        count: i64,
        datatype: Handle<Datatype>,
        names: &ArgumentNames,
    ) -> Result<Self> {
        let datatype = match Datatype::table(mpi).find(datatype) {
            Some(datatype) => datatype,
            None => resolve_invalid_datatype(mpi, count, datatype, names)?,
        };
        let is_size_valid =
            count >= 0 && (count as isize).checked_mul(datatype.size() as isize).is_some();
        let address = match address {
            Address::At(pointer)
                if is_size_valid && datatype.is_committed() && !pointer.is_null() =>
            {
                pointer
            }
            _ => validate_slow_path(address, count, &datatype, names)?,
        };
        prepare_access(mpi, address.wrapping_offset(datatype.true_lb()), names.buffer)?;
        Ok(Self { address, count: count as usize, datatype })
    }

    #[inline(always)]
    pub(crate) fn buffer(&self) -> Buffer {
        self.buffer_at(0)
    }

    /// As many elements again, right after these.
    pub(crate) fn get_successor(&self) -> Self {
        let stride = (self.count as isize).wrapping_mul(self.datatype.extent());
        Self { address: self.address.wrapping_offset(stride), ..self.clone() }
    }

    #[inline(always)]
    fn buffer_at(&self, byte_offset: isize) -> Buffer {
        // SAFETY: the arguments passed validation, so the contract of `Address::new` applies.
        unsafe { self.datatype.buffer(self.address.wrapping_offset(byte_offset), self.count) }
    }
}

/// Precedes any access to the application's memory at `address`, which may be GPU memory.
#[inline(always)]
pub(crate) fn prepare_access(mpi: &Mpi, address: *const u8, buffer_name: &str) -> Result<()> {
    #[cold]
    #[inline(never)]
    fn query_driver(mpi: &Mpi, address: *const u8, buffer_name: &str) -> Result<()> {
        // SAFETY: `mpi` shows that the lock is held.
        unsafe { cuda::detect_driver(|detect| mpi.with_lock_released(detect)) };
        cuda::prepare_access(address).map_err(|error| {
            Error::argument(Class::Other, buffer_name, format_args!("{address:p}"), error)
        })
    }
    if cuda::may_be_present() { query_driver(mpi, address, buffer_name) } else { Ok(()) }
}

/// Applications written on MPICH pass `MPI_DATATYPE_NULL` with no elements, since it accepts that.
#[cold]
fn resolve_invalid_datatype(
    mpi: &Mpi,
    count: i64,
    datatype: Handle<Datatype>,
    names: &ArgumentNames,
) -> Result<Rc<Datatype>> {
    let is_unused = count == 0 && datatype.is_null();
    Datatype::table(mpi)
        .get(if is_unused { Predefined::Byte.handle() } else { datatype }, names.datatype)
}

/// Returns the error for the invalid argument, or the address if it is an allowed null pointer.
#[cold]
fn validate_slow_path(
    address: Address,
    count: i64,
    datatype: &Datatype,
    names: &ArgumentNames,
) -> Result<*mut u8> {
    if count < 0 {
        return Err(Error::argument(
            Class::Count,
            names.count,
            count,
            "a count cannot be negative",
        ));
    }
    let Some(len) = (count as isize).checked_mul(datatype.size() as isize) else {
        return Err(Error::argument(
            Class::Count,
            names.count,
            count,
            "that is more than 2^63 bytes",
        ));
    };
    if !datatype.is_committed() {
        let value = "a datatype that is not committed";
        return Err(Error::argument(
            Class::Type,
            names.datatype,
            value,
            "call MPI_Type_commit first",
        ));
    }
    match address {
        Address::InPlace => Err(Error::argument(
            Class::Buffer,
            names.buffer,
            "MPI_IN_PLACE",
            "that is not allowed here",
        )),
        // With `MPI_BOTTOM` the datatype holds the addresses.
        Address::At(pointer) if pointer.is_null() && len > 0 && datatype.true_lb() == 0 => {
            let rule = format_args!("{} is {count}, so a buffer is needed", names.count);
            Err(Error::argument(Class::Buffer, names.buffer, "NULL", rule))
        }
        Address::At(pointer) => Ok(pointer),
    }
}

impl BufferArguments {
    #[inline(always)]
    pub(crate) fn to_typed_buffer(self, mpi: &Mpi) -> Result<TypedBuffer> {
        TypedBuffer::from_arguments(mpi, self.address, self.count, self.datatype, self.names)
    }

    #[inline(always)]
    pub(crate) fn buffer(&self, mpi: &Mpi) -> Result<Buffer> {
        Ok(self.to_typed_buffer(mpi)?.buffer())
    }

    /// For an argument that the standard declares `const`.
    #[inline(always)]
    pub(crate) fn send_buffer(&self, mpi: &Mpi) -> Result<SendBuffer> {
        self.buffer(mpi).map(SendBuffer::from)
    }

    /// The fast path: contiguous, trivially valid, and in a process without CUDA.
    /// [`Self::buffer`] handles all other cases.
    #[inline(always)]
    pub fn span(&self, mpi: &Mpi) -> Option<Span> {
        let Address::At(address) = self.address else { return None };
        let count = self.count as usize;
        let is_address_valid = !address.is_null() || count == 0;
        if count >> 31 | cuda::get_presence_word() != 0 || !is_address_valid {
            return None;
        }
        let (true_lb, size) = match Predefined::get_basic_element(self.datatype) {
            Some((_, size)) => (0, size),
            None => Datatype::table(mpi).peek(
                self.datatype,
                #[inline(always)]
                |it| {
                    (it.size() >> 31 == 0 && it.is_committed() && it.is_contiguous(count))
                        .then(|| (it.true_lb(), it.size()))
                },
            )?,
        };
        // SAFETY: the arguments are valid, so the contract of `Address::new` applies.
        Some(unsafe { Span::new(address.wrapping_offset(true_lb), count * size) })
    }

    /// `None` for `MPI_IN_PLACE`.
    #[inline]
    pub(crate) fn buffer_unless_in_place(&self, mpi: &Mpi) -> Result<Option<Buffer>> {
        (self.address != Address::InPlace).then(|| self.buffer(mpi)).transpose()
    }
}

/// An argument of a collective that holds a block for each peer.
pub trait ForEachPeer {
    /// Whether all blocks have one length, so that every rank knows it.
    const IS_UNIFORM: bool = false;

    fn address(&self) -> Address;
    fn names(&self) -> &'static ArgumentNames;
    fn buffers(&self, mpi: &Mpi, peers: usize) -> Result<PerPeer>;
}

/// Consecutive blocks of equal size.
impl ForEachPeer for BufferArguments {
    const IS_UNIFORM: bool = true;

    fn address(&self) -> Address {
        self.address
    }

    fn names(&self) -> &'static ArgumentNames {
        self.names
    }

    #[inline]
    fn buffers(&self, mpi: &Mpi, peers: usize) -> Result<PerPeer> {
        if peers == 0 {
            return Ok(PerPeer::new());
        }
        let block = self.to_typed_buffer(mpi)?;
        let stride = (block.count as isize).wrapping_mul(block.datatype.extent());
        Ok((0..peers).map(|peer| block.buffer_at(stride.wrapping_mul(peer as isize))).collect())
    }
}

impl ForEachPeer for VectorBufferArguments {
    fn address(&self) -> Address {
        self.address
    }

    fn names(&self) -> &'static ArgumentNames {
        self.names
    }

    fn buffers(&self, mpi: &Mpi, peers: usize) -> Result<PerPeer> {
        if let Some(buffers) = self.try_get_basic_buffers(mpi, peers) {
            return Ok(buffers);
        }
        self.map_blocks(mpi, peers, || Buffer::EMPTY, |block, offset| block.buffer_at(offset))
    }
}

impl VectorBufferArguments {
    /// The fast path: a basic datatype, and blocks to which [`BufferArguments::span`] applies.
    fn try_get_basic_buffers(&self, mpi: &Mpi, peers: usize) -> Option<PerPeer> {
        let (Address::At(start), Datatypes::One(datatype)) = (self.address, self.datatypes) else {
            return None;
        };
        let (_, size) = Predefined::get_basic_element(datatype).filter(|_| !start.is_null())?;
        let counts = self.counts.read_elements(peers).ok()?;
        let mut buffers = PerPeer::with_capacity(peers);
        for (count, displacement) in counts.zip(self.displacements.read_elements(peers).ok()?) {
            let offset = (displacement as isize).wrapping_mul(size as isize);
            let address = Address::At(start.wrapping_offset(offset));
            let block = BufferArguments { address, count, datatype, names: self.names };
            buffers.push(block.span(mpi)?.into());
        }
        Some(buffers)
    }

    pub(crate) fn typed_buffers(&self, mpi: &Mpi, peers: usize) -> Result<Vec<TypedBuffer>> {
        let datatype = Datatype::table(mpi).get(Predefined::Byte.handle(), "")?;
        let empty = TypedBuffer { address: std::ptr::null_mut(), count: 0, datatype };
        let displace = |block: TypedBuffer, offset| TypedBuffer {
            address: block.address.wrapping_offset(offset),
            ..block
        };
        self.map_blocks(mpi, peers, || empty.clone(), displace)
    }

    /// `convert` receives each block, and the byte offset to add to its address.
    #[inline(always)]
    fn map_blocks<Block, Blocks: FromIterator<Block>>(
        &self,
        mpi: &Mpi,
        peers: usize,
        make_empty: impl Fn() -> Block,
        convert: impl Fn(TypedBuffer, isize) -> Block,
    ) -> Result<Blocks> {
        let counts_and_displacements =
            self.counts.read_elements(peers)?.zip(self.displacements.read_elements(peers)?);
        let block = |address, count, datatype| {
            TypedBuffer::from_arguments(mpi, address, count, datatype, self.names)
        };
        // The address may be `MPI_BOTTOM`, with absolute displacements.
        let get_displaced_address = |bytes: i64| match self.address {
            Address::At(start) => Address::At(start.wrapping_offset(bytes as isize)),
            Address::InPlace => Address::InPlace,
        };
        match self.datatypes {
            Datatypes::One(datatype) => counts_and_displacements
                .map(|(count, extents)| {
                    let block = block(self.address, count, datatype)?;
                    let offset = (extents as isize).wrapping_mul(block.datatype.extent());
                    Ok(convert(block, offset))
                })
                .collect(),
            // Applications leave the datatype of an empty block unset.
            Datatypes::Each(datatypes) => counts_and_displacements
                .zip(datatypes.read_elements(peers)?)
                .map(|((count, bytes), datatype)| match count {
                    0 => Ok(make_empty()),
                    _ => Ok(convert(block(get_displaced_address(bytes), count, datatype)?, 0)),
                })
                .collect(),
        }
    }
}
