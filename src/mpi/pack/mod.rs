//! `MPI_Pack` and `MPI_Unpack`. The packed form is the data's bytes, with no header.

pub mod external;

use crate::arguments::{Address, BufferArguments};
use crate::comm::Comm;
use crate::datatype::Datatype;
use crate::{Class, Error, Mpi, Result};
use ferry_memory::{Buffer, SendBuffer};
use std::rc::Rc;

/// The application's buffer of packed bytes, and the current position in it.
struct PackedBuffer {
    pub address: Address,
    pub size: usize,
    pub position: usize,
}

impl PackedBuffer {
    /// The `len` bytes to write next.
    pub fn select_output(&self, len: usize) -> Result<Buffer> {
        self.select_range(len, "outbuf", "outsize")
    }

    /// The `len` bytes to read next.
    pub fn select_input(&self, len: usize) -> Result<SendBuffer> {
        self.select_range(len, "inbuf", "insize").map(SendBuffer::from)
    }

    fn select_range(&self, len: usize, buffer_name: &str, size_name: &str) -> Result<Buffer> {
        let Self { address, size, position } = *self;
        if position.saturating_add(len) > size {
            let rule = format_args!("{len} bytes are needed after position {position}");
            return Err(Error::argument(Class::Truncate, size_name, size, rule));
        }
        let value = match address {
            _ if len == 0 => return Ok(Buffer::EMPTY),
            Address::At(start) if !start.is_null() => {
                let start = start.wrapping_add(position);
                // SAFETY: the range is inside the `size` bytes that the application passed.
                return Ok(unsafe { Buffer::in_any_memory(start, len, None, start) });
            }
            Address::At(_) => "NULL",
            Address::InPlace => "MPI_IN_PLACE",
        };
        Err(Error::argument(Class::Buffer, buffer_name, value, "a buffer is needed"))
    }
}

/// Returns the new position.
pub fn pack(
    mpi: &Mpi,
    input: BufferArguments,
    outbuf: Address,
    outsize: usize,
    position: usize,
    _: &Rc<Comm>,
) -> Result<usize> {
    let buffer = input.send_buffer(mpi)?;
    let packed = PackedBuffer { address: outbuf, size: outsize, position };
    packed.select_output(buffer.len())?.fill_from(&buffer);
    Ok(position + buffer.len())
}

/// Returns the new position.
pub fn unpack(
    mpi: &Mpi,
    inbuf: Address,
    insize: usize,
    position: usize,
    output: BufferArguments,
    _: &Rc<Comm>,
) -> Result<usize> {
    let buffer = output.buffer(mpi)?;
    let packed = PackedBuffer { address: inbuf, size: insize, position };
    buffer.fill_from(&packed.select_input(buffer.len())?);
    Ok(position + buffer.len())
}

pub fn pack_size(_: &Mpi, count: usize, datatype: &Rc<Datatype>, _: &Rc<Comm>) -> Result<usize> {
    compute_total_size(count, datatype.size())
}

fn compute_total_size(count: usize, size: usize) -> Result<usize> {
    count.checked_mul(size).filter(|&total| isize::try_from(total).is_ok()).ok_or_else(|| {
        let rule = format_args!("at {size} bytes per element, the size exceeds 63 bits");
        Error::argument(Class::Count, "incount", count, rule)
    })
}
