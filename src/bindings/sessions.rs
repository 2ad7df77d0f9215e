//! The errors of the functions that take a session, or an error handler instead of a parent object.

use super::call::Call;
use crate::abi::Abi;
use ferry_mpi::Result;
use ferry_mpi::errhandler::Errhandler;
use ferry_mpi::handle::Kind;
use ferry_mpi::session::Session;

impl<A: Abi> Call<A> {
    /// Routes the errors of `body` to the handler of `session`, if that handle is valid.
    pub fn with_session_errhandler(
        self,
        session: Option<A::Handle>,
        body: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let session = session.and_then(|raw| Session::table(self.mpi).find(A::decode(raw)));
        body().map_err(|error| error.on_session(session))
    }

    /// Routes the errors of `body`, which creates a `T`, to `handler`, if that is valid for a `T`.
    pub fn with_errhandler<T: Kind>(
        self,
        handler: A::Handle,
        body: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let handler = Errhandler::table(self.mpi).find(A::decode(handler));
        let handler = handler.filter(|handler| handler.check_object_kind(T::NOUN).is_ok());
        body().map_err(|error| error.with_handler(handler))
    }
}
