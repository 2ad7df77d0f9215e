//! Counts, ranks, tags and enumerated constants.

use super::call::Call;
use crate::abi::Abi;
use crate::abi::values::AbiEnum;
use ferry_mpi::comm::Comm;
use ferry_mpi::{ANY_SOURCE, ANY_TAG, Class, Error, PROC_NULL, ROOT, Result};
use std::ffi::c_int;
use std::fmt::Display;

impl<A: Abi> Call<A> {
    /// Converts `raw` to the core's integer type, which is never narrower.
    #[inline(always)]
    pub fn decode_integer<R: Copy + Display, T: TryFrom<R>>(self, raw: R, name: &str) -> Result<T> {
        T::try_from(raw).map_err(|_| make_negative_error(Class::Arg, name, raw))
    }

    #[inline(always)]
    pub fn decode_count<R: Copy + Display>(self, raw: R, name: &str) -> Result<usize>
    where
        usize: TryFrom<R>,
    {
        usize::try_from(raw).map_err(|_| make_negative_error(Class::Count, name, raw))
    }

    pub fn decode_ndims(self, raw: c_int, name: &str) -> Result<usize> {
        usize::try_from(raw).map_err(|_| make_negative_error(Class::Dims, name, raw))
    }

    pub fn decode_int_or_undefined(self, raw: c_int) -> i32 {
        if raw == A::VALUES.undefined { ferry_mpi::UNDEFINED } else { raw }
    }

    /// Converts `value` to the C type, and fails if it overflows.
    #[inline(always)]
    pub fn encode_integer<V: Copy + Display, R: TryFrom<V>>(
        self,
        value: V,
        name: &str,
    ) -> Result<R> {
        R::try_from(value).map_err(|_| make_overflow_error(name, value))
    }

    /// Converts `value` to the C type. Returns `MPI_UNDEFINED` if it is `None` or overflows.
    #[inline(always)]
    pub fn encode_or_undefined<R: TryFrom<usize> + From<c_int>>(
        self,
        value: impl Into<Option<usize>>,
    ) -> R {
        value.into().and_then(|value| R::try_from(value).ok()).unwrap_or(A::VALUES.undefined.into())
    }

    #[inline(always)]
    pub fn decode_dest(self, raw: c_int, comm: &Comm, name: &str) -> Result<i32> {
        match raw {
            _ if is_peer(raw, comm) => Ok(raw),
            _ if raw == A::VALUES.proc_null => Ok(PROC_NULL),
            _ => Err(Self::make_rank_error(Class::Rank, raw, comm, name)),
        }
    }

    #[inline(always)]
    pub fn decode_source(self, raw: c_int, comm: &Comm, name: &str) -> Result<i32> {
        if raw == A::VALUES.any_source { Ok(ANY_SOURCE) } else { self.decode_dest(raw, comm, name) }
    }

    #[inline(always)]
    pub fn decode_root(self, raw: c_int, comm: &Comm, name: &str) -> Result<i32> {
        match raw {
            _ if is_peer(raw, comm) => Ok(raw),
            _ if raw == A::VALUES.root && comm.is_inter() => Ok(ROOT),
            _ if raw == A::VALUES.proc_null && comm.is_inter() => Ok(PROC_NULL),
            _ => Err(Self::make_rank_error(Class::Root, raw, comm, name)),
        }
    }

    /// Accepts `MPI_PROC_NULL` or any non-negative rank. The core checks the upper bound.
    pub fn decode_rank_or_null(self, raw: c_int, name: &str) -> Result<i32> {
        match raw {
            0.. => Ok(raw),
            _ if raw == A::VALUES.proc_null => Ok(PROC_NULL),
            _ => Err(make_negative_error(Class::Rank, name, raw)),
        }
    }

    #[cold]
    fn make_rank_error(class: Class, raw: c_int, comm: &Comm, name: &str) -> Error {
        let constant = match raw {
            _ if raw == A::VALUES.any_source => " (MPI_ANY_SOURCE)",
            _ if raw == A::VALUES.proc_null => " (MPI_PROC_NULL)",
            _ if raw == A::VALUES.root => " (MPI_ROOT)",
            _ => "",
        };
        let (qualifier, max_rank) =
            (if comm.is_inter() { "remote " } else { "" }, comm.peer_count() - 1);
        let rule = format_args!("{comm} has the {qualifier}ranks 0 to {max_rank}");
        Error::argument(class, name, format_args!("{raw}{constant}"), rule)
    }

    #[inline(always)]
    pub fn decode_tag(self, raw: c_int, name: &str) -> Result<i32> {
        if raw >= 0 { Ok(raw) } else { Err(make_negative_error(Class::Tag, name, raw)) }
    }

    #[inline(always)]
    pub fn decode_tag_or_any(self, raw: c_int, name: &str) -> Result<i32> {
        if raw == A::VALUES.any_tag { Ok(ANY_TAG) } else { self.decode_tag(raw, name) }
    }

    pub fn decode_enum<T: AbiEnum>(self, raw: c_int, name: &str) -> Result<T> {
        let constants = T::constants(A::VALUES);
        let found = constants.iter().find(|constant| constant.0 == raw);
        found.map(|constant| constant.2).ok_or_else(|| {
            let names: Vec<_> = constants.iter().map(|constant| constant.1).collect();
            Error::argument(Class::Arg, name, raw, format_args!("use one of {}", names.join(", ")))
        })
    }

    pub fn encode_enum<T: AbiEnum>(self, value: T) -> c_int {
        *self.get_static_constant(value)
    }

    pub fn get_static_constant<T: AbiEnum>(self, value: T) -> &'static c_int {
        value.to_constant(A::VALUES)
    }
}

#[inline(always)]
pub(super) fn is_peer(raw: c_int, comm: &Comm) -> bool {
    (raw as usize) < comm.peer_count()
}

#[cold]
fn make_negative_error(class: Class, name: &str, value: impl Display) -> Error {
    Error::argument(class, name, value, "it cannot be negative")
}

#[cold]
fn make_overflow_error(name: &str, value: impl Display) -> Error {
    let message =
        format_args!("{name} would be {value}, which overflows its type: use the _c variant");
    Error::new(Class::ValueTooLarge, message)
}
