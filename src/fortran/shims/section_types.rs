//! Datatypes that select parts of a strided array section in place.

use super::c;
use super::descriptor::{Axis, Section};
use super::handles::{HandleKind, Raw};
use super::type_map::{Block, TypeMap};
use crate::abi::RawHandle;
use crate::abi::constants::{MPI_DATATYPE_NULL, MPI_SUCCESS};
use std::ffi::c_int;

/// Frees the datatypes that it has created on drop. An operation keeps its own after that.
#[derive(Default)]
pub struct SectionTypes(Vec<RawHandle>);

impl Drop for SectionTypes {
    fn drop(&mut self) {
        // SAFETY: each handle is live.
        self.0.iter_mut().for_each(|datatype| _ = unsafe { c::PMPI_Type_free(datatype) });
    }
}

impl SectionTypes {
    /// A datatype that selects in `section` what `count` of `item` select in a contiguous copy.
    /// `None` if a predefined element would span a gap.
    pub fn map_items(
        &mut self,
        section: &Section,
        item: RawHandle,
        bounds: &TypeBounds,
        count: usize,
    ) -> Option<RawHandle> {
        let divides_run = |extent: isize| extent > 0 && section.run.is_multiple_of(extent as usize);
        let (item, extent, count) = if bounds.end <= bounds.extent && divides_run(bounds.extent) {
            (item, bounds.extent, count)
        } else {
            match TypeMap::new(item, count).blocks[..] {
                [Block { datatype, element_extent, offset: 0, length }]
                    if divides_run(element_extent) =>
                {
                    (datatype, element_extent, (length / element_extent) as usize)
                }
                ref blocks => return self.map_blocks(section, blocks),
            }
        };
        let within_run = Axis { count: section.run / extent as usize, stride: extent };
        Some(self.create_prefix_type(item, &[&[within_run], &section.axes[..]].concat(), count))
    }

    /// A struct of the parts of `blocks` between the gaps of `section`.
    pub fn map_blocks(&mut self, section: &Section, blocks: &[Block]) -> Option<RawHandle> {
        /// Fewer parts than this cost less as struct entries than as a vector.
        const MIN_VECTOR_COUNT: usize = 8;
        let (mut lengths, mut displacements, mut datatypes) = (Vec::new(), Vec::new(), Vec::new());
        for StridedBlock { datatype, length, displacement, axis } in split_blocks(section, blocks)?
        {
            if axis.count < MIN_VECTOR_COUNT {
                for index in 0..axis.count as isize {
                    lengths.push(length as i64);
                    displacements.push((displacement + index * axis.stride) as i64);
                    datatypes.push(datatype);
                }
                continue;
            }
            let [count, length, stride] = [axis.count as i64, length as i64, axis.stride as i64];
            lengths.push(1);
            displacements.push(displacement as i64);
            // SAFETY: `newtype` is live.
            datatypes.push(self.create_type(|newtype| unsafe {
                c::PMPI_Type_create_hvector_c(count, length, stride, datatype, newtype)
            }));
        }
        // SAFETY: the three arrays have one length, and `newtype` is live.
        Some(self.create_type(|newtype| unsafe {
            let (count, lengths) = (lengths.len() as i64, lengths.as_mut_ptr());
            c::PMPI_Type_create_struct_c(
                count,
                lengths,
                displacements.as_mut_ptr(),
                datatypes.as_mut_ptr(),
                newtype,
            )
        }))
    }

    /// A datatype for the first `items` of the array of `item`s that `axes` span.
    fn create_prefix_type(&mut self, item: RawHandle, axes: &[Axis], items: usize) -> RawHandle {
        let Some((outer, inner)) = axes.split_last() else { return item };
        let items_per_slice: usize = inner.iter().map(|axis| axis.count).product();
        let (slices, rest) = (items / items_per_slice, items % items_per_slice);
        let slice = self.create_prefix_type(item, inner, items_per_slice);
        let derived = self.create_vector_type(slice, slices, outer.stride);
        if rest == 0 {
            return derived;
        }
        let partial = self.create_prefix_type(item, inner, rest);
        self.create_struct_type(derived, partial, slices as isize * outer.stride)
    }

