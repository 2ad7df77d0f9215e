//! The callbacks that have an `extra_state`. The C library calls these wrappers, which call the
//! Fortran procedures.

use super::handles::{HandleKind, Raw};
use super::{Reference, attributes, logicals, numbers};
use crate::abi::RawHandle;
use crate::abi::constants::MPI_SUCCESS;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::mem::transmute;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

/// The context that C passes back as `extra_state`.
pub struct Procedures {
    kind: HandleKind,
    /// In the order of the arguments that registered them.
    addresses: [usize; 3],
    /// A copy, since the application may have passed an expression.
    extra_state: AtomicIsize,
    original_state: usize,
    narrow: bool,
}

/// The procedures of each key. A freed key still works while attributes use it, so an entry is
/// dropped only when a new key reuses its number.
static KEYS: Mutex<BTreeMap<c_int, Box<Procedures>>> = Mutex::new(BTreeMap::new());

/// [`Procedures`] during the call that registers them.
pub struct State(Box<Procedures>);

impl State {
    /// # Safety
    /// The [reference contract](super#reference-contract) holds for `procedures` and `state`.
    pub unsafe fn new(
        kind: HandleKind,
        procedures: &[Reference],
        state: Reference,
        narrow: bool,
    ) -> Self {
        Self(Box::new(Procedures {
            kind,
            addresses: std::array::from_fn(|index| {
                procedures.get(index).map_or(0, |&f| f as usize)
            }),
            // SAFETY: the caller's contract.
            extra_state: unsafe { numbers::read_address(state, narrow) }.into(),
            original_state: state as usize,
            narrow,
        }))
    }

    pub fn pointer(&mut self) -> *mut Procedures {
        &mut *self.0
    }

    pub fn leak_on_success(self, code: c_int) {
        if code == MPI_SUCCESS {
            Box::leak(self.0);
        }
    }

    /// # Safety
    /// The [reference contract](super#reference-contract) holds for `keyval`.
    pub unsafe fn register_with_key(self, code: c_int, keyval: Reference) {
        if code == MPI_SUCCESS {
            // SAFETY: the caller's contract.
            KEYS.lock().insert(unsafe { numbers::read(keyval) }, self.0);
        }
    }
}

fn as_reference<T>(variable: &mut T) -> Reference {
    (&raw mut *variable).cast()
}

impl Procedures {
    /// Calls a procedure with `arguments` and then `ierror`, which it returns.
    ///
    /// # Safety
    /// The procedure at `index` takes `arguments` and `ierror`.
    unsafe fn call(&self, index: usize, arguments: &[Reference]) -> c_int {
        type R = Reference;
        let mut code = MPI_SUCCESS;
        let ierror = as_reference(&mut code);
        let argument = |position| arguments.get(position).copied().unwrap_or(ierror);
        let [a, b, c, d, e, f, g] = std::array::from_fn(argument);
        // SAFETY: the application guarantees the procedure's type. In C's conventions the caller
        // removes the arguments, so a procedure with fewer parameters ignores the rest.
        unsafe {
            let procedure: extern "C" fn(R, R, R, R, R, R, R) = transmute(self.addresses[index]);
            procedure(a, b, c, d, e, f, g);
        }
        code
    }

    fn state(&self) -> Reference {
        self.extra_state.as_ptr().cast()
    }

    /// Other MPIs pass a request's callbacks the application's own variable, and applications count
    /// their calls in it. So a change is written back to it.
    ///
    /// # Safety
    /// As for [`Self::call`].
    unsafe fn call_for_request(&self, index: usize, arguments: &[Reference]) -> c_int {
        let before = self.extra_state.load(Relaxed);
        // SAFETY: the caller's contract. An application that changes the state keeps its variable
        // live.
        unsafe {
            let code = self.call(index, arguments);
            let after = self.extra_state.load(Relaxed);
            if after != before {
                numbers::write(self.original_state as Reference, after);
            }
            code
        }
    }
}

/// # Safety
/// The C library calls it as the callback that was registered with `state`.
pub unsafe extern "C" fn copy(
    object: RawHandle,
    mut key: c_int,
    state: &Procedures,
    c_value: usize,
    copy: &mut usize,
    flag: &mut c_int,
) -> c_int {
    let from_fortran = attributes::get_cell_value(c_value);
    let (mut value, mut new) = (from_fortran.unwrap_or(c_value as isize), 0isize);
    let mut object = object.to_fortran(state.kind);
    *flag = 0;
    let arguments = [
        as_reference(&mut object),
        as_reference(&mut key),
        state.state(),
        as_reference(&mut value),
        as_reference(&mut new),
        as_reference(flag),
    ];
    // SAFETY: these are the arguments of a copy callback.
    let (code, new) =
        unsafe { (state.call(0, &arguments), numbers::read_address(arguments[4], state.narrow)) };
    *flag = logicals::convert_to_c(*flag);
    if code == MPI_SUCCESS && *flag != 0 {
        // The copy stays in the language of the original.
        *copy = from_fortran.map_or(new as usize, |_| attributes::allocate_cell(key, new));
    }
    code
}

