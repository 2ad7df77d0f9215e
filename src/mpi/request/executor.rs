//! How a future learns, from its poll `Context`, which executor polls it.
//!
//! The waker's data is an integer and not a pointer, so it needs no allocation or reference count.

use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

#[derive(Clone, Copy)]
pub(super) enum Executor {
    /// A blocking call. A future waits inside `poll`, and never returns `Pending`.
    Blocking,
    /// The task with this entry key. A future registers it for resumption, and returns `Pending`.
    Task(u32),
}

const BLOCKING_DATA: usize = usize::MAX;

/// Waking does nothing: tasks are resumed through the engine's ready tokens.
static VTABLE: RawWakerVTable =
    RawWakerVTable::new(|data| RawWaker::new(data, &VTABLE), |_| {}, |_| {}, |_| {});

impl Executor {
    #[inline(always)]
    pub(super) fn poll<T>(self, future: Pin<&mut (impl Future<Output = T> + ?Sized)>) -> Poll<T> {
        let data = match self {
            Self::Blocking => BLOCKING_DATA,
            Self::Task(key) => key as usize,
        };
        // SAFETY: no function of `VTABLE` dereferences `data` or has a side effect.
        let waker = unsafe { Waker::new(std::ptr::without_provenance(data), &VTABLE) };
        future.poll(&mut Context::from_waker(&ManuallyDrop::new(waker)))
    }

    /// `None` for any other executor, such as a simulation's, which is asked to poll again.
    #[inline(always)]
    pub(super) fn from_context(context: &Context<'_>) -> Option<Self> {
        let waker = context.waker();
        if !std::ptr::eq(waker.vtable(), &VTABLE) {
            std::hint::cold_path();
            waker.wake_by_ref();
            return None;
        }
        Some(match waker.data().addr() {
            BLOCKING_DATA => Self::Blocking,
            key => Self::Task(key as u32),
        })
    }
}
