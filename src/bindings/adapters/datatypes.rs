//! A datatype's contents, and MPI-1's queries of its bounds.

use crate::abi::Abi;
use crate::call::Call;
use crate::pointers::ArgumentArray;
use ferry_mpi::Result;
use ferry_mpi::datatype::Datatype;
use ferry_mpi::datatype::contents;
use ferry_mpi::datatype::contents::{Integer, Width};
use std::ffi::c_int;
use std::rc::Rc;

pub fn get_type_contents<A: Abi>(
    call: Call<A>,
    datatype: &Rc<Datatype>,
    integers: ArgumentArray<c_int>,
    addresses: ArgumentArray<isize>,
    large_counts: ArgumentArray<i64>,
    datatypes: ArgumentArray<A::Handle>,
    width: Width,
) -> Result<()> {
    let capacities =
        [integers.length(), addresses.length(), large_counts.length(), datatypes.length()];
    let recipe = contents::get_contents(call.mpi, datatype, capacities, width)?;
    integers.write(&recipe.integers, |integer, _| {
        Ok(match *integer {
            Integer::Plain(number) => number,
            Integer::Order(order) => call.encode_enum(order),
            Integer::Distribution(distribution) => call.encode_enum(distribution),
            Integer::DefaultDarg => A::VALUES.default_darg,
        })
    })?;
    addresses.write(&recipe.addresses, |&address, _| Ok(address))?;
    large_counts.write(&recipe.large_counts, |&count, _| Ok(count as i64))?;
    datatypes
        .write(&recipe.datatypes, |datatype, _| call.export_handle::<Datatype, _>(datatype.clone()))
}

pub fn type_extent<A: Abi>(_: Call<A>, datatype: &Rc<Datatype>) -> Result<isize> {
    Ok(datatype.extent())
}

pub fn type_lb<A: Abi>(_: Call<A>, datatype: &Rc<Datatype>) -> Result<isize> {
    Ok(datatype.lb())
}

pub fn type_ub<A: Abi>(_: Call<A>, datatype: &Rc<Datatype>) -> Result<isize> {
    Ok(datatype.lb() + datatype.extent())
}
