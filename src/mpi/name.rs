//! The names that an application gives its objects.

/// `MPI_MAX_OBJECT_NAME` of the C ABIs, less the NUL terminator.
const MAX_NAME_BYTES: usize = 127;

/// The stored form of `name`: the standard truncates it, and ignores trailing spaces.
pub fn normalize(name: &str) -> Box<str> {
    ferry_sys::c_string::truncate(name, MAX_NAME_BYTES).trim_end_matches(' ').into()
}
