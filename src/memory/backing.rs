//! What a buffer keeps alive: its layout, its memory, or both.
//!
//! One tagged pointer holds it, so that a contiguous buffer in application memory, which has none,
//! pays a single null check.

use super::Layout;
use super::allocation::Allocation;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::rc::Rc;

const SCATTERED_BIT: usize = 1;
const COMPOSITE_BIT: usize = 2;
const TAG_MASK: usize = SCATTERED_BIT | COMPOSITE_BIT;

/// A tagged [`Resource`].
pub(crate) struct Backing(NonNull<()>);

#[derive(Clone)]
pub(crate) enum Resource {
    /// Contiguous memory that the library owns.
    Allocation(Allocation),
    /// Scattered application memory.
    Layout(Rc<Layout>),
    Composite(Rc<Composite>),
}

pub(crate) struct Composite {
    pub layout: Option<Rc<Layout>>,
    pub _owners: [Option<Backing>; 2],
}

impl From<Resource> for Backing {
    #[inline(always)]
    fn from(resource: Resource) -> Self {
        let (pointer, tag): (*const (), _) = match resource {
            Resource::Allocation(allocation) => (allocation.into_raw(), 0),
            Resource::Layout(layout) => (Rc::into_raw(layout).cast(), SCATTERED_BIT),
            Resource::Composite(composite) => {
                let scattered_bit = if composite.layout.is_some() { SCATTERED_BIT } else { 0 };
                (Rc::into_raw(composite).cast(), COMPOSITE_BIT | scattered_bit)
            }
        };
        let tagged = pointer.cast_mut().map_addr(|address| address | tag);
        // SAFETY: `into_raw` does not return null. All three types have word alignment, which
        // leaves the tag's bits free.
        Self(unsafe { NonNull::new_unchecked(tagged) })
    }
}

/// # Safety
/// `tagged` is the pointer of a [`Backing`], whose reference this takes over.
#[inline(always)]
unsafe fn decode_resource(tagged: NonNull<()>) -> Resource {
    let pointer = tagged.as_ptr().cast_const().map_addr(|address| address & !TAG_MASK);
    // SAFETY: the tag names the type whose `into_raw` returned the pointer.
    unsafe {
        match tagged.addr().get() & TAG_MASK {
            0 => Resource::Allocation(Allocation::from_raw(pointer)),
            SCATTERED_BIT => Resource::Layout(Rc::from_raw(pointer.cast())),
            _ => Resource::Composite(Rc::from_raw(pointer.cast())),
        }
    }
}

impl Backing {
    #[inline(always)]
    pub fn is_scattered(backing: &Option<Self>) -> bool {
        backing.as_ref().map_or(0, |backing| backing.0.addr().get()) & SCATTERED_BIT != 0
    }

    #[inline(always)]
    pub fn owns_memory(&self) -> bool {
        self.0.addr().get() & TAG_MASK != SCATTERED_BIT
    }

    /// Adds `allocation` to what `backing` keeps alive.
    #[inline(always)]
    pub fn add_allocation(backing: Option<Self>, allocation: Allocation) -> Self {
        let allocation = Resource::Allocation(allocation).into();
        let Some(backing) = backing else { return allocation };
        // SAFETY: the decoded value is not dropped, so `backing` keeps its reference.
        let layout = match &*ManuallyDrop::new(unsafe { decode_resource(backing.0) }) {
            Resource::Allocation(_) => None,
            Resource::Layout(layout) => Some(layout.clone()),
            Resource::Composite(composite) => composite.layout.clone(),
        };
        let _owners = [Some(backing), Some(allocation)];
        Resource::Composite(Rc::new(Composite { layout, _owners })).into()
    }

    #[inline(always)]
    pub fn get_layout(backing: &Option<Self>) -> Option<&Layout> {
        if !Self::is_scattered(backing) {
            return None;
        }
        let tagged = backing.as_ref()?.0;
        let pointer = tagged.as_ptr().map_addr(|address| address & !TAG_MASK);
        // SAFETY: the tag names the type, and `backing` holds a reference to the value.
        unsafe {
            match tagged.addr().get() & COMPOSITE_BIT {
                0 => Some(&*pointer.cast::<Layout>()),
                _ => (*pointer.cast::<Composite>()).layout.as_deref(),
            }
        }
    }
}

impl Clone for Backing {
    #[inline(always)]
    fn clone(&self) -> Self {
        // SAFETY: the decoded value is not dropped, so `self` keeps its reference.
        let resource = ManuallyDrop::new(unsafe { decode_resource(self.0) });
        std::mem::forget(Resource::clone(&resource));
        Self(self.0)
    }
}

impl Drop for Backing {
    #[inline(always)]
    fn drop(&mut self) {
        /// Takes the pointer by value, so that the caller's buffer can stay in registers.
        ///
        /// # Safety
        /// As for [`decode_resource`].
        #[inline(never)]
        unsafe fn release_resource(tagged: NonNull<()>) {
            // SAFETY: guaranteed by the caller.
            drop(unsafe { decode_resource(tagged) });
        }
        // SAFETY: `self` is not used again.
        unsafe { release_resource(self.0) }
    }
}
