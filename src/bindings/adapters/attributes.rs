//! Attribute values.

use crate::abi::Abi;
use crate::call::Call;
use ferry_mpi::Result;
use ferry_mpi::attribute;
use ferry_mpi::attribute::{Attributed, Keyval, Value};
use ferry_mpi::handle::Object;
use std::ptr;
use std::rc::Rc;
use std::sync::atomic::{AtomicI32, Ordering};

/// C receives a predefined attribute as a pointer to an `int`.
pub fn get_attribute<A: Abi, T: Attributed>(
    call: Call<A>,
    object: &Rc<T>,
    keyval: &Rc<Keyval>,
) -> Result<Option<usize>> {
    static NUMBERS: [AtomicI32; Keyval::PREDEFINED + 1] = [const { AtomicI32::new(0) }; _];
    let store_number = |number| {
        let slot = &NUMBERS[keyval.handle().get().index()];
        slot.store(number, Ordering::Relaxed);
        slot.as_ptr() as usize
    };
    Ok(attribute::get(call.mpi, object, keyval)?.map(|value| match value {
        Value::Pointer(pointer) => pointer,
        Value::Flavor(flavor) => ptr::from_ref(call.get_static_constant(flavor)) as usize,
        Value::Model(model) => ptr::from_ref(call.get_static_constant(model)) as usize,
        Value::Int(number) => store_number(number),
        Value::Rank(rank) => store_number(A::VALUES.encode_rank(rank)),
        Value::Code(code) => store_number(A::VALUES.encode_code(code)),
    }))
}
