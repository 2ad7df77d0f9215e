//! Decodes a datatype into its type map, through the C library's decoding functions.

use super::c;
use crate::abi::RawHandle;
use crate::abi::constants::*;
use std::ffi::c_int;

/// Adjacent elements of one predefined datatype. `offset` and `length` are in bytes.
#[derive(Clone, Copy)]
pub struct Block {
    pub datatype: RawHandle,
    pub element_extent: isize,
    pub offset: isize,
    pub length: isize,
}

/// The blocks in the datatype's order.
#[derive(Default)]
pub struct TypeMap {
    pub blocks: Vec<Block>,
    extent: isize,
}

/// A constructor's arguments: its numbers in the order of its parameters, and its datatypes.
struct Contents {
    combiner: c_int,
    numbers: Vec<isize>,
    datatypes: Vec<RawHandle>,
}

impl TypeMap {
    /// The map of `count` items of `datatype`, which must be valid.
    pub fn new(datatype: RawHandle, count: usize) -> Self {
        let item = Self::decode(datatype, false);
        if count == 1 {
            return item;
        }
        let mut map = Self::default();
        map.append_items(&item, 0, count as isize);
        map
    }

    /// `is_owned` is true for a handle from `MPI_Type_get_contents`, which is freed if derived.
    fn decode(mut datatype: RawHandle, is_owned: bool) -> Self {
        let (mut map, mut size) = (Self::default(), 0);
        // SAFETY: the outputs are live.
        unsafe {
            c::PMPI_Type_get_extent(datatype, &mut 0, &mut map.extent);
            c::PMPI_Type_size_x(datatype, &mut size);
        }
        let Some(Contents { combiner, numbers, datatypes }) = get_contents(datatype) else {
            let extent = map.extent;
            let block = Block { datatype, element_extent: extent, offset: 0, length: extent };
            map.blocks.extend((size > 0).then_some(block));
            return map;
        };
        if is_owned {
            // SAFETY: the handle is live.
            unsafe { c::PMPI_Type_free(&mut datatype) };
        }
        let parts: Vec<_> = datatypes.into_iter().map(|part| Self::decode(part, true)).collect();
        match combiner {
            MPI_COMBINER_DUP | MPI_COMBINER_RESIZED => map.append_items(&parts[0], 0, 1),
            MPI_COMBINER_CONTIGUOUS => map.append_items(&parts[0], 0, numbers[0]),
            MPI_COMBINER_SUBARRAY => map.append_subarray(&parts[0], &numbers),
            MPI_COMBINER_DARRAY => map.append_darray(&parts[0], &numbers),
            _ => map.append_blocks(combiner, &parts, &numbers),
        }
        map
    }

    fn append_items(&mut self, item: &Self, offset: isize, count: isize) {
        if count == 0 {
            return;
        }
        if let [block] = item.blocks[..]
            && block.length == item.extent
        {
            return self.push_block(Block { length: block.length * count, ..block }, offset);
        }
        for index in 0..count {
            item.blocks.iter().for_each(|&it| self.push_block(it, offset + index * item.extent));
        }
    }

    fn push_block(&mut self, mut block: Block, shift: isize) {
        block.offset += shift;
        match self.blocks.last_mut() {
            Some(last)
                if last.datatype == block.datatype && last.offset + last.length == block.offset =>
            {
                last.length += block.length
            }
            _ => self.blocks.push(block),
        }
    }

    /// The vector, indexed and struct constructors, whose first number is a count of blocks.
    fn append_blocks(&mut self, combiner: c_int, parts: &[Self], numbers: &[isize]) {
        let count = numbers[0] as usize;
        for index in 0..count {
            let part = &parts[if combiner == MPI_COMBINER_STRUCT { index } else { 0 }];
            let (length, displacement) = match combiner {
                MPI_COMBINER_VECTOR | MPI_COMBINER_HVECTOR => {
                    (numbers[1], index as isize * numbers[2])
                }
                MPI_COMBINER_INDEXED_BLOCK | MPI_COMBINER_HINDEXED_BLOCK => {
                    (numbers[1], numbers[2 + index])
                }
                _ => (numbers[1 + index], numbers[1 + count + index]),
            };
            let counts_items = matches!(
                combiner,
                MPI_COMBINER_VECTOR | MPI_COMBINER_INDEXED | MPI_COMBINER_INDEXED_BLOCK
            );
            self.append_items(
                part,
                displacement * if counts_items { part.extent } else { 1 },
                length,
            );
        }
    }

