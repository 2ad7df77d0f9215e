//! The application's C functions, wrapped as the closures that the core takes.

use super::handles::Encoded;
use super::{Abi, status};
use ferry_mpi::attribute::{CopyFn, DeleteFn};
use ferry_mpi::errhandler::Callback;
use ferry_mpi::error_code::Code;
use ferry_mpi::op::UserFunction;
use ferry_mpi::request::generalized::{CancelFn, FreeFn, QueryFn};
use ferry_mpi::status::Status;
use ferry_mpi::{Class, Error, Handle, Result};
use std::ffi::{c_int, c_void};
use std::mem::transmute_copy;
use std::ptr::with_exposed_provenance;

/// `MPI_DUP_FN` and its variants in the standard ABI. MPICH's is a real function.
const DUP_FN: usize = 1;

/// `F` is a function pointer type.
///
/// # Safety
/// `function` is null or has the type `F`.
pub(super) unsafe fn require_function<F>(function: *mut c_void, name: &str) -> Result<F> {
    if function.is_null() {
        return Err(Error::argument(Class::Arg, name, "NULL", "a function pointer is required"));
    }
    // SAFETY: the caller guarantees the type, and the pointer is not null.
    Ok(unsafe { transmute_copy(&function) })
}

/// # Safety
/// `function` is null or has the C type that the standard specifies for this argument.
pub unsafe fn wrap_copy_attr<A: Abi, T: Encoded + 'static>(
    function: *mut c_void,
    state: usize,
) -> CopyFn<T> {
    type Copy<H> = unsafe extern "C" fn(H, c_int, usize, usize, &mut usize, &mut c_int) -> c_int;
    let address = function.expose_provenance();
    match address {
        0 => Box::new(|_, _, _| Ok(None)),
        DUP_FN => Box::new(|_, _, value| Ok(Some(value))),
        _ => Box::new(move |object, key, value| {
            let (mut copy, mut flag) = (0, 0);
            // SAFETY: the caller guaranteed the function's type.
            let code = unsafe {
                let function: Copy<A::Handle> =
                    transmute_copy(&with_exposed_provenance::<c_void>(address));
                function(A::encode(object), A::encode(key), state, value, &mut copy, &mut flag)
            };
            match A::VALUES.decode_code(code) {
                Code::Success => Ok((flag != 0).then_some(copy)),
                failure => Err(failure),
            }
        }),
    }
}

/// # Safety
/// `function` is null or has the C type that the standard specifies for this argument.
pub unsafe fn wrap_delete_attr<A: Abi, T: Encoded + 'static>(
    function: *mut c_void,
    state: usize,
) -> DeleteFn<T> {
    type Delete<H> = unsafe extern "C" fn(H, c_int, usize, usize) -> c_int;
    if function.is_null() {
        return Box::new(|_, _, _| Code::Success);
    }
    // SAFETY: the caller guarantees the function's type, and the pointer is not null.
    let function: Delete<A::Handle> = unsafe { transmute_copy(&function) };
    Box::new(move |object, key, value| {
        // SAFETY: the arguments are those that the standard specifies.
        A::VALUES.decode_code(unsafe { function(A::encode(object), A::encode(key), value, state) })
    })
}

/// Its second argument is the error code. `H` is the type of the object's handle.
pub(super) type Handler<H> = unsafe extern "C-unwind" fn(*mut H, *mut c_int, ...);

/// # Safety
/// `function` is null or has the C type that the standard specifies for this argument.
pub unsafe fn wrap_errhandler<A: Abi, T: Encoded>(
    function: *mut c_void,
    name: &str,
) -> Result<Callback> {
    /// # Safety
    /// `function` is an error handler for this kind of handle.
    unsafe fn invoke<A: Abi, T: Encoded>(function: *mut c_void, index: usize, code: Code) -> Code {
        // SAFETY: the function has this type, and both pointers are to live temporaries.
        unsafe {
            let function: Handler<A::Handle> = transmute_copy(&function);
            function(&mut A::encode(Handle::<T>::new(index)), &mut A::VALUES.encode_code(code));
        }
        code
    }
    // SAFETY: the caller guarantees the function's type.
    unsafe { Ok(Callback::new(require_function(function, name)?, invoke::<A, T>)) }
}

/// If `large`, the length is an `MPI_Count`. The core never passes more than an `int` holds to the
/// other form.
///
/// # Safety
/// `function` is null or has the C type that the standard specifies for this argument.
pub unsafe fn wrap_reduction<A: Abi>(
    function: *mut c_void,
    large: bool,
    name: &str,
) -> Result<UserFunction> {
    type Reduce<H> = unsafe extern "C" fn(*const u8, *mut u8, *mut c_void, *mut H);
    // SAFETY: the caller guarantees the function's type.
    let function: Reduce<A::Handle> = unsafe { require_function(function, name)? };
    Ok(Box::new(move |left, right, count, datatype| {
        let (mut wide, mut narrow) = (count as i64, count as c_int);
        let length = if large { (&raw mut wide).cast() } else { (&raw mut narrow).cast() };
        // SAFETY: the core passes `count` elements at each address.
        unsafe { function(left, right, length, &mut A::encode(datatype)) }
    }))
}

/// # Safety
/// `function` is null or has the C type that the standard specifies for this argument.
pub unsafe fn wrap_query<A: Abi>(
    function: *mut c_void,
    state: usize,
    name: &'static str,
) -> Result<QueryFn> {
    // SAFETY: the caller guarantees the function's type.
    let function: extern "C" fn(usize, &mut A::Status) -> c_int =
        unsafe { require_function(function, name)? };
    Ok(Box::new(move || {
        let mut raw = A::Status::default();
        status::write::<A>(&mut raw, Status::EMPTY);
        let return_code = function(state, &mut raw);
        (status::read::<A>(raw), check_return_code::<A>(return_code, name))
    }))
}

/// # Safety
/// `function` is null or has the C type that the standard specifies for this argument.
pub unsafe fn wrap_free<A: Abi>(
    function: *mut c_void,
    state: usize,
    name: &'static str,
) -> Result<FreeFn> {
    // SAFETY: the caller guarantees the function's type.
    let function: extern "C" fn(usize) -> c_int = unsafe { require_function(function, name)? };
    Ok(Box::new(move || check_return_code::<A>(function(state), name)))
}

/// # Safety
/// `function` is null or has the C type that the standard specifies for this argument.
pub unsafe fn wrap_cancel<A: Abi>(
    function: *mut c_void,
    state: usize,
    name: &'static str,
) -> Result<CancelFn> {
    // SAFETY: the caller guarantees the function's type.
    let function: extern "C" fn(usize, c_int) -> c_int =
        unsafe { require_function(function, name)? };
    Ok(Box::new(move |complete| check_return_code::<A>(function(state, complete.into()), name)))
}

/// The result of a generalized request's callback.
fn check_return_code<A: Abi>(return_code: c_int, name: &str) -> Result<()> {
    let code = A::VALUES.decode_code(return_code);
    let (class, added) = match code {
        Code::Success => return Ok(()),
        Code::Class(class) => (class, None),
        Code::Added(_) | Code::Tool(..) => (Class::Other, Some(code)),
        Code::Last | Code::Extension(_) | Code::Unknown(_) => (Class::Other, None),
    };
    let message = format!("the request's {name} returned {}", code.name());
    Err(Error::new(class, message).with_code(added))
}
