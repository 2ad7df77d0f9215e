//! Rebuilds a datatype for a file representation whose scalar sizes differ from those in memory.

use super::array::{self, Order};
use super::contents::{Combiner, Integer, TypeContents, Width};
use super::{Datatype, Predefined, construct};
use crate::{Mpi, Result};
use rustc_hash::FxHashMap;
use std::rc::Rc;

impl Datatype {
    /// Replays the constructor calls on unaligned basic datatypes of `get_external_size` bytes each.
    /// Displacements in elements are scaled, and displacements in bytes are unchanged.
    pub fn rebuild_with_sizes(
        self: &Rc<Self>,
        mpi: &Mpi,
        size_of: impl Fn(Predefined) -> Result<usize>,
    ) -> Result<Rc<Self>> {
        let byte = Datatype::table(mpi).get(Predefined::Byte.handle(), "datatype")?;
        let mut rebuilt = FxHashMap::<_, Rc<Self>>::default();
        // Iterative, because recursion over deeply nested datatypes could overflow the stack.
        let mut stack = vec![(self, false)];
        while let Some((datatype, are_children_rebuilt)) = stack.pop() {
            let contents = &datatype.contents;
            let rebuilt_type = if rebuilt.contains_key(&Rc::as_ptr(datatype)) {
                continue;
            } else if !datatype.is_predefined() && !are_children_rebuilt {
                stack.push((datatype, true));
                stack.extend(contents.datatypes.iter().map(|child| (child, false)));
                continue;
            } else if are_children_rebuilt {
                let children =
                    contents.datatypes.iter().map(|child| rebuilt[&Rc::as_ptr(child)].clone());
                replay_constructor(mpi, contents, &children.collect::<Vec<_>>())?
            } else if datatype.size == 0 {
                datatype.clone()
            } else {
                let mut basics = Vec::new();
                datatype
                    .for_each_basic(1, |basic_type, count| basics.extend(vec![basic_type; count]));
                let size = basics.into_iter().map(&size_of).sum::<Result<_>>()?;
                construct::contiguous(mpi, size, &byte, contents.caller)?
            };
            rebuilt.insert(Rc::as_ptr(datatype), rebuilt_type);
        }
        Ok(rebuilt[&Rc::as_ptr(self)].clone())
    }
}

/// Reads a constructor's arguments in the order in which they were added.
struct ArgumentReader<'a> {
    width: Width,
    integers: &'a [Integer],
    addresses: &'a [isize],
    large_counts: &'a [isize],
}

fn take_prefix<'a, T>(list: &mut &'a [T], len: usize) -> &'a [T] {
    list.split_off(..len).expect("the contents include all constructor arguments")
}

fn as_plain_integer(integer: &Integer) -> Option<i32> {
    if let Integer::Plain(number) = *integer { Some(number) } else { None }
}

impl ArgumentReader<'_> {
    fn integers<T>(&mut self, len: usize, read: impl Fn(&Integer) -> Option<T>) -> Vec<T> {
        take_prefix(&mut self.integers, len).iter().filter_map(read).collect()
    }

    fn read_signed_counts(&mut self, len: usize) -> Vec<isize> {
        match self.width {
            Width::Int => {
                self.integers(len, |integer| as_plain_integer(integer).map(|value| value as isize))
            }
            Width::Large => take_prefix(&mut self.large_counts, len).to_vec(),
        }
    }

    fn read_counts(&mut self, len: usize) -> Vec<usize> {
        self.read_signed_counts(len).into_iter().map(|count| count as usize).collect()
    }

    fn read_count(&mut self) -> usize {
        self.read_counts(1)[0]
    }

    fn addresses(&mut self, len: usize) -> Vec<isize> {
        match self.width {
            Width::Int => take_prefix(&mut self.addresses, len).to_vec(),
            Width::Large => self.read_signed_counts(len),
        }
    }

    fn read_integer(&mut self) -> i32 {
        self.integers(1, as_plain_integer)[0]
    }

    fn read_order(&mut self) -> Order {
        if self.integers == [Integer::Order(Order::C)] { Order::C } else { Order::Fortran }
    }
}

/// Calls the constructor of `contents` again, with `children` as its input datatypes.
fn replay_constructor(
    mpi: &Mpi,
    contents: &TypeContents,
    children: &[Rc<Datatype>],
) -> Result<Rc<Datatype>> {
    use construct::*;
    let TypeContents { caller, integers, addresses, large_counts, .. } = contents;
    let mut reader = ArgumentReader { width: caller.width, integers, addresses, large_counts };
    let (old, caller) = (|| &children[0], *caller);
    let count = match contents.combiner {
        Combiner::Dup => return Ok(old().clone()),
        Combiner::Resized => {
            return resized(mpi, old(), reader.addresses(1)[0], reader.addresses(1)[0], caller);
        }
        Combiner::Subarray => {
            let count = reader.read_integer() as usize;
            let (sizes, subsizes, starts) =
                (reader.read_counts(count), reader.read_counts(count), reader.read_counts(count));
            return array::subarray(
                mpi,
                &sizes,
                &subsizes,
                &starts,
                reader.read_order(),
                old(),
                caller,
            );
        }
        Combiner::Darray => {
            let (size, rank, count) =
                (reader.read_integer(), reader.read_integer(), reader.read_integer() as usize);
            let sizes = reader.read_counts(count);
            let kinds = reader.integers(count, |integer| match *integer {
                Integer::Distribution(kind) => Some(kind),
                _ => None,
            });
            let dargs = reader.integers(count, |integer| Some(as_plain_integer(integer)));
            let (grid, order) = (reader.integers(count, as_plain_integer), reader.read_order());
            return array::darray(
                mpi,
                size,
                rank,
                &sizes,
                &kinds,
                &dargs,
                &grid,
                order,
                old(),
                caller,
            );
        }
        _ => reader.read_count(),
    };
    match contents.combiner {
        Combiner::Vector => {
            vector(mpi, count, reader.read_count(), reader.read_signed_counts(1)[0], old(), caller)
        }
        Combiner::Hvector => {
            hvector(mpi, count, reader.read_count(), reader.addresses(1)[0], old(), caller)
        }
        Combiner::Indexed => indexed(
            mpi,
            &reader.read_counts(count),
            &reader.read_signed_counts(count),
            old(),
            caller,
        ),
        Combiner::Hindexed => {
            hindexed(mpi, &reader.read_counts(count), &reader.addresses(count), old(), caller)
        }
        Combiner::IndexedBlock => indexed_block(
            mpi,
            reader.read_count(),
            &reader.read_signed_counts(count),
            old(),
            caller,
        ),
        Combiner::HindexedBlock => {
            hindexed_block(mpi, reader.read_count(), &reader.addresses(count), old(), caller)
        }
        Combiner::Struct => {
            structure(mpi, &reader.read_counts(count), &reader.addresses(count), children, caller)
        }
        Combiner::Contiguous => contiguous(mpi, count, old(), caller),
        _ => unreachable!("a predefined datatype has no children"),
    }
}
