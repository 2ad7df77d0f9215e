//! Storage in an object for state whose type belongs to a higher layer.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

/// One subsystem owns each slot, and stores only one type in it.
#[derive(Default)]
pub struct OpaqueSlot(RefCell<Option<Rc<dyn Any>>>);

impl OpaqueSlot {
    pub(crate) const fn new() -> Self {
        Self(RefCell::new(None))
    }

    pub(crate) fn get<T: 'static>(&self) -> Option<Rc<T>> {
        self.0.borrow().clone().map(Self::downcast)
    }

    pub(crate) fn set(&self, value: Rc<impl Any>) {
        self.0.replace(Some(value));
    }

    pub(crate) fn take<T: 'static>(&self) -> Option<Rc<T>> {
        self.0.take().map(Self::downcast)
    }

    fn downcast<T: 'static>(value: Rc<dyn Any>) -> Rc<T> {
        value.downcast().expect("the slot's owner stores one type")
    }
}