/// # Safety
/// The C library calls it as the callback that was registered with `state`.
pub unsafe extern "C" fn delete(
    object: RawHandle,
    key: c_int,
    c_value: usize,
    state: &Procedures,
) -> c_int {
    let mut value = attributes::get_cell_value(c_value).unwrap_or(c_value as isize);
    let (mut object, mut keyval) = (object.to_fortran(state.kind), key);
    // SAFETY: these are the arguments of a delete callback.
    let code = unsafe {
        state.call(
            1,
            &[
                as_reference(&mut object),
                as_reference(&mut keyval),
                as_reference(&mut value),
                state.state(),
            ],
        )
    };
    if code == MPI_SUCCESS {
        attributes::free_cell(key, c_value);
    }
    code
}

/// # Safety
/// The C library calls it as the callback that was registered with `state`.
pub unsafe extern "C" fn query(state: &Procedures, status: Reference) -> c_int {
    // SAFETY: these are the arguments of a query callback.
    unsafe { state.call_for_request(0, &[state.state(), status]) }
}

/// # Safety
/// `state` was leaked by [`State::leak_on_success`], and is not used again.
pub unsafe extern "C" fn free(state: *mut Procedures) -> c_int {
    // SAFETY: `State::leak_on_success` leaked it, and this is the request's last callback.
    unsafe {
        let state = Box::from_raw(state);
        state.call_for_request(1, &[state.state()])
    }
}

/// # Safety
/// The C library calls it as the callback that was registered with `state`.
pub unsafe extern "C" fn cancel(state: &Procedures, mut complete: c_int) -> c_int {
    // SAFETY: these are the arguments of a cancel callback.
    unsafe { state.call_for_request(2, &[state.state(), as_reference(&mut complete)]) }
}

/// Returns the C callback for the read (0) or the write (1) conversion of a data representation.
pub fn wrap_conversion<Count, const INDEX: usize>(procedure: Reference) -> *mut c_void {
    /// # Safety
    /// The C library calls it as the callback that was registered with `state`.
    unsafe extern "C" fn convert<Count, const INDEX: usize>(
        user: Reference,
        datatype: RawHandle,
        mut count: Count,
        file: Reference,
        mut position: i64,
        state: &Procedures,
    ) -> c_int {
        let datatype = &mut datatype.to_fortran(HandleKind::Datatype);
        let arguments = [
            user,
            as_reference(datatype),
            as_reference(&mut count),
            file,
            as_reference(&mut position),
            state.state(),
        ];
        // SAFETY: these are the arguments of a conversion callback.
        unsafe { state.call(INDEX, &arguments) }
    }

    // In an executable that is not position-independent, each name has an address of its own.
    unsafe extern "C" {
        fn mpi_conversion_fn_null();
        fn mpi_conversion_fn_null_();
        fn mpi_conversion_fn_null__();
        fn MPI_CONVERSION_FN_NULL();
        fn mpi_conversion_fn_null_c_();
        fn __mpi_f08_callbacks_MOD_mpi_conversion_fn_null();
        fn __mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c();
    }
    let nulls = [
        mpi_conversion_fn_null as Reference,
        mpi_conversion_fn_null_ as Reference,
        mpi_conversion_fn_null__ as Reference,
        MPI_CONVERSION_FN_NULL as Reference,
        mpi_conversion_fn_null_c_ as Reference,
        __mpi_f08_callbacks_MOD_mpi_conversion_fn_null as Reference,
        __mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c as Reference,
    ];
    if nulls.contains(&procedure) { null_mut() } else { convert::<Count, INDEX> as *mut c_void }
}

/// # Safety
/// The C library calls it as the callback that was registered with `state`.
pub unsafe extern "C" fn extent(
    datatype: RawHandle,
    extent: Reference,
    state: &Procedures,
) -> c_int {
    let datatype = &mut datatype.to_fortran(HandleKind::Datatype);
    // SAFETY: these are the arguments of an extent callback.
    unsafe { state.call(2, &[as_reference(datatype), extent, state.state()]) }
}
