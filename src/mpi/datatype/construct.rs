//! The constructors that arrange blocks of existing datatypes.

use super::Datatype;
use super::contents::{Caller, Combiner, TypeContents};
use super::geometry::Geometry;
use super::signature::Signature;
use crate::{Mpi, Result};
use std::iter;
use std::rc::Rc;

impl Datatype {
    /// `length` consecutive elements.
    fn make_block(&self, length: usize) -> Option<Geometry> {
        self.geometry.repeated(length, self.extent)
    }

    /// Blocks at `displacements`, which are in multiples of `unit` bytes.
    fn make_blocks(
        &self,
        lengths: impl IntoIterator<Item = usize>,
        displacements: &[isize],
        unit: isize,
    ) -> Option<Geometry> {
        let blocks = lengths.into_iter().zip(displacements);
        Geometry::sequence(blocks.map(|(length, displacement)| {
            self.make_block(length)?.shifted(displacement.checked_mul(unit)?)
        }))
    }
}

pub fn contiguous(
    _: &Mpi,
    count: usize,
    old: &Rc<Datatype>,
    caller: Caller,
) -> Result<Rc<Datatype>> {
    let contents =
        TypeContents::new(Combiner::Contiguous, caller).counts(&[count]).with_datatype(old);
    Datatype::from_copies(old.make_block(count), old, contents)
}

pub fn vector(
    _: &Mpi,
    count: usize,
    length: usize,
    stride: isize,
    old: &Rc<Datatype>,
    caller: Caller,
) -> Result<Rc<Datatype>> {
    let contents = TypeContents::new(Combiner::Vector, caller).counts(&[count, length]);
    let geometry = || old.make_block(length)?.repeated(count, stride.checked_mul(old.extent)?);
    Datatype::from_copies(geometry(), old, contents.signed_counts([stride]).with_datatype(old))
}

pub fn hvector(
    _: &Mpi,
    count: usize,
    length: usize,
    stride: isize,
    old: &Rc<Datatype>,
    caller: Caller,
) -> Result<Rc<Datatype>> {
    let contents = TypeContents::new(Combiner::Hvector, caller).counts(&[count, length]);
    let geometry = old.make_block(length).and_then(|block| block.repeated(count, stride));
    Datatype::from_copies(geometry, old, contents.addresses(&[stride]).with_datatype(old))
}

pub fn indexed(
    _: &Mpi,
    lengths: &[usize],
    displacements: &[isize],
    old: &Rc<Datatype>,
    caller: Caller,
) -> Result<Rc<Datatype>> {
    let contents =
        TypeContents::new(Combiner::Indexed, caller).counts(&[lengths.len()]).counts(lengths);
    let geometry = old.make_blocks(lengths.iter().copied(), displacements, old.extent);
    Datatype::from_copies(
        geometry,
        old,
        contents.signed_counts(displacements.iter().copied()).with_datatype(old),
    )
}

pub fn hindexed(
    _: &Mpi,
    lengths: &[usize],
    displacements: &[isize],
    old: &Rc<Datatype>,
    caller: Caller,
) -> Result<Rc<Datatype>> {
    let contents =
        TypeContents::new(Combiner::Hindexed, caller).counts(&[lengths.len()]).counts(lengths);
    let geometry = old.make_blocks(lengths.iter().copied(), displacements, 1);
    Datatype::from_copies(geometry, old, contents.addresses(displacements).with_datatype(old))
}

pub fn indexed_block(
    _: &Mpi,
    length: usize,
    displacements: &[isize],
    old: &Rc<Datatype>,
    caller: Caller,
) -> Result<Rc<Datatype>> {
    let contents =
        TypeContents::new(Combiner::IndexedBlock, caller).counts(&[displacements.len(), length]);
    let geometry = old.make_blocks(iter::repeat(length), displacements, old.extent);
    Datatype::from_copies(
        geometry,
        old,
        contents.signed_counts(displacements.iter().copied()).with_datatype(old),
    )
}

pub fn hindexed_block(
    _: &Mpi,
    length: usize,
    displacements: &[isize],
    old: &Rc<Datatype>,
    caller: Caller,
) -> Result<Rc<Datatype>> {
    let contents =
        TypeContents::new(Combiner::HindexedBlock, caller).counts(&[displacements.len(), length]);
    let geometry = old.make_blocks(iter::repeat(length), displacements, 1);
    Datatype::from_copies(geometry, old, contents.addresses(displacements).with_datatype(old))
}

pub fn structure(
    _: &Mpi,
    lengths: &[usize],
    displacements: &[isize],
    types: &[Rc<Datatype>],
    caller: Caller,
) -> Result<Rc<Datatype>> {
    let contents =
        TypeContents::new(Combiner::Struct, caller).counts(&[lengths.len()]).counts(lengths);
    let contents =
        types.iter().fold(contents.addresses(displacements), TypeContents::with_datatype);
    let blocks = lengths.iter().copied().zip(types);
    let displaced_blocks = blocks.clone().zip(displacements);
    let geometry = Geometry::sequence(
        displaced_blocks
            .map(|((length, old), &displacement)| old.make_block(length)?.shifted(displacement)),
    );
    Datatype::new(geometry, |_| Signature::from_blocks(blocks), contents)
}

pub fn resized(
    _: &Mpi,
    old: &Rc<Datatype>,
    lb: isize,
    extent: isize,
    caller: Caller,
) -> Result<Rc<Datatype>> {
    let contents =
        TypeContents::new(Combiner::Resized, caller).addresses(&[lb, extent]).with_datatype(old);
    Datatype::from_copies(old.geometry.resized(lb, extent), old, contents)
}
