//! The arguments and the errors of the functions of MPI-IO.

use super::call::Call;
use crate::abi::Abi;
use ferry_mpi::Result;
use ferry_mpi::file::File;
use ferry_mpi::file::{Mode, Modes};
use std::ffi::c_int;
use std::rc::Rc;

impl<A: Abi> Call<A> {
    /// Routes the errors of `body` to the handler of `file`, or else to that of `MPI_FILE_NULL`.
    #[inline(always)]
    pub fn with_file_errhandler(
        self,
        file: Option<usize>,
        body: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let file = self.find_file(file);
        Self::route_to_file(file, body())
    }

    #[inline(never)]
    fn find_file(self, file: Option<usize>) -> Option<Rc<File>> {
        File::table(self.mpi).find(A::decode(file?))
    }

    #[inline(never)]
    fn route_to_file(file: Option<Rc<File>>, result: Result<()>) -> Result<()> {
        result.map_err(|error| error.on_file(file))
    }

    pub fn decode_amode(self, amode: c_int) -> Modes {
        let known = A::VALUES.file_modes.iter().filter(|mode| amode & mode.0 != 0);
        let known = known.map(|mode| mode.2);
        let unknown =
            (self.encode_amode(known.clone().collect()) != amode).then_some(Mode::Unknown);
        known.chain(unknown).collect()
    }

    pub fn encode_amode(self, modes: Modes) -> c_int {
        A::VALUES.file_modes.iter().filter(|mode| modes.contains(mode.2)).map(|mode| mode.0).sum()
    }
}