    fn create_vector_type(&mut self, part: RawHandle, count: usize, stride: isize) -> RawHandle {
        const MAX_COUNT: usize = c_int::MAX as usize;
        if count > MAX_COUNT {
            let first = self.create_vector_type(part, MAX_COUNT, stride);
            let rest = self.create_vector_type(part, count - MAX_COUNT, stride);
            return self.create_struct_type(first, rest, MAX_COUNT as isize * stride);
        }
        // SAFETY: `newtype` is live.
        self.create_type(|newtype| unsafe {
            c::PMPI_Type_create_hvector(count as _, 1, stride, part, newtype)
        })
    }

    fn create_struct_type(
        &mut self,
        first: RawHandle,
        second: RawHandle,
        offset: isize,
    ) -> RawHandle {
        let (mut ones, mut offsets, mut parts) = ([1, 1], [0, offset], [first, second]);
        let (ones, offsets, parts) = (ones.as_mut_ptr(), offsets.as_mut_ptr(), parts.as_mut_ptr());
        // SAFETY: each array has two elements, and `newtype` is live.
        self.create_type(|newtype| unsafe {
            c::PMPI_Type_create_struct(2, ones, offsets, parts, newtype)
        })
    }

    /// After a failure it is the null handle, which the MPI call then rejects.
    fn create_type(&mut self, create: impl FnOnce(*mut RawHandle) -> c_int) -> RawHandle {
        let mut newtype = RawHandle::from_fortran(HandleKind::Datatype, MPI_DATATYPE_NULL as c_int);
        if create(&mut newtype) == MPI_SUCCESS {
            self.0.push(newtype);
        }
        newtype
    }
}

/// Evenly spaced parts of a section, each with `length` elements of `datatype`.
struct StridedBlock {
    datatype: RawHandle,
    length: usize,
    displacement: isize,
    axis: Axis,
}

/// Splits `blocks` at the gaps of `section`. `None` if a predefined element spans one.
fn split_blocks(section: &Section, blocks: &[Block]) -> Option<Vec<StridedBlock>> {
    let mut strided_blocks = Vec::<StridedBlock>::new();
    for &Block { datatype, element_extent, offset, length } in blocks {
        let (extent, end) = (element_extent as usize, (offset + length) as usize);
        let mut offset = offset as usize;
        while offset < end {
            let length = (end - offset).min(section.run - offset % section.run) / extent;
            if length == 0 {
                return None;
            }
            let displacement = section.get_displacement(offset);
            offset += length * extent;
            if let Some(last) = strided_blocks.last_mut()
                && (last.datatype, last.length) == (datatype, length)
            {
                if last.axis.count == 1 {
                    last.axis.stride = displacement - last.displacement;
                }
                if displacement == last.displacement + last.axis.count as isize * last.axis.stride {
                    last.axis.count += 1;
                    continue;
                }
            }
            let axis = Axis { count: 1, stride: 0 };
            strided_blocks.push(StridedBlock { datatype, length, displacement, axis });
        }
    }
    Some(strided_blocks)
}

/// A datatype's extent, and the true bounds of one item.
#[derive(Clone, Copy)]
pub struct TypeBounds {
    pub extent: isize,
    pub start: isize,
    pub end: isize,
}

impl TypeBounds {
    pub fn new(datatype: RawHandle) -> Option<Self> {
        let (mut extent, mut start, mut length) = (0, 0, 0);
        // SAFETY: the outputs are live.
        let is_valid = unsafe {
            c::PMPI_Type_get_extent(datatype, &mut 0, &mut extent) == MPI_SUCCESS
                && c::PMPI_Type_get_true_extent(datatype, &mut start, &mut length) == MPI_SUCCESS
        };
        is_valid.then_some(Self { extent, start, end: start + length })
    }
}