    fn append_subarray(&mut self, item: &Self, numbers: &[isize]) {
        let dimension_count = numbers[0] as usize;
        self.append_array(item, dimension_count, numbers, |dimension| {
            let [size, length, start] =
                [0, 1, 2].map(|array| numbers[1 + array * dimension_count + dimension]);
            (size, vec![(start, length)])
        });
    }

    fn append_darray(&mut self, item: &Self, numbers: &[isize]) {
        let (rank, dimension_count) = (numbers[1], numbers[2] as usize);
        let grid = &numbers[3 + 3 * dimension_count..][..dimension_count];
        self.append_array(item, dimension_count, numbers, |dimension| {
            let [size, distribution, argument, process_count] =
                [0, 1, 2, 3].map(|array| numbers[3 + array * dimension_count + dimension]);
            let coordinate = rank / grid[dimension + 1..].iter().product::<isize>() % process_count;
            let length = match (distribution as c_int, argument as c_int) {
                (MPI_DISTRIBUTE_NONE, _) => size,
                (MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_DFLT_DARG) => 1,
                (_, MPI_DISTRIBUTE_DFLT_DARG) => (size + process_count - 1) / process_count,
                _ => argument,
            };
            let starts =
                (coordinate * length..size).step_by((length * process_count).max(1) as usize);
            (size, starts.map(|start| (start, length.min(size - start))).collect())
        });
    }

    /// `select` returns a dimension's size, and the start and length of each selected range.
    fn append_array(
        &mut self,
        item: &Self,
        dimension_count: usize,
        numbers: &[isize],
        select: impl Fn(usize) -> (isize, Vec<(isize, isize)>),
    ) {
        let is_row_major = numbers.last() == Some(&(MPI_ORDER_C as isize));
        let mut slice = Self { blocks: item.blocks.clone(), extent: item.extent };
        for index in 0..dimension_count {
            let (size, ranges) =
                select(if is_row_major { dimension_count - 1 - index } else { index });
            let mut outer = Self { blocks: Vec::new(), extent: size * slice.extent };
            for (start, length) in ranges {
                outer.append_items(&slice, start * slice.extent, length);
            }
            slice = outer;
        }
        self.blocks = slice.blocks;
    }
}

/// `None` for a predefined datatype.
fn get_contents(datatype: RawHandle) -> Option<Contents> {
    let (mut counts, mut combiner) = ([0; 4], MPI_COMBINER_NAMED);
    let [integer_count, address_count, large_count, datatype_count] = &mut counts;
    // SAFETY: the outputs are live.
    unsafe {
        c::PMPI_Type_get_envelope_c(
            datatype,
            integer_count,
            address_count,
            large_count,
            datatype_count,
            &mut combiner,
        )
    };
    let large_index = match combiner {
        MPI_COMBINER_SUBARRAY => 1,
        MPI_COMBINER_DARRAY => 3,
        MPI_COMBINER_DUP
        | MPI_COMBINER_RESIZED
        | MPI_COMBINER_CONTIGUOUS
        | MPI_COMBINER_VECTOR
        | MPI_COMBINER_HVECTOR
        | MPI_COMBINER_INDEXED
        | MPI_COMBINER_HINDEXED
        | MPI_COMBINER_INDEXED_BLOCK
        | MPI_COMBINER_HINDEXED_BLOCK
        | MPI_COMBINER_STRUCT => 0,
        _ => return None,
    };
    let [integer_count, address_count, large_count, datatype_count] = counts;
    let mut integers = vec![0; integer_count as usize];
    let mut addresses = vec![0; address_count as usize];
    let mut large_counts = vec![0; large_count as usize];
    let mut datatypes = vec![RawHandle::default(); datatype_count as usize];
    // SAFETY: each array has the length that is passed for it.
    unsafe {
        c::PMPI_Type_get_contents_c(
            datatype,
            integer_count,
            address_count,
            large_count,
            datatype_count,
            integers.as_mut_ptr(),
            addresses.as_mut_ptr(),
            large_counts.as_mut_ptr(),
            datatypes.as_mut_ptr(),
        )
    };
    let mut numbers: Vec<_> = integers.into_iter().map(|it| it as isize).chain(addresses).collect();
    numbers.splice(large_index..large_index, large_counts.into_iter().map(|it| it as isize));
    Some(Contents { combiner, numbers, datatypes })
}
