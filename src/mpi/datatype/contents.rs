//! A datatype's constructor call, as `MPI_Type_get_envelope` and `MPI_Type_get_contents` return it.

use super::array::{Distribution, Order};
use super::{Bounds, Datatype};
use crate::{Class, Error, Mpi, Result};
use std::rc::Rc;

/// Which form of a function was called: with `int` counts, or the `_c` one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    Int,
    Large,
}

/// The properties of the calling entry point that affect a constructor.
#[derive(Clone, Copy)]
pub struct Caller {
    pub width: Width,
    pub bounds: Bounds,
}

impl Caller {
    /// For datatypes that do not depend on the entry point.
    pub(super) const LIBRARY: Self = Self { width: Width::Int, bounds: Bounds::Standard };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Combiner {
    Named,
    Dup,
    Contiguous,
    Vector,
    Hvector,
    Indexed,
    Hindexed,
    IndexedBlock,
    HindexedBlock,
    Struct,
    Subarray,
    Darray,
    F90Real,
    F90Complex,
    F90Integer,
    Resized,
    ValueIndex,
}

impl Combiner {
    /// Such datatypes need no commit and cannot be freed.
    pub fn is_predefined(self) -> bool {
        use Combiner::*;
        matches!(self, Named | F90Real | F90Complex | F90Integer | ValueIndex)
    }
}

impl Datatype {
    /// False only if no constructor of it or of its components took displacements in bytes.
    pub fn may_have_byte_displacements(&self) -> bool {
        use Combiner::*;
        // The other constructors have one component.
        std::iter::successors(Some(self), |it| it.contents.datatypes.first().map(|it| &**it))
            .any(|it| matches!(it.contents.combiner, Hvector | Hindexed | HindexedBlock | Struct))
    }
}

/// An `int` argument. All but the plain ones have a different value in each ABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Integer {
    Plain(i32),
    Order(Order),
    Distribution(Distribution),
    DefaultDarg,
}

/// A constructor's arguments, sorted into the arrays of `MPI_Type_get_contents`.
#[derive(Clone)]
pub struct TypeContents {
    pub combiner: Combiner,
    pub(super) caller: Caller,
    pub integers: Vec<Integer>,
    pub addresses: Vec<isize>,
    pub large_counts: Vec<isize>,
    pub datatypes: Vec<Rc<Datatype>>,
}

impl TypeContents {
    pub(super) fn new(combiner: Combiner, caller: Caller) -> Self {
        let (integers, addresses, large_counts, datatypes) = Default::default();
        Self { combiner, caller, integers, addresses, large_counts, datatypes }
    }

    /// Adds arguments that are `int` in both forms.
    pub(super) fn integers(mut self, values: impl IntoIterator<Item = Integer>) -> Self {
        self.integers.extend(values);
        self
    }

    /// Adds arguments that are `int` or `MPI_Count`.
    pub(super) fn counts(self, values: &[usize]) -> Self {
        self.signed_counts(values.iter().map(|&value| value as isize))
    }

    pub(super) fn signed_counts(mut self, values: impl IntoIterator<Item = isize>) -> Self {
        let values = values.into_iter();
        match self.caller.width {
            Width::Int => self.integers.extend(values.map(|value| Integer::Plain(value as i32))),
            Width::Large => self.large_counts.extend(values),
        }
        self
    }

    /// Adds arguments that are `MPI_Aint` or `MPI_Count`.
    pub(super) fn addresses(mut self, values: &[isize]) -> Self {
        match self.caller.width {
            Width::Int => self.addresses.extend(values),
            Width::Large => self.large_counts.extend(values),
        }
        self
    }

    pub(super) fn with_datatype(mut self, old: &Rc<Datatype>) -> Self {
        self.datatypes.push(old.clone());
        self
    }

    fn array_lengths(&self) -> [usize; 4] {
        [self.integers.len(), self.addresses.len(), self.large_counts.len(), self.datatypes.len()]
    }
}

fn get_checked_contents(datatype: &Datatype, width: Width) -> Result<&TypeContents> {
    if width == Width::Int && datatype.contents.caller.width == Width::Large {
        let rule = "a constructor with large counts created it: call the _c form of this function";
        return Err(Error::argument(Class::Type, "datatype", datatype, rule));
    }
    Ok(&datatype.contents)
}

/// The numbers of integers, addresses, large counts and datatypes, and the combiner.
pub fn get_envelope(
    _: &Mpi,
    datatype: &Rc<Datatype>,
    width: Width,
) -> Result<(usize, usize, usize, usize, Combiner)> {
    let contents = get_checked_contents(datatype, width)?;
    let [integers, addresses, large_counts, datatypes] = contents.array_lengths();
    Ok((integers, addresses, large_counts, datatypes, contents.combiner))
}

/// Returns the contents after checking the `capacities` of the application's arrays of integers,
/// addresses, large counts and datatypes. The caller adds a handle reference to each datatype.
pub fn get_contents<'a>(
    _: &Mpi,
    datatype: &'a Rc<Datatype>,
    capacities: [usize; 4],
    width: Width,
) -> Result<&'a TypeContents> {
    let contents = get_checked_contents(datatype, width)?;
    if contents.combiner == Combiner::Named {
        let rule = "a named datatype has no contents";
        return Err(Error::argument(Class::Type, "datatype", datatype, rule));
    }
    let names = ["max_integers", "max_addresses", "max_large_counts", "max_datatypes"];
    for ((name, capacity), required) in
        names.into_iter().zip(capacities).zip(contents.array_lengths())
    {
        if capacity < required {
            let rule = format_args!("MPI_Type_get_envelope returns {required}");
            return Err(Error::argument(Class::Arg, name, capacity, rule));
        }
    }
    Ok(contents)
}
