//! The subarray and darray constructors, which select part of a multidimensional array.

use super::Datatype;
use super::contents::{Caller, Combiner, Integer, TypeContents};
use super::geometry::Geometry;
use crate::{Class, Error, Mpi, Result};
use std::fmt::Display;
use std::rc::Rc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    C,
    Fortran,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    Block,
    Cyclic,
    None,
}

/// The selected indices of one dimension: `block_len` of every `period`, from `start` to `end`.
struct DimensionSelection {
    size: usize,
    start: usize,
    end: usize,
    block_len: usize,
    period: usize,
}

impl DimensionSelection {
    /// Applies the selection to an array of `inner`, whose elements are `stride` bytes apart.
    fn apply_to(&self, inner: &Geometry, stride: isize) -> Option<Geometry> {
        let to_bytes = |elements: usize| stride.checked_mul(elements.try_into().ok()?);
        let span = self.end.saturating_sub(self.start);
        let (period_count, remainder) = (span / self.period, span % self.period);
        let full_periods = match period_count {
            0 => Geometry::default(),
            _ => inner
                .repeated(self.block_len, stride)?
                .repeated(period_count, to_bytes(self.period)?)?,
        };
        let last = inner
            .repeated(remainder.min(self.block_len), stride)?
            .shifted(to_bytes(span - remainder)?);
        Geometry::sequence([Some(full_periods), last])?.shifted(to_bytes(self.start.min(self.end))?)
    }
}

fn build_geometry(
    old: &Datatype,
    mut selections: Vec<DimensionSelection>,
    order: Order,
) -> Option<Geometry> {
    if order == Order::C {
        selections.reverse();
    }
    let (mut geometry, mut stride) = (old.geometry.clone(), old.extent);
    for selection in selections {
        geometry = selection.apply_to(&geometry, stride)?;
        stride = stride.checked_mul(selection.size.try_into().ok()?)?;
    }
    geometry.resized(0, stride)
}

fn make_entry_error(array: &str, index: usize, value: impl Display, rule: impl Display) -> Error {
    Error::argument(Class::Arg, &format!("array_of_{array}[{index}]"), value, rule)
}

fn validate_ndims(sizes: &[usize]) -> Result<Integer> {
    if sizes.is_empty() {
        return Err(Error::argument(
            Class::Dims,
            "ndims",
            0,
            "an array has at least one dimension",
        ));
    }
    Ok(Integer::Plain(sizes.len() as i32))
}

pub fn subarray(
    _: &Mpi,
    sizes: &[usize],
    subsizes: &[usize],
    starts: &[usize],
    order: Order,
    old: &Rc<Datatype>,
    caller: Caller,
) -> Result<Rc<Datatype>> {
    let contents = TypeContents::new(Combiner::Subarray, caller).integers([validate_ndims(sizes)?]);
    let contents = contents.counts(sizes).counts(subsizes).counts(starts);
    let make_selection = |index: usize| {
        let (size, block_len, start) = (sizes[index], subsizes[index], starts[index]);
        if block_len > size {
            let rule = format_args!("the size of that dimension is only {size}");
            return Err(make_entry_error("subsizes", index, block_len, rule));
        }
        if start > size - block_len {
            let rule = format_args!("{block_len} elements from that index exceed the size {size}");
            return Err(make_entry_error("starts", index, start, rule));
        }
        Ok(DimensionSelection {
            size,
            start,
            end: start + block_len,
            block_len,
            period: block_len.max(1),
        })
    };
    let selections = (0..sizes.len()).map(make_selection).collect::<Result<_>>()?;
    let contents = contents.integers([Integer::Order(order)]).with_datatype(old);
    Datatype::from_copies(build_geometry(old, selections, order), old, contents)
}

/// `None` in `dargs` is `MPI_DISTRIBUTE_DFLT_DARG`.
#[expect(clippy::too_many_arguments, reason = "they are the standard's")]
pub fn darray(
    _: &Mpi,
    size: i32,
    rank: i32,
    gsizes: &[usize],
    distribs: &[Distribution],
    dargs: &[Option<i32>],
    psizes: &[i32],
    order: Order,
    old: &Rc<Datatype>,
    caller: Caller,
) -> Result<Rc<Datatype>> {
    let contents = TypeContents::new(Combiner::Darray, caller)
        .integers([Integer::Plain(size), Integer::Plain(rank), validate_ndims(gsizes)?])
        .counts(gsizes)
        .integers(distribs.iter().copied().map(Integer::Distribution))
        .integers(dargs.iter().map(|darg| darg.map_or(Integer::DefaultDarg, Integer::Plain)))
        .integers(psizes.iter().copied().map(Integer::Plain))
        .integers([Integer::Order(order)])
        .with_datatype(old);
    check_grid(size, rank, psizes)?;
    // The grid of processes is in row-major order, whatever the array's order is.
    let mut rank_stride = size;
    let make_selection = |index: usize| {
        rank_stride /= psizes[index];
        let coordinate = (rank / rank_stride % psizes[index]) as usize;
        let (size, process_count) = (gsizes[index], psizes[index] as usize);
        let block_len =
            compute_block_size(index, size, distribs[index], dargs[index], process_count)?;
        let (start, period) =
            (block_len.saturating_mul(coordinate), block_len.saturating_mul(process_count));
        Ok(DimensionSelection { size, start, end: size, block_len, period })
    };
    let selections = (0..gsizes.len()).map(make_selection).collect::<Result<_>>()?;
    Datatype::from_copies(build_geometry(old, selections, order), old, contents)
}

fn check_grid(size: i32, rank: i32, psizes: &[i32]) -> Result<()> {
    if let Some(index) = psizes.iter().position(|&psize| psize < 1) {
        return Err(make_entry_error("psizes", index, psizes[index], "it must be positive"));
    }
    if psizes.iter().try_fold(1, |product, &psize| psize.checked_mul(product)) != Some(size) {
        let rule = "it must be the product of array_of_psizes";
        return Err(Error::argument(Class::Arg, "size", size, rule));
    }
    if !(0..size).contains(&rank) {
        let rule = format_args!("the grid has ranks 0 to {}", size - 1);
        return Err(Error::argument(Class::Rank, "rank", rank, rule));
    }
    Ok(())
}

/// Every distribution is a cyclic one, with blocks of this size.
fn compute_block_size(
    index: usize,
    size: usize,
    distribution: Distribution,
    darg: Option<i32>,
    process_count: usize,
) -> Result<usize> {
    let min_block_len = size.div_ceil(process_count).max(1);
    match (distribution, darg) {
        (Distribution::None, _) if process_count > 1 => {
            Err(make_entry_error("psizes", index, process_count, "MPI_DISTRIBUTE_NONE needs 1"))
        }
        (Distribution::None, _) | (Distribution::Block, None) => Ok(min_block_len),
        (Distribution::Cyclic, None) => Ok(1),
        (_, Some(darg)) if darg < 1 => {
            Err(make_entry_error("dargs", index, darg, "it must be positive"))
        }
        (Distribution::Block, Some(darg)) if (darg as usize) < min_block_len => {
            let rule = format_args!("{process_count} such blocks do not cover {size} elements");
            Err(make_entry_error("dargs", index, darg, rule))
        }
        (_, Some(darg)) => Ok(darg as usize),
    }
}
