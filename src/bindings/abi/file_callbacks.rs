//! The application's C functions for files, wrapped as in [`super::callbacks`].

use super::Abi;
use super::callbacks::{Handler, require_function};
use ferry_mpi::errhandler::Callback;
use ferry_mpi::error_code::Code;
use ferry_mpi::file::File;
use ferry_mpi::file::datarep::{ConversionFn, ExtentFn};
use ferry_mpi::{Class, Error, Handle, Result};
use std::ffi::{c_int, c_void};
use std::mem::transmute_copy;

/// The failed call returns the code as the handler leaves it.
///
/// # Safety
/// `function` is null or has the C type that the standard specifies for this argument.
pub unsafe fn wrap_errhandler<A: Abi>(function: *mut c_void, name: &str) -> Result<Callback> {
    /// # Safety
    /// `function` is a file error handler.
    unsafe fn invoke<A: Abi>(function: *mut c_void, index: usize, code: Code) -> Code {
        let mut code = A::VALUES.encode_code(code);
        // SAFETY: the function has this type, and both pointers are to live variables.
        unsafe {
            let function: Handler<usize> = transmute_copy(&function);
            function(&mut A::encode(Handle::<File>::new(index)), &mut code);
        }
        A::VALUES.decode_code(code)
    }
    // SAFETY: the caller guarantees the function's type.
    unsafe { Ok(Callback::new(require_function(function, name)?, invoke::<A>)) }
}

/// If `large`, the count is an `MPI_Count`.
///
/// # Safety
/// `function` is null or has the C type that the standard specifies for this argument.
pub unsafe fn wrap_conversion<A: Abi>(
    function: *mut c_void,
    large: bool,
    state: usize,
    name: &'static str,
) -> Option<ConversionFn> {
    type Convert<H, Count> = unsafe extern "C" fn(*mut u8, H, Count, *mut u8, i64, usize) -> c_int;
    if function.is_null() {
        return None;
    }
    let address = function.expose_provenance();
    Some(Box::new(move |memory, datatype, file, count| {
        let function = std::ptr::with_exposed_provenance::<c_void>(address);
        let datatype: A::Handle = A::encode(datatype);
        // SAFETY: the caller guaranteed the function's type, and the core `count` elements.
        let return_code = unsafe {
            if large {
                let function: Convert<_, i64> = transmute_copy(&function);
                function(memory, datatype, count as i64, file, 0, state)
            } else {
                let rule = "that overflows its int count: use MPI_Register_datarep_c";
                let make_overflow_error = |_| {
                    make_conversion_error(
                        name,
                        format!("would receive {count} elements, and {rule}"),
                    )
                };
                let function: Convert<_, c_int> = transmute_copy(&function);
                function(
                    memory,
                    datatype,
                    count.try_into().map_err(make_overflow_error)?,
                    file,
                    0,
                    state,
                )
            }
        };
        check_return_code(return_code, name)
    }))
}

/// # Safety
/// `function` is null or has the C type that the standard specifies for this argument.
pub unsafe fn wrap_extent<A: Abi>(
    function: *mut c_void,
    state: usize,
    name: &'static str,
) -> Result<ExtentFn> {
    // SAFETY: the caller guarantees the function's type.
    let function: extern "C" fn(A::Handle, &mut isize, usize) -> c_int =
        unsafe { require_function(function, name)? };
    Ok(Box::new(move |datatype| {
        let mut extent = 0;
        check_return_code(function(A::encode(datatype), &mut extent, state), name)?;
        let positive = usize::try_from(extent).ok().filter(|&extent| extent > 0);
        positive.ok_or_else(|| {
            make_conversion_error(
                name,
                format!("returned the extent {extent}, which is not positive"),
            )
        })
    }))
}

fn check_return_code(return_code: c_int, name: &str) -> Result<()> {
    if return_code == 0 {
        Ok(())
    } else {
        Err(make_conversion_error(name, format!("returned {return_code}")))
    }
}

fn make_conversion_error(name: &str, description: String) -> Error {
    Error::new(Class::Conversion, format_args!("the data representation's {name} {description}"))
}
