//! Predefined datatypes that an application selects by their properties.

use super::contents::{Caller, Combiner, Integer, TypeContents};
use super::geometry::Geometry;
use super::signature::Signature;
use super::{Datatype, ElementKind, Predefined, Scalar};
use crate::process::define_global;
use crate::{Class, Error, Mpi, Result, UNDEFINED};
use Predefined::*;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::rc::Rc;

/// The call that requested a datatype, and its arguments.
type Key = (Combiner, [i32; 2]);

/// The unnamed predefined datatypes created so far. Equal arguments must return the same handle.
#[derive(Default)]
pub struct UnnamedTypeCache(RefCell<FxHashMap<Key, Rc<Datatype>>>);

define_global!(UnnamedTypeCache);

impl UnnamedTypeCache {
    fn get_or_create(
        &self,
        key: Key,
        create: impl FnOnce(TypeContents) -> Result<Rc<Datatype>>,
    ) -> Result<Rc<Datatype>> {
        if let Some(cached) = self.0.borrow().get(&key) {
            return Ok(cached.clone());
        }
        let datatype = create(TypeContents::new(key.0, Caller::LIBRARY))?;
        self.0.borrow_mut().insert(key, datatype.clone());
        Ok(datatype)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Typeclass {
    Integer,
    Real,
    Complex,
}

/// Fortran's kinds of real: decimal precision, exponent range, and the real and complex datatypes.
const REAL_KINDS: &[(i32, i32, Predefined, Predefined)] = &[
    (6, 37, Real4, Complex8),
    (15, 307, Real8, Complex16),
    #[cfg(target_arch = "x86_64")]
    (18, 4931, LongDouble, CLongDoubleComplex),
    (33, 4931, Real16, Complex32),
];

/// Fortran's kinds of integer, with their decimal ranges.
const INTEGER_KINDS: [(i32, Predefined); 5] =
    [(2, Integer1), (4, Integer2), (9, Integer4), (18, Integer8), (38, Integer16)];

fn get_predefined(mpi: &Mpi, predefined: Predefined) -> Rc<Datatype> {
    Datatype::table(mpi).find(predefined.handle()).expect("predefined datatypes are never removed")
}

pub fn match_size(mpi: &Mpi, typeclass: Typeclass, size: i32) -> Result<Rc<Datatype>> {
    let candidates: &[Predefined] = match typeclass {
        Typeclass::Integer => &INTEGER_KINDS.map(|kind| kind.1),
        Typeclass::Real => &[Real2, Real4, Real8, Real16],
        Typeclass::Complex => &[Complex4, Complex8, Complex16, Complex32],
    };
    let sizes = || candidates.iter().map(|candidate| candidate.element_kind().size() as i32);
    let Some(index) = sizes().position(|candidate| candidate == size) else {
        let rule = format!("this class has the sizes {:?}", Vec::from_iter(sizes()));
        return Err(Error::argument(Class::Arg, "size", size, rule));
    };
    Ok(get_predefined(mpi, candidates[index]))
}

pub fn f90_real(mpi: &Mpi, p: i32, r: i32) -> Result<Rc<Datatype>> {
    get_f90_datatype(mpi, Combiner::F90Real, &[p, r], select_real_kind(p, r)?.0)
}

pub fn f90_complex(mpi: &Mpi, p: i32, r: i32) -> Result<Rc<Datatype>> {
    get_f90_datatype(mpi, Combiner::F90Complex, &[p, r], select_real_kind(p, r)?.1)
}

pub fn f90_integer(mpi: &Mpi, r: i32) -> Result<Rc<Datatype>> {
    match INTEGER_KINDS.iter().find(|kind| r <= kind.0 && r != UNDEFINED) {
        Some(kind) => get_f90_datatype(mpi, Combiner::F90Integer, &[r], kind.1),
        None => Err(Error::argument(Class::Arg, "r", r, "a range of up to 38 digits is needed")),
    }
}

fn select_real_kind(p: i32, r: i32) -> Result<(Predefined, Predefined)> {
    if (p, r) == (UNDEFINED, UNDEFINED) {
        return Err(Error::argument(Class::Arg, "p", "MPI_UNDEFINED", "then r must be given"));
    }
    // MPI_UNDEFINED is negative, so every kind satisfies it.
    match REAL_KINDS.iter().find(|kind| p <= kind.0 && r <= kind.1) {
        Some(kind) => Ok((kind.2, kind.3)),
        None if p > 33 => Err(Error::argument(Class::Arg, "p", p, "no real has over 33 digits")),
        None => Err(Error::argument(Class::Arg, "r", r, "no real has a range over 4931")),
    }
}

fn get_f90_datatype(
    mpi: &Mpi,
    combiner: Combiner,
    arguments: &[i32],
    base_type: Predefined,
) -> Result<Rc<Datatype>> {
    let key = (combiner, [arguments[0], arguments[arguments.len() - 1]]);
    UnnamedTypeCache::get_global(mpi).get_or_create(key, |contents| {
        let contents = contents.integers(arguments.iter().copied().map(Integer::Plain));
        let base_type = get_predefined(mpi, base_type);
        Datatype::from_copies(Some(base_type.geometry.clone()), &base_type, contents)
    })
}

/// The pair for `MPI_MINLOC` and `MPI_MAXLOC`. Beyond the named ones, there is one for any integer
/// or real value with a signed index of 32 or 64 bits.
pub fn get_value_index(
    mpi: &Mpi,
    value_type: &Rc<Datatype>,
    index_type: &Rc<Datatype>,
    allows_unnamed: bool,
) -> Result<Option<Rc<Datatype>>> {
    let Some((value, index)) = value_type.signature.basic.zip(index_type.signature.basic) else {
        return Ok(None);
    };
    let element_kind = ElementKind::Pair(value, index);
    if let Some(&pair) = Predefined::ALL.iter().find(|pair| pair.element_kind() == element_kind) {
        return Ok(Some(get_predefined(mpi, pair)));
    }
    if !allows_unnamed
        || !matches!(value.element_kind(), ElementKind::Integer(_) | ElementKind::Real(_))
        || !matches!(index.element_kind(), ElementKind::Integer(Scalar::I32 | Scalar::I64))
    {
        return Ok(None);
    }
    let key = (Combiner::ValueIndex, [value as i32, index as i32]);
    let create = |contents: TypeContents| {
        create_pair(mpi, value, index, contents.with_datatype(value_type).with_datatype(index_type))
    };
    UnnamedTypeCache::get_global(mpi).get_or_create(key, create).map(Some)
}

/// A C struct of a value and an index.
pub(super) fn create_pair(
    mpi: &Mpi,
    value: Predefined,
    index: Predefined,
    contents: TypeContents,
) -> Result<Rc<Datatype>> {
    let element_kind = Some(ElementKind::Pair(value, index));
    let (value, index) = (get_predefined(mpi, value), get_predefined(mpi, index));
    let index_geometry = index.geometry.shifted(value.size.next_multiple_of(index.size) as isize);
    let geometry = Geometry::sequence([Some(value.geometry.clone()), index_geometry]);
    let signature =
        Signature { element_kind, ..Signature::from_blocks([(1, &value), (1, &index)]) };
    Datatype::new(geometry, |_| signature, contents)
}
