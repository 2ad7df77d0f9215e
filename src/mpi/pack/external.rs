//! The portable representation "external32": big-endian, with sizes that the standard fixes.

use super::{PackedBuffer, compute_total_size};
use crate::arguments::{Address, BufferArguments};
use crate::buffers::TypedBuffer;
use crate::datatype::{Datatype, Scalar};
use crate::{Class, Error, Mpi, Result};
use ferry_sys::wide_float;
use ferry_sys::wide_float::{LongDouble, Quad};
use std::rc::Rc;

impl Datatype {
    /// Whether the external form is the packed form.
    fn has_only_single_bytes(&self) -> bool {
        self.element_kind().is_some_and(|kind| kind.size() == 1)
            && self.external_size() == self.size()
    }

    /// Visits each scalar in `count` elements, with its external size.
    fn for_each_scalar(&self, count: usize, mut visit: impl FnMut(Scalar, usize)) {
        self.for_each_basic(count, |basic_type, count| {
            let Some(scalar) = basic_type.element_kind().scalar() else { return };
            let per_element = basic_type.element_kind().size() / scalar.size();
            let width = basic_type.external_size() / per_element;
            (0..count * per_element).for_each(|_| visit(scalar, width));
        });
    }
}

/// Converts between native and big-endian order, either way.
fn swap_byte_order(bytes: &mut [u8]) {
    if cfg!(target_endian = "little") {
        bytes.reverse();
    }
}

/// The external form of `native`, in the first `native.len()` bytes. A narrower form is their
/// suffix.
fn encode_scalar(scalar: Scalar, native: &[u8]) -> [u8; 16] {
    let mut bytes = [0; 16];
    bytes[..native.len()].copy_from_slice(native);
    if scalar == Scalar::LongDouble {
        bytes = wide_float::widen(LongDouble(bytes)).0;
    }
    swap_byte_order(&mut bytes[..native.len()]);
    bytes
}

/// The native form of `external`, in the first `scalar.size()` bytes.
fn decode_scalar(scalar: Scalar, external: &[u8]) -> [u8; 16] {
    let is_negative = scalar == Scalar::I64 && external[0] >= 0x80;
    let mut bytes = [if is_negative { 0xff } else { 0 }; 16];
    bytes[scalar.size() - external.len()..scalar.size()].copy_from_slice(external);
    swap_byte_order(&mut bytes[..scalar.size()]);
    if scalar == Scalar::LongDouble { wide_float::narrow(Quad(bytes)).0 } else { bytes }
}

/// Calls `emit` with the output offset and external form of each scalar.
pub fn encode_scalars(input: &TypedBuffer, mut emit: impl FnMut(usize, &[u8])) {
    let native = input.buffer().to_vec();
    let (mut read, mut written) = (0, 0);
    input.datatype.for_each_scalar(input.count, |scalar, width| {
        let size = scalar.size();
        emit(written, &encode_scalar(scalar, &native[read..][..size])[size - width..size]);
        (read, written) = (read + size, written + width);
    });
}

/// Decodes the scalars of `input` into `output`, until either is exhausted.
pub fn decode_into(output: &TypedBuffer, mut input: &[u8]) {
    let mut native = Vec::with_capacity(input.len());
    output.datatype.for_each_scalar(output.count, |scalar, width| {
        if let Some(encoded) = input.split_off(..width) {
            native.extend(&decode_scalar(scalar, encoded)[..scalar.size()]);
        }
    });
    output.buffer().write(0, &native);
}

fn check_datarep(datarep: &str) -> Result<()> {
    if datarep == "external32" {
        return Ok(());
    }
    let (value, rule) = (format!("{datarep:?}"), "only \"external32\" is defined");
    Err(Error::argument(Class::UnsupportedDatarep, "datarep", value, rule))
}

/// Returns the new position.
pub fn pack(
    mpi: &Mpi,
    datarep: &str,
    input: BufferArguments,
    outbuf: Address,
    outsize: usize,
    position: usize,
) -> Result<usize> {
    check_datarep(datarep)?;
    let input = input.to_typed_buffer(mpi)?;
    let len = input.count * input.datatype.external_size();
    let output = PackedBuffer { address: outbuf, size: outsize, position }.select_output(len)?;
    if input.datatype.has_only_single_bytes() {
        output.fill_from(&input.buffer());
        return Ok(position + len);
    }
    let mut bytes = Vec::with_capacity(len);
    encode_scalars(&input, |_, encoded| bytes.extend(encoded));
    output.write(0, &bytes);
    Ok(position + len)
}

/// Returns the new position.
pub fn unpack(
    mpi: &Mpi,
    datarep: &str,
    inbuf: Address,
    insize: usize,
    position: usize,
    output: BufferArguments,
) -> Result<usize> {
    check_datarep(datarep)?;
    let output = output.to_typed_buffer(mpi)?;
    let len = output.count * output.datatype.external_size();
    let input = PackedBuffer { address: inbuf, size: insize, position }.select_input(len)?;
    match output.datatype.has_only_single_bytes() {
        true => output.buffer().fill_from(&input),
        false => decode_into(&output, &input.to_vec()),
    }
    Ok(position + len)
}

pub fn pack_size(_: &Mpi, datarep: &str, count: usize, datatype: &Rc<Datatype>) -> Result<usize> {
    check_datarep(datarep)?;
    compute_total_size(count, datatype.external_size())
}
