//! The choice of the handler for an error, and its invocation.

use crate::comm::{self, Comm};
use crate::errhandler::{Action, Callback, Errhandler, get_initial};
use crate::error::{Code, ScopeKind};
use crate::error_code::ErrorCodes;
use crate::handle::Object;
use crate::session::Session;
use crate::window::Window;
use crate::{Error, Handle, Mpi, file, snapshot};
use std::io::Write;
use std::rc::Rc;

/// The exit status of a job that an error ended.
const FATAL_STATUS: i32 = 1;

/// A call of the application's handler. The entry point invokes it last, without the lock and
/// outside `catch_unwind`, so that the handler may throw a C++ exception or call `longjmp`.
#[derive(Clone, Copy)]
pub struct HandlerCall {
    callback: Callback,
    handle_index: usize,
    code: Code,
    /// The handle that a freed communicator has for the duration of the call.
    temporary_comm: Option<Handle<Comm>>,
    is_raised_by_application: bool,
}

impl HandlerCall {
    /// Returns the result of the MPI call.
    pub fn run(self) -> Code {
        let code = self.callback.invoke(self.handle_index, self.code);
        if let Some(handle) = self.temporary_comm {
            Mpi::with_lock(|mpi| {
                Comm::table(mpi).find(handle).iter().for_each(|it| Comm::table(mpi).release(it))
            });
        }
        if self.is_raised_by_application { Code::Success } else { code }
    }
}

/// How a failed call ends.
pub enum ErrorDisposition {
    Return(Code),
    Call(HandlerCall),
}

/// Finds the handler for the error of the MPI function `call`. A fatal one ends the job here.
#[cold]
pub fn raise(mpi: &Mpi, call: &str, comm: Option<Rc<Comm>>, error: Error) -> ErrorDisposition {
    let (code, text) = (error.code(), format_error(mpi, call, &error.message));
    let is_raised_by_application = error.is_raised_by_application;
    if let (Code::Class(class), false) = (code, is_raised_by_application) {
        ErrorCodes::get_global(mpi).record_latest(class, text.clone());
    }
    let mut subject_comm = None;
    let scope = error.scope.as_ref();
    let (handler, mut handle_index) = match scope.map(|scope| (scope.kind, scope)) {
        Some((ScopeKind::File, scope)) => {
            let file = scope.get_object();
            (file::get_errhandler(mpi, file.as_ref()).ok(), get_handle_index(&file))
        }
        Some((ScopeKind::Window, scope)) => {
            let window = scope.get_object::<Window>();
            let handler = window.as_ref().and_then(|window| window.errhandler.borrow().clone());
            (handler, get_handle_index(&window))
        }
        Some((ScopeKind::Session, scope)) => {
            let session = scope.get_object::<Session>();
            (session.as_deref().map(Session::errhandler), get_handle_index(&session))
        }
        // The constructor has failed, so there is no object yet.
        Some((ScopeKind::Handler, scope)) => (scope.get_object::<Errhandler>(), 0),
        Some((ScopeKind::Comm, _)) | None => {
            let own_comm = scope.and_then(|scope| scope.get_object());
            subject_comm = own_comm.or(comm).or_else(|| get_default_error_comm(mpi));
            let handler = subject_comm.as_ref().and_then(|comm| comm.errhandler());
            (Some(handler.unwrap_or_else(|| get_initial(mpi))), get_handle_index(&subject_comm))
        }
    };
    match handler.as_ref().map_or(&Action::AbortJob, |handler| &handler.action) {
        Action::AbortJob => {
            // One write, so that the line is not interleaved. Its failure cannot be reported.
            let line = format!("ferry: {text} ({})\n", code.name());
            std::io::stderr().write_all(line.as_bytes()).ok();
            crate::check::on_fatal_error(mpi, call, &error);
            snapshot::abort(FATAL_STATUS)
        }
        Action::Return if is_raised_by_application => ErrorDisposition::Return(Code::Success),
        Action::Return => ErrorDisposition::Return(code),
        &Action::Call(_, callback) => {
            // A pending operation can fail after the application freed its communicator.
            let freed_comm = subject_comm.filter(|_| handle_index == 0);
            let temporary_comm =
                freed_comm.and_then(|comm| Comm::table(mpi).acquire_handle(&comm).ok());
            handle_index = temporary_comm.map_or(handle_index, Handle::index);
            ErrorDisposition::Call(HandlerCall {
                callback,
                handle_index,
                code,
                temporary_comm,
                is_raised_by_application,
            })
        }
    }
}

/// Since MPI 4 an error outside any communicator belongs to `MPI_COMM_SELF`. Older applications set
/// their handler on `MPI_COMM_WORLD` alone, so that one applies until `MPI_COMM_SELF` is given one.
fn get_default_error_comm(mpi: &Mpi) -> Option<Rc<Comm>> {
    let with_handler =
        |handle| Comm::table(mpi).find(handle).filter(|comm| comm.errhandler().is_some());
    with_handler(comm::SELF).or_else(|| with_handler(comm::WORLD))
}

fn format_error(mpi: &Mpi, call: &str, message: &str) -> String {
    match mpi.job.get() {
        Some(job) => format!("rank {}: {call}: {message}", job.rank),
        None => format!("{call}: {message}"),
    }
}

fn get_handle_index(object: &Option<Rc<impl Object>>) -> usize {
    object.as_ref().map_or(0, |object| object.handle().get().index())
}
