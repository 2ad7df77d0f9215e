//! The arguments and the errors of one-sided calls.

use super::call::Call;
use crate::abi::Abi;
use ferry_mpi::window::Window;
use ferry_mpi::window::{Assertions, LockType, Target, TargetLocation};
use ferry_mpi::{Class, Error, Result};
use std::ffi::c_int;

impl<A: Abi> Call<A> {
    /// Routes the errors of `body` to the handler of `window`.
    #[inline(always)]
    pub fn with_window_errhandler(
        self,
        window: Option<A::Handle>,
        body: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        body().map_err(|error| self.route_to_window(window, error))
    }

    #[cold]
    fn route_to_window(self, window: Option<A::Handle>, error: Error) -> Error {
        error.on_window(window.and_then(|raw| Window::table(self.mpi).find(A::decode(raw))))
    }

    #[inline(always)]
    pub fn decode_target_location(
        self,
        rank: c_int,
        displacement: isize,
    ) -> Result<TargetLocation> {
        Ok(TargetLocation { rank: self.decode_rank_or_null(rank, "target_rank")?, displacement })
    }

    #[inline(always)]
    pub fn decode_target(
        self,
        rank: c_int,
        displacement: isize,
        count: impl Into<i64>,
        datatype: A::Handle,
    ) -> Result<Target> {
        let location = self.decode_target_location(rank, displacement)?;
        Ok(Target { location, count: count.into(), datatype: A::decode(datatype) })
    }

    pub fn decode_lock_type(self, raw: c_int, name: &str) -> Result<LockType> {
        self.decode_enum(raw, name).map_err(|error| Error::new(Class::Locktype, &error.message))
    }

    pub fn decode_assertions(self, raw: c_int, name: &str) -> Result<Assertions> {
        let (mut assertions, mut unknown) = (Assertions::default(), raw);
        for &(bit, _, assertion) in A::VALUES.assertions.iter().filter(|it| raw & it.0 != 0) {
            (assertions, unknown) = (assertions.with(assertion), unknown & !bit);
        }
        let rule = "use 0, or a bitwise OR of MPI_MODE_NO... constants";
        if unknown == 0 {
            Ok(assertions)
        } else {
            Err(Error::argument(Class::Assert, name, raw, rule))
        }
    }
}
