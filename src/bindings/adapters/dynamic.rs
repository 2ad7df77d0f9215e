//! Dynamic processes, whose string and info arguments are significant only at the root.

use crate::abi::Abi;
use crate::call::Call;
use crate::pointers::{ArgumentArray, ArgumentPointer};
use ferry_mpi::comm::Comm;
use ferry_mpi::dynamic;
use ferry_mpi::dynamic::Command;
use ferry_mpi::error_code::Code;
use ferry_mpi::info::Info;
use ferry_mpi::{Class, Error, Result};
use std::ffi::{c_char, c_int};
use std::rc::Rc;

type CStringPointer = *mut c_char;

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `port_name`.
pub unsafe fn open_port<A: Abi>(call: Call<A>, port_name: CStringPointer) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe { write_port(call, port_name, || dynamic::open_port(call.mpi)) }
}

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `port_name`.
pub unsafe fn lookup_name<A: Abi>(
    call: Call<A>,
    service_name: &str,
    port_name: CStringPointer,
) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe { write_port(call, port_name, || dynamic::lookup_name(call.mpi, service_name)) }
}

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `port_name`.
unsafe fn write_port<A: Abi>(
    call: Call<A>,
    port_name: CStringPointer,
    name: impl FnOnce() -> Result<String>,
) -> Result<()> {
    // SAFETY: the standard requires a buffer of `MPI_MAX_PORT_NAME` bytes.
    unsafe {
        let output = ArgumentPointer::new(port_name, "port_name")?;
        call.write_string(&name()?, output, A::VALUES.max_port_name);
    }
    Ok(())
}

/// Returns a closure that reads `port_name` and `info`, which only the root calls.
///
/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `port_name`.
unsafe fn make_port_reader<A: Abi>(
    call: Call<A>,
    port_name: CStringPointer,
    info: A::Handle,
) -> impl FnOnce() -> Result<(String, Option<Rc<Info>>)> {
    move || {
        Ok((
            // SAFETY: the caller's contract, which applies at the root.
            unsafe { call.read_string(port_name, "port_name") }?,
            call.get_optional_object(info, "info")?,
        ))
    }
}

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `port_name`.
pub unsafe fn accept<A: Abi>(
    call: Call<A>,
    port_name: CStringPointer,
    info: A::Handle,
    root: i32,
    comm: &Rc<Comm>,
) -> Result<Rc<Comm>> {
    // SAFETY: the caller's contract.
    dynamic::accept(call.mpi, unsafe { make_port_reader(call, port_name, info) }, root, comm)
}

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `port_name`.
pub unsafe fn connect<A: Abi>(
    call: Call<A>,
    port_name: CStringPointer,
    info: A::Handle,
    root: i32,
    comm: &Rc<Comm>,
) -> Result<Rc<Comm>> {
    // SAFETY: the caller's contract.
    dynamic::connect(call.mpi, unsafe { make_port_reader(call, port_name, info) }, root, comm)
}

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for each pointer.
#[expect(clippy::too_many_arguments, reason = "they are the standard's")]
pub unsafe fn spawn<A: Abi>(
    call: Call<A>,
    mut command: CStringPointer,
    mut argv: *mut CStringPointer,
    mut maxprocs: c_int,
    mut info: A::Handle,
    root: i32,
    comm: &Rc<Comm>,
    errcodes: *mut c_int,
) -> Result<Rc<Comm>> {
    // SAFETY: each pointer is to an array of one element.
    unsafe {
        spawn_multiple(
            call,
            1,
            &mut command,
            &mut argv,
            &mut maxprocs,
            &mut info,
            root,
            comm,
            errcodes,
        )
    }
}

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for each pointer.
#[expect(clippy::too_many_arguments, reason = "they are the standard's")]
pub unsafe fn spawn_multiple<A: Abi>(
    call: Call<A>,
    count: i32,
    commands: *mut CStringPointer,
    argvs: *mut *mut CStringPointer,
    maxprocs: *mut c_int,
    infos: *mut A::Handle,
    root: i32,
    comm: &Rc<Comm>,
    errcodes: *mut c_int,
) -> Result<Rc<Comm>> {
    // SAFETY: at the root each array has `count` elements, and each `argv` is null-terminated.
    let read_commands = || unsafe {
        let make_count_error =
            || Error::argument(Class::Arg, "count", count, "at least one command is required");
        let count = Some(
            usize::try_from(count).ok().filter(|&count| count > 0).ok_or_else(make_count_error)?,
        );
        let commands = ArgumentArray::new(commands, count, "array_of_commands")?;
        let maxprocs = ArgumentArray::new(maxprocs, count, "array_of_maxprocs")?;
        let infos = ArgumentArray::new(infos, count, "array_of_info")?;
        let command = |index| {
            let mut words =
                vec![call.read_path(commands.pointer_at(index).get(), "command")?.into()];
            let mut argv = if argvs.is_null() { std::ptr::null_mut() } else { *argvs.add(index) };
            while !argv.is_null() && !(*argv).is_null() {
                words.push(call.read_path(*argv, "argv")?.into());
                argv = argv.add(1);
            }
            let hints = call.get_optional_object(infos.pointer_at(index).get(), "info")?;
            Ok(Command { argv: words, maxprocs: maxprocs.pointer_at(index).get(), info: hints })
        };
        (0..commands.length()).map(command).collect()
    };
    let mut process_count = 0;
    let result = dynamic::spawn(call.mpi, read_commands, root, comm, &mut process_count);
    let code = result.as_ref().map_or(Code::Class(Class::Spawn), |_| Code::Success);
    if !errcodes.is_null() {
        // SAFETY: `errcodes` has one element for each requested process.
        unsafe { std::slice::from_raw_parts_mut(errcodes, process_count) }
            .fill(A::VALUES.encode_code(code));
    }
    result
}
